"""One run of a tracker, read once or as it grows."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from lrsched_cli.errors import NothingYet
from lrsched_cli.evidence.names import Vocabulary
from lrsched_cli.evidence.records import Log, LogOptions, Progress, are_whole
from lrsched_cli.evidence.tables.pieces import joined
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.trackers.contract import Run
from lrsched_cli.evidence.trackers.trainer_plans import with_plans
from lrsched_cli.evidence.trackers.wandb_records import OWN_STEP
from lrsched_cli.formats.values import brief
from lrsched_cli.spelling import option

_FEWEST_EPOCHS = 3


class TrackedRun:
    def __init__(self, run: Run, vocabulary: Vocabulary) -> None:
        self._run, self._reader = run, run.reader(vocabulary)
        self.place: Path = run.place
        self.table: Table | None = None

    def read(self, progress: Progress = lambda _: None) -> bool:
        """Read on, and return whether anything is new."""
        piece = self._reader.read(progress)
        if piece:
            self.table = joined(self.table, piece) if self.table else piece
        return bool(piece)

    def log(self, options: LogOptions, as_log: Callable[[Table, str, LogOptions], Log]) -> Log:
        table, name = self.table, str(self.place)
        if table is None or not table.titles:
            raise NothingYet(f"{name}: the run has written no metrics yet.")
        log = as_log(table, name, options)
        if table.rows_are_steps and len(log.groups) > 1 and not any(series.steps[-1] for series in log.groups):
            # MLflow's step is 0 unless the loop passes one, and the rates would pass for as many groups.
            raise NothingYet(f"{name}: all its rates are at step 0. Pass step= to log_metric.")
        if log.step_key == OWN_STEP and not options.step_key:
            if _has_a_row_an_epoch(log):
                columns = {key: column for key, column in table.columns.items() if key != OWN_STEP}
                log = as_log(replace(table, columns=columns), name, options)
            elif (calls := self._reader.call_count) and calls.row_key in table.columns:
                log = _with_assumed_steps(as_log(table, name, options._replace(step_key=calls.row_key)))
                log = replace(log, has_finished=calls.has_finished)
        log = replace(log, kind=f"{log.kind} {brief(self._run.name or self._run.id)}", paths=tuple(self._reader.paths))
        return with_plans(log, table, self._reader.launches)


def _has_a_row_an_epoch(log: Log) -> bool:
    """Then the tracker's step counts epochs, or calls, and not updates."""
    epochs, steps = log.counters.get("epochs"), log.groups[0].steps
    if epochs is None or len(epochs.steps) < _FEWEST_EPOCHS or not np.isin(steps, epochs.steps).all():
        return False
    is_whole = are_whole(epochs.values)
    return (
        is_whole
        and len(steps) >= _FEWEST_EPOCHS
        and bool((np.diff(epochs.values[np.isin(epochs.steps, steps)]) == 1).all())
    )


def _with_assumed_steps(log: Log) -> Log:
    note = "The run logs no count of updates, so each logged rate is taken for one update."
    why = (
        "the run logs no count of updates, and may not log its rate at each one. "
        f"If it does, pass {option('step_key', log.step_key)}"
    )
    return replace(log, one_row_an_update=why, notes=(*log.notes, note))
