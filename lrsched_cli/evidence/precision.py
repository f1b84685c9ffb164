"""How far printing may have moved a log's numbers, judged from the numbers themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lrsched_cli.evidence.records import Array, Column

_FEW_VALUES = 8
_FLOAT32_STEP = 2.0**-23


def digits_of(text: str) -> tuple[int, int]:
    """A number's significant digits and decimal places, as written."""
    mantissa, _, exponent = text.lower().partition("e")
    digits = mantissa.replace(".", "").lstrip("+-0")
    return len(digits) or 1, len(mantissa.partition(".")[2]) - int(exponent[:9] or 0)


def half_step(values: Array, digits: int | Array) -> Array:
    """Half a unit in the last of so many significant digits; 0 for a zero."""
    with np.errstate(divide="ignore"):
        steps: Array = 0.5 * 10.0 ** (np.floor(np.log10(np.abs(values)) + 1e-12) - digits + 1)
    return steps


def written_forms(values: Array, cells: Sequence[Any] = (), size: int = 1000) -> list[str]:
    """An even sample of the numbers as they were written, with the largest and the smallest."""
    smallest = np.where(values == 0, np.inf, np.abs(values)).argmin()
    rows: set[Any] = {
        *np.linspace(0, len(values) - 1, min(len(values), size)).astype(int).tolist(),
        values.argmax(),
        smallest,
    }
    is_text = [len(cells) and isinstance(cells[row], str) and cells[row].strip()[-1:].isdigit() for row in rows]
    return [cells[row].strip() if text else repr(float(values[row])) for row, text in zip(rows, is_text, strict=True)]


def spreadsheet_digits(cells: Sequence[Any], forms: Sequence[str]) -> Array:
    """A spreadsheet writes small numbers as 1.50E-05 among longer plain ones. Their own digits, and 0 for the rest."""
    if not any("E" in form for form in forms):
        return np.zeros(len(cells), np.int8)
    texts = np.strings.lstrip(np.array(cells, dtype="U32"), " +-")
    digits: Array = np.maximum(np.strings.find(texts, "E") - (np.strings.find(texts, ".") >= 0), 0)
    return digits.astype(np.int8)


def precision_of(column: Column) -> tuple[Array, bool]:
    """The bound for each rate, and whether the rates may have been computed in float32.

    A log prints either so many significant digits or so many decimals, and may drop trailing zeros.
    The longest numbers give both counts, and the looser of the two bounds covers either habit.
    """
    values, texts = column.values, column.forms
    written = [digits_of(text) for text in texts if "E" not in text] or [(17, 300)]
    digits, decimals = (max(counts) for counts in zip(*written, strict=True))
    if len(set(texts)) < _FEW_VALUES:
        # 0.001 in a constant run is a round number, not a rounded one, unless zeros pad it to a fixed width.
        is_padded = any(text.endswith("0") and digits_of(text)[1] > 1 for text in texts if "e" not in text.lower())
        if not is_padded and (decimals < 4 or (len(set(texts)) == 1 and "e" in texts[0])):
            decimals = 300
        if not all("e" in text and "." in text for text in texts):
            digits = max(digits, 3)
    bound = np.maximum(half_step(values, digits), 0.5 * 10.0 ** -min(max(decimals, 0), 300))
    if column.own_digits.any():
        bound = np.where(column.own_digits > 0, half_step(values, np.maximum(column.own_digits, 3)), bound)
        digits = min(digits, int(column.own_digits.max()))
    is_float32 = bool(values.any() and np.allclose(values.astype(np.float32), values, rtol=1e-13, atol=0))
    # Up to nine digits may be a float32 printed in its shortest form.
    relative = _FLOAT32_STEP if is_float32 or digits <= 9 else 1e-12
    return bound * (1 + 1e-9) + relative * np.abs(values), is_float32 or 6 <= digits <= 12
