"""Put a log's rows in step order, and tell apart the optimizers that share its lines."""

from typing import NamedTuple

import numpy as np

from lrsched_cli.evidence.records import ALL, Array, Picked

MAX_STEP = 10**15
# A sample has the first and the latest rows in full, since a fault's onset is judged by its neighbours.
_AT_EACH_END, _BETWEEN = 256, 2048
_MOST_TURNS = 64
_SHUFFLED_SHARE = 0.3  # of all moves of the step; resumes make far fewer go back


class Setback(NamedTuple):
    """A row at which the step goes back."""

    row: int
    from_step: int
    to_step: int


def _rises(steps: Array) -> bool:
    return bool((steps[1:] > steps[:-1]).all())


def is_shuffled(steps: Array) -> bool:
    """Whether the rows were sorted by some other column, rather than written in turn."""
    moves = np.diff(steps)
    backward = np.count_nonzero(moves < 0)
    return bool(backward > 1 and backward > _SHUFFLED_SHARE * np.count_nonzero(moves))


def standing_rows(steps: Array) -> Picked:
    """The rows that count, in step order. A resume writes its steps again, and supersedes what came from there on."""
    if _rises(steps):
        return ALL
    if is_shuffled(steps):
        order = steps.argsort(kind="stable")
        return order.compress(np.diff(steps[order], append=MAX_STEP) > 0)
    lowest_later = np.minimum.accumulate(np.append(steps, MAX_STEP)[::-1])[::-1][1:]
    return np.flatnonzero(steps < lowest_later)


def setbacks(steps: Array) -> list[Setback]:
    rows = np.flatnonzero(steps[1:] < steps[:-1]).tolist()
    if rows and is_shuffled(steps):
        return []
    return [Setback(row + 1, int(steps[row]), int(steps[row + 1])) for row in rows]


def last_start_over(steps: Array) -> int | None:
    """The last row at which the step goes back to its first value."""
    return next((setback.row for setback in setbacks(steps)[::-1] if setback.to_step <= steps[0]), None)


def first_copies(steps: Array, rates: Array) -> Array | None:
    """Where every node prints each row, and some lag behind: one row for each step. Otherwise None."""
    if np.count_nonzero(steps[1:] < steps[:-1]) < 2 or -2 * np.diff(steps).min() > np.ptp(steps):
        return None
    _, firsts, which, counts = np.unique(steps, return_index=True, return_inverse=True, return_counts=True)
    are_copies = np.median(counts) > 1 and np.array_equal(rates, rates[firsts][which])
    return firsts if are_copies else None


def turns(steps: Array, rates: Array) -> int:
    """How many optimizers or groups write in turn, each a row for the same step with a rate of its own."""
    count = int((steps[: _MOST_TURNS + 1] == steps[0]).cumprod().sum())
    if count == 1 or count > _MOST_TURNS:
        return 1
    whole = len(steps) // count * count
    is_regular = not np.ptp(steps[:whole].reshape(-1, count), axis=1).any()
    return count if is_regular and np.ptp(rates[:whole].reshape(-1, count), axis=1).any() else 1


def usual_gap(steps: Array) -> int:
    """The median distance between successive steps that rise; 0 if there are none."""
    gaps = np.diff(steps)
    gaps = gaps[gaps > 0]
    return int(np.sort(gaps)[len(gaps) // 2]) if len(gaps) else 0


def sample(steps: Array) -> Array:
    """The rows to keep of a long run's rising steps: its two ends in full, and an even spread between."""
    size = len(steps)
    if size <= 2 * (_AT_EACH_END + _BETWEEN):
        return np.arange(size)
    # Even in steps, not in rows, or each thinning would leave less of the run's early part.
    is_kept = np.zeros(size, dtype=bool)
    is_kept[np.searchsorted(steps, np.linspace(steps[0], steps[-1], _BETWEEN))] = True
    is_kept[:_AT_EACH_END] = is_kept[-_AT_EACH_END:] = True
    return np.flatnonzero(is_kept)


def positions(wanted: Array, among: Array) -> tuple[Picked, Picked]:
    """Which of `wanted` occur in `among`, and where."""
    if not len(among):
        return among, among
    if not _rises(among):
        order = among.argsort(kind="stable")
        found, places = _search(wanted, among[order])
        return found, order[places]
    return (ALL, ALL) if np.array_equal(wanted, among) else _search(wanted, among)


def _search(wanted: Array, in_order: Array) -> tuple[Array, Array]:
    places = np.minimum(in_order.searchsorted(wanted), len(in_order) - 1)
    found = np.flatnonzero(in_order[places] == wanted)
    return found, places[found]


def shared(wanted: Array, among: Array) -> Array:
    """Those of `wanted` that occur in `among`."""
    return wanted[positions(wanted, among)[0]]
