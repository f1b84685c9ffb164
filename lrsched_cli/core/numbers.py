"""Rates and counts as people read them."""

import math


def rate(value: float | None, digits: int = 10) -> str:
    """A rate without the noise of its last bits.

    >>> rate(0.0003), rate(0.1 + 0.2), rate(None)
    ('3e-4', '0.3', 'unknown')
    """
    if value is None:
        return "unknown"
    if not value or not math.isfinite(value) or 0.01 <= abs(value) < 1e6:
        return f"{value + 0.0:.{digits}g}"  # adding 0.0 turns -0 into 0
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def count(value: float | None) -> str:
    """A count with its thousands apart.

    >>> count(20000), count(1234.5)
    ('20,000', '1,234.5')
    """
    if value is None:
        return "unknown"
    return f"{int(value):,}" if value == int(value) else f"{float(value):,.10g}"
