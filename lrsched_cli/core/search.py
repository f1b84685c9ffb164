"""Search a range of updates for the first that meets a condition, or for the one at which a measure is largest.

A range of up to two million updates is visited in full, and so is any that holds a table.
A longer one is cut at every corner and jump of the curves, and the pieces, which are smooth, are visited at both ends
and searched in between.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.sampling import corners, distinct, first_where, grid, jumps
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints, Mask
from lrsched_cli.memory import CHUNK

EVERY_UPDATE = 1 << 21
_MAX_JUMPS = 1 << 20  # in one segment
_POINTS = 1 << 16  # shared among the pieces
_LEAST_POINTS = 6  # in one piece
_NEAR_ENDS = 2 ** np.arange(1, 30)  # curves bend sharply only near a corner, so points crowd there
_MAX_SUMMITS = 1 << 15


class Range(NamedTuple):
    """The updates from `start` to `stop`, both included."""

    start: int
    stop: int
    # The updates between two others at which a piece begins. Only a long range asks for them.
    breaks: Callable[[int, int], Ints]
    has_table: bool = False

    def first(self, holds: Callable[[Ints], Mask]) -> int | None:
        """The first update at which a condition holds."""
        if self.stop < self.start:
            return None
        # Any update at which it holds shortens the range, and most curves that differ do so nearly everywhere.
        known = first_where(holds, grid(self.start, self.stop, _LEAST_POINTS))
        rest = self if known is None else self._replace(stop=known)
        for updates in _overlapping_chunks(rest._visits()):
            if (found := first_where(holds, updates)) is not None:
                return found
        return known

    def largest(self, measure: Callable[[Ints], Floats]) -> int:
        """The first update at which a measure is largest."""
        updates = self._visits()
        values = np.concatenate([measure(updates[at : at + CHUNK]) for at in range(0, len(updates), CHUNK)])
        if len(updates) <= self.stop - self.start:
            best = updates[np.argmax(values)]
            updates = distinct(np.append(_climbed(measure, *_around_summits(updates, values)), best))
            values = measure(updates)
        return int(updates[np.argmax(values)])

    def _visits(self) -> Ints:
        start, stop = self.start, self.stop
        if stop - start < EVERY_UPDATE or self.has_table:
            return np.arange(start, stop + 1)
        edges = distinct(np.clip(np.append(self.breaks(start, stop), [start, stop + 1]), start, stop + 1))
        firsts, lasts = edges[:-1], edges[1:] - 1
        shares = np.linspace(0, 1, max(_LEAST_POINTS, _POINTS // len(firsts)))
        updates = (firsts[:, None] + np.round((lasts - firsts)[:, None] * shares).astype(np.int64)).ravel()
        return updates[np.diff(updates, prepend=start - 1) > 0]


def breaks_of(schedule: Schedule, start: int, stop: int) -> Ints:
    """Every corner and jump. Of too many jumps, an even spread and all the first ones after each corner."""
    bends = corners(schedule)
    found, is_complete = jumps(schedule, start, stop, _MAX_JUMPS)
    near = np.add.outer(bends, np.concatenate([-_NEAR_ENDS, [0], _NEAR_ENDS])).ravel()
    if is_complete:
        return np.concatenate([near, found])
    # So many jumps lie close together, and visiting the updates after a corner takes in thousands of them.
    dense = np.add.outer(bends, np.arange(EVERY_UPDATE // len(bends))).ravel()
    return np.concatenate([near, found, dense])


def shared_range(a: Schedule, b: Schedule, start: int = 0, stop: int | None = None) -> Range:
    """A range over two schedules, by default of the updates that both apply."""
    stop = min(a.total, b.total) - 1 if stop is None else stop

    def breaks(low: int, high: int) -> Ints:
        return np.concatenate([breaks_of(a, low, high), breaks_of(b, low, high)])

    return Range(start, stop, breaks, a.has_table or b.has_table)


def _overlapping_chunks(updates: Ints) -> Iterator[Ints]:
    """Each begins with the last of the one before, so that no gap between two visits is lost."""
    return (updates[max(at - 1, 0) : at + CHUNK] for at in range(0, len(updates), CHUNK))


def _around_summits(updates: Ints, values: Floats) -> tuple[Ints, Ints]:
    """The gaps on either side of the highest local maxima, where an update that was not visited may be higher."""
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    summits = np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))
    if len(summits) > _MAX_SUMMITS:
        summits = summits[np.argpartition(values[summits], -_MAX_SUMMITS)[-_MAX_SUMMITS:]]
    before, at, after = (updates[np.clip(summits + side, 0, len(updates) - 1)] for side in (-1, 0, 1))
    return np.concatenate([before, at]), np.concatenate([at, after])


def _climbed(measure: Callable[[Ints], Floats], lows: Ints, highs: Ints) -> Ints:
    """The updates at the top of each gap, by ternary search in all of them at once."""
    while (third := (highs - lows) // 3).any():
        left, right = lows + third, highs - third
        rises = measure(left) < measure(right)
        lows, highs = np.where(rises, left, lows), np.where(rises, highs, right)
    return np.concatenate([lows, (lows + highs) // 2, highs])
