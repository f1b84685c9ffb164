"""Check the exact rates of one optimizer, update by update.

A rate that equals the plan's costs a subtraction. Any other opens a doubt, which the audit settles a few updates later.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.running.check import RunningCheck
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.observations import slack
from lrsched_cli.errors import NoVerdict
from lrsched_cli.evidence.records import Convention, Log, Series

_APPLIED = Convention(0, "applied", "the rate that the optimizer applied")
_PLANNED_AT_ONCE = 1024
_KEPT = 256  # of the latest rows, as the history of a doubt
# Three rates test a cause that has a free number. One that they leave unexplained gets two more.
ROWS_TO_JUDGE, _MOST_ROWS = 3, 5
_TELLS_RATIOS = 100  # times the tolerance: a lower rate is too near 0 to show a group's ratio


class AppliedRates:
    def __init__(self, schedule: Schedule, name: str, *, is_float32: bool = False) -> None:
        self.schedule, self.name, self.is_float32 = schedule, name, is_float32
        self.doubts = 0  # the rows since one that did not fit
        self._tolerance = slack(schedule.peak, float32=is_float32 or schedule.float32)
        self._check = RunningCheck(schedule)
        self._rows: deque[tuple[int, list[float]]] = deque(maxlen=_KEPT)
        self._first, self._planned = 0, list[float]()
        self._ratios: list[float] = []
        self._patience = ROWS_TO_JUDGE

    @property
    def is_confirmed(self) -> bool:
        """Whether some group has followed the plan to a rate above 0."""
        return bool(self._ratios) and not self.doubts

    def fits(self, update: int, rates: list[float]) -> bool:
        place = update - self._first
        if not 0 <= place < len(self._planned):
            self._first, place = update, 0
            self._planned = self.schedule.lr(np.arange(update, update + _PLANNED_AT_ONCE)).tolist()
        planned, tolerance = self._planned[place], self._tolerance
        if len(rates) != len(self._ratios):
            return self._take_ratios(planned, rates)
        for rate, ratio in zip(rates, self._ratios, strict=False):
            if not abs(rate - planned * ratio) <= tolerance * ratio:
                return False
        return True

    def add(self, update: int, rates: list[float], *, fits: bool) -> Audit | None:
        """The audit that finds a fault, once there is one."""
        self._rows.append((update, rates))
        if fits and not self.doubts:
            return None
        self.doubts += 1
        is_lead_off = self._patience > ROWS_TO_JUDGE and not self._has_lead(self.schedule.lr(update), rates)
        if is_lead_off:
            self.doubts, self._patience = 1, ROWS_TO_JUDGE
        return self.settle(may_wait=self.doubts < _MOST_ROWS) if self.doubts >= self._patience else None

    def settle(self, *, may_wait: bool = False) -> Audit | None:
        if not self.doubts:
            return None
        try:
            found = self._check.add(self._log())
        except NoVerdict:
            return None
        if not found.verdict.ok:
            return None if may_wait and found.verdict.rank.is_strained else found
        # Groups that share a floor are healthy at no fixed ratio. Each time they prove so, they are looked at less.
        self.doubts, self._ratios, self._patience = 0, [], min(2 * self._patience, _KEPT)
        return None

    def _has_lead(self, planned: float, rates: Sequence[float]) -> bool:
        return any(abs(rate - planned) <= self._tolerance for rate in rates)

    def _take_ratios(self, planned: float, rates: list[float]) -> bool:
        has_lead = self._has_lead(planned, rates)
        if has_lead and planned > _TELLS_RATIOS * self._tolerance:
            self._ratios = [1.0 if abs(rate - planned) <= self._tolerance else rate / planned for rate in rates]
        return has_lead

    def _log(self) -> Log:
        """The latest rows. A group that was added on the way has only some of them."""
        groups = []
        for group in range(len(self._rows[-1][1])):
            rows = {update: rates[group] for update, rates in self._rows if group < len(rates)}
            steps, rates = np.array(sorted(rows)), np.array([rows[update] for update in sorted(rows)])
            if group == 0 or rates.any():  # a group at rate 0 is frozen on purpose
                groups.append(Series(f"group {group}", self.name, steps, rates, np.zeros(len(steps)), self.is_float32))
        return Log(self.name, "live", tuple(groups), "update", (_APPLIED,))
