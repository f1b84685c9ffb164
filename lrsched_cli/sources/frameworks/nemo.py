"""NeMo's YAML configs, with their schedule under model.optim.

With peak P = lr, floor F = min_lr, W = warmup_steps (or floor(warmup_ratio x H)), p = (t - W) / (H - W), and
H = trainer.max_steps (or sched.max_steps, or T). The warmup is P (t + 1) / (W + 1) up to W, and past H the rate is F.

    CosineAnnealing              F + (P - F) (1 + cos(pi p)) / 2. With A = constant_steps, it ends at H - A,
                                 and the warmup is P t / W
    WarmupAnnealing              F + (P - F) (1 - p)
    PolynomialDecayAnnealing     F + (P - F) (1 - p)^power
    InverseSquareRootAnnealing   P sqrt((W + 1) / (t + 1))
    NoamAnnealing                lr x min(1 / sqrt(s), s / W^1.5) / sqrt(d_model), s = max(1, t); at least F after W

T is trainer.max_steps or max_epochs x ceil(ceil(ceil(N / w) / b) / K), whichever comes first.

Source: NeMo 3.0.0, `nemo/core/optim/lr_scheduler.py` and `ModelPT.setup_optimization`.
"""

import math
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.composing import Composition, Hydra, by_hydra, flag_value, interpolating
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.class_paths import device_count
from lrsched_cli.sources.frameworks.contract import Framework, Lag, Launch, Restating, Signs
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Logging

_SCHED, _PEAK, _ACCUMULATION = "model.optim.sched", "model.optim.lr", "trainer.accumulate_grad_batches"
_COMMON = ("name", "warmup_steps", "warmup_ratio", "min_lr", "max_steps", "last_epoch", "monitor", "reduce_on_plateau")
_SCHEDULERS = {
    "cosineannealing": ("cosine", "constant_steps", "constant_ratio"),
    "warmupannealing": ("linear",),
    "polynomialdecayannealing": ("polynomial", "power", "cycle"),
    "inversesquarerootannealing": ("inverse_sqrt",),
    "noamannealing": ("inverse_sqrt", "d_model"),
}
# Loaders whose batches in an epoch do not follow from the dataset's size.
_OWN_BATCHING = ("is_tarred", "use_lhotse", "batch_duration", "bucketing_batch_size", "use_semi_sorted_batching")
_OWN_OVERRIDE = re.compile(r"\+*(exp_manager|model\.(optim|train_ds))\.")
_LEAST_MULTIPLIER = 0.01  # Noam's lr is near 1, so a much smaller one was meant as the peak


def recognises(document: Document) -> bool:
    """By its scheduler's section, beside Lightning's."""
    return document.has(f"{_SCHED}.name") and document.has("trainer")


def composition(words: Sequence[str]) -> Composition | None:
    """A Hydra command that overrides NeMo's sections. Hydra looks for the config's folder from the script's."""
    script = next((word for word in words if word.endswith(".py")), "")
    found = by_hydra(words[words.index(script) :] if script else words, Hydra())
    if not (found.files and any(map(_OWN_OVERRIDE.match, words))):
        return None
    folder = posixpath.dirname(script) if flag_value(words, "--config-path", "-cp") else ""
    return found._replace(files=[posixpath.normpath(posixpath.join(folder, name)) for name in found.files])


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config."""
    reader = reader.interpolating()
    name = reader.choice(f"{_SCHED}.name", _SCHEDULERS)
    shape, *own = _SCHEDULERS[name]
    reader.derive("decay", f"{_SCHED}.name")
    _refuse_other_loops(reader, own)
    batches = _batches(reader)
    total, end = _lengths(reader, batches)
    peak = reader.read(_PEAK, values.positive, None, "peak")
    weight_decay = reader.optional("model.optim.weight_decay", values.non_negative, None, "weight_decay")
    if end < 0:
        reader.report(
            "ignored_key",
            f"With {_SCHED}.max_steps = -1, NeMo builds no scheduler, and the rate stays at {peak:g}. Set it to null.",
        )
        segments = [hold(0, peak, "stable")]
        return reader.schedule(segments, total, batches, peak=peak, floor=peak, weight_decay=weight_decay)
    warmup = reader.length("warmup", batches, total)
    warmup = _steps_or_ratio(reader, "warmup", end) if warmup is None else warmup
    if name == "noamannealing" and "peak" not in reader.flags:
        peak = _noam_peak(reader, peak, warmup)
    floor = reader.floor(f"{_SCHED}.min_lr", peak, 0.0)
    if name == "noamannealing":
        segments = _noam(warmup, peak, floor)
    else:
        segments = _annealing(reader, shape, warmup, end, peak, floor)
    facts = {"peak": peak, "floor": floor, "decay": shape, "warmup_end": warmup, "weight_decay": weight_decay}
    return reader.schedule(segments, total, batches, **facts)


def _refuse_other_loops(reader: KeyReader, own: Sequence[str]) -> None:
    reader.expect_in(_SCHED, [f"{_SCHED}.{key}" for key in (*_COMMON, *own)])
    # Adversarial models build their own schedulers.
    usual: dict[str, Any] = {"model.generator": None, "model.max_steps": None}
    usual |= {f"{_SCHED}.last_epoch": -1, f"{_SCHED}.cycle": False, "model.reset_lr": False}
    for key, value in usual.items():
        if reader.document.get(key) not in (None, value):
            reader.unsupported(key)


def _loader(document: Document) -> str:
    nested = "model.train_ds.dataloader_params"
    return nested if document.has(nested) else "model.train_ds"


def _is_megatron(document: Document) -> bool:
    return document.has("model.global_batch_size", "model.tensor_model_parallel_size")


def _batches(reader: KeyReader) -> Batches:
    document = reader.document
    if _is_megatron(document):
        key = "model.global_batch_size"
        size = reader.optional("model.micro_batch_size", values.positive_count, None, "batch_size")
        workers = reader.workers([f"model.{kind}_model_parallel_size" for kind in ("tensor", "pipeline")])
        stage = reader.stage(reader.optional(key, values.positive_count), key, size, workers)
        return reader.batches(stage, sequence_key="model.encoder_seq_length")
    workers = reader.flag("workers")
    if workers is None and (devices := reader.optional("trainer.devices", device_count)):
        nodes = reader.optional("trainer.num_nodes", values.positive_count, 1)
        workers = devices * nodes if nodes else None
        reader.derive("workers", "trainer.devices", f"{devices} on each node")
    size = reader.optional(f"{_loader(document)}.batch_size", values.positive_count, None, "batch_size")
    accumulation = reader.optional(_ACCUMULATION, values.positive_count, 1, "accumulation")
    batches = reader.batches(Stage(0, size, accumulation, workers))
    if not (size and accumulation and workers and batches.dataset_size):
        return batches
    examples = ceil_div(batches.dataset_size, workers)
    drops = reader.read(f"{_loader(document)}.drop_last", values.boolean, False)
    if drops and examples < size:
        reader.refuse(f"{_loader(document)}.drop_last", "the examples do not fill one batch. Use a smaller one")
    microbatches = examples // size if drops else ceil_div(examples, size)
    return replace(batches, stated_epoch=ceil_div(microbatches, accumulation))


def _lengths(reader: KeyReader, batches: Batches) -> tuple[int, int]:
    """The run's length, and the scheduler's, which is -1 if there is to be none."""
    document, total = reader.document, reader.length("total", batches)
    steps, epochs = (reader.optional(f"trainer.max_{unit}", values.integer, -1) for unit in ("steps", "epochs"))
    if steps is None or epochs is None:
        if total is None:
            reader.need("total", "the trainer's limits cannot be resolved")
        total, steps, epochs = total or 1, -1, -1
    if total is None:
        limits = [steps] if steps >= 0 else []
        reader.derive("total", "trainer.max_steps")
        if epochs >= 0 or not limits:
            limits.append(_by_epochs(reader, batches, epochs))
        total = min(limits)
        if total != steps:
            reader.derive("total", "trainer.max_epochs", f"{epochs} x {batches.stated_epoch} updates")
    own = reader.given(f"{_SCHED}.max_steps", values.integer)
    if steps < 0:
        return total, total if own is None else own
    end = max(steps, total) if epochs >= 0 else total
    if own not in (None, -1, end):
        if _is_megatron(document):  # which of the two wins depends on the release and the precision
            reader.unsupported(f"{_SCHED}.max_steps")
        reader.ignored(f"{_SCHED}.max_steps", "Beside trainer.max_steps, NeMo", "Limit the run by max_epochs instead.")
    return total, end


def _by_epochs(reader: KeyReader, batches: Batches, epochs: int) -> int:
    document = reader.document
    limit = document.get("trainer.limit_train_batches")
    is_limited = limit is not None and not (isinstance(limit, float) and limit == 1)
    if epochs < 0:
        reader.need("total", "the trainer has no max_steps or max_epochs")
    elif is_limited or _is_megatron(document) or any(document.get(f"model.train_ds.{key}") for key in _OWN_BATCHING):
        reader.need("total", "max_epochs limits the run, and this loader's epoch does not follow from the file")
    else:
        reader.need_batch(batches, "max_epochs limits the run", dataset=True)
    return max(1, epochs) * (batches.stated_epoch or 1)


def _steps_or_ratio(reader: KeyReader, part: str, end: int) -> int:
    steps, ratio = f"{_SCHED}.{part}_steps", f"{_SCHED}.{part}_ratio"
    if not reader.document.has(ratio):
        return reader.read(steps, values.count, 0, part if part == "warmup" else "")
    if reader.document.has(steps):
        reader.refuse(ratio, f"NeMo fails if {part}_steps is set too. Make one of them null")
    length = int(reader.read(ratio, values.share) * end)
    reader.derive(part, ratio, f"a share of {end:,} updates, rounded down")
    return length


def _annealing(reader: KeyReader, shape: str, warmup: int, end: int, peak: float, floor: float) -> list[Segment]:
    held = _steps_or_ratio(reader, "constant", end) if shape == "cosine" else 0
    ramp, after_warmup = rise(warmup, 0.0, peak, origin=0 if held else -1), warmup + 1 if warmup else 0
    if shape == "inverse_sqrt":
        root = Segment(warmup, "decay", shape, first=peak, origin=warmup, length=warmup + 1)
        return [ramp, root, hold(max(end + 1, after_warmup), floor)]
    if shape == "cosine" and floor > peak:
        reader.refuse(f"{_SCHED}.min_lr", "NeMo needs it to be no higher than lr. Lower it")
    if held and end - held <= warmup:
        message = f"The last {held:,} updates of {end:,} are to be constant, which leaves no decay: the rate falls to"
        reader.report("early_floor", f"{message} min_lr straight after the warmup. Lower constant_steps.")
    end = max(end - held, after_warmup)
    power = reader.read(f"{_SCHED}.power", values.positive, 1.0) if shape == "polynomial" else 1.0
    return [ramp, fall(warmup, end, peak, floor, shape, parameter=power), hold(end, floor)]


def _noam_peak(reader: KeyReader, multiplier: float, warmup: int) -> float:
    width = reader.read(f"{_SCHED}.d_model", values.positive)
    peak = multiplier / math.sqrt(width * max(1, warmup))
    reader.explain("peak", f"{multiplier:g} / sqrt(d_model x W)")
    if multiplier < _LEAST_MULTIPLIER and width > 1:  # d_model = 1 is how its users turn the scaling off
        message = f"NoamAnnealing takes lr = {multiplier:g} as a multiplier, so the rate peaks at {peak:.4g}."
        reader.report("peak_not_reached", f"{message} To peak at {multiplier:g}, set lr to {multiplier**2 / peak:.4g}.")
    return peak


def _noam(warmup: int, peak: float, floor: float) -> list[Segment]:
    top = max(1, warmup)
    root = Segment(top, "decay", "inverse_sqrt", first=peak, last=floor, origin=top, length=top)
    if not warmup:
        return [hold(0, max(peak, floor), "stable"), root]
    ramp = replace(rise(warmup, 0.0, peak), start=1)
    return [hold(0, peak / warmup, "warmup"), ramp, replace(root, start=top + 1 if floor > peak else top)]


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """NeMo's keys for a plan."""
    batch = plan.batches.stages[-1]
    if _is_megatron(document):
        keys = {"model.micro_batch_size": batch.batch_size, "model.global_batch_size": batch.global_batch}
    else:
        keys = {f"{_loader(document)}.batch_size": batch.batch_size, _ACCUMULATION: batch.accumulation}
    width = interpolating(document).get(f"{_SCHED}.d_model")
    scale = math.sqrt(width * max(1, plan.warmup)) if isinstance(width, int) else 1
    return keys | {
        "trainer.max_steps": plan.final_total,
        "trainer.max_epochs": -1,
        _PEAK: float(f"{plan.peak * scale:.15g}"),
        f"{_SCHED}.min_lr": plan.floor,
        f"{_SCHED}.warmup_steps": plan.warmup,
        f"{_SCHED}.warmup_ratio": None,
    }


_BATCH_KEYS = ("micro_batch_size", "global_batch_size", "train_ds.batch_size", "train_ds.dataloader_params.batch_size")
_CAVEAT = "With NeMo's keys, the warmup starts at peak / (W + 1) of the new W. The spec keeps the old start."
_LAG = Lag(0, "NoamAnnealing gives update 0 the rate of update 1. The spec starts at 0.")

FRAMEWORK = Framework(
    versions=("3.0",),
    recognises=recognises,
    read=read,
    signs=Signs("NeMo", ("exp_manager", "model.optim.sched")),
    logging=lambda reader: None if _is_megatron(reader.document) else Logging("applied", step_base=0),
    hydra=Hydra(),
    launch=Launch(composition=composition),
    restating=Restating(
        restate, (_ACCUMULATION, *(f"model.{key}" for key in _BATCH_KEYS)), warmup_caveat=_CAVEAT, lag=_LAG
    ),
)
