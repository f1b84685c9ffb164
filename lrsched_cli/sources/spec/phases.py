"""The entries of `phases` and `cooldowns`, once parsed, as the plan's own. A `BadValue` names the entry."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from lrsched_cli.core.batches import Batches, Exact
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.phases import Cooldown, Phase
from lrsched_cli.formats.values import BadValue
from lrsched_cli.sources.spec.keys import floor_rate
from lrsched_cli.sources.spec.lengths import Length

Entry = Mapping[str, Any]
Rounding = Callable[[Length, Exact], Exact]

_WIDEST_RATIO = 1e100


def resolved_phases(
    entries: Sequence[Entry], peak: float, total: Exact, batches: Batches, rounded: Rounding
) -> Iterator[Phase]:
    """Lengths add up exactly and each end is rounded, so that shares which make 100% end at the total."""
    start: Exact = 0
    exact: Exact = 0
    level = 0.0
    for number, entry in enumerate(entries, 1):
        try:
            if "length" in entry and "until" in entry:
                raise BadValue("it has both length and until. Keep one")
            if "length" in entry:
                exact = entry["length"].end_from(exact, batches, math.ceil(total))
            elif "until" in entry:
                exact = entry["until"].updates(batches, math.ceil(total))
            elif number < len(entries):
                raise BadValue("it needs a length or an until. Only the last phase may run to the total")
            else:
                exact = total
            written = entry.get("length") or entry.get("until")
            until = rounded(written, exact) if written else total
            if until > math.ceil(total):
                raise BadValue(
                    f"it ends at update {count(float(until))}, past the total of {count(math.ceil(total))}. "
                    "Shorten it, or raise the total"
                )
            until = min(until, total)
            if until < start:
                raise BadValue(
                    f"it ends at update {count(float(until))}, so it overlaps phase {number - 1}, which ends at "
                    f"{count(float(start))}. `until` counts from update 0; write a later one, or a length"
                )
            if not written and until == start:
                raise BadValue("the phases before it already fill the total. Shorten one, or raise the total")
            first = _level(entry, "from", peak, level)
            level = _level(entry, "to", peak, first)
            check_shape(entry, first, level)
        except BadValue as error:
            raise BadValue(f"phase {number}: {error}") from None
        yield Phase(until, first, level, entry.get("shape", "linear"), entry.get("power", 1.0))
        start = until


def resolved_cooldowns(
    entries: Sequence[Entry], peak: float, total: Exact, updates: Callable[[Length], Exact]
) -> Iterator[Cooldown]:
    """`total` is where the run would end without them."""
    previous: Exact = 0
    for number, entry in enumerate(entries, 1):
        try:
            if missing := [key for key in ("at", "total", "to") if key not in entry]:
                raise BadValue(f"it needs {' and '.join(missing)}")
            at, end = updates(entry["at"]), updates(entry["total"])
            if not previous < at <= math.ceil(total):
                raise BadValue(f"at is {at}; list them in order, each after update 0 and none past the run's end")
            if end <= at:
                raise BadValue(f"its total {end} must be above at, which is {at}")
            last = _level(entry, "to", peak, 0.0)
            check_shape(entry, peak, last)
        except BadValue as error:
            raise BadValue(f"cooldown {number}: {error}") from None
        yield Cooldown(at, end, last, entry.get("shape", "linear"), entry.get("power", 1.0))
        previous, total = at, end


def _level(entry: Entry, key: str, peak: float, default: float) -> float:
    level = floor_rate(entry.get(key, default), peak)
    if level > peak:
        raise BadValue(
            f"`{key}` is {rate(level)}, above the peak of {rate(peak)}. Write a lower rate or a share such as 50%, "
            "or raise the peak"
        )
    return level


def check_shape(entry: Entry, first: float, last: float) -> None:
    """Refuse a shape that cannot join two rates, or a key that would do nothing."""
    shape = entry.get("shape", "linear")
    if "shape" in entry and "to" not in entry:
        raise BadValue("it holds its rate, so it has no shape. Add `to`, or remove the shape")
    if "power" in entry and shape != "polynomial":
        raise BadValue(f"shape {shape} does not use power. Remove it, or set shape to polynomial")
    if shape == "exponential" and max(first, last) >= min(first, last) * _WIDEST_RATIO:
        raise BadValue("an exponential never leaves or reaches 0. Give both ends a rate above 0, or use another shape")


def level_as_written(level: float, peak: float) -> float | str:
    """A share of the peak if a short one gives this very rate, so that it follows a later edit of the peak.

    >>> level_as_written(5.25e-4, 1e-3), level_as_written(1e-5, 3e-4), level_as_written(0.0, 1.0)
    ('52.5%', 1e-05, 0.0)
    """
    percent = f"{100 * level / peak:.2f}".rstrip("0").rstrip(".")
    return f"{percent}%" if level and floor_rate(Fraction(percent) / 100, peak) == level else level
