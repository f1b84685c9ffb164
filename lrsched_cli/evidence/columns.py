"""Choose a table's step and rate columns, and make a log of them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence import names
from lrsched_cli.evidence.cells import MAX_FOOTER_ROWS
from lrsched_cli.evidence.ordering import MAX_STEP, setbacks, standing_rows, turns
from lrsched_cli.evidence.precision import precision_of
from lrsched_cli.evidence.records import MAX_GROUPS, Array, Column, Counter, Counting, Log, LogOptions, Series, Table
from lrsched_cli.formats.values import brief

_MAX_AT_ONE_STEP = 64
_OWN_STEP = "step"  # the name for the steps of a format that stores one with each value


def to_log(table: Table, name: str, options: LogOptions) -> Log:
    return _Chooser(table, name, options).log()


def _listed(candidates: Sequence[str]) -> str:
    return ", ".join(map(brief, candidates[:12])) + (", ..." if len(candidates) > 12 else "")


class _Chooser:
    def __init__(self, table: Table, name: str, options: LogOptions) -> None:
        self.table, self.name, self.options = table, name, options
        self.all_names = list(table.names or table.columns)
        self.has = f"It has {_listed(self.all_names) or 'no columns'}"
        self.notes: list[str] = []
        self.may_be_cut = False
        self.turn = slice(None)  # the chosen optimizer's share of lines that several print in turn

    def log(self) -> Log:
        groups = self._groups([series for key in self.rate_keys for series in self._series(key)])
        counters = dict(self._counters())
        stated = counters.pop("total", None)
        unit: Literal["updates", "epochs", "examples"] = "updates"
        if not self.options.step_key and names.step_rank(self.step_key) == names.EPOCH_RANK:
            unit = "epochs"
        elif "samples" in groups[0].name.lower():
            unit = "examples"
        if " - " in groups[0].name and self.step_key.lower() in ("step", "_step"):
            self.notes.append("W&B's Step counts log calls. Unless the loop sets it, export against the global step.")
        return Log(
            name=self.name,
            kind=self.table.kind,
            groups=tuple(groups),
            step_key=self.step_key,
            counting=self.table.counting or self._counting(groups[0]),
            unit=unit,
            counters=counters,
            total=self.table.total or (int(stated.values[-1]) if stated and stated.values[-1] >= 1 else None),
            config=self.table.arguments,
            last_may_be_cut=self.may_be_cut,
            notes=tuple(dict.fromkeys(self.notes)),
        )

    @cached_property
    def rate_keys(self) -> list[str]:
        if self.options.lr_key:
            return [self._named(re.sub(r"#\d+$", "", self.options.lr_key), "--lr-key")]
        keys = [
            key
            for key, column in self.table.columns.items()
            if names.is_rate(key) and (len(column.rows) or column.unreadable)
        ]
        if not keys and (empty := next(filter(names.is_rate, self.all_names), None)):
            raise LrschedError(f"{self.name}: found no learning rates; {brief(empty)} holds no numbers yet.")
        if not keys:
            raise LrschedError(
                f"{self.name}: found no learning rates in this {self.table.kind}. {self.has}. "
                "If one of those is the rate, pass --lr-key NAME."
            )
        return ([key for key in keys if "samples" not in key.lower()] or keys)[:MAX_GROUPS]

    @cached_property
    def step_key(self) -> str:
        chosen, columns = self.options.step_key, self.table.columns
        if self.table.rows_are_steps and (chosen or _OWN_STEP).lower() == _OWN_STEP:
            return _OWN_STEP
        if chosen:
            return self._named(chosen, "--step-key")
        rate_rows = self._checked(self.rate_keys[0]).rows[-99:]
        ranks = {key: rank for key in columns if (rank := names.step_rank(key)) is not None}
        ranks = {key: rank for key, rank in ranks.items() if _positions(rate_rows, columns[key].rows)[0].size}
        if not ranks:
            raise LrschedError(f"{self.name}: found rates but no step beside them. {self.has}. Pass --step-key NAME.")
        best = [key for key, rank in ranks.items() if rank == min(ranks.values())]
        if not all(np.array_equal(columns[key].values, columns[best[0]].values) for key in best[1:]):
            raise LrschedError(f"{self.name}: the step could be {_listed(best)}. Choose one with --step-key.")
        return best[0]

    def _named(self, key: str, flag: str) -> str:
        columns = self.table.columns
        found = key if key in columns else next((name for name in columns if names.same_name(name, key)), None)
        if found is None or not len(columns[found].rows):
            raise LrschedError(f"{flag} is {brief(key)}: {self.name} has no such values. {self.has}.")
        return found

    def _checked(self, key: str, *, is_step: bool = False) -> Column:
        column = self.table.columns[key]
        wrong = np.abs(column.values) >= MAX_STEP
        if is_step:
            wrong |= (column.values % 1 != 0) | (column.values < 0)
        if column.unreadable or wrong.any():
            row, cell = column.unreadable or (column.rows[wrong.argmax()], float(column.values[wrong.argmax()]))
            fix = "a count of updates. Choose another column with --step-key" if is_step else "a rate. Repair the row"
            raise LrschedError(f"{self.name}: {brief(key)} is {brief(cell)} at row {row}, which is not {fix}.")
        return column

    def _stepped(self, rows: Array) -> tuple[Array, Array]:
        """Which of the rows have a step, and those steps."""
        if self.table.rows_are_steps and self.step_key == _OWN_STEP:
            kept = np.flatnonzero((rows >= 0) & (rows < MAX_STEP))
            return kept, rows[kept]
        steps = self._checked(self.step_key, is_step=True)
        kept, places = _positions(rows, steps.rows)
        return kept, steps.values[places].astype(np.int64)

    def _series(self, key: str) -> Iterator[Series]:
        column = self._checked(key)
        kept, steps = self._stepped(column.rows)
        if not len(kept):
            return
        self._check_gaps(key, column, steps)
        self.may_be_cut |= bool(column.rows[kept[-1]] == self.table.cut_row)
        precision, is_float32 = precision_of(column)
        count = min(turns(steps, column.values[kept]), MAX_GROUPS) if self.table.has_turns else 1
        for turn in range(count):
            label, chosen = f"{key}#{turn + 1}" if count > 1 else key, self.options.lr_key or ""
            if count == 1 or "#" not in chosen or names.same_name(label, chosen):
                self.turn = slice(turn, None, count)
                self._note_setbacks(steps[self.turn])
                order = standing_rows(steps[self.turn])
                own = kept[self.turn][order]
                yield Series(label, steps[self.turn][order], column.values[own], precision[own], is_float32)

    def _check_gaps(self, key: str, column: Column, steps: Array) -> None:
        if len(steps) > _MAX_AT_ONE_STEP and not np.ptp(steps):
            raise LrschedError(f"{self.name}: all {len(steps):,} rates are at step {steps[0]}. Log each with its step.")
        # Data frames write NaN for "not logged here", but not on every row from some point on.
        last = [row for row in column.nans if row > column.rows[-1]]
        if len(last) > MAX_FOOTER_ROWS:
            raise LrschedError(f"{self.name}: {brief(key)} is NaN from row {last[0]} on. Check the scheduler's inputs.")
        if column.nans:
            self.notes.append(f"Not checked: {len(column.nans):,} rows where {key} is NaN.")

    def _note_setbacks(self, steps: Array) -> None:
        found = setbacks(steps)
        restarts = sum(to <= steps[0] for _, to in found)
        if restarts > 1:
            raise LrschedError(
                f"{self.name}: {brief(self.step_key)} starts over {restarts} times, so it counts within epochs or the "
                "file holds several runs. Pass --step-key with a count over the whole run, or keep one run."
            )
        if found:
            meaning = "If that was meant as a resume, it started over" if restarts else "That is how a resume looks"
            self.notes.append(
                f"The step goes back from {found[-1][0]} to {found[-1][1]}; the later rows count. {meaning}."
            )

    def _groups(self, candidates: list[Series]) -> list[Series]:
        """The parameter groups of one optimizer, without copies."""
        if not candidates:
            raise LrschedError(f"{self.name}: no row holds both a rate and a step. Check --lr-key and --step-key.")
        distinct: list[Series] = []
        for series in sorted(candidates, key=lambda series: -len(series.steps)):
            if not any(_repeats(series, other) for other in distinct):
                distinct.append(series)
        if len({names.group_stem(series.name) for series in distinct}) > 1:
            why = " (optimizers that print in turn)" if "#" in distinct[0].name else ""
            listing = _listed([series.name for series in distinct])
            raise LrschedError(f"{self.name}: the rate could be {listing}{why}. Choose one with --lr-key.")
        return distinct

    def _counters(self) -> Iterator[tuple[str, Counter]]:
        for key, column in self.table.columns.items():
            kind = names.counter_kind(key)
            # A column such as "3/10" is no counter, and the rates do not depend on it.
            if kind and key != self.step_key and not column.unreadable and (np.abs(column.values) < 1e18).all():
                kept, steps = self._stepped(column.rows)
                is_whole = column.rows[kept] != self.table.cut_row if self.table.cut_row else slice(None)
                kept, steps = kept[is_whole][self.turn], steps[is_whole][self.turn]
                if len(kept):
                    order = standing_rows(steps)
                    yield kind, Counter(key, steps[order], column.values[kept[order]])

    def _counting(self, series: Series) -> Counting:
        """The convention of a format that many programs write, as far as the names tell which one did."""
        name, others = series.name.rpartition(" - ")[2].lower(), {key.lower() for key in self.all_names}
        if name.startswith("lr-"):
            return "applied"
        if name.startswith(("learning-rate", "train/samples/")) and self.table.rows_are_steps:
            return "next"  # Megatron and DeepSpeed
        is_history = {"learning_rate", "epoch", "loss"} <= others and others & {"grad_norm", "train_runtime"}
        is_trainer = name == "train/learning_rate" or "current_steps" in others or is_history
        return "trainer" if is_trainer and series.steps[0] > 0 else "plain"


def _positions(wanted: Array, among: Array) -> tuple[Array, Array]:
    """Which of `wanted` occur in `among`, and where."""
    if not len(among):
        return among, among
    order = among.argsort(kind="stable")
    places = order[np.minimum(among[order].searchsorted(wanted), len(among) - 1)]
    found = np.flatnonzero(among[places] == wanted)
    return found, places[found]


def _repeats(a: Series, b: Series) -> bool:
    """Whether `a` only says again what `b` says."""
    found, at = _positions(a.steps, b.steps)
    return len(found) == len(a.steps) and bool((np.abs(b.rates[at] - a.rates) <= a.precision + b.precision[at]).all())
