"""Find the group and the convention under which a log's rates make the most sense."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lrsched_cli.analysis.audit.epoch_rows import epoch_conventions, epoch_rows, is_mean, misses_of_the_mean
from lrsched_cli.analysis.audit.result import Reading
from lrsched_cli.analysis.step_conventions import (
    LoopHabits,
    conventions,
    rows_of,
    skips_at,
    with_a_changing_format,
    without_a_cut_row,
)
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Ints
from lrsched_cli.diagnosis.causes.skips import SkippedUpdates
from lrsched_cli.diagnosis.engine import Verdict, diagnose
from lrsched_cli.diagnosis.observations import Observations, StatedEdit, slack
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Solving
from lrsched_cli.errors import LrschedError, MissingFacts, NothingYet, NoVerdict
from lrsched_cli.evidence.records import Convention, Log, Series, are_whole
from lrsched_cli.spelling import option

_LONGEST_EPOCH = 10**6
_MEANS_TO_NAME_A_CAUSE = 8  # fewer are so loose that a wrong one fits
_SAME_ONSET = 4  # updates


@dataclass(frozen=True)
class Reader:
    schedule: Schedule
    habits: LoopHabits
    edits: Callable[[], Sequence[StatedEdit]]

    def lead(self, log: Log) -> Reading:
        """The group that follows the plan itself, or else the one whose fault is simplest."""
        log = replace(log, counters={}) if log.unit == "epochs" else _in_updates(self.schedule, log)
        best = self._as_it_stands(log)
        shorter = None if best.verdict.ok else without_a_cut_row(log)
        best = self._simpler(best, shorter)
        for each in (log, shorter):
            # A coarser reading fits more by chance, so it may overturn only a strained verdict.
            if each and best.verdict.rank.is_strained:
                best = self._simpler(best, with_a_changing_format(each))
        return best

    def _as_it_stands(self, log: Log) -> Reading:
        return self.healthy(log, self.habits) or self._faulty(log)

    def _simpler(self, best: Reading, other: Log | None) -> Reading:
        reading = self._as_it_stands(other) if other else best
        return reading if reading.verdict.rank < best.verdict.rank else best

    def conventions(self, log: Log, habits: LoopHabits) -> list[Convention]:
        return epoch_conventions(self.schedule, log, habits) if log.unit == "epochs" else conventions(log, habits)

    def reading(self, log: Log, series: Series, convention: Convention) -> Reading:
        rows = epoch_rows(self.schedule, series, convention) if log.unit == "epochs" else rows_of(series, convention)
        if not len(rows.steps):
            raise NothingYet(f"{log.name}: holds no rate of any update yet. Try again when the run has logged one.")
        observed = Observations(
            updates=rows.steps,
            rates=rows.rates,
            tolerance=rows.precision + self._slack(series),
            holds=convention.holds,
            total=log.total,
            updates_per_epoch=_epoch_lengths(log),
            skipped=skips_at(log, rows.steps - convention.offset),
        )
        return Reading(log, series, convention, observed)

    def _slack(self, series: Series) -> float:
        return slack(self.schedule.peak, float32=series.float32 or self.schedule.float32)

    def healthy(self, log: Log, habits: LoopHabits) -> Reading | None:
        allowed = self.conventions(log, habits)
        sharpest_first = sorted(log.groups, key=lambda series: (-len(series.steps), series.precision.max()))
        readings = (self.reading(log, series, convention) for series in sharpest_first for convention in allowed)
        return next(filter(self._follows, readings), None)

    def _follows(self, reading: Reading) -> bool:
        if not reading.observed.follows(self.schedule):
            return False
        series, convention = reading.series, reading.convention
        if not is_mean(convention):
            return True
        return bool(misses_of_the_mean(self.schedule, series, convention).max() <= self._slack(series))

    def _likely_leads(self, log: Log) -> list[Series]:
        nearest = min(log.groups, key=lambda series: abs(series.rates.max() - self.schedule.peak))
        highest = max(log.groups, key=lambda series: series.rates.max())
        return list({series.name: series for series in (log.groups[0], nearest, highest)}.values())

    def _faulty(self, log: Log) -> Reading:
        leads = self._likely_leads(log)
        if log.unit == "epochs":
            return self._faulty_by_epoch(log, leads)
        best = self._simplest(log, leads, conventions(log, self.habits))
        if log.conventions or self.habits.logged or not best.verdict.rank.is_strained:
            return best
        # The loop may log after scheduler.step(). That does not clear a run, but it may explain its fault.
        # Skips take long to solve for, and need not be found twice.
        has_found_skips = isinstance(best.verdict.cause, SkippedUpdates)
        solving = Solving.POSITION | Solving.VALUE if has_found_skips else Solving.ANYTHING
        after_step = self._simplest(log, leads, conventions(log, self.habits._replace(logged="next")), solving)
        return after_step if Rank.HEALTHY < after_step.verdict.rank < best.verdict.rank else best

    def _faulty_by_epoch(self, log: Log, leads: Sequence[Series]) -> Reading:
        """Means are read loosely, and so fit more by chance. They may overturn only a strained verdict."""
        allowed = self.conventions(log, self.habits)
        best = self._simplest(log, leads, [each for each in allowed if not is_mean(each)])
        means = [each for each in allowed if is_mean(each)]
        if not means or not best.verdict.rank.is_strained:
            return best
        as_means = self._simplest(log, leads, means)
        if as_means.verdict.ok:
            raise NoVerdict(
                f"{log.name}: the rates are near the plan's mean for each epoch, and are not just that. "
                "Log the rate of one update, with the count of updates."
            )
        is_tested = len(as_means.observed.rates) >= _MEANS_TO_NAME_A_CAUSE and not as_means.verdict.rank.is_strained
        return as_means if is_tested else best

    def _simplest(
        self, log: Log, groups: Sequence[Series], allowed: Sequence[Convention], solving: Solving = Solving.ANYTHING
    ) -> Reading:
        readings = [self._diagnosed(log, series, convention, solving) for series in groups for convention in allowed]
        best = min(readings, key=lambda reading: assumptions(reading.verdict))
        same_rows = [reading.verdict for reading in readings if reading.series is best.series]
        return replace(best, verdict=_with_rivals(best.verdict, same_rows))

    def _diagnosed(self, log: Log, series: Series, convention: Convention, solving: Solving) -> Reading:
        reading = self.reading(log, series, convention)
        observed = replace(reading.observed, edits=self.edits())
        return replace(reading, verdict=diagnose(self.schedule, observed, solving))


def _with_rivals(best: Verdict, others: Sequence[Verdict]) -> Verdict:
    """What another convention makes of the same rows gives the same numbers too."""
    if best.rank <= Rank.SKIPS_IN_THE_LOG:  # the run's own files have settled it
        return best
    rivals = {cause.code: cause for cause in best.rivals}
    for other in others:
        is_named = Rank.HEALTHY < other.rank < Rank.UNEXPLAINED
        is_far_behind = best.rank.is_suggested and other.rank.is_strained
        if is_named and not is_far_behind:
            for cause in other.causes:
                rivals.setdefault(cause.code, cause)
    rivals.pop(best.cause.code, None)
    return replace(best, rivals=tuple(rivals.values()))


def assumptions(verdict: Verdict) -> tuple[Rank, int, int]:
    """The simpler fault wins, then the one with fewer skips, then the one that begins later."""
    skips = verdict.cause.skipped if isinstance(verdict.cause, SkippedUpdates) else 0
    return verdict.rank, skips, -(verdict.first_bad_update or 0) // _SAME_ONSET


def _epoch_lengths(log: Log) -> Ints | None:
    """The updates per epoch that the log's last epoch number allows."""
    epochs = log.counters.get("epochs")
    if epochs is None or epochs.values[-1] < 1:
        return None
    step, epoch = int(epochs.steps[-1]), float(epochs.values[-1])
    # The number may count from 0 or from 1, and its epoch may be anywhere from begun to done.
    shortest, longest = int(step / (epoch + 1)), int(step / max(epoch - 1, 0.5))
    return np.arange(max(2, shortest), min(longest, _LONGEST_EPOCH) + 2)


def _in_updates(schedule: Schedule, log: Log) -> Log:
    """A log that is indexed by examples, indexed by updates."""
    if log.unit != "examples":
        return log
    keys = ("batch_size", "accumulation", "workers")
    batch_options = f"{option(keys[0])}, {option(keys[1])} and {option(keys[2])}"
    if schedule.batches.first.global_batch is None:
        raise MissingFacts(f"{log.name}: its rates are indexed by samples. Pass {batch_options}.", keys)
    updates = [schedule.batches.updates_at(series.steps.astype(np.float64)) for series in log.groups]
    if not all(map(are_whole, updates)):
        raise LrschedError(f"{log.name}: its sample counts are not whole batches. Check {batch_options}.")
    groups = (series._replace(steps=each.astype(np.int64)) for series, each in zip(log.groups, updates, strict=True))
    return replace(log, groups=tuple(groups), counters={})
