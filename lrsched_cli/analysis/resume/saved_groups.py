"""A checkpoint's parameter groups, each with the rates that a resume would give it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.records import Checkpoint, OptimizerState, SchedulerState
from lrsched_cli.training.attached_state import from_entries
from lrsched_cli.training.stored_state import from_state


class Group(NamedTuple):
    name: str
    optimizer: OptimizerState
    rates: tuple[float, ...]  # as the optimizer and the scheduler saved it
    base: float | None


def saved_groups(saved: Checkpoint) -> list[Group]:
    """At least one, which has no rates if nothing but a step was saved."""
    optimizers = saved.optimizers or [OptimizerState(saved.name)]
    return [group for optimizer in optimizers for group in _groups_of(optimizer, saved)]


def _groups_of(optimizer: OptimizerState, saved: Checkpoint) -> Iterator[Group]:
    scheduler = optimizer.scheduler or SchedulerState("")
    lists, bases = [optimizer.rates, scheduler.rates], optimizer.base_rates or scheduler.base_rates
    if scheduler.own_state is not None:
        # Loading such a state sets the rates, whatever the optimizer saved.
        theirs, counter, ratios = own_schedule(scheduler.own_state, saved.name)
        lists, bases = [[theirs.lr(counter) * ratio for ratio in ratios]], [theirs.peak * ratio for ratio in ratios]
    count = len(lists[0]) or len(lists[-1]) or 1
    for index in range(count):
        rates = tuple(each[index] for each in lists if len(each) == count)
        if not all(map(math.isfinite, rates)):
            raise LrschedError(f"{saved.name}: the saved rate is not a finite number. The checkpoint may be damaged.")
        base = bases[index] if len(bases) == count and math.isfinite(bases[index]) else None
        yield Group(f"{optimizer.name}, group {index}" if count > 1 else optimizer.name, optimizer, rates, base)


def own_schedule(state: Mapping[str, Any], name: str) -> tuple[Schedule, int, list[float]]:
    """The schedule, the count and the groups' ratios in a state of lrsched's own Scheduler, or of `attach`."""
    try:
        if "format" not in state and "attached" in state:
            schedule, place = from_entries(state["attached"])
            return schedule, place.updates_done, place.ratios
        return from_state(state)
    except LrschedError as error:
        raise LrschedError(f"{name}: {error}") from None
