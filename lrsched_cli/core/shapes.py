"""The shapes that a segment can have: one record for each, with its function and its formula in words.

A span runs between two rates over a length L. Its function takes the distance from the span's base (the floor of a
decay, or the start of a warmup), which it may overwrite, and gives a weight: 0 at distance 0, and 1 at distance L.
Below, p is the share of the span that has passed and q = distance / L, so q = 1 - p in a decay and q = p in a warmup.

A factor has no end. Its function takes the distance x from its origin, and gives a multiple of the first rate.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

_Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
_Function: TypeAlias = Callable[[_Floats, float, float], _Floats]  # of the distance, the length and the parameter

_SHORTEST_LOG = 1 + 1e-9  # ln 1 is 0, and would divide by zero


class Span(NamedTuple):
    """A shape with two ends. Its texts may use {p}, {x} (the distance that has passed) and {length}."""

    weight: _Function
    falling: str
    rising: str


class Factor(NamedTuple):
    """A shape without end. Its text may use {p}, {gamma}, {length} and {shifted}, which is x + L."""

    multiple: _Function
    text: str


def linear(distance: _Floats, length: float, _parameter: float) -> _Floats:
    """1 - p: 1 at the start, 0 at the end, and negative past it. As in transformers' get_linear_schedule_with_warmup.

    >>> linear(np.array([4.0, 1, 0]), 4, 1).tolist()
    [1.0, 0.25, 0.0]
    """
    return distance / length


def cosine(distance: _Floats, length: float, power: float) -> _Floats:
    """((1 + cos(pi p)) / 2)^power: 1 at the start, 0 at the end, and past it back up to 1 at p = 2.

    As in PyTorch's CosineAnnealingLR, which follows "SGDR: Stochastic Gradient Descent with Warm Restarts".

    >>> cosine(np.array([6.0, 3, 2, 0]), 6, 1).round(12).tolist()
    [1.0, 0.5, 0.25, 0.0]
    """
    # Computed as u / (1 + u) with u = tan(pi q / 2)^2: numpy vectorises tan, and nothing cancels near the floor.
    distance *= math.pi / 2 / length
    u = np.square(np.tan(distance, out=distance), out=distance)
    u /= u + 1
    return u if power == 1 else u**power


def polynomial(distance: _Floats, length: float, power: float) -> _Floats:
    """(1 - p)^power: 1 at the start, and 0 at the end and past it. As in PyTorch's PolynomialLR.

    >>> polynomial(np.array([4.0, 2, 0, -2]), 4, 2).tolist()
    [1.0, 0.25, 0.0, 0.0]
    """
    return np.clip(distance / length, 0, 1) ** power


def one_minus_sqrt(distance: _Floats, length: float, _parameter: float) -> _Floats:
    """1 - sqrt(p): 1 at the start, 0 at the end, and negative past it. The "1-sqrt" of transformers' get_wsd_schedule.

    >>> one_minus_sqrt(np.array([4.0, 3, 0]), 4, 1).tolist()
    [1.0, 0.5, 0.0]
    """
    # Computed as (1 - p) / (1 + sqrt(p)), so that nothing cancels near the floor.
    q = distance / length
    weights: _Floats = q / (1 + np.sqrt(np.maximum(1 - q, 0)))
    return weights


def halving(distance: _Floats, length: float, _parameter: float) -> _Floats:
    """2 * 0.5^p - 1: 1 at the start, 0 at the end, and negative past it. Megatron's "exponential" WSD decay.

    >>> halving(np.array([4.0, 2, 0]), 4, 1).round(4).tolist()
    [1.0, 0.4142, 0.0]
    """
    return np.exp2(distance / length) - 1


def log(distance: _Floats, length: float, _parameter: float) -> _Floats:
    """ln(x) / ln(L) at x into a warmup: 0 up to x = 1, 1 at the end, and more past it. DeepSpeed's "log" warmup.

    >>> log(np.array([0.0, 1, 10, 100]), 100, 1).round(12).tolist()
    [0.0, 0.0, 0.5, 1.0]
    """
    weights: _Floats = np.log(np.maximum(distance, 1)) / math.log(max(length, _SHORTEST_LOG))
    return weights


def exponential(elapsed: _Floats, length: float, gamma: float) -> _Floats:
    """gamma^(x / L): 1 at the origin, and gamma at x = L. With L = 1, PyTorch's ExponentialLR.

    >>> exponential(np.array([0.0, 5, 10]), 10, 0.25).round(12).tolist()
    [1.0, 0.5, 0.25]
    """
    return np.power(gamma, elapsed / length)


def staircase(elapsed: _Floats, length: float, gamma: float) -> _Floats:
    """gamma^floor(x / L): 1 until just before x = L, and gamma from there. As in PyTorch's StepLR.

    >>> staircase(np.array([0.0, 9, 10, 20]), 10, 0.5).tolist()
    [1.0, 1.0, 0.5, 0.25]
    """
    # A fractional period must round as Python's // does; plain division is faster, and exact for a whole one.
    stairs = np.floor(elapsed / length) if length % 1 == 0 else elapsed // length
    return np.power(gamma, stairs)


def inverse_sqrt(elapsed: _Floats, length: float, _parameter: float) -> _Floats:
    """sqrt(L / (x + L)): 1 at the origin, and 1/2 at x = 3L. L is the timescale of transformers' inverse_sqrt.

    >>> inverse_sqrt(np.array([0.0, 30]), 10, 1).tolist()
    [1.0, 0.5]
    """
    return np.sqrt(length / (elapsed + length))


# These names are part of the stored state's format.
SPANS = {
    "linear": Span(linear, falling="(1 - {p})", rising="{p}"),
    "cosine": Span(cosine, falling="(1 + cos(pi * {p})) / 2", rising="(1 - cos(pi * {p})) / 2"),
    "polynomial": Span(polynomial, falling="(1 - {p})", rising="{p}"),
    "one_minus_sqrt": Span(one_minus_sqrt, falling="(1 - sqrt({p}))", rising="(1 - sqrt(1 - {p}))"),
    "halving": Span(halving, falling="(2 * 0.5^({p}) - 1)", rising="(2^({p}) - 1)"),
    "log": Span(log, falling="ln({length} - {x}) / ln({length})", rising="ln({x}) / ln({length})"),
}
FACTORS = {
    "exponential": Factor(exponential, "{gamma}^({p})"),
    "staircase": Factor(staircase, "{gamma}^floor({p})"),
    "inverse_sqrt": Factor(inverse_sqrt, "sqrt({length} / {shifted})"),
}
