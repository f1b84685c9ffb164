"""Curves whose clock ticks more or less often than the optimizer steps, put on the clock of updates."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrsched_cli.core.segments import Segment, in_force, tabulated

MAX_TICKS = 20_000_000  # of a run whose rates are worked out one by one
MAX_CYCLES = 10_000  # of a curve in which each has segments of its own


def from_microbatches(segments: Sequence[Segment], accumulation: int) -> list[Segment]:
    """A curve over microbatches, of which each update applies its last: number (t + 1) K - 1.

    >>> line = Segment(0, "decay", "linear", first=8.0, length=8)
    >>> from_microbatches([line], 4)[0].rates(np.array([0.0, 1])).tolist()
    [5.0, 1.0]
    """

    def update(microbatch: float) -> float:
        return (microbatch + 1) / accumulation - 1

    return [
        replace(each, start=max(update(each.start), 0), origin=update(each.origin), length=each.length / accumulation)
        for each in segments
    ]


def from_ticks(segments: Sequence[Segment], period: int, ticks: int) -> list[Segment]:
    """The first `ticks` positions of a curve, each of which lasts for `period` updates.

    >>> line = Segment(0, "decay", "linear", first=8.0, length=8)
    >>> from_ticks([line], 2, 3)[0].rates(np.arange(6.0)).tolist()
    [8.0, 8.0, 7.0, 7.0, 6.0, 6.0]
    """
    if period == 1:
        return list(segments)
    kept = in_force(segments)
    starts = [min(max(math.ceil(each.start), 0), ticks) for each in kept]
    stairs = []
    for each, start, stop in zip(kept, starts, [*starts[1:], ticks], strict=True):
        if start < stop and each.shape == "constant":
            stairs.append(replace(each, start=start * period))
        elif start < stop:
            rates = each.rates(np.arange(start, stop, dtype=np.float64))
            stairs.append(tabulated(start * period, np.repeat(rates, period), each.phase))
    return stairs
