"""A loss scaler skips updates, and the scheduler waits while the loop's count goes on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lrsched_cli.core.segments import Ints
from lrsched_cli.diagnosis.cause import Cause, Explanation
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Search, Solving

_MAX_BURSTS = 20_000
_SHORT_BURST, _LONGEST_BURST = 16, 4096
_LISTED = 100
_SETTLING = 16  # a loss scale starts at 2^16, and each skip halves it


def most_skips(update: int) -> int:
    """A loss scaler skips some updates while it settles, then a few in a hundred at worst."""
    return 32 + update // 20


def behind(lag: Ints | int, t: Ints) -> Ints:
    return t - lag


@dataclass(frozen=True, kw_only=True)
class SkippedUpdates(Cause):
    """Update t gets lr(t - skips so far)."""

    code = "skipped_updates"
    skipped: int
    skipped_at: list[int]

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        if not search.may_solve(Solving.SKIPS):
            return
        if (counted := search.observed.skipped) is not None:
            yield from cls._if_it_fits(search, counted, Rank.SKIPS_IN_THE_LOG)
        elif (lags := _lags_from_the_start(search)) is not None:
            yield from cls._if_it_fits(search, lags, Rank.SKIPS_AT_THE_START)
        elif (lags := _least_lags(search)) is not None:
            is_scattered = np.count_nonzero(np.diff(lags, prepend=0) > 0) > 1
            yield from cls._if_it_fits(search, lags, Rank.SCATTERED_SKIPS if is_scattered else Rank.ONE_BURST_OF_SKIPS)

    @classmethod
    def _if_it_fits(cls, search: Search, lags: Ints, rank: Rank) -> Iterator[Explanation]:
        if not _fits(search, lags):
            return
        # A skipped update leaves the scheduler where it was, so it shows in the update after it.
        rises = np.diff(lags, prepend=0)
        bursts = np.flatnonzero(rises > 0)[:_LISTED]
        at: list[int] = []
        for row in bursts:
            update = int(search.updates[row])
            at += [max(0, skip) for skip in range(update - min(rises[row], _LISTED), update)]
        yield Explanation(cls(at_update=at[0], skipped=int(lags[-1]), skipped_at=at[:_LISTED]), rank)

    def symptom(self) -> str:
        return (
            f"The scheduler waited during {self.skipped:,} skipped updates while the step went on, "
            "so it is that far behind."
        )

    def fix(self) -> str:
        return "A few skips are usual with fp16 and do little harm; bf16 avoids them."


def _fits(search: Search, lags: Ints) -> bool:
    return bool(search.agrees(search.schedule.lr(np.maximum(search.updates - lags, 0))).all())


def _lags_from_the_start(search: Search) -> Ints | None:
    """The least lag of a few updates that the first ones leave, and that then gives every rate."""
    if search.size == 1:
        return None
    few, lasted = search.longest_lasting(np.arange(2, _SETTLING + 1), behind, search.sample, search.schedule)
    if lasted < len(search.sample):
        return None
    options = (np.minimum(search.updates, lag) for lag in few)
    return next((lags for lags in options if _fits(search, lags)), None)


def _least_lags(search: Search) -> Ints | None:
    """The slowest-growing lag behind the update count that fits each rate in turn."""
    lags, rows = np.zeros(search.size, dtype=np.int64), np.arange(search.size)
    row, lag = search.first_bad, 0
    for _ in range(_MAX_BURSTS):
        longer = _next_lag(search, row, lag)
        if longer is None:
            return None
        lag = lags[row] = longer
        row += search.longest_lasting(np.array([lag]), behind, rows[row:], search.schedule)[1]
        if row == search.size:
            # A scheduler that waits never moves back, so a lag must have built up over the updates before.
            positions = search.updates - np.maximum.accumulate(lags)
            return search.updates - np.minimum.accumulate(positions[::-1])[::-1]
    return None


def _next_lag(search: Search, row: int, lag: int) -> int | None:
    """The least lag beyond this one that gives a row's rate. Most bursts are short, so those are tried first."""
    update = int(search.updates[row])
    for burst in (_SHORT_BURST, _LONGEST_BURST):
        longer = np.arange(lag + 1, min(update, most_skips(update), lag + burst) + 1)
        fits = search.agrees(search.schedule.lr(update - longer), slice(row, row + 1))
        if fits.any():
            return int(longer[fits.argmax()])
    return None
