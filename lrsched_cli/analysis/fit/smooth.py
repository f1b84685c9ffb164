"""Fit a warmup and a smooth decay, and say which of their values the rows determine."""

import math
from typing import Any

import numpy as np

from lrsched_cli.analysis.fit.models import NEAR_RAMP, NEXT_ROW, Model, Rows, solved
from lrsched_cli.analysis.fit.result import Fit, Known, determined
from lrsched_cli.analysis.fit.search import candidates, outline, settled, thinned, undetermined, warmups
from lrsched_cli.core.rounding import roundest, significant_digits
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.spelling import option

_ROUND_DIGITS = 3  # people write a peak with no more than these
_GAMMA_DIGITS = 7  # and a gamma with no more than these
_LONGEST_HIDDEN_WARMUP = 10**4  # bounds the work of trying each length before the first row
_BRIEF_LOG = 5  # in warmups; a shorter log may show only the top of a long decay
_COARSE = 1e-5  # a tolerance above this share of the rate can hide that top's slope


def warmup_only(rows: Rows) -> Fit | None:
    """A log that ends within its warmup gives no more than the slope."""
    if rows.rates[-1] - rows.rates[0] <= 2 * rows.tolerance.max() or outline(rows).last_top < len(rows.rates) - 1:
        return None
    sample, end = thinned(rows), 2 * float(rows.updates[-1])
    for shape in ("linear", "log", "cosine"):
        values = {"first": float(rows.rates[0]), "peak": 2 * float(rows.rates[-1]), "warmup": end}
        # Only a cosine's bend shows its length.
        free = ("first", "peak", "warmup") if shape == "cosine" else ("first", "peak")
        ramp = solved(Model(shape, "constant", values, free), sample)
        if ramp.values["warmup"] > rows.updates[-1] and ramp.worst(rows) <= NEAR_RAMP:
            first, slope = ramp.values["first"], (ramp.values["peak"] - ramp.values["first"]) / end
            extras = {"warmup_slope": slope} if shape == "linear" else {}
            if abs(first) > 2 * rows.tolerance[0]:
                extras["warmup_start"] = first
            note = "The log ends within the warmup, so the peak, the warmup's length and the decay are open."
            return Fit(True, ramp.residual(rows), {"warmup_shape": shape}, extras, (note,))
    return None


def smooth(rows: Rows, known: Known) -> Fit:
    """The simplest warmup and decay that fit the rows."""
    sample, nearest = thinned(rows), 1.0
    for ramp in warmups(sample):
        for group in candidates(sample, *ramp):
            models = [solved(model, sample) for model in group if len(model.free) < len(sample.rates)]
            nearest = min([nearest, *(model.residual(sample) for model in models)])
            fitting = {model.decay: model for model in reversed(models) if model.explains(sample, rows)}
            if fitting:
                return _agreed([described(model, sample, rows, known) for model in fitting.values()])
    return Fit(False, nearest)


def _agreed(fits: list[Fit]) -> Fit:
    """Where several decays fit, only what they agree on is determined."""
    if len(fits) == 1:
        return fits[0]
    values = {key: value for key, value in fits[0].values.items() if all(f.values.get(key) == value for f in fits)}
    decays = " or ".join(str(found.values.get("decay")) for found in fits)
    return Fit(True, min(found.residual for found in fits), values, notes=(f"The decay could be {decays}.",))


def described(model: Model, sample: Rows, rows: Rows, known: Known) -> Fit:
    """A model that fits, as the round spec values that the rows determine."""
    model = _pinned(model, sample, known, rows.interval)
    unknown = undetermined(model, sample)
    order = ("power", "warmup", "peak", "floor", "start", "end", "first")
    model = settled(model, sample, tuple(name for name in order if name in model.free and name not in unknown))
    model = _with_round_gamma(model, sample) if "half_life" in model.free else model
    if model.values.get("floor", 0) < 0:  # the decay reaches zero before the end that was assumed
        unknown |= {"floor", "end"}
    found = {
        name: int(value) if value % 1 == 0 else value for name, value in model.values.items() if name not in unknown
    }
    ramp, extras, notes = _warmup_values(model, found, rows, known)
    decay, more_notes = _decay_values(model, found, rows, known)
    start = found.get("start")
    values = {"peak": found.get("peak"), **ramp, **decay, "decay_start": None if start == ramp["warmup"] else start}
    return Fit(True, model.residual(rows), determined(values), extras, (*notes, *more_notes))


def _with_round_gamma(model: Model, rows: Rows) -> Model:
    gamma = 0.5 ** (1 / max(model.values["half_life"], 1e-3))
    for digits in range(1, _GAMMA_DIGITS + 1):
        rounded = round(gamma, digits)
        if 0 < rounded < 1 and (trial := model.held_at({"half_life": math.log(0.5, rounded)}, rows, limit=1)):
            return trial
    return model


def _pinned(model: Model, rows: Rows, known: Known, interval: float) -> Model:
    """Use what is known besides the rates, where the rates allow it."""
    for name, value in (("end", known.total), ("warmup" if model.warmup_shape else "start", known.warmup)):
        if value is not None and name in model.free:
            model = model.held_at({name: value}, rows) or model
    unknown, last = undetermined(model, rows), float(rows.updates[-1])
    if "end" in unknown and model.decay in ("linear", "one_minus_sqrt"):
        # A line does not show where it stops, unless it reaches zero just as the log ends.
        trial = model.with_values({"end": last + interval}).held_at({"floor": 0.0}, rows)
        model = trial if trial and trial.values["end"] <= last + NEXT_ROW * interval else model
    if "start" in unknown and not model.warmup_shape and rows.updates[0] <= max(1, interval):
        trial = model.held_at({"start": 0.0}, rows)
        model = trial if trial and _rules_out_warmup(trial, rows) else model
    return model


def _rules_out_warmup(model: Model, rows: Rows) -> bool:
    """A warmup may hide before the first row. It is ruled out if only W = 0 gives a round peak."""
    margin = 2 * model.uncertainty(rows).get("peak", math.inf)
    peaks = model.rates(np.arange(min(rows.updates[0], _LONGEST_HIDDEN_WARMUP) + 1)).tolist()
    if len(peaks) == 1:
        return True
    if not math.isfinite(margin):
        return False
    is_round = [significant_digits(roundest(peak - margin, peak + margin)) <= _ROUND_DIGITS for peak in peaks]
    return is_round[0] and not any(is_round[1:])


def _warmup_values(
    model: Model, found: dict[str, Any], rows: Rows, known: Known
) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """Spec values, extras and notes."""
    peak, first, start, begins = found.get("peak"), found.get("first"), found.get("start"), rows.updates[0]
    warmup = found.get("warmup", known.warmup)
    if model.warmup_shape is None:
        # Before a decay that is under way from the log's first interval, there is no room for a plateau.
        is_under_way = start is not None and start <= begins <= max(1, rows.interval)
        if warmup is None and begins == 0:
            warmup = 0
        elif warmup is None and is_under_way:
            warmup = start
        notes = [] if warmup is not None else [f"The log starts at update {begins:,.0f}, after any warmup."]
        return {"warmup": warmup}, {}, notes
    if first is None or peak is None or warmup is None:
        return {"warmup": warmup}, {"warmup_start": None}, ["Too few rows fall in the warmup to give its shape."]
    if first < 0:
        delay = round(warmup * first / (first - peak), 6)
        return {"warmup": warmup}, {"warmup_start": None, "warmup_delay": delay}, ["The warmup starts late, from 0."]
    if model.warmup_shape == "increment":
        return {"warmup": warmup, "warmup_shape": "linear", "update_zero": "increment"}, {}, []
    return {"warmup": warmup, "warmup_shape": model.warmup_shape, "update_zero": first or None}, {}, []


def _decay_values(model: Model, found: dict[str, Any], rows: Rows, known: Known) -> tuple[dict[str, Any], list[str]]:
    """Spec values and notes."""
    values = {"decay": model.decay, "floor": found.get("floor"), "power": found.get("power")}
    if "half_life" in found:
        values |= {"gamma": float(f"{0.5 ** (1 / found['half_life']):.12g}"), "every": 1}
    if model.decay == "constant":
        if known.total:
            is_unfinished = rows.updates[-1] + 2 * rows.interval < known.total
        else:
            is_brief = rows.updates[-1] < _BRIEF_LOG * found.get("warmup", 0)
            is_unfinished = is_brief and rows.tolerance[-1] > _COARSE * rows.rates[-1]
        values |= {"decay": None} if is_unfinished else {"floor": found.get("peak")}
        is_open = is_unfinished or not known.total
        return values, ["The rate is flat up to the last row. A decay may follow."] if is_open else []
    if model.decay not in SPANS:
        return values, []
    if "end" not in found:
        return values, [f"These rates fit many pairs of total and floor. Pass {option('total')} to settle both."]
    # PyTorch's OneCycleLR, known by its warmup, reaches its floor at T - 1.
    is_one_cycle = model.warmup_shape == "cosine" and bool(found.get("first"))
    end = found["end"]
    implied_total = end + 1 if is_one_cycle else end
    total = math.ceil(max(known.total or implied_total, end))
    values |= {"total": total, "decay_end": end if end < total else None}
    if known.total and 0 < known.total < total:
        return values, [f"The run stops at {known.total:,}, before its decay ends."]
    return values, []
