"""CSV and TSV, as loggers, dashboards and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from operator import itemgetter
from typing import NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Title, Vocabulary
from lrsched_cli.evidence.records import Array
from lrsched_cli.evidence.tables.cells import Columns, listed_numbers
from lrsched_cli.evidence.tables.grid import even_grid
from lrsched_cli.evidence.tables.pieces import lines_of
from lrsched_cli.evidence.tables.table import Table

HEADER_LINES = 50
_LONGEST_HEADER = 2_000_000  # characters
_TITLES_FOR_AN_ODD_ONE = 6  # a wide header may hold a title such as mAP_0.5:0.95
_NOT_A_TITLE = re.compile(r"[=:{]|^[\d.]+$|\d\.\d|\de[-+]\d")
_MERGE_MARKER = re.compile(r"([<=>|])\1{6}(\s|$)")
_QUOTED = re.compile(r'"[^"]*"')


class Header(NamedTuple):
    line: int
    delimiter: str
    text: str


class _Likeness(IntEnum):
    """How surely a line is the header."""

    NONE = 0
    STEP_OR_RATE = 1
    BOTH_AMONG_WORDS = 2  # words that only spaces part may be a sentence
    BOTH = 3


def find_header(lines: Sequence[str], vocabulary: Vocabulary) -> Header | None:
    """The first line that names a step and a rate, or failing that one of them."""
    found: dict[_Likeness, Header] = {}
    looked_at = 0
    for number, line in enumerate(lines):
        unquoted = _QUOTED.sub("", line[:_LONGEST_HEADER])
        for delimiter in (max(",;\t|", key=unquoted.count), " "):
            with suppress(csv.Error):  # a cell too long for a title
                titles = vocabulary.titles(_header_cells(line, delimiter))
                found.setdefault(_likeness(titles, delimiter, vocabulary), Header(number, delimiter, line))
        looked_at += len(line)
        if _Likeness.BOTH in found or looked_at > _LONGEST_HEADER:
            break
    best = max(found, default=_Likeness.NONE)
    return found[best] if best else None


def _likeness(titles: Sequence[Title], delimiter: str, vocabulary: Vocabulary) -> _Likeness:
    odd = sum(bool(_NOT_A_TITLE.search(title.metric)) for title in titles)
    if len(titles) < 2 or odd > (0 if delimiter == " " else len(titles) // _TITLES_FOR_AN_ODD_ONE):
        return _Likeness.NONE
    has_step, has_rate = any(map(vocabulary.is_step, titles)), any(map(vocabulary.is_rate, titles))
    if has_step and has_rate:
        return _Likeness.BOTH_AMONG_WORDS if delimiter == " " else _Likeness.BOTH
    return _Likeness.STEP_OR_RATE if (has_step or has_rate) and delimiter != " " else _Likeness.NONE


class DelimitedReader:
    def __init__(self, header: Header, name: str, vocabulary: Vocabulary) -> None:
        if len(header.text) > _LONGEST_HEADER:
            raise LrschedError(f"{name}: its header is longer than the limit of {_LONGEST_HEADER:,} characters.")
        self._name, self._vocabulary, self._delimiter = name, vocabulary, header.delimiter
        self._header_cells = _header_cells(header.text, header.delimiter)
        self._titles = _numbered_if_repeated(vocabulary.titles(self._header_cells))
        self._wanted = {index: title for index, title in enumerate(self._titles) if vocabulary.wants(title)}
        self._to_skip, self._number = header.line + 1, header.line + 2
        self._cut_row: int | None = None

    def read(self, passages: Iterable[str]) -> Table:
        columns = Columns()
        for passage in passages:
            above = lines_of(passage, self._to_skip) if self._to_skip else []
            self._to_skip -= len(above)
            if rest := passage[sum(map(len, above)) :]:
                self._add(rest, columns)
        kind = "TSV" if self._delimiter == "\t" else "CSV"
        return Table(kind, columns.finished(), self._titles, cut_row=self._cut_row)

    def _add(self, passage: str, columns: Columns) -> None:
        delimiter, count = self._delimiter, len(self._wanted)
        grid = even_grid(passage, delimiter, len(self._titles))
        text = grid.only(list(self._wanted)) if grid else None
        if grid and text and (numbers := _plain_numbers(text, delimiter, grid.height * count)) is not None:
            rows = range(self._number, self._number + grid.height)
            for place, (index, title) in enumerate(self._wanted.items()):
                columns.add_numbers(title, rows, numbers[place::count], grid.column(index))
        else:
            cells = self._plain_columns(text) or self._any_columns(lines_of(passage))
            rows = range(self._number, self._number + len(cells[0]))
            for own, title in zip(cells, self._wanted.values(), strict=True):
                columns.add(title, rows, own, dots_group=delimiter == ";" and self._vocabulary.is_count(title))
        self._number = rows.stop

    def _plain_columns(self, text: str | None) -> list[list[str]] | None:
        """The wanted columns by one split, unless their cells are padded or the header comes again."""
        if text is None or " " in text:
            return None
        cells, count = text.split(self._delimiter), len(self._wanted)
        columns = [cells[place::count] for place in range(count)]
        return None if self._header_cells[min(self._wanted)] in columns[0] else columns

    def _any_columns(self, batch: list[str]) -> list[list[str]]:
        name, number, header, width = self._name, self._number, self._header_cells, len(self._titles)
        try:
            rows = _split(batch, self._delimiter)
        except csv.Error as error:
            raise LrschedError(f"{name}: not valid CSV after line {number}: {error}.") from None
        if rows and not batch[-1].endswith("\n"):
            # A running job may have written only part of its last line.
            self._cut_row = number + len(rows) - 1 if len(rows[-1]) - 1 in self._wanted else None
            rows = rows[:-1] if len(rows[-1]) < width else rows
        if set(map(len, rows)) != {width} or header in rows:
            rows = [_mended(row, header, f"{name}: line {line}") for line, row in enumerate(rows, number)]
        return [list(map(itemgetter(index), rows)) for index in self._wanted]


def _plain_numbers(text: str, delimiter: str, count: int) -> Array | None:
    """Beside semicolons a dot may group thousands, and beside any other delimiter a comma may be a decimal point."""
    if delimiter == ";" or (delimiter != "," and "," in text):
        return None
    return listed_numbers(text.replace(delimiter, ","), count)


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    if delimiter == " ":
        return list(map(str.split, lines))
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _header_cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in _split([line[:_LONGEST_HEADER].lstrip("# ")], delimiter)[0]]


def _numbered_if_repeated(titles: Sequence[Title]) -> list[Title]:
    unique: dict[str, Title] = {}
    for number, title in enumerate(titles, 1):
        if not title.text or title.text in unique:
            title = Title(f"{title.text or 'column'}_{number}", f"{title.metric}_{number}", title.run)
        unique[title.text if title.text not in unique else f"{title.text}_{number}"] = title
    return list(unique.values())


def _mended(row: list[str], header: list[str], where: str) -> list[str]:
    """A row at the header's width. A repeated header, a remark on a line of its own or git's marker becomes empty."""
    if row and _MERGE_MARKER.match(row[0]):
        row = []
    if any(cell.strip() for cell in row[len(header) :]):
        raise LrschedError(
            f"{where} has {len(row)} cells and the header {len(header)}. "
            "If the numbers have decimal commas, save the file with semicolons or quotes."
        )
    if row == header or (len(row) == 1 and row[0].lstrip().startswith("#")):
        row = []
    return row + [""] * (len(header) - len(row))
