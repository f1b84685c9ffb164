"""Choose a table's step and rate columns, and make a log of them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from lrsched_cli.errors import LrschedError, NothingYet
from lrsched_cli.evidence import names
from lrsched_cli.evidence.ordering import (
    MAX_STEP,
    Setback,
    first_copies,
    last_start_over,
    positions,
    setbacks,
    shared,
    standing_rows,
    turns,
    usual_gap,
)
from lrsched_cli.evidence.placing import Placed, placed
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import (
    ALL,
    MAX_GROUPS,
    Array,
    Log,
    LogOptions,
    Picked,
    Series,
    StartOver,
    Track,
    are_whole,
)
from lrsched_cli.evidence.tables.precision import precision_of, short_roundings
from lrsched_cli.evidence.tables.settings import settings_of
from lrsched_cli.evidence.tables.table import Column, Table
from lrsched_cli.formats.values import brief
from lrsched_cli.spelling import option, option_name

_MAX_AT_ONE_STEP = 64
_OWN_STEP = "step"  # the name for the steps of a container that stores one with each value
_RECENT_ROWS = 99  # a step column must have a value on one of the last rows with a rate
_LARGEST_COUNT = 1e18
_LISTED = 12
_AS_LONG = 0.8  # of the longest
_CLEARLY_NEARER = 3  # times, for a loss to say where the run stands


def to_log(table: Table, producer: Producer, name: str, options: LogOptions, paths: Sequence[Path]) -> Log:
    place = placed(table, producer, options)
    log = _Chooser(place, producer, name, options).log(paths)
    return producer.describe(log, place.table)


def listed(candidates: Sequence[str]) -> str:
    return ", ".join(map(brief, candidates[:_LISTED])) + (", ..." if len(candidates) > _LISTED else "")


class _Chooser:
    def __init__(self, place: Placed, producer: Producer, name: str, options: LogOptions) -> None:
        self.place, self.table, self.producer, self.name, self.options = place, place.table, producer, name, options
        self.has = f"It has {listed([title.text for title in self.table.titles]) or 'no columns'}"
        self.notes: list[str] = []
        self.may_be_cut = False
        self.start_over: StartOver | None = None
        self.turn = ALL  # the chosen optimizer's share of lines that several print in turn

    def log(self, paths: Sequence[Path]) -> Log:
        if length := self.place.epoch_length:
            self.notes.append(
                f"{self.step_key} starts over in each epoch, so the rows are placed with {length:,} to an epoch."
            )
        groups = [series for column in self.rate_columns for series in self._series(column)]
        if not groups:
            keys = f"{option('lr_key')} and {option('step_key')}"
            raise NothingYet(f"{self.name}: no row holds both a rate and a step. Check {keys}.")
        counters = dict(self._counters())
        if len({series.optimizer for series in groups}) > 1:
            counters.pop("skipped", None)  # each optimizer skips updates of its own
        stated = counters.pop("total", None)
        counts_epochs = not self.options.step_key and self._step_rank(self.step_key) == names.EPOCH_RANK
        return Log(
            name=self.name,
            kind=self.table.kind,
            groups=tuple(sorted(groups, key=lambda series: -len(series.steps))),
            step_key=self.step_key,
            unit=self.options.step_unit or ("epochs" if counts_epochs else "updates"),
            is_unit_stated=self.options.step_unit is not None,
            counters=counters,
            loss=self._track(self.loss_column) if self.loss_column else None,
            total=int(stated.values[-1]) if stated and stated.values[-1] >= 1 else None,
            counted_to=self.place.counted_to,
            last_step=self._last_step(),
            start_over=self.start_over,
            conventions=self.place.conventions,
            loop_length=self.place.loop_length,
            unplaced=self.table.unplaced,
            is_to_scale=self.table.is_to_scale,
            one_row_an_update=self.place.one_row_an_update,
            last_may_be_cut=self.may_be_cut,
            notes=tuple(dict.fromkeys(self.notes)),
            paths=tuple(paths),
        )

    @cached_property
    def rate_columns(self) -> list[Column]:
        if self.options.lr_key:
            return [self._named(re.sub(r"#\d+$", "", self.options.lr_key), "lr_key")]
        named = [column for column in self.table.columns.values() if self.producer.is_rate(column.title.metric)]
        filled = [column for column in named if len(column.rows) or column.unreadable]
        if not filled:
            raise NothingYet(self._why_no_rates())
        if len({column.title.run for column in filled}) > 1:
            choices = listed([column.title.text for column in filled])
            raise LrschedError(f"{self.name}: holds several runs, as {choices}. Choose one with {option('lr_key')}.")
        if len(filled) > MAX_GROUPS:
            raise LrschedError(f"{self.name}: has more than the limit of {MAX_GROUPS:,} rates in a row.")
        return filled

    def _why_no_rates(self) -> str:
        empty = next((title for title in self.table.titles if self.producer.is_rate(title.metric)), None)
        if empty:
            return f"{self.name}: found no learning rates; {brief(empty.text)} holds no numbers yet."
        return (
            f"{self.name}: found no learning rates in this {self.table.kind}. {self.has}. "
            f"If one of those is the rate, name it with {option('lr_key')}."
        )

    @cached_property
    def own_columns(self) -> dict[str, Column]:
        """Those of the chosen run, and those that all runs share."""
        run = self.rate_columns[0].title.run
        return {key: column for key, column in self.table.columns.items() if column.title.run in (run, "")}

    @cached_property
    def loss_column(self) -> Column | None:
        wanted = (each for each in self.own_columns.values() if names.is_wanted_loss(each.title, self.options))
        losses = [column for column in wanted if len(column.rows)]
        if self.options.loss_key and not losses:
            key = f"{option_name('loss_key')} is {brief(self.options.loss_key)}"
            raise NothingYet(f"{key}: {self.name} has no such values. {self.has}.")
        return min(losses, key=lambda column: names.loss_rank(column.title.metric) or 0, default=None)

    @cached_property
    def step_key(self) -> str:
        chosen, columns = self.options.step_key, self.own_columns
        if self.table.rows_are_steps and (chosen or _OWN_STEP).lower() == _OWN_STEP:
            return _OWN_STEP
        if chosen:
            return self._named(chosen, "step_key").title.text
        fullest = max(self.rate_columns, key=lambda column: len(column.rows))  # another may be a lone setting
        rate_rows = self._checked(fullest).rows[-_RECENT_ROWS:]
        ranks = {key: rank for key in columns if (rank := self._step_rank(key)) is not None}
        ranks = {key: rank for key, rank in ranks.items() if len(shared(rate_rows, columns[key].rows))}
        if not ranks:
            by_row, by_epoch = option("step_key", names.ROW), option("step_unit", "epochs")
            raise NothingYet(
                f"{self.name}: found rates but no step beside them. {self.has}. Name it with {option('step_key')}. "
                f"If each update has a row, pass {by_row}; if each epoch has, add {by_epoch}."
            )
        best = [key for key, rank in ranks.items() if rank == min(ranks.values())]
        best = [key for key in best if are_whole(columns[key].values)] or best  # time/step is a duration
        if not all(np.array_equal(columns[key].values, columns[best[0]].values) for key in best[1:]):
            raise LrschedError(f"{self.name}: the step could be {listed(best)}. Choose one with {option('step_key')}.")
        return best[0]

    def _step_rank(self, key: str) -> int | None:
        column = self.table.columns.get(key)
        return names.step_rank(column.title.metric) if column else None

    def _named(self, key: str, option_key: str) -> Column:
        columns = self.table.columns
        found = columns.get(key) or next((columns[text] for text in columns if names.same_name(text, key)), None)
        if found is None or not len(found.rows):
            raise NothingYet(f"{option_name(option_key)} is {brief(key)}: {self.name} has no such values. {self.has}.")
        return found

    def _checked(self, column: Column, *, is_step: bool = False) -> Column:
        wrong = np.abs(column.values) >= MAX_STEP
        if is_step:
            wrong |= (np.floor(column.values) != column.values) | (column.values < 0)
        if column.unreadable or wrong.any():
            row, cell = column.unreadable or (column.rows[wrong.argmax()], float(column.values[wrong.argmax()]))
            as_step = f"a count of updates. Choose another column with {option('step_key')}"
            raise LrschedError(
                f"{self.name}: {brief(column.title.text)} is {brief(cell)} at row {row}, which is not "
                f"{as_step if is_step else 'a rate. Repair the row'}."
            )
        return column

    @cached_property
    def step_column(self) -> Column | None:
        if self.table.rows_are_steps and self.step_key == _OWN_STEP:
            return None
        return self._checked(self.table.columns[self.step_key], is_step=True)

    def _last_step(self) -> int:
        if self.step_column is not None:
            return int(self.step_column.values[-1])
        return max(int(column.rows[-1]) for column in self.table.columns.values() if len(column.rows))

    def _stepped(self, rows: Array) -> tuple[Picked, Array]:
        """Which of the rows have a step, and those steps."""
        if self.step_column is None:
            is_step = (rows >= 0) & (rows < MAX_STEP)
            return is_step, rows[is_step]
        kept, places = positions(rows, self.step_column.rows)
        return kept, self.step_column.values[places].astype(np.int64)

    def _series(self, column: Column) -> Iterator[Series]:
        kept, steps = self._stepped(self._checked(column).rows)
        if not len(steps):
            return
        self._check_gaps(column, steps)
        self.may_be_cut |= bool(column.rows[kept][-1] == self.table.cut_row)
        written = self._as_written(column, kept, steps)
        if (firsts := first_copies(steps, written.rates)) is not None:
            written = written.part(firsts)
        count = turns(written.steps, written.rates)
        repeats = int(np.count_nonzero(written.steps[1:] == written.steps[:-1]))
        chosen_turn = re.search(r"#\d+$", self.options.lr_key or "")
        for turn in range(count):
            suffix = f"#{turn + 1}" if count > 1 else ""
            if suffix and chosen_turn and chosen_turn[0] != suffix:
                continue
            self.turn = slice(turn, None, count)
            own = written.part(self.turn)._replace(name=written.name + suffix, optimizer=written.optimizer + suffix)
            yield self._in_order(own, repeats)

    def _as_written(self, column: Column, kept: Picked, steps: Array) -> Series:
        """In the order of the rows."""
        may_fix_decimals = self.producer.may_fix_decimals and not self.table.is_binary
        precision, is_float32 = precision_of(column, may_fix_decimals=may_fix_decimals)
        return Series(
            name=column.title.text,
            optimizer=self.producer.optimizer_of(column.title.metric),
            steps=steps,
            rates=column.values[kept],
            precision=precision[kept],
            float32=is_float32,
            short_roundings=short_roundings(column.forms) if may_fix_decimals else (),
            settings=partial(settings_of, column, self.table) if may_fix_decimals else tuple,
        )

    def _in_order(self, written: Series, repeats: int) -> Series:
        """`repeats` counts the rows that have the step of the row before."""
        found = setbacks(written.steps)
        self._note_setbacks(written.steps, found)
        order = standing_rows(written.steps)
        shares_steps = repeats > len(written.steps[order]) // 2
        written = written._replace(shares_steps=shares_steps, resumed_at=found[-1].to_step if found else None)
        if found and (restart := last_start_over(written.steps)):
            earlier = written.part(slice(restart))
            written = written._replace(before_start_over=earlier.part(standing_rows(earlier.steps)))
        return written.part(order)

    def _check_gaps(self, column: Column, steps: Array) -> None:
        key = column.title.text
        if len(steps) > _MAX_AT_ONE_STEP and not np.ptp(steps):
            raise LrschedError(f"{self.name}: all {len(steps):,} rates are at step {steps[0]}. Log each with its step.")
        if not column.nans:
            return
        # Data frames write NaN for "not logged here". It is an error only where the next rate was due and never came.
        trailing = np.array([row for row in column.nans if row > column.rows[-1]], dtype=np.int64)
        if (self._stepped(trailing)[1] >= steps[-1] + max(1, usual_gap(steps))).any():
            message = f"{self.name}: {brief(key)} is NaN from row {trailing[0]} on. Check the scheduler's inputs."
            raise LrschedError(message)
        self.notes.append(f"Left out: {len(column.nans):,} rows where {key} is NaN.")

    def _note_setbacks(self, steps: Array, found: Sequence[Setback]) -> None:
        to_start = [setback for setback in found if setback.to_step <= steps[0]]
        counts_whole_runs = self.place.epoch_length or self._step_rank(self.step_key) == names.EPOCH_RANK
        # Runs stop anywhere, while the epochs of a counter that starts over are all about as long.
        ends = np.array([*(setback.from_step for setback in to_start), *steps[-1:]])
        if not counts_whole_runs and len(to_start) > 1 and (ends >= _AS_LONG * ends.max()).sum() > 1:
            raise LrschedError(
                f"{self.name}: {brief(self.step_key)} starts over {len(to_start)} times, so it counts within epochs or "
                f"the file holds several runs. Pass {option('step_key')} with a count over the whole run, or keep one."
            )
        if to_start:
            self.start_over = StartOver(to_start[-1].from_step, self._loss_carries_on())
        if len(to_start) > 1:
            self.notes.append(f"The file holds {len(to_start) + 1:,} starts of a run; the last counts.")
        elif found:
            self.notes.append(
                f"The step goes back from {found[-1].from_step} to {found[-1].to_step}; the later rows count."
            )

    def _loss_carries_on(self) -> bool | None:
        """Where the step starts over: whether the loss stays where it was, rather than go back to its first value."""
        if self.loss_column is None:
            return None
        kept, steps = self._stepped(self.loss_column.rows)
        row = last_start_over(steps)
        if row is None:
            return None
        first, before, after = self.loss_column.values[kept][[0, row - 1, row]].tolist()
        from_first, from_before = abs(after - first), abs(after - before)
        if from_before * _CLEARLY_NEARER < from_first:
            return True
        return False if from_first * _CLEARLY_NEARER < from_before else None

    def _counters(self) -> Iterator[tuple[str, Track]]:
        for key, column in self.own_columns.items():
            kind = names.counter_kind(column.title.metric)
            # A column such as "3/10" is no counter, and the rates do not depend on it.
            is_exact = not column.unreadable and not column.is_abbreviated
            if kind is None or key == self.step_key or not is_exact:
                continue
            if (np.abs(column.values) < _LARGEST_COUNT).all() and (track := self._track(column)):
                yield kind, track

    def _track(self, column: Column) -> Track | None:
        if self.table.cut_row:
            column = column.only(column.rows != self.table.cut_row)
        kept, steps = self._stepped(column.rows)
        track = Track(column.title.text, steps, column.values[kept]).part(self.turn)
        return track.part(standing_rows(track.steps)) if len(track.steps) else None
