"""Python's arithmetic and logic on arrays or single numbers, where NaN stands for unknown."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

LONGEST_PERIOD = 128
_EXACT = 2.0**53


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


def first_difference(guess: Any, solved: Any, rows: int) -> int:
    differs = (guess != solved) & ((guess == guess) | (solved == solved))
    return int(differs.argmax()) if differs.any() else rows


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


def recurrence(first: float, factor: Any, term: Any, size: int) -> Any:
    """x[0] = first and x[i + 1] = factor[i] x[i] + term[i], with the rounding of doing so step by step."""
    if not factor.ndim and not term.ndim and factor == 1 and term % 1 == 0 and first % 1 == 0:  # a counter
        return first + term * np.arange(size, dtype=np.float64) if term else np.float64(first)
    x = np.empty(size)
    x[0] = first
    if not factor.ndim and factor in (0, 1):
        x[1:] = term[:-1] if term.ndim else term
        return np.cumsum(x, out=x) if factor == 1 else x
    factors, terms = head(factor, size - 1), head(term, size - 1)
    changes = np.flatnonzero((factors != 1) | (terms != 0))
    if not factors[changes].any():
        values = np.concatenate([[first], terms[changes]])
    elif factors.all() and not terms.any():
        values = np.cumprod(np.concatenate([[first], factors[changes]]))
    else:
        steps = [float(first)]
        for a, b in zip(factors[changes].tolist(), terms[changes].tolist(), strict=True):
            steps.append(a * steps[-1] + b if a else b)
        values = np.array(steps)
    return np.repeat(values, np.diff(changes, prepend=-1, append=size - 1))


def continued(history: Sequence[float], now: float, size: int) -> Any:
    """A guess at a variable's next values: it goes on with the cycle of changes that it has been in, or else stays."""
    past = list(history)
    changes = [b - a for a, b in pairwise(past)]
    periods = range(1, min(len(changes) // 2, LONGEST_PERIOD) + 1)
    period = next((each for each in periods if changes[each:] == changes[:-each]), None)
    if period is None or not any(changes):
        return np.float64(now)
    cycle, values = [*changes[-period:][1:], changes[-period]], past[-period:]
    # A counter may have been set back since, as at the start of an epoch.
    start = values.index(now) if now in values and now != past[-1] + changes[-period] else 0
    return now + np.concatenate([[0], np.cumsum(np.resize(cycle[start:] + cycle[:start], size - 1))])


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
    return np.where(a >= _EXACT, np.nan, remainder)[()] if np.fmax.reduce(a, axis=None) >= _EXACT else remainder


def _round(value: Any, digits: Any = 0) -> Any:
    if np.ndim(digits) or not abs(digits) < 300:
        return value * np.nan
    if not digits:
        return np.rint(value)
    # numpy scales first, which may carry a number over a tie.
    distinct, places = np.unique(value, return_inverse=True)
    return np.array([round(each, int(digits)) for each in distinct.tolist()])[places].reshape(value.shape)[()]


_NUMPY_NAMES = {
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "neg": "negative",
}
_NUMPY_NAMES |= {"min": "minimum", "max": "maximum", "acos": "arccos", "atan": "arctan", "pow": "power"}
_SAME_NAMES = (
    "add",
    "abs",
    "floor",
    "ceil",
    "sqrt",
    "exp",
    "log",
    "log2",
    "log10",
    "log1p",
    "cos",
    "sin",
    "tan",
    "tanh",
    "trunc",
)
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{op: _arithmetic(getattr(np, _NUMPY_NAMES.get(op, op))) for op in (*_SAME_NAMES, *_NUMPY_NAMES)},
    **{op: _comparison(function) for op, function in _COMPARISONS.items()},
    "mod": _arithmetic(_modulo),
    "round": _arithmetic(_round),
    "and": _logic(decisive=False),
    "or": _logic(decisive=True),
    "not": _not,
}
