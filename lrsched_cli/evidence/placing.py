"""Decide from a table's whole columns which counters count steps, epochs or neither, and join the two."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrsched_cli.evidence import names
from lrsched_cli.evidence.abbreviations import evenly_spaced
from lrsched_cli.evidence.names import Title
from lrsched_cli.evidence.ordering import MAX_STEP, positions, shared, usual_gap
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import JUST_APPLIED, NEXT_UPDATE, Array, Convention, LogOptions, are_whole
from lrsched_cli.evidence.tables.table import Column, Table
from lrsched_cli.spelling import option

_BATCH_MULTIPLE = 32  # a counter that moves by a multiple of this, and has no name, may count examples
_ERRATIC_SHARE = 0.3  # of a column's moves go back, as an accuracy's do
_MOST_EPOCHS = 1000
_FEWEST_MOVES = 8
_PRINT_THE_STEP = "Log a count of updates over the whole run"


class Placed(NamedTuple):
    """A table whose step column counts over the whole run, and what had to be assumed for that."""

    table: Table
    epoch_length: int | None = None  # if its steps were joined from an epoch and a count within it
    conventions: tuple[Convention, ...] = ()
    loop_length: int | None = None  # see `Log`, as for the rest
    one_row_an_update: str | None = None
    counted_to: int | None = None


def placed(table: Table, producer: Producer, options: LogOptions) -> Placed:
    columns = table.columns.values()
    rates = [each for each in columns if names.is_chosen(each.title, options.lr_key)] or [
        each for each in columns if producer.is_rate(each.title.metric)
    ]
    rate = max(rates, key=lambda column: len(column.rows), default=None)
    if table.rows_are_steps or rate is None or not len(rate.rows):
        return Placed(table)
    if options.step_key == names.ROW and names.ROW not in table.columns:
        return Placed(_numbered(table, rate))
    if options.may_number_rows and not options.step_key and not any(map(_names_a_step, table.titles)):
        fix = f"Name its step with {option('step_key')}, or pass {option('step_key', names.ROW)} to count in rows"
        return Placed(_numbered(table, rate), one_row_an_update=f"no column is named as a step. {fix}")
    return _Placer(table, producer, options.step_key, rate).placed()


def _names_a_step(title: Title) -> bool:
    return names.step_rank(title.metric) is not None


def _numbered(table: Table, rate: Column) -> Table:
    count = len(rate.rows)
    column = Column(Title(names.ROW, "step"), rate.rows, np.arange(float(count)), (), np.zeros(count, np.int8))
    return replace(table, columns={**table.columns, names.ROW: column})


class _Placer:
    def __init__(self, table: Table, producer: Producer, step_key: str | None, rate: Column) -> None:
        self.table, self.producer, self.step_key, self.rate = table, producer, step_key, rate
        ranks = {key: self._rank(column) for key, column in table.columns.items()}
        self.ranks = {key: rank for key, rank in ranks.items() if rank is not None}
        self.epoch = next((key for key, rank in self.ranks.items() if rank == names.EPOCH_RANK), None)
        self.counters = [key for key, rank in self.ranks.items() if rank != names.EPOCH_RANK]

    def _rank(self, column: Column) -> int | None:
        rank = names.step_rank(column.title.metric)
        if rank != names.EPOCH_RANK and names.is_chosen(column.title, self.step_key):
            rank = -1
        if rank is None or column.unreadable or not len(shared(self.rate.rows, column.rows)):
            return None
        return (
            rank if are_whole(column.values) and column.values.min() >= 0 and column.values.max() < MAX_STEP else None
        )

    def placed(self) -> Placed:
        if self.step_key:
            self.counters = [key for key in self.counters if self.ranks[key] < 0]
            if not self.counters:
                return Placed(self.table)
        elif self.table.is_console:
            self._sort_out_console()
        for key in self.counters:
            self._spell_out(key)
        if self.epoch and self.counters:
            self._add_first_epoch(self.epoch, self.counters[-1])
        within = [key for key in self.counters if self._is_within_epoch(key)]
        overall = [key for key in self.counters if key not in within]
        # A tracker's own count of calls is no better than the loop's count within an epoch.
        if within and all(key.strip() == "_step" for key in overall):
            key = min(within, key=self.ranks.__getitem__)
            self._drop([other for other in self.counters if other != key])
            return self._with_epoch(key)
        self._drop(within)
        if not overall:
            return self._by_epoch()
        key = min(overall, key=self.ranks.__getitem__)
        if self._is_half_of_a_pair(key):
            why = f"{key} is followed by another count, not by its total. {_PRINT_THE_STEP}"
            self.table = replace(self.table, unplaced=why)
        elif self._may_be_epoch(key):
            if self.table.has_scores:  # nobody validates at every update
                self._name_epoch(key)
                return self._by_epoch()
            fix = f"If it counts updates, or the rate moves once an epoch, pass {option('step_key', key)}"
            self.table = replace(self.table, unplaced=f"its counter has no name, and may count epochs. {fix}")
        is_loose = names.is_unnamed(key) or self.table.is_bar
        length = (self._total(key) or 0) if is_loose and not self.producer.line_sign else None
        return Placed(
            self.table, conventions=self._bar_conventions(key), loop_length=length, counted_to=self._total(key)
        )

    def _spell_out(self, key: str) -> None:
        column = self.table.columns[key]
        if not column.is_abbreviated:
            return
        steps = evenly_spaced(column.values)
        if steps is None:
            why = f"{key} is rounded, as in 7K, and the rows do not give it back. {_PRINT_THE_STEP}, in full"
            self.table = replace(self.table, unplaced=why)
        else:
            self.table = replace(self.table, columns={**self.table.columns, key: column._replace(values=steps)})

    def _is_half_of_a_pair(self, key: str) -> bool:
        """As in `Batch 3/200`, where 3 is the epoch and 200 the batch."""
        total = self.table.columns.get(names.total_of(key))
        if total is None:
            return False
        return bool(np.count_nonzero(np.diff(total.values)) > np.count_nonzero(np.diff(self._values(key))))

    def _may_be_epoch(self, key: str) -> bool:
        """As in `[3/100]`: a short count in ones, which only brackets mark."""
        if self.epoch or self.step_key or self.table.is_bar or not names.is_unnamed(key):
            return False
        return usual_gap(self._values(key)) == 1 and (self._total(key) or self._values(key).max()) <= _MOST_EPOCHS

    def _drop(self, keys: list[str]) -> None:
        self.counters = [key for key in self.counters if key not in keys]
        self.table = replace(self.table, columns={k: v for k, v in self.table.columns.items() if k not in keys})

    def _values(self, key: str) -> Array:
        return self.table.columns[key].values

    def _total(self, key: str) -> int | None:
        """What the counter is out of, if that is the same throughout the last run."""
        column = self.table.columns.get(names.total_of(key))
        totals = np.empty(0) if column is None else column.values[column.rows >= self._last_run_row()]
        return int(totals[0]) if len(totals) and not np.ptp(totals) and 0 < totals[0] < MAX_STEP else None

    def _last_run_row(self) -> int:
        """The last row of the first epoch. Rows before it may be those of earlier starts, which are superseded."""
        epoch = self.table.columns.get(self.epoch or "")
        if epoch is None or epoch.values[-1] == epoch.values.min():
            return 0
        return int(epoch.rows[epoch.values == epoch.values.min()][-1])

    def _sort_out_console(self) -> None:
        """Any number in brackets came as a counter: a rank, a score, or an epoch without its name."""
        for first, second in zip(self.counters, self.counters[1:], strict=False):
            # A row's own epoch outranks one from an earlier line, which may sum up the epoch before.
            may_replace = self.epoch is None or (np.ptp(self._values(first)) and not self._is_within_epoch(first))
            if names.is_unnamed(first) and may_replace and self._is_epoch_of(first, second):
                self._name_epoch(first)
                break
        moving = [key for key in [*self.counters, self.epoch] if key and np.ptp(self._values(key))]
        self._drop([key for key in self.counters if moving and key not in moving])
        self._drop([key for key in self.counters if names.is_unnamed(key) and self._is_erratic(key)])

    def _is_epoch_of(self, first: str, second: str) -> bool:
        _, epochs, counts = self._side_by_side(first, second)
        if not np.ptp(epochs):
            return self._total(first) is not None and self._total(second) is not None
        return bool(np.median(np.diff(counts)[np.diff(epochs) != 0]) < 0) and _starts_over(epochs, counts)

    def _name_epoch(self, key: str) -> None:
        columns = dict(self.table.columns)
        columns[names.EPOCH] = columns.pop(key)._replace(title=Title(names.EPOCH, names.EPOCH))
        if total := columns.pop(names.total_of(key), None):
            columns[names.total_of(names.EPOCH)] = total
        self.table, self.epoch = replace(self.table, columns=columns), names.EPOCH
        self.counters.remove(key)

    def _is_erratic(self, key: str) -> bool:
        moves = np.diff(self._values(key))
        if self.epoch:
            _, epochs, counts = self._side_by_side(self.epoch, key)
            if len(epochs) > 1 and np.diff(epochs).all():  # on one row an epoch, it is a result of that epoch
                return True
            moves = np.diff(counts)[np.diff(epochs) == 0]
        count = np.count_nonzero(moves)
        return bool(count >= _FEWEST_MOVES and (moves < 0).sum() > _ERRATIC_SHARE * count)

    def _side_by_side(self, first: str, second: str) -> tuple[Array, Array, Array]:
        """The rows with a rate and both counters, and the values of each."""
        a, b = self.table.columns[first], self.table.columns[second]
        rows = shared(shared(self.rate.rows, a.rows), b.rows)
        if not len(rows):
            return rows, np.zeros(1), np.zeros(1)
        return rows, a.values[positions(rows, a.rows)[1]], b.values[positions(rows, b.rows)[1]]

    def _is_within_epoch(self, key: str) -> bool:
        if self.epoch is None:
            return False
        _, epochs, counts = self._side_by_side(self.epoch, key)
        if (np.diff(epochs) > 0).any():
            return _starts_over(epochs, counts)
        return bool(epochs[0] > 1 and names.is_unnamed(key) and self._total(key))

    def _by_epoch(self) -> Placed:
        if self.epoch is None or not self.table.is_console:
            return Placed(self.table)
        rows, epochs, _ = self._side_by_side(self.epoch, self.epoch)
        if len(rows) and not self._holds_through_epochs(rows, epochs):
            why = f"the rate moves within an epoch, and no counter says where. {_PRINT_THE_STEP}"
            return Placed(replace(self.table, unplaced=why))
        return Placed(self.table, counted_to=self._total(self.epoch))

    def _holds_through_epochs(self, rows: Array, epochs: Array) -> bool:
        rates = self.rate.values[positions(rows, self.rate.rows)[1]]
        return not np.diff(rates)[np.diff(epochs) == 0].any()

    def _with_epoch(self, key: str) -> Placed:
        assert self.epoch is not None
        rows, epochs, counts = self._side_by_side(self.epoch, key)
        latest = rows >= min(self._last_run_row(), rows[-1])
        length, doubt = self._epoch_length(key, epochs[latest], counts[latest])
        is_to_scale = not self.table.unplaced and length == self._total(key) and epochs.min() <= 1
        if doubt and self._holds_through_epochs(rows, epochs) and not self.step_key:
            self._drop([key])
            return Placed(self.table)
        conventions, first = self._bar_conventions(key), min(int(epochs.min()), 1)
        is_base_known = epochs.min() <= 1 or epochs.max() == self._total(self.epoch) or self.producer.line_sign
        if not is_base_known:
            doubt = doubt or f"its first epoch, {epochs.min():.0f}, may be counted from 0 or from 1. Use the whole log"
            conventions = conventions or (JUST_APPLIED, Convention(0, "applied", "counting from 0"))
            conventions += tuple(Convention(c.offset + length, c.holds, "with epochs from 0") for c in conventions)
        column, epoch = self.table.columns[key], self.table.columns[self.epoch]
        kept, places = positions(column.rows, epoch.rows)
        steps = np.maximum(epoch.values[places] - first, 0) * length + column.values[kept]
        column = column.only(kept)._replace(values=steps)
        table = replace(self.table, columns={**self.table.columns, key: column}, unplaced=self.table.unplaced or doubt)
        counted_to = length * (self._total(self.epoch) or 0) or None
        return Placed(replace(table, is_to_scale=bool(is_to_scale)), length, conventions, length, counted_to=counted_to)

    def _add_first_epoch(self, epoch_key: str, key: str) -> None:
        """Where an epoch's number is printed at its end, the first epoch's rows come before any."""
        epoch, counter = self.table.columns[epoch_key], self.table.columns[key]
        before = int(counter.rows.searchsorted(epoch.rows[0]))
        if (
            self.table.is_console
            and 0 < before < len(counter.rows)
            and counter.values[before] < counter.values[before - 1]
        ):
            epoch = epoch._replace(
                rows=np.concatenate([counter.rows[:before], epoch.rows]),
                values=np.concatenate([np.full(before, epoch.values[0] - 1), epoch.values]),
            )
            self.table = replace(self.table, columns={**self.table.columns, epoch_key: epoch})

    def _epoch_length(self, key: str, epochs: Array, counts: Array) -> tuple[int, str | None]:
        """In the counter's own unit, and why that may be wrong."""
        gap, total = usual_gap(counts), self._total(key)
        if total and counts.max() <= total:
            if names.is_unnamed(key) and gap and not gap % _BATCH_MULTIPLE and not self.table.is_bar:
                return total, f"its counter moves by {gap:,}, and may count examples. {_PRINT_THE_STEP}"
            # A counter that is both 0 and its total is out of the last index.
            return total + int(counts.min() == 0 and counts.max() == total and not self.table.is_bar), None
        length = max(1, int(counts.max()) + (gap if counts.min() == 0 else 0))
        if gap == 1 and (counts[:-1][np.diff(epochs) > 0] == counts.max()).all():
            return length, None
        return length, f"{key} counts within epochs, and the rows do not give an epoch's length. {_PRINT_THE_STEP}"

    def _bar_conventions(self, key: str) -> tuple[Convention, ...]:
        """A postfix is set at the end of the loop's body, so the scheduler may have stepped."""
        if not self.table.is_bar:
            return ()
        if self._values(key).min() == 0:
            return Convention(0, "applied", "counting from 0"), Convention(1, "next", NEXT_UPDATE.why)
        if self._values(key).min() == 1:
            return JUST_APPLIED, NEXT_UPDATE
        return JUST_APPLIED, NEXT_UPDATE, Convention(1, "next", f"counting from 0, {NEXT_UPDATE.why}")


def _starts_over(epochs: Array, counts: Array) -> bool:
    """Whether a counter fails to rise at most of the rows where the epoch does."""
    moves = np.diff(counts)[np.diff(epochs) > 0]
    return bool(2 * (moves <= 0).sum() > len(moves))
