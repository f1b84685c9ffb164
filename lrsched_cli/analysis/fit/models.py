"""Least-squares fits of the core's own curves to a log's rates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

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
        gaps = np.sort(np.diff(self.updates))
        return float(gaps[len(gaps) // 2]) if len(gaps) else 1.0

    def take(self, which: slice | Ints) -> "Rows":
        """Some of the rows."""
        return Rows(*(column[which] for column in self))


@dataclass(frozen=True)
class Model:
    """A curve's shapes and values. Without a value for `start`, the decay starts where the warmup ends."""

    warmup_shape: str | None
    decay: str
    values: Mapping[str, float]
    free: tuple[str, ...]
    repeats: bool = False  # the decay restarts at its end, for ever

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
    def is_sane(self) -> bool:
        """Whether the values describe a warmup and then a decay."""
        peak, warmup = self.values["peak"], self.values.get("warmup", 0)
        # Half an update of overlap disappears when the lengths are rounded.
        is_ordered = not self.warmup_shape or self.values.get("start", warmup) >= warmup - 0.5
        return is_ordered and -peak < self.values.get("first", 0) <= peak and self.values.get("floor", 0) <= peak

    def rates(self, updates: Floats) -> Floats:
        """The curve at updates that are in order."""
        peak, warmup = self.values["peak"], self.values.get("warmup", 0.0)
        start = self.values.get("start", warmup)
        rates = np.full(len(updates), peak)
        if self.decay != "constant":
            decaying = slice(int(updates.searchsorted(start)), None)
            rates[decaying] = self._decay_rates(updates[decaying], start)
        if self.warmup_shape:
            rising = slice(int(updates.searchsorted(warmup)))
            end, first = max(warmup, _SHORTEST), self.values["first"]
            if self.warmup_shape == "increment":
                ramp = rise(end - 1, 0.0, peak, origin=-1)
            else:
                ramp = rise(end, first, peak, self.warmup_shape)
            rates[rising] = ramp.rates(updates[rising])
            if first < -_BELOW_ZERO * peak:  # a warmup that starts late, as DeepSpeed's linear one does
                np.maximum(rates, 0, out=rates)
        return rates

    def _decay_rates(self, updates: Floats, start: float) -> Floats:
        peak, floor = self.values["peak"], self.values.get("floor", 0.0)
        if self.decay in SPANS:
            end = max(self.values["end"], start + _SHORTEST)
            power = max(self.values.get("power", 1.0), _LEAST_POWER)
            if self.repeats:
                finished_cycles = np.floor((updates - start + RESTART_MARGIN) / (end - start))
                updates = updates - finished_cycles * (end - start)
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


def solved(model: Model, rows: Rows) -> Model:
    """The model at its best values."""
    return replace(model, values=_problem(model, rows).solve(model.values))


def _problem(model: Model, rows: Rows) -> Problem:
    return Problem(misses=lambda values: replace(model, values=values).misses(rows), free=model.free, scale=_scale)


def _scale(name: str, values: Mapping[str, float]) -> float:
    """Rates are measured against the peak. Other values are measured against themselves, but may be 0."""
    return abs(values["peak"]) if name in RATES else abs(values[name]) + 1
