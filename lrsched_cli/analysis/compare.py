"""How schedules differ, by update and by example."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.phase_list import PhaseFacts, phase_list
from lrsched_cli.core.difference import apart, first_difference
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.search import Range, breaks_of, shared_range
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.core.sums import totals

_WHOLE_UPDATE = 1 - 1e-6  # one update, less the rounding of a count that was converted twice


class Gap(NamedTuple):
    """The two rates at one update or example count."""

    at: int
    first_lr: float
    other_lr: float


@dataclass(frozen=True)
class View:
    """One schedule against the first, over the stretch that both cover."""

    lengths: tuple[int, int]
    same_length: bool
    first: Gap | None = None
    largest: Gap | None = None

    @property
    def same(self) -> bool:
        """Whether the lengths and all the rates agree."""
        return self.same_length and self.first is None


@dataclass(frozen=True)
class Entry:
    """One schedule's sums, and how it differs from the first."""

    name: str
    schedule: Schedule
    area: float
    early_area: float
    weight_retained: float | None
    by_update: View | None = None  # None for the first schedule
    by_example: View | None = None  # None also where a global batch is unknown
    shift: int | None = None  # its update t gets the first's lr(t + shift)
    phases: tuple[PhaseFacts, PhaseFacts] | None = None  # the first's and its own, at the first update that differs

    @property
    def timescale(self) -> float | None:
        """AdamW's timescale at the peak, 1 / (rate x decay), in updates."""
        decay = self.schedule.weight_decay
        return 1 / self.schedule.peak / decay if decay else None

    @property
    def timescale_examples(self) -> float | None:
        """The timescale in examples, at the batch in force when the warmup ends."""
        batch = self.schedule.batches.stage_at(self.schedule.warmup).global_batch
        return self.timescale * batch if self.timescale and batch else None


@dataclass(frozen=True)
class Comparison:
    """Schedules, each against the first."""

    entries: tuple[Entry, ...]
    window: int  # the updates over which the early area is summed

    @property
    def same_by_update(self) -> bool:
        """Whether every schedule applies the first one's rates, update for update."""
        return all(entry.by_update and entry.by_update.same for entry in self.entries[1:])

    @property
    def same_by_example(self) -> bool | None:
        """The same, example for example. None if an unknown global batch leaves that open."""
        views = [entry.by_example for entry in self.entries[1:]]
        if any(view is not None and not view.same for view in views):
            return False
        return None if None in views else True


def compare(named: Sequence[tuple[str, Schedule]], window: int | None = None) -> Comparison:
    """The early window defaults to the longest warmup, or without any to a tenth of the shortest run."""
    shortest = min(schedule.total for _, schedule in named)
    window = min(shortest, window or max(schedule.warmup for _, schedule in named) or max(1, shortest // 10))
    base, entries = named[0][1], []
    for position, (name, schedule) in enumerate(named):
        area, retained = totals(schedule)
        entry = Entry(name, schedule, area, totals(schedule, window).area, retained)
        if position > 0:
            view = by_update(base, schedule)
            entry = replace(entry, by_update=view, by_example=by_example(base, schedule))
            if view.first:
                entry = replace(entry, shift=_shift(base, schedule), phases=_phases_at(view.first.at, base, schedule))
        entries.append(entry)
    return Comparison(tuple(entries), window)


def by_update(a: Schedule, b: Schedule) -> View:
    """Rates are compared at equal updates."""
    lengths, first = (a.total, b.total), first_difference(a, b)
    if first is None:
        return View(lengths, a.total == b.total)
    widest = shared_range(a, b).largest(lambda t: np.abs(a.lr(t) - b.lr(t)))
    return View(lengths, a.total == b.total, *(Gap(t, a.lr(t), b.lr(t)) for t in (first, widest)))


def by_example(a: Schedule, b: Schedule) -> View | None:
    """Rates are compared where the larger batch starts an update, with the other curve read at the same count."""
    if not (a.batches.first.global_batch and b.batches.first.global_batch):
        return None
    lengths = int(a.batches.consumed(a.total)), int(b.batches.consumed(b.total))
    # A run cannot stop in the middle of an update, so less than one batch is no difference in length.
    last_batch = max(each.batches.stage_at(each.total - 1).examples or 1 for each in (a, b))
    same_length = abs(lengths[0] - lengths[1]) < last_batch
    gaps = []
    if _is_ever_larger(b, a):
        gaps += [Gap(gap.at, gap.other_lr, gap.first_lr) for gap in _gaps_at_own_updates(b, a, min(lengths))]
    if _is_ever_larger(a, b) or not _is_ever_larger(b, a):
        gaps += _gaps_at_own_updates(a, b, min(lengths))
    if not gaps:
        return View(lengths, same_length)
    return View(lengths, same_length, min(gaps), max(sorted(gaps), key=lambda gap: abs(gap.first_lr - gap.other_lr)))


def _gaps_at_own_updates(own: Schedule, other: Schedule, limit: int) -> list[Gap]:
    """The first and the largest difference, among the updates where `own` has the larger batch."""

    def rates(updates: Ints) -> tuple[Floats, Floats]:
        examples, ours = own.batches.progress(updates), own.lr(updates)
        matching = other.batches.updates_at(examples)
        is_larger = other.batches.updates_at(own.batches.progress(updates + 1)) - matching > _WHOLE_UPDATE
        return ours, np.where(is_larger & (examples < limit), other.lr(matching), ours)

    def breaks(start: int, stop: int) -> Ints:
        # The other curve is read between its updates too, so a jump may come up to one of them before its break.
        theirs = other.batches.progress(np.add.outer(breaks_of(other, 0, other.total), [-1, 0]).ravel())
        return np.concatenate([breaks_of(own, start, stop), np.ceil(own.batches.updates_at(theirs)).astype(np.int64)])

    updates = Range(0, math.ceil(own.batches.updates_for(limit)) - 1, breaks, own.has_table or other.has_table)
    first = updates.first(lambda t: apart(*rates(t), own.peak))
    if first is None:
        return []
    found = np.array([first, updates.largest(lambda t: np.abs(np.subtract(*rates(t))))])
    pairs = rates(found)
    return [Gap(int(own.batches.consumed(int(t))), float(x), float(y)) for t, x, y in zip(found, *pairs, strict=True)]


def _is_ever_larger(own: Schedule, other: Schedule) -> bool:
    ours, theirs = ([stage.examples or 1 for stage in each.batches.stages] for each in (own, other))
    return max(ours) > min(theirs)


def _phases_at(update: int, a: Schedule, b: Schedule) -> tuple[PhaseFacts, PhaseFacts] | None:
    """None unless a plan is written in phases, which its user knows by name."""
    if not (a.is_phased or b.is_phased):
        return None
    ours, theirs = ([phase for phase in phase_list(each) if phase.start <= update][-1] for each in (a, b))
    return ours, theirs


def _shift(a: Schedule, b: Schedule) -> int | None:
    updates = shared_range(a, b, start=1)

    def is_shifted(by: int) -> bool:
        return updates.first(lambda t: apart(b.lr(t), a.lr(t + by), a.peak)) is None

    return next(filter(is_shifted, (1, -1)), None) if updates.stop > updates.start else None
