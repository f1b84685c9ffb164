"""A log in pieces: cut its bytes into whole lines, join the pieces' tables, and thin out a long one."""

import codecs
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from lrsched_cli.evidence.ordering import sample
from lrsched_cli.evidence.records import Array
from lrsched_cli.evidence.tables.precision import telling_forms
from lrsched_cli.evidence.tables.table import MAX_FOOTER_ROWS, Column, Table

_NEIGHBOURS = 16  # steps kept on each side of one that matters
_MOST_SETBACKS = 64


class LineCutter:
    """Universal newlines also split at the carriage returns of progress bars."""

    def __init__(self) -> None:
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), True)
        self._unfinished: list[str] = []

    def passage(self, block: bytes, *, is_last: bool = False) -> str:
        """The lines that this block completes, as one text."""
        text = self._decoder.decode(block, is_last)
        end = len(text) if is_last else text.rfind("\n") + 1
        if not end and not is_last:
            self._unfinished.append(text)
            return ""
        whole, self._unfinished = "".join([*self._unfinished, text[:end]]), [text[end:]]
        return whole

    def passages(self, blocks: Iterable[bytes]) -> Iterator[str]:
        yield from map(self.passage, blocks)
        yield self.passage(b"", is_last=True)

    @property
    def unfinished(self) -> str:
        return "".join(self._unfinished)


def lines_of(passage: str, most: int = -1) -> list[str]:
    r"""Its lines, or the first few, with their ends. Unlike `splitlines`, it leaves form feeds and the like alone.

    >>> lines_of("a\nb\nc"), lines_of("a\nb\nc", 1)
    (['a\n', 'b\n', 'c'], ['a\n'])
    """
    *whole, rest = passage.split("\n", most)
    return [f"{line}\n" for line in whole] + ([rest] if rest and len(whole) != most else [])


def joined(earlier: Table, later: Table) -> Table:
    columns = dict(earlier.columns)
    if later.repeats_from is not None:
        columns = {key: column.only(column.rows < later.repeats_from) for key, column in columns.items()}
    for key, column in later.columns.items():
        columns[key] = _continued(columns[key], column) if key in columns else column
    return replace(later, columns=columns, titles=list(dict.fromkeys([*earlier.titles, *later.titles])))


def _continued(earlier: Column, later: Column) -> Column:
    return later._replace(
        rows=np.concatenate([earlier.rows, later.rows]),
        values=np.concatenate([earlier.values, later.values]),
        own_digits=np.concatenate([earlier.own_digits, later.own_digits]),
        forms=telling_forms([*earlier.forms, *later.forms]),
        words=[*earlier.words, *later.words][: MAX_FOOTER_ROWS + 1],
        nans=[*earlier.nans, *later.nans],
        is_abbreviated=earlier.is_abbreviated or later.is_abbreviated,
    )


def steps_to_keep(rated: Array, written: Array, marked: Sequence[int]) -> Array:
    """A sample of the steps that have a rate, with those around each setback of `written` and each marked step."""
    setbacks = np.flatnonzero(np.diff(written) < 0)[-_MOST_SETBACKS:]
    places = rated.searchsorted([*written[setbacks], *written[setbacks + 1], *marked])
    near = np.clip(places[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1), 0, len(rated) - 1)
    kept: Array = rated[np.union1d(sample(rated), near)]
    return kept


def with_rows(table: Table, rows: Array) -> Table:
    """The table without its other rows. A column with only a few values, such as a stated total, stays whole."""

    def thinned(column: Column) -> Column:
        column = column._replace(nans=np.intersect1d(column.nans, rows).astype(np.int64).tolist())
        return column.only(np.isin(column.rows, rows)) if len(column.rows) > _NEIGHBOURS else column

    return replace(table, columns={key: thinned(column) for key, column in table.columns.items()})
