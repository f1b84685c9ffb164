"""Hypotheses in which the scheduler is at the right place on a curve with another total, warmup, peak or floor."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from lrsched_cli.analysis import edits
from lrsched_cli.analysis.case import Case, Explanation
from lrsched_cli.core.batches import ceil_div
from lrsched_cli.core.rounding import roundest, significant_digits
from lrsched_cli.core.schedule import MAX_TOTAL, Schedule
from lrsched_cli.core.segments import Ints

Edit = Callable[[Any], Schedule]
_RATE_STEPS = 10**10  # a rate is solved to this many parts of the peak


def total_mismatch(case: Case) -> Iterator[Explanation]:
    schedule, stated = case.schedule, case.evidence.total
    if schedule.last_span is None:
        return
    has_plateau = schedule.last_span.origin > schedule.warmup_end + 1
    for slide in (False, True) if has_plateau else (False,):
        edit = partial(edits.with_total, schedule, slide=slide)
        if stated and stated != schedule.total:
            yield from _explain(case, edit(stated), "total_mismatch", 1.3, total_updates=stated)
        for total in _solve_length(case, edit, schedule.warmup + 1):
            cost = 3.1 if stated == schedule.total else 2.4
            yield from _explain(case, edit(total), "total_mismatch", cost, total_updates=total)


def warmup_mismatch(case: Case) -> Iterator[Explanation]:
    edit = partial(edits.with_warmup, case.schedule)
    for warmup in _solve_length(case, edit, 0):
        yield from _explain(case, edit(warmup), "warmup_mismatch", 2.5, warmup_updates=warmup)


def both_lengths(case: Case) -> Iterator[Explanation]:
    """A warmup given as a share moves with the total."""
    schedule = case.schedule
    if not schedule.warmup or schedule.last_span is None or case.size < 3:
        return

    def edit(total: int, less: int = 0) -> Schedule:
        warmup = max(0, ceil_div(schedule.warmup * total, schedule.total) - less)
        return edits.with_warmup(edits.with_total(schedule, total), warmup)

    # The share behind W is known only to within one update, so the new W may be a little shorter.
    for less in range(3):
        for total in _solve_length(case, partial(edit, less=less), 1):
            changed = edit(total, less)
            facts = {"factor": total / schedule.total, "warmup_updates": changed.warmup, "total_updates": total}
            yield from _explain(
                case, changed, "stretched" if total > schedule.total else "total_mismatch", 3.05, **facts
            )
            return


def peak_mismatch(case: Case) -> Iterator[Explanation]:
    schedule, stated = case.schedule, case.evidence.peak
    for change in (edits.scaled, edits.with_peak) if 0 < schedule.floor < schedule.peak else (edits.scaled,):
        edit = partial(change, schedule)
        options = [(stated, 1.25)] if stated else []
        for peak, cost in options + [(peak, 2.35) for peak in _solve_rate(case, edit, 10**4 * _RATE_STEPS) if peak]:
            facts = {"peak": peak, "factor": float(f"{peak / schedule.peak:.12g}")}
            yield from _explain(case, edit(peak), "peak_mismatch", cost, **facts)


def floor_mismatch(case: Case) -> Iterator[Explanation]:
    if case.schedule.floor < case.schedule.peak:
        edit = partial(edits.with_floor, case.schedule)
        for floor in _solve_rate(case, edit, _RATE_STEPS):
            # Under linear decay a longer total gives the same numbers; the rounder value is the likelier.
            cost = 2.38 if significant_digits(floor) <= 1 else 2.55
            yield from _explain(case, edit(floor), "floor_mismatch", cost, floor=float(floor))


def _explain(case: Case, changed: Schedule, cause: str, cost: float, **facts: Any) -> Iterator[Explanation]:
    for curve in edits.past_the_end(changed):
        yield from case.explain(curve.lr, cause, cost, **facts)


def _solve_length(case: Case, edit: Edit, shortest: int) -> Iterator[int]:
    """A longer length lowers the rates of the warmup and raises those after it, so bisection finds it."""
    rows = case.sample
    rates, tolerance = case.rates[rows], case.tolerance[rows]
    top = int((rates + 2 * tolerance >= rates.max()).argmax())
    # Past its end a cosine may climb again, which the search must not see.
    climbs = np.flatnonzero(np.diff(rates[top:]) > 2 * (tolerance[top:-1] + tolerance[top + 1 :]))
    is_cyclic = case.schedule.last_span is not None and case.schedule.last_span.cycles
    rows = rows[: top + max(1, climbs[0])] if len(climbs) and not is_cyclic else rows
    # The highest rate may lie on either side of the peak.
    for rising in (top, top + 1):

        def is_too_short(length: int, rising: int = rising) -> bool:
            changed = edit(length)
            updates, excess = case.updates[rows], changed.lr(case.updates[rows]) - case.rates[rows]
            is_past, margin = updates >= changed.warmup, case.tolerance[rows]
            too_high = (is_past | (excess > margin))[:rising] & ((excess > margin) | (excess < -margin))[:rising]
            return bool(too_high.any() or (is_past & (excess < -margin))[rising:].any())

        if span := _feasible(case, edit, is_too_short, range(shortest, 4 * MAX_TOTAL), rows):
            yield from dict.fromkeys([int(roundest(*span, whole=True)), sum(span) // 2])
            return


def _solve_rate(case: Case, edit: Edit, steps: int) -> Iterator[float]:
    rows, unit = case.sample, case.schedule.peak / _RATE_STEPS

    def at(step: int) -> Schedule:
        return edit(step * unit)

    def is_too_low(step: int) -> bool:
        return bool((at(step).lr(case.updates[rows]) < case.rates[rows] - case.tolerance[rows]).any())

    if span := _feasible(case, at, is_too_low, range(steps), rows):
        rate = roundest(span[0] * unit, span[1] * unit)
        if len(rows) > 2:
            yield from (rate, sum(span) / 2 * unit)
        elif significant_digits(rate) <= 3:  # any one rate can be solved for, so only a round answer is telling
            yield rate


def _feasible(
    case: Case, edit: Edit, is_too_low: Callable[[int], bool], values: range, rows: Ints
) -> tuple[int, int] | None:
    """The lowest and highest of the values that fit the rows."""

    def fits(value: int) -> bool:
        return bool(case.agrees(edit(value).lr(case.updates[rows]), rows).all())

    values = values[bisect_left(values, True, key=lambda value: not is_too_low(value)) :]
    if not values or not fits(values[0]):
        return None
    return values[0], values[bisect_left(values, True, key=lambda value: not fits(value)) - 1]
