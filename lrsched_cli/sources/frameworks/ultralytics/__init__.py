"""Ultralytics's `args.yaml` and `yolo train`. Its clock is the microbatch i, and the rates are those of the weights.

An epoch has L = ceil(ceil(N / w) / floor(B / w)) microbatches: N images, w devices and a batch of B over all of them.
In epoch e = floor(i / L) of E, the rate is P f(e) min(1, i / V). The warmup is V = round(min(warmup_epochs, E - 1) L)
microbatches long, and f goes from 1 at e = 0 to `lrf` at e = E, by a line or a cosine. So lr(0) = 0, and the run ends
above P lrf. P is `lr0`, unless `optimizer` is auto.

An update is made once K = round(nbs / B) microbatches have passed since the last. During the warmup K grows from 1,
so the updates are counted one by one. Past the last of them, its rate holds.

Source: ultralytics 8.4.190, `ultralytics/engine/trainer.py`. The constants below date the changes since 8.0.196.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.schedule import Schedule, one_update_an_epoch
from lrsched_cli.core.segments import Floats, Ints, Segment, tabulated
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, LaunchCommand, MappingDocument
from lrsched_cli.sources.frameworks.clocks import MAX_TICKS
from lrsched_cli.sources.frameworks.contract import Aim, Framework, Launch, OwnClock
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.frameworks.ultralytics import files
from lrsched_cli.sources.source import Origin
from lrsched_cli.spelling import option_name

_OLDEST = (8, 0, 196)
_DECAYS_ON_TIME = (8, 1, 42)  # before, the epochs after the warmup have the rate of the one before
_COUNTS_SINGLE_CLASS = (8, 3, 79)
_WARMS_UP_AS_ASKED = (8, 4, 103)  # before, for at least 100 microbatches; from here, one short of its end
_CAPS_ACCUMULATION = (8, 4, 178)
_FINISHES_WARMUP = (8, 4, 183)

DEFAULTS: dict[str, Any] = {"lr0": 0.01, "lrf": 0.01, "epochs": 100, "batch": 16, "nbs": 64, "warmup_epochs": 3.0}
KEYS = (*DEFAULTS, "optimizer", "cos_lr", "warmup_bias_lr", "time", "compile", "single_cls", "device")
_OPTIMIZERS = ("auto", "sgd", "musgd", "rmsprop", "adam", "adamax", "adamw", "nadam", "radam")
_LONG_RUN = 10_000  # updates, past which optimizer=auto takes 0.01
_ADAMS_HIGHEST = 0.01
_NEAR_PEAK = 0.8  # a run of ordinary length comes closer to P than this
_MAX_WARMUP = 1_000_000


@dataclass(frozen=True)
class TrainCall(Document):
    """The arguments of a script's `model.train(...)`, over those of its `cfg`."""

    names_its_framework: ClassVar[bool] = True
    classes: files.Classes | None = None


class _Warmup(NamedTuple):
    length: int  # in microbatches
    last: int  # the last microbatch at which it sets the rate and the accumulation
    aim: float  # of the accumulation


def recognises(document: Document) -> bool:
    """By its call or its command, or by keys that YOLOv5's files do not have together."""
    is_called = isinstance(document, TrainCall) or document.runs("yolo")
    return is_called or all(map(document.has, ("lr0", "lrf", "nbs")))


def dated(document: Document) -> str | None:
    """A full set of arguments has keys that later releases dropped."""
    if not isinstance(document, MappingDocument) or not {"keras", "save_dir"} <= document.values.keys():
        return None
    if "dlam" in document.values:
        return "8.4.182"
    return "8.3.200" if "bgr" in document.values else "8.1.41"


def read(reader: KeyReader) -> Schedule:
    """The rates that Ultralytics's trainer would apply."""
    reader = _with_settings(reader)
    epochs = reader.read("epochs", values.positive_count, DEFAULTS["epochs"])
    reader.derive("total", "epochs")
    batch, workers = _batch(reader)
    nominal = reader.read("nbs", values.positive, DEFAULTS["nbs"])
    if not (examples := reader.flag("dataset_size")):
        reader.need("dataset_size", "Ultralytics counts in epochs")
    per_epoch = _microbatches(reader, examples or STAND_IN, batch, workers)
    if per_epoch * epochs > MAX_TICKS:
        reader.refuse("epochs", f"at {per_epoch:,} microbatches each, that is past the limit of {MAX_TICKS:,}")
    peak = _peak(reader, examples and math.ceil(examples / max(batch, nominal)) * epochs)
    accumulation = min(max(round(nominal / batch), 1), MAX_TICKS)
    if reader.version >= _CAPS_ACCUMULATION:
        accumulation = min(accumulation, per_epoch * epochs)
    aim = accumulation if reader.version >= _FINISHES_WARMUP else nominal / batch
    warmup = _warmup(reader, epochs, per_epoch, aim)
    updates = _updates(per_epoch * epochs, accumulation, warmup)
    if not updates.size:
        reader.refuse("nbs", "the run ends before its first update")
    share = reader.read("lrf", values.non_negative, DEFAULTS["lrf"])
    decay = "cosine" if reader.read("cos_lr", values.boolean, False) else "linear"
    by_epoch = _by_epoch(decay, epochs, share)
    rates = peak * _factors(reader, updates, per_epoch, warmup, by_epoch)
    ends = peak * _factors(reader, np.arange(1, epochs + 1) * per_epoch - 1, per_epoch, warmup, by_epoch)
    warm = int(np.searchsorted(updates, warmup.length))
    if warm < len(rates) and rates.max() < _NEAR_PEAK * peak:
        found = f"The decay runs during the warmup, so the highest rate is {rates.max() / peak:.0%} of {peak:g}."
        reader.report("peak_not_reached", f"{found} Lower warmup_epochs, or raise epochs.")
    reader.derive("floor", "lrf", f"{share:g} of the peak")
    reader.derive("decay", "cos_lr")
    reader.derive("accumulation", "nbs", f"at first; {accumulation} after the warmup")
    reader.explain("warmup", f"{warmup.length:,} microbatches")
    reader.explain("total", f"{epochs} epochs x {per_epoch:,} microbatches, up to {accumulation} in an update")
    warm_epochs = min(warmup.last // per_epoch + 1, epochs)
    logged = Schedule(_segments(ends, warm_epochs), epochs, peak, peak * share, decay, warm_epochs)
    reader.notes.at_epoch_ends = one_update_an_epoch(logged)
    segments = _segments(rates, warm)
    stages = _stages(updates, batch // workers, workers)
    # Updates span the ends of epochs, so with accumulation no one number of them makes an epoch.
    is_even = len(stages) == 1 and stages[0].accumulation == 1
    batches = Batches(stages, None, examples, per_epoch) if is_even else Batches(stages)
    return reader.schedule(segments, len(rates), batches, peak=peak, floor=peak * share, decay=decay, warmup_end=warm)


def _with_settings(reader: KeyReader) -> KeyReader:
    """A reader of all the settings of a run, unless its schedule depends on something else."""
    if reader.version < _OLDEST:
        raise LrschedError(f"{reader.document.name}: releases of ultralytics before 8.0.196 are not modelled.")
    if isinstance(reader.document, LaunchCommand):
        reader = reader.within(files.command_settings(reader.document, KEYS))
    if reader.document.get("resume") and not isinstance(reader.document, MappingDocument):
        reader.refuse("resume", "the settings then come from the checkpoint. Pass that run's args.yaml instead")
    if reader.given("time", values.non_negative):
        reader.refuse("time", "the epochs then depend on the machine's speed. Remove it, and set epochs")
    return reader


def _segments(rates: Floats, warm: int) -> tuple[Segment, ...]:
    phases = ((0, rates[:warm], "warmup"), (warm, rates[warm:], "decay"))
    return tuple(tabulated(start, part, phase) for start, part, phase in phases if part.size)


def _batch(reader: KeyReader) -> tuple[int, int]:
    """The batch over all devices, and their number. The key `workers` counts data loaders."""
    workers = reader.flag("workers") or files.device_count(reader.document.get("device"))
    if workers is None:
        reader.need("workers", f"device is {values.brief(reader.document.get('device'))}")
    reader.origins.setdefault("workers", Origin("key" if reader.document.has("device") else "default", "device"))
    workers = workers or STAND_IN
    if size := reader.flag("batch_size"):
        return size * workers, workers
    if reader.read("batch", values.signed, DEFAULTS["batch"]) < 1:
        reader.refuse("batch", f"the batch then depends on the GPU's memory. Pass {option_name('batch_size')}")
    batch = reader.read("batch", values.positive_count, DEFAULTS["batch"])
    if batch < workers:
        reader.refuse("batch", f"that is too few images for {workers} devices")
    reader.derive("batch_size", "batch")
    return batch, workers


def _microbatches(reader: KeyReader, examples: int, batch: int, workers: int) -> int:
    share, size = ceil_div(examples, workers), batch // workers
    drops_last = reader.read("compile", str, "False").lower() != "false"
    return max(share // size, 1) if drops_last else ceil_div(share, size)


def _peak(reader: KeyReader, estimate: int | None) -> float:
    """`estimate` is the trainer's own rough count of the updates."""
    document = reader.document
    # To a document, "auto" is a value that is yet to be filled in.
    name = "auto" if document.values.get("optimizer") == "auto" else reader.choice("optimizer", _OPTIMIZERS, "auto")
    if name != "auto" or "peak" in reader.flags:
        peak: float = reader.read("lr0", values.positive, DEFAULTS["lr0"], "peak")
        if "adam" in name and document.get("warmup_epochs") not in (0, "0"):
            _check_biases(reader, peak)
        return peak
    if not estimate:
        return STAND_IN
    peak, reason = 0.01, f"over {_LONG_RUN:,} updates"
    if estimate <= _LONG_RUN:
        classes = _classes(reader)
        peak, reason = round(0.002 * 5 / (4 + classes.number), 6), f"0.01 / (4 + {classes.number}), by {classes.source}"
    reader.origins["peak"] = Origin("rule", "optimizer=auto").explained(reason)
    if _is_chosen(reader, "lr0") and document.get("lr0") not in (peak, str(peak)):
        reader.ignored("lr0", f"optimizer=auto takes {peak:g} and", "Name an optimizer, such as optimizer=AdamW.")
    return peak


def _is_chosen(reader: KeyReader, key: str) -> bool:
    """Whether the user set a key. A file lists the defaults too."""
    document = reader.document
    return document.has(key) and not (isinstance(document, MappingDocument) and document.get(key) == DEFAULTS[key])


def _check_biases(reader: KeyReader, peak: float) -> None:
    first = reader.optional("warmup_bias_lr", values.non_negative, 0.1)
    if first and first > max(peak, _ADAMS_HIGHEST):
        found = f"The biases start their warmup at {first:g}, {first / peak:.3g} times the peak: a rate for SGD."
        reader.report("above_peak", f"{found} With Adam, set warmup_bias_lr to 0, as optimizer=auto does.")


def _classes(reader: KeyReader) -> files.Classes:
    document = reader.document
    if reader.version >= _COUNTS_SINGLE_CLASS and reader.read("single_cls", values.boolean, False):
        return files.Classes(1, "single_cls")
    classes = (
        document.classes if isinstance(document, TrainCall) else files.classes_beside(document, reader.notes.paths)
    )
    data = document.get("data")
    # Older releases take a classifier to have 10 classes, whatever its folder holds.
    if reader.version < _COUNTS_SINGLE_CLASS and not str(data).endswith((".yaml", ".yml")):
        classes = None
    if classes is None:
        place = data if isinstance(data, str) else "data"
        reason = f"optimizer=auto takes the rate from the number of classes in {place}, which was not found"
        reader.need("peak", reason, "0.01 / (4 + classes) to 6 decimals, as on the log's `optimizer:` line")
    return classes or files.Classes(STAND_IN, "")


def _warmup(reader: KeyReader, epochs: int, per_epoch: int, aim: float) -> _Warmup:
    asked = reader.read("warmup_epochs", values.signed, DEFAULTS["warmup_epochs"])
    reader.derive("warmup", "warmup_epochs")
    is_as_asked = reader.version >= _WARMS_UP_AS_ASKED
    length = round(min(asked, epochs - 1) * per_epoch) if is_as_asked else max(round(asked * per_epoch), 100)
    if asked <= 0 or not length:
        length = 0
    elif length > _MAX_WARMUP:
        reader.refuse("warmup_epochs", f"the limit is {_MAX_WARMUP:,} microbatches")
    if asked > 0 and length != round(asked * per_epoch) and _is_chosen(reader, "warmup_epochs"):
        rule = "ends before the last epoch. Raise epochs" if is_as_asked else "takes 100 at least. Set it to 0 for none"
        reader.report("ignored_key", f"warmup_epochs = {asked:g} gives {length:,} microbatches: a warmup {rule}.")
    stops_short = not length or _WARMS_UP_AS_ASKED <= reader.version < _FINISHES_WARMUP
    return _Warmup(length, length - 1 if stops_short else length, aim)


def _updates(microbatches: int, accumulation: int, warmup: _Warmup) -> Ints:
    """The microbatch at which each update is made. The accumulation stays where the warmup leaves it."""
    ramp = np.interp(np.arange(min(warmup.last + 1, microbatches)), [0, warmup.length], [1, warmup.aim])
    made = [-1]
    for index, accumulation in enumerate(np.maximum(ramp.round(), 1).astype(int).tolist()):
        if index - made[-1] >= accumulation:
            made.append(index)
    later = np.arange(made[-1] + accumulation, microbatches, accumulation)
    return np.concatenate([made[1:], later]).astype(np.int64)


def _by_epoch(decay: str, epochs: int, last: float) -> Floats:
    done = np.arange(epochs) / epochs
    factors: Floats = last + (1 - last) * ((1 + np.cos(np.pi * done)) / 2 if decay == "cosine" else 1 - done)
    return factors


def _factors(reader: KeyReader, microbatches: Ints, per_epoch: int, warmup: _Warmup, by_epoch: Floats) -> Floats:
    """The rate at each microbatch, over P. The last rate that the warmup sets holds to the end of its epoch."""
    epoch = microbatches // per_epoch
    lag = 1 if reader.version < _DECAYS_ON_TIME else 0
    warming = by_epoch[epoch] * np.minimum(microbatches, warmup.last) / (warmup.length or 1)
    return np.where(epoch <= warmup.last // per_epoch, warming, by_epoch[np.maximum(epoch - lag, 0)])


def _stages(updates: Ints, size: int, workers: int) -> tuple[Stage, ...]:
    spans = np.diff(updates, prepend=-1)
    return tuple(Stage(int(at), size, int(spans[at]), workers) for at in np.flatnonzero(np.diff(spans, prepend=0)))


def rekey(settings: Mapping[str, Any], aim: Aim) -> dict[str, Any]:
    """Its lengths count epochs, so a new batch needs no others."""
    size, accumulation, workers = aim.batch.batch_size or 1, aim.batch.accumulation or 1, aim.batch.workers or 1
    keys: dict[str, Any] = {}
    if aim.batch != aim.old_batch:
        keys |= {"batch": size * workers, "nbs": size * workers * accumulation}
    if workers != aim.old_batch.workers:
        keys["device"] = ",".join(map(str, range(workers)))
    if aim.stretch != 1:
        keys["epochs"] = math.ceil(settings["epochs"] * aim.stretch)
        keys["warmup_epochs"] = round(settings["warmup_epochs"] * keys["epochs"] / settings["epochs"], 3)
    if aim.peak != aim.old_peak:
        keys["lr0"] = aim.peak
    return keys


FRAMEWORK = Framework(
    versions=("8.3.200", "8.4.182", "8.4.190"),
    recognises=recognises,
    read=read,
    aliases=("yolo",),
    dated=dated,
    needs_no_scheduler_state=True,
    own_findings=("peak_not_reached",),
    launch=Launch(programs=("yolo",), is_other_job=files.is_other_job, takes_assignments=True),
    own_clock=OwnClock(rekey, "epochs", "optimizer=auto chooses the rate itself: name an optimizer and lr0 first."),
)
