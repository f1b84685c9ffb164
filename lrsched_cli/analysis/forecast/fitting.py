"""Fit the law three times, with ever more freedom. A forecast is their mean, and their spread widens its band."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.forecast.history import History
from lrsched_cli.analysis.forecast.law import Shape, Terms
from lrsched_cli.analysis.forecast.runs import Points, Run
from lrsched_cli.core.segments import Floats

# The centre of tau, beta and gamma is the fit of Luo et al., rounded. Without priors the law predicts worse.
_CENTRE = np.array(Shape(0.5, math.log(10), math.log(0.6), 0.65, p=1, q=1, delta=0, s0=0))
_SCALE = np.array(Shape(0.5, 1.5, 0.7, 0.2, p=0.25, q=0.25, delta=0.2, s0=1))
_LOWEST = np.array(Shape(0.02, -3, -5, 0, p=0.1, q=0.1, delta=-1, s0=-20))
_HIGHEST = np.array(Shape(2, 12, 3, 1.5, p=2, q=1.5, delta=1, s0=20))
_MEMBERS = ((4, 3e-4), (7, 1e-4), (8, 0.0))  # how many of the shape's parameters are free, and the prior's weight
_LEAST_OUTLIER, _OUTLIER_NOISES = 1e-3, 1.5  # a residual beyond both counts linearly, as in Huber's loss
_NUDGE = 1e-6
_MOST_STEPS, _MOST_RETRIES = 40, 8
_LEAST_GAIN = 1e-4
_FIRST_DAMPING, _LEAST_DAMPING, _DAMPING_STEP = 1e-3, 1e-9, 5
_RIDGE = 1e-18  # keeps the system solvable where a parameter has no slope


class Member(NamedTuple):
    shape: Shape
    weights: Floats  # L0, A and B


class Law(NamedTuple):
    members: tuple[Member, ...]
    peak: float

    def losses(self, points: Sequence[tuple[History, Floats]]) -> Floats:
        """One row for each member."""
        return self.of_terms(Terms(points, self.peak))

    def of_terms(self, terms: Terms) -> Floats:
        return np.array([member.weights @ terms.rows(member.shape) for member in self.members])


def fit_law(runs: Sequence[Run], points: Sequence[Points]) -> tuple[Law, list[Floats]]:
    """The law, and its loss at each run's points."""
    peak = max(run.history.peak for run in runs)
    terms = Terms([(run.history, own.updates) for run, own in zip(runs, points, strict=True)], peak)
    losses = np.concatenate([own.losses for own in points])
    noise = sum(own.noise for own in points) / len(points)
    problem = _Problem(terms, losses, noise)
    priors = [(free, math.hypot(weight * math.sqrt(len(losses)), noise)) for free, weight in _MEMBERS]
    law = Law(tuple(problem.solved(free, prior) for free, prior in priors), peak)
    ends = np.cumsum([len(own.updates) for own in points])
    return law, np.split(law.of_terms(terms).mean(axis=0), ends[:-1])


class _Problem:
    """Levenberg-Marquardt on relative residuals. L0, A and B are solved for within each evaluation."""

    def __init__(self, terms: Terms, losses: Floats, noise: float) -> None:
        self._terms, self._losses = terms, losses
        self._outlier = max(_LEAST_OUTLIER, _OUTLIER_NOISES * noise)
        # Nudging one parameter leaves most of the law as it was.
        self._progress, self._drops, self._responses = (
            lru_cache(maxsize=4)(part) for part in (terms.progress, terms.drops, terms.responses)
        )

    def solved(self, free: int, prior: float) -> Member:
        values, trust, damping = _CENTRE, np.ones(len(self._losses)), _FIRST_DAMPING

        def misses(values: Floats) -> Floats:
            return np.concatenate([self._solve(values, trust)[1] * trust, prior * (values - _CENTRE) / _SCALE])

        for number in range(_MOST_STEPS):
            if number:  # outliers of the last step count for less in this one
                trust = np.sqrt(self._outlier / np.maximum(np.abs(self._solve(values, trust)[1]), self._outlier))
            now = misses(values)
            slopes = np.array([misses(values + nudge) - now for nudge in _NUDGE * np.diag(_SCALE)[:free]]) / _NUDGE
            downhill = -slopes @ now
            is_pinned = np.where(downhill > 0, (values >= _HIGHEST)[:free], (values <= _LOWEST)[:free])
            slopes[is_pinned], downhill[is_pinned] = 0, 0
            curvature, gain = slopes @ slopes.T, 0.0
            for _ in range(_MOST_RETRIES):
                step = np.zeros(len(values))
                step[:free] = np.linalg.solve(curvature + np.diag(damping * curvature.diagonal() + _RIDGE), downhill)
                trial = np.clip(values + step * _SCALE, _LOWEST, _HIGHEST)
                then = misses(trial)
                if (gain := float(now @ now - then @ then)) > 0:
                    values, damping = trial, max(damping / _DAMPING_STEP, _LEAST_DAMPING)
                    break
                damping *= _DAMPING_STEP
            if number and not gain > _LEAST_GAIN * (now @ now):
                break
        return Member(Shape(*values.tolist()), self._solve(values, trust)[0])

    def _solve(self, values: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """L0, A and B, and the relative residuals."""
        shape = Shape(*values.tolist())
        responses = self._responses(shape.ln_tau, shape.ln_beta, shape.gamma)
        rows = self._terms.combined(shape, self._progress(shape.q), self._drops(shape.p), responses) / self._losses
        weights: Floats = np.linalg.lstsq((rows * trust).T, trust, rcond=None)[0].astype(np.float64)
        return weights, weights @ rows - 1
