"""Weigh the curves that fit against one another. Those that assume about as little as the best are its rivals."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lrsched_cli.analysis.fit.models import LENGTHS, NEAR_UNSEEN, Model, Rows
from lrsched_cli.analysis.fit.result import Known
from lrsched_cli.analysis.fit.round_ends import with_round_floors, with_round_peaks
from lrsched_cli.analysis.fit.search import Search
from lrsched_cli.core.rounding import TYPED_RATE_DIGITS, roundest, significant_digits
from lrsched_cli.evidence.records import Convention

# What a curve assumes, in nats: one that costs 7 more than another is about a thousand times less likely.
_RIVAL = 9
_UNUSUAL = 10  # a rare kind of warmup, a length between two updates, a long peak, or a stated length that is not met
_LESS_USUAL = 3  # a plateau, a warmup that does not start at 0 or that overlaps the decay, or a rarer decay
_COMMON_DECAYS = ("constant", "linear", "cosine", "inverse_sqrt")
_NEARLY_WHOLE = 1e-4  # in updates; the solver may stop this far from a whole length
_CLEARLY = 0.01  # an error under this share of a value leaves no room for chance
_AT_THE_ROW = 0.01  # in updates; a corner this near to a row is on it


class Rival(NamedTuple):
    """A curve through the rows, as one convention places them."""

    model: Model
    rows: Rows
    sample: Rows
    convention: Convention | None = None
    cost: float = 0.0
    oddities: int = 0


def rivals(searches: Mapping[Convention, Search], known: Known) -> list[Rival]:
    """The curves that the rows do not tell apart, the likeliest first. It passes through every row, not a sample."""
    found: list[Rival] = []
    for usual in (True, False):
        for convention, search in searches.items():
            for model in search.models(usual=usual):
                rival = Rival(model, search.rows, search.sample, convention, oddities=0 if usual else 1)
                if not _hides_its_warmup(rival):
                    found += map(_weighed, _tidied(_with_known(rival, known)))
        found.sort(key=lambda rival: rival.cost)
        leader = next((rival for rival in found if _may_lead(rival)), None)
        if leader and not leader.oddities and "start" not in leader.model.free:
            break
    if leader is None:
        return []
    return [leader, *(rival for rival in found if rival is not leader and rival.cost < leader.cost + _RIVAL)]


def _may_lead(rival: Rival) -> bool:
    """A curve with a value for each row may cast doubt on another, but shows nothing by fitting."""
    return len(rival.model.free) < len(rival.sample.rates) and rival.model.worst(rival.rows) < NEAR_UNSEEN


def _hides_its_warmup(rival: Rival) -> bool:
    """Whether the warmup is over by the first row, so that a curve without one says the same."""
    return bool(rival.model.warmup_shape and rival.model.values["warmup"] <= rival.sample.updates[0] + _AT_THE_ROW)


def _tidied(rival: Rival) -> Iterator[Rival]:
    for model in with_round_peaks(rival.model, rival.sample, rival.rows.interval):
        yield from (rival._replace(model=each) for each in with_round_floors(model, rival.sample, rival.rows.interval))


def _with_known(rival: Rival, known: Known) -> Rival:
    """Use what is known besides the rates, where the rates allow it."""
    model, oddities = rival.model, rival.oddities
    if known.total and "end" in model.free:
        # DeepSpeed's logarithmic warmup is one update ahead of its decay, which so ends one update late.
        ends = (
            (known.total + 1, known.total) if model.warmup_shape == "log" and "start" in model.free else (known.total,)
        )
        held = next(filter(None, (model.held_at({"end": end}, rival.sample) for end in ends)), None)
        model, oddities = held or model, oddities + (held is None)
    name = "warmup" if model.warmup_shape else "start"
    if known.warmup is not None and name in model.free:
        model = model.held_at({name: known.warmup}, rival.sample) or model
    if known.warmup is not None and not model.warmup_shape and model.start < known.warmup:
        oddities += 1
    return rival._replace(model=model, oddities=oddities)


def _has_empty_plateau(rival: Rival) -> bool:
    """Whether a plateau holds less than two rows. Such a one could be put into any curve."""
    model, updates = rival.model, rival.sample.updates
    if "start" not in model.free or (not model.warmup_shape and model.start <= updates[0] + _AT_THE_ROW):
        return False
    first, stop = updates.searchsorted([model.values.get("warmup", 0) - _AT_THE_ROW, model.start + _AT_THE_ROW])
    return bool(stop - first < 2)


def _ends_one_short(model: Model, widths: Mapping[str, float]) -> bool:
    """Whether a line's floor is just one update's fall, as that of a line to 0 is when its steps are miscounted."""
    if model.decay != "linear" or "floor" not in widths or "end" in widths or model.within != "point":
        return False
    floor = model.values["floor"]
    fall = (model.values["peak"] - floor) / max(model.values["end"] - model.start, 1)
    return abs(floor - fall) <= widths["floor"] < _CLEARLY * fall


def _is_whole(model: Model, name: str, widths: Mapping[str, float]) -> bool:
    length, error = model.values[name], widths[name]
    if name == "warmup" and model.warmup_shape == "increment" and (tick := model.values.get("tick")):
        length, error = length / tick, (error + length * widths["tick"] / tick) / tick  # this one counts updates
    return abs(length - round(length)) <= error + _NEARLY_WHOLE


def _weighed(rival: Rival) -> Rival:
    model, widths = rival.model, rival.model.uncertainty(rival.sample)
    is_uneven = any(not _is_whole(model, name, widths) for name in LENGTHS if name in widths)
    is_unshown = model.within != "point" and math.isinf(widths["tick"])  # nothing tells it from a row on the curve
    peak, width = model.values["peak"], widths["peak"]
    is_long = math.isfinite(width) and significant_digits(roundest(peak - width, peak + width)) > TYPED_RATE_DIGITS
    oddities = rival.oddities + is_uneven + is_long + is_unshown + _has_empty_plateau(rival)
    oddities += _ends_one_short(model, widths)
    has_plateau = "start" in model.free and model.start > rival.sample.updates[0] and not model.overlap
    quirks = has_plateau + (model.decay not in _COMMON_DECAYS) + ("first" in model.free)
    quirks += model.warmup_shape == "increment" or model.overlap is not None
    cost = model.information(rival.sample) + _UNUSUAL * oddities + _LESS_USUAL * quirks
    return rival._replace(cost=cost, oddities=oddities)
