"""Find the length or the rate with which a changed schedule gives the observed rates, by bisection."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from lrsched_cli.core.rounding import TYPED_RATE_DIGITS, roundest, significant_digits
from lrsched_cli.core.schedule import MAX_TOTAL, Schedule
from lrsched_cli.core.segments import Ints
from lrsched_cli.diagnosis.search import Search

Variant = Callable[[Any], Schedule]

_RATE_STEPS = 10**10  # a rate is solved to this many parts of the peak


def solve_length(search: Search, variant: Variant, shortest: int) -> Iterator[int]:
    """A longer length lowers the rates of the warmup and raises those after it."""
    rows, top = _rows_before_any_climb(search)
    updates, rates, tolerance = search.updates[rows], search.rates[rows], search.tolerance[rows]

    def is_too_short(rising: int, length: int) -> bool:
        """Given that the first `rising` rows lie in the warmup."""
        changed = variant(length)
        excess, is_past_warmup = changed.lr(updates) - rates, updates >= changed.warmup
        is_higher, has_decayed = excess > tolerance, is_past_warmup & (excess < -tolerance)
        return bool(is_higher[:rising].any() or has_decayed.any())

    # The highest rate may lie on either side of the peak, and in a coarse log many rows look as high.
    highest = int(rates.argmax())
    for rising in dict.fromkeys((top, top + 1, highest + 1, len(rows))):
        if span := _feasible(search, variant, partial(is_too_short, rising), range(shortest, 4 * MAX_TOTAL), rows):
            yield from dict.fromkeys([int(roundest(*span, whole=True)), sum(span) // 2, *span])
            return


def _rows_before_any_climb(search: Search) -> tuple[Ints, int]:
    """Past its end a cosine may climb again, which a bisection must not see. Also the first highest row's place."""
    rows, span = search.sample, search.schedule.last_span
    rates, tolerance = search.rates[rows], search.tolerance[rows]
    has_fallen = np.logical_or.accumulate(rates + 2 * tolerance < np.maximum.accumulate(rates))
    fallen = np.where(has_fallen, rates, np.inf)
    climbs = np.flatnonzero(has_fallen & (rates - 2 * tolerance > np.minimum.accumulate(fallen)))
    count = len(rows)
    if len(climbs) and not (span and span.cycles):
        count = int(fallen[: climbs[0]].argmin())  # the lowest row may lie on either side of the end
    return rows[:count], int((rates + 2 * tolerance >= rates[:count].max()).argmax())


def solve_rate(search: Search, variant: Variant, most_peaks: int) -> Iterator[float]:
    """A higher rate, of up to so many times the peak, lowers none."""
    rows, unit = search.sample, search.schedule.peak / _RATE_STEPS

    def at(step: int) -> Schedule:
        return variant(step * unit)

    def is_too_low(step: int) -> bool:
        return bool((search.rates[rows] - at(step).lr(search.updates[rows]) > search.tolerance[rows]).any())

    if span := _feasible(search, at, is_too_low, range(most_peaks * _RATE_STEPS), rows):
        rate = roundest(span[0] * unit, span[1] * unit)
        if len(rows) > 2:
            yield from (rate, sum(span) / 2 * unit)
        elif significant_digits(rate) <= TYPED_RATE_DIGITS:  # any one rate can be solved for, so only a round one tells
            yield rate


def _feasible(
    search: Search, variant: Variant, is_too_low: Callable[[int], bool], values: range, rows: Ints
) -> tuple[int, int] | None:
    """The lowest and highest of the values that fit the rows."""

    def fits(value: int) -> bool:
        return bool(search.agrees(variant(value).lr(search.updates[rows]), rows).all())

    values = values[bisect_left(values, True, key=lambda value: not is_too_low(value)) :]
    if not values or not fits(values[0]):
        return None
    return values[0], values[bisect_left(values, True, key=lambda value: not fits(value)) - 1]
