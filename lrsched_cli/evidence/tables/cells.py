"""Turn a column's cells into numbers as they are read, so that a long log is never held as text."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
import orjson

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.abbreviations import ABBREVIATED, in_full
from lrsched_cli.evidence.names import Title
from lrsched_cli.evidence.records import MAX_GROUPS, Array
from lrsched_cli.evidence.tables.precision import spreadsheet_digits, written_forms
from lrsched_cli.evidence.tables.table import MAX_FOOTER_ROWS, Column
from lrsched_cli.formats.values import brief

BATCH = 20_000
_FIRST_SAMPLE, _LATER_SAMPLE = 1000, 20  # cells of a batch whose written form is kept
_LARGEST_NUMBER = 1e300
_MISSING = {"", "na", "n/a", "#n/a", "none", "null", "-"}
_NUMBER = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]{0,400}|\.[0-9]{1,400})([eE][-+]?[0-9]{1,3})?")
_ABBREVIATED = re.compile(ABBREVIATED)
_PUNCTUATION = str.maketrans(",\N{MINUS SIGN}", ".-")
_WRAPPED = re.compile(r"^(?:\[|tensor\(|np\.float\d+\()+([^],)]*).*")  # as Python prints a tensor or a numpy number
_LIST_ITEM = re.compile(r"(?:[^\[\],()]|\([^()]*\))+")


class Cells:
    """One column, added in batches. `dots_group` reads 1.000 as a thousand, as a count beside decimal commas is."""

    def __init__(self, title: Title, *, dots_group: bool = False) -> None:
        self.title = title
        self._dots_group = dots_group
        separators = r",'\s." if dots_group else r",'\s"
        self._is_grouped = re.compile(rf"[1-9]\d{{0,2}}([{separators}]\d{{3}})+").fullmatch
        self._parts: list[tuple[Array, Array, Array]] = []
        self._forms: list[str] = []
        self._unreadable: list[tuple[int, str]] = []
        self._nans: list[int] = []
        self._is_abbreviated = False

    def add(self, rows: Sequence[int], cells: Sequence[Any]) -> None:
        values = self._at_once(cells)
        if values is None and (None in cells or "" in cells):
            filled = [cell is not None and cell != "" for cell in cells]
            rows, cells = list(compress(rows, filled)), list(compress(cells, filled))
            values = self._at_once(cells)
        if values is None:
            rows, cells = self._one_by_one(rows, cells)
            values = np.array(cells, dtype=np.float64)
        self.add_numbers(rows, values, cells)

    def add_numbers(self, rows: Sequence[int], values: Array, cells: Sequence[Any]) -> None:
        """`cells` are the same numbers as they were written."""
        if not len(values):
            return
        numbers = np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else np.array(rows, np.int64)
        forms = written_forms(values, cells, _LATER_SAMPLE if self._parts else _FIRST_SAMPLE)
        self._parts.append((numbers, values, spreadsheet_digits(cells, forms)))
        self._forms += forms

    def column(self) -> Column:
        nothing = np.empty(0, np.int64)
        rows, values, digits = map(np.concatenate, zip(*self._parts or [(nothing, nothing, nothing)], strict=True))
        return Column(self.title, rows, values, self._forms, digits, self._unreadable, self._nans, self._is_abbreviated)

    def _at_once(self, cells: Sequence[Any]) -> Array | None:
        """The usual case: every cell is a finite number."""
        if not (len(cells) and isinstance(cells[0], str)):
            return _finite(cells, len(cells))
        with suppress(TypeError):
            text = ",".join(cells)
            return None if self._dots_group and "." in text else listed_numbers(text, len(cells))
        return None

    def _one_by_one(self, rows: Sequence[int], cells: Sequence[Any]) -> tuple[list[int], list[str]]:
        """Cells as spreadsheets write them, with decimal commas, thousands separators and words for nothing."""
        kept_rows, kept_texts = [], []
        for row, cell in zip(rows, cells, strict=True):
            text = (cell if isinstance(cell, str) else brief(cell)).strip().lstrip("'")
            text = _WRAPPED.sub(r"\1", text)
            if _ABBREVIATED.fullmatch(text):
                text, self._is_abbreviated = in_full(text), True
            text = re.sub(r"\D", "", text) if self._is_grouped(text) else text.translate(_PUNCTUATION)
            if _NUMBER.fullmatch(text) and abs(float(text)) < _LARGEST_NUMBER:
                kept_rows.append(row)
                kept_texts.append(text)
            elif text.lower() == "nan":
                self._nans.append(row)
            elif text.lower() not in _MISSING and len(self._unreadable) <= MAX_FOOTER_ROWS:
                self._unreadable.append((row, text))
        return kept_rows, kept_texts


class Columns:
    """The columns of a table as it is read. One whose cells are lists becomes a column for each parameter group."""

    def __init__(self) -> None:
        self._cells: dict[str, Cells] = {}

    def add(self, title: Title, rows: Sequence[int], cells: Sequence[Any], *, dots_group: bool = False) -> None:
        for start in range(0, len(cells) or 1, BATCH):
            batch = slice(start, start + BATCH)
            for group, items in enumerate(_by_group(title, cells[batch])):
                suffix = f"[{group}]" if group else ""
                own = Title(title.text + suffix, title.metric + suffix, title.run)
                self._of(own, dots_group=dots_group).add(rows[batch], items)

    def add_numbers(self, title: Title, rows: Sequence[int], values: Array, cells: Sequence[str]) -> None:
        self._of(title).add_numbers(rows, values, cells)

    def _of(self, title: Title, *, dots_group: bool = False) -> Cells:
        if title.text not in self._cells:
            self._cells[title.text] = Cells(title, dots_group=dots_group)
        return self._cells[title.text]

    def finished(self) -> dict[str, Column]:
        return {text: cells.column() for text, cells in self._cells.items()}


def listed_numbers(text: str, count: int) -> Array | None:
    """So many finite numbers between commas. As one JSON list they convert faster than by float() or numpy."""
    with suppress(ValueError):
        return _finite(orjson.loads(f"[{text}]"), count)
    return None


def _finite(numbers: Any, count: int) -> Array | None:
    with suppress(struct.error, OverflowError):
        values = np.frombuffer(struct.pack(f"{count}d", *numbers))  # three times as fast as np.array
        if np.isfinite(values).all():
            return values
    return None


def _by_group(title: Title, cells: Sequence[Any]) -> Sequence[Sequence[Any]]:
    first = next((cell for cell in cells if cell is not None and cell != ""), None)
    if not _is_list(first):
        return [cells]
    lists = [_items(cell) for cell in cells]
    count = max(map(len, lists))
    if count > MAX_GROUPS:
        raise LrschedError(f"{brief(title.text)} lists more than the limit of {MAX_GROUPS:,} parameter groups.")
    return [[items[group] if group < len(items) else None for items in lists] for group in range(count)]


def _is_list(cell: Any) -> bool:
    return type(cell) is list or (type(cell) is str and cell.startswith("["))


def _items(cell: Any) -> list[Any]:
    """The items of a list, also as Python prints one. Any other cell is a list of one."""
    if type(cell) is list:
        return cell
    return [item.strip() for item in _LIST_ITEM.findall(cell)] if _is_list(cell) else [cell]
