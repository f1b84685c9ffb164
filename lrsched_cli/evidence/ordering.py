"""Put a log's rows in step order, and tell apart the optimizers that share its lines."""

import numpy as np

from lrsched_cli.evidence.records import Array

MAX_STEP = 10**15


def is_shuffled(steps: Array) -> bool:
    """Whether the rows were sorted by some other column, rather than written in turn."""
    moves = np.diff(steps)
    return bool(np.count_nonzero(moves < 0) > max(1.0, 0.3 * np.count_nonzero(moves)))


def standing_rows(steps: Array) -> Array:
    """The rows that count, in step order. A resume writes its steps again, and supersedes what came from there on."""
    if is_shuffled(steps):
        order = steps.argsort(kind="stable")
        return order.compress(np.diff(steps[order], append=MAX_STEP) > 0)
    later = np.minimum.accumulate(np.append(steps, MAX_STEP)[::-1])[::-1][1:]
    return np.flatnonzero(steps < later)


def setbacks(steps: Array) -> list[tuple[int, int]]:
    """Where the step goes back: from what, to what."""
    rows = [] if is_shuffled(steps) else np.flatnonzero(np.diff(steps) < 0).tolist()
    return [(int(steps[row]), int(steps[row + 1])) for row in rows]


def turns(steps: Array, rates: Array) -> int:
    """How many optimizers print in turn, each a line for the same step with a rate of its own."""
    count = int((steps == steps[0]).cumprod().sum())
    whole = len(steps) // count * count
    is_regular = not np.ptp(steps[:whole].reshape(-1, count), axis=1).any()
    return count if is_regular and np.ptp(rates[:whole].reshape(-1, count), axis=1).any() else 1
