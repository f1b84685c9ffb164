"""CSV and TSV, as loggers, dashboards and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Title, Vocabulary
from lrsched_cli.evidence.tables.cells import BATCH, Columns
from lrsched_cli.evidence.tables.table import Table

HEADER_LINES = 50
_LONGEST_HEADER = 100_000
_NOT_A_TITLE = re.compile(r"[=:{]|^[\d.]+$|\d\.\d|\de[-+]\d")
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
    for number, line in enumerate(lines):
        unquoted = _QUOTED.sub("", line[:_LONGEST_HEADER])
        for delimiter in (max(",;\t|", key=unquoted.count), " "):
            titles = vocabulary.titles(_header_cells(line, delimiter))
            found.setdefault(_likeness(titles, delimiter, vocabulary), Header(number, delimiter, line))
    best = max(found, default=_Likeness.NONE)
    return found[best] if best else None


def _likeness(titles: Sequence[Title], delimiter: str, vocabulary: Vocabulary) -> _Likeness:
    if len(titles) < 2 or any(_NOT_A_TITLE.search(title.metric) for title in titles):
        return _Likeness.NONE
    has_step, has_rate = any(map(vocabulary.is_step, titles)), any(map(vocabulary.is_rate, titles))
    if has_step and has_rate:
        return _Likeness.BOTH_AMONG_WORDS if delimiter == " " else _Likeness.BOTH
    return _Likeness.STEP_OR_RATE if (has_step or has_rate) and delimiter != " " else _Likeness.NONE


class DelimitedReader:
    def __init__(self, header: Header, name: str, vocabulary: Vocabulary) -> None:
        self._name, self._vocabulary, self._delimiter = name, vocabulary, header.delimiter
        self._header_cells = _header_cells(header.text, header.delimiter)
        self._titles = _numbered_if_repeated(vocabulary.titles(self._header_cells))
        self._wanted = {index: title for index, title in enumerate(self._titles) if vocabulary.wants(title)}
        self._to_skip, self._number = header.line + 1, header.line + 2
        self._cut_row: int | None = None

    def read(self, lines: Iterable[str]) -> Table:
        rest, self._to_skip = islice(lines, self._to_skip, None), 0
        columns = Columns()
        while batch := list(islice(rest, BATCH)):
            cells = _plain_columns(batch, self._delimiter, self._header_cells) or self._any_columns(batch)
            rows = range(self._number, self._number + len(cells[0]))
            for index, title in self._wanted.items():
                dots_group = self._delimiter == ";" and self._vocabulary.is_count(title)
                columns.add(title, rows, cells[index], dots_group=dots_group)
            self._number = rows.stop
        kind = "TSV" if self._delimiter == "\t" else "CSV"
        return Table(kind, columns.finished(), self._titles, cut_row=self._cut_row)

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
        return [list(map(itemgetter(index), rows)) for index in range(width)]


def _plain_columns(lines: list[str], delimiter: str, header_cells: list[str]) -> list[list[str]] | None:
    """The columns of whole, even lines without quotes or spaces, as programs write them. One split is far quicker."""
    text, width = "".join(lines), len(header_cells)
    if delimiter == " " or '"' in text or " " in text:
        return None
    # Each line's end becomes a cell of its own, which shows whether all lines are equally long.
    cells = text.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)[:-1]
    *columns, ends = (cells[index :: width + 1] for index in range(width + 1))
    return columns if ends == ["\n"] * len(lines) and header_cells[0] not in columns[0] else None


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
    """A row at the header's width. A repeated header, or a remark on a line of its own, becomes empty."""
    if any(cell.strip() for cell in row[len(header) :]):
        raise LrschedError(
            f"{where} has {len(row)} cells and the header {len(header)}. "
            "If the numbers have decimal commas, save the file with semicolons or quotes."
        )
    if row == header or (len(row) == 1 and row[0].lstrip().startswith("#")):
        row = []
    return row + [""] * (len(header) - len(row))
