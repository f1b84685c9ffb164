"""A new plan in the keys of the framework that the old one was written for."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from lrsched_cli.analysis.compare import by_example
from lrsched_cli.core.difference import first_difference
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import integer
from lrsched_cli.sources.documents import LaunchCommand, Script
from lrsched_cli.sources.frameworks import framework
from lrsched_cli.sources.frameworks.contract import Restating
from lrsched_cli.sources.resolve import revised
from lrsched_cli.sources.source import Source, setting_value
from lrsched_cli.sources.spec.from_schedule import plan_of


class Edits(NamedTuple):
    """What to change in a framework's file."""

    keys: Mapping[str, Any]  # None removes a key
    as_flags: bool  # whether the framework's users write them as flags
    caveat: str  # how the framework's rates will still differ from the plan's


def framework_edits(source: Source, plan: Plan, wanted: Schedule, at: int) -> Edits | None:
    """The edits that give the `wanted` rates of `plan` from update `at` on. None unless reading them back does."""
    restating = _restating_of(source)
    if restating is None:
        return None
    stated = restating.keys(source.document, plan)
    if not plan.batches.known:
        stated = {key: value for key, value in stated.items() if key not in restating.batch_keys}
    keys, flags = _changed_keys(source, stated), _flags_after_edit(source, plan)
    size = plan.batches.stages[-1].batch_size
    size_place = restating.size_elsewhere(source.document) if plan.batches.known else None
    if size_place:  # no key of this file sets it, so it is read back as a flag
        keys.pop(restating.batch_keys[0], None)
        flags["batch_size"] = size
    try:
        theirs = revised(source, flags, keys).schedule
    except LrschedError:
        return None
    if size_place and size != source.schedule.batches.first.batch_size:
        keys[size_place] = size
    if restating.lag and plan_of(source.schedule) is None and (meant := without_lag(source, theirs, at)):
        is_same = _agree(wanted, meant, at, may_start_otherwise=False)
        return Edits(keys, restating.as_flags, restating.lag.caveat) if is_same else None
    if not _agree(wanted, theirs, at, may_start_otherwise=bool(restating.warmup_caveat)):
        return None
    has_new_warmup = bool(keys) and wanted.warmup != source.schedule.warmup
    return Edits(keys, restating.as_flags, restating.warmup_caveat if has_new_warmup else "")


def _restating_of(source: Source) -> Restating | None:
    return framework(source.framework).restating if source.framework else None


def _changed_keys(source: Source, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the keys that the source does not have already."""
    plain = {key: _plain(value) for key, value in keys.items()}
    return {key: value for key, value in plain.items() if setting_value(_stated(source, key)) != setting_value(value)}


def _stated(source: Source, key: str) -> Any:
    """What the user wrote for a key. The reading may have found it in code, or in a section of any name."""
    if isinstance(source.document, Script):
        return source.settings.get(key)
    written = source.document.get(key)
    return source.settings.get(key) if written is None and key not in source.unwritten else written


def without_lag(source: Source, schedule: Schedule, at: int) -> Schedule | None:
    """A curve of the source's framework without its repeated first rate, unless a run is under way on a late one."""
    restating = _restating_of(source)
    lag = restating.lag if restating else None
    first, *rest = schedule.segments
    holds_update_zero = first.shape == "constant" and bool(rest) and rest[0].start == 1
    if lag is None or (at and lag.updates) or not holds_update_zero:
        return None
    first, *rest = (segment.delayed(-lag.updates) for segment in rest)
    warmup_end = max(0, schedule.warmup_end - lag.updates)
    return replace(schedule, segments=(replace(first, start=0), *rest), warmup_end=warmup_end)


def processes_per_worker(source: Source) -> int:
    """The processes that hold one copy of the model. A framework's `workers` option counts processes."""
    processes = source.overrides.flags.get("workers")
    if not processes and isinstance(source.document, LaunchCommand) and source.document.processes:
        processes = source.document.processes.number
    workers = source.schedule.batches.first.workers
    return integer(processes) // workers if processes and workers else 1


def _flags_after_edit(source: Source, plan: Plan) -> dict[str, Any]:
    """Remove the flags that would hide the new keys, and give the new count of processes."""
    flags: dict[str, Any] = {"warmup": None, "peak": None, "total": None}
    if plan.batches.known:
        flags |= {"batch_size": None, "accumulation": None}
        if workers := plan.batches.stages[-1].workers:
            flags["workers"] = workers * processes_per_worker(source)
    return flags


def _agree(wanted: Schedule, theirs: Schedule, at: int, *, may_start_otherwise: bool) -> bool:
    """Whether a run that follows `theirs` from update `at` on gets the wanted rates."""
    if theirs.total != wanted.total:
        return False
    # A resumed scheduler goes on from its saved count, which on this clock is of examples.
    if at and theirs.segments[-1].unit == "examples" and (view := by_example(wanted, theirs)):
        wanted_examples, their_examples = view.lengths
        return their_examples >= wanted_examples and view.first is None
    if at:
        return first_difference(wanted, theirs, at) is None
    if may_start_otherwise and theirs.warmup == wanted.warmup:
        return first_difference(wanted, theirs, wanted.warmup) is None
    return first_difference(wanted, theirs) is None


def _plain(value: Any) -> Any:
    """A value without fractions, as a config file can hold it."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Fraction):
        return int(value) if value.denominator == 1 else float(value)
    return value
