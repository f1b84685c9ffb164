"""Find the cells of even lines among their bytes, so that the cells of unused columns never become strings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.evidence.records import Array

_NEWLINE = ord("\n")


class Grid(NamedTuple):
    data: bytes
    ends: Array  # of each cell, by row and column: where its delimiter or newline is
    delimiter: str

    @property
    def height(self) -> int:
        return len(self.ends)

    def only(self, columns: Sequence[int]) -> str:
        """The cells of some columns, row after row, with the delimiter between all of them."""
        is_wanted = np.zeros(self.ends.shape, bool)
        is_wanted[:, columns] = True
        lengths = np.diff(self.ends.ravel(), prepend=-1)
        kept = np.frombuffer(self.data, np.uint8)[is_wanted.repeat(lengths)]
        return kept[:-1].tobytes().decode().replace("\n", self.delimiter)

    def column(self, index: int) -> Sequence[str]:
        return _Column(self, index)


class _Column(Sequence[str]):
    """Only a sample is ever looked at, so a cell is cut out when it is asked for."""

    def __init__(self, grid: Grid, index: int) -> None:
        self._data, self._ends = grid.data, grid.ends[:, index]
        self._before = grid.ends[:, index - 1] if index else np.append(-1, grid.ends[:-1, -1])

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, row: Any) -> Any:
        return self._data[self._before.item(row) + 1 : self._ends.item(row)].decode()


def even_grid(passage: str, delimiter: str, width: int) -> Grid | None:
    """None unless the lines are whole, have no quotes, and all have `width` cells."""
    if delimiter == " " or '"' in passage or not passage.endswith("\n"):
        return None
    data = passage.encode()
    raw = np.frombuffer(data, np.uint8)
    is_newline = raw == _NEWLINE
    ends = np.flatnonzero(is_newline | (raw == ord(delimiter)))
    is_even = len(ends) == width * np.count_nonzero(is_newline) and is_newline[ends[width - 1 :: width]].all()
    return Grid(data, ends.reshape(-1, width), delimiter) if is_even else None
