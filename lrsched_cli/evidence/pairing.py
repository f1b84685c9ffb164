"""Which of a checkpoint's schedulers drives which of its optimizers."""

import re
from collections.abc import Sequence
from dataclasses import replace

from lrsched_cli.evidence.records import OptimizerState, SchedulerState

_ROLE_WORDS = re.compile(r"lr_?|optim(izer)?s?|opts?|sched(uler?)?s?|state(_dict)?s?|[\W_]")


def paired(optimizers: Sequence[OptimizerState], schedulers: Sequence[SchedulerState]) -> tuple[OptimizerState, ...]:
    """Each optimizer with its scheduler."""
    if not optimizers:
        return tuple(OptimizerState(scheduler.name, scheduler=scheduler) for scheduler in schedulers)
    if len(optimizers) == 1:
        return (replace(optimizers[0], scheduler=optimizers[0].scheduler or _as_one(schedulers)),)
    if len(schedulers) == 1 and _drives_all(schedulers[0], optimizers):
        return (replace(optimizers[0], scheduler=schedulers[0]),)  # its state has the groups of all
    free = list(schedulers)
    pairs = {index: optimizer.scheduler for index, optimizer in enumerate(optimizers) if optimizer.scheduler}
    for belongs in (_has_same_rates_and_name, _has_same_rates, _has_same_name, lambda optimizer, scheduler: True):
        for index, optimizer in enumerate(optimizers):
            match = next((scheduler for scheduler in free if belongs(optimizer, scheduler)), None)
            if match and index not in pairs:
                pairs[index] = match
                free.remove(match)
    return tuple(replace(optimizer, scheduler=pairs.get(index)) for index, optimizer in enumerate(optimizers))


def _drives_all(scheduler: SchedulerState, optimizers: Sequence[OptimizerState]) -> bool:
    """Whether it is lrsched's Scheduler, built on a list of these optimizers."""
    ratios = (scheduler.own_state or {}).get("group_ratios")
    return isinstance(ratios, list) and len(ratios) == sum(len(optimizer.rates) for optimizer in optimizers)


def _as_one(schedulers: Sequence[SchedulerState]) -> SchedulerState | None:
    """Schedulers that take turns on one optimizer each count from their own start, so only a shared count tells."""
    if len({scheduler.counter for scheduler in schedulers}) > 1:
        return SchedulerState(schedulers[0].name, base_rates=schedulers[0].base_rates)
    if len(schedulers) > 1:
        return replace(schedulers[0], rates=())
    return schedulers[0] if schedulers else None


def _has_same_name(optimizer: OptimizerState, scheduler: SchedulerState) -> bool:
    """As optimizer_G and scheduler_G have."""
    return _ROLE_WORDS.sub("", optimizer.name.lower()) == _ROLE_WORDS.sub("", scheduler.name.lower())


def _has_same_rates(optimizer: OptimizerState, scheduler: SchedulerState) -> bool:
    return (optimizer.rates, optimizer.base_rates) == (scheduler.rates, scheduler.base_rates)


def _has_same_rates_and_name(optimizer: OptimizerState, scheduler: SchedulerState) -> bool:
    return _has_same_rates(optimizer, scheduler) and _has_same_name(optimizer, scheduler)
