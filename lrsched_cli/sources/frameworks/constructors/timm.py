"""`timm.scheduler`'s classes, as functions of the t that is passed to `step` or `step_update`.

With the optimizer's rate P, I = warmup_lr_init and W = warmup_t, the warmup is I + (P - I) t / W. After it, y = t - W
with `warmup_prefix`, and otherwise y = t. Cycle i has t_initial cycle_mul^i steps, of which the share p has passed.
It falls from P cycle_decay^i towards F = lr_min by a weight, and after cycle_limit cycles the rate is F.

    CosineLRScheduler      the weight (1 + cos(pi p)) / 2
    PolyLRScheduler        the weight (1 - p)^power
    TanhLRScheduler        the weight (1 - tanh(lb (1 - p) + ub p)) / 2, which is neither 1 at the start nor 0 at the
                           end. Without `warmup_prefix`, the warmup aims at lr(W) and not at P
    StepLRScheduler        P decay_rate^floor(y / decay_t)
    MultiStepLRScheduler   P decay_rate^(the milestones at or before y + 1)

`warmup_prefix` is on by default for the last two only. With `t_in_epochs`, the default, t counts epochs.

Source: timm 1.0.32, the files `timm/scheduler/*_lr.py`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lrsched_cli.core.segments import Segment, fall, hold, in_force
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import values
from lrsched_cli.sources.frameworks.clocks import MAX_CYCLES
from lrsched_cli.sources.frameworks.constructors.binding import Constructor, bind, optimizer_rate, pasted
from lrsched_cli.sources.frameworks.constructors.cycles import JUST_AFTER
from lrsched_cli.sources.frameworks.constructors.library import Curve, Library, Limit
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.frameworks.timm import after_warmup, cycle_spans, milestone_drops
from lrsched_cli.sources.source import Origin

# The segment of one cycle, from its start and end, its peak and its floor.
_Cycle = Callable[[float, float, float, float], Segment]


def _cycles(reader: KeyReader, peak: float, decay: str, cycle: _Cycle) -> Curve:
    if reader.read("k_decay", values.positive, 1.0) != 1:
        reader.unsupported("k_decay")
    length, floor = reader.read("t_initial", values.positive), reader.read("lr_min", values.non_negative, 0.0)
    growth, shrink = reader.read("cycle_mul", values.positive, 1.0), reader.read("cycle_decay", values.share, 1.0)
    count = reader.read("cycle_limit", values.positive_count, 1)
    if count > MAX_CYCLES:
        reader.refuse("cycle_limit", f"the limit is {MAX_CYCLES:,} cycles")
    bounds = [span * length for span in cycle_spans(growth, count)]
    segments = [cycle(bounds[i], bounds[i + 1], peak * shrink**i, floor) for i in range(count)]
    segments.append(hold(bounds[-1], floor))
    if growth != 1:
        segments = [replace(s, start=_cycle_start(s.start, i, length, growth)) for i, s in enumerate(segments)]
    limit = None
    if growth < 1:
        end = length / (1 - growth)
        error = LrschedError(f"{reader.document.name} fails {end:g} steps into its cycles. Raise cycle_mul.")
        limit = Limit(math.ceil(end - JUST_AFTER) - 1, error)
    return Curve(segments, limit=limit, facts={"floor": floor, "decay": decay})


def _cycle_start(start: float, index: int, length: float, growth: float) -> float:
    """timm finds the cycle by a logarithm, whose rounding decides where a step on the boundary belongs."""
    step = round(start)
    grown = 1 - step / length * (1 - growth)
    if abs(start - step) >= JUST_AFTER or grown <= 0:
        return start
    return step if math.log(grown, growth) >= index else step + JUST_AFTER


def _cosine(reader: KeyReader, peak: float) -> Curve:
    return _cycles(reader, peak, "cosine", partial(fall, shape="cosine"))


def _polynomial(reader: KeyReader, peak: float) -> Curve:
    power = reader.read("power", values.positive, 0.5)
    return _cycles(reader, peak, "polynomial", partial(fall, shape="polynomial", parameter=power))


def _tanh(reader: KeyReader, peak: float) -> Curve:
    low, high = reader.read("lb", values.signed, -7.0), reader.read("ub", values.positive, 3.0)
    if low >= high:
        reader.refuse("lb", "timm needs it below ub")

    def cycle(start: float, end: float, top: float, floor: float) -> Segment:
        # The shape runs from -ub to ub, so its origin is where the cycle passes -ub.
        origin = end - (end - start) * 2 * high / (high - low)
        return replace(fall(origin, end, top, floor, "tanh", parameter=high), start=start)

    return _cycles(reader, peak, "tanh", cycle)


def _step(reader: KeyReader, peak: float) -> Curve:
    period, gamma = reader.read("decay_t", values.positive), reader.read("decay_rate", values.non_negative, 1.0)
    return Curve([Segment(0, "decay", "staircase", first=peak, length=period, parameter=gamma)])


def _multi_step(reader: KeyReader, peak: float) -> Curve:
    milestones = reader.read("decay_t", values.list_of(values.non_negative))
    if milestones != sorted(milestones):
        reader.refuse("decay_t", "timm searches it as a sorted list, so write it in rising order")
    return Curve(milestone_drops(milestones, reader.read("decay_rate", values.non_negative, 1.0), peak))


_CYCLES = "lr_min cycle_mul cycle_decay cycle_limit"
_COMMON = "warmup_t warmup_lr_init warmup_prefix t_in_epochs noise_range_t noise_pct noise_std noise_seed"
_CLASSES = {
    "CosineLRScheduler": Constructor(f"optimizer t_initial {_CYCLES} {_COMMON} k_decay initialize", _cosine),
    "PolyLRScheduler": Constructor(f"optimizer t_initial power {_CYCLES} {_COMMON} k_decay initialize", _polynomial),
    "TanhLRScheduler": Constructor(f"optimizer t_initial lb ub {_CYCLES} {_COMMON} initialize", _tanh),
    "StepLRScheduler": Constructor(f"optimizer decay_t decay_rate {_COMMON} initialize", _step),
    "MultiStepLRScheduler": Constructor(f"optimizer decay_t decay_rate {_COMMON} initialize", _multi_step),
}


def _curve(outer: KeyReader) -> Curve:
    reader, constructor = bind(outer, pasted(outer.document), _CLASSES)
    if reader.document.has("noise_range_t"):
        reader.unsupported("noise_range_t")
    peak = optimizer_rate(outer)
    decay: Curve = constructor.build(reader, peak)
    warmup = reader.read("warmup_t", values.non_negative, 0.0)
    reader.derive("warmup", "warmup_t")
    has_prefix = reader.read("warmup_prefix", values.boolean, constructor.build in (_step, _multi_step))
    prefix, target = warmup if has_prefix else 0, peak
    if constructor.build is _tanh and not has_prefix:
        under_way = [segment for segment in decay.segments if segment.start <= warmup][-1]
        target = float(under_way.rates(np.array([warmup]))[0])
    first = reader.read("warmup_lr_init", values.non_negative, 0.0)
    in_epochs = reader.read("t_in_epochs", values.boolean, True)
    if in_epochs:
        reader.origins["indexed_by"] = Origin("rule", "t_in_epochs is true")
    return Curve(
        after_warmup(in_force(decay.segments), warmup, prefix=prefix, first=first, peak=target),
        limit=decay.limit and decay.limit._replace(position=decay.limit.position + math.floor(prefix)),
        facts={**decay.facts, "peak": peak, "warmup_end": warmup},
        in_epochs=in_epochs,
    )


LIBRARY = Library(("timm",), _CLASSES, _curve)
