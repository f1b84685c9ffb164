"""The stored form of a schedule and of a `Scheduler`: plain data that JSON can hold.

Users keep these states, so a renamed or reinterpreted field needs a new `FORMAT_VERSION` and a migration here.
"""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.clock import Clock, Stretch
from lrsched_cli.core.schedule import MAX_TOTAL, Schedule
from lrsched_cli.core.segments import FACTORS, SPANS, Segment
from lrsched_cli.errors import LrschedError

FORMAT_VERSION = 1


def to_state(schedule: Schedule, updates_done: int, group_ratios: list[float]) -> dict[str, Any]:
    return {
        "format": "lrsched",
        "format_version": FORMAT_VERSION,
        "updates_done": updates_done,
        "group_ratios": list(group_ratios),
        "schedule": _plain(schedule),
    }


def from_state(state: Mapping[str, Any]) -> tuple[Schedule, int, list[float]]:
    """The schedule, the updates done and the ratios between parameter groups."""
    if not isinstance(state, Mapping) or state.get("format") != "lrsched":
        raise LrschedError("this state was not saved by lrsched's Scheduler.state_dict()")
    version = state.get("format_version")
    if version != FORMAT_VERSION:
        raise LrschedError(
            f"the state has format version {version!r}, and this release reads {FORMAT_VERSION}. Upgrade lrsched-cli."
        )
    try:
        schedule, done = _schedule(state["schedule"]), state["updates_done"]
        ratios = [float(ratio) for ratio in state["group_ratios"]]
        if type(done) is not int or type(schedule.total) is not int or done < 0 or not 0 < schedule.total <= MAX_TOTAL:
            raise ValueError("a count is out of range")
        if not all(map(math.isfinite, [*ratios, schedule.peak, schedule.floor, schedule.warmup, schedule.lr(done)])):
            raise ValueError("a rate is not finite")
    except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise LrschedError(f"the Scheduler state is damaged ({type(error).__name__}: {error})") from error
    return schedule, done, ratios


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _segment(data: Mapping[str, Any]) -> Segment:
    segment = Segment(**{**data, "times": tuple(map(_segment, data["times"]))})
    numbers = segment.start, segment.first, segment.last, segment.origin, segment.parameter, segment.cycles or 1
    if segment.shape not in (*SPANS, *FACTORS, "constant") or not math.isfinite(sum(numbers) / segment.length):
        raise ValueError("a segment is not valid")
    return segment


def _schedule(data: Mapping[str, Any]) -> Schedule:
    clock, batches = data["clock"], data["clock"]["batches"]
    stages = tuple(Stage(**stage) for stage in batches["stages"])
    stretches = tuple(Stretch(*stretch) for stretch in clock["stretches"])
    clock = Clock(Batches(**{**batches, "stages": stages}), clock["planned_total"], stretches)
    return Schedule(**{**data, "segments": tuple(map(_segment, data["segments"])), "clock": clock})
