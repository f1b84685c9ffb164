"""Faults in where and how often a loop steps its scheduler.

Any pace is right for a scheduler whose lengths allow for it. So a pace is a fault only if the lengths fit another.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.formats.python.objects import Instance
from lrsched_cli.formats.python.terms import Carried, Choice, Site, Term, reachable
from lrsched_cli.sources.projects.library_curves import LibraryCall
from lrsched_cli.sources.projects.updates import Updates
from lrsched_cli.sources.source import Finding

_OFTEN = 1.5  # steps for each update, from which a scheduler is not simply stepped with its optimizer
_NEAR = 1.25  # lengths within this ratio are the same, but for rounding in each epoch or a warmup left out
_FEWEST_IN_AN_EPOCH = 100  # updates that an epoch is taken to have, where the data's size is not given
_COUNT_UPDATES = ("transformers.", "diffusers.", "torch.OneCycleLR")  # constructors whose lengths are named steps

# The fixes for each kind of loop, as its model names it in the optimizer's `_loop`.
_FIXES = {
    "": {
        "never_stepped": "Call its step() after the optimizer's, at {update}, or after each epoch if it counts epochs.",
        "per_microbatch": "Step it only with the optimizer, at {update}.",
        "per_epoch": "Step it with the optimizer, at {update}.",
        "off_by_one": "Step it after the optimizer, which steps at {update}.",
    },
    "accelerate": {"per_microbatch": "Step it only with the optimizer, as under `if accelerator.sync_gradients:`."},
    "lightning": {
        "never_stepped": "Return it from configure_optimizers, with the optimizer.",
        "per_microbatch": "Lightning steps the schedulers that configure_optimizers returns: remove your own step().",
        "per_epoch": 'In configure_optimizers, return it as {{"scheduler": scheduler, "interval": "step"}}.',
        "off_by_one": "Lightning steps the schedulers that configure_optimizers returns: remove your own step().",
    },
    "manual lightning": {
        "never_stepped": "Under manual optimisation Lightning steps no scheduler: call self.lr_schedulers().step()."
    },
}


def scheduler_of(optimizer: Instance) -> Instance | None:
    scheduler = optimizer.attributes.get("_scheduler")
    return scheduler if isinstance(scheduler, Instance) else None


def _library_terms(updates: Updates) -> list[Term]:
    """Those that the rates come from. The arguments of each are its `LibraryCall`, a position and its settings."""
    parts = reachable([updates.event.values[0]], updates.timeline.inputs)
    return [part for part in parts if isinstance(part, Term) and part.op == "apply"]


def _library_calls(updates: Updates) -> list[LibraryCall]:
    return list(dict.fromkeys(term.args[0] for term in _library_terms(updates)))


def loop_faults(updates: Updates, schedule: Schedule | None, stepped_at: Site) -> Iterator[Finding]:
    """`stepped_at` is the last place in the code that sets the rate. Rates that are all 0 make no `schedule`."""
    scheduler = scheduler_of(updates.optimizer)
    if scheduler is None or len(updates.rates) < 2 or np.isnan(updates.positions).any():
        return
    if not isinstance(scheduler.attributes.get("last_epoch"), Term) and stepped_at == scheduler.site:
        yield from _never_stepped(updates, scheduler)
        return
    yield from _per_epoch(updates, schedule, scheduler, stepped_at)
    if schedule and not updates.in_epochs and np.ptp(updates.rates) > 0:
        too_often = list(_too_often(updates, schedule, scheduler, stepped_at))
        yield from too_often or _too_soon(updates, scheduler, stepped_at)


def _noted(subject: Instance, name: str, default: Any) -> Any:
    """What a model has noted on an object, on whichever branch."""
    value = subject.attributes.get(name, default)
    while isinstance(value, Choice) and value.may_be_missing:
        value = next(side for side in value.args[1:] if isinstance(side, Term | str | int))
    return value


def _finding(code: str, found: str, updates: Updates) -> Finding:
    fixes = _FIXES[""] | _FIXES.get(_noted(updates.optimizer, "_loop", ""), {})
    return Finding(code, f"{found} {fixes[code].format(update=updates.event.site)}")


def _library_curves(updates: Updates) -> list[Schedule]:
    """The curves of a lone library scheduler, in its own steps."""
    calls = _library_calls(updates)
    is_lone = len({call.site for call in calls}) == 1
    return [curve.schedule for call in calls for curve in call.curves.values()] if is_lone else []


def _never_stepped(updates: Updates, scheduler: Instance) -> Iterator[Finding]:
    curves = _library_curves(updates)
    would_move = not curves or any(curve.warmup or curve.decay != "constant" for curve in curves)
    if would_move and np.ptp(updates.rates) == 0:
        found = f"{scheduler.site} builds a scheduler that nothing steps, so the rate stays at {updates.rates[0]:.4g}."
        yield _finding("never_stepped", found, updates)


def _per_epoch(updates: Updates, schedule: Schedule | None, scheduler: Instance, stepped_at: Site) -> Iterator[Finding]:
    total, has_moved = len(updates.rates), updates.positions[1:] != updates.positions[:-1]
    epoch = 1 if updates.in_epochs else updates.batches.stated_epoch or total
    moves_within_epochs = np.count_nonzero(has_moved) > np.count_nonzero(has_moved[epoch - 1 :: epoch])
    if moves_within_epochs or (epoch == 1 and not updates.in_epochs):
        return
    epochs, curves = math.ceil(total / epoch), _library_curves(updates)
    jump = _jump(updates) or 1
    if curves:
        length: float = curves[0].horizon or curves[0].warmup
    else:
        length = (schedule.horizon or 0) / epoch * jump if schedule else 0
    if updates.in_epochs:
        is_in_updates = _counts_updates(updates) and length >= _FEWEST_IN_AN_EPOCH * epochs * jump
    elif _counts_updates(updates):
        # By ratio, it is nearer to the run's updates than to its epochs.
        is_in_updates = length / jump > math.sqrt(total * epochs)
    else:
        # A length in epochs may be any number, as when a run is cut short. Only the run's own length is a sign.
        is_the_runs = abs(length / jump - total) <= epochs
        is_in_updates = is_the_runs or (length / jump > total / _NEAR and _is_from_the_data(updates))
    is_mostly_unused = length > 2 * epochs * jump
    if is_in_updates and is_mostly_unused and not _steps_within_an_epoch(updates):
        is_lightnings = _noted(updates.optimizer, "_loop", "") == "lightning"
        who = (
            f"Lightning steps the scheduler of {scheduler.site}"
            if is_lightnings
            else f"{stepped_at} steps the scheduler"
        )
        found = f"{who} once an epoch, so it takes {epochs * jump:,.0f} of its {length:,.0f} steps."
        yield _finding("per_epoch", found, updates)


def _counts_updates(updates: Updates) -> bool:
    return any(call.name.startswith(_COUNT_UPDATES) for call in _library_calls(updates))


def _is_from_the_data(updates: Updates) -> bool:
    """Whether a library scheduler's lengths were worked out from the number of examples."""
    settings = [each for term in _library_terms(updates) for each in term.args[2:]]
    return updates.data is not None and updates.data.examples in reachable(settings)


def _steps_within_an_epoch(updates: Updates) -> bool:
    """Whether the loop of a run with one epoch steps the scheduler at all, as it may with the last batch alone."""
    position = updates.event.values[1]
    is_single = not updates.in_epochs and updates.batches.stated_epoch is None
    return is_single and (updates.data is None or (isinstance(position, Term) and position.loop is updates.event.loop))


def _jump(updates: Updates) -> float:
    """How far the scheduler goes when it first moves."""
    jumps = np.diff(updates.positions)
    return float(jumps[(jumps != 0).argmax()])


def _too_often(updates: Updates, schedule: Schedule, scheduler: Instance, stepped_at: Site) -> Iterator[Finding]:
    positions, total = updates.positions, schedule.total
    workers = updates.timeline.number(_noted(scheduler, "_steps_at_once", 1))
    moving = int(positions.argmax())
    if not moving or math.isnan(workers):
        return
    pace = float(positions[moving] - positions[0]) / moving
    repeats = pace / workers if pace / workers >= _OFTEN else 1
    curves = _library_curves(updates)
    if curves and curves[0].horizon:
        end = int(np.searchsorted(positions, curves[0].horizon))
    else:
        end = schedule.horizon or total
    if not 0 < end < total:
        return
    # The decay is over so many times too soon.
    hurry = total / end
    factor = min((1, workers, repeats, workers * repeats), key=lambda each: abs(math.log(hurry / each)))
    if factor == 1 or not 1 / _NEAR <= hurry / factor <= _NEAR:
        return
    used_up = f"so its decay is over by update {end:,} of {total:,}."
    is_both = factor not in (workers, repeats)
    if repeats > 1 and (factor == repeats or is_both):
        is_accumulated = updates.batches.first.accumulation != 1
        when = "on every microbatch" if is_accumulated else f"{repeats:.3g} times for each update"
        yield _finding("per_microbatch", f"{stepped_at} steps the scheduler {when}, {used_up}", updates)
    if workers > 1 and (factor != repeats or is_both):
        yield Finding(
            "per_worker",
            f"{stepped_at} steps the prepared scheduler once for each of {workers:.0f} workers, {used_up} "
            f"Multiply its lengths, at {scheduler.site}, by accelerator.num_processes.",
        )


def _too_soon(updates: Updates, scheduler: Instance, stepped_at: Site) -> Iterator[Finding]:
    """A scheduler that the loop steps ahead of the first update. One that is set going before the loop is meant so."""
    position = updates.event.values[1]
    is_counted = any(isinstance(part, Carried) for part in reachable([position]))
    start = position
    while isinstance(start, Carried):
        start = start.initial
    steps_at_once = updates.timeline.number(_noted(scheduler, "_steps_at_once", 1))
    is_stepped_in_loop = isinstance(start, Term) and start.loop is not None
    if is_counted and is_stepped_in_loop and updates.positions[0] == _jump(updates) == steps_at_once:
        found = f"{stepped_at} steps the scheduler before the optimizer, so its first rate is skipped."
        yield _finding("off_by_one", found, updates)
