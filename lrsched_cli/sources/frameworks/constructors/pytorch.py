"""`torch.optim.lr_scheduler`, stepped once after each update.

The constructor sets lr(0). With the optimizer's rate P, F = eta_min, and n = total_iters:

    StepLR, MultiStepLR           P gamma^(the drops at or before t)
    ExponentialLR                 P gamma^t
    LinearLR                      P (start + (end - start) min(t, n) / n)
    ConstantLR                    P factor before n, and P from n on
    PolynomialLR                  P (1 - min(t, n) / n)^power
    CosineAnnealingLR             F + (P - F) (1 + cos(pi t / T_max)) / 2; F at T_max, and then it climbs again
    CosineAnnealingWarmRestarts   that cosine in cycles of T_0 T_mult^i updates; F is never applied
    OneCycleLR                    S = max_lr / div_factor at 0, max_lr at pct_start T - 1, S / final_div_factor at T - 1
    SequentialLR                  from each milestone m, the next scheduler at t - m
    ChainedScheduler              the product of its schedulers' factors

`step(epoch)` takes the same closed forms at any real t. Only there, warm restarts find their cycle by a logarithm,
whose rounding can miss a restart by one call; that is not modelled. `CyclicLR` is in `cyclic.py`.

Source: PyTorch 2.13.0, `torch/optim/lr_scheduler.py`.
"""

import math
from bisect import bisect_right
from dataclasses import replace
from typing import Any, NoReturn

from lrsched_cli.core.batches import ceil_div
from lrsched_cli.core.schedule import MAX_TOTAL, Schedule
from lrsched_cli.core.segments import Segment, drops, fall, hold, joined, rise
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.frameworks.constructors import cyclic
from lrsched_cli.sources.frameworks.constructors.binding import (
    Constructor,
    bind,
    build,
    call_batches,
    children,
    counts_epochs,
    is_worked_out,
    line,
    optimizer_rate,
    pasted,
    place,
    updates_per_step,
)
from lrsched_cli.sources.frameworks.constructors.library import Curve, Library, Limit
from lrsched_cli.sources.frameworks.contract import Framework
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Origin

# These derive each rate from the one before by a factor, so chaining multiplies them. The others overwrite it.
_FACTORS = ("StepLR", "MultiStepLR", "ExponentialLR", "LinearLR", "ConstantLR", "PolynomialLR", "CosineAnnealingLR")
_CONTAINERS = ("SequentialLR", "ChainedScheduler")
# A product of factors takes the phase of the one that comes first here.
_PHASE_PRIORITY = ("warmup", "decay", "floor", "stable")
# Stands in for a missing length of OneCycleLR, and is long enough for each of its phases.
_CYCLE_STAND_IN = 100


def _step(reader: KeyReader, peak: float) -> list[Segment]:
    period, gamma = reader.read("step_size", values.positive_count), reader.read("gamma", values.non_negative, 0.1)
    return [Segment(0, "decay", "staircase", first=peak, length=period, parameter=gamma)]


def _multi_step(reader: KeyReader, peak: float) -> list[Segment]:
    gamma = reader.read("gamma", values.non_negative, 0.1)
    return drops([(milestone, gamma) for milestone in reader.read("milestones", values.list_of(values.count))], peak)


def _exponential(reader: KeyReader, peak: float) -> list[Segment]:
    return [Segment(0, "decay", "exponential", first=peak, parameter=reader.read("gamma", values.non_negative))]


def _linear(reader: KeyReader, peak: float) -> list[Segment]:
    first, last = reader.read("start_factor", values.share, 1 / 3), reader.read("end_factor", values.share, 1.0)
    if not first:
        reader.refuse("start_factor", "PyTorch refuses 0. Write a small factor, such as 1e-8")
    length = reader.read("total_iters", values.count, 5)
    return line(0, length, peak * first, peak * (last if length else first))


def _constant(reader: KeyReader, peak: float) -> list[Segment]:
    factor, length = reader.read("factor", values.share, 1 / 3), reader.read("total_iters", values.count, 5)
    first = hold(0, peak * factor, "warmup" if factor < 1 and length else "stable")
    return [first, hold(length, peak, "stable")] if length else [first]


def _polynomial(reader: KeyReader, peak: float) -> list[Segment]:
    length, power = reader.read("total_iters", values.positive_count, 5), reader.read("power", values.positive, 1.0)
    return line(0, length, peak, 0.0, power)


def _cosine(reader: KeyReader, peak: float) -> list[Segment]:
    length, floor = reader.read("T_max", values.positive), reader.read("eta_min", values.non_negative, 0.0)
    return [fall(0, length, peak, floor, "cosine")]


def _warm_restarts(reader: KeyReader, peak: float) -> list[Segment]:
    length, growth = reader.read("T_0", values.positive_count), reader.read("T_mult", values.positive_count, 1)
    floor = reader.read("eta_min", values.non_negative, 0.0)
    segments, start = [], 0
    while growth > 1 and start <= MAX_TOTAL:
        segments.append(fall(start, start + length, peak, floor, "cosine"))
        start, length = start + length, length * growth
    return [*segments, fall(start, start + length, peak, floor, "cosine", cycles=1)]


def _one_cycle_total(reader: KeyReader) -> int:
    if any(is_worked_out(reader, key) for key in ("total_steps", "epochs", "steps_per_epoch")):
        if counts_epochs(reader) and not reader.document.has("total_steps"):
            reader.refuse("steps_per_epoch", "stepped once an epoch, the cycle needs it and epochs written out")
        total = reader.length("total", call_batches(reader))
        if total is None:
            reader.need("total", "OneCycleLR's length is worked out by the script")
        return ceil_div(total, updates_per_step(reader)) if total else _CYCLE_STAND_IN
    if not reader.document.has("total_steps"):
        return reader.read("epochs", values.positive_count) * reader.read("steps_per_epoch", values.positive_count)
    return reader.read("total_steps", values.positive_count)


def _one_cycle(reader: KeyReader, _: float) -> list[Segment]:
    peak = reader.read("max_lr", lambda rates: values.list_of(values.positive)(rates or 0)[0], role="peak")
    total = _one_cycle_total(reader)
    first = peak / reader.read("div_factor", values.positive, 25.0)
    floor = first / reader.read("final_div_factor", values.positive, 1e4)
    shape = {"cos": "cosine", "linear": "linear"}[reader.choice("anneal_strategy", ("cos", "linear"), "cos")]
    top = reader.read("pct_start", values.share, 0.3) * total - 1
    if top == 0:
        reader.refuse("pct_start", "PyTorch divides by zero when the rise is exactly one step. Change it")
    reader.origins["warmup"] = Origin("rule", f"pct_start x {total} - 1 = {top:.12g}, not rounded")
    if not reader.read("three_phase", values.boolean, False):
        return [rise(top, first, peak, shape), fall(top, total - 1, peak, floor, shape)]
    turn = 2 * top
    return [
        rise(top, first, peak, shape),
        fall(top, turn, peak, first, shape),
        fall(turn, total - 1, first, floor, shape),
    ]


def _nested_cyclic(reader: KeyReader, _: float) -> NoReturn:
    raise Unsupported(place(reader), "found CyclicLR among other schedulers, where it resets their base rate")


def _sequential(reader: KeyReader, peak: float) -> tuple[Segment, ...]:
    calls, milestones = children(reader, "schedulers", "milestones")
    if len(reader.notes.calls) > 1:
        # The outer one starts this one with a step that it counts, so its milestones come an update early.
        milestones = [max(0, milestone - 1) for milestone in milestones]
    for position, call in enumerate(calls):
        name = getattr(call, "function", "")
        if name == "OneCycleLR":
            raise Unsupported(place(reader), "found OneCycleLR in SequentialLR, where it resets the others' base rate")
        if position and name in _CONTAINERS:
            raise LrschedError(
                f"{place(reader)}: PyTorch fails at the milestone where a nested {name} takes over. Flatten it."
            )
    before = len(reader.notes.calls)
    first = _build(reader, calls[0], peak)
    _refuse_a_misstart(reader, reader.notes.calls[before:])
    return joined([first, *(_build(reader, call, peak) for call in calls[1:])], milestones)


def _refuse_a_misstart(reader: KeyReader, nested: list[str]) -> None:
    """A nested scheduler is started by an ordinary step, on which three classes wrongly apply a factor."""
    started = nested[: 1 + nested.count("SequentialLR")] if "ChainedScheduler" not in nested else nested
    if wrong := {"ExponentialLR", "PolynomialLR", "CosineAnnealingLR"}.intersection(started[1:]):
        raise Unsupported(
            place(reader), f"found {min(wrong)} at the start of a nested {nested[0]}, which PyTorch misstarts"
        )


def _chained(reader: KeyReader, peak: float) -> list[Segment]:
    calls, _ = children(reader, "schedulers")
    curves = [_build(reader, call, 1.0) for call in calls]
    for call, curve in zip(calls, curves, strict=True):
        if call.function not in (*_FACTORS, "ChainedScheduler") or (curve[-1].shape == "cosine" and curve[-1].last):
            raise Unsupported(place(reader), f"found {call.function} in ChainedScheduler, not as a pure factor")
    starts = [[segment.start for segment in curve] for curve in curves]
    product = []
    for start in sorted({start for each in starts for start in each}):
        parts = [curve[max(bisect_right(each, start) - 1, 0)] for curve, each in zip(curves, starts, strict=True)]
        lead, *others = sorted(parts, key=lambda part: _PHASE_PRIORITY.index(part.phase))
        product.append(replace(lead.scaled(peak), start=start, times=(*lead.times, *others)))
    return product


_ONE_CYCLE = (
    "optimizer max_lr total_steps epochs steps_per_epoch pct_start anneal_strategy cycle_momentum "
    "base_momentum max_momentum div_factor final_div_factor three_phase"
)
_CLASSES = {
    name: Constructor(parameters + ("" if name == "ChainedScheduler" else " last_epoch verbose"), constructor)
    for name, parameters, constructor in [
        ("StepLR", "optimizer step_size gamma", _step),
        ("MultiStepLR", "optimizer milestones gamma", _multi_step),
        ("ExponentialLR", "optimizer gamma", _exponential),
        ("LinearLR", "optimizer start_factor end_factor total_iters", _linear),
        ("ConstantLR", "optimizer factor total_iters", _constant),
        ("PolynomialLR", "optimizer total_iters power", _polynomial),
        ("CosineAnnealingLR", "optimizer T_max eta_min", _cosine),
        ("CosineAnnealingWarmRestarts", "optimizer T_0 T_mult eta_min", _warm_restarts),
        ("OneCycleLR", _ONE_CYCLE, _one_cycle),
        ("CyclicLR", cyclic.PARAMETERS, _nested_cyclic),
        ("SequentialLR", "optimizer schedulers milestones", _sequential),
        ("ChainedScheduler", "schedulers optimizer", _chained),
    ]
}


def _build(reader: KeyReader, call: Any, peak: float) -> tuple[Segment, ...]:
    return build(reader, call, _CLASSES, peak)


def _curve(reader: KeyReader) -> Curve:
    call = pasted(reader.document)
    if getattr(call, "function", "") == "CyclicLR":
        arguments, _ = bind(reader, call, _CLASSES)
        return cyclic.curve(arguments)
    if getattr(call, "function", "") == "OneCycleLR":
        segments = _build(reader, call, 1.0)
        steps = round(segments[-1].end) + 1
        reader.origins["total"] = Origin("key", "total_steps")
        error = LrschedError(f"{place(reader)}: OneCycleLR fails past its {steps} steps. Raise those to the run's.")
        return Curve(segments, steps, Limit(steps, error))
    segments = _build(reader, call, optimizer_rate(reader))
    # Past its end, a chained cosine adds to the rate instead of scaling it.
    ends = [part.end for s in segments if s.times for part in (s, *s.times) if part.shape == "cosine"]
    if not ends:
        return Curve(segments)
    error = Unsupported(place(reader), "found a chained CosineAnnealingLR that runs past T_max")
    return Curve(segments, limit=Limit(math.floor(min(ends)) + 1, error))


LIBRARY = Library(("torch",), _CLASSES, _curve)


def read(reader: KeyReader) -> Schedule:
    """The schedule of a pasted scheduler, at the rate of its optimizer."""
    schedule = LIBRARY.read(reader)
    steps = ceil_div(schedule.total, updates_per_step(reader))
    first_cycle = next((s for s in schedule.segments if s.shape == "cosine"), None)
    if "CosineAnnealingWarmRestarts" in reader.notes.calls and first_cycle and first_cycle.end >= steps:
        restart = schedule.first_update(first_cycle.unit, first_cycle.end)
        message = f"The first restart is at update {restart}, past the run's last. Lower T_0."
        reader.report("no_restart", message)
    return schedule


FRAMEWORK = Framework(versions=("2.13",), recognises=LIBRARY.recognises, read=read, aliases=("torch",))
