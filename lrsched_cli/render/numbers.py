"""Numbers for people."""

import math
from itertools import pairwise


def rate(value: float | None, digits: int = 10) -> str:
    """3e-4 or 0.05, without the noise of the last bits."""
    if value is None:
        return "unknown"
    if not value or not math.isfinite(value) or 0.01 <= abs(value) < 1e6:
        return f"{value + 0.0:.{digits}g}"
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def count(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{int(value):,}" if value == int(value) else f"{float(value):,.10g}"


def short(value: float, digits: int = 4) -> str:
    """20k or 1.5B."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e15:
            return f"{value / size:.{digits}g}{suffix}"
    return f"{value + 0.0:.{digits}g}"


def tick_labels(values: list[float]) -> list[str]:
    """`short`, with as many digits as tell the ticks apart; in full where that would be as long."""
    gap = min((b - a for a, b in pairwise(values)), default=0)
    if 0 < gap < 1e-3 * max(map(abs, values), default=0):
        return [count(value) for value in values]
    return [short(value, 5) for value in values]


def power_of_ten(log10: float) -> str:
    """A number that may be beyond a float, from its logarithm."""
    if abs(log10) < 300 or not math.isfinite(log10):
        return rate(10.0**log10, 6)
    return f"{10 ** (log10 % 1):.3f}e{math.floor(log10)}"
