"""The stored form of `attach`: an entry under `KEY` in each of the optimizer's parameter groups.

Users keep these states, so a change needs a new format version and a reader for the old one. The plan is one
string, since torch.distributed.checkpoint loads key by key into the shape that it finds, and would mix two plans.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.training.stored_state import checked_schedule, damage_as_error, refuse_version, write_schedule

KEY = "lrsched"
FORMAT = "lrsched.attach"
_VERSION = 1


class Place(NamedTuple):
    """Where an optimizer stands in its plan."""

    updates_done: int
    ratios: list[float]  # each group's rate over lr(t)
    reference_rate: float  # the base rate that has the ratio 1, for groups that are added later
    count_offset: int = 0  # `updates_done` less the optimizer's own count


def plan_text(schedule: Schedule) -> str:
    return json.dumps(write_schedule(schedule), separators=(",", ":"))


def to_entries(plan: str, place: Place) -> list[dict[str, Any]]:
    """One for each group. The first also holds what they share."""
    first = {
        "format": FORMAT,
        "format_version": _VERSION,
        "updates_done": place.updates_done,
        "count_offset": place.count_offset,
        "reference_rate": place.reference_rate,
        "ratio": place.ratios[0],
        "schedule": plan,
    }
    return [first, *({"ratio": ratio} for ratio in place.ratios[1:])]


def from_entries(entries: Sequence[Any]) -> tuple[Schedule, Place]:
    first = entries[0]
    if not isinstance(first, Mapping) or first.get("format") != FORMAT:
        raise LrschedError(f"the first parameter group's {KEY!r} entry was not saved by lrsched's attach()")
    refuse_version(first.get("format_version"), _VERSION)
    with damage_as_error("attach"):
        ratios = [float(entry["ratio"]) for entry in entries]
        place = Place(first["updates_done"], ratios, float(first["reference_rate"]), first["count_offset"])
        schedule = checked_schedule(json.loads(first["schedule"]), place.updates_done, ratios)
        if type(place.count_offset) is not int or not 0 <= place.reference_rate < math.inf:
            raise ValueError("a number is out of range")
        if list(entries) != to_entries(first["schedule"], place):
            raise ValueError("it has an unknown key, or a value of the wrong type")
    return schedule, place
