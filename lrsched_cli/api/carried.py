"""The plans that a log or a checkpoint carries with it."""

from collections.abc import Mapping
from typing import Any

from lrsched_cli.analysis.resume.saved_groups import own_schedule
from lrsched_cli.api.plans import PlanLike, is_named, source_of
from lrsched_cli.diagnosis.observations import StatedEdit
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.evidence.records import CarriedPlan
from lrsched_cli.sources.documents import SavedArguments
from lrsched_cli.sources.resolve import changed_keys, overrides_of, resolve_carried, source_of_schedule
from lrsched_cli.sources.source import Source
from lrsched_cli.spelling import flag_name, spelled


def intended_plan(
    plan: PlanLike, options: Mapping[str, Any], carried: CarriedPlan | None, fallback: PlanLike, name: str
) -> Source:
    """The plan that the caller names, else the one that the evidence carries, else the fallback."""
    options = {key: value for key, value in options.items() if value is not None}
    if is_named(plan, options):
        return source_of(plan, **options)
    if carried:
        return source_of_carried(carried, options)
    if fallback is None and not options:
        how = spelled(command="a CONFIG (to audit: --config), or --call, or --peak and --total", python="the plan")
        raise MissingFacts(f"{name}: carries no config, and no schedule was given. Pass {how}.", ["plan"])
    return source_of(fallback, **options)


def readable_plan(carried: CarriedPlan) -> Source | None:
    """A carried plan as it stands. It is only further evidence, so one that cannot be read is left out."""
    try:
        return source_of_carried(carried, {})
    except LrschedError:
        return None


def edit_between(old: Source, new: Source, resumed_at: int | None) -> StatedEdit:
    keys = changed_keys(old, new) if old.framework and old.framework == new.framework else {}
    arguments = [str(path) for path in old.paths[:1]]
    if arguments and isinstance(old.document, SavedArguments):  # they may lack the length that the run stated
        arguments += [flag_name("total"), str(old.schedule.total)]
    return StatedEdit(old.schedule, new.schedule, keys, resumed_at, arguments)


def source_of_carried(carried: CarriedPlan, options: Mapping[str, Any]) -> Source:
    if carried.own_state is None and carried.arguments is not None:
        return resolve_carried(carried.name, carried.arguments, carried.total, overrides_of(options))
    if options:
        given, config = spelled(command="flags", python="keywords"), spelled(command="CONFIG", python="plan")
        raise LrschedError(
            f"{carried.name}: {given} cannot change the schedule that it carries. Pass the {config} too."
        )
    schedule = own_schedule(carried.own_state or {}, carried.name)[0]
    return source_of_schedule(f"the schedule in {carried.name}", schedule)
