"""Numbers for axes and tables."""

import math
from itertools import pairwise

from lrsched_cli.core.numbers import count, rate

_CLOSE_TICKS = 1e-3  # ticks nearer than this share of their size need most of their digits
_FLOAT_DECADES = 300  # float64 ends near 1e308


def short(value: float, digits: int = 4) -> str:
    """20k or 1.5B."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e15:
            return f"{value / size:.{digits}g}{suffix}"
    return f"{value + 0.0:.{digits}g}"


def tick_labels(values: list[float]) -> list[str]:
    """`short`, with as many digits as tell the ticks apart; in full where that would be as long."""
    gap = min((b - a for a, b in pairwise(values)), default=0)
    if 0 < gap < _CLOSE_TICKS * max(map(abs, values), default=0):
        return [count(value) for value in values]
    return [short(value, 5) for value in values]


def power_of_ten(log10: float) -> str:
    """A number that may be beyond a float, from its logarithm."""
    if abs(log10) < _FLOAT_DECADES or not math.isfinite(log10):
        return rate(10.0**log10, 6)
    return f"{10 ** (log10 % 1):.3f}e{math.floor(log10)}"
