"""`lrsched_cli.compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lrsched_cli.analysis import compare as analysis
from lrsched_cli.analysis.compare import Comparison, View
from lrsched_cli.api.counts import update_number
from lrsched_cli.api.plans import PlanLike, schedule_of, source_of, sources_of
from lrsched_cli.api.results import Result
from lrsched_cli.core.difference import headline
from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.resolve import what_if
from lrsched_cli.spelling import spelled

_MAX_SCHEDULES = 26  # the report gives each a letter


@dataclass(frozen=True, repr=False)
class CompareResult(Result):
    _summary_keys = ("same_by_update", "same_by_example")
    details: Comparison

    def _data(self) -> dict[str, Any]:
        comparison = self.details
        schedules = [
            {
                "name": entry.name,
                **headline(entry.schedule),
                "area": entry.area,
                "early_area": entry.early_area,
                "weight_retained": entry.weight_retained,
                "timescale_updates": entry.timescale,
                "timescale_examples": entry.timescale_examples,
                "by_update": _view_data(entry.by_update),
                "by_example": _view_data(entry.by_example),
                "shift": entry.shift,
                "differs_in_phases": entry.phases
                and [{"number": each.number, "name": each.name} for each in entry.phases],
            }
            for entry in comparison.entries
        ]
        same = {"same_by_update": comparison.same_by_update, "same_by_example": comparison.same_by_example}
        return same | {"window_updates": comparison.window, "schedules": schedules}


def compare(
    *plans: PlanLike, to: Mapping[str, Any] | None = None, window: int | str | None = None, **keys: Any
) -> CompareResult:
    """Set plans against the first, by update and by example.

    `to` adds the first with some spec keys, or a script's own values, changed. `window` is the span of the early
    area. `keys` are those of `load`, and apply to every plan.
    """
    if not plans or not 2 <= len(plans) + (1 if to else 0) <= _MAX_SCHEDULES:
        change = spelled(command="--to key=value", python="to={key: value}")
        raise LrschedError(f"compare takes 2 to {_MAX_SCHEDULES} schedules. Pass two, or one with {change}.")
    sources = tuple(sources_of(plans, keys))
    named = [(source.title, source.schedule) for source in sources]
    if to:
        changed = what_if(sources[0], to) if sources[0].is_code else source_of(schedule_of(sources[0]), **to)
        changes = ", ".join(f"{key}={value}" for key, value in to.items())
        named.append((f"{sources[0].name} with {changes}", changed.schedule))
    return CompareResult(analysis.compare(named, update_number(window, "window")))


def _view_data(view: View | None) -> dict[str, Any] | None:
    if view is None:
        return None
    gaps = {"first_difference": view.first, "largest_difference": view.largest}
    return {"same": view.same, "lengths": view.lengths, **{name: gap and gap._asdict() for name, gap in gaps.items()}}
