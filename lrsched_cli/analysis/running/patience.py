"""When the audit of a log that is still growing can stand: a fault that more rows will not undo, or the plan's end."""

from dataclasses import replace

import numpy as np

from lrsched_cli.analysis.audit.reader import Reader
from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.step_conventions import LoopHabits, conventions
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.skips import SkippedUpdates
from lrsched_cli.diagnosis.search import Search
from lrsched_cli.evidence.ordering import usual_gap
from lrsched_cli.evidence.records import Array, Log
from lrsched_cli.evidence.tables.precision import FEW_VALUES, coarsest

_FEWEST_ROWS = 3  # to see how the loop counts its steps, and how often it logs
_ROWS_TO_NAME = 4  # from the first bad one: enough to tell causes apart, and to see a change of format
_RECENT_ROWS = 16


def only_skips(found: Audit) -> bool:
    verdicts = [group.verdict for group in found.groups if group.verdict and not group.verdict.ok]
    return bool(verdicts) and all(isinstance(verdict.cause, SkippedUpdates) for verdict in verdicts)


def doubt(schedule: Schedule, found: Audit, habits: LoopHabits) -> str | None:
    """Why a fault may yet turn out to be none, or another. None if it stands."""
    reading, verdict = found.reading, found.verdict
    updates, onset = reading.observed.updates, verdict.first_bad_update or 0
    is_unclear = bool(verdict.rivals) or verdict.rank.is_strained
    if len(updates) < _FEWEST_ROWS or (is_unclear and np.count_nonzero(updates >= onset) < _ROWS_TO_NAME):
        return "there are too few to be sure"
    if isinstance(verdict.cause, SkippedUpdates):  # so the fault is another group's
        is_level = len({int(series.steps[-1]) for series in reading.log.groups}) == 1
        return None if is_level else "some groups have not logged the last step"
    if reading.log.unit != "updates":
        return None
    reader = Reader(schedule, habits, tuple)
    if _may_be_rounding(reader, found):
        return "they may only be rounded"
    if _may_be_skips(reader, found):
        return "skipped fp16 updates would give them too"
    return None


def _may_be_rounding(reader: Reader, found: Audit) -> bool:
    """A few short numbers are taken for round ones. Once there are more, they may prove to be rounded ones."""
    series, log = found.reading.series, found.reading.log
    if len(np.unique(series.rates)) >= FEW_VALUES or found.reading.observed.follows(reader.schedule):
        return False
    # A format that is coarser still would never show that many values.
    bound = np.minimum(coarsest(series), reader.schedule.peak / (2 * FEW_VALUES - 2))
    coarse = series._replace(precision=series.precision + bound)
    return reader.healthy(replace(log, groups=(coarse,)), reader.habits) is not None


def _may_be_skips(reader: Reader, found: Audit) -> bool:
    series, log = found.reading.series, found.reading.log
    readings = (reader.reading(log, series, convention) for convention in conventions(log, reader.habits))
    searches = [Search(reader.schedule, reading.observed) for reading in readings]
    are_off = all(search.first_bad < search.size for search in searches)
    return are_off and any(next(SkippedUpdates.explain(search), None) for search in searches)


def is_at_end(schedule: Schedule, log: Log, found: Audit | None) -> bool:
    """Whether the next row would come after the plan's last update."""
    if found is None:
        length = {"updates": 1, "epochs": schedule.batches.updates_per_epoch}.get(log.unit)
        return length is not None and _next(log.groups[0].steps) * length >= schedule.total
    reading = found.reading
    updates = reading.observed.updates
    last = schedule.total - 1 if reading.convention.holds == "applied" else schedule.total
    if len(updates) < _FEWEST_ROWS and log.unit == "updates" and log.last_step is not None:
        return max(log.last_step + reading.convention.offset, int(updates[-1])) >= last
    return _next(updates) > last


def _next(steps: Array) -> int:
    return int(steps[-1]) + max(1, usual_gap(steps[-_RECENT_ROWS:]))
