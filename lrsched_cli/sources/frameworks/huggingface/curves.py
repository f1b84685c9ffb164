"""The ten schedule types of Hugging Face's Trainer, which its wrappers share.

With peak P and floor F, the warmup is P t / W: lr(0) = 0 and lr(W) = P. After it, with p = (t - W) / max(1, T - W),
C(x) = (1 + cos(pi x)) / 2 and c = num_cycles:

    linear                      P (1 - p); 0 from T on
    cosine                      P C(2 c p), c = 0.5; 0 at T, and then it climbs again
    cosine_with_restarts        P C(frac(c p)), c = 1; 0 from T on
    polynomial                  F + (P - F) (1 - p)^power; F from T on
    constant                    P from update 0, whatever the warmup
    constant_with_warmup        P
    inverse_sqrt                P sqrt(s / (t - W + s)), s = timescale; it falls without end
    cosine_with_min_lr          F + (P - F) C(2 c p); F at T, and then it climbs again
    cosine_warmup_with_min_lr   the same, one update ahead: lr(0) = P / W, lr(W - 1) = P, lr(T - 1) = F
    warmup_stable_decay         from F up to P, P for num_stable_steps, down over num_decay_steps, and then F
                                (before 4.49, from 0)

Source: transformers 5.27.1, `optimization.py`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.formats.mappings import parse_mapping
from lrsched_cli.formats.values import Unresolved
from lrsched_cli.sources.documents import Document, normalised
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Origin

_SHAPES = {"linear": "linear", "cosine": "cosine", "1_sqrt": "one_minus_sqrt"}
_OPTIONS = "lr_scheduler_kwargs"
# Restarts are checked one by one for a rounding effect; this bounds the time that takes.
_MAX_CHECKED_CYCLES = 100_000
_TIMESCALE_WITHOUT_WARMUP = 10_000
# The first release with each behaviour.
_WARMS_UP_FROM_FLOOR = (4, 49)  # in warmup_stable_decay
_PASSES_TIMESCALE = (5, 4)


class Run(NamedTuple):
    """What the Trainer has worked out before it builds a scheduler."""

    peak: float
    warmup: int
    total: int
    batches: Batches
    weight_decay: float | None

    @property
    def ramp(self) -> Segment:
        """The usual warmup."""
        return rise(self.warmup, 0.0, self.peak)

    @property
    def end(self) -> int:
        """Where the decay ends. It is at least one update long."""
        return max(self.total, self.warmup + 1)

    def schedule(self, reader: KeyReader, segments: list[Segment], decay: str, floor: float = 0.0) -> Schedule:
        """The schedule of this run with these segments."""
        facts = {"peak": self.peak, "floor": floor, "warmup_end": self.warmup, "weight_decay": self.weight_decay}
        return reader.schedule(segments, self.total, self.batches, decay=decay, **facts)


def options_of(document: Document) -> dict[str, Any]:
    """`lr_scheduler_kwargs`, which a command line gives as JSON text."""
    name, options = f"{document.name}: {_OPTIONS}", document.get(_OPTIONS)
    if isinstance(options, str) and options.strip() not in ("", "{}"):
        options = parse_mapping(options, "json", name)
    if isinstance(options, Unresolved) or not isinstance(options or {}, dict | str):
        raise values.BadValue(
            f"{name} is {values.brief(options)}: the schedule depends on it, so write it as a mapping"
        )
    return normalised(name, options) if isinstance(options, dict) else {}


def as_flagged(reader: KeyReader, kind: str) -> str:
    """The type to build. `constant` would drop the warmup, which a flag for the warmup or the decay brings back."""
    return "constant_with_warmup" if kind == "constant" and reader.flags.keys() & {"warmup", "decay"} else kind


def curve(reader: KeyReader, kind: str, run: Run, defaults: dict[str, Any]) -> Schedule:
    """The schedule of one `lr_scheduler_type`. `defaults` are a wrapper's for `lr_scheduler_kwargs`."""
    build, accepted = TYPES[kind]
    written = options_of(reader.document)
    options = Document(f"{reader.document.name}: {_OPTIONS}", defaults | written)
    inner = reader.within(options, section=f"{_OPTIONS}.", supplied=defaults.keys() - written.keys())
    for key in options.values:
        if kind.startswith("constant"):
            inner.ignored(key, f"The {kind} scheduler", "Remove it, or choose a type that decays.")
        elif key not in accepted:
            takers = [name for name, (_, keys) in TYPES.items() if key in keys]
            fix = f"Remove it, or use {' or '.join(takers)}" if takers else "Remove it"
            inner.refuse(key, f"the {kind} scheduler fails on this option. {fix}")
    return build(inner, run)


def _linear(reader: KeyReader, run: Run) -> Schedule:
    decay = [fall(run.warmup, run.end, run.peak, 0.0, "linear")] if run.total > run.warmup else []
    return run.schedule(reader, [run.ramp, *decay, hold(max(run.total, run.warmup), 0.0)], "linear")


def _wave(reader: KeyReader, start: int, length: int, peak: float, floor: float) -> Segment:
    """A cosine of `num_cycles` full periods in `length`."""
    cycles = reader.read("num_cycles", values.positive, 0.5)
    return fall(start, start + length / (2 * cycles), peak, floor, "cosine")


def _cosine(reader: KeyReader, run: Run, floor: float = 0.0) -> Schedule:
    wave = _wave(reader, run.warmup, run.end - run.warmup, run.peak, floor)
    return run.schedule(reader, [run.ramp, wave], "cosine", floor)


def _floor(reader: KeyReader, run: Run) -> float:
    if reader.document.has("min_lr") == reader.document.has("min_lr_rate"):
        reader.refuse("min_lr", "this scheduler needs exactly one of min_lr and min_lr_rate")
    key = "min_lr" if reader.document.has("min_lr") else "min_lr_rate"
    amount = reader.read(key, values.non_negative)
    reader.origins["floor"] = Origin("key", f"{_OPTIONS}.{key}")
    return amount if key == "min_lr" else run.peak * amount


def _cosine_warmup_with_min_lr(reader: KeyReader, run: Run) -> Schedule:
    # This type runs one update ahead of the others: its peak is at W - 1, and its floor at T - 1.
    floor, first = _floor(reader, run), reader.given("warmup_lr_rate", values.share)
    if first is None:
        ramp = rise(run.warmup - 1, 0.0, run.peak, origin=-1)
    else:
        ramp = rise(max(1, run.warmup - 1), first * run.peak, run.peak)
    wave = _wave(reader, run.warmup - 1, run.end - run.warmup, run.peak, floor)
    return run.schedule(reader, [ramp, replace(wave, start=run.warmup)], "cosine", floor)


def _restarts(reader: KeyReader, run: Run) -> Schedule:
    cycles, length = reader.read("num_cycles", values.positive, 1.0), run.end - run.warmup
    if cycles <= 1:
        message = (
            f"cosine_with_restarts runs {cycles:g} cycle, so it never restarts. Set lr_scheduler_kwargs.num_cycles."
        )
        reader.report("no_restart", message)
    wave = fall(run.warmup, run.end, run.peak, 0.0, "cosine", cycles=cycles)
    segments = [run.ramp, wave]
    for cycle in range(1, min(int(cycles), _MAX_CHECKED_CYCLES)):
        # Trainer takes a float's fraction, which can fall just short of a restart and so apply the floor there.
        elapsed, rest = divmod(cycle * length, cycles)
        if not rest and cycles * (elapsed / length) < cycle:
            segments += [hold(run.warmup + elapsed, 0.0, "decay"), replace(wave, start=run.warmup + elapsed + 1)]
    return run.schedule(reader, [*segments, hold(run.end, 0.0)], "cosine")


def _polynomial(reader: KeyReader, run: Run) -> Schedule:
    floor, power = reader.read("lr_end", values.non_negative, 1e-7), reader.read("power", values.positive, 1.0)
    if floor >= run.peak:
        reader.refuse("lr_end", "Trainer needs it below the learning rate; its default is 1e-7")
    reader.derive("floor", "lr_end")
    decay = fall(run.warmup, run.end, run.peak, floor, "polynomial", parameter=power)
    return run.schedule(reader, [run.ramp, decay, hold(run.end, floor)], "polynomial", floor)


def _constant(reader: KeyReader, run: Run) -> Schedule:
    return run.schedule(reader, [run.ramp, hold(run.warmup, run.peak, "stable")], "constant", run.peak)


def _inverse_sqrt(reader: KeyReader, run: Run) -> Schedule:
    timescale = run.warmup or _TIMESCALE_WITHOUT_WARMUP
    if reader.version < _PASSES_TIMESCALE:
        reader.ignored("timescale", "This release of transformers", "Upgrade to 5.4 or later, or remove it.")
    else:
        timescale = reader.read("timescale", values.positive_count, timescale)
    decay = Segment(run.warmup, "decay", "inverse_sqrt", first=run.peak, origin=run.warmup, length=timescale)
    return run.schedule(reader, [run.ramp, decay], "inverse_sqrt")


def _warmup_stable_decay(reader: KeyReader, run: Run) -> Schedule:
    length = reader.read("num_decay_steps", values.count)
    start = run.warmup + reader.read("num_stable_steps", values.integer, run.total - run.warmup - length)
    floor = run.peak * reader.read("min_lr_ratio", values.share, 0.0)
    reader.derive("floor", "min_lr_ratio")
    shape = _SHAPES[reader.choice("decay_type", _SHAPES, "cosine")]
    if shape == "cosine":
        decay = _wave(reader, start, length, run.peak, floor)
    else:
        decay = fall(start, start + length, run.peak, floor, shape)
    first = floor if reader.version >= _WARMS_UP_FROM_FLOOR else 0.0
    segments = [
        rise(run.warmup, first, run.peak, _SHAPES[reader.choice("warmup_type", _SHAPES, "linear")]),
        hold(run.warmup, run.peak, "stable"),
        replace(decay, start=max(start, run.warmup)),
        hold(max(start + length, run.warmup), floor),
    ]
    return run.schedule(reader, segments, shape, floor)


_FLOORED = ("num_cycles", "min_lr", "min_lr_rate")
_WSD = ("num_decay_steps", "num_stable_steps", "min_lr_ratio", "decay_type", "warmup_type", "num_cycles")
TYPES: dict[str, tuple[Callable[[KeyReader, Run], Schedule], tuple[str, ...]]] = {
    "linear": (_linear, ()),
    "cosine": (_cosine, ("num_cycles",)),
    "cosine_with_restarts": (_restarts, ("num_cycles",)),
    "polynomial": (_polynomial, ("power", "lr_end")),
    "constant": (lambda reader, run: _constant(reader, run._replace(warmup=0)), ()),
    "constant_with_warmup": (_constant, ()),
    "inverse_sqrt": (_inverse_sqrt, ("timescale",)),
    "cosine_with_min_lr": (lambda reader, run: _cosine(reader, run, _floor(reader, run)), _FLOORED),
    "cosine_warmup_with_min_lr": (_cosine_warmup_with_min_lr, (*_FLOORED, "warmup_lr_rate")),
    "warmup_stable_decay": (_warmup_stable_decay, _WSD),
}
