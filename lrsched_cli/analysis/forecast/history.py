"""The rates of a whole run as straight lines between knots, so that no cost grows with its length."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrsched_cli.core.sampling import landmarks
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats

_AT_THE_TOP = 1 - 1e-6  # of the peak; float32 may miss it by less
_NEAR_AN_END = 0.02  # of a decay's depth: a cosine leaves its peak and nears its floor too slowly to tell where
_SHORTEST_PLATEAU = 0.05  # of the run


@dataclass(frozen=True, eq=False)
class History:
    """The knots rise. Before the first and past the last, the rate holds."""

    knots: Floats
    rates: Floats
    warmup: int
    total: int

    @cached_property
    def peak(self) -> float:
        return float(self.rates.max())

    def at(self, updates: Floats) -> Floats:
        rates: Floats = np.interp(updates, self.knots, self.rates)
        return rates

    def area(self, updates: Floats) -> Floats:
        """The sum of the rates before each update, from the first knot on.

        >>> History(np.array([0.0, 4.0]), np.array([0.0, 4.0]), 4, 9).area(np.array([3.0, 6.0])).tolist()
        [3.0, 14.0]
        """
        last = self.knots.searchsorted(updates, side="right") - 1
        areas: Floats = self._areas[last] + _line_sum(self.rates[last], self.at(updates), updates - self.knots[last])
        return areas

    @cached_property
    def _areas(self) -> Floats:
        sums = _line_sum(self.rates[:-1], self.rates[1:], self.knots[1:] - self.knots[:-1])
        return np.concatenate([[0.0], sums.cumsum()])

    def with_plain_warmup(self) -> "History":
        """With a straight rise from 0. Logs seldom show the first rate, and the law is sensitive to it."""
        warmup = max(1, self.warmup)
        later = self.knots[self.knots.searchsorted(warmup, side="right") :]
        knots = np.concatenate([[0, warmup], later])
        return History(knots, self.at(knots) * (knots > 0), warmup, self.total)

    @cached_property
    def after_warmup(self) -> tuple[Floats, Floats]:
        """The knots and rates from the end of the warmup to the end of the run."""
        inner = self.knots[(self.knots > self.warmup) & (self.knots < self.total - 1)]
        knots = np.concatenate([[self.warmup], inner, [max(self.warmup, self.total - 1)]])
        return knots, self.at(knots)

    @property
    def decay_share(self) -> float:
        """The share of the run that lies between leaving the peak and reaching the lowest rate."""
        knots, rates = self.after_warmup
        margin = _NEAR_AN_END * np.ptp(rates)
        leaves, arrives = np.argmax(rates < rates.max() - margin), np.argmax(rates <= rates.min() + margin)
        return float(knots[arrives] - knots[leaves]) / self.total

    @property
    def plateaus(self) -> int:
        """How many long stretches hold one rate."""
        knots, rates = self.after_warmup
        moves = np.flatnonzero(np.diff(rates))
        lengths = knots[np.append(moves, -1)] - knots[np.append(0, moves + 1)]
        return int(np.count_nonzero(lengths >= _SHORTEST_PLATEAU * self.total))


def _line_sum(first: Floats, last: Floats, updates: Floats) -> Floats:
    """The sum over so many updates of a line, without its last value."""
    sums: Floats = (first * (updates + 1) + last * (updates - 1)) / 2
    return sums


def history_of(schedule: Schedule) -> History:
    """The warmup ends where the rate first reaches its top, whatever the source calls that."""
    knots = landmarks(schedule, 0, schedule.total - 1)
    rates = schedule.lr(knots)
    warmup = int(knots[np.argmax(rates >= _AT_THE_TOP * rates.max())])
    return History(knots.astype(np.float64), rates, warmup, schedule.total)
