"""A schedule with one value changed, whichever source it came from."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, in_force, rise
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.diagnosis.phase_variants import SHORTEST, with_level

Keeps = Literal["start", "length", "share"]


def with_peak(schedule: Schedule, peak: float) -> Schedule:
    """Another peak over the same floor."""
    return replace(_swapped(schedule, schedule.peak, peak, ("warmup", "stable", "decay")), peak=peak)


def with_floor(schedule: Schedule, floor: float) -> Schedule:
    if schedule.is_phased:
        return replace(with_level(schedule, len(schedule.segments) - 2, "to", floor), floor=floor)
    return replace(_swapped(schedule, schedule.floor, floor, ("decay", "floor")), floor=floor)


def scaled(schedule: Schedule, peak: float) -> Schedule:
    """Another peak, with every other rate in proportion."""
    factor = peak / schedule.peak
    segments = tuple(segment.scaled(factor) for segment in schedule.segments)
    return replace(schedule, segments=segments, peak=peak, floor=schedule.floor * factor)


def _scaled_phases(schedule: Schedule, peak: float, *, keeps_start: bool, keeps_floor: bool) -> Schedule:
    changed = scaled(schedule, peak)
    changed = with_level(changed, 0, "from", schedule.segments[0].first) if keeps_start else changed
    return with_floor(changed, schedule.floor) if keeps_floor else changed


def _swapped(schedule: Schedule, old: float, new: float, phases: tuple[str, ...]) -> Schedule:
    def swap(segment: Segment) -> Segment:
        if segment.table:  # it has no ends to move
            return segment
        first = new if segment.first == old else segment.first
        last = new if segment.last == old else segment.last
        return replace(segment, first=first, last=last)

    return replace(schedule, segments=tuple(swap(s) if s.phase in phases else s for s in schedule.segments))


def with_warmup(schedule: Schedule, warmup: int) -> Schedule:
    """Whatever starts where the warmup ends moves with it."""
    unit = schedule.segments[0].unit
    old, new = schedule.warmup_end, schedule.position(unit, warmup)
    tick, delta = max(1, schedule.position(unit, 1)), new - old

    def moved(segment: Segment) -> Segment:
        if segment.phase == "warmup" and segment.start <= old:
            return replace(segment, length=max(segment.length + delta, SHORTEST))
        # Frameworks put their boundaries up to one update to either side of W.
        start = segment.start + delta if abs(segment.start - old) <= tick else segment.start
        segment = replace(segment, start=max(start, new))
        if abs(segment.origin - old) > tick:
            return segment
        origin, length = segment.origin + delta, segment.length
        if segment.shape in SPANS or segment.table:
            length = max(length - delta, tick)
        elif segment.shape == "inverse_sqrt" and segment.origin == length:
            origin = length = max(new, tick)
        return replace(segment, origin=origin, length=length)

    ramp = [] if old else [replace(rise(new, 0.0, schedule.peak), unit=unit)]
    return replace(schedule, segments=in_force([*ramp, *map(moved, schedule.segments)]), warmup_end=new)


def with_total(schedule: Schedule, total: int, keeps: Keeps = "start") -> Schedule:
    """The last decay ends as much later as the run does, and `keeps` its start, its length or its share of the run."""
    span = schedule.last_span
    if span is None:
        return replace(schedule, total=total)
    old_end, new_end = (schedule.position(span.unit, end) for end in (schedule.total, total))
    growth = new_end - old_end
    delay = {"start": 0.0, "length": growth, "share": span.origin * growth / max(old_end, 1)}[keeps]
    if keeps == "share":
        delay = math.ceil(span.origin + delay - 1e-9) - span.origin  # a share is rounded up to a whole update
    changed = replace(span.delayed(delay), length=max(span.length + growth - delay, SHORTEST))
    if delay:
        changed = replace(changed, start=max(changed.start, schedule.warmup_end))
    index = schedule.segments.index(span)
    later = [replace(each, start=max(each.start + growth, changed.start)) for each in schedule.segments[index + 1 :]]
    return replace(schedule, segments=in_force([*schedule.segments[:index], changed, *later]), total=total)


def with_decay(schedule: Schedule, decay: str) -> Schedule:
    """The same warmup, and then a constant rate or a span of this shape down to the floor at the total."""
    unit, start = schedule.segments[0].unit, schedule.warmup_end
    warmup = [segment for segment in schedule.segments if segment.phase == "warmup"]
    if decay == "constant":
        rest = [Segment(start, "stable", "constant", first=schedule.peak, unit=unit)]
    else:
        end = max(schedule.position(unit, schedule.total), start + SHORTEST)
        floor = schedule.floor if schedule.floor < schedule.peak else 0.0
        rest = [
            Segment(
                start, "decay", decay, first=schedule.peak, last=floor, origin=start, length=end - start, unit=unit
            ),
            Segment(end, "floor", "constant", first=floor, unit=unit),
        ]
    return replace(schedule, segments=in_force([*warmup, *rest]), decay=decay)


def past_the_end(schedule: Schedule) -> list[Schedule]:
    """The schedule, and the one that goes on past T as real schedulers do: a cosine climbs, and stairs keep falling."""
    span = schedule.last_span
    if span is None:
        return [schedule, replace(schedule, holds_end=False)] if schedule.holds_end else [schedule]
    if span.shape != "cosine":
        return [schedule]
    kept = schedule.segments[: schedule.segments.index(span) + 1]
    return [schedule, replace(schedule, segments=kept, holds_end=False)]


def ways_to_move_the_peak(schedule: Schedule) -> list[Callable[[Schedule, float], Schedule]]:
    """The floor moves with it if it is a share, and stays if it is a rate. So does the rate at which phases start."""
    if schedule.is_phased:
        starts = (False, True) if 0 < schedule.segments[0].first < schedule.peak else (False,)
        floors = (False, True) if 0 < schedule.floor < schedule.peak else (False,)
        return [partial(_scaled_phases, keeps_start=start, keeps_floor=floor) for start in starts for floor in floors]
    return [scaled, with_peak] if 0 < schedule.floor < schedule.peak and not schedule.has_table else [scaled]
