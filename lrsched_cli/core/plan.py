"""A spec with every unit resolved, and the segments that it stands for."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from lrsched_cli.core.batches import Batches, Exact, Stage
from lrsched_cli.core.clock import Clock, Stretch
from lrsched_cli.core.phases import PHASED, Cooldown, Phase
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, Unit, drops, hold, in_force, on_clock
from lrsched_cli.errors import LrschedError

_SPAN_KEYS = ("decay_start", "decay_end", "cycles")
# The keys that each decay uses, beyond those that all do.
DECAY_KEYS = {
    "cosine": _SPAN_KEYS,
    "linear": _SPAN_KEYS,
    "constant": (),
    "step": ("decay_start", "decay_end", "gamma", "every", "milestones"),
    "polynomial": (*_SPAN_KEYS, "power"),
    "exponential": ("decay_start", "decay_end", "gamma", "every"),
    "inverse_sqrt": ("decay_start", "decay_end"),
    "one_minus_sqrt": _SPAN_KEYS,
}
WARMUP_SHAPES = ("linear", "cosine", "log")


@dataclass(frozen=True)
class Plan:
    """The values of a spec, named as in docs/spec.md. Lengths are in updates.

    The curve is `phases`. Without them, the keys of one warmup and one decay stand for the usual few.
    """

    peak: float
    total: Exact
    floor: float = 0.0
    warmup: Exact = 0
    decay: str = "cosine"
    update_zero: str | float = "zero"
    warmup_shape: str = "linear"
    decay_start: Exact | None = None
    decay_end: Exact | None = None
    cycles: int = 1
    power: float = 1.0
    gamma: float | None = None
    every: Exact | None = None  # at the first stage's batch
    every_unit: Unit = "updates"  # which of the two stays fixed if the batch changes on the examples clock
    milestones: tuple[Exact, ...] = ()
    batches: Batches = field(default_factory=Batches)
    total_changes: tuple[tuple[int, Exact], ...] = ()
    indexed_by: Unit = "updates"
    weight_decay: float | None = None
    phases: tuple[Phase, ...] = ()
    cooldowns: tuple[Cooldown, ...] = ()

    @property
    def totals(self) -> list[Exact]:
        """Each total that is in force at some time, in order."""
        return [self.total, *(total for _, total in self.total_changes), *(each.total for each in self.cooldowns)]

    @property
    def final_total(self) -> int:
        """The updates that the run makes, after every change of length."""
        return math.ceil(self.totals[-1])

    @property
    def decay_span(self) -> tuple[Exact, Exact]:
        """Where the decay starts and ends: by default, from the end of the warmup to the total."""
        start = self.warmup if self.decay_start is None else self.decay_start
        return start, self.total if self.decay_end is None else self.decay_end

    @property
    def unit(self) -> Unit:
        """The clock in effect. At a fixed batch, examples give the same rates as updates, which are cheaper."""
        return "updates" if self.indexed_by == "examples" and not self.batches.varies else self.indexed_by

    @property
    def curve(self) -> tuple[Phase, ...]:
        """The phases, written or implied. A decay that has no end of its own is none, and is laid over them."""
        if self.phases:
            return self.phases
        first = 0.0 if isinstance(self.update_zero, str) else self.update_zero
        warmup = Phase(self.warmup, first, self.peak, self.warmup_shape, role="warmup")
        begins, ends = self.decay_span
        if "cycles" not in DECAY_KEYS[self.decay] or begins >= self.total:
            return warmup, Phase(self.total, self.peak, self.peak)
        decay = Phase(ends, self.peak, self.floor, self.decay, self.power, self.cycles, role="decay")
        return warmup, Phase(begins, self.peak, self.peak), decay

    def with_stages(self, stages: Iterable[Stage]) -> "Plan":
        """The same plan under other batches."""
        return replace(self, batches=replace(self.batches, stages=tuple(stages)))

    def schedule(self) -> Schedule:
        """The curve that these values describe.

        >>> Plan(peak=1.0, warmup=2, total=4, decay="linear").schedule().lr(range(5)).tolist()
        [0.0, 0.5, 1.0, 0.5, 0.0]
        """
        stretches = tuple(Stretch(at, float(total)) for at, total in self.total_changes)
        segments = list(self._segments())
        if self.phases:
            # An empty phase keeps its segment, so that the two are numbered alike.
            rest = next(index for index, segment in enumerate(segments) if segment.phase != "warmup")
            warmup_end, decay, floor = segments[rest].start, PHASED, self.phases[-1].last
        else:
            warmup_end, decay = self._position(self.warmup, segments[0].unit), self.decay
            floor = self.peak if decay == "constant" else self.floor
            segments = list(in_force([*segments, *self._endless_decay()]))
        schedule = Schedule(
            segments=tuple(segments),
            total=math.ceil(self.totals[len(stretches)]),
            peak=self.peak,
            floor=floor,
            decay=decay,
            warmup_end=warmup_end,
            clock=Clock(self.batches, float(self.total), stretches),
            holds_end=True,
            weight_decay=self.weight_decay,
        )
        for cooldown in self.cooldowns:
            schedule = _cooled(schedule, cooldown, self.unit)
        return schedule

    def _position(self, updates: Exact, unit: Unit) -> float:
        return float(updates if unit == "updates" else self.batches.consumed(updates, unit))

    def _tick(self, unit: Unit) -> float:
        """The clock's first move."""
        return 1.0 if unit == "epochs" else self._position(1, unit)

    def _period(self, unit: Unit) -> float:
        """`every` on the clock, or else one tick."""
        if not self.every:
            return self._tick(unit)
        return float(self.every if unit == "updates" else self.every * self.batches.consumed(1, unit))

    def _segments(self) -> Iterator[Segment]:
        """One for each phase, and one that holds the last rate."""
        begins: Exact = 0
        for phase in self.curve:
            # A logarithm has no scale of its own, so that warmup never counts examples.
            unit = "updates" if phase.shape == "log" and phase.until and self.unit == "examples" else self.unit
            start, end = self._position(begins, unit) if begins else 0, self._position(phase.until, unit)
            lead = self._tick(unit) if phase.role == "warmup" and self.update_zero == "increment" else 0
            yield replace(phase.segment(start - lead, end - lead), start=start, unit=unit)
            begins = phase.until
        if self.phases or phase.kind == "decay":
            kind = "floor" if phase.kind == "decay" else "stable"
            yield replace(hold(self._position(begins, self.unit), phase.last, kind), unit=self.unit)

    def _endless_decay(self) -> list[Segment]:
        begins, ends = self.decay_span
        if self.decay == "constant" or "cycles" in DECAY_KEYS[self.decay] or begins >= self.total:
            return []
        unit = self.every_unit if self.unit == "examples" and self.every else self.unit
        start, end = self._position(begins, unit), self._position(ends, unit)
        segments = on_clock(self._endless(start, unit), unit)
        if ends < self.total:
            last = next(segment for segment in reversed(segments) if segment.start <= end)
            segments += on_clock([hold(end, float(last.rates(np.array([end]))[0]))], unit)
        return segments

    def _endless(self, start: float, unit: Unit) -> list[Segment]:
        """The decays that have no end of their own, and are clipped at the floor."""
        gamma = self.gamma or 1.0
        if self.milestones:
            stairs = drops([(self._position(at, unit), gamma) for at in self.milestones], self.peak, start=start)
            return [replace(stair, first=max(stair.first, self.floor), phase="decay") for stair in stairs]
        if self.decay == "inverse_sqrt":
            origin = start or self._tick(unit)
            return [
                Segment(start, "decay", "inverse_sqrt", first=self.peak, last=self.floor, origin=origin, length=origin)
            ]
        shape = "staircase" if self.decay == "step" else "exponential"
        period = self._period(unit)
        return [
            Segment(
                start, "decay", shape, first=self.peak, last=self.floor, origin=start, length=period, parameter=gamma
            )
        ]


def _cooled(schedule: Schedule, cooldown: Cooldown, unit: Unit) -> Schedule:
    """The segments that have begun by the cooldown's start, untouched, and then the cooldown."""
    at = float(cooldown.at)
    start, end = schedule.position(unit, at), schedule.position(unit, float(cooldown.total))
    first = schedule.unscaled_rate(at)
    if end <= start or first <= cooldown.last:
        why = "the schedule's clock does not move during it" if end <= start else f"the rate there is {first:g}"
        raise LrschedError(
            f"the cooldown at update {math.ceil(at):,} cannot fall to {cooldown.last:g}: {why}. Move or lengthen it."
        )
    kept = [segment for segment, begins in zip(schedule.segments, schedule.starts, strict=True) if begins < at]
    fall = Phase(cooldown.total, first, cooldown.last, cooldown.shape, cooldown.power).segment(start, end)
    return replace(
        schedule,
        segments=(*kept, *on_clock([fall, hold(end, cooldown.last)], unit)),
        total=math.ceil(cooldown.total),
        floor=cooldown.last,
        decay=PHASED,
        warmup_end=min(schedule.warmup_end, schedule.position(schedule.segments[0].unit, at)),
    )
