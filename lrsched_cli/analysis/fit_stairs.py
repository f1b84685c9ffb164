"""Read a step decay off a log's flat levels."""

import math
from typing import Any

import numpy as np

from lrsched_cli.analysis.fit_models import Rows
from lrsched_cli.analysis.rounding import roundest


def stairs(rows: Rows, start: float | None) -> tuple[dict[str, Any], float] | None:
    """Spec values and the largest error, if the rows fall from their first rate by one factor at a time.

    `start` is where the decay starts, if known. A drop is placed only as well as the rows around it allow,
    so `drop_ranges` gives the updates between which each must lie.
    """
    rates, tolerance = rows.rates, rows.tolerance
    edges = np.flatnonzero(np.abs(np.diff(rates)) > np.minimum(tolerance[1:], rates[1:] * 1e-6)) + 1
    # Levels must be wider than single rows, and drops far larger than rounding.
    if (
        not len(edges)
        or len(edges) > len(rates) / 2
        or rates.min() < 0
        or rates[edges[0]] > rates[0] - 4 * tolerance[0]
    ):
        return None
    peak, second = float(rates[0]), float(rates[edges[0]])
    if (np.diff(rates) > tolerance[1:]).any() or second <= 0:
        return None
    margin = (tolerance[0] * second / peak + tolerance[edges[0]]) / peak
    low, high = second / peak - margin, second / peak + margin
    floor = None
    for level, edge in enumerate(edges[1:], 2):
        lower, upper = (
            max(0.0, (rates[edge] + side * tolerance[edge]) / (peak - side * tolerance[0])) ** (1 / level)
            for side in (-1, 1)
        )
        if max(low, lower) <= min(high, upper):
            low, high = max(low, lower), min(high, upper)
        elif edge == edges[-1] and lower > high:
            floor = float(rates[edge])  # the last drop was cut short
        else:
            return None
    gamma = roundest(low, high)
    before, after = rows.updates[edges - 1], rows.updates[edges]
    values: dict[str, Any] = {"gamma": gamma, "floor": floor, "milestones": None, "every": None}
    if start is not None and len(edges) > 1:
        counts = np.arange(1, len(edges) + 1)
        shortest = math.floor(((before - start) / counts).max()) + 1
        if floor is None and peak * gamma ** len(edges) > 2 * tolerance[-1]:
            shortest = max(shortest, math.floor((rows.updates[-1] - start) / (len(edges) + 1)) + 1)
        longest = math.floor(((after - start) / counts).min())
        if shortest <= longest:
            values["every"] = int(roundest(shortest, longest, whole=True))
            values["every_range"] = [shortest, longest]
    if values["every"] is None:
        values["drop_ranges"] = [[int(a) + 1, int(b)] for a, b in zip(before, after, strict=True)]
        values["milestones"] = [int(roundest(a, b, whole=True)) for a, b in values["drop_ranges"]]
    levels = np.maximum(peak * gamma ** edges.searchsorted(np.arange(len(rates)), side="right"), floor or 0)
    return values, float(np.abs(levels - rates).max())
