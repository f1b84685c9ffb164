"""The verdict on one parameter group of a checkpoint, by its saved rate and its scheduler's counter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.resume.counters import counter_verdict, is_in_step, why_harmless
from lrsched_cli.analysis.resume.progress import Progress
from lrsched_cli.analysis.resume.saved_groups import Group
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.resuming import NoSchedulerState
from lrsched_cli.diagnosis.causes.stepping import PerUpdate
from lrsched_cli.diagnosis.engine import HEALTHY, Verdict, diagnose
from lrsched_cli.diagnosis.observations import Observations
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Solving
from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.records import Checkpoint
from lrsched_cli.evidence.tables.precision import FLOAT32_STEP

_FLOAT64_NOISE = 1e-12  # of a rate that a scheduler derives from the one before


class Judged(NamedTuple):
    verdict: Verdict | None
    notes: Sequence[str] = ()
    ratio: float | None = 1.0


@dataclass(frozen=True)
class Judge:
    saved: Checkpoint
    progress: Progress
    needs_no_state: bool

    def done(self, group: Group) -> int:
        return self.progress.counted(group.optimizer)[0]

    def against(self, schedule: Schedule, group: Group) -> Judged:
        scheduler, done = group.optimizer.scheduler, self.done(group)
        by_rate = self._by_rate(schedule, group, done)
        if self.needs_no_state and (scheduler is None or scheduler.own_state is None):
            return Judged(by_rate, [] if group.rates else ["The checkpoint saves no rate, so only its step was read."])
        if scheduler is None:
            return Judged(Verdict(NoSchedulerState(), first_bad_update=done, rank=Rank.FRESH_SCHEDULER))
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
            # A cosine that runs far past its end may be anywhere, but a counter that equals the updates shows why.
            return Judged(by_rate.preferring(PerUpdate) if counter == done else by_rate, notes)
        self.progress.refuse_if_unclear(counter)
        if group.rates and by_rate.ok and (excuse := why_harmless(schedule, self.saved, counter, done)):
            return Judged(by_rate, [excuse])
        # A wrong counter explains a wrong rate only if the rate is the curve's at that counter.
        is_other_curve = not by_rate.ok and by_rate.rank <= Rank.ODD_FLOOR and not by_rate.rank.is_suggested
        if is_other_curve and not _saved_rate(schedule, counter, group.rates[-1]).follows(schedule):
            notes.append(
                f"The saved rate is not lr({counter:,}) either, so the curve differs too: {by_rate.cause.code}."
            )
        return Judged(counter_verdict(schedule, self.saved, group.optimizer, counter, done), notes)

    def is_right(self, schedule: Schedule, done: int, rate: float) -> bool:
        """A loop that computes the rate overwrites the saved one, which is that of the last update or of the next."""
        updates = (done, max(0, done - 1)) if self.needs_no_state else (done,)
        return any(_saved_rate(schedule, update, rate).follows(schedule) for update in updates)

    def _by_rate(self, schedule: Schedule, group: Group, done: int) -> Verdict:
        for rate in group.rates:
            if not self.is_right(schedule, done, rate):
                observed = replace(_saved_rate(schedule, done, rate), total=self.saved.total, peak=group.base)
                return diagnose(schedule, observed, Solving.VALUE)
        return HEALTHY


def _saved_rate(schedule: Schedule, update: int, rate: float) -> Observations:
    is_float32 = abs(rate) < float(np.finfo(np.float32).max) and float(np.float32(rate)) == rate
    return Observations.lone(schedule, update, rate, abs(rate) * (FLOAT32_STEP if is_float32 else _FLOAT64_NOISE))
