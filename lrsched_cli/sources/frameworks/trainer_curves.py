"""The ten schedule types of Hugging Face's Trainer, which its wrappers share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.formats.mappings import parse_mapping
from lrsched_cli.formats.values import Unresolved
from lrsched_cli.sources.documents import Document, from_mapping
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Finding

_SHAPES = {"linear": "linear", "cosine": "cosine", "1_sqrt": "one_minus_sqrt"}


class Run(NamedTuple):
    """What the Trainer has worked out before it builds a scheduler."""

    peak: float
    warmup: int
    total: int
    batches: Batches
    weight_decay: float | None

    @property
    def ramp(self) -> Segment:
        return rise(self.warmup, 0.0, self.peak)

    @property
    def end(self) -> int:
        return max(self.total, self.warmup + 1)

    def schedule(self, keys: KeyReader, segments: list[Segment], decay: str, floor: float = 0.0) -> Schedule:
        facts = {"peak": self.peak, "floor": floor, "warmup_end": self.warmup, "weight_decay": self.weight_decay}
        return keys.schedule(segments, self.total, self.batches, decay=decay, **facts)


def options_of(document: Document) -> dict[str, Any]:
    """`lr_scheduler_kwargs`, which a command line gives as JSON text."""
    name, options = f"{document.name}: lr_scheduler_kwargs", document.get("lr_scheduler_kwargs")
    if isinstance(options, str) and options.strip() not in ("", "{}"):
        options = parse_mapping(options, "json", name)
    if isinstance(options, Unresolved) or not isinstance(options or {}, dict | str):
        raise values.BadValue(
            f"{name} is {values.brief(options)}: the schedule depends on it, so write it as a mapping"
        )
    return dict(from_mapping(name, "json", options).values) if isinstance(options, dict) else {}


def curve(keys: KeyReader, kind: str, run: Run, options: dict[str, Any]) -> Schedule:
    """The schedule of one `lr_scheduler_type`, given its `lr_scheduler_kwargs`."""
    build, accepted = TYPES[kind]
    inner = keys.within(Document(f"{keys.document.name}: lr_scheduler_kwargs", "json", options))
    for option in options:
        if kind.startswith("constant"):
            inner.ignored(option, f"The {kind} scheduler", "Remove it, or choose a type that decays.")
        elif option not in accepted:
            takers = [name for name, (_, names) in TYPES.items() if option in names]
            fix = f"Remove it, or use {' or '.join(takers)}" if takers else "Remove it"
            inner.refuse(option, f"the {kind} scheduler fails on this option. {fix}")
    return build(inner, run)


def _linear(keys: KeyReader, run: Run) -> Schedule:
    decay = [fall(run.warmup, run.end, run.peak, 0.0, "linear")] if run.total > run.warmup else []
    return run.schedule(keys, [run.ramp, *decay, hold(max(run.total, run.warmup), 0.0)], "linear")


def _wave(keys: KeyReader, start: int, length: int, peak: float, floor: float) -> Segment:
    """A cosine of `num_cycles` full periods in `length`."""
    cycles = keys.read("num_cycles", values.positive, 0.5)
    return fall(start, start + length / (2 * cycles), peak, floor, "cosine")


def _cosine(keys: KeyReader, run: Run, floor: float = 0.0) -> Schedule:
    wave = _wave(keys, run.warmup, run.end - run.warmup, run.peak, floor)
    return run.schedule(keys, [run.ramp, wave], "cosine", floor)


def _floor(keys: KeyReader, run: Run) -> float:
    if keys.document.has("min_lr") == keys.document.has("min_lr_rate"):
        keys.refuse("min_lr", "this scheduler needs exactly one of min_lr and min_lr_rate")
    if keys.document.has("min_lr"):
        floor = keys.read("min_lr", values.non_negative)
    else:
        floor = run.peak * keys.read("min_lr_rate", values.non_negative)
    keys.origins["floor"] = "lr_scheduler_kwargs." + ("min_lr" if keys.document.has("min_lr") else "min_lr_rate")
    return floor


def _cosine_warmup_with_min_lr(keys: KeyReader, run: Run) -> Schedule:
    # This type runs one update ahead of the others: its peak is at W - 1, and its floor at T - 1.
    floor, first = _floor(keys, run), keys.given("warmup_lr_rate", values.share)
    if first is None:
        ramp = rise(run.warmup - 1, 0.0, run.peak, origin=-1)
    else:
        ramp = rise(max(1, run.warmup - 1), first * run.peak, run.peak)
    wave = _wave(keys, run.warmup - 1, run.end - run.warmup, run.peak, floor)
    return run.schedule(keys, [ramp, replace(wave, start=run.warmup)], "cosine", floor)


def _restarts(keys: KeyReader, run: Run) -> Schedule:
    cycles, length = keys.read("num_cycles", values.positive, 1.0), run.end - run.warmup
    if cycles <= 1:
        message = (
            f"cosine_with_restarts runs {cycles:g} cycle, so it never restarts. Set lr_scheduler_kwargs.num_cycles."
        )
        keys.findings.append(Finding("no_restart", message))
    wave = fall(run.warmup, run.end, run.peak, 0.0, "cosine", cycles=cycles)
    segments = [run.ramp, wave]
    for cycle in range(1, min(int(cycles), 100_000)):
        # Trainer takes a float's fraction, which can fall just short of a restart and so apply the floor there.
        elapsed, rest = divmod(cycle * length, cycles)
        if not rest and cycles * (elapsed / length) < cycle:
            segments += [hold(run.warmup + elapsed, 0.0, "decay"), replace(wave, start=run.warmup + elapsed + 1)]
    return run.schedule(keys, [*segments, hold(run.end, 0.0)], "cosine")


def _polynomial(keys: KeyReader, run: Run) -> Schedule:
    floor, power = keys.read("lr_end", values.non_negative, 1e-7), keys.read("power", values.positive, 1.0)
    if floor >= run.peak:
        keys.refuse("lr_end", "Trainer needs it below the learning rate; its default is 1e-7")
    keys.origins["floor"] = keys.origins["lr_end"]
    decay = fall(run.warmup, run.end, run.peak, floor, "polynomial", parameter=power)
    return run.schedule(keys, [run.ramp, decay, hold(run.end, floor)], "polynomial", floor)


def _constant(keys: KeyReader, run: Run) -> Schedule:
    return run.schedule(keys, [run.ramp, hold(run.warmup, run.peak, "stable")], "constant", run.peak)


def _inverse_sqrt(keys: KeyReader, run: Run) -> Schedule:
    timescale = run.warmup or 10_000
    if (4,) <= keys.version < (5, 1):
        keys.ignored("timescale", "This release of transformers", "Upgrade to 5.6 or later, or remove it.")
    else:
        timescale = keys.read("timescale", values.positive_count, timescale)
    decay = Segment(run.warmup, "decay", "inverse_sqrt", run.peak, 0.0, run.warmup, timescale)
    return run.schedule(keys, [run.ramp, decay], "inverse_sqrt")


def _warmup_stable_decay(keys: KeyReader, run: Run) -> Schedule:
    length = keys.read("num_decay_steps", values.count)
    start = run.warmup + keys.read("num_stable_steps", values.integer, run.total - run.warmup - length)
    floor = run.peak * keys.read("min_lr_ratio", values.share, 0.0)
    keys.origins["floor"] = keys.origins["min_lr_ratio"]
    shape = _SHAPES[keys.choice("decay_type", _SHAPES, "cosine")]
    decay = fall(start, start + length, run.peak, floor, shape)
    segments = [
        rise(run.warmup, floor, run.peak, _SHAPES[keys.choice("warmup_type", _SHAPES, "linear")]),
        hold(run.warmup, run.peak, "stable"),
        replace(
            _wave(keys, start, length, run.peak, floor) if shape == "cosine" else decay, start=max(start, run.warmup)
        ),
        hold(max(start + length, run.warmup), floor),
    ]
    return run.schedule(keys, segments, shape, floor)


_FLOORED = ("num_cycles", "min_lr", "min_lr_rate")
_WSD = ("num_decay_steps", "num_stable_steps", "min_lr_ratio", "decay_type", "warmup_type", "num_cycles")
TYPES: dict[str, tuple[Callable[[KeyReader, Run], Schedule], tuple[str, ...]]] = {
    "linear": (_linear, ()),
    "cosine": (_cosine, ("num_cycles",)),
    "cosine_with_restarts": (_restarts, ("num_cycles",)),
    "polynomial": (_polynomial, ("power", "lr_end")),
    "constant": (lambda keys, run: _constant(keys, run._replace(warmup=0)), ()),
    "constant_with_warmup": (_constant, ()),
    "inverse_sqrt": (_inverse_sqrt, ("timescale",)),
    "cosine_with_min_lr": (lambda keys, run: _cosine(keys, run, _floor(keys, run)), _FLOORED),
    "cosine_warmup_with_min_lr": (_cosine_warmup_with_min_lr, (*_FLOORED, "warmup_lr_rate")),
    "warmup_stable_decay": (_warmup_stable_decay, _WSD),
}
