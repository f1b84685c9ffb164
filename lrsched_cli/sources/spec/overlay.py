"""Apply spec keys to a schedule that did not come from a spec."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import checked
from lrsched_cli.sources.source import Origin, Source
from lrsched_cli.sources.spec.from_schedule import plan_of
from lrsched_cli.sources.spec.keys import BATCH_KEYS, KEYS
from lrsched_cli.sources.spec.read import plan_from
from lrsched_cli.sources.spec.write import spec_values
from lrsched_cli.spelling import option, option_name

_BATCH_FACTS = {*BATCH_KEYS, "batch_changes", "sequence_length", "dataset_size", "updates_per_epoch"}


def with_spec_flags(source: Source, flags: Mapping[str, Any]) -> Source:
    """Apply flags for which the source has no key, by way of the spec that gives the same rates."""
    if source.framework:
        flags = _without_own_clock(source, flags)
        if not flags:
            return source
    plan = plan_of(source.schedule)
    if plan is None:
        raise LrschedError(
            f"{source.title} has no setting for {' or '.join(map(option_name, flags))}, and a spec cannot express "
            "its curve. Change the source itself."
        )
    if not plan.batches.first.accumulation:
        # A spec cannot state a global batch without its factors, but the product is all that matters here.
        stages = [replace(stage, batch_size=stage.examples, accumulation=1, workers=1) for stage in plan.batches.stages]
        plan = plan.with_stages(stages)
    schedule = plan_from(source.name, spec_values(plan), flags).schedule()
    if _BATCH_FACTS.isdisjoint(flags):
        # The source's own batches keep what a spec cannot say, such as that the workers are unknown.
        schedule = replace(schedule, clock=replace(schedule.clock, batches=source.schedule.batches))
    origins = {**source.origins, **{key: Origin("option", key) for key in flags}}
    return replace(source, schedule=schedule, origins=origins, at_epoch_ends=None)


def _without_own_clock(source: Source, flags: Mapping[str, Any]) -> Mapping[str, Any]:
    """A framework's loop decides how long an epoch is and whether it steps by them. A flag may only agree."""
    if "updates_per_epoch" in flags:
        raise LrschedError(f"{source.title} works out its own updates_per_epoch. Pass {option('dataset_size')}.")
    if "indexed_by" not in flags:
        return flags
    own = source.schedule.indexed_by
    wanted = checked(KEYS["indexed_by"], flags["indexed_by"], option_name("indexed_by"))
    if wanted == own:
        return {key: value for key, value in flags.items() if key != "indexed_by"}
    if "epochs" in (own, wanted):
        pace = "once an epoch" if own == "epochs" else "on every update"
        raise LrschedError(
            f"{source.title} moves the rate {pace}. Remove {option('indexed_by', wanted)}, or write a spec."
        )
    return flags
