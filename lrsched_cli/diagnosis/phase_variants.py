"""A schedule of phases with one phase changed. Phase i is segment i, and the last segment is the hold after them."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Literal

from lrsched_cli.core.phases import Phase, last_rate
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, Unit

End = Literal["from", "to"]

SHORTEST = 1e-9  # a length of 0 would divide by zero
_UPDATE_DECIMALS = 6  # further ones are the noise of a conversion
_LOWEST = 1e-30  # an exponential has no end at 0


def is_whole(schedule: Schedule, index: int) -> bool:
    """Whether a phase has just its two rates and a shape, unlike a curve that a cooldown cut short."""
    segment, following = schedule.segments[index : index + 2]
    is_plain = segment.unit == following.unit and not (segment.period or segment.table or segment.times)
    is_empty = segment.start == following.start
    return is_plain and (segment.shape == "constant" or is_empty or math.isclose(segment.end, following.start))


def planned_update(schedule: Schedule, unit: Unit, position: float) -> float:
    """A position on the clock as a spec counts it: in updates, before any stretch."""
    if unit == "updates":
        return position
    return round(float(schedule.batches.updates_for(Fraction(position), unit)), _UPDATE_DECIMALS)


def planned_start(schedule: Schedule, index: int) -> float:
    segment = schedule.segments[index]
    return planned_update(schedule, segment.unit, segment.start)


def with_end(schedule: Schedule, index: int, followers: int, until: int) -> Schedule:
    """A phase ends at another update. So many of the next keep their lengths, and the one after them its end."""
    old = schedule.segments
    delay, starts = until - planned_start(schedule, index + 1), [each.start for each in old]
    for place in range(index + 1, index + followers + 2):
        unit, update = old[place].unit, planned_start(schedule, place) + delay
        starts[place] = update if unit == "updates" else float(schedule.batches.consumed(Fraction(update), unit))
    segments = list(old)
    for place in range(index, min(index + followers + 2, len(old))):
        segment = old[place].delayed(starts[place] - old[place].start)
        if place + 1 < len(old) and is_whole(schedule, place):
            segment = replace(segment, length=max(starts[place + 1] - segment.origin, SHORTEST))
        segments[place] = segment
    return replace(schedule, segments=tuple(segments))


def with_level(schedule: Schedule, index: int, end: End, level: float, *, carries: bool = True) -> Schedule:
    """A phase starts or ends at another rate. If that `carries`, phases that went on from the old one follow it."""
    segments = list(schedule.segments)
    for place in range(index, len(segments)):
        segment, is_own_end = segments[place], place == index and end == "to"
        first = segment.first if is_own_end else level
        is_held = segment.shape == "constant" and not is_own_end
        if place + 1 == len(segments):
            segments[place] = replace(segment, first=level)
            break
        last = level if is_own_end or is_held else last_rate(segment)
        segments[place] = _between(segment, segments[place + 1], first, last, segment.shape)
        goes_on = math.isclose(last_rate(segment), segments[place + 1].first)
        if not ((is_own_end or is_held) and carries and goes_on):
            break
    return replace(schedule, segments=tuple(segments))


def with_shape(schedule: Schedule, index: int, shape: str) -> Schedule:
    segments = list(schedule.segments)
    segment = replace(segments[index], parameter=1.0)
    segments[index] = _between(segment, segments[index + 1], segment.first, last_rate(segments[index]), shape)
    return replace(schedule, segments=tuple(segments))


def _between(segment: Segment, following: Segment, first: float, last: float, shape: str) -> Segment:
    if segment.shape == "constant":
        shape, origin, end = "linear", segment.start, following.start
    else:
        origin, end = segment.origin, segment.end
    if shape == "exponential":
        first, last = max(first, _LOWEST), max(last, _LOWEST)
    changed = Phase(0, first, last, shape, segment.parameter).segment(origin, end)
    return replace(changed, start=segment.start, unit=segment.unit)
