"""Sums over the updates of a run, in chunks and in bounded memory."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.sampling import corners, distinct, jumps
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats
from lrsched_cli.memory import CHUNK

_TERM_BY_TERM = 1 << 22  # a run up to this long is quick to sum in full
_EDGE = 1 << 14  # updates at each end of a smooth stretch
_MAX_JUMPS = 4096  # with more in one segment, the stretches between them are too many to treat one by one
_BLOCK = 256
# Three points and weights that sum any polynomial of degree 5 over _BLOCK consecutive integers exactly.
_REACH = math.sqrt((3 * _BLOCK**2 - 7) / 20)
_OUTER = _BLOCK * (_BLOCK**2 - 1) / 24 / _REACH**2
_MIDDLE = (_BLOCK - 1) / 2
_RULE = [(_MIDDLE - _REACH, _OUTER), (_MIDDLE, _BLOCK - 2 * _OUTER), (_MIDDLE + _REACH, _OUTER)]


class Totals(NamedTuple):
    """What a run's rates add up to."""

    area: float  # the sum of lr(t)
    weight_retained: float | None  # the product of 1 - lr(t) x weight decay


def totals(schedule: Schedule, stop: int | None = None) -> Totals:
    """Over the updates before `stop`, by default the whole run."""
    decay = schedule.weight_decay
    areas, logs, flips = [], [], 0.0
    with np.errstate(all="ignore"):
        for updates, weight in _terms(schedule, schedule.total if stop is None else stop):
            rates = schedule.lr(updates)
            areas.append(weight * float(rates.sum()))
            if decay:
                shrink = rates * -decay
                if shrink.min() < -1:  # an update that overshoots flips the weights' sign
                    flips += weight * np.count_nonzero(shrink < -1)
                    shrink = np.where(shrink < -1, -shrink - 2, shrink)
                logs.append(weight * float(np.log1p(shrink).sum()))
        retained = float(np.exp(sum(logs))) * (-1) ** round(flips)
    return Totals(math.fsum(areas) if np.isfinite(areas).all() else math.inf, None if decay is None else retained)


def _terms(schedule: Schedule, stop: int) -> Iterator[tuple[Floats, float]]:
    """Updates and a weight for them. A long smooth stretch is summed by Gauss's rule, block by block."""
    breaks, is_smooth = jumps(schedule, 0, stop, _MAX_JUMPS) if stop > _TERM_BY_TERM else (np.empty(0), False)
    if not is_smooth:
        yield from ((chunk, 1.0) for chunk in _chunks(0, stop, 1))
        return
    edges = distinct(np.minimum(np.concatenate([[0, stop], corners(schedule), breaks]), stop))
    for start, end in pairwise(edges.tolist()):
        # Curves bend sharply only near their ends, so those are summed term by term.
        blocks = max(0, (end - start - 2 * _EDGE) // _BLOCK)
        low, high = (start + _EDGE, start + _EDGE + blocks * _BLOCK) if blocks else (end, end)
        yield from ((chunk, 1.0) for chunk in _chunks(start, low, 1))
        for firsts in _chunks(low, high, _BLOCK):
            yield from ((firsts + offset, weight) for offset, weight in _RULE)
        yield from ((chunk, 1.0) for chunk in _chunks(high, end, 1))


def _chunks(start: int, stop: int, stride: int) -> Iterator[Floats]:
    for first in range(start, stop, CHUNK * stride):
        yield np.arange(first, min(first + CHUNK * stride, stop), stride, dtype=np.float64)
