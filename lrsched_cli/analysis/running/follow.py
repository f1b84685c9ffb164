"""Audit a log as it is written, until the first fault or the plan's end."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from time import sleep

from lrsched_cli.analysis.audit.log import audit
from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.running.patience import doubt, is_at_end, only_skips
from lrsched_cli.analysis.step_conventions import LoopHabits, as_logged_by
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.observations import StatedEdit
from lrsched_cli.errors import NothingYet, NoVerdict
from lrsched_cli.evidence.following import FollowedLog
from lrsched_cli.evidence.records import Log
from lrsched_cli.sources.source import Source

_PAUSE = 0.25  # seconds between looks at a file
_MOST_MARKS = 8


class Follower:
    def __init__(
        self,
        log: FollowedLog,
        plan_of: Callable[[Log], Source],
        habits: LoopHabits,
        edits_of: Callable[[Log], Sequence[StatedEdit]],
        remark: Callable[[str], None],
    ) -> None:
        self._log, self._plan_of, self._habits, self._edits_of, self._remark = log, plan_of, habits, edits_of, remark
        self._said: set[str] = set()
        self._marked: deque[int] = deque(maxlen=_MOST_MARKS)  # steps at which rates went wrong
        self.so_far: Audit | None = None

    def run(self) -> Audit:
        with closing(self._log):
            while True:
                if self._log.read() and (found := self._look()):
                    return found
                if not (self._log.is_behind or self._log.is_pipe):
                    sleep(_PAUSE)

    def _look(self) -> Audit | None:
        """Judge the new rows with the sample of earlier ones. Return the audit if it is final."""
        rows = found = None
        # What is already written may supersede these rows, as a resume does.
        may_end = not self._log.is_behind
        try:
            rows = self._log.log()
            source = self._plan_of(rows)
            schedule, placed = source.schedule, as_logged_by(source, rows)
            found = audit(schedule, placed, self._habits, lambda: self._edits_of(rows))
        except NothingYet as error:
            if self._log.has_ended:
                raise
            if self.so_far is None:
                self._say_once("waiting", f"Waiting for the first rate. {error}")
        except NoVerdict as error:
            if self._log.has_ended or (may_end and rows and self._is_over(schedule, placed, None)):
                raise
            self._say_once("undecided", f"No verdict yet. {error}")
            self.so_far = None
        if found and rows:
            self.so_far = found
            if self._log.has_ended or (may_end and (self._is_over(schedule, placed, found) or self._convicts(found))):
                return found
            self._mark(rows, found)
        self._log.thin(rows, list(self._marked))
        return None

    def _is_over(self, schedule: Schedule, rows: Log, found: Audit | None) -> bool:
        """A pipe is read to its end, since to close it early would kill a healthy job before it saves."""
        return not self._log.is_pipe and is_at_end(schedule, rows, found)

    def _convicts(self, found: Audit) -> bool:
        verdict, log = found.verdict, found.reading.log
        if verdict.ok:
            self._say_once("following", f"Following {log.name}. The rates so far follow the plan.")
            return False
        if only_skips(found):
            self._say_once("skips", f"{verdict.cause.code}: {verdict.cause.message()} Following goes on.")
            return False
        if reason := doubt(self._plan_of(log).schedule, found, self._habits):
            seen = f"From update {verdict.first_bad_update:,} the rates look like {verdict.cause.code}"
            self._say_once("doubt", f"{seen}, but {reason}. Following goes on.")
            self.so_far = replace(found, notes=(*found.notes, f"More rates may change this verdict: {reason}."))
        return not reason

    def _mark(self, rows: Log, found: Audit) -> None:
        """Keep the first bad row in the sample."""
        reading, onset = found.reading, found.verdict.first_bad_update
        if onset is not None:
            steps = next(series.steps for series in rows.groups if series.name == reading.series.name)
            from_end = len(reading.observed.updates) - int(reading.observed.updates.searchsorted(onset))
            if (step := int(steps[-max(1, from_end)])) not in self._marked:
                self._marked.append(step)

    def _say_once(self, topic: str, text: str) -> None:
        if topic not in self._said and not self._log.is_behind:
            self._said.add(topic)
            self._remark(text)
