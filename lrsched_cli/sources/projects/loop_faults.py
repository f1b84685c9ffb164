"""Faults in where and how often a loop steps its scheduler."""

import math
from collections.abc import Iterator

import numpy as np

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.formats.python.objects import Instance
from lrsched_cli.formats.python.terms import Site, Term, reachable
from lrsched_cli.sources.projects.library_curves import LibraryCall
from lrsched_cli.sources.projects.updates import Updates
from lrsched_cli.sources.source import Finding

# A scheduler that is stepped this many times as often as its length allows was not sized for that pace.
_TOO_OFTEN = 1.5


def scheduler_of(optimizer: Instance) -> Instance | None:
    scheduler = optimizer.attributes.get("_scheduler")
    return scheduler if isinstance(scheduler, Instance) else None


def library_calls(updates: Updates) -> list[LibraryCall]:
    """The library schedulers that the rates come from."""
    parts = reachable([updates.event.values[0]], updates.timeline.inputs)
    return list(dict.fromkeys(part.args[0] for part in parts if isinstance(part, Term) and part.op == "apply"))


def loop_faults(updates: Updates, schedule: Schedule, stepped_at: Site) -> Iterator[Finding]:
    """`stepped_at` is the last place in the code that sets the rate."""
    scheduler, positions, total = scheduler_of(updates.optimizer), updates.positions, schedule.total
    if scheduler is None or total < 2:
        return
    if stepped_at.line == scheduler.site.line or stepped_at == updates.optimizer.site:
        if schedule.decay == "constant" and not schedule.warmup:
            message = (
                f"{scheduler.site} builds a scheduler that nothing steps, so the rate stays at {schedule.lr(0):.4g}."
            )
            yield Finding("never_stepped", f"{message} Call its step() after the optimizer's, at {updates.event.site}.")
        return
    if updates.in_epochs or np.isnan(positions).any() or positions[-1] <= positions[0]:
        return
    pace = float(positions[-1] - positions[0]) / (total - 1)
    length = _own_length(updates) or (schedule.horizon or math.inf) * pace
    stage, epoch = schedule.batches.first, schedule.batches.stated_epoch
    if pace >= _TOO_OFTEN and positions[-1] >= _TOO_OFTEN * length:
        used_up = (
            f"so its {length:,.0f} steps are used up by update {int(np.searchsorted(positions, length)):,} of {total:,}"
        )
        if stage.workers and stage.workers > 1 and round(pace) == stage.workers:
            message = f"{stepped_at} steps the scheduler once for each of {stage.workers} workers, {used_up}."
            yield Finding("per_worker", f"{message} Multiply its lengths by the number of workers.")
        else:
            message = f"{stepped_at} steps the scheduler on every microbatch, {used_up}."
            yield Finding("per_microbatch", f"{message} Step it only with the optimizer, at {updates.event.site}.")
    elif epoch and epoch > 1 and positions[epoch - 1] == positions[0] and _is_sized_in_updates(length, total, epoch):
        message = (
            f"{stepped_at} steps the scheduler once an epoch, so it takes {positions[-1]:,.0f} of its {length:,.0f} "
            f"steps. Step it with the optimizer, at {updates.event.site}."
        )
        yield Finding("per_epoch", message)
    elif positions[0] == 1 and pace <= 1:
        message = f"{stepped_at} steps the scheduler before the optimizer, so its first rate is skipped."
        yield Finding("off_by_one", f"{message} Step it after the optimizer, which steps at {updates.event.site}.")


def _own_length(updates: Updates) -> float | None:
    """Where a lone library scheduler's curve ends, in its own steps."""
    calls = library_calls(updates)
    curves = [curve.schedule for call in calls for curve in call.curves.values()]
    return (curves[0].horizon or curves[0].warmup) if len({call.site for call in calls}) == 1 and curves else None


def _is_sized_in_updates(length: float, total: int, epoch: int) -> bool:
    """Whether a length is nearer, as a ratio, to the run's updates than to its epochs."""
    epochs = total / epoch
    return math.inf > length > max(math.sqrt(total * epochs), 2 * epochs)
