"""Find where a phase must end for the schedule to give the observed rates.

A later end raises some rates and lowers others, so no one bisection finds it. But one update's rate moves one way for
as long as that update stays in one phase. So each row that a range of ends fails narrows it, piece by piece.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from lrsched_cli.core.rounding import roundest, significant_digits
from lrsched_cli.core.sampling import distinct, grid
from lrsched_cli.core.schedule import MAX_TOTAL, Schedule
from lrsched_cli.core.segments import Ints
from lrsched_cli.diagnosis.phase_variants import planned_start, planned_update, with_end
from lrsched_cli.diagnosis.search import Search

_MOST_NARROWINGS = 40
_EARLIER_ROWS = 200


@dataclass(frozen=True)
class MovedEnd:
    """The end of phase `index`, which takes so many `followers` with it."""

    search: Search
    index: int
    followers: int

    def at(self, until: int) -> Schedule:
        return with_end(self.search.schedule, self.index, self.followers, until)

    def solve(self) -> Iterator[int]:
        """The roundest end of each range that fits the rates from the first bad one on, and if it can, all."""
        search = self.search
        earlier = grid(0, search.first_bad - 1, _EARLIER_ROWS)
        start = math.ceil(planned_start(search.schedule, self.index))
        for later in self._fitting(self._possible(), search.sample):
            for ends in list(self._fitting(later, distinct(np.concatenate([earlier, search.sample])))) or [later]:
                until = int(roundest(ends[0], ends[-1], whole=True))
                length = int(roundest(ends[0] - start, ends[-1] - start, whole=True))
                yield until if significant_digits(until) <= significant_digits(length) else start + length

    def _possible(self) -> range:
        """From the phase's start, for as long as the first end that stays is not passed."""
        start, fixed = partial(planned_start, self.search.schedule), self.index + self.followers + 2
        has_fixed = fixed < len(self.search.schedule.segments)
        latest = start(self.index + 1) + start(fixed) - start(fixed - 1) if has_fixed else MAX_TOTAL
        return range(math.ceil(start(self.index)), math.ceil(latest) + 1)

    def _fitting(self, ends: range, rows: Ints) -> Iterator[range]:
        search, pending = self.search, [ends]
        for _ in range(_MOST_NARROWINGS):
            if not pending:
                return
            ends = pending.pop()
            for until in (ends[len(ends) // 2], ends[0], ends[-1]):
                misses = np.abs(self.at(until).lr(search.updates[rows]) - search.rates[rows]) - search.tolerance[rows]
                if misses.max() > 0:
                    row = int(rows[misses.argmax()])
                    pending += filter(None, (self._narrowed(piece, row) for piece in self._pieces(ends, row)))
                    break
            else:
                yield ends

    def _pieces(self, ends: range, row: int) -> list[range]:
        """Cut wherever a boundary that moves passes the row."""
        schedule, update = self.search.schedule, int(self.search.updates[row])
        unit, cuts = schedule.segments[self.index + 1].unit, {ends.start, ends.stop}
        reached = planned_update(schedule, unit, schedule.position(unit, min(update, schedule.total)))
        for place in range(self.index + 1, self.index + self.followers + 2):
            cut = math.floor(planned_start(schedule, self.index + 1) + reached - planned_start(schedule, place))
            cuts |= {each for each in (cut, cut + 1) if each in ends}
        return [range(low, high) for low, high in pairwise(sorted(cuts))]

    def _narrowed(self, ends: range, row: int) -> range:
        """The part of a piece that gives one row its rate."""
        search = self.search
        update, tolerance = int(search.updates[row]), float(search.tolerance[row])

        def excess(until: int) -> float:
            return self.at(until).lr(update) - float(search.rates[row])

        first, last = excess(ends[0]), excess(ends[-1])
        if min(first, last) > tolerance or max(first, last) < -tolerance:
            return ends[:0]
        sign = 1 if last >= first else -1
        if abs(first) > tolerance:
            ends = ends[bisect_left(ends, True, key=lambda until: sign * excess(until) >= -tolerance) :]
        if abs(last) > tolerance:
            ends = ends[: bisect_left(ends, True, key=lambda until: sign * excess(until) > tolerance)]
        return ends
