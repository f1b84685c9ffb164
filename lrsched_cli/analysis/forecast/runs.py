"""A finished run, and the points of its loss that are fit to be fitted."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrsched_cli.analysis.forecast.history import History
from lrsched_cli.core.segments import Floats

_MOST_POINTS = 256
_MOST_SCREENED = 16 * _MOST_POINTS  # a longer log is averaged first, so that looking for spikes stays cheap
_WINDOW = 15
_LEAST_SPIKE, _SPIKE_NOISES = 0.005, 4
_DEVIATIONS_PER_MEDIAN = 1.4826  # a normal noise's standard deviation over its median size


class Run(NamedTuple):
    name: str
    history: History
    loss_key: str
    updates: Floats  # done when each loss was measured
    losses: Floats
    rates_from: str  # for people
    batch: int | None = None  # if its plan or its log says
    notes: tuple[str, ...] = ()


class Points(NamedTuple):
    updates: Floats
    losses: Floats
    noise: float  # of one point, relative


def median(values: Floats) -> float:
    """np.median would import numpy.ma, which costs start-up time."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def noise_of(losses: Floats) -> float:
    """The relative noise of one loss. Second differences remove the trend, and have six times its variance."""
    return _DEVIATIONS_PER_MEDIAN * median(np.abs(np.diff(np.log(losses), 2))) / math.sqrt(6)


def cleaned(run: Run, start: int) -> Points:
    """The losses from an update on, without spikes, and averaged down."""
    is_late = run.updates >= start
    updates, losses = (_averaged(each[is_late], _MOST_SCREENED) for each in (run.updates, run.losses))
    noise = noise_of(losses)
    usual = np.sort(sliding_window_view(np.pad(losses, _WINDOW // 2, mode="edge"), _WINDOW))[:, _WINDOW // 2]
    is_calm = losses <= usual * (1 + max(_LEAST_SPIKE, _SPIKE_NOISES * noise))
    updates, losses = (_averaged(each[is_calm], _MOST_POINTS) for each in (updates, losses))
    return Points(updates.round(), losses, noise * math.sqrt(len(losses) / np.count_nonzero(is_calm)))


def _averaged(values: Floats, most: int) -> Floats:
    if len(values) <= most:
        return values
    edges = np.linspace(0, len(values), most + 1).astype(np.int64)
    means: Floats = np.add.reduceat(values, edges[:-1]) / np.diff(edges)
    return means
