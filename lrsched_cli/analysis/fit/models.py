"""Least-squares fits of the core's own curves to a log's rates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.segments import SPANS, Floats, Ints, Segment, fall, rise

Values = dict[str, float]
RATES = ("first", "peak", "floor")
# A solver cannot land on the true values exactly, and rounding may have used up all the tolerance.
NEAR = 1.15
LENGTHS = ("warmup", "start", "end")


class Rows(NamedTuple):
    updates: Floats
    rates: Floats
    tolerance: Floats

    @property
    def interval(self) -> float:
        """The usual distance between rows."""
        gaps = np.sort(np.diff(self.updates))
        return float(gaps[len(gaps) // 2]) if len(gaps) else 1.0

    def take(self, which: slice | Ints) -> "Rows":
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
        peak, warmup = self.values["peak"], self.values.get("warmup", 0)
        is_ordered = not self.warmup_shape or self.values.get("start", warmup) >= warmup - 0.5
        return is_ordered and -peak < self.values.get("first", 0) <= peak and self.values.get("floor", 0) <= peak

    def rates(self, updates: Floats) -> Floats:
        values = self.values
        peak, floor, warmup = values["peak"], values.get("floor", 0.0), values.get("warmup", 0.0)
        start = values.get("start", warmup)
        rates = np.full(len(updates), peak)
        decaying = slice(int(updates.searchsorted(start)), None)
        if self.decay in SPANS:
            end = max(values["end"], start + 1e-9)
            curve = fall(start, end, peak, floor, self.decay, parameter=max(values.get("power", 1.0), 1e-3))
            places = updates[decaying]
            if self.repeats:
                # The margin keeps a restart that falls on a row from slipping past it while the solver moves.
                places = places - np.floor((places - start + 0.01) / (end - start)) * (end - start)
            rates[decaying] = curve.rates(np.minimum(places, end))
        elif self.decay != "constant":
            origin = start if self.decay == "exponential" else max(start, 1.0)
            length = max(values.get("half_life", origin), 1e-9)
            rates[decaying] = Segment(0, "decay", self.decay, peak, floor, origin, length, 0.5).rates(updates[decaying])
        if self.warmup_shape:
            rising = slice(int(updates.searchsorted(warmup)))
            if self.warmup_shape == "increment":
                ramp = rise(max(warmup, 1e-9) - 1, 0.0, peak, origin=-1)
            else:
                ramp = rise(max(warmup, 1e-9), values["first"], peak, self.warmup_shape)
            rates[rising] = ramp.rates(updates[rising])
            if values["first"] < -1e-6 * peak:  # a warmup that starts late, as DeepSpeed's linear one does
                np.maximum(rates, 0, out=rates)
        return rates

    def residual(self, rows: Rows) -> float:
        errors = np.nan_to_num(np.abs(self.rates(rows.updates) - rows.rates), nan=math.inf)
        return float(errors.max() / np.abs(rows.rates).max())

    def misses(self, rows: Rows) -> Floats:
        """Each row's error, in tolerances."""
        return (self.rates(rows.updates) - rows.rates) / rows.tolerance

    def worst(self, rows: Rows) -> float:
        return float(np.nan_to_num(np.abs(self.misses(rows)), nan=math.inf).max())

    def fits(self, rows: Rows) -> bool:
        return self.worst(rows) <= NEAR

    def slopes(self, rows: Rows) -> tuple[Floats, Floats]:
        """How the misses change with each free value, and the scale in which that value is measured."""
        scales = np.array(
            [abs(self.values["peak"]) if name in RATES else abs(self.values[name]) + 1 for name in self.free]
        )
        here = self.misses(rows)
        moved = [
            self.with_values({name: self.values[name] + 1e-8 * scale})
            for name, scale in zip(self.free, scales, strict=True)
        ]
        return np.nan_to_num(np.stack([(model.misses(rows) - here) * 1e8 for model in moved], axis=1)), scales

    def uncertainty(self, rows: Rows) -> Values:
        """For each free value, how far it could move, with the others making up for it, before the rows object."""
        if not self.free:
            return {}
        slopes, scales = self.slopes(rows)
        widths = {}
        for index, name in enumerate(self.free):
            own, others = slopes[:, index], np.delete(slopes, index, axis=1)
            left = float(np.linalg.norm(own - others @ np.linalg.lstsq(others, own, rcond=1e-7)[0]))
            # What is left of a value that others can stand in for is only the noise of the differences.
            widths[name] = 3 * scales[index] / left if left > 3e-6 * np.linalg.norm(own) else math.inf
        return widths


def solved(model: Model, rows: Rows) -> Model:
    """The model at its best values."""
    with np.errstate(all="ignore"):
        weights = np.ones(len(rows.updates))
        model = _descend(model, rows, weights, 40)
        # Rounding errors are bounded, not bell-shaped, so a near miss is leaned toward its worst rows (Lawson).
        best, least = model, model.worst(rows)
        for _ in range(60):
            if not model.free or not 1 < least < 5:
                break
            weights *= np.abs(model.misses(rows)) ** 0.75 + 0.05
            weights /= weights.max()
            model = _descend(model, rows, weights, 1)
            best, least = min((best, least), (model, model.worst(rows)), key=lambda pair: pair[1])
    return best


def _descend(model: Model, rows: Rows, weights: Floats, rounds: int) -> Model:
    """Gauss-Newton, with steps shortened until they help."""
    misses = model.misses(rows) * weights
    for _ in range(rounds if model.free else 0):
        loss = float(misses @ misses)
        if not 1e-6 < loss < math.inf:
            break
        slopes, scales = model.slopes(rows)
        step = np.linalg.lstsq(slopes * weights[:, None], -misses, rcond=1e-7)[0] * scales
        for share in (1, 0.4, 0.1, 0.02, 0.002):
            trial = model.with_values(
                {name: model.values[name] + share * float(move) for name, move in zip(model.free, step, strict=True)}
            )
            trial_misses = trial.misses(rows) * weights
            if trial_misses @ trial_misses < loss:
                model, misses = trial, trial_misses
                break
        if misses @ misses > loss * (1 - 1e-3):
            break
    return model
