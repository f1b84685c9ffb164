"""Gauss-Newton for a few named values. It knows nothing of schedules."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from lrsched_cli.core.segments import Floats

Values = dict[str, float]

_NUDGE = 1e-8  # of a value's scale, for slopes: near the square root of float64's precision
_RANK_CUTOFF = 1e-7  # a direction this much weaker than the strongest is only the noise of those slopes
_SLOPE_NOISE = 3e-6  # the share of a value's slope that noise leaves, where other values can stand in for it
_DEVIATIONS = 3  # a value is taken to be known to within this many standard errors
_EXACT = 1e-6  # a sum of squared misses that needs no improving
_LEAST_GAIN = 1e-3  # a round that improves the sum by a smaller share is the last
_STEP_SHARES = (1, 0.4, 0.1, 0.02, 0.002)
_ROUNDS = 40
_LEANING_ROUNDS = 40
_NEAR_MISS = 5  # in tolerances; leaning cannot rescue a worse fit
_HOPELESS = 1.3  # likewise, for the typical miss
_LEANING_POWER = 0.75  # below 1, so that the weights settle rather than swing
_LEAST_LEANING = 0.05  # keeps a row that happens to fit from losing all its weight


@dataclass(frozen=True)
class Problem:
    """Values to be chosen so that every miss is at most 1 in size."""

    misses: Callable[[Mapping[str, float]], Floats]  # each row's error, in units of its tolerance
    free: tuple[str, ...]  # the values that may move
    scale: Callable[[str, Mapping[str, float]], float]  # the size against which a change in one value is measured

    def solve(self, guess: Mapping[str, float]) -> Values:
        """The best values near a first guess."""
        best = values = dict(guess)
        if not self.free:
            return best
        with np.errstate(all="ignore"):
            weights = np.ones_like(self.misses(values))
            best = values = self._descend(values, weights, _ROUNDS)
            misses = self.misses(values)
            least = worst_of(misses)
            # Rounding errors are bounded, not bell-shaped, so a near miss is leaned toward its worst rows (Lawson).
            for _ in range(_LEANING_ROUNDS):
                # No choice of values has a worst miss below the least weighted mean of the squares.
                is_hopeless = np.linalg.norm(weights * misses) > _HOPELESS * np.linalg.norm(weights)
                if is_hopeless or not 1 < least < _NEAR_MISS:
                    break
                weights *= np.abs(misses) ** _LEANING_POWER + _LEAST_LEANING
                weights /= weights.max()
                values = self._descend(values, weights, 1)
                misses = self.misses(values)
                if worst_of(misses) < least:
                    best, least = values, worst_of(misses)
        return best

    def uncertainty(self, values: Mapping[str, float]) -> Values:
        """For each free value, how far it could move, with the others making up for it, before the rows object."""
        if not self.free:
            return {}
        slopes, scales = self._slopes(values)
        widths = {}
        for index, name in enumerate(self.free):
            own, others = slopes[:, index], np.delete(slopes, index, axis=1)
            imitated = others @ np.linalg.lstsq(others, own, rcond=_RANK_CUTOFF)[0]
            left = float(np.linalg.norm(own - imitated))
            is_determined = left > _SLOPE_NOISE * np.linalg.norm(own)
            widths[name] = _DEVIATIONS * scales[index] / left if is_determined else math.inf
        return widths

    def information(self, values: Mapping[str, float]) -> float:
        """The logarithm of how finely the values must be tuned to fit. One that the rows do not feel costs nothing."""
        if not self.free:
            return 0.0
        strengths = np.linalg.svd(self._slopes(values)[0], compute_uv=False)
        return float(np.log1p(strengths[strengths > _RANK_CUTOFF * strengths[0]]).sum())

    def _slopes(self, values: Mapping[str, float]) -> tuple[Floats, Floats]:
        """How the misses change with each free value, and the scale in which that value is measured."""
        scales = np.array([self.scale(name, values) for name in self.free])
        here = self.misses(values)
        columns = []
        for name, scale in zip(self.free, scales.tolist(), strict=True):
            nudged = {**values, name: values[name] + _NUDGE * scale}
            columns.append((self.misses(nudged) - here) * (1 / _NUDGE))
        slopes = np.array(columns).T
        return np.where(np.isfinite(slopes), slopes, 0), scales

    def _descend(self, values: Values, weights: Floats, rounds: int) -> Values:
        """Gauss-Newton, with each step shortened until it helps."""
        misses = self.misses(values) * weights
        for _ in range(rounds):
            loss = float(misses @ misses)
            if not _EXACT < loss < math.inf:
                break
            slopes, scales = self._slopes(values)
            step = np.linalg.lstsq(slopes * weights[:, None], -misses, rcond=_RANK_CUTOFF)[0] * scales
            moves = dict(zip(self.free, step.tolist(), strict=True))
            for share in _STEP_SHARES:
                trial = values | {name: values[name] + share * move for name, move in moves.items()}
                trial_misses = self.misses(trial) * weights
                if trial_misses @ trial_misses < loss:
                    values, misses = trial, trial_misses
                    break
            if misses @ misses > loss * (1 - _LEAST_GAIN):
                break
        return values


def worst_of(misses: Floats) -> float:
    """The size of the largest miss. One that is not a number counts as infinite."""
    worst = float(np.abs(misses).max())
    return math.inf if math.isnan(worst) else worst
