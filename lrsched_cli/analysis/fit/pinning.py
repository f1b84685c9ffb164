"""Which values the rows pin. A value is open as soon as some curve through the rows has a clearly different one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lrsched_cli.analysis.fit.models import LENGTHS, Model
from lrsched_cli.analysis.fit.result import Known
from lrsched_cli.analysis.fit.rivals import Rival

_SHARE = 0.02  # of a value: how far it may be from that of any curve that fits
_ONE_UPDATE = 1.05  # a length may also differ by this much, since logs count from 0 or from 1
_NEAR_ZERO = 3e-3  # as a share of the peak: a floor or first rate of 0 stands for any up to this
_SMALL_RATE = 5e-4  # and any other may differ by this much
_WORTH_PUSHING = {"peak", "floor", "warmup", "end", "power", "half_life"}
_SHAPES = {"decay", "warmup_shape"}
_PUSHES = (1.01, 4, 16, 64)  # in margins. A value that gives way is pushed on, since it may take others with it


def margin(name: str, value: float, peak: float) -> float:
    """How far a value may be off, and still be stated."""
    if name in (*LENGTHS, "every", "milestone"):
        return max(_SHARE * abs(value), _ONE_UPDATE)
    if name in ("floor", "first"):
        return max(_SHARE * abs(value), _SMALL_RATE * peak) if value else _NEAR_ZERO * peak
    return _SHARE * abs(value)


def agrees(name: str, value: Any, other: Any, peak: float) -> bool:
    if isinstance(value, int | float) and isinstance(other, int | float):
        return abs(other - value) <= margin(name, value, peak)
    return bool(value == other)


def within(name: str, value: float, low: float, high: float) -> float | None:
    """The value, if a range pins it."""
    return value if agrees(name, value, low, 0) and agrees(name, value, high, 0) else None


def pinned(leader: Rival, rivals: Sequence[Rival], known: Known) -> dict[str, Any]:
    """Those facts of the leader that every curve within the rows' rounding shares, among all the rivals."""
    facts, peak = facts_of(leader.model, leader, known), leader.model.values["peak"]

    def compare(model: Model, rival: Rival) -> None:
        other = facts_of(model, rival, known)
        for name in [name for name, value in facts.items() if not agrees(name, value, other.get(name), peak)]:
            del facts[name]

    for rival in rivals:
        compare(rival.model, rival)
    for rival in rivals:
        for name in rival.model.free:
            if facts.keys() & _WORTH_PUSHING:
                for model in _pushed(rival, name, {**rival.model.values, **facts}):
                    compare(model, rival)
    return facts if facts.keys() & _WORTH_PUSHING else {name: facts[name] for name in facts.keys() & _SHAPES}


def _pushed(rival: Rival, name: str, stated: Mapping[str, Any]) -> Iterator[Model]:
    """Curves that still fit with one value moved past its margin, while the others make up for it."""
    step = margin(name, stated[name], stated["peak"])
    for side in (1, -1) if step else ():
        model = rival.model
        for push in _PUSHES:
            value = stated[name] + side * push * step
            found = model.held_at({name: value if name == "first" else max(value, 0)}, rival.sample)
            if found is None:
                break
            yield found
            model = replace(found, free=rival.model.free)
            if value <= 0:
                break


def facts_of(model: Model, rival: Rival, known: Known) -> dict[str, Any]:
    """What one curve says: its shapes and values."""
    facts: dict[str, Any] = {**model.values, "start": model.start, "decay": model.decay}
    if model.warmup_shape:
        return facts | {"warmup_shape": "linear" if model.warmup_shape == "increment" else model.warmup_shape}
    begins = float(rival.rows.updates[0])
    if known.warmup is not None:
        return facts | {"warmup": known.warmup}
    if begins < 1:
        return facts | {"warmup": 0}
    # Before a decay that is under way from the log's first interval, there is no room for a plateau.
    is_under_way = model.decay != "constant" and model.start - 0.5 <= begins <= max(1, rival.rows.interval)
    return facts | {"warmup": model.start} if is_under_way else facts
