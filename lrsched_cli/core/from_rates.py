"""The schedule that applies a given list of rates."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.clock import Clock
from lrsched_cli.core.forms import RELATIVE_ERROR
from lrsched_cli.core.pieces import pieces_of
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Segment, Unit, hold, on_clock
from lrsched_cli.core.shapes import FACTORS, SPANS
from lrsched_cli.errors import LrschedError

_DECAY_NAMES = {"constant": "step", "staircase": "step", "table": "custom"}
_SAME_LEVEL = RELATIVE_ERROR / 100  # two solutions for one rate differ by less


def schedule_from_rates(rates: Floats, batches: Batches) -> Schedule:
    """A schedule whose update t applies `rates[t]`, in closed form wherever the rates have one.

    >>> schedule_from_rates(np.array([0, 0.2, 0.4, 0.3, 0.2, 0.1]), Batches())
    <Schedule: linear, peak 0.4, floor 0, W = 2, T = 6>
    """
    rates = np.asarray(rates, dtype=np.float64)
    _check(rates)
    by_epoch = _by_epoch(rates, batches)
    ticks = rates if by_epoch is None else by_epoch
    unit: Unit = "updates" if by_epoch is None else "epochs"
    highest = float(ticks.max())
    segments = _with_phases(pieces_of(ticks, highest), ticks)
    peak = _peak(segments, highest)
    segments = [_with_level(segment, peak) for segment in _aimed_at(peak, segments)]
    last = segments[-1]
    if last.shape in SPANS and last.phase == "decay" and not last.cycles and len(ticks) - 1 <= last.end <= len(ticks):
        segments.append(hold(last.end, last.last))
    return Schedule(
        segments=tuple(on_clock(segments, unit)),
        total=len(rates),
        peak=peak,
        floor=_floor(segments, peak),
        decay=_decay_name(segments),
        warmup_end=_warmup_end(segments, len(ticks)),
        clock=Clock(batches, float(len(rates))),
        holds_end=True,
    )


def _check(rates: Floats) -> None:
    if not rates.size:
        raise LrschedError("the run makes no update. Check its length.")
    if not (math.isfinite(rates.min()) and math.isfinite(highest := rates.max())):
        update = int(np.isfinite(rates).argmin())
        raise LrschedError(f"the rate of update {update:,} is {rates[update]}. Check the schedule's formula there.")
    if highest <= 0:
        raise LrschedError("no update has a rate above 0. Check the peak rate.")


def _by_epoch(rates: Floats, batches: Batches) -> Floats | None:
    """The rate of each epoch, if the rate moves, and only between epochs."""
    length = batches.stated_epoch
    if not length or length == 1:
        return None
    firsts, whole = rates[::length], len(rates) // length
    if (firsts == firsts[0]).all() or (rates[whole * length :] != firsts[-1]).any():
        return None
    is_flat = (rates[: whole * length].reshape(whole, length) == firsts[:whole, None]).all()
    return firsts.copy() if is_flat else None


def _with_phases(segments: Sequence[Segment], rates: Floats) -> list[Segment]:
    """Name each flat piece by how the curve comes to it and leaves it."""
    named: list[Segment] = []
    for segment, following in zip(segments, [*segments[1:], None], strict=True):
        phase = _flat_phase(segment, named, following, rates) if segment.shape == "constant" else segment.phase
        named.append(replace(segment, phase=phase))
    return named


def _flat_phase(flat: Segment, earlier: list[Segment], following: Segment | None, rates: Floats) -> str:
    if following and all(segment.phase == "warmup" for segment in earlier):
        next_rate, rises_next = rates[int(following.start)], following.phase == "warmup"
        # A loop that sets the rate after each update leaves the first with the optimizer's own.
        is_left_over = following.start == 1
        if next_rate > flat.first * (1 + RELATIVE_ERROR) or (rises_next and (next_rate >= flat.first or is_left_over)):
            return "warmup"
    if not earlier:
        return "stable"
    before = earlier[-1]
    if before.shape == "constant":
        return "decay" if flat.first < before.first else "stable"
    if before.phase == "decay" and following is None:
        return "floor"
    return "stable"


def _peak(segments: list[Segment], highest: float) -> float:
    """The highest rate, or the one from which the decay counts, though a warmup hides it."""
    decay = next((segment for segment in segments if segment.phase == "decay"), None)
    if decay and decay.shape in SPANS and decay.origin >= -1 and decay.first >= highest * (1 - _SAME_LEVEL):
        return decay.first
    short = float(f"{highest:.12g}")
    return short if math.isclose(short, highest, rel_tol=_SAME_LEVEL) else highest


def _aimed_at(peak: float, segments: list[Segment]) -> list[Segment]:
    """A straight warmup that is cut off one tick before the peak still ends there."""
    first, *rest = segments
    if first.shape == "linear" and first.mirrored:
        ahead = first.last + (first.last - first.first) / first.length
        if math.isclose(ahead, peak, rel_tol=_SAME_LEVEL):
            return [replace(first, last=peak, length=first.length + 1), *rest]
    return segments


def _with_level(segment: Segment, level: float) -> Segment:
    """Ends that are `level` but for rounding become exactly that, so that they move with it."""
    if segment.table:
        return segment
    first, last = (
        level if math.isclose(end, level, rel_tol=_SAME_LEVEL) else end for end in (segment.first, segment.last)
    )
    return replace(segment, first=first, last=last)


def _floor(segments: list[Segment], peak: float) -> float:
    decays = [segment for segment in segments if segment.phase == "decay"]
    if not decays:
        return peak
    if segments[-1].phase == "floor":
        return segments[-1].first
    if decays[-1].shape in (*SPANS, *FACTORS):
        return decays[-1].last
    return float(table.rates.min()) if (table := decays[-1].table) else 0.0


def _decay_name(segments: list[Segment]) -> str:
    names = {_DECAY_NAMES.get(segment.shape, segment.shape) for segment in segments if segment.phase == "decay"}
    if len(names) > 1 or any(segment.table for segment in segments):
        return "custom"
    return names.pop() if names else "constant"


def _warmup_end(segments: list[Segment], ticks: int) -> float:
    return next((segment.start for segment in segments if segment.phase != "warmup"), ticks)
