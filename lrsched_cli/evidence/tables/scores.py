"""A validation loss in console output, where it usually has a line of its own, without a rate."""

import re
from dataclasses import replace

import numpy as np

from lrsched_cli.evidence import names
from lrsched_cli.evidence.names import Title
from lrsched_cli.evidence.records import Array, LogOptions
from lrsched_cli.evidence.tables.pieces import lines_of
from lrsched_cli.evidence.tables.table import Column, Table

_VALUE = r"""['"]?\s*[:=]?\s*'?(?P<value>\d+(?:\.\d+)?(?:e[-+]?\d+)?)"""
_VALIDATION = r"(?<![a-z])(?:val|valid|validation|eval|evaluation)"
# As in `val_loss=3.1`, or `[valid] step 10 loss 3.1`; not in `val_acc 0.9 loss 3.1`.
_ANY_LOSS = (
    rf"{_VALIDATION}(?:[\s_/]|\b(?![/.-]|\W*acc)(?:(?!train|test).){{0,80}}?\s)loss(?: value)?(?!.*best){_VALUE}"
)
_STEP = re.compile(r"(?<![a-z])(?:step|iter|iteration|update)s?\W{0,4}\s*(\d{1,12})\b", re.IGNORECASE)
_LONGEST_LINE = 2000


class ScoreLines:
    """Finds the loss that the user named, or else a validation loss."""

    def __init__(self, options: LogOptions) -> None:
        key = options.loss_key
        self.title = Title(key or "validation loss", key or "validation loss")
        words = names.words_of(key or "loss").split("_")
        named = r"(?<![\w/])" + r"[\W_]*".join(words) + _VALUE
        self._word, self._pattern = words[-1], re.compile(named if key else _ANY_LOSS, re.IGNORECASE)
        self._found: list[tuple[int, float, float]] = []  # the line, its own step or NaN, and the loss
        self._lines_read = 0

    def value(self, line: str) -> str | None:
        lower = line[:_LONGEST_LINE].lower()
        match = self._pattern.search(lower) if self._word in lower else None
        return match["value"] if match and "best" not in lower[: match.start()] else None

    def read(self, passage: str) -> None:
        lines = lines_of(passage)
        for number, line in enumerate(lines, self._lines_read + 1):
            if value := self.value(line):
                step = _STEP.search(line)
                self._found.append((number, float(step[1] if step else "nan"), float(value)))
        self._lines_read += len(lines)

    def added_to(self, table: Table) -> Table:
        """Each loss goes to its line's own step if that fits among the rows, and otherwise to the row above it."""
        columns = dict(table.columns)
        if not self._found or any(names.words_of(key) == names.words_of(self.title.text) for key in columns):
            return table
        lines, steps, values = np.array(self._found).T
        rows = lines.astype(np.int64)
        counters = [each for each in columns.values() if names.step_rank(each.title.metric) is not None]
        own = next((each for each in counters if _fits_among(each, rows, steps)), None)
        if own and not any(names.step_rank(each.title.metric) == names.EPOCH_RANK for each in counters):
            merged, firsts = np.unique(np.append(own.rows, rows), return_index=True)
            columns[own.title.text] = _column(own.title, merged, np.append(own.values, steps)[firsts])
        elif counters:
            above = counters[0].rows.searchsorted(rows, side="right") - 1
            is_last = np.diff(above, append=len(counters[0].rows)) > 0
            rows, values = counters[0].rows[above[is_last & (above >= 0)]], values[is_last & (above >= 0)]
        return replace(table, columns=columns | {self.title.text: _column(self.title, rows, values)})


def _fits_among(counter: Column, rows: Array, steps: Array) -> bool:
    if not len(counter.rows):
        return False
    bounds, below = np.concatenate([[0], counter.values, [np.inf]]), counter.rows.searchsorted(rows)
    return bool(((bounds[below] <= steps) & (steps <= bounds[below + 1])).all())


def _column(title: Title, rows: Array, values: Array) -> Column:
    return Column(title, rows, values, (), np.zeros(len(rows), dtype=np.int64))
