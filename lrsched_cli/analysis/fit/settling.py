"""Among the values that fit equally well, choose those that a person would have written."""

import math
from itertools import islice

from lrsched_cli.analysis.fit.models import LENGTHS, NEAR, Model, Rows
from lrsched_cli.analysis.fit.pinning import margin
from lrsched_cli.core.rounding import TYPED_RATE_DIGITS, round_numbers

_ORDER = ("power", "peak", "warmup", "floor", "start", "end", "first")
_LENGTHS_FIRST = ("power", *LENGTHS, "peak", "floor", "first")  # if round rates leave no whole lengths
_ROUND_TRIES = 8  # each costs a solve, and later numbers are hardly round
_NEARLY_WHOLE = 0.01  # in updates; the solver may stop this far from a whole length
_GAMMA_DIGITS = 7  # people write a gamma with no more than these


def settled(model: Model, rows: Rows) -> Model:
    """Fix each value in turn at the roundest number with which the model still fits.

    Near misses are allowed on the way, if the round values together then fit every row.
    """
    model = _ended_at_zero(model, rows) or model
    attempts = []
    for order in (_ORDER, _LENGTHS_FIRST):
        found = _settled(model, rows, order, NEAR)
        if found.worst(rows) > 1:
            found = _settled(model, rows, order, max(1.0, model.worst(rows)))
        attempts.append(found)
        if not uneven_lengths(found):
            break
    found = _with_short_peak(min(attempts, key=uneven_lengths), rows)
    return _with_round_gamma(found, rows) if "half_life" in found.free else found


def uneven_lengths(model: Model) -> int:
    return sum(model.values.get(name, 0) % 1 != 0 for name in LENGTHS)


def _ended_at_zero(model: Model, rows: Rows) -> Model | None:
    """The decay with a floor of 0, if it gets there at a whole update."""
    to_zero = model.held_at({"floor": 0}, rows, limit=1) if {"floor", "end"} <= set(model.free) else None
    return to_zero if to_zero and to_zero.held_at({"end": round(to_zero.values["end"])}, rows) else None


def _settled(model: Model, rows: Rows, order: tuple[str, ...], limit: float) -> Model:
    # A length that cannot be whole comes last: rounding it first would leave the rates no room to be round.
    turns = [*((name, name in LENGTHS) for name in order), *((name, False) for name in order if name in LENGTHS)]
    for name, must_be_whole in turns:
        if name not in model.free:
            continue
        value, width = model.values[name], 3 * model.uncertainty(rows)[name]
        if math.isinf(width) and name == "floor" and "end" in model.free:
            continue  # it follows from the end
        # Rows that print alike err alike, so together they pin a rate no better than one of them.
        width = max(width, float(rows.tolerance.max())) if name == "peak" else width
        width = min(width, 2 * margin(name, value, model.values["peak"]))
        low, high = value - width, value + width
        reach = _NEARLY_WHOLE if must_be_whole else 0
        for number in islice(round_numbers(low - reach, high + reach, whole=must_be_whole), _ROUND_TRIES):
            if trial := model.held_at({name: number}, rows, limit):
                model = trial
                break
    return model


def _with_short_peak(model: Model, rows: Rows) -> Model:
    """A long peak may only be making up for the small errors of the values that were fixed around it."""
    short = float(f"{model.values['peak']:.{TYPED_RATE_DIGITS}g}")
    return model if short == model.values["peak"] else model.held_at({"peak": short}, rows) or model


def _with_round_gamma(model: Model, rows: Rows) -> Model:
    gamma = 0.5 ** (1 / max(model.values["half_life"], 1e-3))
    for digits in range(1, _GAMMA_DIGITS + 1):
        rounded = round(gamma, digits)
        if 0 < rounded < 1 and (trial := model.held_at({"half_life": math.log(0.5, rounded)}, rows, limit=1)):
            return trial
    return model
