"""The ends of a decay that lie outside a log.

Each whole length there has its own peak or floor. People write short rates, so where the rows are exact enough that a
short one is no accident, only those lengths remain. Of several, the two extremes stand for all.
"""

import math

import numpy as np

from lrsched_cli.analysis.fit.models import Model, Rows
from lrsched_cli.core.segments import Floats, Mask

_MOST_LENGTHS = 10**5  # bounds the work of trying each
_COINCIDENCE = 0.05  # the most short numbers that chance alone may be expected to give
_COINCIDENCE_AT_THE_END = 0.5  # likewise, where the end of the log agrees too
_LAST_INTERVALS = 2  # a log that ends with its run has its last row no further than this from the end
_LEAST_FLOOR = 1e-3  # as a share of the peak; a floor above 0 and below this is too rare to count


def with_round_peaks(model: Model, rows: Rows, interval: float) -> list[Model]:
    """The model with a warmup hidden before the first row, for those lengths of it that give a short peak."""
    first = float(rows.updates[0])
    is_hidden = not model.warmup_shape and "start" in model.free and model.start <= first + 1
    if not is_hidden or not 0 < first <= min(interval, _MOST_LENGTHS) or model.within != "point":
        return [model]
    starts = np.arange(1.0 if model.decay == "inverse_sqrt" else 0.0, first + 1)
    longest = model.held_at({"start": starts[0]}, rows)
    if not longest or not model.held_at({"start": first}, rows):
        return [model]
    peaks = longest.rates(starts)
    for digits in (1, 2, 3):
        is_short, chance = _short(peaks, 2 * peaks * rows.tolerance[0] / rows.rates[0], digits)
        # Peaks of two digits are too common to lose to one of one digit, unless that needs no warmup either.
        if chance < _COINCIDENCE and (is_short.any() if digits > 1 else is_short[0]):
            return [longest.with_values({"start": starts[i], "peak": peaks[i]}) for i in _extremes(is_short)]
    return [model]


def with_round_floors(model: Model, rows: Rows, interval: float) -> list[Model]:
    """A line for those ends whose floor is 0, short, or a short share of the peak, if the log stops just there."""
    if model.decay != "linear" or model.repeats or not {"end", "floor"} <= set(model.free):
        return [model]
    peak, last = model.values["peak"], float(rows.updates[-1]) - (model.overlap == "scales_then_lags")
    slope = (peak - model.values["floor"]) / (model.values["end"] - model.start)
    if slope <= 0 or model.values["end"] < last or not last < model.start + peak / slope < last + _MOST_LENGTHS:
        return [model]
    ends = np.arange(math.floor(last), round(model.start + peak / slope) + 1.0)
    floors = peak - slope * (ends - model.start)
    farthest = model.with_values({"floor": floors[-1]}).with_values({"end": ends[-1]}, fixed=True)
    width = farthest.uncertainty(rows)["floor"]
    is_zero, is_usual = np.abs(floors) <= width, floors >= _LEAST_FLOOR * peak
    for digits in (1, 2):
        is_short, chance = is_zero.copy(), 2 * width / slope
        for unit in (1, peak):
            is_short_so, more = _short(floors[is_usual] / unit, width / unit, digits)
            is_short[is_usual] |= is_short_so
            chance += more
        if is_short.any():
            break
    if (
        chance >= _COINCIDENCE_AT_THE_END
        or not is_short.any()
        or ends[is_short][-1] > last + _LAST_INTERVALS * interval
    ):
        return [model]
    chosen = [{"end": ends[i], "floor": 0 if is_zero[i] else floors[i]} for i in _extremes(is_short)]
    found = [model.with_values(values).held_at({"end": values["end"]}, rows) for values in chosen]
    return [each for each in found if each] if all(found) else [model]


def _short(rates: Floats, errors: Floats | float, digits: int) -> tuple[Mask, float]:
    """Which rates have no more than so many digits, and how many would by chance."""
    spacing = 10 ** (np.floor(np.log10(rates)) - digits + 1)
    return np.abs((rates / spacing).round() * spacing - rates) <= errors, float((2 * errors / spacing).sum())


def _extremes(chosen: Mask) -> list[int]:
    return list(dict.fromkeys(np.flatnonzero(chosen)[[0, -1]].tolist()))
