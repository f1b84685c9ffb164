"""A resume leaves the scheduler at the wrong place on the intended curve."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from lrsched_cli.core.sampling import distinct, landmarks
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis.cause import Cause, Explanation
from lrsched_cli.diagnosis.causes.skips import behind, most_skips
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import MAX_CANDIDATES, Search, Solving, candidates, roundest_first
from lrsched_cli.spelling import option

_MAX_RESTARTS = 200
_ROWS_FOR_EACH_RESTART = 3  # with fewer, restarts would fit anything
_ROUND_STARTS_TRIED = 3
_ZOOM = 16
_LEAST_SLIGHT_LAG, _UPDATES_FOR_A_SKIP = 4, 50  # for a lone rate, which gets less leeway than a log


@dataclass(frozen=True, kw_only=True)
class Restarted(Cause):
    """Update t gets lr(t - at_update)."""

    code = "restarted"
    restarted_at: list[int] | None = None  # if more than once

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        if search.size == 1:
            # The first rate of a fresh scheduler, or its second.
            for position in (0, 1):
                yield from search.check_positions(cls(), Rank.FRESH_SCHEDULER, np.minimum, position)
        if search.may_solve(Solving.POSITION) and (starts := _restarts(search)):
            cause = cls(at_update=starts[0], restarted_at=starts if len(starts) > 1 else None)
            if _looks_resumed(search, starts[0]):
                yield Explanation(cause, Rank.RESTART if len(starts) == 1 else Rank.SEVERAL_RESTARTS)
            else:
                yield Explanation(cause, Rank.RESTART_BEFORE_THE_LOG)
        yield from RestartedFromSavedRate.explain(search)

    def symptom(self) -> str:
        return "The schedule started over from update 0."

    def fix(self) -> str:
        return "Save the scheduler's state too. To resume, build the optimizer and the scheduler first, then load both."


@dataclass(frozen=True, kw_only=True)
class RestartedFromSavedRate(Restarted):
    """PyTorch derives each rate from the one before, so a fresh scheduler takes a restored rate for its peak."""

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        schedule, floor = search.schedule, search.schedule.floor
        is_tested = search.may_solve(Solving.POSITION) and search.can_place_an_onset and search.size > 1
        if not is_tested or schedule.warmup or floor >= schedule.peak or search.onset < 2:
            return

        def predict(start: Ints | int, updates: Ints) -> Floats:
            share = (schedule.lr(start) - floor) / (schedule.peak - floor)
            again = floor + share * (schedule.lr(np.maximum(updates - start, 0)) - floor)
            return np.where(updates < start, schedule.lr(updates), again)

        starts = candidates(1, search.onset - 1)
        for row in (search.first_bad, search.size - 1):
            starts = starts[search.agrees(predict(starts, search.updates[[row]]), slice(row, row + 1))]
        for start in roundest_first(starts[::-1])[:_ROUND_STARTS_TRIED]:
            yield from search.check(cls(at_update=start), Rank.REBUILT_ON_RESUME, partial(predict, start))

    def symptom(self) -> str:
        return "The decay started over, from the rate that the optimizer had saved."


def _restarts(search: Search) -> list[int]:
    """The updates at which the curve must start over to give every rate. Empty if there are none such."""
    starts: list[int] = []
    row, most = search.first_bad, min(_MAX_RESTARTS, 1 + search.size // _ROWS_FOR_EACH_RESTART)
    while row < search.size:
        possible = candidates(starts[-1] + 1 if starts else 2, int(search.updates[row]))
        kept, lasted = search.longest_lasting(possible, behind, np.arange(row, search.size), search.schedule)
        if not lasted or len(starts) >= most:
            return []
        # On a plateau a restart shows only later, so the rows since it must fit it as well.
        options = [*roundest_first(kept[::-1])[:_ROUND_STARTS_TRIED], int(kept[-1])]
        start = next((start for start in options if _fits_since(search, start, row)), None)
        if start is None:
            return []
        starts.append(start)
        row += lasted
    return starts


def _fits_since(search: Search, start: int, row: int) -> bool:
    """Update `start` itself is left out: it keeps the saved rate if the optimizer was loaded last."""
    rows = slice(int(search.updates.searchsorted(start, side="right")), row)
    return bool(search.agrees(search.schedule.lr(search.updates[rows] - start), rows).all())


def _looks_resumed(search: Search, start: int) -> bool:
    """Evidence that is only a little behind from its first rate on looks more like skipped updates."""
    slight = (
        most_skips(search.onset) if search.interval else max(_LEAST_SLIGHT_LAG, search.onset // _UPDATES_FOR_A_SKIP)
    )
    begins_at_it = search.onset - start <= search.interval < start
    return search.first_bad > 0 or start > slight or begins_at_it


@dataclass(frozen=True, kw_only=True)
class Jumped(Cause):
    """Update t gets lr(t + offset), from some update on."""

    code = "jumped"
    offset: int

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        if not search.may_solve(Solving.POSITION):
            return
        rates = search.rates[search.sample]
        # The rate nearest the middle of the range is on a slope, where it pins the position down.
        row = int(search.sample[np.abs(rates - (rates.min() + rates.max()) / 2).argmin()])
        lags = search.updates[row] - _positions_of(search, row)
        lags = lags[(np.abs(lags) > 1) & (lags <= search.onset)]
        if lag := search.solve(lags[np.abs(lags).argsort()], behind):
            for found in search.check_positions(cls(at_update=search.onset, offset=-lag), Rank.JUMP, behind, lag):
                # Beginning mid-run is its nature, not one more assumption.
                yield found if found.rank == Rank.UNTESTED else Explanation(found.cause, Rank.JUMP)

    def symptom(self) -> str:
        return f"The scheduler's position leaps by {self.offset:+,d} updates."

    def fix(self) -> str:
        return "On a resume, either load the scheduler's state or fast-forward it, not both."


def _positions_of(search: Search, row: int) -> Ints:
    """The updates at which the schedule has a row's rate, found by narrowing down where it crosses that rate."""
    curve = search.curves[-1]
    updates = landmarks(curve, 0, 2 * curve.total)
    while True:
        excess = curve.lr(updates) - search.rates[row]
        side = np.where(np.abs(excess) > search.tolerance[row], np.sign(excess), 0)
        crossings = np.flatnonzero((side[:-1] * side[1:] <= 0) & (np.diff(updates) > 1))
        if not len(crossings) or len(crossings) > MAX_CANDIDATES // _ZOOM:
            return updates.compress(side == 0)
        finer = np.linspace(updates[crossings], updates[crossings + 1], _ZOOM + 1).round()
        updates = distinct(np.concatenate([updates, finer.ravel()]))


@dataclass(frozen=True, kw_only=True)
class NoSchedulerState(Cause):
    """Seen in a checkpoint's contents, not in its rates."""

    code = "no_scheduler_state"

    def symptom(self) -> str:
        return "The checkpoint holds no scheduler state, so a resume starts the schedule over, whatever rate was saved."

    def fix(self) -> str:
        return (
            "Save scheduler.state_dict() too (in Trainer, turn save_only_model off). "
            f"If your loop computes the rate from the step, pass {option('rate_from_step', True)}."
        )
