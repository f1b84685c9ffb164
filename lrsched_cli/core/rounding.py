"""People choose round numbers, so among values that fit equally well the roundest is the likeliest."""

import math
from collections.abc import Iterator

TYPED_RATE_DIGITS = 3  # people write a rate with no more than these
_FLOAT_DIGITS = 17
_TINY = 1e-300  # stands in for 0, which has no logarithm


def round_numbers(low: float, high: float, *, whole: bool = False) -> Iterator[float]:
    """Numbers in a range, the roundest first: zero, then the one nearest the middle at each count of digits."""
    if low <= 0 <= high:
        yield 0
    middle, seen = float(low + high) / 2, {0.0}
    leading = math.floor(math.log10(max(abs(low), abs(high), _TINY)))
    for places in range(-leading, 1 if whole else _FLOAT_DIGITS - leading):
        for number in (round(middle, places), round(2 * middle, places) / 2):  # 750 is rounder than 730
            if whole and number % 1 != 0:
                continue
            if low <= number <= high and number not in seen:
                seen.add(number)
                yield int(number) if whole else number


def roundest(low: float, high: float, *, whole: bool = False) -> float:
    """The roundest number in a range.

    >>> roundest(2.96e-4, 3.01e-4), roundest(721, 768, whole=True)
    (0.0003, 750)
    """
    return next(round_numbers(low, high, whole=whole), int(low) if whole else low)


def significant_digits(number: float) -> int:
    """How many digits it takes to write a number, up to 12.

    >>> significant_digits(0.00125), significant_digits(3000)
    (3, 1)
    """
    return len(f"{abs(number):.11e}".partition("e")[0].replace(".", "").strip("0"))
