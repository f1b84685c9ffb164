"""A spec with every unit resolved, and the segments that it stands for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from lrsched_cli.core.batches import Batches, Exact, Stage
from lrsched_cli.core.clock import Clock, Stretch
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, Unit, drops, fall, hold, in_force, on_clock, rise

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
    """The values of a spec, named as in docs/spec.md. Lengths are in updates."""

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

    @property
    def totals(self) -> list[Exact]:
        """Each total that is in force at some time, in order."""
        return [self.total, *(total for _, total in self.total_changes)]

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

    def with_stages(self, stages: Iterable[Stage]) -> "Plan":
        """The same plan under other batches."""
        return replace(self, batches=replace(self.batches, stages=tuple(stages)))

    def schedule(self) -> Schedule:
        """The curve that these values describe.

        >>> Plan(peak=1.0, warmup=2, total=4, decay="linear").schedule().lr(range(5)).tolist()
        [0.0, 0.5, 1.0, 0.5, 0.0]
        """
        stretches = tuple(Stretch(at, float(total)) for at, total in self.total_changes)
        # A logarithm has no scale of its own, so that warmup never counts examples.
        is_log = self.warmup_shape == "log" and self.warmup > 0
        warmup_unit = "updates" if is_log and self.unit == "examples" else self.unit
        plateau = replace(hold(self._position(self.warmup, self.unit), self.peak, "stable"), unit=self.unit)
        return Schedule(
            segments=in_force([replace(self._warmup(warmup_unit), unit=warmup_unit), plateau, *self._decay()]),
            total=self.final_total,
            peak=self.peak,
            floor=self.peak if self.decay == "constant" else self.floor,
            decay=self.decay,
            warmup_end=self._position(self.warmup, warmup_unit),
            clock=Clock(self.batches, float(self.total), stretches),
            holds_end=True,
            weight_decay=self.weight_decay,
        )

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

    def _warmup(self, unit: Unit) -> Segment:
        end = self._position(self.warmup, unit)
        if self.update_zero == "increment":
            lead = self._tick(unit)
            return rise(end - lead, 0.0, self.peak, self.warmup_shape, origin=-lead)
        first = 0.0 if isinstance(self.update_zero, str) else self.update_zero
        return rise(end, first, self.peak, self.warmup_shape)

    def _decay(self) -> list[Segment]:
        begins, ends = self.decay_span
        if self.decay == "constant" or begins >= self.total:
            return []
        unit = self.every_unit if self.unit == "examples" and self.every else self.unit
        start, end = self._position(begins, unit), self._position(ends, unit)
        if "cycles" in DECAY_KEYS[self.decay]:
            cycles = self.cycles if self.cycles > 1 else None
            span = fall(start, end, self.peak, self.floor, self.decay, parameter=self.power, cycles=cycles)
            return on_clock([span, hold(end, self.floor)], unit)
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
