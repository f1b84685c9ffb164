"""`rescale` as a whole: from a source and the user's targets to a checked spec, and what to tell them about it."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from lrsched_cli.analysis.compare import View, by_example
from lrsched_cli.analysis.rescale.plan import Rounded, replan
from lrsched_cli.core.batches import Stage
from lrsched_cli.core.difference import first_difference
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import BadValue, checked, signed
from lrsched_cli.sources.frameworks import framework
from lrsched_cli.sources.resolve import revised
from lrsched_cli.sources.source import Source
from lrsched_cli.sources.spec.from_schedule import plan_of
from lrsched_cli.sources.spec.keys import BATCH_KEYS, KEYS
from lrsched_cli.sources.spec.read import plan_from
from lrsched_cli.sources.spec.write import spec_values
from lrsched_cli.spelling import flag_name

TARGETS = {**BATCH_KEYS, "total": KEYS["total"]}


@dataclass(frozen=True)
class Change:
    source: Source
    at: int
    spec: Mapping[str, Any]
    after: Schedule
    rounded: tuple[Rounded, ...]
    by_example: View | None  # None if the length or the peak was changed on purpose
    same_batch_accumulation: Fraction | None  # what would keep the old global batch
    edited_lr: float | None  # the rate at `at` if the source's total were simply edited
    rule: str | None
    processes_per_worker: int
    keys: Mapping[str, Any] | None  # the framework's own keys to change; None if it cannot express the plan

    @property
    def warmup_caveat(self) -> str:
        return _warmup_caveat(self.source) if self.keys and self.after.warmup != self.source.schedule.warmup else ""


def change_plan(source: Source, targets: Mapping[str, str], at: int = 0, rule: str | None = None) -> Change:
    parsed = {key: checked(TARGETS[key], value, f"--to {key}") for key, value in targets.items()}
    length = parsed.pop("total", None)
    if rule and not parsed:
        raise LrschedError("--scale-lr follows a change of batch. Add --to batch_size=, accumulation= or workers=.")
    plan = _plan(source, needs_batch=bool(parsed))

    def total(rebatched: Plan) -> int:
        if lacking := length.lacks(rebatched.batches):
            raise LrschedError(f"--to total counts {length.unit}. Pass {' and '.join(map(flag_name, lacking))}.")
        updates: Fraction = length.updates(rebatched.batches, rebatched.final_total)
        return math.ceil(updates)

    replanned = replan(plan, parsed, total if length else None, at, rule)
    spec = spec_values(replanned.plan)
    # What is reported is what the written spec reads back as.
    after = plan_from("the new plan", spec).schedule()
    old, new = plan.batches.stage_at(at), after.batches.stage_at(at)
    accumulation = None
    if old.examples and new.examples and old.examples != new.examples:
        accumulation = Fraction(old.examples * (new.accumulation or 1), new.examples)
    edited = None
    if length and at:
        with suppress(LrschedError):
            edited = revised(source, {"total": after.total}).schedule.lr(at)
    kept = by_example(source.schedule, after) if not (length or rule) else None
    keys = _framework_keys(source, replanned.plan, after, at)
    return Change(
        source,
        at,
        spec,
        after,
        replanned.rounded,
        kept,
        accumulation,
        edited,
        rule,
        _processes_per_worker(source),
        keys,
    )


def _plan(source: Source, *, needs_batch: bool) -> Plan:
    plan = source.plan or plan_of(source.schedule)
    if plan is None:
        raise LrschedError(
            f"{source.title}: a spec cannot express this curve, so it cannot be rescaled exactly. To keep it, keep "
            "the global batch, by changing the accumulation along with the workers or the batch size."
        )
    first = plan.batches.first
    unknown = [key for key in ("batch_size", "workers") if getattr(first, key) is None]
    if unknown and (needs_batch or plan.batches.varies):
        raise LrschedError(
            f"{source.name}: the present batch is not known. Pass {' and '.join(map(flag_name, unknown))}."
        )
    if unknown and source.framework:
        # A spec would take unknown workers for one, so it gets no batch at all.
        plan = plan.with_stages([Stage()])
    return plan


def _framework_keys(source: Source, plan: Plan, wanted: Schedule, at: int) -> dict[str, Any] | None:
    """The framework's keys for the plan, kept only if reading them back gives the plan's rates."""
    restate = framework(source.framework).restate if source.framework else None
    if restate is None:
        return None
    stated = {key: _whole(value) for key, value in restate(source.document, plan).items()}
    if not plan.batches.known:
        stated = {key: value for key, value in stated.items() if "batch" not in key and "accum" not in key}
    keys = {key: value for key, value in stated.items() if not _is_set_to(source.document.get(key), value)}
    flags: dict[str, Any] = dict.fromkeys(
        ("warmup", "peak", "total", *(["batch_size", "accumulation"] * plan.batches.known))
    )
    if workers := plan.batches.known and plan.batches.stages[-1].workers:
        flags["workers"] = workers * _processes_per_worker(source)
    try:
        theirs = revised(source, flags, keys).schedule
    except LrschedError:
        return None
    # A resumed scheduler goes on from its saved count, which for Megatron is of samples.
    if theirs.segments[-1].unit == "examples" and at and (view := by_example(wanted, theirs)):
        has_data = view.lengths[1] >= view.lengths[0]
        return keys if theirs.total == wanted.total and has_data and view.first is None else None
    if theirs.total != wanted.total or first_difference(wanted, theirs, at or wanted.warmup) is not None:
        return None
    is_exact = at or first_difference(wanted, theirs) is None
    return keys if is_exact or (theirs.warmup == wanted.warmup and _warmup_caveat(source)) else None


def _warmup_caveat(source: Source) -> str:
    return framework(source.framework).warmup_caveat if source.framework else ""


def _processes_per_worker(source: Source) -> int:
    """--workers counts processes, of which a model-parallel worker has several."""
    given = source.overrides.flags.get("workers") or (source.document.processes or [None])[0]
    workers = source.schedule.batches.first.workers
    return int(signed(given)) // workers if given and workers else 1


def _whole(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    return (int(value) if value.denominator == 1 else float(value)) if isinstance(value, Fraction) else value


def _is_set_to(written: Any, value: Any) -> bool:
    with suppress(BadValue):
        return signed(written) == signed(value)
    return bool(written == value)
