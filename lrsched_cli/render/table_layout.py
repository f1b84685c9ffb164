"""Columns of text, as format strings, so that a long table costs one call for each row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

GAP = "  "  # before each column


class Column(NamedTuple):
    """How one column is shown."""

    title: str
    cell: int  # which item of a row it shows
    number_format: str = ""
    is_left: bool = False


class Layout(NamedTuple):
    """A table's measurements."""

    header: str
    row: str  # a format string, which takes a row's items
    widths: list[int]

    @property
    def width(self) -> int:
        """Of a whole row."""
        return sum(len(GAP) + width for width in self.widths)


def lay_out(columns: Iterable[Column], rows: Sequence[Sequence[Any]]) -> Layout:
    """Make each column as wide as its title and its cells in `rows`.

    >>> layout = lay_out([Column("phase", 1, is_left=True), Column("t", 0, ",")], [(1500, "end")])
    >>> layout.header, layout.row.format(1500, "end")
    ('  phase      t', '  end    1,500')
    """
    header, row_format, widths = "", "", []
    for column in columns:
        cells = [format(row[column.cell], column.number_format) for row in rows]
        width = max(map(len, [column.title, *cells]))
        alignment = f"<{width}" if column.is_left else f">{width}"
        header += f"{GAP}{column.title:{alignment}}"
        row_format += GAP + "{" + f"{column.cell}:{alignment}{column.number_format}" + "}"
        widths.append(width)
    return Layout(header.rstrip(), row_format, widths)


def blocks(names: Column, others: Sequence[Column], rows: Sequence[Sequence[Any]], width: int) -> Iterator[Layout]:
    """Tables that each start with `names`, and have as many of the other columns as fit the width, or one."""
    block = [names]
    for column in others:
        if len(block) > 1 and lay_out([*block, column], rows).width > width:
            yield lay_out(block, rows)
            block = [names]
        block.append(column)
    yield lay_out(block, rows)
