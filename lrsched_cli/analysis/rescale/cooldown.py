"""Branch a cooldown off a run."""

import math
from collections.abc import Iterator
from dataclasses import replace

from lrsched_cli.core.batches import Exact
from lrsched_cli.core.difference import same_rates
from lrsched_cli.core.numbers import rate
from lrsched_cli.core.phases import Cooldown, Phase
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.sampling import landmarks
from lrsched_cli.core.schedule import MAX_TOTAL
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.errors import LrschedError
from lrsched_cli.spelling import option, option_name


def branched(plan: Plan, at: int, total: Exact, shape: str | None) -> tuple[Plan, Cooldown]:
    """The plan up to update `at`, then a fall from the rate there that ends the run at `total`."""
    if not at < total <= MAX_TOTAL:
        raise LrschedError(
            f"{option_name('cooldown')} comes to {math.ceil(total - at):,} updates: write 1 or more, "
            f"and end the run within the limit of {MAX_TOTAL:,}."
        )
    first = plan.schedule().unscaled_rate(at)
    floor = _floor(plan, at, first)
    own_shape, power = _own_shape(plan, floor)
    shape = shape or own_shape
    cooldown = Cooldown(at, total, floor, shape, power if shape == own_shape else 1.0)
    if shape == "exponential" and not cooldown.last:
        raise LrschedError(f"{option('decay', shape)} never reaches this plan's floor of 0. Choose another shape.")
    trunk = replace(
        plan,
        total_changes=tuple(change for change in plan.total_changes if change[0] < at),
        cooldowns=tuple(earlier for earlier in plan.cooldowns if earlier.at < at),
    )
    general = replace(trunk, cooldowns=(*trunk.cooldowns, cooldown))
    # On the other clocks, a batch change that the branch never reaches still places the curve that it leaves.
    general = _without_batches_from(general, total if plan.unit == "updates" else max(general.totals))
    plain = (_without_batches_from(each, total) for each in _plain_forms(trunk, cooldown, first))
    return next((each for each in plain if _is_same_branch(each, general, at)), general), cooldown


def _without_batches_from(plan: Plan, update: Exact) -> Plan:
    return plan.with_stages(stage for stage in plan.batches.stages if stage.at < update)


def _is_same_branch(plain: Plan, general: Plan, at: int) -> bool:
    """The rates already applied must agree to the last bit."""
    ours, theirs = plain.schedule(), general.schedule()
    past = landmarks(theirs, 0, at - 1)
    return same_rates(ours, theirs) and bool((ours.lr(past) == theirs.lr(past)).all())


def _own_shape(plan: Plan, floor: float) -> tuple[str, float]:
    """That of the plan's last decay, if it has an end. An exponential has none at 0."""
    falls: list[Phase | Cooldown] = [*(phase for phase in plan.curve if phase.kind == "decay"), *plan.cooldowns]
    if not falls or (falls[-1].shape == "exponential" and not floor):
        return "linear", 1.0
    return falls[-1].shape, falls[-1].power


def _floor(plan: Plan, at: int, first: float) -> float:
    """A list of phases states no floor. It has the rate at which it ends, if that is lower, and otherwise 0."""
    floor = plan.floor
    if plan.phases or plan.cooldowns:
        end = (plan.cooldowns or plan.phases)[-1].last
        floor = end if end < first else 0.0
    if first <= floor:
        raise LrschedError(
            f"{option_name('at')} is {at}: the rate there is {rate(first)}, and a cooldown must start above the "
            f"floor of {rate(floor)}. Choose another update."
        )
    return floor


def _plain_forms(trunk: Plan, cooldown: Cooldown, first: float) -> Iterator[Plan]:
    """A branch off a plateau is an ordinary plan, which is easier to read and which a framework may have keys for."""
    at, total, last, shape, power = cooldown
    if trunk.cooldowns or at < trunk.warmup:
        return
    ending = replace(trunk, total=total, total_changes=())
    if trunk.phases:
        kept = [phase for phase in trunk.phases if phase.until <= at]
        if not kept or kept[-1].until < at:
            kept.append(Phase(at, first, first))
        yield replace(ending, phases=(*kept, Phase(total, first, last, shape, power)))
    elif shape in SPANS:
        ending = replace(ending, decay_end=None, cycles=1, gamma=None, every=None, milestones=())
        yield replace(ending, decay=shape, power=power, decay_start=at)
