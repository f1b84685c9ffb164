"""Turn a column's cells into numbers as they are read, so that a long log is never held as text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
import orjson

from lrsched_cli.evidence.precision import spreadsheet_digits, written_forms
from lrsched_cli.evidence.records import Array, Column
from lrsched_cli.formats.values import brief

BATCH = 20_000
_MISSING = {"", "na", "n/a", "#n/a", "none", "null", "-"}
MAX_FOOTER_ROWS = 5
_NUMBER = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]{0,400}|\.[0-9]{1,400})([eE][-+]?[0-9]{1,3})?")
_PUNCTUATION = str.maketrans(",\N{MINUS SIGN}", ".-")
_WRAPPED = re.compile(r"^(?:\[|tensor\(|np\.float\d+\()+([^],)]*).*")  # as Python prints a list of rates, or a tensor


class Cells:
    """Add cells in batches. `dots_group` reads 1.000 as a thousand, as a count beside decimal commas is meant."""

    def __init__(self, *, dots_group: bool = False) -> None:
        self._dots_group = dots_group
        self._grouped = re.compile(rf"[1-9]\d{{0,2}}([,'\s{'.' * dots_group}]\d{{3}})+").fullmatch
        self._parts: list[tuple[Array, Array, Array]] = []
        self._forms: list[str] = []
        self._unreadable: list[tuple[int, str]] = []
        self._nans: list[int] = []

    def add(self, rows: Sequence[int], cells: Sequence[Any]) -> "Cells":
        if None in cells or "" in cells:
            filled = [cell is not None and cell != "" for cell in cells]
            rows, cells = list(compress(rows, filled)), list(compress(cells, filled))
        values = self._at_once(cells)
        if values is None:
            rows, cells = self._one_by_one(rows, cells)
            values = np.array(cells, dtype=np.float64)
        if len(values):
            numbers = (
                np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else np.array(rows, np.int64)
            )
            forms = written_forms(values, cells, 50 if self._parts else 1000)
            self._parts.append((numbers, values, spreadsheet_digits(cells, forms)))
            self._forms += forms
        return self

    def column(self) -> Column:
        parts = zip(*self._parts, strict=True) if self._parts else [[np.empty(0, np.int64)]] * 3
        rows, values, digits = map(np.concatenate, parts)
        # Words in the last few rows are a footer, such as "Total", or a number that a running job has half written.
        is_footer = (
            len(rows)
            and len(self._unreadable) <= MAX_FOOTER_ROWS
            and all(row > rows[-1] for row, _ in self._unreadable)
        )
        unreadable = None if is_footer else next(iter(self._unreadable), None)
        return Column(rows, values, self._forms, digits, unreadable, self._nans)

    def _at_once(self, cells: Sequence[Any]) -> Array | None:
        """The usual case: every cell is a finite number. orjson reads decimals several times faster than float()."""
        with suppress(ValueError, TypeError, OverflowError):
            is_text = len(cells) and isinstance(cells[0], str)
            text = ",".join(cells) if is_text else ""
            numbers = orjson.loads(f"[{text}]") if is_text else cells
            values = np.array(numbers, dtype=np.float64)
            if values.shape == (len(cells),) and np.isfinite(values).all() and not (self._dots_group and "." in text):
                return values
        return None

    def _one_by_one(self, rows: Sequence[int], cells: Sequence[Any]) -> tuple[list[int], list[str]]:
        """Cells as spreadsheets write them, with decimal commas, thousands separators and words for nothing."""
        kept: tuple[list[int], list[str]] = [], []
        for row, cell in zip(rows, cells, strict=True):
            text = (cell if isinstance(cell, str) else brief(cell)).strip().lstrip("'")
            text = _WRAPPED.sub(r"\1", text)
            text = re.sub(r"\D", "", text) if self._grouped(text) else text.translate(_PUNCTUATION)
            if _NUMBER.fullmatch(text) and abs(float(text)) < 1e300:
                kept[0].append(row)
                kept[1].append(text)
            elif text.lower() == "nan":
                self._nans.append(row)
            elif text.lower() not in _MISSING and len(self._unreadable) <= MAX_FOOTER_ROWS:
                self._unreadable.append((row, text))
        return kept


def column_of(rows: Sequence[int], cells: Sequence[Any]) -> Column:
    gathered = Cells()
    for start in range(0, len(cells), BATCH):
        gathered.add(rows[start : start + BATCH], cells[start : start + BATCH])
    return gathered.column()
