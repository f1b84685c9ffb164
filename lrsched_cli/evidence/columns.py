"""Choose a table's step and rate columns, and put its rows in order."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence import names
from lrsched_cli.evidence.precision import precision_of
from lrsched_cli.evidence.records import Array, Column, Counter, Counting, Log, LogOptions, Series, Table
from lrsched_cli.formats.values import brief

_MISSING = {"", "nan", "na", "n/a", "#n/a", "none", "null", "-"}
_MAX_STEP = 10**15
_MAX_GROUPS = 64


def to_log(table: Table, name: str, options: LogOptions) -> Log:
    return _Chooser(table, name, options).log()


def _listed(candidates: Sequence[str]) -> str:
    return ", ".join(map(brief, candidates[:12])) + (", ..." if len(candidates) > 12 else "")


class _Chooser:
    def __init__(self, table: Table, name: str, options: LogOptions) -> None:
        self.table, self.name, self.options = table, name, options
        self.notes: list[str] = []
        self.cut = False
        self.step_key = "step"
        self.step_rows: Array | None = None
        self.steps: Array | None = None
        self.turn = slice(None)  # the chosen optimizer's share of lines that several print in turn

    def log(self) -> Log:
        rate_keys = self._rate_keys()
        self.step_key = (
            "step" if self.table.rows_are_steps and not self.options.step_key else self._step_key(rate_keys[0])
        )
        self.step_rows, self.steps = (
            (None, None) if self._rows_are_steps else self._numbers(self.step_key, whole=True)[:2]
        )
        groups = self._groups([series for key in rate_keys for series in self._series(key)])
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
            total=self.table.total
            or (int(stated.values[-1]) if stated and 0 < stated.values[-1] < _MAX_STEP else None),
            config=self.table.arguments,
            last_may_be_cut=self.cut,
            notes=tuple(dict.fromkeys(self.notes)),
            paths=self.table.paths,
        )

    @property
    def _rows_are_steps(self) -> bool:
        return self.table.rows_are_steps and self.step_key == "step" and "step" not in self.table.columns

    def _named(self, key: str, flag: str) -> str:
        found = (
            key if key in self.table.columns else next((n for n in self.table.columns if names.same_name(n, key)), None)
        )
        if found is None or not len(self.table.columns[found].rows):
            raise LrschedError(f"{flag} is {brief(key)}: {self.name} has no such values. It has {self._all_names}.")
        return found

    @property
    def _all_names(self) -> str:
        return _listed(list(self.table.names or self.table.columns)) or "no columns"

    def _rate_keys(self) -> list[str]:
        if self.options.lr_key:
            return [self._named(re.sub(r"#\d+$", "", self.options.lr_key), "--lr-key")]
        keys = [key for key, column in self.table.columns.items() if names.is_rate(key) and len(column.rows)]
        if not keys:
            raise LrschedError(
                f"{self.name}: found no learning rates in this {self.table.kind}. It has {self._all_names}. "
                "If one of those is the rate, pass --lr-key NAME."
            )
        return ([key for key in keys if "samples" not in key.lower()] or keys)[:_MAX_GROUPS]

    def _step_key(self, rate_key: str) -> str:
        if self.options.step_key:
            is_own = self.table.rows_are_steps and self.options.step_key.lower() == "step"
            return "step" if is_own else self._named(self.options.step_key, "--step-key")
        rate_rows = np.asarray(self.table.columns[rate_key].rows)
        ranks = {key: names.step_rank(key) for key in self.table.columns}
        shared = {
            key: rank
            for key, rank in ranks.items()
            if rank is not None and np.isin(rate_rows[-99:], self.table.columns[key].rows).any()
        }
        if not shared:
            raise LrschedError(
                f"{self.name}: found rates but no step beside them. It has {self._all_names}. Pass --step-key NAME."
            )
        best = [key for key, rank in shared.items() if rank == min(shared.values())]
        if any(not np.array_equal(self._numbers(key)[1], self._numbers(best[0])[1]) for key in best[1:]):
            raise LrschedError(f"{self.name}: the step could be {_listed(best)}. Choose one with --step-key.")
        return best[0]

    def _numbers(self, key: str, *, whole: bool = False) -> tuple[Array, Array, Any]:
        """The rows that hold a number, the numbers, and the cells as written."""
        rows, cells = self.table.columns[key]
        values = None
        with suppress(ValueError, TypeError, OverflowError):
            values = np.array(cells, dtype=np.float64)
        if values is None or values.ndim != 1 or (whole and self.table.decimal_comma):
            rows, cells = self._cleaned(key, whole)
            values = np.array(cells, dtype=np.float64)
        present = np.flatnonzero(~np.isnan(values))
        if len(present) < len(values):
            rows, values, cells = np.asarray(rows)[present], values[present], [cells[i] for i in present.tolist()]
        wrong = ~(np.abs(values) < _MAX_STEP) | (((values % 1 != 0) | (values < 0)) if whole else False)
        if wrong.any():
            at = int(wrong.argmax())
            kind = "a count of updates. Choose another column with --step-key" if whole else "a usable number"
            raise LrschedError(
                f"{self.name}: {brief(key)} is {brief(cells[at])} at row {rows[at]}, which is not {kind}."
            )
        return np.asarray(rows, dtype=np.int64), values, cells

    def _cleaned(self, key: str, whole: bool) -> Column:
        """Cells as spreadsheets write them, with decimal commas, thousands separators and words for nothing."""
        rows, cells = [], []
        for row, cell in zip(*self.table.columns[key], strict=True):
            text = (cell if isinstance(cell, str) else brief(cell)).strip().lstrip("'")
            if text.lower() in _MISSING:
                continue
            if re.fullmatch(r"[1-9]\d{0,2}([,.'\s]\d{3})+" if whole else r"[1-9]\d{0,2}([,'\s]\d{3})+", text):
                text = re.sub(r"\D", "", text)
            text = text.replace(",", ".").replace("\N{MINUS SIGN}", "-")
            try:
                float(text)
            except ValueError:
                if row == self.table.cut_row:
                    continue
                raise LrschedError(f"{self.name}: {brief(key)} is {brief(cell)} at row {row}, not a number.") from None
            rows.append(row)
            cells.append(text)
        return Column(rows, cells)

    def _stepped(self, rows: Array) -> tuple[Array, Array]:
        """Which of the rows have a step, and those steps."""
        if self.step_rows is None or self.steps is None:
            return np.arange(len(rows)), rows
        if not len(self.steps):
            return rows[:0], rows[:0]
        order = self.step_rows.argsort(kind="stable")
        at = order[np.minimum(self.step_rows.searchsorted(rows, sorter=order), len(order) - 1)]
        kept = np.flatnonzero(self.step_rows[at] == rows)
        return kept, self.steps[at[kept]].astype(np.int64)

    def _series(self, key: str) -> Iterator[Series]:
        rows, values, cells = self._numbers(key)
        kept, steps = self._stepped(rows)
        if not len(kept):
            return
        self.cut |= bool(rows[kept[-1]] == self.table.cut_row)
        precision, is_float32 = precision_of(values, cells)
        turns = self._turns(steps, values[kept])
        for turn in range(turns):
            label = f"{key}#{turn + 1}" if turns > 1 else key
            own = np.arange(turn, len(kept), turns)
            own = own[self._in_order(steps[own], notes=True)]
            if (
                turns == 1
                or "#" not in (self.options.lr_key or "")
                or names.same_name(label, self.options.lr_key or "")
            ):
                self.turn = slice(turn, None, turns)
                yield Series(label, steps[own], values[kept[own]], precision[kept[own]], is_float32)

    def _turns(self, steps: Array, rates: Array) -> int:
        """How many optimizers take turns on DeepSpeed's unlabelled lines."""
        turns = int((steps == steps[0]).cumprod().sum())
        if "DeepSpeed" not in self.table.kind or not 1 < turns <= _MAX_GROUPS:
            return 1
        whole = len(steps) // turns * turns
        is_regular = not np.ptp(steps[:whole].reshape(-1, turns), axis=1).any()
        return turns if is_regular and np.ptp(rates[:whole].reshape(-1, turns), axis=1).any() else 1

    def _in_order(self, steps: Array, *, notes: bool = False) -> Array:
        """The rows that stand. A resume writes its steps again, and supersedes what came from there on."""
        moves = np.diff(steps)
        back = np.flatnonzero(moves < 0)
        if len(back) > max(1, 0.3 * np.count_nonzero(moves)):
            order = steps.argsort(kind="stable")  # sorted by some other column
            return order[np.diff(steps[order], append=_MAX_STEP) > 0]
        restarts = np.count_nonzero(steps[back + 1] <= steps[0])
        if restarts > 1 and notes:
            raise LrschedError(
                f"{self.name}: {brief(self.step_key)} starts over {restarts} times, so it counts within epochs or the "
                "file holds several runs. Pass --step-key with a count over the whole run, or keep one run."
            )
        if len(back) and notes:
            meaning = "If that was meant as a resume, it started over" if restarts else "That is how a resume looks"
            self.notes.append(
                f"The step goes back from {steps[back[-1]]} to {steps[back[-1] + 1]}; the later rows count. {meaning}."
            )
        later = np.minimum.accumulate(np.append(steps, _MAX_STEP)[::-1])[::-1][1:]
        return np.flatnonzero(steps < later)

    def _groups(self, candidates: list[Series]) -> list[Series]:
        """The parameter groups of one optimizer, without copies."""
        if not candidates:
            raise LrschedError(
                f"{self.name}: no row holds both a rate and {brief(self.step_key)}. Check --lr-key and --step-key."
            )
        distinct: list[Series] = []
        for series in sorted(candidates, key=lambda series: -len(series.steps)):
            if not any(_agree(series, other) for other in distinct):
                distinct.append(series)
        if len({names.group_stem(series.name) for series in distinct}) > 1:
            turns = " (optimizers that print in turn)" if "#" in distinct[0].name else ""
            listing = _listed([series.name for series in distinct])
            raise LrschedError(f"{self.name}: the rate could be {listing}{turns}. Choose one with --lr-key.")
        return distinct

    def _counters(self) -> Iterator[tuple[str, Counter]]:
        for key in self.table.columns:
            kind = names.counter_kind(key)
            if kind is None or key == self.step_key:
                continue
            try:
                rows, values, _ = self._numbers(key)
            except LrschedError:
                continue  # a column such as "3/10" is no counter, and the rates do not depend on it
            kept, steps = self._stepped(rows)
            complete = rows[kept] != (self.table.cut_row if self.table.cut_row is not None else -1)
            kept, steps = kept[complete][self.turn], steps[complete][self.turn]
            if len(kept):
                order = self._in_order(steps)
                yield kind, Counter(key, steps[order], values[kept[order]])

    def _counting(self, series: Series) -> Counting:
        name = series.name.rpartition(" - ")[2].lower()
        all_names = {key.lower() for key in self.table.names or self.table.columns}
        if name.startswith("lr-"):
            return "applied"
        if name.startswith(("learning-rate", "train/samples/")) and self.table.rows_are_steps:
            return "next"  # Megatron and DeepSpeed
        is_trainer = name == "train/learning_rate" or "current_steps" in all_names
        is_trainer |= (
            name == "learning_rate"
            and {"epoch", "loss"} <= all_names
            and bool({"grad_norm", "train_runtime"} & all_names)
        )
        return "trainer" if is_trainer and series.steps[0] > 0 else "plain"


def _agree(a: Series, b: Series) -> bool:
    """Whether `a` only repeats what `b` says."""
    at = np.minimum(b.steps.searchsorted(a.steps), len(b.steps) - 1)
    return bool(((b.steps[at] == a.steps) & (np.abs(b.rates[at] - a.rates) <= a.precision + b.precision[at])).all())
