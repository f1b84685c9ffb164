"""From the updates that a script records for one optimizer to the rate of each."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.segments import Floats
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.objects import Data, Event, Instance
from lrsched_cli.formats.python.store import condition_of, conjuncts
from lrsched_cli.formats.python.terms import Fact, Loop, enclosing, is_open, reachable
from lrsched_cli.formats.python.timeline import Burst, Timeline, TooLong, Undetermined
from lrsched_cli.sources.projects import refusals
from lrsched_cli.sources.projects.facts import divided_into_batches, known_values
from lrsched_cli.sources.projects.unknown_epoch import for_any_length, one_for_each_epoch
from lrsched_cli.spelling import option


@dataclass(frozen=True)
class Updates:
    """What one optimizer applies."""

    optimizer: Instance
    event: Event  # the first place in the code where it steps
    rates: Floats
    positions: Floats  # of its scheduler
    batches: Batches
    data: Data | None
    timeline: Timeline
    in_epochs: bool = False  # each rate is a whole epoch's


def events_in(steps: Sequence[Any]) -> Iterator[Event]:
    """All that was recorded, in the order of the code."""
    for step in steps:
        if isinstance(step, Loop):
            yield from events_in(step.steps)
        else:
            yield step


def updates_of(machine: Machine, events: Sequence[Event], flags: Mapping[str, Any]) -> Updates | None:
    """None if the run never reaches them. `flags` are the facts that the user gives."""
    optimizer, data = events[0].subject, training_data(machine, events)
    if data is None and "dataset_size" in flags and (data := divided_into_batches(events, machine.outside)):
        machine.assumptions.append(f"that {data.examples.names[-1]} is the number of training examples")
    timeline = Timeline(known_values(machine, data, flags), events)
    assume_reached(timeline, events)
    _assume_no_resume(machine, timeline, events)
    timeline.enough = flags.get("total", math.inf)
    timeline.once = _repeats_of_the_run(optimizer, events)
    refusals.refuse_escapes(machine, timeline, optimizer, events)
    refusals.refuse_sweeps(timeline, optimizer)
    try:
        bursts = timeline.bursts(machine.steps)
    except Undetermined as gap:
        if bursts := for_any_length(machine, timeline, data) or []:
            rates, positions = _columns(bursts, timeline, events, data)
            batches = replace(_batches(timeline, bursts, data), stated_epoch=None)
            return Updates(optimizer, events[0], rates, positions, batches, data, timeline)
        by_epoch = None if "dataset_size" in flags else one_for_each_epoch(machine, timeline, events, gap)
        if by_epoch is None:
            raise refusals.undetermined(timeline, [gap.term], data, refusals.subject_of(gap)) from None
        rates, positions = _columns(by_epoch, timeline, events, data)
        return Updates(optimizer, events[0], rates, positions, Batches(), data, timeline, in_epochs=True)
    except TooLong as error:
        raise LrschedError(
            f"{error} Pass {option('total')} with the number of updates after which you stop it."
        ) from None
    if not bursts:
        return None
    rates, positions = _columns(bursts, timeline, events, data)
    if len(rates) < timeline.enough < math.inf:
        raise LrschedError(f"{events[0].site}: the run ends after {len(rates):,} updates. Remove {option('total')}.")
    return Updates(optimizer, events[0], rates, positions, _batches(timeline, bursts, data), data, timeline)


def training_data(machine: Machine, events: Sequence[Event]) -> Data | None:
    """What the innermost loop around an update draws its batches from."""
    streams = (loop.stream for event in events for loop in enclosing(event.loop))
    return next((stream.data for stream in streams if stream.data), None) or next(iter(machine.drawn), None)


def assume_reached(timeline: Timeline, events: Sequence[Event]) -> None:
    """A condition without which there is no training at all is taken to hold."""
    guards = []
    for event in events:
        loops = list(enclosing(event.loop))
        guards.append(conjuncts(condition_of(loops[-1].entered if loops else event.happens)))
    for condition in guards[0]:
        is_common = all(condition in guard for guard in guards)
        if is_common and is_open(condition.subject) and math.isnan(timeline.number(condition.subject)):
            timeline.assume(condition.subject, condition.holds)


def _assume_no_resume(machine: Machine, timeline: Timeline, events: Sequence[Event]) -> None:
    """A branch that reads a checkpoint and thereby changes a loop's length is not taken by a fresh run."""
    lengths = [part for event in events for loop in enclosing(event.loop) for part in (loop.count, *loop.stops)]
    for part in list(reachable(lengths, timeline.inputs)) if machine.restoring else ():
        if part in machine.restoring and part not in timeline.known:
            holds, site = machine.restoring[part]
            timeline.assume(part, not holds)
            machine.assumptions.append(f"a fresh run, with no checkpoint to restore at {site}")


def _repeats_of_the_run(optimizer: Instance, events: Sequence[Event]) -> set[Loop]:
    """The loops that start the whole run again, as over folds or seeds.

    An optimizer that is made anew for each pass over the data still belongs to one run.
    """
    around = list(enclosing(optimizer.attributes.loop))
    within = [loop for loop in enclosing(events[0].loop) if loop not in around]
    is_one_pass = len(within) <= 1 and all(loop.stream.data or isinstance(loop.count, Fact) for loop in within)
    if not is_one_pass:
        return set(around)
    return set(around[1 if within else 2 :])


def _columns(bursts: list[Burst], timeline: Timeline, events: Sequence[Event], data: Data | None) -> list[Floats]:
    count = None if timeline.enough == math.inf else int(timeline.enough)
    columns = [
        np.concatenate([burst.values[column] for burst in bursts], dtype=np.float64)[:count] for column in (0, 1)
    ]
    if np.isnan(columns[0]).any():
        update = int(np.isnan(columns[0]).argmax())
        # A later loop may be unknown for another reason.
        loop = next(burst.loop for burst in bursts if np.isnan(burst.values[0]).any())
        rates = [event.values[0] for event in events if event.loop is loop] or [event.values[0] for event in events]
        raise refusals.undetermined(timeline, rates, data, f"the rate of update {update:,}")
    return columns


def _batches(timeline: Timeline, bursts: list[Burst], data: Data | None) -> Batches:
    first = bursts[0]
    is_over_data = first.loop is not None and first.loop.stream.data is not None
    sizes: dict[int, int] = {}
    for burst in bursts:
        sizes[burst.passage] = sizes.get(burst.passage, 0) + len(burst.iterations)
    *earlier, last = sizes.values()
    is_regular = first.loop is not None and len(set(earlier)) == 1 and last <= earlier[0]
    epoch = earlier[0] if is_regular and all(burst.loop is first.loop for burst in bursts) else None
    if data is None:
        return Batches((Stage(workers=None),), stated_epoch=epoch)
    accumulation = _accumulation(first) if is_over_data or not _draws_within(first.loop) else None
    stage = Stage(
        batch_size=timeline.count(data.batch_size), accumulation=accumulation, workers=timeline.count(data.workers)
    )
    return Batches((stage,), dataset_size=timeline.count(data.examples), stated_epoch=epoch if is_over_data else None)


def _accumulation(first: Burst) -> int:
    """The batches from one update to the next."""
    gaps = np.diff(first.iterations[:3], prepend=-1)
    return max(1, int(gaps.max()))


def _draws_within(loop: Loop | None) -> bool:
    """Whether each update may take several batches, in a loop of its own."""
    return loop is not None and any(isinstance(step, Loop) and not isinstance(step.count, Fact) for step in loop.steps)
