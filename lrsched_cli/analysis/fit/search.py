"""Try the smooth curves on a log, from first guesses read off its outline, and settle their values."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.fit.least_squares import Values
from lrsched_cli.analysis.fit.models import LENGTHS, NEAR, Model, Rows, solved
from lrsched_cli.core.plan import WARMUP_SHAPES
from lrsched_cli.core.rounding import round_numbers
from lrsched_cli.core.sampling import distinct, grid
from lrsched_cli.core.shapes import SPANS

_DETERMINED = 0.03  # a value counts as found if the rows pin it to within this share of itself
_SHORT_LENGTH = 30  # a shorter length is judged as if it were this long, which allows it about one update
_PART_ROWS = 150  # of each part of the outline, for the solver
_CURVED_ROWS = 3  # a curve can be drawn through fewer rows than this, whatever their shape
_OFF_THE_ROW = 0.25  # in updates; a corner that starts on a row would give the solver a one-sided slope
_JUST_PAST = 0.02  # a decay without a flat tail is first guessed to end this share of its length after the log
_STILL_HIGH = 0.3  # a log that ends above this share of its peak may have stopped early in a long decay
_ROUND_TRIES = 8  # each costs a solve, and later numbers are hardly round
_NEARLY_WHOLE = 0.01  # in updates; the solver may stop this far from a whole length
# A polynomial can imitate several of the others, so it is tried after them.
_DECAYS = (("linear", "cosine", "one_minus_sqrt", "inverse_sqrt", "exponential"), ("polynomial",))


class Outline(NamedTuple):
    """Row numbers: the first and last at the highest rate, and the first of a flat tail."""

    top: int
    last_top: int
    tail: int


def outline(rows: Rows) -> Outline:
    """Where the rows reach their top, leave it, and go flat."""
    at_top = np.flatnonzero(rows.rates >= rows.rates.max() - rows.tolerance / 2)
    moving = np.flatnonzero(rows.rates != rows.rates[-1])
    return Outline(int(at_top[0]), int(at_top[-1]), int(moving[-1]) + 1 if len(moving) else 0)


def thinned(rows: Rows) -> Rows:
    """A few hundred rows that cover each part of the outline."""
    edges = [0, *outline(rows), len(rows.updates) - 1]
    parts = [grid(low, high, _PART_ROWS) for low, high in pairwise(edges)]
    near = np.clip(np.add.outer(edges, np.arange(-3, 4)), 0, edges[-1])
    return rows.take(distinct(np.concatenate([*parts, near.ravel()])))


def warmups(rows: Rows) -> Iterator[tuple[str | None, Values, tuple[str, ...]]]:
    """The shapes that the rows before the top allow, the simplest first, with first guesses and the free values."""
    top = outline(rows).top
    if top == 0:
        yield None, {}, ()
        return
    rising, peak, top_update = rows.take(slice(top)), float(rows.rates.max()), float(rows.updates[top])
    from_zero = [(shape, 0.0, ("warmup",)) for shape in ("linear", "increment", "cosine", "log")]
    from_a_rate = [(shape, float(rows.rates[0]), ("warmup", "first")) for shape in WARMUP_SHAPES]
    for shape, first, free in [*from_zero, *from_a_rate]:
        if shape in ("cosine", "log") and top < _CURVED_ROWS:
            continue
        ramp = Model(shape, "constant", {"first": first, "warmup": top_update, "peak": peak}, (*free, "peak"))
        if not solved(ramp, rising).fits(rising):
            continue
        warmup = top_update - _OFF_THE_ROW
        if shape == "linear" and "first" not in free and rising.rates[-1] > 0:
            # Between sparse rows, the slope places the warmup's end more closely than the highest row does.
            reached = float(rising.updates[-1] * peak / rising.rates[-1])
            warmup = min(warmup, max(reached, float(rising.updates[-1]) + _OFF_THE_ROW))
        yield shape, {"first": first, "warmup": warmup}, free


def candidates(rows: Rows, shape: str | None, ramp: Values, ramp_free: tuple[str, ...]) -> Iterator[list[Model]]:
    """Groups of equally simple models, the simplest group first."""
    base, free = {**ramp, "peak": float(rows.rates.max())}, (*ramp_free, "peak")
    yield [Model(shape, "constant", base, free)]
    last_top = outline(rows).last_top
    if last_top == len(rows.updates) - 1:
        return
    plateau = {"start": float(rows.updates[last_top])}
    if last_top == 0:
        plateau["start"] -= _OFF_THE_ROW
    for own_start in ({}, plateau) if shape else (plateau,):
        for decays in _DECAYS:
            guesses = [(decay, own_start | guess) for decay in decays for guess in _guesses(rows, decay)]
            yield [Model(shape, decay, base | guess, (*free, *guess)) for decay, guess in guesses]


def _guesses(rows: Rows, decay: str) -> Iterator[Values]:
    """Starting values for one decay. There are several where the solver could stall on the way from the first."""
    _, last_top, tail = outline(rows)
    start, last = float(rows.updates[last_top]), float(rows.updates[-1])
    peak, lowest, has_tail = float(rows.rates.max()), float(rows.rates[-1]), tail < len(rows.updates) - 1
    if decay not in SPANS:
        middle = (last_top + tail + 1) // 2
        halvings = max(-math.log2(max(rows.rates[middle] / peak, 1e-300)), 1e-9)
        pace = {"half_life": float(rows.updates[middle] - start) / halvings} if decay == "exponential" else {}
        yield pace | ({"floor": lowest} if has_tail else {})
        return
    end = float(rows.updates[tail]) if has_tail else last + max(0.5, (last - start) * _JUST_PAST)
    guess = {"floor": lowest, "end": end} | ({"power": 2.0} if decay == "polynomial" else {})
    yield guess
    if decay == "polynomial":
        yield from (guess | {"power": 0.5}, guess | {"end": last + (last - start) / 4})
    if not has_tail and decay in ("linear", "one_minus_sqrt"):
        # These fit with the end anywhere past the last row, so keep it clear of that corner.
        yield {"floor": peak - (peak - lowest) * (4 if decay == "linear" else 2), "end": start + 4 * (last - start)}
    elif not has_tail and lowest > _STILL_HIGH * peak:
        share = lowest / peak
        reach = math.acos(2 * share - 1) / math.pi if decay == "cosine" else 1 - math.sqrt(share)
        yield guess | {"floor": 0.0, "end": start + (last - start) / max(reach, 1e-6)}


def undetermined(model: Model, rows: Rows) -> set[str]:
    """The free values that the rows do not pin to within a few hundredths of themselves."""
    small_rate = model.values["peak"] / 10  # a rate near 0 is judged against the peak
    least = {"first": small_rate, "floor": small_rate, "warmup": _SHORT_LENGTH, "start": _SHORT_LENGTH}
    margins = {name: _DETERMINED * max(abs(model.values[name]), least.get(name, 0)) for name in model.free}
    unknown = {name for name, width in model.uncertainty(rows).items() if width > margins[name]}
    # At a corner the slopes see one side only, so also try the curve with that corner beyond the rows.
    span = rows.updates[-1] - rows.updates[0]
    for name, far in (("start", rows.updates[0] - span / 10), ("end", rows.updates[-1] + span / 10)):
        if name in model.free and not (name == "start" and model.warmup_shape):
            other = model.held_at({name: float(far)}, rows)
            if other and abs(far - model.values[name]) > rows.interval:
                moved = {key for key in model.free if abs(other.values[key] - model.values[key]) > margins[key] / 3}
                unknown |= {name, *moved}
    return unknown


def settled(model: Model, rows: Rows, names: tuple[str, ...]) -> Model:
    """Fix each named value in turn at the roundest number with which the model still fits.

    Near misses are allowed on the way, if the round values together then fit every row.
    """
    lenient = _settled(model, rows, names, NEAR)
    return lenient if lenient.worst(rows) <= 1 else _settled(model, rows, names, max(1.0, model.worst(rows)))


def _settled(model: Model, rows: Rows, names: tuple[str, ...], limit: float) -> Model:
    for name in names:
        width = 3 * model.uncertainty(rows).get(name, math.inf)
        if math.isfinite(width):
            low, high = model.values[name] - width, model.values[name] + width
            whole = (
                list(round_numbers(low - _NEARLY_WHOLE, high + _NEARLY_WHOLE, whole=True)) if name in LENGTHS else []
            )
            for number in [*whole, *round_numbers(low, high)][:_ROUND_TRIES]:
                if trial := model.held_at({name: number}, rows, limit):
                    model = trial
                    break
    return model
