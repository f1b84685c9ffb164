"""Read a step decay off a log's flat levels."""

import math
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.analysis.fit.models import Rows
from lrsched_cli.analysis.fit.pinning import within
from lrsched_cli.analysis.fit.result import Fit, Known, determined
from lrsched_cli.analysis.fit.search import Search
from lrsched_cli.analysis.fit.smooth import smooth
from lrsched_cli.core.rounding import roundest
from lrsched_cli.core.segments import Ints
from lrsched_cli.evidence.records import Convention

_LEAST_DROP = 1e-6  # as a share of the rate: more than float32's noise, so it counts even within the tolerance
_FIRST_LOOK = 20_000  # rows
_FEW_DROPS = 5  # more faint drops than this, at most rows, are a smooth decay
_FEW_ROWS = 2  # a warmup of no more rows than this need not show a shape
_MOST_LEVELS, _LEVEL_ROWS = 20, 2  # for drops that no factor ties together
_SAME_FACTOR = 0.02  # as a share of it
_CLEAR_DROP = 4  # in tolerances; a smaller first drop may be a smooth decay, printed coarsely


class Stairs(NamedTuple):
    fit: Fit
    is_clear: bool  # the levels are too wide and too far apart for a smooth decay to give them


def stairs(search: Search, convention: Convention, known: Known) -> Stairs | None:
    """A drop is placed only as well as the rows around it allow, so the extras give the range of each."""
    all_rows, (top, last_top, _) = search.rows, search.outline
    rows = all_rows.take(slice(top, None))
    if not _has_levels(rows.take(slice(last_top - top, last_top - top + _FIRST_LOOK))):
        return None
    edges = _edges(rows)
    if not 0 < len(edges) <= len(rows.rates) - 2:  # some levels must be wider than single rows
        return None
    factors = _factors(rows, edges)
    is_steep = 0 < rows.rates[edges[0]] < rows.rates[0] - _CLEAR_DROP * rows.tolerance[0]
    if factors is None or (not is_steep and len(edges) > max(len(rows.rates) / 2, _FEW_DROPS)):
        return None
    ramp = smooth({convention: Search(all_rows.take(slice(last_top + 1)))}, Known(warmup=known.warmup))
    low, high, floor = factors
    gamma, peaks = roundest(low, high), (rows.rates[0] - rows.tolerance[0], rows.rates[0] + rows.tolerance[0])
    if top > _FEW_ROWS and not ramp.fits:
        return None
    peak = float(roundest(*peaks))
    drops, extras = _drops(rows, edges, ramp.values.get("warmup", 0), gamma, floor)
    fitted = np.maximum(peak * gamma ** _level_of_each(rows, edges), floor or 0)
    values = ramp.values | drops | {"decay": "step", "floor": floor, "gamma": within("gamma", gamma, low, high)}
    # A single row at the top may be part of the warmup, unless the drops' spacing shows it to be the first level.
    opens_stairs = top == 0 and len(edges) > _FEW_DROPS and rows.updates[0] < np.diff(rows.updates[edges]).min()
    is_level = top < last_top or rows.updates[0] == 0 or opens_stairs
    # Or unless, after a row of the warmup, it falls by the very factor of the next drop.
    falls_alike = top > 0 and len(edges) - (floor is not None) > 1 and high - low < _SAME_FACTOR * gamma
    values["peak"] = within("peak", peak, *peaks) if is_level or falls_alike else None
    if not is_level or "peak" not in determined(values):
        values["warmup"] = values.get("warmup") if top == 0 else None
    notes: tuple[str, ...] = () if all(drops.values()) else ("The rows only bracket the drops.",)
    residual = float(np.abs(fitted - rows.rates).max() / peak)
    are_steep = _are_steep(rows, edges)
    is_clear = bool(is_steep and are_steep and (np.diff(edges, prepend=0, append=len(rows.rates)) > 1).sum() > 1)
    if not is_steep:
        values, extras = {key: values.get(key) for key in ("peak", "warmup")}, {}
        notes = ("The drops are too near the rounding to tell steps from a smooth decay.",)
    return Stairs(Fit(True, residual, determined(values), ramp.extras | extras, notes, convention), is_clear)


def levels(search: Search, convention: Convention) -> Fit | None:
    """Drops by unequal factors, as in 1e-3, 5e-4, 1e-4. No level may be one row, or pass for a curve's rounding."""
    top, last_top, _ = search.outline
    rows = search.rows.take(slice(top, None))
    edges = _edges(rows)
    if (
        not 1 < len(edges) <= _MOST_LEVELS
        or not _are_steep(rows, edges)
        or np.diff(edges, prepend=0).min() < _LEVEL_ROWS
    ):
        return None
    ramp = smooth({convention: search.part(slice(last_top + 1))}, Known())
    if top > _FEW_ROWS and not ramp.fits:
        return None
    peaks = rows.rates[0] - rows.tolerance[0], rows.rates[0] + rows.tolerance[0]
    values = {"decay": "step", "peak": within("peak", roundest(*peaks), *peaks), "warmup": ramp.values.get("warmup")}
    heights = rows.rates[[0, *edges]]
    extras = {"levels": heights.tolist(), "drop_ranges": _ranges(rows, edges)}
    residual = float(np.abs(heights[_level_of_each(rows, edges)] - rows.rates).max() / heights[0])
    habit = "the rate drops by unequal factors"
    return Fit(True, residual, determined(values), extras, (f"{habit.capitalize()}.",), convention, beyond_spec=habit)


def _level_of_each(rows: Rows, edges: Ints) -> Ints:
    return edges.searchsorted(np.arange(len(rows.rates)), side="right")


def _are_steep(rows: Rows, edges: Ints) -> bool:
    return bool((rows.rates[edges] < rows.rates[edges - 1] - _CLEAR_DROP * rows.tolerance[edges - 1]).all())


def _ranges(rows: Rows, edges: Ints) -> list[list[int]]:
    """The first and the last update at which each drop may be."""
    return [[int(rows.updates[edge - 1]) + 1, int(rows.updates[edge])] for edge in edges]


def _edges(rows: Rows) -> Ints:
    """The first row of each later level."""
    least = np.minimum(rows.tolerance[1:], rows.rates[1:] * _LEAST_DROP)
    return np.flatnonzero(np.abs(np.diff(rows.rates)) > least) + 1


def _has_levels(falling: Rows) -> bool:
    """Whether the first rows after the top could be stairs, which saves looking at all those of a long log."""
    if len(falling.rates) < _FIRST_LOOK:
        return True
    edges = _edges(falling)
    return len(edges) < _FIRST_LOOK / 2 and (len(edges) == 0 or _factors(falling, edges) is not None)


def _factors(rows: Rows, edges: Ints) -> tuple[float, float, float | None] | None:
    """The range of the one factor by which each level falls, and the floor if that cut the last drop short."""
    rates, tolerance = rows.rates, rows.tolerance
    if not 0 <= rates[edges[0]] < rates[0] or rates[0] <= tolerance[0] or (np.diff(rates) > tolerance[1:]).any():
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
    return (low, high, floor) if high > 0 else None


def _drops(
    rows: Rows, edges: Ints, start: float, gamma: float, floor: float | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """`every` if one period places all the drops, else `milestones`; and the ranges that the rows allow."""
    before, after, counts = rows.updates[edges - 1], rows.updates[edges], np.arange(1, len(edges) + 1)
    shortest, longest = math.floor(((before - start) / counts).max()) + 1, math.floor(((after - start) / counts).min())
    if floor is None and rows.rates[-1] * (1 - gamma) > 2 * rows.tolerance[-1]:  # one more drop would have shown
        shortest = max(shortest, math.floor((rows.updates[-1] - start) / (len(edges) + 1)) + 1)
    if len(edges) > 1 and shortest <= longest:
        return {"every": _placed(shortest, longest)}, {"every_range": [shortest, longest]}
    ranges = _ranges(rows, edges)
    milestones = [_placed(low, high) for low, high in ranges]
    return {"milestones": None if None in milestones else milestones}, {"drop_ranges": ranges}


def _placed(low: int, high: int) -> float | None:
    return within("milestone", roundest(low, high, whole=True), low, high)
