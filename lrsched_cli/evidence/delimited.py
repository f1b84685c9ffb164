"""CSV and TSV, as loggers, dashboards and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import itemgetter

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence import names
from lrsched_cli.evidence.cells import BATCH, Cells
from lrsched_cli.evidence.records import LogOptions, Table

HEADER_LINES = 50
_NOT_A_TITLE = re.compile(r"[=:{]|^[\d.]+$|\d\.\d|\de[-+]\d")


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    if delimiter == " ":
        return list(map(str.split, lines))
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _titles(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in _split([line[:100_000].lstrip("# ")], delimiter)[0]]


def find_header(lines: Sequence[str], options: LogOptions) -> tuple[int, str] | None:
    """The header's line and its delimiter: the first line that names a step and a rate, or failing that one."""
    found: dict[int, tuple[int, str]] = {}
    for number, line in enumerate(lines):
        for delimiter in (max(",;\t|", key=line.count), " "):
            titles = _titles(line, delimiter)
            if len(titles) > 1 and not any(_NOT_A_TITLE.search(title.rpartition(" - ")[2]) for title in titles):
                has_step = any(names.step_rank(title) is not None or title == options.step_key for title in titles)
                has_rate = any(
                    names.is_rate(title) or title == options.lr_key or title.lower() == "value" for title in titles
                )
                # Words that only spaces part may be a sentence, so they must name both.
                score = 3 * (has_step and has_rate) if delimiter == " " else 2 * (has_step + has_rate)
                found.setdefault(score, (number, delimiter))
    return found[max(found)] if found and max(found) else None


def read_delimited(lines: Iterable[str], header_at: int, delimiter: str, name: str, options: LogOptions) -> Table:
    rest = islice(lines, header_at, None)
    header = _titles(next(rest), delimiter)
    titles = [
        title if title and header.index(title) == i else f"{title or 'column'}_{i + 1}"
        for i, title in enumerate(header)
    ]
    if [title.lower() for title in header[:3]] == ["wall time", "step", "value"] and not options.lr_key:
        titles[2] = "lr (Value)"  # a TensorBoard download does not name its scalar
    columns = {
        index: Cells(dots_group=delimiter == ";" and names.is_count(title, options))
        for index, title in enumerate(titles)
        if names.is_wanted(title, options)
    }
    number, cut_row = header_at + 2, None
    while batch := list(islice(rest, BATCH)):
        try:
            rows = _split(batch, delimiter)
        except csv.Error as error:
            raise LrschedError(f"{name}: not valid CSV after line {number}: {error}.") from None
        if not batch[-1].endswith("\n") and rows:
            # A running job may have written only part of its last line.
            cut_row = number + len(rows) - 1 if len(rows[-1]) - 1 in columns else None
            rows = rows[:-1] if len(rows[-1]) < len(header) else rows
        if set(map(len, rows)) != {len(header)} or header in rows:
            rows = [_mended(row, header, f"{name}: line {line}") for line, row in enumerate(rows, number)]
        for index, cells in columns.items():
            cells.add(range(number, number + len(rows)), list(map(itemgetter(index), rows)))
        number += len(rows)
    kept = {titles[index]: cells.column() for index, cells in columns.items()}
    return Table("TSV" if delimiter == "\t" else "CSV", kept, titles, cut_row=cut_row)


def _mended(row: list[str], header: list[str], where: str) -> list[str]:
    """A row at the header's width. A repeated header, or a remark on a line of its own, becomes empty."""
    if len(row) > len(header) and any(cell.strip() for cell in row[len(header) :]):
        raise LrschedError(
            f"{where} has {len(row)} cells and the header {len(header)}. "
            "If the numbers have decimal commas, save the file with semicolons or quotes."
        )
    if row == header or (len(row) == 1 and row[0].lstrip().startswith("#")):
        row = []
    return row + [""] * (len(header) - len(row))
