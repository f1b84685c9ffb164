"""The scheduler has the intended curve, and is stepped at the wrong moment, too often or too seldom."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis.cause import Cause, Explanation
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Search, Solving, candidates

MAX_FACTOR = 1024
_LONGEST_EPOCH = 20_000  # updates, where that is solved for
_ROWS_OF_A_FLAT_LINE = 3


def epoch_tick(schedule: Schedule) -> int | None:
    """The updates in an epoch, if the plan's rate moves once an epoch."""
    return schedule.batches.updates_per_epoch if schedule.segments[-1].unit == "epochs" else None


def batch_factors(search: Search) -> set[int]:
    """The factors by which the batch could speed a scheduler up, or slow it down."""
    accumulation, workers = _batch(search)
    return {accumulation, workers, accumulation * workers} - {1}


def is_flat(schedule: Schedule) -> bool:
    """Whether the curve has no wrong place to be."""
    return not schedule.warmup and schedule.decay == "constant"


def _batch(search: Search) -> tuple[int, int]:
    stage = search.schedule.batches.stage_at(search.onset)
    return stage.accumulation or 1, stage.workers or 1


@dataclass(frozen=True, kw_only=True)
class OffByOne(Cause):
    """Update t gets lr(t + offset). Under a plan that moves once an epoch, it may be a whole epoch off."""

    code = "off_by_one"
    offset: int
    unit: Literal["epochs"] | None = None

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        tick = epoch_tick(search.schedule)
        for offset in (1, -1):
            if tick:
                yield from search.check_positions(
                    cls(offset=offset, unit="epochs"), Rank.OFF_BY_ONE, np.add, offset * tick
                )
            yield from search.check_positions(cls(offset=offset), Rank.OFF_BY_ONE, np.add, offset)

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        return [] if is_flat(schedule) else [schedule.lr(updates + 1), schedule.lr(np.maximum(updates - 1, 0))]

    def symptom(self) -> str:
        when = "early" if self.offset > 0 else "late"
        if self.unit:
            return f"The schedule runs one epoch {when}."
        return f"Update t gets lr(t{self.offset:+d}), so the schedule runs one update {when}."

    def fix(self) -> str:
        if self.unit:
            return "Call scheduler.step() once at the end of each epoch, and save checkpoints after it."
        return "Call scheduler.step() once after optimizer.step(), and save checkpoints after both."


@dataclass(frozen=True, kw_only=True)
class _TooOften(Cause):
    """Update t gets lr(factor t + lead), where the lead is the steps taken before the first update."""

    is_gross = True
    factor: int

    @classmethod
    def _suggested(cls, search: Search, factor: int, lead: int, rank: Rank) -> Iterator[Explanation]:
        """A factor that the config gives, from the start or from some update on."""
        positions = partial(_hurried_from, factor=factor, lead=lead)
        yield from search.check_positions(cls(factor=factor), rank, positions, 0)
        if search.size == 1 or not (search.may_solve(Solving.POSITION) and search.can_place_an_onset):
            return
        if start := search.solve(candidates(1, search.onset)[::-1], positions):
            later = cls(factor=factor, at_update=start)
            yield from search.check_positions(later, Rank.SOLVED_FROM_MID_RUN, positions, start)

    @classmethod
    def _solved(cls, search: Search, rank: Rank, *, leads: bool) -> Iterator[Explanation]:
        """Any other factor."""

        def positions(factor: Ints | int, t: Ints) -> Ints:
            return factor * t + factor - 1 if leads else factor * t

        others = np.array(sorted(set(range(2, MAX_FACTOR + 1)) - batch_factors(search)))
        if search.may_solve(Solving.POSITION) and (factor := search.solve(others, positions)):
            yield from search.check_positions(cls(factor=factor), rank, positions, factor)


def _hurried_from(start: Ints | int, t: Ints, *, factor: int, lead: int) -> Ints:
    return np.where(t >= start, start + factor * (t - start) + lead, t)


@dataclass(frozen=True, kw_only=True)
class PerMicrobatch(_TooOften):
    code = "per_microbatch"

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        accumulation, workers = _batch(search)
        # A rate read as the update runs has seen K - 1 microbatches of it; one read before it has seen none.
        is_applied = search.observed.holds == "applied"
        expected, other = (accumulation - 1, 0) if is_applied else (0, accumulation - 1)
        if accumulation > 1:
            yield from cls._suggested(search, accumulation, expected, Rank.PER_MICROBATCH)
            yield from cls._suggested(search, accumulation, other, Rank.PER_MICROBATCH_READ_ELSEWHERE)
        if accumulation > 1 and workers > 1:
            for lead in (expected, other):
                yield from cls._suggested(
                    search, accumulation * workers, lead * workers, Rank.PER_MICROBATCH_AND_WORKER
                )
        yield from cls._solved(search, Rank.PER_MICROBATCH_BY_ANOTHER_FACTOR, leads=True)
        if not is_applied:
            yield from cls._solved(search, Rank.PER_MICROBATCH_WITHOUT_A_LEAD, leads=False)

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        factor = schedule.batches.first.accumulation or 1
        return [] if factor == 1 or is_flat(schedule) else [schedule.lr(updates * factor)]

    def symptom(self) -> str:
        return f"The scheduler steps on every microbatch, {self.factor} times for each update."

    def fix(self) -> str:
        return "Step it only when the optimizer steps."


@dataclass(frozen=True, kw_only=True)
class PerWorker(_TooOften):
    code = "per_worker"

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        workers = _batch(search)[1]
        if workers > 1:
            yield from cls._suggested(search, workers, 0, Rank.PER_WORKER)
        yield from cls._solved(search, Rank.PER_WORKER_BY_ANOTHER_FACTOR, leads=False)

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        factor = schedule.batches.first.workers or 1
        return [] if factor == 1 or is_flat(schedule) else [schedule.lr(updates * factor)]

    def symptom(self) -> str:
        return f"The scheduler steps {self.factor} times for each update. Accelerate steps one once for each worker."

    def fix(self) -> str:
        return (
            f"Multiply its warmup and total by {self.factor}. Or leave it out of accelerator.prepare, "
            "and step it only `if accelerator.sync_gradients`. Or replace it with lrsched_cli.attach(optimizer, plan)."
        )


@dataclass(frozen=True, kw_only=True)
class PerUpdate(Cause):
    """A scheduler whose lengths count epochs steps after every update."""

    code = "per_update"
    updates_per_epoch: int

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        if tick := epoch_tick(search.schedule):
            yield from search.check_positions(cls(updates_per_epoch=tick), Rank.PER_UPDATE, np.multiply, tick)
        if tick != 1 or not search.may_solve(Solving.POSITION):
            return
        # A plan in epochs alone has one update for each. A row may have been read at either end of the real epoch.
        for positions in (np.multiply, _ends_of_epochs):
            if length := search.solve(candidates(2, _LONGEST_EPOCH), positions):
                rank = Rank.PER_UPDATE_OF_AN_UNKNOWN_EPOCH
                yield from search.check_positions(cls(updates_per_epoch=length), rank, positions, length)

    def symptom(self) -> str:
        return f"The scheduler counts epochs but steps after every update, {self.updates_per_epoch:,} times too often."

    def fix(self) -> str:
        return "Step it once at the end of each epoch."


@dataclass(frozen=True, kw_only=True)
class PerEpoch(Cause):
    """Update t gets lr(epochs done)."""

    code = "per_epoch"
    updates_per_epoch: int | None = None

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        if not search.may_solve(Solving.POSITION):
            return
        planned = search.schedule.batches.updates_per_epoch
        stated = search.observed.updates_per_epoch if planned is None else np.array([planned])
        rank = Rank.STATED_EPOCH
        length = None if stated is None else search.solve(stated, _epochs_done)
        if not length and (length := search.solve(candidates(2, int(search.updates[-1]) + 1), _epochs_done)):
            # With no more than one row in an epoch the stairs do not show, and a stretched curve looks the same.
            rank = Rank.VISIBLE_EPOCHS if length > search.interval else Rank.UNSEEN_EPOCHS
        if length:
            yield from search.check_positions(cls(updates_per_epoch=length), rank, _epochs_done, length)

    def symptom(self) -> str:
        return "The scheduler steps once an epoch, not once an update."

    def fix(self) -> str:
        return 'Step it after every update; in Lightning, return it with "interval": "step".'


def _ends_of_epochs(length: Ints | int, epoch: Ints) -> Ints:
    return length * (epoch + 1) - 1


def _epochs_done(length: Ints | int, t: Ints) -> Ints:
    return t // length


@dataclass(frozen=True, kw_only=True)
class NeverStepped(Cause):
    """The rate stays at lr(0), where the scheduler stopped, or where the optimizer was built."""

    code = "never_stepped"
    is_gross = True

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        yield from search.check_positions(cls(), Rank.NEVER_STEPPED, np.minimum, 0)
        if not search.may_solve(Solving.POSITION):
            return
        if 0 < search.first_bad < search.size - 1:
            last_good = int(search.updates[search.first_bad - 1])
            if stop := search.solve(candidates(last_good, search.onset), np.minimum):
                yield from search.check_positions(cls(at_update=stop), Rank.STOPPED, np.minimum, stop)
        # A flat line where only a warmup was planned is a missing warmup.
        planned = search.schedule.lr(np.maximum(search.updates, search.schedule.warmup))
        if search.size >= _ROWS_OF_A_FLAT_LINE and not np.ptp(search.rates) and np.ptp(planned):
            yield Explanation(cls(), Rank.FLAT)

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        return [] if is_flat(schedule) else [np.full(len(updates), schedule.lr(0))]

    def symptom(self) -> str:
        return "The scheduler does not step, so the rate stays where it was."

    def fix(self) -> str:
        return "Call scheduler.step() after each update, on a scheduler built for the optimizer that trains."
