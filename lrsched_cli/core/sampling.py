"""Look at a whole schedule at a cost that does not grow with its length."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints, Mask

_POINTS = 4096
_ZOOM = 256  # the points of each finer look between two landmarks
_SPREAD_PHASES = 16  # the first phases get points of their own, however short they are
_PHASE_POINTS = 64
_FAR = 2.0**62  # past any run, yet within int64


def distinct(values: np.ndarray[Any, Any]) -> Ints:
    """Sorted whole numbers without repeats. np.unique would import numpy.ma, which costs start-up time."""
    ordered = np.sort(values.astype(np.int64), axis=None)
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) > 0]


def grid(start: int, stop: int, points: int) -> Ints:
    """Up to `points` evenly spread updates from `start` to `stop`, both included."""
    return np.linspace(start, stop, max(0, min(points, stop - start + 1))).round().astype(np.int64)


def corners(schedule: Schedule) -> Ints:
    """The updates at which a segment, a batch or a length takes over."""
    stretches = [stretch.at for stretch in schedule.clock.stretches]
    starts = np.ceil(np.minimum(schedule.starts, _FAR))
    return distinct(np.concatenate([starts, schedule.batches.starts, stretches, [schedule.total]]))


def jumps(schedule: Schedule, start: int, stop: int, limit: int) -> tuple[Ints, bool]:
    """The updates in a range at which a stair drops or a cycle or an epoch starts, and whether that is all.

    A segment with more than `limit` gives an evenly spread choice. A table may jump anywhere, and gives none.
    """
    found: list[Any] = [np.empty(0)]
    complete = True
    bounds = np.clip([*schedule.starts, stop], start, stop).tolist()
    for segment, low, high in zip(schedule.segments, bounds, bounds[1:], strict=False):
        if low == high:
            continue
        if segment.unit == "epochs":
            first, last = map(int, schedule.batches.whole_epochs(np.array([low, high])))
            complete = complete and last - first < limit
            found.append(schedule.batches.epoch_starts(grid(first, last, limit).astype(np.float64)))
            continue
        complete = complete and not segment.table
        for part in (segment, *segment.times):
            if period := part.period:
                first, last = (int((schedule.position(part.unit, t) - part.origin) // period) for t in (low, high))
                complete = complete and last - first < limit
                found.append(schedule.clock.updates_at(part.unit, part.origin + grid(first, last, limit) * period))
    updates = distinct(np.ceil(np.concatenate(found)))
    return updates[(updates >= start) & (updates <= stop)], complete


def landmarks(schedule: Schedule, start: int = 0, stop: int | None = None, points: int = _POINTS) -> Ints:
    """Updates that show the whole curve: both sides of every corner and jump, and a spread within each phase."""
    stop = schedule.total if stop is None else stop
    if stop - start < points:
        return np.arange(start, stop + 1)
    edges = np.concatenate([corners(schedule), jumps(schedule, start, stop, points // 4)[0], [start, stop]])
    edges = np.concatenate([edges, *_striking_updates(schedule, start, stop, points // 4)])
    firsts = [first for first, _ in schedule.phases[:_SPREAD_PHASES]]
    phases = [grid(first, last, _PHASE_POINTS) for first, last in pairwise(firsts)]
    updates = distinct(np.concatenate([edges - 1, edges, edges + 1, grid(start, stop, points), *phases]))
    return updates[(updates >= start) & (updates <= stop)]


def _striking_updates(schedule: Schedule, start: int, stop: int, parts: int) -> Iterator[Floats]:
    """The extremes and sharpest bends within each table."""
    for segment in schedule.segments:
        if segment.table:
            first, last = (int(schedule.position(segment.unit, update) - segment.origin) for update in (start, stop))
            rows = segment.table.striking_rows(first, last + 1, parts)
            yield np.ceil(schedule.clock.updates_at(segment.unit, rows.astype(np.float64) + segment.origin))


def first_where(holds: Callable[[Ints], Mask], updates: Ints) -> int | None:
    """The first update at which a condition holds, found among `updates` and refined between them."""
    while True:
        hits = np.flatnonzero(holds(updates))
        if not hits.size:
            return None
        low, high = int(updates[max(hits[0] - 1, 0)]), int(updates[hits[0]])
        if high - low <= 1:
            return high
        updates = grid(low, high, _ZOOM)


def largest(measure: Callable[[Ints], Floats], updates: Ints) -> int:
    """The first update at which a measure is largest, found among `updates` and refined between them."""
    while True:
        best = int(np.argmax(measure(updates)))
        low, middle, high = (int(updates[i]) for i in np.clip([best - 1, best, best + 1], 0, len(updates) - 1))
        if middle - low <= 1 and high - middle <= 1:
            return middle
        updates = np.concatenate([grid(low, middle, _ZOOM)[:-1], grid(middle, high, _ZOOM)])


def highest(schedule: Schedule) -> int:
    """The first update that applies the highest rate."""
    return largest(schedule.lr, landmarks(schedule, 0, schedule.total - 1))
