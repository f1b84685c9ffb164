"""What can still be said of a run when the length of its epochs is not known."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.objects import Data, Event
from lrsched_cli.formats.python.terms import After, Fact, Loop, Term, enclosing, is_open, reachable
from lrsched_cli.formats.python.timeline import Burst, Timeline, TooLong, Undetermined
from lrsched_cli.sources.projects.facts import known_values

_TRIAL_LENGTH = 4001  # batches; a prime, so that no run ends with a pass by chance
_TRIAL_PASSES = 7


def for_any_length(machine: Machine, timeline: Timeline, data: Data | None) -> list[Burst] | None:
    """The updates of a run that goes through its data again and again until a count of steps is reached.

    Nothing may count the passes, and passes of different lengths must give the same rates.
    """
    epoch = next(iter(timeline.events)).loop
    if epoch is None or epoch.parent is None or _counts_passes(timeline, epoch):
        return None

    def with_length(batches: int) -> list[Burst]:
        if data is None:
            return _trial(machine, timeline, {epoch.count: batches})
        per_batch = timeline.number(data.batch_size) * timeline.number(data.workers)
        size = {"dataset_size": batches * int(per_batch)} if per_batch >= 1 and is_open(data.examples) else {}
        return _trial(machine, timeline, known_values(machine, data, size))

    first = with_length(_TRIAL_LENGTH)
    total = sum(len(burst.iterations) for burst in first)
    # A stated number of epochs may end the run first. One that is worked out from the data's length is on trial too.
    if not total or timeline.number(epoch.parent.count) < total:
        return None
    second = with_length(total // _TRIAL_PASSES + 1 + _TRIAL_PASSES)
    ours, theirs = (np.concatenate([[], *(burst.values[0] for burst in bursts)]) for bursts in (first, second))
    return first if np.array_equal(ours, theirs) else None


def _counts_passes(timeline: Timeline, epoch: Loop) -> bool:
    """Whether the updates depend on the outer loop's index, or on a variable that it changes by itself."""
    assert epoch.parent is not None
    needed = set(reachable(timeline.roots(), timeline.inputs))
    for variable in needed.intersection(epoch.parent.carried):
        parts = reachable([variable.next], lambda each: each.args if isinstance(each, Term) else ())
        if not any(isinstance(part, After) for part in parts):
            return True
    return epoch.parent.index in needed


def _trial(machine: Machine, timeline: Timeline, supposed: dict[Any, float]) -> list[Burst]:
    trial = Timeline({**timeline.known, **supposed}, list(timeline.events))
    trial.once, trial.enough = timeline.once, timeline.enough
    try:
        return trial.bursts(machine.steps)
    except (Undetermined, TooLong):
        return []


def one_for_each_epoch(
    machine: Machine, timeline: Timeline, events: Sequence[Event], gap: Undetermined
) -> list[Burst] | None:
    """One update for each epoch, if only the length of an epoch is unknown and no rate depends on it."""
    event, epoch = events[0], events[0].loop
    if len(events) > 1 or epoch is None or gap.term is not epoch.count or timeline.enough < math.inf:
        return None
    parts = list(reachable([event.values[0]], timeline.inputs))
    if any(isinstance(part, Term) and part.loop is epoch for part in parts):
        return None
    is_over_data = epoch.stream.data is not None or isinstance(epoch.count, Fact)
    if not is_over_data or len(set(enclosing(epoch)) - timeline.once) > 2:
        return None
    whole = Event(event.subject, (event.values[0], 0), epoch.entered, event.site, epoch.parent)
    steps = epoch.parent.steps if epoch.parent else machine.steps
    steps.append(whole)
    by_epoch = Timeline(timeline.known, [whole])
    by_epoch.once = timeline.once
    try:
        bursts = by_epoch.bursts(machine.steps)
    except (Undetermined, TooLong):
        return None
    finally:
        steps.pop()
    return bursts if bursts and not any(np.isnan(burst.values[0]).any() for burst in bursts) else None
