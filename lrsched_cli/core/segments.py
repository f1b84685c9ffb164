"""Closed-form pieces of a curve. Every rate that lrsched reports is computed here."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Mask: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Unit: TypeAlias = Literal["updates", "epochs", "examples"]


@dataclass(frozen=True)
class Segment:
    """A formula that applies from clock position `start` until the next segment starts.

    With p = (position - origin) / length, a shape in `SPANS` runs from `first` at p = 0 to `last` at p = 1
    and is not held there: a cosine climbs again and a line goes on. A shape in `FACTORS` multiplies `first`
    without end, and `last` is its lower clip. The shape "constant" gives `first`.
    """

    start: float
    phase: str
    shape: str
    first: float
    last: float = 0.0
    origin: float = 0.0
    length: float = 1.0
    parameter: float = 1.0  # the exponent of a power or cosine; the gamma of a staircase or exponential
    mirrored: bool = False  # the span played backwards, as a warmup does
    cycles: float | None = None  # hard restarts: this many cycles in each `length`
    unit: Unit = "updates"
    times: tuple["Segment", ...] = ()  # further factors, for chained schedulers

    @property
    def end(self) -> float:
        return self.origin + self.length

    @property
    def period(self) -> float | None:
        """The distance between jumps, if the formula has any."""
        if self.cycles:
            return self.length / self.cycles
        return self.length if self.shape == "staircase" else None

    def rates(self, position: Floats) -> Floats:
        if self.shape in SPANS:
            rates = self._span(position)
        elif self.shape in FACTORS:
            with np.errstate(over="ignore", under="ignore"):
                factor = FACTORS[self.shape](np.maximum(position - self.origin, 0), self)
                rates = np.maximum(self.first * factor, self.last)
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
        rates = SPANS[self.shape](distance, self)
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
        return replace(self, first=self.first * factor, last=self.last * factor)

    def delayed(self, by: float) -> "Segment":
        times = tuple(other.delayed(by) for other in self.times)
        return replace(self, start=self.start + by, origin=self.origin + by, times=times)


def _cosine(distance: Floats, segment: Segment) -> Floats:
    """(1 + cos(pi p)) / 2 as u / (1 + u), u = tan(pi q / 2)^2: numpy vectorises tan, and nothing cancels."""
    distance *= math.pi / 2 / segment.length
    u = np.square(np.tan(distance, out=distance), out=distance)
    u /= u + 1
    return u if segment.parameter == 1 else u**segment.parameter


def _staircase(elapsed: Floats, segment: Segment) -> Floats:
    # A fractional period must round as Python's // does; plain division is faster, and exact for a whole one.
    stairs = elapsed // segment.length if segment.length % 1 else np.floor(elapsed / segment.length)
    return np.power(segment.parameter, stairs)


def _one_minus_sqrt(distance: Floats, segment: Segment) -> Floats:
    q = distance / segment.length
    weights: Floats = q / (1 + np.sqrt(np.maximum(1 - q, 0)))
    return weights


# Each span maps a distance, which it may overwrite, to a weight that is 0 at distance 0 and 1 at `length`.
# As a share of `length`, the distance is q = 1 - p, or q = p when mirrored.
SPANS: dict[str, Callable[[Floats, Segment], Floats]] = {
    "linear": lambda distance, segment: distance / segment.length,
    "cosine": _cosine,
    "polynomial": lambda distance, segment: np.clip(distance / segment.length, 0, 1) ** segment.parameter,
    "one_minus_sqrt": _one_minus_sqrt,
    "halving": lambda distance, segment: np.exp2(distance / segment.length) - 1,
    "log": lambda distance, segment: np.log(np.maximum(distance, 1)) / math.log(max(segment.length, 1 + 1e-9)),
}
FACTORS: dict[str, Callable[[Floats, Segment], Floats]] = {
    "exponential": lambda elapsed, segment: np.power(segment.parameter, elapsed / segment.length),
    "staircase": _staircase,
    "inverse_sqrt": lambda elapsed, segment: np.sqrt(segment.length / (elapsed + segment.length)),
}


def hold(start: float, rate: float, phase: str = "floor") -> Segment:
    """A constant rate from `start` on."""
    return Segment(start, phase, "constant", rate)


def rise(end: float, first: float, peak: float, shape: str = "linear", *, origin: float = 0) -> Segment:
    """A warmup that applies from 0 and runs from `first` at `origin` to `peak` at `end`."""
    return Segment(0, "warmup", shape, first, peak, origin, (end - origin) or 1, mirrored=True)


def fall(start: float, end: float, peak: float, floor: float, shape: str, **options: Any) -> Segment:
    """A decay from `peak` at `start` to `floor` at `end`."""
    return Segment(start, "decay", shape, peak, floor, start, (end - start) or 1, **options)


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
    return [replace(segment, unit=unit) for segment in segments]


def joined(curves: Sequence[Sequence[Segment]], boundaries: Sequence[float]) -> tuple[Segment, ...]:
    """Curves run one after another, each counting from 0 at its boundary."""
    starts = [0, *boundaries]
    return in_force(segment.delayed(start) for curve, start in zip(curves, starts, strict=True) for segment in curve)
