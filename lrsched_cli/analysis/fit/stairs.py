"""Read a step decay off a log's flat levels."""

import math
from typing import Any

import numpy as np

from lrsched_cli.analysis.fit.models import Rows
from lrsched_cli.analysis.fit.result import Fit, Known, determined
from lrsched_cli.analysis.fit.search import outline
from lrsched_cli.analysis.fit.smooth import smooth
from lrsched_cli.core.rounding import roundest
from lrsched_cli.core.segments import Ints

_LEAST_DROP = 1e-6  # as a share of the rate: more than float32's noise, so it counts even within the tolerance
_CLEAR_DROP = 4  # in tolerances; a smaller first drop may be a smooth decay, printed coarsely


def stairs(all_rows: Rows, known: Known) -> Fit | None:
    """A drop is placed only as well as the rows around it allow, so the extras give the range of each."""
    top, last_top, _ = outline(all_rows)
    rows = all_rows.take(slice(top, None))
    edges = (
        np.flatnonzero(np.abs(np.diff(rows.rates)) > np.minimum(rows.tolerance[1:], rows.rates[1:] * _LEAST_DROP)) + 1
    )
    if len(edges) == 0 or len(edges) > edges[-1] / 2:  # levels must be wider than single rows
        return None
    levels = _levels(rows, edges)
    if levels is None:
        return None
    ramp = smooth(all_rows.take(slice(last_top + 1)), Known(warmup=known.warmup))
    if top > 0 and not ramp.fits:
        return None
    peak = roundest(rows.rates[0] - rows.tolerance[0], rows.rates[0] + rows.tolerance[0])
    gamma, floor = levels
    drops, extras = _drops(rows, edges, ramp.values.get("warmup", 0), gamma, floor)
    fitted = np.maximum(peak * gamma ** edges.searchsorted(np.arange(len(rows.rates)), side="right"), floor or 0)
    values = ramp.values | {"decay": "step", "peak": float(peak), "floor": floor, "gamma": gamma} | drops
    is_bracketed = any(low < high for low, high in extras.get("drop_ranges") or [extras["every_range"]])
    notes = ("The rows only bracket the drops; the values shown are the roundest that fit.",) if is_bracketed else ()
    return Fit(True, float(np.abs(fitted - rows.rates).max() / peak), determined(values), ramp.extras | extras, notes)


def _levels(rows: Rows, edges: Ints) -> tuple[float, float | None] | None:
    """The one factor by which each level falls, and the floor if that cut the last drop short."""
    rates, tolerance = rows.rates, rows.tolerance
    if not 0 < rates[edges[0]] < rates[0] - _CLEAR_DROP * tolerance[0] or (np.diff(rates) > tolerance[1:]).any():
        return None
    low, high, floor = 0.0, 1.0, None
    for level, edge in enumerate(edges.tolist(), 1):
        lower, upper = (
            max(0.0, float((rates[edge] + side * tolerance[edge]) / (rates[0] - side * tolerance[0]))) ** (1 / level)
            for side in (-1, 1)
        )
        if max(low, lower) <= min(high, upper):
            low, high = max(low, lower), min(high, upper)
        elif edge == edges[-1] and lower > high:
            floor = float(rates[edge])
        else:
            return None
    return roundest(low, high), floor


def _drops(
    rows: Rows, edges: Ints, start: float, gamma: float, floor: float | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """`every` if one period places all the drops, else `milestones`; and the ranges that the rows allow."""
    before, after, counts = rows.updates[edges - 1], rows.updates[edges], np.arange(1, len(edges) + 1)
    shortest, longest = math.floor(((before - start) / counts).max()) + 1, math.floor(((after - start) / counts).min())
    if floor is None and rows.rates[-1] * (1 - gamma) > 2 * rows.tolerance[-1]:  # one more drop would have shown
        shortest = max(shortest, math.floor((rows.updates[-1] - start) / (len(edges) + 1)) + 1)
    if len(edges) > 1 and shortest <= longest:
        return {"every": roundest(shortest, longest, whole=True)}, {"every_range": [shortest, longest]}
    ranges = [[int(low) + 1, int(high)] for low, high in zip(before, after, strict=True)]
    return {"milestones": [roundest(low, high, whole=True) for low, high in ranges]}, {"drop_ranges": ranges}
