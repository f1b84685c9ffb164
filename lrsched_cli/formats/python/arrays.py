"""Python's arithmetic and logic on arrays or single numbers, where NaN stands for unknown."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lrsched_cli.formats.python.terms import MATH_FUNCTIONS, MOST_DIGITS

EXACT = 2.0**53  # below it, a float holds every whole number


def number(value: Any) -> Any:
    """numpy adds booleans as `or`, and Python as numbers."""
    return value.astype(np.float64) if value.dtype == np.bool_ else value


def has_nan(value: Any) -> bool:
    return bool(value.dtype != np.bool_ and math.isnan(value.max(initial=0) if value.ndim else value))


def at(value: Any, row: int) -> Any:
    return np.float64(value[row] if value.ndim else value)


def head(value: Any, rows: int) -> Any:
    return value[:rows] if value.ndim else np.full(rows, value)


def first_not_false(value: Any, rows: int) -> int | None:
    hits = head(value, rows) != 0
    return int(hits.argmax()) if hits.any() else None


def item(table: Any, index: Any) -> Any:
    is_inside = (index >= -len(table)) & (index < len(table))
    return np.where(is_inside, table[np.where(is_inside, index, 0).astype(np.int64)], np.nan)[()]


def chosen(condition: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    """Each side is worked out only if some row takes it. Under an unknown condition, sides that agree are known."""
    if has_nan(condition):
        a, b = number(yes()), number(no())
        return np.where(np.isnan(condition), np.where(a == b, a, np.nan), np.where(condition != 0, a, b))[()]
    if not condition.ndim:
        return yes() if condition else no()
    taken = np.count_nonzero(condition)
    if taken in (0, len(condition)):
        return yes() if taken else no()
    return np.where(condition, yes(), no())


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: function(*map(number, args))


def _single_if_alike(truths: Any) -> Any:
    """Most conditions hold in every row or in none, and what follows from them is then much cheaper."""
    return truths[0] if truths.ndim and np.count_nonzero(truths) in (0, len(truths)) else truths


def _comparison(function: Callable[..., Any]) -> Callable[..., Any]:
    def compare(a: Any, b: Any) -> Any:
        if has_nan(a) or has_nan(b):
            return np.where(np.isnan(number(a)) | np.isnan(number(b)), np.nan, function(a, b))[()]
        return _single_if_alike(function(a, b))

    return compare


def _logic(decisive: bool) -> Callable[..., Any]:
    def join(a: Any, b: Any) -> Any:
        if not (has_nan(a) or has_nan(b)):
            return np.logical_or(a, b) if decisive else np.logical_and(a, b)
        a, b = number(a), number(b)
        decides = ((a == a) & ((a != 0) == decisive)) | ((b == b) & ((b != 0) == decisive))
        return np.where(decides, decisive, np.where(np.isnan(a + b), np.nan, not decisive))[()]

    return join


def _not(value: Any) -> Any:
    return np.where(np.isnan(value), np.nan, value == 0)[()] if has_nan(value) else value == 0


def _modulo(a: Any, b: Any) -> Any:
    # numpy's own is several times slower, and for the whole numbers of a loop this is as exact.
    is_whole = not b.ndim and b > 0 and b % 1 == 0 and a.ndim and np.array_equal(a, np.floor(a))
    remainder = a - np.floor(a / b) * b if is_whole else np.mod(a, b)
    # Python's whole numbers go on where a float has lost its last digits.
    return np.where(a >= EXACT, np.nan, remainder)[()] if np.fmax.reduce(a, axis=None) >= EXACT else remainder


def _round(value: Any, digits: Any = 0) -> Any:
    if np.ndim(digits) or not abs(digits) < MOST_DIGITS:
        return value * np.nan
    if not digits:
        return np.rint(value)
    # numpy scales first, which may carry a number over a tie.
    distinct, places = np.unique(value, return_inverse=True)
    return np.array([round(each, int(digits)) for each in distinct.tolist()])[places].reshape(value.shape)[()]


_NUMPY_NAMES = {
    **MATH_FUNCTIONS,
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"neg": "negative", "abs": "abs", "pow": "power", "min": "minimum", "max": "maximum"},
}
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{op: _arithmetic(getattr(np, name)) for op, name in _NUMPY_NAMES.items()},
    **{op: _comparison(function) for op, function in _COMPARISONS.items()},
    "mod": _arithmetic(_modulo),
    "round": _arithmetic(_round),
    "and": _logic(decisive=False),
    "or": _logic(decisive=True),
    "not": _not,
}
