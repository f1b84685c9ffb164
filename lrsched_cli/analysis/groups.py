"""The verdict of each optimizer and parameter group, of which the worst counts."""

from typing import NamedTuple

import numpy as np

from lrsched_cli.core.rounding import roundest
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.engine import Verdict
from lrsched_cli.diagnosis.observations import Observations, slack
from lrsched_cli.diagnosis.variants import ways_to_move_the_peak


class GroupVerdict(NamedTuple):
    name: str
    verdict: Verdict | None  # None if the evidence does not say what the group's rate should be
    ratio: float | None = 1.0  # its peak over the plan's, where that is known


def fixed_ratio(schedule: Schedule, observed: Observations) -> float | None:
    """The peak, as a multiple of the plan's, with which the plan gives these rates. None if there is none above 0."""
    planned = schedule.lr(observed.updates)
    tolerance = observed.tolerance + slack(float(np.abs(observed.rates).max()), float32=True)
    for with_peak in ways_to_move_the_peak(schedule):
        # Every rate is linear in the peak, so each row allows an interval of ratios.
        slopes = with_peak(schedule, 2 * schedule.peak).lr(observed.updates) - planned
        excess, moves = observed.rates - planned, slopes > 0
        if not moves.any() or (np.abs(excess) > tolerance)[~moves].any():
            continue
        low = 1 + float(((excess - tolerance)[moves] / slopes[moves]).max())
        high = 1 + float(((excess + tolerance)[moves] / slopes[moves]).min())
        if 0 < low <= high:
            return float(roundest(low, high))
    return None
