"""Fit a warmup and a smooth decay, and state the values that the rows pin."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from lrsched_cli.analysis.fit.models import NEAR_RAMP, Model, Rows, solved
from lrsched_cli.analysis.fit.pinning import agrees, margin, pinned
from lrsched_cli.analysis.fit.result import Fit, Known, determined, digits_in
from lrsched_cli.analysis.fit.rivals import Rival, rivals
from lrsched_cli.analysis.fit.search import Search, outline
from lrsched_cli.analysis.fit.settling import settled, uneven_lengths
from lrsched_cli.core.numbers import rate
from lrsched_cli.core.rounding import TYPED_RATE_DIGITS, roundest, significant_digits
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.evidence.records import Convention
from lrsched_cli.spelling import option

_TIE = 2  # in nats; among curves this close in cost, the one with the roundest values is shown
_LONG_RUN = 10  # a flat log shows a constant rate if it rules out a cosine of this many times its length


def warmup_only(search: Search) -> Fit | None:
    """A log that ends within its warmup gives no more than the slope."""
    rows, sample = search.rows, search.sample
    is_rising = sample.rates[-1] - sample.rates[0] > 2 * sample.tolerance.max()
    if not is_rising or outline(sample).last_top < len(sample.rates) - 1:
        return None
    end = 2 * float(rows.updates[-1])
    for shape in ("linear", "log", "cosine"):
        values = {"first": float(rows.rates[0]), "peak": 2 * float(rows.rates[-1]), "warmup": end}
        # Only a cosine's bend shows its length.
        free = ("first", "peak", "warmup") if shape == "cosine" else ("first", "peak")
        ramp = solved(Model(shape, "constant", values, free), sample)
        if ramp.values["warmup"] > rows.updates[-1] and ramp.fits(sample) and ramp.worst(rows) <= NEAR_RAMP:
            rival = Rival(ramp, rows, sample)
            facts = pinned(rival, [rival], Known())
            first, slope = _round_line(ramp, sample) if shape == "linear" else (ramp.values["first"], None)
            extras = {}
            if slope and "peak" in facts:
                extras["warmup_slope"] = slope
            if abs(first) > 2 * rows.tolerance[0] and "first" in facts:
                extras["warmup_start"] = first
            is_late = bool(first < -2 * rows.tolerance[0])
            note = "The log ends within the warmup, so the peak, the warmup's length and the decay are open."
            return Fit(True, ramp.residual(rows), {"warmup_shape": shape}, extras, (note,), is_plain=not is_late)
    return None


def _round_line(ramp: Model, rows: Rows) -> tuple[float, float]:
    """A linear warmup's first rate and slope, with no more digits than the rows support."""
    widths, end = ramp.uncertainty(rows), ramp.values["warmup"]
    first, slope = ramp.values["first"], (ramp.values["peak"] - ramp.values["first"]) / end
    if not math.isfinite(widths["first"] + widths["peak"]):
        return first, slope
    error = widths["peak"] / end
    return roundest(first - widths["first"], first + widths["first"]), roundest(slope - error, slope + error)


def smooth(searches: Mapping[Convention, Search], known: Known) -> Fit:
    """What all the likely curves through the rows agree on."""
    if found := rivals(searches, known):
        return described(found, known, list(searches))
    return Fit(False, min(search.nearest for search in searches.values()))


def described(found: Sequence[Rival], known: Known, conventions: Sequence[Convention] = ()) -> Fit:
    """Curves that fit and conventions, each the likeliest first, as the round spec values that the rows pin."""
    tied: dict[object, Rival] = {}
    for rival in found:
        if rival.cost <= found[0].cost + _TIE:
            tied.setdefault((rival.convention, rival.model.overlap), rival)
    round_ones = [rival._replace(model=settled(rival.model, rival.sample)) for rival in tied.values()]
    leader = min(round_ones, key=lambda rival: (digits_in(rival.model.values.values()), rival.cost))
    if conventions and all(uneven_lengths(rival.model) for rival in round_ones):  # roundness then says nothing
        leader = next(rival for each in conventions for rival in round_ones if rival.convention == each)
    model = leader.model
    facts = {name: _plain(value) for name, value in pinned(leader, found, known).items()}
    ramp, extras, notes = _warmup_values(leader, facts)
    decay, more_notes = _decay_values(leader, facts, known)
    decays = sorted({rival.model.decay for rival in found})
    if len(decays) > 1:
        more_notes = [f"The decay could be {' or '.join(decays)}."]
    if model.decay == "constant" and "peak" not in facts:
        error = leader.rows.tolerance[-1]
        more_notes.append(f"The rate is printed too short to pin the peak: it may be off by {rate(error, 1)}.")
    values = {"peak": facts.get("peak"), **ramp, **decay}
    if model.overlap:
        extras["decay_start"] = 0
        notes.append("The decay counts from 0, so the warmup covers its first part.")
    elif "start" in model.values and model.start != facts.get("warmup", model.values.get("warmup")):
        if "start" in facts and (facts["start"] or "warmup" in facts):
            values["decay_start"] = facts["start"]
        elif "start" not in facts and model.start > leader.rows.updates[0]:
            extras["decay_start"] = None
    if facts.get("tick"):
        extras["updates_per_epoch"] = round(1 / facts["tick"])
    is_plain = not leader.oddities and significant_digits(facts.get("floor", 0)) <= TYPED_RATE_DIGITS and not extras
    residual, all_notes = model.residual(leader.rows), (*notes, *more_notes)
    return Fit(True, residual, determined(values), extras, all_notes, leader.convention, is_plain=is_plain)


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value % 1 == 0 else value


def _warmup_values(leader: Rival, facts: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """Spec values, extras and notes."""
    model, warmup = leader.model, facts.get("warmup")
    if model.warmup_shape is None:
        note = f"The first row is at {leader.rows.updates[0]:,.0f}, and does not show the warmup."
        return {"warmup": warmup}, {}, [note] if warmup is None else []
    first, peak, shape = facts.get("first"), facts.get("peak"), facts.get("warmup_shape")
    if first is None or peak is None or warmup is None or shape is None:
        return {"warmup": warmup}, {"warmup_start": None}, ["The rows do not pin the warmup's shape."]
    if first < 0:
        delay = round(warmup * first / (first - peak), 6)
        return {"warmup": warmup}, {"warmup_start": None, "warmup_delay": delay}, ["The warmup starts late, from 0."]
    update_zero = "increment" if model.warmup_shape == "increment" and not model.overlap else first or None
    return {"warmup": warmup, "warmup_shape": shape, "update_zero": update_zero}, {}, []


def _decay_values(leader: Rival, facts: dict[str, Any], known: Known) -> tuple[dict[str, Any], list[str]]:
    """Spec values and notes."""
    model = leader.model
    values = {name: facts.get(name) for name in ("decay", "floor", "power")}
    if model.decay == "constant":
        is_shown = _shows_no_decay(leader, known)
        values |= {"floor": facts.get("peak")} if is_shown else {"decay": None}
        return values, [] if is_shown and known.total else ["The rate is flat up to the last row. A decay may follow."]
    if "half_life" in facts:
        gamma, interval = 0.5 ** (1 / facts["half_life"]), leader.rows.interval
        if interval > 1 and significant_digits(float(f"{gamma**interval:.5g}")) <= 2:
            return {}, [f"The decay could be exponential, or a drop to {gamma**interval:.2g} between each two rows."]
        values |= {"gamma": float(f"{gamma:.12g}"), "every": 1}
    if model.decay not in SPANS:
        return values, []
    if "end" not in facts:
        return values, [f"These rates fit many pairs of total and floor. Pass {option('total')} to settle both."]
    # PyTorch's OneCycleLR, known by its warmup, reaches its floor at T - 1.
    is_one_cycle = model.warmup_shape == "cosine" and bool(facts.get("first"))
    end = facts["end"]
    implied_total = math.floor(end) + 1 if is_one_cycle else end  # in epochs, that end is a fraction short of T
    if known.total and end == known.total + 1:  # as DeepSpeed counts
        return values | {"total": known.total, "decay_end": end}, []
    total = math.ceil(max(known.total or implied_total, end))
    values |= {"total": total, "decay_end": end if end < total else None}
    if known.total and 0 < known.total < total:
        return values, [f"The run stops at {known.total:,}, before its decay ends."]
    return values, []


def _shows_no_decay(flat: Rival, known: Known) -> bool:
    """Whether the rows are flat to the run's end, and fine enough to have shown a decay."""
    last = float(flat.rows.updates[-1])
    if known.total and last + 2 * flat.rows.interval + margin("end", last, 0) < known.total:
        return False
    values = {**flat.model.values, "end": known.total or _LONG_RUN * last}
    free = ("peak", "warmup") if flat.model.warmup_shape else ("peak",)
    return Model(flat.model.warmup_shape, "cosine", values, free).held_at({}, flat.sample) is None


def shared(first: Fit, second: Fit) -> Fit:
    """What two unlike accounts of the same rows agree on."""
    peak = first.values.get("peak", 0)
    values = {key: value for key, value in first.values.items() if agrees(key, value, second.values.get(key), peak)}
    note = "The rows fit both drops and a smooth decay."
    return Fit(True, min(first.residual, second.residual), values, {}, (note,), first.convention)
