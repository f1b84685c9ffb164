"""CSV and TSV, as loggers, dashboards and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain, compress, islice

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence import names
from lrsched_cli.evidence.records import Column, LogOptions, Table

HEADER_LINES = 50
_BATCH = 20_000


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])]


def find_header(lines: Sequence[str], options: LogOptions) -> tuple[int, str] | None:
    """The header's line and its delimiter: the first line that names a step and a rate, or failing that one."""
    found: dict[int, tuple[int, str]] = {}
    for number, line in enumerate(lines):
        for delimiter in [*sorted(",;\t|", key=line.count, reverse=True)[:1], " "]:
            cells = _cells(line, delimiter)
            is_prose = any(re.search(r"[=:{]|^[\d.]+$|\d\.\d|\de[-+]\d", cell.rpartition(" - ")[2]) for cell in cells)
            if len(cells) > 1 and not is_prose:
                has_step = any(names.step_rank(cell) is not None or cell == options.step_key for cell in cells)
                has_rate = any(names.is_rate(cell) or cell.lower() in ("value", options.lr_key) for cell in cells)
                found.setdefault(
                    2 * (has_step + has_rate) - (delimiter == " ") * (3 - 2 * has_step * has_rate), (number, delimiter)
                )
    return found[max(found)] if found and max(found) > 1 else None


def read_delimited(lines: Iterable[str], header_at: int, delimiter: str, name: str, options: LogOptions) -> Table:
    rest = islice(lines, header_at, None)
    header = _cells(next(rest), delimiter)
    titles = [title if title not in header[:i] else f"{title} ({i + 1})" for i, title in enumerate(header)]
    if [title.lower() for title in header] == ["wall time", "step", "value"] and not options.lr_key:
        titles[2] = "lr (Value)"  # a TensorBoard download does not name its scalar
    wanted = {i: title for i, title in enumerate(titles) if names.is_wanted(title, options)}
    columns: dict[str, tuple[list[int], list[str]]] = {title: ([], []) for title in wanted.values()}
    number, cut_row = header_at + 2, None
    while batch := list(islice(rest, _BATCH)):
        try:
            rows = list(
                map(str.split, batch)
                if delimiter == " "
                else csv.reader(batch, delimiter=delimiter, skipinitialspace=True)
            )
        except csv.Error as error:
            raise LrschedError(f"{name}: not valid CSV after line {number}: {error}.") from None
        if not batch[-1].endswith("\n") and rows:
            # A running job may have written only part of its last line.
            cut_row = number + len(rows) - 1 if len(rows[-1]) - 1 in wanted else None
            rows = rows[:-1] if len(rows[-1]) < len(header) else rows
        rows = [
            row if len(row) == len(header) and row != header else _mended(row, header, name, number + i)
            for i, row in enumerate(rows)
        ]
        for index, title in wanted.items():
            cells = [row[index] for row in rows]
            columns[title][0].extend(compress(range(number, number + len(rows)), cells))
            columns[title][1].extend(filter(None, cells))
        number += len(rows)
    kept = {title: Column(*column) for title, column in columns.items()}
    return Table(
        "TSV" if delimiter == "\t" else "CSV",
        _without_footer(kept),
        titles,
        cut_row=cut_row,
        decimal_comma=delimiter == ";",
    )


def _mended(row: list[str], header: list[str], name: str, line: int) -> list[str]:
    """A row at the header's width. A repeated header, or a remark on a line of its own, becomes empty."""
    if any(cell.strip() for cell in row[len(header) :]):
        raise LrschedError(
            f"{name}: line {line} has {len(row)} cells and the header {len(header)}. "
            "If the numbers have decimal commas, save the file with semicolons or quotes."
        )
    if [cell.strip() for cell in row] == header or (len(row) == 1 and row[0].lstrip().startswith("#")):
        row = []
    return list(islice(chain(row, [""] * len(header)), len(header)))


def _without_footer(columns: dict[str, Column]) -> dict[str, Column]:
    """Drop closing rows such as "Total" or "Exported on ...", which have words in place of numbers."""
    footer = {
        row
        for rows, cells in columns.values()
        for row, cell in zip(rows[-5:], cells[-5:], strict=True)
        if re.match(r"\s*(?!nan|inf|n/?a\b|none|null)[a-z#]", cell, re.I)
    }
    last = max((row for rows, _ in columns.values() for row in rows[-6:] if row not in footer), default=0)
    ends = {title: len(rows) - sum(row > last for row in rows[-5:]) for title, (rows, _) in columns.items()}
    return {title: Column(rows[: ends[title]], cells[: ends[title]]) for title, (rows, cells) in columns.items()}
