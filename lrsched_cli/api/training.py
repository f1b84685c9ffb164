"""`lrsched_cli.attach`, `Scheduler` and `trace`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lrsched_cli.api.counts import update_number
from lrsched_cli.api.plans import PlanLike, load
from lrsched_cli.core.batches import Batches, ceil_div
from lrsched_cli.core.from_rates import schedule_from_rates
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.training.attachment import Attachment
from lrsched_cli.training.continuing import Continuing
from lrsched_cli.training.optimizers import Optimizer, listed
from lrsched_cli.training.scheduler import SteppedSchedule
from lrsched_cli.training.tracing import check_group, inner_scheduler, traced

MAX_TRACED = 20_000_000  # each rate is computed and held


def attach(
    optimizer: Optimizer | Sequence[Optimizer],
    plan: PlanLike = None,
    *,
    allow_change: bool = False,
    updates_done: int | None = None,
    **keys: Any,
) -> Attachment:
    """Give each real update of a torch optimizer its planned rate. There is nothing to step, save or prepare.

    The count and the plan are stored in the optimizer's own state. A state that was saved under another plan, or
    without `attach`, is refused unless `allow_change`. `updates_done` is the count to go on from when the state has
    none of lrsched's. `plan` and `keys` are those of `load`.
    """
    return Attachment(listed(optimizer), _continuing("attach", plan, keys, allow_change, updates_done))


class Scheduler(SteppedSchedule):
    """Sets each parameter group's rate to lr(t) times the group's ratio.

    The ratio is to the group whose own rate is the plan's peak, or else to the first. Building one sets lr(0).
    Call `step()` once after each update: stepped on every microbatch, it raises `ScheduleFault`.
    The arguments are those of `attach`, and `schedule` is another name for `plan`.
    """

    def __init__(
        self,
        optimizer: Optimizer | Sequence[Optimizer],
        plan: PlanLike = None,
        allow_change: bool = False,
        *,
        updates_done: int | None = None,
        schedule: PlanLike = None,
        **keys: Any,
    ) -> None:
        if plan is not None and schedule is not None:
            raise TypeError("Scheduler takes plan or schedule, not both")
        plan = schedule if plan is None else plan
        super().__init__(listed(optimizer), _continuing("Scheduler", plan, keys, allow_change, updates_done))


def _continuing(
    caller: str, plan: PlanLike, keys: Mapping[str, Any], allow_change: bool, updates_done: int | None
) -> Continuing:
    schedule = plan if isinstance(plan, Schedule) and not keys else load(plan, **keys)
    return Continuing(schedule, allow_change, update_number(updates_done, "updates_done"), caller)


def trace(
    source: Any, total: int | str | None = None, *, group: int = 0, updates_per_epoch: int | None = None
) -> Schedule:
    """The `Schedule` of a live torch scheduler, an optax or Keras schedule, or any function of the step.

    `total` is the run's length in updates, and `group` the parameter group to follow. With `updates_per_epoch`,
    the source is stepped once an epoch. A scheduler is run as a copy, from update 0.

    >>> trace(lambda t: 0.1 * min(t / 10, 1), total=100)
    <Schedule: constant, peak 0.1, W = 10, T = 100>
    """
    updates, epoch = update_number(total, "total"), update_number(updates_per_epoch, "updates_per_epoch")
    index = update_number(group, "group") or 0
    inner = inner_scheduler(source)[0]
    if isinstance(inner, SteppedSchedule):
        check_group(index, len(inner.group_ratios))
        plan, share = inner.schedule, inner.group_ratios[index]
        if share == 1 and updates in (None, plan.total) and epoch is None:
            return plan
        source, index = (lambda t: share * plan.lr(t)), 0
        updates = plan.total if updates is None else updates
    if updates is None:
        raise MissingFacts("a live schedule does not say how long the run is. Pass total=, in updates.", ["total"])
    if not 0 < updates <= MAX_TRACED:
        raise LrschedError(f"total is {updates:,}, and trace runs from 1 to {MAX_TRACED:,} updates.")
    if epoch == 0:
        raise LrschedError("updates_per_epoch is 0, and must be at least 1.")
    rates, float32 = traced(source, ceil_div(updates, epoch or 1), index)
    if epoch:
        rates = rates[np.arange(updates) // epoch]
    schedule = schedule_from_rates(rates, Batches(stated_epoch=epoch))
    if float32 and schedule.warmup > rates.argmax() and not epoch:
        # Rounding flattens the top, and the warmup ends where that is first reached.
        schedule = replace(schedule, warmup_end=int(rates.argmax()))
    return replace(schedule, float32=float32)
