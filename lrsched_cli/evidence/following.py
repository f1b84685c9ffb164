"""A log that is being written, as a file, a folder or a pipe. Each byte is read once, and a sample of the rows kept."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lrsched_cli.errors import LrschedError, NothingYet
from lrsched_cli.evidence.growing import Cursor, GrowingTable
from lrsched_cli.evidence.logs import (
    BLOCK_BYTES,
    STANDARD_INPUT,
    as_log,
    event_files,
    log_files,
    log_name,
    standard_input,
    tracked_log,
    tracked_run,
    vocabulary_of,
    with_producer,
)
from lrsched_cli.evidence.placing import placed
from lrsched_cli.evidence.producers import PRODUCERS
from lrsched_cli.evidence.records import Array, Log, LogOptions
from lrsched_cli.evidence.tables.pieces import steps_to_keep, with_rows
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.tables.tensorboard import is_event_name, one_run
from lrsched_cli.evidence.trackers.reading import TrackedRun

_LONG = 5000  # rows; a shorter table is kept whole


@dataclass
class _File:
    cursor: Cursor
    rows: GrowingTable
    thinned_out: Counter[str] = field(default_factory=Counter)


class FollowedLog:
    def __init__(self, path: Path, options: LogOptions) -> None:
        self._path = path
        self._options = options._replace(with_loss=True)  # a step that starts over needs the loss from before
        self._vocabulary = vocabulary_of(self._options)
        self._files: dict[Path, _File] = {}
        self._run: TrackedRun | None = None  # once chosen, a tracker's run stays the same
        self._thinned_out_of_run: Counter[str] = Counter()
        self._pipe: int | None = None
        self._obstacle = ""
        self._has_rates_in_events = self._has_had_rates = False
        self.is_pipe = path == STANDARD_INPUT or path.is_fifo()
        self.is_behind = False  # more has been written already
        self.has_ended = False  # only a pipe ends

    def read(self) -> bool:
        """Read on, by at most a block of each file, and return whether anything is new. A pipe waits for that."""
        if self.is_pipe:
            self._read_pipe()
            return True
        self.is_behind, before = False, list(self._files)
        try:
            if not (self._run or self._has_had_rates):
                self._run = tracked_run(self._path, self._options)
            if self._run:
                self._files = {}
                return self._run.read() or self._run.table is None
            self._files = {path: self._files.get(path) or self._start(path) for path in self._paths()}
            return any([self._read_file(path) for path in self._files]) or before != list(self._files)  # noqa: C419
        except NothingYet as error:
            self._obstacle = str(error)
        except FileNotFoundError:
            self._obstacle = f"{self._path}: does not exist yet."
        except OSError as error:
            raise LrschedError(f"{self._path}: {error.strerror or error}. Check the path.") from error
        self._files = {}
        return True

    def log(self) -> Log:
        """The rows that are kept, with all those that are new. `NothingYet` says why there are none."""
        if self._run:
            return replace(tracked_log(self._run, self._options), thinned_out=self._thinned_out_of_run.copy())
        files = list(self._files)
        if not files:
            raise NothingYet(self._obstacle)
        name, first = log_name(self._path, files), self._files[files[0]].rows
        tables = {path: file.rows.table for path, file in self._files.items() if file.rows.table}
        if first.obstacle or not tables:
            raise NothingYet(first.obstacle or f"{name}: holds no whole row yet.")
        are_events = is_event_name(files[0])
        table, producer = (
            with_producer(one_run(tables, name, self._vocabulary)) if are_events else (tables[files[0]], first.producer)
        )
        log = as_log(table, producer, name, self._options, files)
        self._has_rates_in_events, self._has_had_rates = are_events, True
        return replace(log, thinned_out=sum((file.thinned_out for file in self._files.values()), Counter()))

    def thin(self, log: Log | None, marked: Sequence[int] = ()) -> None:
        """Keep a sample of the rows that have been judged as `log`, and those around the marked steps."""
        if self._run and self._run.table:
            self._run.table = _thinned(self._run.table, self._run.table, log, marked, self._thinned_out_of_run)
        for file in self._files.values():
            if file.rows.table and not file.rows.obstacle:
                by_step = placed(file.rows.table, file.rows.producer, self._options).table
                file.rows.table = _thinned(file.rows.table, by_step, log, marked, file.thinned_out)

    def _paths(self) -> list[Path]:
        if not self._path.is_dir():
            return [self._path]
        folder = next((run for producer in PRODUCERS if (run := producer.newest_run(self._path))), self._path)
        # Events come as the run goes, so a checkpoint's state that appears beside them is no reason to change.
        return sorted((self._has_rates_in_events and event_files(folder)) or log_files(folder))

    def _start(self, path: Path) -> _File:
        return _File(Cursor(path), GrowingTable(log_name(path, [path]), self._vocabulary))

    def _read_file(self, path: Path) -> bool:
        block = self._files[path].cursor.read()
        if block is None:
            self._files[path], self.is_behind = self._start(path), True
            return True
        if block:
            self._files[path].rows.add(block)
        self.is_behind |= len(block) == BLOCK_BYTES
        return bool(block)

    def _read_pipe(self) -> None:
        if self._pipe is None:
            is_named = self._path != STANDARD_INPUT
            self._pipe = os.open(self._path, os.O_RDONLY) if is_named else os.dup(standard_input().fileno())
            self._files = {self._path: self._start(self._path)}
        block = os.read(self._pipe, BLOCK_BYTES)
        self.is_behind, self.has_ended = len(block) == BLOCK_BYTES, not block
        self._files[self._path].rows.add(block, is_last=self.has_ended)

    def close(self) -> None:
        if self._pipe is not None:
            with suppress(OSError):
                os.close(self._pipe)


def _thinned(table: Table, by_step: Table, log: Log | None, marked: Sequence[int], thinned_out: Counter[str]) -> Table:
    if _length(table) <= _LONG:
        return table
    if log is None:
        return with_rows(table, _latest_rows(table))
    rows, steps = _steps_of(by_step, log)
    rated = np.unique(np.concatenate([series.steps for series in log.groups]))
    # A file's first step says which rows of earlier files it supersedes.
    kept = steps_to_keep(rated, steps, [*marked, *steps[:1]])
    # The latest rows may still be joined by their rate.
    is_kept = np.isin(steps, kept) | (np.arange(len(steps)) >= len(steps) - _LONG // 10)
    gone = np.setdiff1d(steps, steps[is_kept])
    thinned_out.update({each.name: int(np.isin(each.steps, gone).sum()) for each in log.groups})
    return with_rows(table, rows[is_kept])


def _length(table: Table) -> int:
    return max((len(column.rows) + len(column.nans) for column in table.columns.values()), default=0)


def _latest_rows(table: Table) -> Array:
    """While there is no rate to judge, the other columns' past is of no use."""
    return np.concatenate([column.rows[-_LONG // 10 :] for column in table.columns.values()])


def _steps_of(table: Table, log: Log) -> tuple[Array, Array]:
    """The rows in the order of writing, and the step of each."""
    if log.step_key in table.columns:
        column = table.columns[log.step_key]
        return column.rows, column.values.astype(np.int64)
    names = {series.name.partition("#")[0] for series in log.groups}
    rates = [column for name, column in table.columns.items() if name in names]
    rows = max(rates or table.columns.values(), key=lambda column: len(column.rows)).rows
    return rows, rows
