"""The closed form of one rate, with the numbers filled in."""

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import SPANS, Segment
from lrsched_cli.render.numbers import rate

# Weights that fall from 1 to 0 in p, and the same played backwards.
_FALLING = {
    "linear": "(1 - {p})",
    "cosine": "(1 + cos(pi * {p})) / 2",
    "polynomial": "(1 - {p})",
    "one_minus_sqrt": "(1 - sqrt({p}))",
    "halving": "(2 * 0.5^({p}) - 1)",
}
_RISING = {
    "linear": "{p}",
    "cosine": "(1 - cos(pi * {p})) / 2",
    "polynomial": "{p}",
    "one_minus_sqrt": "(1 - sqrt(1 - {p}))",
    "log": "ln({x}) / ln({length})",
}
_FACTORS = {
    "exponential": "{gamma}^({p})",
    "staircase": "{gamma}^floor({p})",
    "inverse_sqrt": "sqrt({length} / {shifted})",
}


def closed_form(schedule: Schedule, update: int) -> str:
    update = min(update, schedule.total) if schedule.holds_end else update
    segment = schedule.segment_at(update)
    position = schedule.position(segment.unit, update)
    formula = " * ".join(
        f"({_formula(part, position)})" if segment.times else _formula(part, position)
        for part in (segment, *segment.times)
    )
    scale = schedule.batches.stage_at(update).rate_scale
    if scale != 1:
        formula = f"{rate(scale)} * ({formula})"
    if segment.shape == "constant":
        return f"{formula}, which is flat here"
    if position != update or segment.unit == "epochs":
        stretched = "stretched " * bool(schedule.clock.stretches)
        formula += f", on a {stretched}clock that reads {_plain(position)} {segment.unit}"
    return formula


def _plain(number: float) -> str:
    return f"{number:.15g}"


def _minus(a: float, b: float) -> str:
    return f"({_plain(a)} {'-' if b > 0 else '+'} {_plain(abs(b))})" if b else _plain(a)


def _formula(segment: Segment, position: float) -> str:
    first, last, origin = segment.first, segment.last, segment.origin
    if segment.shape == "constant":
        return rate(first)
    elapsed, length = _minus(max(position, origin), origin), _plain(segment.length)
    p = f"{elapsed} / {_minus(segment.end, origin) if segment.shape in SPANS else length}"
    if segment.cycles:
        p = f"frac({_plain(segment.cycles)} * {p})"
    numbers = {"p": p, "x": elapsed, "length": length, "gamma": rate(segment.parameter)}
    if segment.shape not in SPANS:
        shifted = _plain(max(position, origin) - origin + segment.length)
        product = f"{rate(first)} * {_FACTORS[segment.shape].format(shifted=shifted, **numbers)}"
        return f"max({rate(last)}, {product})" if last else product
    weight = (_RISING if segment.mirrored else _FALLING)[segment.shape].format(**numbers)
    if segment.parameter != 1:
        weight = weight if segment.shape == "polynomial" and not segment.mirrored else f"({weight})"
        weight = f"{weight}^{rate(segment.parameter)}"
    base, tip = (first, last) if segment.mirrored else (last, first)
    return f"{rate(base)} + ({rate(tip)} - {rate(base)}) * {weight}" if base else f"{rate(tip)} * {weight}"
