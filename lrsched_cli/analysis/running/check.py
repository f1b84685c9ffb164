"""An audit that takes its rows as they come, and keeps only a sample of them."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lrsched_cli.analysis.audit.log import audit
from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.step_conventions import LoopHabits
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.evidence.ordering import sample
from lrsched_cli.evidence.records import Array, Log, Series, Track

Column = TypeVar("Column", Series, Track)


class RunningCheck:
    def __init__(self, schedule: Schedule, habits: LoopHabits | None = None) -> None:
        self.schedule, self.habits = schedule, habits
        self._kept: Log | None = None

    def add(self, rows: Log) -> Audit:
        """Judge all the new rows, with the sample of earlier ones. `NoVerdict` means that more rows are needed."""
        whole = _joined(self._kept, rows) if self._kept else rows
        self._kept = replace(
            whole,
            groups=tuple(map(_thinned, whole.groups)),
            counters={kind: _thinned(track) for kind, track in whole.counters.items()},
        )
        return audit(self.schedule, whole, self.habits)


def _joined(earlier: Log, later: Log) -> Log:
    groups = {series.name: series for series in earlier.groups}
    groups |= {series.name: _continued(groups.get(series.name), series) for series in later.groups}
    counters = {kind: _continued(earlier.counters.get(kind), track) for kind, track in later.counters.items()}
    return replace(later, groups=tuple(groups.values()), counters={**earlier.counters, **counters})


def _continued(earlier: Column | None, later: Column) -> Column:
    """A resume logs some steps again, and its rows take their place."""
    if earlier is None or not len(later.steps):
        return earlier or later
    before = _arrays(earlier, np.flatnonzero(earlier.steps < later.steps[0]))
    joined: dict[str, Any] = {name: np.concatenate([rows, getattr(later, name)]) for name, rows in before.items()}
    return later._replace(**joined)


def _thinned(column: Column) -> Column:
    return column._replace(**_arrays(column, sample(column.steps)))


def _arrays(column: Series | Track, rows: Array) -> dict[str, Any]:
    return {name: value[rows] for name, value in column._asdict().items() if isinstance(value, np.ndarray)}
