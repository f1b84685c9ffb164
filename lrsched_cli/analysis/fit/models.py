"""Least-squares fits of the core's own curves to a log's rates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from lrsched_cli.analysis.fit.least_squares import Problem, Values, worst_of
from lrsched_cli.core.segments import Floats, Ints, Segment, fall, rise
from lrsched_cli.core.shapes import SPANS

# How far the worst row may miss, in tolerances.
NEAR = 1.15  # a solver cannot land on the true values exactly, and rounding may have used up all the tolerance
NEAR_UNSEEN = 1.5  # among all the rows, most of which the solver did not see
NEAR_RAMP = 1.2  # likewise for a bare warmup, where there are fewer values to get wrong

RESTART_MARGIN = 0.01  # in updates; keeps a restart that falls on a row from slipping past it while the solver moves
NEXT_ROW = 1.01  # in intervals after the last row: where one more would fall, with room for the solver's error
_SHORTEST = 1e-9  # the solver may try a length of 0 or less, which no curve has
_LEAST_POWER = 1e-3  # and likewise a power
_BELOW_ZERO = 1e-6  # as a share of the peak: a first rate further below 0 is no error of the solver's

_SHORT_SHARE = 0.02  # of the log: the scale of a length near 0
_GAPS = 2000  # enough to tell the usual one
_LONGEST_TICK = 0.34  # an epoch of fewer than three updates would let a row pass for its neighbour
_WORTH_BOUNDING = 5  # in tolerances; a bound only makes a fit worse
_NOT_NEGATIVE = ("floor", "start", "tick")

# Where the decay runs from 0, the warmup replaces its first part, as in timm, or scales it, as in Ultralytics,
# whose older releases are an epoch behind once the warmup is over.
Overlap: TypeAlias = Literal["replaces", "scales", "scales_then_lags"]
# A row holds the rate at its position, that of the update before it, or the mean of the epoch around it.
Within: TypeAlias = Literal["point", "last", "mean"]

RATES = ("first", "peak", "floor")
LENGTHS = ("warmup", "start", "end")


class Rows(NamedTuple):
    """Logged rates in order of update, each with the error that its printing allows."""

    updates: Floats
    rates: Floats
    tolerance: Floats

    @property
    def interval(self) -> float:
        """The usual distance between rows."""
        gaps = np.sort(np.diff(self.updates[:_GAPS]))
        return float(gaps[len(gaps) // 2]) if len(gaps) else 1.0

    def loosened(self, tolerance: float = 0) -> "Rows":
        """The rows with one tolerance for all, so that the smallest rates do not rule a solver's first steps."""
        return self._replace(tolerance=np.full(len(self.rates), max(tolerance, self.tolerance.max())))

    def take(self, which: slice | Ints) -> "Rows":
        """Some of the rows."""
        return Rows(*(column[which] for column in self))


@dataclass(frozen=True)
class Model:
    """A curve's shapes and values. Without a value for `start`, the decay starts where the warmup ends.

    Where a row stands for an epoch, lengths count epochs and the value `tick` is one update's share of an epoch.
    """

    warmup_shape: str | None
    decay: str
    values: Mapping[str, float]
    free: tuple[str, ...]
    repeats: bool = False  # the decay restarts at its end, for ever
    overlap: Overlap | None = None
    within: Within = "point"
    growth: int = 1  # each restart's cycle is this many times as long as the one before
    climbs: bool = False  # past its end, the decay runs backwards, and so on for ever

    def with_values(self, values: Mapping[str, float], *, fixed: bool = False) -> "Model":
        """The model with some values changed. If `fixed`, the solver may no longer move them."""
        free = tuple(name for name in self.free if not (fixed and name in values))
        return replace(
            self, values={**self.values, **{name: float(value) for name, value in values.items()}}, free=free
        )

    def held_at(self, values: Mapping[str, float], rows: Rows, limit: float = NEAR) -> "Model | None":
        """The best model with these values fixed, if it still fits."""
        trial = solved(self.with_values(values, fixed=True), rows)
        return trial if trial.worst(rows) <= limit and trial.is_sane else None

    @property
    def start(self) -> float:
        return self.values.get("start", self.values.get("warmup", 0.0))

    @property
    def is_sane(self) -> bool:
        """Whether the values describe a warmup and then a decay."""
        values = self.values
        peak, warmup = values["peak"], values.get("warmup", 0)
        is_ordered = bool(self.overlap) or self.start >= warmup - RESTART_MARGIN
        longest_tick = 1.001 if self.within == "point" else _LONGEST_TICK
        is_in_range = all(values.get(name, 0) >= 0 for name in _NOT_NEGATIVE) and values.get("tick", 0) <= longest_tick
        least_first = -_BELOW_ZERO * peak if self.overlap else -peak
        are_below_peak = least_first < values.get("first", 0) <= peak and values.get("floor", 0) <= peak
        return is_ordered and is_in_range and are_below_peak

    def rates(self, updates: Floats) -> Floats:
        """What the rows at these updates, which are in order, would hold."""
        if self.within == "point":
            return self._curve(updates)
        tick = min(self.values["tick"], 0.5)
        if self.within == "last":
            return self._curve(updates - tick)
        # Gauss's three-point rule for the mean over an epoch's updates.
        middle, reach = updates - tick / 2, math.sqrt(max(3 - 7 * tick**2, 1) / 20)
        weight = (1 - tick**2) / (24 * reach**2)
        sides = self._curve(middle - reach) + self._curve(middle + reach)
        return weight * sides + (1 - 2 * weight) * self._curve(middle)

    def _curve(self, updates: Floats) -> Floats:
        peak, warmup = self.values["peak"], self.values.get("warmup", 0.0)
        rates, rising = np.full(len(updates), peak), int(updates.searchsorted(warmup))
        if self.decay != "constant":
            if self.overlap == "scales_then_lags":
                updates = updates - (updates > warmup + RESTART_MARGIN)
            decaying = slice(int(updates.searchsorted(self.start)), None)
            rates[decaying] = self._decay_rates(updates[decaying], self.start)
        if self.warmup_shape and rising:
            ramp = self._warmup_rates(updates[:rising], max(warmup, _SHORTEST))
            rates[:rising] = ramp if self.overlap in (None, "replaces") else ramp * rates[:rising] / peak
        return rates

    def _warmup_rates(self, updates: Floats, end: float) -> Floats:
        peak, first = self.values["peak"], self.values["first"]
        if self.warmup_shape == "increment":
            # Under a decay that moves once an epoch, the warmup moves at each update, and a row shows its last.
            lead = 1 - self.values.get("tick", 0) if self.overlap else 1
            return rise(end - lead, 0.0, peak, origin=-lead).rates(updates)
        rates = rise(end, first, peak, self.warmup_shape or "linear").rates(updates)
        is_late = first < -_BELOW_ZERO * peak  # as DeepSpeed's linear warmup is
        return np.maximum(rates, 0) if is_late else rates

    def _decay_rates(self, updates: Floats, start: float) -> Floats:
        peak, floor = self.values["peak"], self.values.get("floor", 0.0)
        if self.decay in SPANS:
            end = max(self.values["end"], start + _SHORTEST)
            power = max(self.values.get("power", 1.0), _LEAST_POWER)
            if self.repeats:
                updates = start + _within_cycle(updates - start, end - start, self.growth)
            elif self.climbs:
                updates = end - np.abs((updates - start) % (2 * (end - start)) - (end - start))
            return fall(start, end, peak, floor, self.decay, parameter=power).rates(np.minimum(updates, end))
        origin = start if self.decay == "exponential" else max(start, 1.0)
        length = max(self.values.get("half_life", origin), _SHORTEST)
        curve = Segment(0, "decay", self.decay, first=peak, last=floor, origin=origin, length=length, parameter=0.5)
        return curve.rates(updates)

    def residual(self, rows: Rows) -> float:
        """The largest error, as a share of the highest rate."""
        return float(worst_of(self.rates(rows.updates) - rows.rates) / np.abs(rows.rates).max())

    def misses(self, rows: Rows) -> Floats:
        """Each row's error, in tolerances."""
        return (self.rates(rows.updates) - rows.rates) / rows.tolerance

    def worst(self, rows: Rows) -> float:
        """The largest error, in tolerances."""
        return worst_of(self.misses(rows))

    def fits(self, rows: Rows) -> bool:
        """Whether the curve passes through every row."""
        return self.worst(rows) <= NEAR

    def explains(self, sample: Rows, rows: Rows) -> bool:
        """Whether a model that was solved on a sample is a sane account of all the rows."""
        return self.fits(sample) and self.worst(rows) < NEAR_UNSEEN and self.is_sane

    def uncertainty(self, rows: Rows) -> Values:
        """How far each free value could be from where it is."""
        return _problem(self, rows).uncertainty(self.values)

    def information(self, rows: Rows) -> float:
        """How much of the fit is owed to tuning the free values, in nats."""
        return _problem(self, rows).information(self.values)


def _within_cycle(elapsed: Floats, first: float, growth: int) -> Floats:
    """The place in the first cycle that has the same rate."""
    cycles = (elapsed + RESTART_MARGIN) / first
    if growth == 1:
        return elapsed - np.floor(cycles) * first
    stretch = growth ** np.floor(np.log1p(cycles * (growth - 1)) / math.log(growth))
    places: Floats = (elapsed - first * (stretch - 1) / (growth - 1)) / stretch
    return places


def solved(model: Model, rows: Rows) -> Model:
    """The model at its best values, of which none is below 0 that cannot be."""
    best = replace(model, values=_problem(model, rows).solve(model.values))
    below = next((name for name in _NOT_NEGATIVE if name in best.free and best.values[name] < 0), None)
    if below is None or best.worst(rows) > _WORTH_BOUNDING:
        return best
    bounded = {below: 0.0}
    if below == "floor" and best.decay in ("linear", "one_minus_sqrt"):  # the same curve, ended where it meets 0
        share = best.values["peak"] / (best.values["peak"] - best.values["floor"])
        end = best.start + (best.values["end"] - best.start) * (share if best.decay == "linear" else share**2)
        best = best.with_values({"end": end}) if "end" in best.free else best
    return replace(solved(best.with_values(bounded, fixed=True), rows), free=model.free)


def _problem(model: Model, rows: Rows) -> Problem:
    shortest = 1 + _SHORT_SHARE * float(rows.updates[-1])

    def scale(name: str, values: Mapping[str, float]) -> float:
        """Rates are measured against the peak. Other values are measured against themselves, but may be 0."""
        return abs(values["peak"]) if name in RATES else abs(values[name]) + (shortest if name in LENGTHS else 1)

    kind = (model.repeats, model.overlap, model.within, model.growth, model.climbs)

    def misses(values: Mapping[str, float]) -> Floats:
        return Model(model.warmup_shape, model.decay, values, (), *kind).misses(rows)

    return Problem(misses, model.free, scale)
