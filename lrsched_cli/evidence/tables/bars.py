"""Which draws of a tqdm bar say which update their rate belongs to.

A bar is drawn when its postfix is set, and again when its count moves on. Only the first new postfix at a count is
that count's own: `for x in bar` brings the count up to date at most ten times a second.
"""

from collections.abc import Sequence
from typing import Generic, TypeVar

Row = TypeVar("Row")


class Bar(Generic[Row]):
    def __init__(self, *, is_announced: bool) -> None:
        self.is_announced = is_announced  # by a line with its epoch
        self.laps = 0  # earlier bars that ran to their end
        self._count = -1
        self._has_moved = self._is_full = False
        self._shown = ""
        self._epoch: str | None = None
        self._news = 0  # postfixes at this count
        self._waiting: Row | None = None

    def move(self, count: int, total: int) -> Sequence[tuple[Row, bool]]:
        """Take a draw's count. This settles the row of the count before, and whether that count was current.

        A bar without a total has 0 for it, and ends where its count goes back.
        """
        self._has_moved = count != self._count
        if not self._has_moved:
            return ()
        total = total or (self._count + 1 if count < self._count else count + 1)
        gone = (total if count < self._count else count) - self._count
        settled = () if self._waiting is None else ((self._waiting, gone <= self._news),)
        # A bar that is wiped when done may never be drawn full.
        self.laps += count < self._count and self._count * 2 > total and count * 2 < total
        self._count, self._news, self._waiting = count, 0, None
        self._is_full = count >= total
        return settled

    def enter(self, epoch: str | None) -> None:
        """Take a draw's epoch. A notebook keeps only the last draw of each bar, so the count never moves."""
        if epoch != self._epoch and self._is_full:
            self._news = 0
        self._epoch = epoch

    def show(self, text: str, row: Row) -> Sequence[tuple[Row, bool]]:
        """Take the part of the same draw that holds the rate."""
        if text == self._shown:
            return ()
        self._shown = text
        self._news += 1
        if self._news > 1:
            return ()
        if self._has_moved or self._is_full:
            return ((row, True),)
        self._waiting = row
        return ()
