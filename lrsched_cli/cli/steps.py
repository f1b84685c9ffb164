"""The ranges of `--steps`."""

from lrsched_cli.api.counts import LAST_UPDATE, within_limit
from lrsched_cli.formats.values import BadValue, checked, integer


def step_ranges(text: str, total: int, tick: str = "update") -> list[range]:
    """Half-open ranges. A negative number counts from T, and an open end includes row T."""
    return checked(lambda _: [_range(part, total, tick) for part in text.split(",")], text, "--steps")


def _range(text: str, total: int, tick: str) -> range:
    try:
        numbers = [integer(part) if part.strip() else None for part in text.split(":")]
    except BadValue:
        numbers = [None]
    if numbers == [None] or len(numbers) > 3:
        raise BadValue("write whole numbers, as in 0:20, 0:1000:100, 500:, -5: or 0,10,99")
    start, stop, stride = (*numbers, None, None)[:3]
    first, end = (n if n is None else within_limit(n + total if n < 0 else n) for n in (start, stop))
    if stride is not None and stride < 1:
        raise BadValue("the stride must be 1 or more")
    if len(numbers) == 1 and first is not None and first >= 0:
        return range(first, first + 1)
    span = range(max(first or 0, 0), total + 1 if end is None else end, min(stride or 1, LAST_UPDATE))
    if not span or len(numbers) == 1:
        raise BadValue(f"{text.strip()[:40]} selects no {tick}; a range's end is excluded, and T is {total:,}")
    return span
