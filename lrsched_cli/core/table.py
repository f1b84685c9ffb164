"""Rates that follow no formula, kept as data."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

_Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
_Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]

_HASHED_ROWS = 64


class Table:
    """One rate for each tick of a clock. It cannot be changed, and equals any table of the same rates.

    >>> Table([0.3, 0.1]).at(np.array([0.0, 0.5, 1, 7])).tolist()
    [0.3, 0.3, 0.1, 0.1]
    """

    def __init__(self, rates: _Floats | list[float]) -> None:
        self.rates: _Floats = np.array(rates, dtype=np.float64)
        self.rates.flags.writeable = False

    def __len__(self) -> int:
        return len(self.rates)

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rates>"

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Table) and np.array_equal(self.rates, other.rates))

    def __hash__(self) -> int:
        return hash((len(self), *self.rates[:: len(self) // _HASHED_ROWS + 1].tolist()))

    def __reduce__(self) -> tuple[type["Table"], tuple[_Floats]]:
        return Table, (self.rates,)

    def at(self, ticks: _Floats) -> _Floats:
        """The rate in force at each tick. Outside the table, that of its nearer end."""
        return self.rates[np.clip(ticks, 0, len(self) - 1).astype(np.int64)]

    def striking_rows(self, first: int, stop: int, parts: int) -> _Ints:
        """In each of so many parts of a range: the rows of the lowest rate, the highest and the sharpest bend."""
        first, stop = max(first, 0), min(stop, len(self))
        if stop - first <= parts:
            return np.arange(first, stop)
        if (first, stop, parts) not in self._striking:
            size = -(-(stop - first) // parts)
            rows = [self._extremes(low, min(low + size, stop)) for low in range(first, stop, size)]
            self._striking[first, stop, parts] = np.ravel(rows)
        return self._striking[first, stop, parts]

    @cached_property
    def _striking(self) -> dict[tuple[int, int, int], _Ints]:
        return {}

    def _extremes(self, first: int, stop: int) -> tuple[int, int, int]:
        part, before = self.rates[first:stop], max(first - 1, 0)
        around = self.rates[before : stop + 1]
        bends = np.abs(around[2:] - 2 * around[1:-1] + around[:-2])
        sharpest = before + 1 + int(bends.argmax()) if bends.size else first
        return first + int(part.argmin()), first + int(part.argmax()), sharpest
