"""The closed form of one rate, with the numbers filled in."""

import numpy as np

from lrsched_cli.core.numbers import rate
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment
from lrsched_cli.core.shapes import FACTORS, SPANS


def closed_form(schedule: Schedule, update: int) -> str:
    """The formula that gives one update its rate, as text."""
    update = min(update, schedule.total) if schedule.holds_end else update
    segment = schedule.segment_at(update)
    position = schedule.position(segment.unit, update)
    if segment.times:
        formula = " * ".join(f"({_formula(part, position)})" for part in (segment, *segment.times))
    else:
        formula = _formula(segment, position)
    scale = schedule.batches.stage_at(update).rate_scale
    if scale != 1:
        formula = f"{rate(scale)} * ({formula})"
    if segment.table:
        return f"{formula}, from a table of rates, since the curve has no closed form here"
    if segment.shape == "constant":
        return f"{formula}, which is flat here"
    if position != update or segment.unit == "epochs":
        clock = "stretched clock" if schedule.clock.stretches else "clock"
        formula += f", on a {clock} that reads {_plain(position)} {segment.unit}"
    return formula


def _plain(number: float) -> str:
    return f"{number:.15g}"


def _minus(a: float, b: float) -> str:
    if b == 0:
        return _plain(a)
    sign = "-" if b > 0 else "+"
    return f"({_plain(a)} {sign} {_plain(abs(b))})"


def _formula(segment: Segment, position: float) -> str:
    first, last, origin = segment.first, segment.last, segment.origin
    if segment.shape in ("constant", "table"):
        return rate(float(segment.rates(np.array([position]))[0]))
    reached = position if segment.shape in SPANS else max(position, origin)
    elapsed, length = _minus(reached, origin), _plain(segment.length)
    p = f"{elapsed} / {_minus(segment.end, origin) if segment.shape in SPANS else length}"
    if segment.cycles:
        p = f"frac({_plain(segment.cycles)} * {p})"
    numbers = {"p": p, "x": elapsed, "length": length, "gamma": rate(segment.parameter)}
    if segment.shape not in SPANS:
        shifted = _plain(max(position, origin) - origin + segment.length)
        product = f"{rate(first)} * {FACTORS[segment.shape].text.format(shifted=shifted, **numbers)}"
        return f"max({rate(last)}, {product})" if last else product
    span = SPANS[segment.shape]
    weight = (span.rising if segment.mirrored else span.falling).format(**numbers)
    if segment.parameter != 1 and "{gamma}" not in span.falling:
        weight = weight if segment.shape == "polynomial" and not segment.mirrored else f"({weight})"
        weight = f"{weight}^{rate(segment.parameter)}"
    base, tip = (first, last) if segment.mirrored else (last, first)
    return f"{rate(base)} + ({rate(tip)} - {rate(base)}) * {weight}" if base else f"{rate(tip)} * {weight}"
