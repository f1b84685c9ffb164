"""People choose round numbers, so among values that fit equally well the roundest is the likeliest."""

import math
from collections.abc import Iterator


def round_numbers(low: float, high: float, *, whole: bool = False) -> Iterator[float]:
    """Numbers in a range, the roundest first: zero, then the one nearest the middle at each count of digits."""
    if low <= 0 <= high:
        yield 0
    middle, seen = float(low + high) / 2, {0.0}
    leading = math.floor(math.log10(max(abs(low), abs(high), 1e-300)))
    for places in range(-leading, 1 if whole else 17 - leading):
        for number in (round(middle, places), round(2 * middle, places) / 2):  # 750 is rounder than 730
            if low <= number <= high and number not in seen and not (whole and number % 1):
                seen.add(number)
                yield int(number) if whole else number


def roundest(low: float, high: float, *, whole: bool = False) -> float:
    return next(round_numbers(low, high, whole=whole), int(low) if whole else low)


def significant_digits(number: float) -> int:
    return len(f"{abs(number):.11e}".partition("e")[0].replace(".", "").strip("0"))
