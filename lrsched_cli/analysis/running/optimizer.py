"""One live optimizer: where each of its updates lies in the plan, and whether it got the plan's rate."""

import math
from collections.abc import Callable

from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.running.applied import AppliedRates
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.skips import most_skips
from lrsched_cli.training.probe.lrsched_tap import Start


class LiveOptimizer:
    """A tap's sink.

    When a loss scaler skips an update, one loop's scheduler waits and another's goes on. Both are healthy, so the
    position in the plan may lead the count of real updates by as many as were skipped.
    """

    def __init__(
        self, name: str, schedule: Schedule | None, step: int | None, on_fault: Callable[["LiveOptimizer", Audit], None]
    ) -> None:
        self.name, self.schedule = name, schedule
        self.updates = self.skipped = 0  # in this launch
        self.first_position = self.position = 0  # the latter is the next update's
        self.base_rates: list[float] = []
        self.is_placed = True
        self.may_have_resumed = False  # it starts at 0 only because it keeps no count
        self.check: AppliedRates | None = None
        self._stated_step, self._on_fault = step, on_fault
        self._spare = 0  # skips by which the scheduler may yet prove to be ahead
        self._unsettled, self._skipped_rates = 0, list[float]()

    def start(self, start: Start) -> None:
        stated, self._stated_step = self._stated_step, None
        done = start.updates_done if stated is None else stated
        if self.updates and (done is None or not (done or start.has_count)):
            return  # it has loaded a state that has no count, so ours stands
        self.base_rates = start.base_rates
        self.is_placed, self.position = done is not None, done or 0
        self.first_position = self.first_position if self.updates else self.position
        self.may_have_resumed = stated is None and not start.has_count and not done
        self._spare += most_skips(done) if done and start.has_scaler else 0  # those of earlier launches
        if self.schedule and self.is_placed:
            self.check = AppliedRates(self.schedule, self.name, is_float32=start.is_float32)

    def skip(self, rates: list[float]) -> None:
        self.skipped += 1
        self._skipped_rates = self._skipped_rates if self._unsettled else rates
        self._unsettled += 1

    def update(self, rates: list[float]) -> None:
        if self._unsettled:
            self._settle_skips(rates)
        check = self.check
        self.updates += 1
        self.position += 1
        if check is None:
            return
        fits = check.fits(self.position - 1, rates) or self._catches_up(check, rates)
        if not fits and math.isnan(sum(rates)):
            self.check = None  # the optimizer works out its own rate
        elif found := check.add(self.position - 1, rates, fits=fits):
            self._on_fault(self, found)

    def finish(self) -> None:
        """Settle a doubt on the rows that there are."""
        if self.check and (found := self.check.settle()):
            self._on_fault(self, found)

    def _settle_skips(self, rates: list[float]) -> None:
        """A rate that has moved shows that the scheduler went on. On a flat stretch, only a later one will tell."""
        if rates == self._skipped_rates:
            self._spare += self._unsettled
        else:
            self.position += self._unsettled
        self._unsettled = 0

    def _catches_up(self, check: AppliedRates, rates: list[float]) -> bool:
        """Whether skips that were left open explain the rate. If so, the position moves by them."""
        if check.doubts:
            return False
        leads = range(1, self._spare + 1)
        lead = next((lead for lead in leads if check.fits(self.position - 1 + lead, rates)), 0)
        self.position, self._spare = self.position + lead, self._spare - lead
        return lead > 0
