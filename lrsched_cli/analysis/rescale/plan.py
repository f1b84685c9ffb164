"""Re-plan a run for another batch or length."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches, Exact, Measure, Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.spec.write import batch_change
from lrsched_cli.spelling import option_name, spelled

_LENGTHS = ("total", "warmup", "decay_start", "decay_end")
# The power of the batch's growth by which each rule of thumb scales the rate.
SCALE_RULES = {"linear": 1.0, "sqrt": 0.5}


class Rounded(NamedTuple):
    """A length that did not come to whole updates."""

    key: str
    exact: float
    updates: int


@dataclass(frozen=True)
class Replanned:
    """The new plan, and the lengths that were rounded for it."""

    plan: Plan
    rounded: tuple[Rounded, ...]


def replan(
    plan: Plan,
    *,
    batch: Mapping[str, int],
    total: Callable[[Plan], Exact] | None,
    at: int,
    rule: str | None,
    new_epoch: int | None = None,
    goes_on: bool = False,
) -> Replanned:
    """Change the batch, then the length, from update `at` on. Earlier updates keep their rates and examples.

    `new_epoch` is the updates in an epoch at the new batch, where a framework has its own rule for that.
    With `goes_on`, the caller adds a cooldown, so `at` may be the run's end.
    """
    if at > plan.final_total or (at == plan.final_total and total is None and not goes_on):
        raise LrschedError(
            f"{option_name('at')} is {at}: the run ends at update {plan.final_total:,}. Choose an update before that."
        )
    rounder = _Rounder()
    if batch:
        batches = _with_epoch(plan.batches, _new_batches(plan, batch, at), new_epoch)
        growth = (batches.stage_at(at).examples or 1) / (plan.batches.stage_at(at).examples or 1)
        plan = _rebatched(plan, batches, at, rounder)
        plan = _scaled(plan, growth ** SCALE_RULES[rule], at) if rule else plan
        plan = plan.with_stages(_merged(plan.batches.stages))
    if total is not None:
        plan = _relengthed(plan, total(plan), at, rounder)
    # Batch changes that a shortening left beyond every end no longer happen.
    reach = max(plan.totals)
    plan = plan.with_stages(stage for stage in plan.batches.stages if stage.at < reach or stage.at <= at)
    return Replanned(plan, tuple(rounder.rounded.values()))


class _Rounder:
    """Rounds lengths up to whole updates, and remembers which."""

    def __init__(self) -> None:
        self.rounded: dict[str, Rounded] = {}

    def __call__(self, key: str, updates: Exact) -> int:
        if updates.denominator > 1:
            self.rounded[key] = Rounded(key, float(updates), math.ceil(updates))
        return math.ceil(updates)


def _measure(plan: Plan) -> Measure:
    """What a change of batch keeps the curve by."""
    return "epochs" if plan.unit == "epochs" else "examples"


def _new_batches(plan: Plan, changes: Mapping[str, int], at: int) -> Batches:
    """Later changes keep what they set, and come at the same counts of examples or epochs as before."""
    old, measure = plan.batches, _measure(plan)
    stages = [stage for stage in old.stages if stage.at < at]
    stages.append(replace(old.stage_at(at), at=at, **changes))
    for before, after in pairwise(old.stages):
        if after.at > at:
            start = math.ceil(replace(old, stages=tuple(stages)).updates_for(old.consumed(after.at, measure), measure))
            stage = replace(stages[-1], at=start, **batch_change(before, after))
            stages = [*(kept for kept in stages if kept.at < start), stage]
    return replace(old, stages=tuple(stages))


def _with_epoch(old: Batches, new: Batches, new_epoch: int | None) -> Batches:
    """The new batches, without a stated length of an epoch that no longer holds."""
    is_same_batch = not new.varies and new.first.examples == old.first.examples
    if not old.stated_epoch or (is_same_batch and new_epoch in (None, old.stated_epoch)):
        return new
    if new_epoch and len(new.stages) == 1:
        return replace(new, stated_epoch=new_epoch)
    derived = replace(new, stated_epoch=None)
    last_epoch = replace(derived, stages=derived.stages[-1:]).updates_per_epoch
    if (derived.updates_per_epoch, last_epoch) == (old.stated_epoch, new_epoch):
        return derived
    raise LrschedError(
        f"updates_per_epoch is {old.stated_epoch:,}, which holds at one batch only. Keep the global batch, "
        "or rescale a spec that has dataset_size in its place."
    )


def _merged(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    return (stages[0], *(new for old, new in pairwise(stages) if replace(old, at=new.at) != new))


def _rebatched(plan: Plan, new: Batches, at: int, rounder: _Rounder) -> Plan:
    old = plan.batches
    if plan.unit == "epochs":
        return _same_epochs(plan, new, rounder)
    marks = {stage.at for batches in (old, new) for stage in batches.stages}
    if all(old.stage_at(mark).examples == new.stage_at(mark).examples for mark in marks):
        return replace(plan, batches=new)
    if plan.warmup_shape == "log" and at < plan.warmup:
        raise LrschedError("a log warmup depends on the count of updates, so no spec keeps it at another batch.")
    if plan.every and plan.unit == "examples" and plan.every_unit == "updates":
        raise LrschedError("`every` counts updates while the rest counts examples. Write it in examples first.")
    if old.varies and plan.unit == "updates":
        _refuse_to_stretch_a_cooldown(plan)
        return _restretched(plan, new, at, rounder)

    def same_examples(updates: Exact) -> Exact:
        return new.updates_for(old.consumed(updates))

    ratio = Fraction(old.first.examples or 1, new.first.examples or 1)
    converted = _converted(plan, same_examples, ratio, rounder, exact=at > 0)
    if at:
        rounder("total", same_examples(plan.totals[-1]))  # only to report it: the plan keeps the exact total
    indexed_by = "examples" if new.varies else plan.indexed_by
    return replace(converted, batches=new, indexed_by=indexed_by, every_unit="examples")


def _same_epochs(plan: Plan, new: Batches, rounder: _Rounder) -> Plan:
    """A curve on the epoch clock, which keeps its rate in each epoch. No length is rounded, as that would move it."""
    old = plan.batches

    def convert(updates: Exact) -> Exact:
        return new.updates_for(old.consumed(updates, "epochs"), "epochs")

    rounder("total", convert(plan.totals[-1]))  # only to report it
    # A change of length takes effect from the start of its epoch, so it may be moved there.
    epochs = {math.floor(old.consumed(at, "epochs")): total for at, total in plan.total_changes}
    stretches = {math.ceil(new.updates_for(epoch, "epochs")): convert(total) for epoch, total in epochs.items()}
    return replace(
        plan,
        batches=new,
        every=plan.every and plan.every * Fraction(new.updates_per_epoch or 1, old.updates_per_epoch or 1),
        total_changes=tuple(stretches.items()),
        **_marks(plan, lambda _, updates: convert(updates)),
    )


def _marks(plan: Plan, convert: Callable[[str, Exact], Exact]) -> dict[str, Any]:
    """The fields of a plan that hold updates counted from 0, converted. `convert` also gets a name for each."""
    marks: dict[str, Any] = {key: convert(key, at) for key in _LENGTHS if (at := getattr(plan, key)) is not None}
    marks["milestones"] = tuple(convert(f"milestone {i}", at) for i, at in enumerate(plan.milestones, 1))

    def end_of_phase(number: int, until: Exact) -> Any:
        return marks["total"] if until == plan.total else convert(f"the end of phase {number}", until)

    marks["phases"] = tuple(replace(each, until=end_of_phase(i, each.until)) for i, each in enumerate(plan.phases, 1))
    marks["cooldowns"] = tuple(
        each._replace(at=convert(f"cooldown {i}", each.at), total=convert(f"the end of cooldown {i}", each.total))
        for i, each in enumerate(plan.cooldowns, 1)
    )
    return marks


def _converted(
    plan: Plan, convert: Callable[[Exact], Exact], ratio: Fraction, rounder: _Rounder, *, exact: bool
) -> Plan:
    """Every length converted. Mid-run they stay exact: rounding a later one would change the rates already applied."""

    def length(key: str, updates: Exact) -> Exact:
        return convert(updates) if exact else rounder(key, convert(updates))

    changes = _marks(plan, length)
    stretches = {
        rounder(f"change {i}", convert(at)): length(f"total {i}", total)
        for i, (at, total) in enumerate(plan.total_changes, 1)
    }
    changes["total_changes"] = tuple(stretches.items())
    if plan.decay == "exponential":
        # Any period gives the same curve with its own gamma, so nothing need be rounded.
        period = (plan.every or 1) * ratio
        changes |= {"every": math.ceil(period), "gamma": (plan.gamma or 1) ** float(math.ceil(period) / period)}
    elif plan.every:
        changes["every"] = plan.every if ratio == 1 else rounder("every", plan.every * ratio)
    elif plan.decay == "inverse_sqrt" and not plan.warmup and ratio != 1:
        changes["decay_start"] = (plan.decay_start or 1) * ratio  # its time scale, which rounding would distort
    return replace(plan, **changes)


def _restretched(plan: Plan, new: Batches, at: int, rounder: _Rounder) -> Plan:
    """A curve on the update clock whose batch varies: stretch each part by its own ratio of batches."""
    old = plan.batches

    def ratio(update: int) -> Fraction:
        mapped = math.ceil(new.updates_for(old.consumed(update)))
        return Fraction(old.stage_at(update).examples or 1, new.stage_at(mapped).examples or 1)

    def stretches(in_force: Exact) -> Iterator[tuple[int, Exact]]:
        knots = {at, *(stage.at for stage in old.stages), *(start for start, _ in plan.total_changes)}
        for knot in sorted(knot for knot in knots if at <= knot < plan.final_total):
            total = next((total for start, total in reversed(plan.total_changes) if start <= knot), plan.total)
            start = math.ceil(new.updates_for(old.consumed(knot)))
            end = start + rounder(f"the updates from {start}", (total - knot) * ratio(knot))
            if end != in_force:
                in_force = end
                yield start, end

    base = plan if at else _converted(plan, lambda updates: updates * ratio(0), ratio(0), rounder, exact=False)
    kept = [(start, total) for start, total in plan.total_changes if start < at]
    changes = dict([*kept, *stretches(kept[-1][1] if kept else base.total)])
    return replace(base, batches=new, total_changes=tuple(changes.items()))


def _refuse_to_stretch_a_cooldown(plan: Plan) -> None:
    if plan.cooldowns:
        raise LrschedError(
            "this change stretches the curve, and `cooldowns` cannot be stretched. Rescale the plan without them, "
            f"and branch again with {option_name('cooldown')}."
        )


def _scaled(plan: Plan, factor: float, at: int) -> Plan:
    if not at:
        first = plan.update_zero if isinstance(plan.update_zero, str) else plan.update_zero * factor
        return replace(
            plan,
            peak=plan.peak * factor,
            floor=plan.floor * factor,
            update_zero=first,
            phases=tuple(replace(each, first=each.first * factor, last=each.last * factor) for each in plan.phases),
            cooldowns=tuple(each._replace(last=each.last * factor) for each in plan.cooldowns),
        )
    stages = [replace(s, rate_scale=s.rate_scale * factor) if s.at >= at else s for s in plan.batches.stages]
    return plan.with_stages(stages)


def _relengthed(plan: Plan, total: Exact, at: int, rounder: _Rounder) -> Plan:
    if total <= at:
        target = spelled(command=f"--to total={total}", python=f"total={total}")
        raise LrschedError(f"{target}: the new total must be above {at}. Raise it, or lower {option_name('at')}.")
    if total == plan.final_total:
        return plan
    is_plain = not plan.total_changes and len(plan.batches.stages) == 1 and plan.warmup_shape != "log"
    # Lengths that default to one tick have no value to convert on the epoch clock, so there the clock is stretched.
    counts_ticks = plan.unit == "epochs" and plan.decay in ("exponential", "inverse_sqrt")
    if not at and is_plain and not counts_ticks:
        ratio = Fraction(total) / plan.totals[-1]
        return _converted(plan, lambda updates: updates * ratio, ratio, rounder, exact=False)
    _refuse_to_stretch_a_cooldown(plan)
    earlier = [(start, end) for start, end in plan.total_changes if start < at]
    return replace(plan, total_changes=(*earlier, (at, total)))
