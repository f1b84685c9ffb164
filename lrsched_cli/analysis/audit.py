"""Did a run get the rates that it was meant to, and if not, why?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from lrsched_cli.analysis.groups import GroupVerdict, fixed_ratio
from lrsched_cli.analysis.step_conventions import (
    LoopHabits,
    conventions,
    epoch_obstacle,
    other_readings,
    rows_of,
    skips_at,
)
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Ints
from lrsched_cli.diagnosis.cause import Unexplained
from lrsched_cli.diagnosis.causes.batch_drift import BatchDrift, consumption
from lrsched_cli.diagnosis.causes.mismatch import Mismatch
from lrsched_cli.diagnosis.causes.resuming import Restarted
from lrsched_cli.diagnosis.causes.skips import SkippedUpdates
from lrsched_cli.diagnosis.causes.stepping import NeverStepped, PerEpoch
from lrsched_cli.diagnosis.causes.values import Stretched
from lrsched_cli.diagnosis.engine import HEALTHY, Verdict, diagnose, gross_faults_that_fit, not_ruled_out
from lrsched_cli.diagnosis.observations import Observations, StatedEdit, slack
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.variants import scaled
from lrsched_cli.errors import LrschedError, MissingFacts, NoVerdict
from lrsched_cli.evidence.records import Convention, Log, Series
from lrsched_cli.spelling import option

_PAST_THE_TOTAL = 1.1  # a log that runs this far is in another unit
_LONGEST_EPOCH = 10**6
_MOST_DIAGNOSES = 8  # of groups that each go wrong in a way of their own
_SAME_ONSET = 4  # updates


@dataclass(frozen=True)
class Reading:
    """One parameter group's rates under one convention, and their verdict."""

    log: Log
    series: Series
    convention: Convention
    observed: Observations
    verdict: Verdict = HEALTHY


@dataclass(frozen=True)
class Audit:
    reading: Reading  # the one that decides
    groups: tuple[GroupVerdict, ...]
    not_checked: tuple[str, ...] = ()  # faults that healthy evidence would fit as well
    other_conventions: tuple[Convention, ...] = ()  # that the log allows
    notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self.reading.verdict


def audit(
    schedule: Schedule,
    log: Log,
    habits: LoopHabits = LoopHabits(),  # noqa: B008 (it is immutable)
    edits: Callable[[], Sequence[StatedEdit]] = tuple,
) -> Audit:
    """`edits` gives the changes of plan that the run's files show. It is called only if there is a fault."""
    auditor = _Auditor(schedule, habits, cache(edits))
    lead = auditor.by_epoch(log) if log.unit == "epochs" else auditor.by_update(_in_updates(schedule, log))
    _refuse_if_undecided(schedule, lead)
    judged = auditor.all_groups(lead)
    reading = next((each for each, _ in judged if not each.verdict.ok), lead)
    groups = tuple(GroupVerdict(each.series.name, each.verdict, ratio) for each, ratio in judged)
    found = Audit(reading, groups, notes=(*lead.log.notes, *auditor.advice(reading)))
    if reading.verdict.ok:
        others = tuple(each for each in conventions(log, habits) if each != lead.convention and log.unit != "epochs")
        found = replace(found, not_checked=tuple(not_ruled_out(schedule, lead.observed)), other_conventions=others)
    return _with_drift(schedule, _with_start_over(found))


@dataclass(frozen=True)
class _Auditor:
    schedule: Schedule
    habits: LoopHabits
    edits: Callable[[], Sequence[StatedEdit]]

    def by_update(self, log: Log) -> Reading:
        """The group that follows the plan itself, or else the one whose fault is simplest."""
        best = self._healthy(log, self.habits) or self._faulty(log)
        for other in () if best.verdict.ok else other_readings(log):
            # A coarser reading fits more by chance, so it may overturn only a strained verdict, or a last row.
            is_shorter = len(other.groups[0].steps) < len(log.groups[0].steps)
            if is_shorter or best.verdict.rank.is_strained:
                best = min(
                    best, self._healthy(other, self.habits) or self._faulty(other), key=lambda each: each.verdict.rank
                )
        return best

    def by_epoch(self, log: Log) -> Reading:
        """A row for each epoch can confirm a schedule. It cannot convict one: the row may be a mean, or lag."""
        length = self.schedule.batches.updates_per_epoch
        if not length:
            raise MissingFacts(
                f"{epoch_obstacle(log)} With {option('dataset_size')}, audit can place the rows.", ["dataset_size"]
            )
        first = min(int(log.groups[0].steps[0]), 1)
        placed = replace(
            log, groups=tuple(each._replace(steps=(each.steps - first) * length) for each in log.groups), counters={}
        )
        for offset, which in ((0, "first"), (length - 1, "last"), (length, "next")):
            for series in placed.groups:
                reading = self._reading(placed, series, Convention(offset, "applied", f"each epoch's {which} rate"))
                if reading.observed.follows(self.schedule):
                    return reading
        raise NoVerdict(epoch_obstacle(log))

    def all_groups(self, lead: Reading) -> list[tuple[Reading, float | None]]:
        """Every group with its ratio to the plan, the lead first. The others are read as the lead is."""
        judged: list[tuple[Reading, float | None]] = [(lead, 1.0 if lead.verdict.ok else None)]
        diagnoses = 0
        for series in lead.log.groups:
            if series is lead.series:
                continue
            other = self._reading(lead.log, series, lead.convention)
            ratio = fixed_ratio(self.schedule, other.observed) if lead.verdict.ok else None
            if ratio is None and not (lead.verdict.ok and _is_copy(other, lead)):
                if not lead.verdict.ok and _is_proportional(other, lead):
                    other = replace(other, verdict=lead.verdict)
                else:
                    diagnoses += 1
                    other = replace(
                        other, verdict=self._other_group(other, lead, may_search=diagnoses <= _MOST_DIAGNOSES)
                    )
            judged.append((other, ratio))
        return judged

    def advice(self, reading: Reading) -> Iterator[str]:
        log, last = reading.log, int(reading.observed.updates[-1])
        if last > self.schedule.total:
            yield f"The log runs to update {last:,}, past the total of {self.schedule.total:,}."
        if reading.verdict.ok or log.conventions or (len(log.groups) > 1 and self._healthy(log, self.habits)):
            return
        alternatives: list[tuple[str, Any, str]] = [
            ("logged", "next", "logs the rate after scheduler.step()"),
            ("logged", "applied", "logs the rate before scheduler.step()"),
            ("step_base", 1, "counts its updates from 1"),
        ]
        for key, value, habit in alternatives:
            if self._healthy(log, self.habits._replace(**{key: value})):
                yield f"If the loop {habit}, the run is healthy: pass {option(key, value)}."
                return

    def _reading(self, log: Log, series: Series, convention: Convention) -> Reading:
        rows = rows_of(series, convention)
        if not len(rows.steps):
            raise LrschedError(f"{log.name}: holds no rate of any update yet. Try again when the run has logged one.")
        observed = Observations(
            updates=rows.steps,
            rates=rows.rates,
            tolerance=rows.precision + slack(self.schedule.peak, float32=series.float32 or self.schedule.float32),
            holds=convention.holds,
            total=log.total,
            updates_per_epoch=_epoch_lengths(log),
            skipped=skips_at(log, rows.steps - convention.offset),
        )
        return Reading(log, series, convention, observed)

    def _healthy(self, log: Log, habits: LoopHabits) -> Reading | None:
        sharpest_first = sorted(log.groups, key=lambda series: (-len(series.steps), series.precision.max()))
        readings = (self._reading(log, series, each) for series in sharpest_first for each in conventions(log, habits))
        return next((reading for reading in readings if reading.observed.follows(self.schedule)), None)

    def _faulty(self, log: Log) -> Reading:
        nearest = min(log.groups, key=lambda series: abs(series.rates.max() - self.schedule.peak))
        highest = max(log.groups, key=lambda series: series.rates.max())
        leads = list({series.name: series for series in (log.groups[0], nearest, highest)}.values())
        best = self._simplest(log, leads, conventions(log, self.habits))
        if log.conventions or self.habits.logged or not best.verdict.rank.is_strained:
            return best
        # The loop may log after scheduler.step(). That does not clear a run, but it may explain its fault.
        after_step = self._simplest(log, leads, conventions(log, self.habits._replace(logged="next")))
        return after_step if Rank.HEALTHY < after_step.verdict.rank < best.verdict.rank else best

    def _simplest(self, log: Log, groups: Sequence[Series], allowed: Sequence[Convention]) -> Reading:
        readings = [self._reading(log, series, convention) for series in groups for convention in allowed]
        verdicts = [diagnose(self.schedule, replace(each.observed, edits=self.edits())) for each in readings]
        place = min(range(len(readings)), key=lambda place: _assumptions(verdicts[place]))
        best = verdicts[place]
        # What another convention makes of the same rows gives the same numbers too.
        rivals = {cause.code: cause for cause in best.rivals}
        for other, verdict in zip(readings, verdicts, strict=True):
            is_named = Rank.HEALTHY < verdict.rank < Rank.UNEXPLAINED and best.rank > Rank.SKIPS_IN_THE_LOG
            if (
                is_named
                and other.series is readings[place].series
                and not (best.rank.is_suggested and verdict.rank.is_strained)
            ):
                for cause in (verdict.cause, *verdict.rivals):
                    rivals.setdefault(cause.code, cause)
        rivals.pop(best.cause.code, None)
        return replace(readings[place], verdict=replace(best, rivals=tuple(rivals.values())))

    def _other_group(self, other: Reading, lead: Reading, *, may_search: bool) -> Verdict:
        """The fault of a group that is not at a fixed ratio to the lead."""
        observed = other.observed
        first, highest = int(observed.updates[0]), float(observed.rates.max())
        if highest <= 0:
            return Verdict(NeverStepped(), first_bad_update=first, rank=Rank.NEVER_STEPPED)
        if not may_search:
            return Verdict(Unexplained(), first_bad_update=first, rank=Rank.UNEXPLAINED)
        # Its own peak is not stated. The first rows, before a fault shows, or else its highest rate may give it.
        early_ratio = fixed_ratio(self.schedule, observed.first(min(3, len(observed.rates))))
        peaks = dict.fromkeys([self.schedule.peak, self.schedule.peak * (early_ratio or 1), highest])
        verdict = min((diagnose(scaled(self.schedule, peak), observed) for peak in peaks), key=_assumptions)
        if lead.verdict.ok and verdict.rank == Rank.UNEXPLAINED and other.series.optimizer != lead.series.optimizer:
            raise NoVerdict(
                f"{lead.log.name}: {lead.series.name} follows the plan, but {other.series.name} follows another curve, "
                f"which may be a plan of its own. Audit one at a time, as with {option('lr_key', lead.series.name)}."
            )
        return verdict


def _assumptions(verdict: Verdict) -> tuple[Rank, int, int]:
    """The simpler fault wins, then the one with fewer skips, then the one that begins later."""
    skips = verdict.cause.skipped if isinstance(verdict.cause, SkippedUpdates) else 0
    return verdict.rank, skips, -(verdict.first_bad_update or 0) // _SAME_ONSET


def _is_copy(other: Reading, lead: Reading) -> bool:
    return np.array_equal(other.series.steps, lead.series.steps) and np.array_equal(
        other.series.rates, lead.series.rates
    )


def _is_proportional(other: Reading, lead: Reading) -> bool:
    ours, theirs = lead.observed, other.observed
    if not np.array_equal(ours.updates, theirs.updates) or not ours.rates.any():
        return _is_copy(other, lead)
    ratio = np.abs(theirs.rates).max() / np.abs(ours.rates).max()
    margin = 2 * (theirs.tolerance.max() + ratio * ours.tolerance.max())
    return bool(ratio and (np.abs(theirs.rates - ratio * ours.rates) <= margin).all())


def _epoch_lengths(log: Log) -> Ints | None:
    """The updates per epoch that the log's last epoch number allows."""
    epochs = log.counters.get("epochs")
    if epochs is None or epochs.values[-1] < 1:
        return None
    step, epoch = int(epochs.steps[-1]), float(epochs.values[-1])
    return np.arange(max(2, int(step / (epoch + 1))), min(int(step / max(epoch - 1, 0.5)), _LONGEST_EPOCH) + 2)


def _in_updates(schedule: Schedule, log: Log) -> Log:
    """A log that is indexed by examples, indexed by updates."""
    if log.unit != "examples":
        return log
    keys = ("batch_size", "accumulation", "workers")
    batch_options = f"{option(keys[0])}, {option(keys[1])} and {option(keys[2])}"
    if schedule.batches.first.global_batch is None:
        raise MissingFacts(f"{log.name}: its rates are indexed by samples. Pass {batch_options}.", keys)
    updates = [schedule.batches.updates_at(series.steps.astype(np.float64)) for series in log.groups]
    if any((each % 1).any() for each in updates):
        raise LrschedError(f"{log.name}: its sample counts are not whole batches. Check {batch_options}.")
    groups = (series._replace(steps=each.astype(np.int64)) for series, each in zip(log.groups, updates, strict=True))
    return replace(log, groups=tuple(groups), counters={})


def _refuse_if_undecided(schedule: Schedule, lead: Reading) -> None:
    log, observed, cause = lead.log, lead.observed, lead.verdict.cause
    if lead.verdict.ok:
        faults = gross_faults_that_fit(schedule, observed)
        if faults and not observed.rates.any():
            raise NoVerdict(
                f"{log.name}: every rate is 0. Either the scheduler never steps, or the rates were rounded to 0. "
                "If the loop rounds them, log more digits."
            )
        if faults:
            message = f"the rates have so few digits that they fit {' and '.join(faults)} as well as the plan"
            raise NoVerdict(f"{log.name}: {message}. Log more digits.")
        return
    if log.unplaced:
        raise NoVerdict(f"{log.name}: the rates do not fit the plan from its first step, but {log.unplaced}.")
    # A curve that is slower by just the batch's factor, in a log that outlasts the run, is a step in another unit.
    slowness = cause.factor if isinstance(cause, Stretched) else None
    slowness = cause.updates_per_epoch if isinstance(cause, PerEpoch) else slowness
    stage = schedule.batches.first
    unit = {stage.examples: "examples", stage.accumulation: "microbatches"}.get(slowness or 0)  # type: ignore[arg-type]
    if unit and observed.updates[-1] > _PAST_THE_TOTAL * schedule.total and not log.conventions:
        raise NoVerdict(
            f"{log.name}: {log.step_key} runs past the total, to {observed.updates[-1]:,}, and seems to count {unit}. "
            f"Pass {option('step_key')} with a count of updates."
        )


def _with_start_over(found: Audit) -> Audit:
    """Rows that start again from the first step follow the plan, whether the run began anew or lost its place."""
    log = found.reading.log
    if not found.verdict.ok or log.start_over is None or log.start_over.loss_carries_on is False:
        return found
    step = log.start_over.after_step
    if log.start_over.loss_carries_on is None:
        raise NoVerdict(
            f"{log.name}: after step {step:,}, the step and the schedule start over. That is a fault if the run was "
            "resumed, and no loss here tells. If it began anew, delete the earlier rows."
        )
    note = "The step starts over too, while the loss carries on. Restore the step from the checkpoint as well."
    return _overruled(found, Verdict(Restarted(at_update=step), first_bad_update=step, rank=Rank.RESTART), [note])


def _with_drift(schedule: Schedule, found: Audit) -> Audit:
    verdict, consumed = found.verdict, consumption(schedule.batches, found.reading.log.counters)
    if consumed is None:
        return replace(found, not_checked=(*found.not_checked, BatchDrift.code)) if verdict.ok else found
    drift = BatchDrift.find(schedule.batches, consumed)
    is_edit = isinstance(verdict.cause, Mismatch) and verdict.rank == Rank.EDIT_IN_THE_CONFIGS
    if drift is None or is_edit:
        return found
    # On an examples clock, another batch is itself the reason for other rates.
    if not verdict.ok and verdict.rank != Rank.UNEXPLAINED and schedule.segments[-1].unit != "examples":
        note = f"The batch also changes, by {drift.factor:g} times from update {drift.at_update:,}."
        return replace(found, notes=(*found.notes, note))
    notes = [] if verdict.ok else [f"The rates also leave the schedule, from update {verdict.first_bad_update:,}."]
    return _overruled(found, Verdict(drift, first_bad_update=drift.at_update, attempts=verdict.attempts), notes)


def _overruled(found: Audit, verdict: Verdict, notes: Sequence[str]) -> Audit:
    """With a verdict that the whole run gets, whichever group is looked at."""
    groups = tuple(group._replace(verdict=verdict) for group in found.groups)
    return Audit(replace(found.reading, verdict=verdict), groups, notes=(*found.notes, *notes))
