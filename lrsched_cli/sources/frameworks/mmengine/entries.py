"""The entries of mmengine's `param_scheduler`, each of which edits the current rate r at every tick of its own clock.

An entry acts while begin <= tick < end. With k = tick - begin and n = end - begin - 1, an entry alone takes the rate V
that it finds to:

    LinearLR            V (start + (end - start) k / n)
    ConstantLR          V factor while k < n, then V
    MultiStepLR         V gamma^(the milestones at or before k)
    StepLR              V gamma^floor(k / step_size)
    ExponentialLR       V gamma^k
    CosineAnnealingLR   F + (V - F) (1 + cos(pi k / T_max)) / 2; past T_max it climbs again
    PolyLR              F + (V - F) (1 - k / n)^power

Every edit has the form r -> F + (r - F) factor + addend, so entries that overlap are worked out in the same way.

Source: mmengine 0.10.7, `mmengine/optim/scheduler/param_scheduler.py`.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import values
from lrsched_cli.sources.frameworks.key_reader import KeyReader

_MAX_RUNS = 100_000  # of edits that share a floor


class Span(NamedTuple):
    """Where an entry acts, on its own clock."""

    begin: int
    end: int
    ticks: int  # at which it acts before the run ends
    period: int  # the microbatches in a tick
    scale: int  # the ticks in one unit of the lengths that are written


class Edits(NamedTuple):
    """What an entry does at each of its ticks."""

    factors: Floats
    floor: float = 0.0
    addends: Floats | None = None
    length: float = 0  # the ticks that it needs to finish, or to make its last drop
    milestones: tuple[float, ...] = ()  # in ticks from its begin
    held: float = 1.0  # the factor that it undoes at its last tick


def _ratios(weights: Floats) -> Floats:
    """Each weight over the one before. Nothing comes back from 0."""
    before = np.concatenate([[1.0], weights])[:-1]
    ratios: Floats = np.divide(weights, before, out=np.zeros_like(weights), where=before != 0)
    return ratios


def _linear(entry: KeyReader, span: Span, _: float) -> Edits:
    first, last = entry.read("start_factor", values.share, 1 / 3), entry.read("end_factor", values.share, 1.0)
    length = span.end - span.begin - 1
    if not first and span.ticks > 1:
        entry.refuse("start_factor", "mmengine divides by zero. Write a small factor, such as 1e-6")
    done = np.arange(span.ticks) / (length or 1)
    return Edits(_ratios(first * (1 - done) + last * done), length=length)


def _constant(entry: KeyReader, span: Span, _: float) -> Edits:
    factor, length = entry.read("factor", values.share, 1 / 3), span.end - span.begin - 1
    if not factor and span.ticks > length > 0:
        entry.refuse("factor", "mmengine divides by zero at its end. Write a small factor, such as 1e-6")
    return Edits(_ratios(np.where(np.arange(span.ticks) < (length or 1), factor, 1.0)), held=factor)


def _multi_step(entry: KeyReader, span: Span, _: float) -> Edits:
    gamma, factors = entry.read("gamma", values.non_negative, 0.1), np.ones(span.ticks)
    milestones = [each * span.scale for each in entry.read("milestones", values.list_of(values.non_negative))]
    for milestone in milestones:
        if milestone % 1:
            entry.report("ignored_key", f"MultiStepLR never meets a milestone of {milestone:g} ticks. Round it.")
        elif milestone < span.ticks:
            factors[int(milestone)] *= gamma
    return Edits(factors, length=max(milestones, default=0), milestones=tuple(milestones))


def _step(entry: KeyReader, span: Span, _: float) -> Edits:
    size, ticks = entry.read("step_size", values.positive) * span.scale, np.arange(span.ticks)
    gamma = entry.read("gamma", values.non_negative, 0.1)
    return Edits(np.where((ticks > 0) & (ticks % size == 0), gamma, 1.0), length=size)


def _exponential(entry: KeyReader, span: Span, _: float) -> Edits:
    gamma = entry.read("gamma", values.non_negative)
    if span.scale > 1 and gamma**span.scale < 0.5:
        found = (
            f"convert_to_iter_based leaves gamma = {gamma:g} as it is, and applies it {span.scale:,} times an epoch."
        )
        entry.report("per_microbatch", f"{found} For that decay in an epoch, write {gamma ** (1 / span.scale):.8g}.")
    return Edits(np.where(np.arange(span.ticks) > 0, gamma, 1.0))


def _cosine(entry: KeyReader, span: Span, peak: float) -> Edits:
    length = (entry.given("T_max", values.non_negative) or 0) * span.scale or span.end - span.begin
    floor, share = entry.given("eta_min", values.non_negative), entry.given("eta_min_ratio", values.non_negative)
    if floor is not None and share is not None:
        entry.refuse("eta_min_ratio", "mmengine refuses it beside eta_min. Keep one of the two")
    floor = floor or peak * (share or 0)
    ticks = np.arange(span.ticks)
    factors = _ratios(np.sin(math.pi * (length - ticks) / (2 * length)) ** 2)
    # From the floor, no factor can lead up again.
    turns = ((ticks - 1 - length) % (2 * length) == 0) & (ticks > 0)
    addends = turns * (peak - floor) * math.sin(math.pi / (2 * length)) ** 2
    return Edits(np.where(turns, 1.0, factors), floor, addends, length)


def _poly(entry: KeyReader, span: Span, _: float) -> Edits:
    length, power = span.end - span.begin - 1, entry.read("power", values.positive, 1.0)
    weights = ((length - np.arange(span.ticks)) / length) ** power if length else np.ones(span.ticks)
    return Edits(_ratios(weights), entry.read("eta_min", values.non_negative, 0.0), length=length)


TYPES: dict[str, Callable[[KeyReader, Span, float], Edits]] = {
    "Linear": _linear,
    "Constant": _constant,
    "MultiStep": _multi_step,
    "Step": _step,
    "Exponential": _exponential,
    "CosineAnnealing": _cosine,
    "Poly": _poly,
}


def rates_at(microbatches: Ints, peak: float, entries: Sequence[tuple[Span, Edits]]) -> Floats:
    """The rate in force at each of these microbatches, after all edits up to it."""
    columns: list[tuple[Floats, ...]] = [(np.array([-1.0]), np.ones(1), np.zeros(1), np.zeros(1))]
    for span, edits in entries:
        times = (span.begin + np.arange(span.ticks, dtype=np.float64)) * span.period
        addends = np.zeros(span.ticks) if edits.addends is None else edits.addends
        # Between two epochs, the entries that count microbatches act first.
        order = 2 * times + ((span.period > 1) & (times > 0))
        acts = (edits.factors != 1) | (addends != 0)
        columns.append((order[acts], edits.factors[acts], np.full(int(acts.sum()), edits.floor), addends[acts]))
    order, factors, floors, addends = map(np.concatenate, zip(*columns, strict=True))
    in_turn = np.argsort(order, kind="stable")
    order, factors, floors, addends = order[in_turn], factors[in_turn], floors[in_turn], addends[in_turn]
    breaks = np.flatnonzero((floors[1:] != floors[:-1]) | (addends[1:] != 0)) + 1
    if len(breaks) > _MAX_RUNS:
        raise LrschedError(f"param_scheduler: entries with different floors take turns over {_MAX_RUNS:,} times.")
    rates, rate = np.empty(len(order)), peak
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        for start, stop in pairwise([0, *breaks.tolist(), len(order)]):
            rates[start:stop] = floors[start] + (rate + addends[start] - floors[start]) * factors[start:stop].cumprod()
            rate = rates[stop - 1]
    return rates[np.searchsorted(order, 2 * microbatches + 1, side="right") - 1]
