"""Observations set against the intended schedule, and the means by which causes test themselves on them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Flag, auto
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.core.numbers import rate
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.sampling import distinct, grid
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis.cause import Cause, Explanation
from lrsched_cli.diagnosis.observations import Observations
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.variants import past_the_end

Positions = Callable[[Any, Any], Any]  # from candidate values and updates to positions on the curve

MAX_CANDIDATES = 1 << 20
_SAMPLE = 400  # rows that a search looks at
_ROUNDS = 30
_WORK = 1 << 22  # predictions, after which a search thins out candidates that still tie
_TIED = 64
_BLOCK = 1 << 18  # predictions at a time
_FIRST_BLOCK = 1 << 10  # fewer take no less time
_ROUNDEST_AMONG = 1000
_ROWS_TO_TEST_A_NUMBER = 3
_PRECISE = 1e-7  # of the peak: one such rate tests a number by itself


class Solving(Flag):
    """What a search may solve for. With nothing, only what the config and the evidence suggest is tried."""

    NOTHING = 0
    POSITION = auto()  # where on the curve the scheduler is
    VALUE = auto()  # a peak, a floor or a length
    SKIPS = auto()  # a lag that grows
    ANYTHING = POSITION | VALUE | SKIPS


class Rejection(NamedTuple):
    cause: Cause
    why: str


def candidates(first: int, last: int) -> Ints:
    return grid(first, last, MAX_CANDIDATES)


def roundest_first(values: Ints) -> list[int]:
    return sorted(values[:_ROUNDEST_AMONG].tolist(), key=significant_digits)


def _rates_at(curve: Schedule, positions: Any) -> Floats:
    places: Floats = np.maximum(positions, 0)
    return curve.lr(places)


class Search:
    def __init__(self, schedule: Schedule, observed: Observations, solving: Solving = Solving.ANYTHING) -> None:
        self.schedule, self.observed, self.solving = schedule, observed, solving
        self.updates, self.rates, self.tolerance = observed.updates, observed.rates, observed.tolerance
        self.agrees, self.size = observed.agrees, len(self.updates)
        self.is_good = self.agrees(schedule.lr(self.updates))
        self.first_bad = self.size if self.is_good.all() else int(self.is_good.argmin())
        self.rejections: list[Rejection] = []
        self._overlooked: list[Ints] = []  # rows on which a prediction failed

    @property
    def onset(self) -> int:
        """The first update that is known to have gone wrong."""
        return int(self.updates[self.first_bad])

    @cached_property
    def interval(self) -> int:
        """The usual number of updates between rates; 0 for a lone one."""
        return int(np.sort(np.diff(self.updates, prepend=self.updates[0]))[self.size // 2])

    @cached_property
    def curves(self) -> list[Schedule]:
        return past_the_end(self.schedule)

    @cached_property
    def sample(self) -> Ints:
        """Rows from the first bad one on, dense near it. Searches use these; only a winner meets all rows."""
        last = self.size - 1
        near = self.first_bad + np.geomspace(1, last - self.first_bad + 1, _SAMPLE // 4).astype(np.int64) - 1
        return distinct(np.concatenate([near, grid(self.first_bad, last, _SAMPLE)]))

    def widen_sample(self) -> bool:
        """Add the rows on which predictions have failed. False if the sample had them all."""
        before = len(self.sample)
        self.sample = distinct(np.concatenate([self.sample, *self._overlooked]))
        self._overlooked.clear()
        return len(self.sample) > before

    def may_solve(self, what: Solving) -> bool:
        """Whether a free number is allowed, and would be tested rather than fitted: a lone coarse rate fits any."""
        return what in self.solving and (self._is_precise or self.size >= _ROWS_TO_TEST_A_NUMBER)

    @property
    def can_place_an_onset(self) -> bool:
        """Whether a fault that begins mid-run and has a free number would be tested by the rates after it."""
        return self._is_precise or self.size - self.first_bad > 1

    @property
    def _is_precise(self) -> bool:
        return bool(self.tolerance[self.first_bad] <= _PRECISE * self.schedule.peak)

    def check(self, cause: Cause, rank: Rank, predict: Callable[[Ints], Floats]) -> Iterator[Explanation]:
        """The explanation, if it predicts every rate from the start, or every one from the first bad one on."""
        for rows in (self.sample, np.arange(self.size)):
            predicted = predict(self.updates[rows])
            agrees = self.agrees(predicted, rows)
            missed = np.flatnonzero(~agrees & (rows >= self.first_bad))
            if len(missed):
                row = rows[missed[0]]
                self._overlooked.append(rows[missed[grid(0, len(missed) - 1, _SAMPLE // 4)]])
                ours, theirs = rate(float(predicted[missed[0]]), 7), rate(float(self.rates[row]), 7)
                self.rejections.append(Rejection(cause, f"gives {ours} at update {self.updates[row]:,}, not {theirs}"))
                return
        if agrees.all():
            yield Explanation(cause, rank)
            return
        later = rank.from_mid_run if rank.is_suggested or self.can_place_an_onset else Rank.UNTESTED
        yield Explanation(replace(cause, at_update=cause.at_update or self.onset), later, rank)

    def check_positions(self, cause: Cause, rank: Rank, positions: Positions, value: int) -> Iterator[Explanation]:
        """`check` for a scheduler that has the right curve and is at the wrong place on it."""

        def predict(curve: Schedule, updates: Ints) -> Floats:
            return _rates_at(curve, positions(value, updates))

        for curve in self.curves:
            yield from self.check(cause, rank, partial(predict, curve))

    def longest_lasting(self, values: Ints, positions: Positions, rows: Ints, curve: Schedule) -> tuple[Ints, int]:
        """The values that predict the longest run of `rows`, and the length of that run."""
        done, width, work = 0, max(1, _FIRST_BLOCK // max(1, len(values))), 0
        while done < len(rows) and len(values):
            if work > _WORK and len(values) > _TIED:
                values = values[grid(0, len(values) - 1, _TIED)]  # so many tie that any will do
            block = rows[done : done + max(1, min(width, _BLOCK // len(values)))]
            predicted = _rates_at(curve, positions(values[:, None], self.updates[block]))
            lasted = self.agrees(predicted, block).cumprod(axis=1, dtype=bool).sum(axis=1)
            longest = int(lasted.max())
            values, done = values[lasted == longest], done + longest
            if longest < len(block):
                break
            width, work = 4 * width, work + predicted.size
        return values, done

    def solve(self, values: Ints, positions: Positions) -> int | None:
        """The roundest value that predicts every rate from the first bad one on, however the curve ends."""
        for curve in self.curves:
            kept = values
            rows = np.roll(self.sample, len(self.sample) // 2)  # the middle of a run tells values apart soonest
            for _ in range(_ROUNDS):
                kept, lasted = self.longest_lasting(kept, positions, rows, curve)
                if lasted < len(rows):
                    break
                value = roundest_first(kept)[0]
                missed = np.flatnonzero(~self.agrees(_rates_at(curve, positions(value, self.updates))))
                later = missed[missed >= self.first_bad]
                if len(later):  # the sample had none of these rows
                    rows = later[grid(0, len(later) - 1, _SAMPLE)]
                    continue
                # A value that also fits the rows before the first bad one assumes less, so look for that first.
                if len(missed) and len(kept) > 1:
                    earlier = grid(0, self.first_bad - 1, _SAMPLE)
                    whole, lasted = self.longest_lasting(kept, positions, earlier, curve)
                    if lasted == len(earlier) and len(whole) < len(kept):
                        kept = whole
                        continue
                return value
        return None
