"""The pieces of a curve. Every rate that lrsched reports is computed here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from lrsched_cli.core.shapes import FACTORS, SPANS
from lrsched_cli.core.table import Table

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Mask: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Unit: TypeAlias = Literal["updates", "epochs", "examples"]


@dataclass(frozen=True)
class Segment:
    """A formula that applies from clock position `start` until the next segment starts.

    With p = (position - origin) / length, a shape in `SPANS` runs from `first` at p = 0 to `last` at p = 1
    and is not held there: a cosine climbs again and a line goes on. A shape in `FACTORS` multiplies `first`
    without end, and `last` is its lower clip. The shape "constant" gives `first`. The shape "table" gives
    `first` times the row of `table` that lies a share p of the way down it.

    >>> line = Segment(10, "decay", "linear", first=1.0, last=0.5, origin=10, length=4)
    >>> line.rates(np.array([10.0, 12, 14, 16])).tolist()
    [1.0, 0.75, 0.5, 0.25]
    """

    start: float
    phase: str
    shape: str
    _: KW_ONLY
    first: float
    last: float = 0.0
    origin: float = 0.0
    length: float = 1.0
    parameter: float = 1.0  # the exponent of a power or cosine; the gamma of a staircase or exponential
    mirrored: bool = False  # the span played backwards, as a warmup does
    cycles: float | None = None  # hard restarts: this many cycles in each `length`
    unit: Unit = "updates"
    times: tuple["Segment", ...] = ()  # further factors, for chained schedulers
    table: Table | None = None

    @property
    def end(self) -> float:
        """The position at which a span reaches `last`."""
        return self.origin + self.length

    @property
    def period(self) -> float | None:
        """The distance between jumps, if the formula has any."""
        if self.cycles:
            return self.length / self.cycles
        return self.length if self.shape in ("staircase", "inverse_staircase") else None

    def rates(self, position: Floats) -> Floats:
        """The formula's value at each position on this segment's clock."""
        if self.shape in SPANS:
            rates = self._span(position)
        elif self.shape in FACTORS:
            with np.errstate(over="ignore", under="ignore"):
                elapsed = np.maximum(position - self.origin, 0)
                factor = FACTORS[self.shape].multiple(elapsed, self.length, self.parameter)
                rates = np.maximum(self.first * factor, self.last)
        elif self.table:
            rates = self.first * self.table.at((position - self.origin) * (len(self.table) / self.length))
        else:
            rates = np.full(position.shape, self.first, dtype=np.float64)
        for other in self.times:
            rates *= other.rates(position)
        return rates

    def _span(self, position: Floats) -> Floats:
        # Distance is measured from the low end, where a difference of near-equal numbers would lose digits.
        base, tip = (self.first, self.last) if self.mirrored else (self.last, self.first)
        if self.cycles:
            elapsed = (position - self.origin) * self.cycles
            distance = (np.floor(elapsed / self.length) + 1) * self.length - elapsed
        else:
            distance = position - self.origin if self.mirrored else self.end - position
        rates = SPANS[self.shape].weight(distance, self.length, self.parameter)
        # base + (tip - base) can miss the tip by one bit, so aim just past it and clip.
        height = tip - base
        if (base + height - tip) * height < 0:
            height = math.nextafter(height, 2 * height)
        rates *= height
        rates += base
        if height < 0:
            np.maximum(rates, tip, out=rates)
        elif rates.max(initial=tip) > tip:  # looking is five times cheaper than clipping
            np.minimum(rates, tip, out=rates)
        return rates

    def scaled(self, factor: float) -> "Segment":
        """The same curve, with every rate times `factor`."""
        return replace(self, first=self.first * factor, last=self.last * factor)

    def delayed(self, by: float) -> "Segment":
        """The same curve, later on its clock."""
        times = tuple(other.delayed(by) for other in self.times)
        return replace(self, start=self.start + by, origin=self.origin + by, times=times)


def hold(start: float, rate: float, phase: str = "floor") -> Segment:
    """A constant rate from `start` on."""
    return Segment(start, phase, "constant", first=rate)


def tabulated(start: float, rates: Floats, phase: str) -> Segment:
    """One given rate for each tick from `start` on. The last of them holds."""
    return Segment(start, phase, "table", first=1.0, origin=start, length=len(rates), table=Table(rates))


def rise(end: float, first: float, peak: float, shape: str = "linear", *, origin: float = 0) -> Segment:
    """A warmup that applies from 0 and runs from `first` at `origin` to `peak` at `end`."""
    length = (end - origin) or 1
    return Segment(0, "warmup", shape, first=first, last=peak, origin=origin, length=length, mirrored=True)


def fall(start: float, end: float, peak: float, floor: float, shape: str, **options: Any) -> Segment:
    """A decay from `peak` at `start` to `floor` at `end`."""
    length = (end - start) or 1
    return Segment(start, "decay", shape, first=peak, last=floor, origin=start, length=length, **options)


def drops(milestones: Iterable[tuple[float, float]], peak: float, *, start: float = 0) -> list[Segment]:
    """`peak` from `start` on, times each factor from its milestone on."""
    segments = [hold(start, peak, "stable")]
    for milestone, factor in sorted(milestones):
        segments.append(hold(max(milestone, start), segments[-1].first * factor, "decay"))
    return segments


def in_force(segments: Iterable[Segment]) -> tuple[Segment, ...]:
    """Drop each segment that a later one hides by starting no later, such as a warmup of length 0."""
    kept: list[Segment] = []
    for segment in segments:
        while kept and kept[-1].unit == segment.unit and kept[-1].start >= segment.start:
            kept.pop()
        kept.append(segment)
    return tuple(kept)


def on_clock(segments: Iterable[Segment], unit: Unit) -> list[Segment]:
    """The segments, with their positions read as `unit`."""
    return [replace(segment, unit=unit, times=tuple(on_clock(segment.times, unit))) for segment in segments]


def joined(curves: Sequence[Sequence[Segment]], boundaries: Sequence[float]) -> tuple[Segment, ...]:
    """Curves run one after another, each counting from 0 at its boundary."""
    starts = [0, *boundaries]
    return in_force(segment.delayed(start) for curve, start in zip(curves, starts, strict=True) for segment in curve)
