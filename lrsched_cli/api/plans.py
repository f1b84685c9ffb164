"""How the API takes a plan: as a path, a mapping, a trainer's arguments or a `Schedule`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.sources.documents import SavedArguments
from lrsched_cli.sources.resolve import load_source, revised, source_of_schedule
from lrsched_cli.sources.source import NotTaken, Source
from lrsched_cli.sources.spec.keys import BATCH_KEYS

T = TypeVar("T")
PathLike: TypeAlias = str | os.PathLike[str]
PlanLike: TypeAlias = object  # a path, a mapping, a Schedule, or a trainer's live arguments
_DEFAULT_FILES = ("lrsched.yaml", "config.yaml")


def load(
    source: PlanLike = None,
    *,
    call: str | None = None,
    framework: str | None = None,
    deepspeed: str | None = None,
    set: Mapping[str, Any] | None = None,
    pick: int | str | None = None,
    **keys: Any,
) -> Schedule:
    """Read a schedule from a spec, a config, a script, a project's folder, a `TrainingArguments` or a pasted call.

    `source` is a path or a mapping. `set` has the values that a script takes from outside, by name, and `pick` is the
    number or name of one of several schedules. Further keyword arguments are spec keys, and act as the command's
    flags do. Unusable input raises `LrschedError`.

    >>> load(peak=1.0, warmup=10, total=110).lr(5)
    0.5
    """
    return schedule_of(
        source_of(source, call=call, framework=framework, deepspeed=deepspeed, set=set, pick=pick, **keys)
    )


def schedule_of(source: Source) -> Schedule:
    """A source's schedule, from which `source_of` finds it again."""
    return source.schedule.with_source(source)


def source_of(plan: PlanLike, **options: Any) -> Source:
    """`options` are the keyword arguments of `load`."""
    options = {key: value for key, value in options.items() if value is not None}
    if not isinstance(plan, Schedule):
        return or_its_runs_plan(lambda: load_source(plan, **options), plan, options)
    source: Source | None = plan.source
    if not options:
        return source or source_of_schedule("the schedule", plan)
    if source is None or options.keys() & {"call", "framework", "deepspeed", "set", "pick"}:
        error = NotTaken if options.keys() & {"set", "pick"} else LrschedError
        raise error(f"{', '.join(options)} cannot change this Schedule. Pass its config instead.")
    if isinstance(source.document, SavedArguments) and moves_epochs(options):
        source = replace(source, document=replace(source.document, run_length=None))
    return revised(source, options)


def moves_epochs(options: Mapping[str, Any]) -> bool:
    """Whether these may change the updates in an epoch, so that the length that a run has counted no longer holds."""
    return not options.keys().isdisjoint((*BATCH_KEYS, "dataset_size", "updates_per_epoch"))


def or_its_runs_plan(read: Callable[[], Source], plan: PlanLike, options: Mapping[str, Any]) -> Source:
    """What `read` makes of a plan. If that fails for a run's folder, the plan that the run has left there."""
    try:
        return read()
    except LrschedError as error:
        from lrsched_cli.sources.picking import NoTraining

        if not (isinstance(error, MissingFacts | NoTraining) and isinstance(plan, str | os.PathLike)):
            raise
        from lrsched_cli.api.run_folders import plan_of_run

        if found := plan_of_run(Path(plan), error, options):
            return found
        raise


def default_file(folder: Path = Path()) -> Path | None:
    """The config that stands for a folder, where none is named."""
    return next(filter(os.path.exists, (folder / name for name in _DEFAULT_FILES)), None)


def sources_of(plans: Sequence[PlanLike], options: Mapping[str, Any]) -> list[Source]:
    """Several plans, read with the same keyword arguments."""
    plain = {**options, "set": None, "pick": None}
    return with_shared_values(lambda plan, takes: source_of(plan, **(options if takes else plain)), plans)


def with_shared_values(read: Callable[[T, bool], Source], plans: Sequence[T]) -> list[Source]:
    """Read each plan with `set` and `pick`, or without them where it has no use for them. One of them must have."""
    sources, refusals = [], []
    for plan in plans:
        try:
            sources.append(read(plan, True))
        except NotTaken as refusal:
            refusals.append(refusal)
            if len(refusals) == len(plans):
                raise refusals[0] from None
            sources.append(read(plan, False))
    return sources


def is_named(plan: PlanLike, options: Mapping[str, Any]) -> bool:
    """Whether the caller gives a whole schedule, rather than facts to add to one."""
    given = {key for key, value in options.items() if value is not None}
    return plan is not None or "call" in given or {"peak", "total"} <= given
