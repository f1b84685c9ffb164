"""How far printing may have moved a log's numbers, judged from the numbers themselves.

A log prints either so many significant digits or so many decimals, and may drop trailing zeros. The longest numbers
give both counts, and the looser of the two bounds covers either habit.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lrsched_cli.evidence.records import Array, Rounding, Series
from lrsched_cli.evidence.tables.table import Column

# With fewer distinct values than this, the longest may be a round number rather than a rounded one.
FEW_VALUES = 8
# Few who drop trailing zeros print a rate with less than these, so 0.1 does not confirm 0.14.
FEWEST_DIGITS, FEWEST_DECIMALS = 3, 4
# Some print as little as these. One value throughout is likelier to be round, so it needs one more of each.
_SHORTEST_DIGITS, _SHORTEST_DECIMALS = 1, 2
_ALL_DIGITS, _ALL_DECIMALS = 17, 300  # of a float64
FLOAT32_STEP = 2.0**-23
_FLOAT32_DIGITS = 9  # the most that its shortest form has
_FLOAT32_SHOWS = range(6, 13)  # at so many digits, the errors of float32 arithmetic show, and float32 itself does not
_ROUNDED_DIGITS = 8  # a stretch of shorter numbers may have a format of its own
_FIRST_LOOK = 100  # rows, which settle most questions about a long log
_STRETCH = 4  # distinct values in a row


def digits_of(text: str) -> tuple[int, int]:
    """A number's significant digits and decimal places, as written."""
    mantissa, _, exponent = text.lower().partition("e")
    digits = mantissa.replace(".", "").lstrip("+-0")
    return len(digits) or 1, len(mantissa.partition(".")[2]) - int(exponent[:9] or 0)


def is_padded(text: str) -> bool:
    """Whether a number ends in a zero that a shortest form, such as 0.0 or 0.25, would not have."""
    mantissa, has_exponent, _ = text.lower().partition("e")
    decimals = mantissa.partition(".")[2]
    return decimals.endswith("0") and (len(decimals) > 1 or bool(has_exponent))


def half_step(values: Array, digits: int | Array) -> Array:
    """Half a unit in the last of so many significant digits; 0 for a zero."""
    steps: Array = 0.5 * 10.0 ** (_decade(values) - digits + 1)
    return steps


def _decade(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        decades: Array = np.floor(np.log10(np.abs(values)) + 1e-12)  # the margin keeps 1e-5 out of the decade below
    return decades


def written_forms(values: Array, cells: Sequence[Any] = (), size: int = 1000) -> list[str]:
    """An even sample of the numbers as they were written, with the largest and the smallest."""
    smallest = np.where(values == 0, np.inf, np.abs(values)).argmin()
    spread = np.linspace(0, len(values) - 1, min(len(values), size)).astype(int).tolist()
    forms = []
    for row in {*spread, int(values.argmax()), int(smallest)}:
        cell = cells[row] if len(cells) else None
        text = cell.strip() if isinstance(cell, str) else ""
        forms.append(text if text[-1:].isdigit() else repr(float(values[row])))
    return forms


def telling_forms(forms: Sequence[str]) -> list[str]:
    """A few of each way in which the numbers are written. They give the same precision as all of them."""
    kinds: dict[object, list[str]] = {}
    for text in dict.fromkeys(forms):
        kinds.setdefault((digits_of(text), is_padded(text), "e" in text, "E" in text, "." in text), []).append(text)
    return [text for texts in kinds.values() for text in texts[:FEW_VALUES]]


def spreadsheet_digits(cells: Sequence[Any], forms: Sequence[str]) -> Array:
    """A spreadsheet writes small numbers as 1.50E-05 among longer plain ones. Their own digits, and 0 for the rest."""
    if not any("E" in form for form in forms):
        return np.zeros(len(cells), np.int8)
    texts = np.char.lstrip(np.array(list(cells), dtype="U32"), " +-")
    before_exponent = np.char.find(texts, "E")
    digits = np.where(np.char.find(texts, ".") >= 0, before_exponent - 1, before_exponent)
    return np.maximum(digits, 0).astype(np.int8)


def precision_of(column: Column, *, may_fix_decimals: bool) -> tuple[Array, bool]:
    """The bound for each rate, and whether the rates may have been computed in float32."""
    values = column.values
    digits, decimals = _format_of([text for text in column.forms if "E" not in text])
    bound = _bound(values, digits, decimals if may_fix_decimals else _ALL_DECIMALS)
    if may_fix_decimals and (fewer := _fewest_fixed_decimals(column.forms)) < decimals:
        # The format changed, and any rate that is so short may have been printed in the other one.
        bound = np.where(values.round(fewer) == values, _bound(values, digits, fewer), bound)
    if column.own_digits.any():
        own_bound = half_step(values, np.maximum(column.own_digits, FEWEST_DIGITS))
        bound = np.where(column.own_digits > 0, own_bound, bound)
        digits = min(digits, int(column.own_digits.max()))
    is_float32 = bool(values.any()) and _are_float32(values[-_FIRST_LOOK:]) and _are_float32(values)
    relative = FLOAT32_STEP if is_float32 or digits <= _FLOAT32_DIGITS else 1e-12
    return bound + relative * np.abs(values), is_float32 or digits in _FLOAT32_SHOWS


def _are_float32(values: Array) -> bool:
    return bool(np.allclose(values.astype(np.float32), values, rtol=1e-13, atol=0))


def _format_of(texts: Sequence[str]) -> tuple[int, int]:
    """The fewest significant digits, and the fewest decimals, that could have printed all these numbers."""
    if not texts:
        return _ALL_DIGITS, _ALL_DECIMALS
    digits, decimals = (max(counts) for counts in zip(*map(digits_of, texts), strict=True))
    padded = [text for text in texts if is_padded(text)]
    if any("e" in text for text in padded):
        return digits, _ALL_DECIMALS
    if padded or len(set(texts)) >= FEW_VALUES:
        return digits, decimals
    is_scientific = all("e" in text and "." in text for text in texts)
    return digits if is_scientific else max(digits, FEWEST_DIGITS), max(decimals, FEWEST_DECIMALS)


def short_roundings(forms: Sequence[str]) -> tuple[Rounding, ...]:
    """The roundings that could have printed these numbers, and that `precision_of` is too strict for."""
    texts = set(forms)
    if not texts or len(texts) >= FEW_VALUES or any(map(is_padded, texts)):
        return ()
    digits, decimals = (max(counts) for counts in zip(*map(digits_of, texts), strict=True))
    extra = len(texts) == 1
    return (
        *(Rounding(count, "decimals") for count in range(max(decimals, _SHORTEST_DECIMALS + extra), FEWEST_DECIMALS)),
        *(Rounding(count, "digits") for count in range(max(digits, _SHORTEST_DIGITS + extra), FEWEST_DIGITS)),
    )


def rounded_to(series: Series, rounding: Rounding) -> Series:
    """The series read as one that was printed in just this way."""
    by_digits = rounding.kind == "digits"
    digits, decimals = (rounding.places, _ALL_DECIMALS) if by_digits else (_ALL_DIGITS, rounding.places)
    return series._replace(precision=_bound(series.rates, digits, decimals) + FLOAT32_STEP * np.abs(series.rates))


def _fewest_fixed_decimals(texts: Sequence[str]) -> int:
    """Only a format with fixed decimals pads a number, as in 0.000."""
    fixed = (digits_of(text)[1] for text in texts if is_padded(text) and "e" not in text.lower())
    return min(fixed, default=_ALL_DECIMALS)


def _bound(values: Array, digits: int | Array, decimals: int | Array) -> Array:
    bound: Array = np.maximum(half_step(values, digits), 0.5 * 10.0 ** -np.clip(decimals, 0, _ALL_DECIMALS))
    return bound * (1 + 1e-9)  # a value exactly between two roundings fits both


def by_stretch(series: Series) -> Series | None:
    """The series read as one whose format changed: each stretch of short numbers gets its own rounding.

    None if that is no looser than one format throughout.
    """
    is_new = np.diff(series.rates, prepend=np.inf) != 0
    values = series.rates[is_new]
    if len(values) <= _STRETCH or not _has_rounded_stretch(values):
        return None
    digits = _shortest_digits(values)
    decimals = np.where(values == 0, 0, digits - 1 - _decade(values))
    own = _bound(values, _most_in_stretch(digits), _most_in_stretch(decimals))
    bound = (own + FLOAT32_STEP * np.abs(values))[np.cumsum(is_new) - 1]
    if not (bound > 2 * series.precision).any():
        return None
    return series._replace(precision=np.maximum(series.precision, bound))


def coarsest(series: Series) -> Array:
    """The bounds if the rates were rounded to no more digits, or decimals, than the longest of them has."""
    values = series.rates[series.rates != 0]
    digits = _shortest_digits(values)
    decimals = digits - 1 - _decade(values)
    return _bound(series.rates, int(digits.max(initial=1)), int(decimals.max(initial=0)))


def _has_rounded_stretch(values: Array) -> bool:
    """Whether several values in a row have been rounded for print or to float32."""
    is_rounded = _fit_in(_mantissas(values), _FLOAT32_DIGITS) | (values.astype(np.float32) == values)
    return bool((np.convolve(is_rounded, np.ones(_STRETCH)) == _STRETCH).any())


def _mantissas(values: Array) -> Array:
    with np.errstate(all="ignore"):
        mantissas: Array = np.nan_to_num(values / 10.0 ** _decade(values))
    return mantissas


def _fit_in(mantissas: Array, digits: int) -> Array:
    fits: Array = np.abs(mantissas.round(digits - 1) - mantissas) < 1e-13
    return fits


def _shortest_digits(values: Array) -> Array:
    digits, mantissas = np.full(len(values), _ALL_DIGITS), _mantissas(values)
    for count in range(_ROUNDED_DIGITS, 0, -1):
        digits[_fit_in(mantissas, count)] = count
    return digits


def _most_in_stretch(counts: Array) -> Array:
    """For each value, the most digits in the shortest-printed stretch that holds it."""
    windows = np.lib.stride_tricks.sliding_window_view
    most = windows(counts, _STRETCH).max(axis=1)
    fewest: Array = windows(np.pad(most, _STRETCH - 1, mode="edge"), _STRETCH).min(axis=1)
    return fewest
