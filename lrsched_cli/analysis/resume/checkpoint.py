"""Whether a resume from a checkpoint continues the schedule, in every optimizer and parameter group."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.groups import GroupVerdict
from lrsched_cli.analysis.resume.counters import counter_verdict, is_in_step, why_harmless
from lrsched_cli.analysis.resume.result import Resume
from lrsched_cli.core.difference import differences, first_difference
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.batch_drift import BatchDrift
from lrsched_cli.diagnosis.causes.plan_edits import mismatch_of
from lrsched_cli.diagnosis.causes.resuming import NoSchedulerState
from lrsched_cli.diagnosis.causes.stepping import NeverStepped, is_flat
from lrsched_cli.diagnosis.engine import HEALTHY, Verdict, diagnose
from lrsched_cli.diagnosis.observations import Observations, StatedEdit
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Solving
from lrsched_cli.diagnosis.variants import ways_to_move_the_peak
from lrsched_cli.errors import LrschedError, MissingFacts, NoVerdict
from lrsched_cli.evidence.records import Checkpoint, OptimizerState, SchedulerState
from lrsched_cli.evidence.tables.precision import FLOAT32_STEP
from lrsched_cli.spelling import option, option_name
from lrsched_cli.training.stored_state import from_state


class _Group(NamedTuple):
    name: str
    optimizer: OptimizerState
    rates: tuple[float, ...]  # as the optimizer and the scheduler saved it
    base: float | None


class _Judged(NamedTuple):
    verdict: Verdict | None
    notes: Sequence[str] = ()
    ratio: float | None = 1.0


def check_checkpoint(
    schedule: Schedule,
    saved: Checkpoint,
    step: int | None = None,
    *,
    rate_from_step: bool = False,
    edit: StatedEdit | None = None,
) -> Resume:
    """`edit` leads from the plan that the checkpoint carries to `schedule`, if that is another."""
    groups = [
        group for optimizer in saved.optimizers or [OptimizerState(saved.name)] for group in _groups(optimizer, saved)
    ]
    judge = _Judge(schedule, saved, step, rate_from_step or is_flat(schedule), edit)
    lead = min(groups, key=judge.distance)
    judged = [(lead, judge.lead(lead)), *((group, judge.other(group, lead)) for group in groups if group is not lead)]
    group, decisive = next((pair for pair in judged if pair[1].verdict and not pair[1].verdict.ok), judged[0])
    done, counted_by = judge.updates_done(group.optimizer)
    notes = [*saved.notes, *(note for _, each in judged for note in each.notes)]
    if step is None and saved.step not in (None, done):
        notes.append(
            f"{saved.step_key} is {saved.step:,}, and the optimizer's count was trusted. {option('step')} overrides it."
        )
    return Resume(
        updates_done=done,
        expected_lr=schedule.lr(done),
        found_lr=group.rates[0] if group.rates else None,
        verdict=decisive.verdict,
        notes=tuple(dict.fromkeys(notes)),
        checkpoint=saved,
        optimizer=group.optimizer,
        groups=tuple(GroupVerdict(each.name, found.verdict, found.ratio) for each, found in judged),
        counted_by=counted_by,
    )


def _own_schedule(state: object, name: str) -> tuple[Schedule, int, list[float]]:
    """The schedule, the count and the groups' ratios in a state of lrsched's own Scheduler."""
    try:
        return from_state(state)  # type: ignore[arg-type]
    except LrschedError as error:
        raise LrschedError(f"{name}: {error}") from None


def _groups(optimizer: OptimizerState, saved: Checkpoint) -> Iterator[_Group]:
    scheduler = optimizer.scheduler or SchedulerState("")
    lists, bases = [optimizer.rates, scheduler.rates], optimizer.base_rates or scheduler.base_rates
    if scheduler.own_state is not None:
        # Loading such a state sets the rates, whatever the optimizer saved.
        theirs, counter, ratios = _own_schedule(scheduler.own_state, saved.name)
        lists, bases = [[theirs.lr(counter) * ratio for ratio in ratios]], [theirs.peak * ratio for ratio in ratios]
    count = len(lists[0]) or len(lists[-1]) or 1
    for index in range(count):
        rates = tuple(each[index] for each in lists if len(each) == count)
        if not all(map(math.isfinite, rates)):
            raise LrschedError(f"{saved.name}: the saved rate is not a finite number. The checkpoint may be damaged.")
        base = bases[index] if len(bases) == count and math.isfinite(bases[index]) else None
        yield _Group(f"{optimizer.name}, group {index}" if count > 1 else optimizer.name, optimizer, rates, base)


def _saved_rate(schedule: Schedule, update: int, rate: float) -> Observations:
    is_float32 = abs(rate) < np.finfo(np.float32).max and float(np.float32(rate)) == rate
    return Observations.lone(schedule, update, rate, abs(rate) * (FLOAT32_STEP if is_float32 else 1e-12))


@dataclass(frozen=True)
class _Judge:
    schedule: Schedule
    saved: Checkpoint
    step: int | None
    needs_no_state: bool
    edit: StatedEdit | None

    def updates_done(self, optimizer: OptimizerState) -> tuple[int, str]:
        """The count, and where it comes from."""
        saved, scheduler = self.saved, optimizer.scheduler
        if self.step is not None:
            return self.step, option_name("step")
        counts = [each.step for each in (optimizer, *saved.optimizers) if each.step is not None]
        is_overruled = counts and counts[0] and self._may_stand_for(counts[0])
        if saved.step is not None and not is_overruled:
            return saved.step, saved.step_key
        if counts:
            return counts[0], "the optimizer's count"
        if scheduler and scheduler.own_state is not None and scheduler.counter is not None:
            return scheduler.counter, "the Scheduler's count"
        raise MissingFacts(f"{saved.name}: does not say how many updates are done. Pass {option('step')}.", ["step"])

    def _may_stand_for(self, updates: int) -> bool:
        """Whether a hand-written loop's step may be the index of the last of so many updates, or their microbatches."""
        microbatches = updates * (self.schedule.batches.first.accumulation or 1)
        others = {updates - 1, microbatches - 1, microbatches} - {updates}
        return not self.saved.step_counts_updates and self.saved.step in others

    def distance(self, group: _Group) -> tuple[bool, bool, float]:
        """How unlikely a group is to be the one that the plan describes. The others may be at ratios to it."""
        done = self.updates_done(group.optimizer)[0]
        is_right = bool(group.rates) and self._is_right(self.schedule, done, group.rates[0])
        ratio = group.base / self.schedule.peak if group.base and group.base > 0 else 1
        return not is_right, group.base == 0, round(abs(math.log(ratio)), 6)

    def lead(self, group: _Group) -> _Judged:
        judged = self._against(self.schedule, group)
        return self._with_edit(judged, group) if self.edit else judged

    def other(self, group: _Group, lead: _Group) -> _Judged:
        """A group is healthy at the ratio that its base rate has to the lead's."""
        if (
            group.optimizer.scheduler is None
            and lead.optimizer.scheduler
            and group.base is None
            and not self.needs_no_state
        ):
            raise NoVerdict(
                f"{self.saved.name}: {group.optimizer.name} never had a scheduler, which may be meant. "
                f"If so, check the other alone, with {option('optimizer', lead.optimizer.name)}."
            )
        if group.base == 0 and not any(group.rates):
            return _Judged(HEALTHY, ratio=0.0)  # frozen on purpose
        if not (group.base and lead.base and group.base / lead.base > 0):
            return self._without_base(group, lead)
        ratio = group.base / lead.base
        plans = [change(self.schedule, self.schedule.peak * ratio) for change in ways_to_move_the_peak(self.schedule)]
        options = [self._against(plan, group) for plan in plans]
        best = min(options, key=lambda each: each.verdict.rank if each.verdict else Rank.UNEXPLAINED)
        return best._replace(ratio=float(f"{ratio:.12g}"))

    def _without_base(self, group: _Group, lead: _Group) -> _Judged:
        """Any rate but 0 may be at a fixed ratio to the plan."""
        if group.rates == lead.rates:
            return self._against(self.schedule, group)
        if any(lead.rates) and group.rates and not any(group.rates):
            done = self.updates_done(group.optimizer)[0]
            return _Judged(Verdict(NeverStepped(), first_bad_update=done, rank=Rank.NEVER_STEPPED), ratio=None)
        by_counter = self._against(self.schedule, group._replace(rates=())) if _has_counter(group) else None
        if by_counter and by_counter.verdict and not by_counter.verdict.ok:
            return by_counter._replace(ratio=None)
        return _Judged(None, ["Groups with another rate and no saved base rate were not checked."], None)

    def _is_right(self, schedule: Schedule, done: int, rate: float) -> bool:
        """A loop that computes the rate overwrites the saved one, which is that of the last update or of the next."""
        updates = (done, max(0, done - 1)) if self.needs_no_state else (done,)
        return any(_saved_rate(schedule, update, rate).follows(schedule) for update in updates)

    def _by_rate(self, schedule: Schedule, group: _Group, done: int) -> Verdict:
        for rate in group.rates:
            if not self._is_right(schedule, done, rate):
                observed = replace(_saved_rate(schedule, done, rate), total=self.saved.total, peak=group.base)
                return diagnose(schedule, observed, Solving.VALUE)
        return HEALTHY

    def _against(self, schedule: Schedule, group: _Group) -> _Judged:
        scheduler, done = group.optimizer.scheduler, self.updates_done(group.optimizer)[0]
        by_rate = self._by_rate(schedule, group, done)
        if self.needs_no_state and (scheduler is None or scheduler.own_state is None):
            return _Judged(by_rate, [] if group.rates else ["The checkpoint saves no rate, so only its step was read."])
        if scheduler is None:
            return _Judged(Verdict(NoSchedulerState(), first_bad_update=done, rank=Rank.FRESH_SCHEDULER))
        counter = scheduler.counter
        if counter is None and not group.rates:
            message = f"{self.saved.name}: its scheduler state has no counter that lrsched knows, and it saves no rate."
            raise LrschedError(message)
        notes = [] if group.rates else ["The checkpoint saves no rate, so only its counter was checked."]
        if counter is None:
            notes.append("The scheduler's state has no counter that lrsched knows, so only the rate was checked.")
        if counter is None or is_in_step(schedule, counter, done):
            if not by_rate.rank.is_suggested and by_rate.rank != Rank.UNEXPLAINED:
                notes.append("One saved rate cannot prove which value differs. Audit the run's log to be sure.")
            return _Judged(by_rate, notes)
        self._refuse_if_step_is_unclear(group, counter)
        if group.rates and by_rate.ok and (excuse := why_harmless(schedule, self.saved, counter, done)):
            return _Judged(by_rate, [excuse])
        # A wrong counter explains a wrong rate only if the rate is the curve's at that counter.
        is_other_curve = not by_rate.ok and by_rate.rank <= Rank.ODD_FLOOR and not by_rate.rank.is_suggested
        if is_other_curve and not _saved_rate(schedule, counter, group.rates[-1]).follows(schedule):
            notes.append(
                f"The saved rate is not lr({counter:,}) either, so the curve differs too: {by_rate.cause.code}."
            )
        return _Judged(counter_verdict(schedule, self.saved, group.optimizer, counter, done), notes)

    def _refuse_if_step_is_unclear(self, group: _Group, counter: int) -> None:
        has_own_count = any(optimizer.step is not None for optimizer in self.saved.optimizers)
        if self.step is None and not has_own_count and counter and self._may_stand_for(counter):
            raise NoVerdict(
                f"{self.saved.name}: {self.saved.step_key} is {self.saved.step:,} and the scheduler's counter "
                f"{counter:,}. That is healthy if the first counts from 0 or counts microbatches, and the optimizer "
                f"has no count to settle it. Pass {option('step')} with the updates done."
            )

    def _with_edit(self, judged: _Judged, group: _Group) -> _Judged:
        """The checkpoint says which plan it was saved under, so there is no need to solve for what differs."""
        assert self.edit is not None
        old, new, scheduler = self.edit.old, self.schedule, group.optimizer.scheduler
        done, changes = self.updates_done(group.optimizer)[0], differences(old, new)
        followed_old = self._against(old, group).verdict
        if not changes or not (judged.verdict and followed_old and followed_old.ok):
            return judged
        is_own = scheduler is not None and scheduler.own_state is not None
        notes = ["Loading this state under the new plan takes allow_change=True."] if is_own else []
        if not judged.verdict.ok or (is_own and first_difference(old, new, 0, done) is not None):
            cause = mismatch_of(self.edit, done, new)
            return _Judged(Verdict(cause, first_bad_update=done, rank=Rank.EDIT_IN_THE_CONFIGS), notes)
        factor = old.batches.consumed(done) / (new.batches.consumed(done) or 1)
        if done and factor != 1 and old.batches.first.global_batch and new.batches.first.global_batch:
            drift = BatchDrift(factor=float(factor), at_update=0)
            return _Judged(Verdict(drift, first_bad_update=0, rank=Rank.EDIT_IN_THE_CONFIGS), notes)
        return _Judged(
            HEALTHY, [f"It was saved under another plan, but its rate is the same: {'; '.join(changes)}.", *notes]
        )


def _has_counter(group: _Group) -> bool:
    return group.optimizer.scheduler is not None and group.optimizer.scheduler.counter is not None
