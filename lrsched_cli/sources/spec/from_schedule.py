"""Find the spec that gives exactly a framework's rates, if there is one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product
from typing import Any

from lrsched_cli.core.batches import Exact
from lrsched_cli.core.difference import same_rates
from lrsched_cli.core.phases import PHASE_SHAPES, Phase, last_rate
from lrsched_cli.core.plan import DECAY_KEYS, WARMUP_SHAPES, Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment

_MAX_MILESTONES = 100


def plan_of(schedule: Schedule) -> Plan | None:
    """Read candidate plans off the segments, and return the first whose rates are the same."""
    if schedule.has_table or any(segment.times for segment in schedule.segments):
        return None
    if schedule.is_phased:
        plans = (replace(base, phases=tuple(_phases(schedule))) for base in _bases(schedule))
        return next((plan for plan in plans if same_rates(plan.schedule(), schedule)), None)
    for base, warmup, decay in product(_bases(schedule), _warmups(schedule), _decays(schedule)):
        plan: Plan = replace(base, **warmup, **decay)
        start, end = plan.decay_span
        is_in_order = 0 <= plan.warmup <= start <= end <= plan.total
        never_climbs = 0 <= plan.floor <= plan.peak and (plan.gamma or 1) <= 1
        if is_in_order and never_climbs and same_rates(plan.schedule(), schedule):
            return replace(
                plan,
                decay_start=None if start == plan.warmup else start,
                decay_end=None if end == plan.total else end,
            )
    return None


def _bases(schedule: Schedule) -> Iterator[Plan]:
    """Plans with all but the warmup and the decay. A batch that varies leaves the clock to be found."""
    clock = schedule.clock
    plan = Plan(
        peak=schedule.peak,
        total=_exact(clock.planned_total) if clock.stretches else schedule.total,
        batches=replace(schedule.batches, stated_epoch=None),
        total_changes=tuple((at, _exact(total)) for at, total in clock.stretches),
        weight_decay=schedule.weight_decay,
    )
    if schedule.indexed_by == "epochs":
        yield replace(plan, indexed_by="epochs", batches=schedule.batches)
        return
    if schedule.batches.varies:
        yield replace(plan, indexed_by="examples")
    yield plan


def _exact(number: float) -> Exact:
    """The number that a float stands for, without the noise in its last digits."""
    return _whole_if_possible(Fraction(f"{number:.15g}"))


def _whole_if_possible(number: Exact) -> Exact:
    return int(number) if number.denominator == 1 else number


def _updates(schedule: Schedule, segment: Segment, position: float) -> Exact:
    amount = _exact(position)
    if segment.unit == "updates":
        return amount
    return _whole_if_possible(schedule.batches.updates_for(amount, segment.unit))


def _phases(schedule: Schedule) -> Iterator[Phase]:
    for segment, following in pairwise(schedule.segments):
        shape = segment.shape if segment.shape in PHASE_SHAPES else "linear"
        power = segment.parameter if shape == "polynomial" else 1.0
        last = last_rate(segment)
        shape = shape if last else shape.replace("exponential", "linear")
        yield Phase(_updates(schedule, following, following.start), segment.first, last, shape, power)


def _warmups(schedule: Schedule) -> Iterator[dict[str, Any]]:
    segment = next((segment for segment in schedule.segments if segment.mirrored), None)
    if segment is None:
        yield {}
    elif segment.shape in WARMUP_SHAPES:
        end, first = _updates(schedule, segment, segment.end), schedule.lr(0)
        if first:
            ahead = _updates(schedule, segment, segment.end + 1) if segment.unit == "epochs" else end + 1
            yield {"warmup": ahead, "update_zero": "increment", "warmup_shape": segment.shape}
        yield {"warmup": end, "update_zero": first or "zero", "warmup_shape": segment.shape}


def _decays(schedule: Schedule) -> Iterator[dict[str, Any]]:
    falling = [segment for segment in schedule.segments if segment.phase == "decay"]
    if not falling:
        yield {"decay": "constant"}
        return
    segment = falling[0]
    start = _updates(schedule, segment, segment.origin)
    common: dict[str, Any] = {"floor": segment.last, "decay_start": start}
    if segment.shape == "constant":
        milestones = tuple(_updates(schedule, stair, stair.start) for stair in falling)
        for floor in (0.0, falling[-1].first):
            yield {"decay": "step", "gamma": segment.first / schedule.peak, "milestones": milestones, "floor": floor}
    elif segment.shape in ("staircase", "exponential"):
        every = _updates(schedule, segment, segment.length)
        decay = "step" if segment.shape == "staircase" else "exponential"
        yield {**common, "decay": decay, "gamma": segment.parameter, "every": every}
        # Stairs that count from before the warmup's end can only be listed.
        drops = math.ceil((schedule.total - start) / every)
        if decay == "step" and drops <= _MAX_MILESTONES:
            milestones = tuple(start + drop * every for drop in range(1, drops))
            yield {"decay": decay, "floor": segment.last, "gamma": segment.parameter, "milestones": milestones}
    elif segment.shape == "inverse_sqrt":
        yield {**common, "decay": "inverse_sqrt"}
    elif segment.shape in DECAY_KEYS:
        end = _updates(schedule, segment, segment.end)
        power = segment.parameter if segment.shape == "polynomial" else 1.0
        common |= {"decay": segment.shape, "power": power}
        yield {**common, "decay_end": end, "cycles": int(segment.cycles or 1)}
        if segment.cycles:
            yield {**common, "cycles": max(1, round((schedule.total - start) / (end - start)))}
