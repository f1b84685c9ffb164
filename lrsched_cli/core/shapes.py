"""The shapes that a segment can have: one record for each, with its function and its formula in words.

A span runs between two rates over a length L. Its function takes the distance from the span's base (the floor of a
decay, or the start of a warmup), which it may overwrite, and gives a weight: 0 at distance 0, and 1 at distance L.
Below, p is the share of the span that has passed and q = distance / L, so q = 1 - p in a decay and q = p in a warmup.
A few spans have other weights at their ends, and say so. No weight is above 1 within the span.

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
    """A shape with two ends. Its texts may use {p}, {x} (the distance that has passed) and {length}.

    The parameter is an exponent of the whole weight, unless the texts place it as {gamma}.
    """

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


def tanh(distance: _Floats, length: float, reach: float) -> _Floats:
    """(1 - tanh(k (2p - 1))) / 2, with k the parameter: near 1 at the start, and near 0 at the end.

    It goes on towards both limits outside the span. As in timm's TanhLRScheduler.

    >>> tanh(np.array([4.0, 2, 0]), 4, 3).round(4).tolist()
    [0.9975, 0.5, 0.0025]
    """
    weights: _Floats = (1 + np.tanh(reach * (2 * distance / length - 1))) / 2
    return weights


def triangle(distance: _Floats, length: float, top: float) -> _Floats:
    """A whole cycle of PyTorch's CyclicLR: 0 at both ends, and 1 where p is the parameter.

    >>> triangle(np.array([4.0, 3, 1.5, 0]), 4, 0.25).tolist()
    [0.0, 1.0, 0.5, 0.0]
    """
    weights: _Floats = np.minimum((length - distance) / top, distance / (1 - top)) / length
    return weights


def fading_rise(distance: _Floats, length: float, gamma: float) -> _Floats:
    """p gamma^x at x into a rise: 0 at the start, and gamma^L at the end. CyclicLR's "exp_range" on its way up.

    >>> fading_rise(np.array([0.0, 1, 2]), 2, 0.5).tolist()
    [0.0, 0.25, 0.25]
    """
    weights: _Floats = distance / length * np.power(gamma, distance)
    return weights


def fading_fall(distance: _Floats, length: float, gamma: float) -> _Floats:
    """(1 - p) gamma^x at x into a fall: 1 at the start, and 0 at the end. CyclicLR's "exp_range" on its way down.

    >>> fading_fall(np.array([2.0, 1, 0]), 2, 0.5).tolist()
    [1.0, 0.25, 0.0]
    """
    weights: _Floats = distance / length * np.power(gamma, length - distance)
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


def inverse_time(elapsed: _Floats, length: float, pace: float) -> _Floats:
    """1 / (1 + r x / L), with r the parameter: 1 at the origin, and 1 / (1 + r) at x = L. Keras's InverseTimeDecay.

    >>> inverse_time(np.array([0.0, 10, 30]), 10, 1).tolist()
    [1.0, 0.5, 0.25]
    """
    return 1 / (1 + pace * elapsed / length)


def inverse_staircase(elapsed: _Floats, length: float, pace: float) -> _Floats:
    """1 / (1 + r floor(x / L)): 1 until just before x = L. Keras's InverseTimeDecay with `staircase`.

    >>> inverse_staircase(np.array([9.0, 10, 39]), 10, 1).tolist()
    [1.0, 0.5, 0.25]
    """
    weights: _Floats = 1 / (1 + pace * np.floor(elapsed / length))
    return weights


# These names are part of the stored state's format.
SPANS = {
    "linear": Span(linear, falling="(1 - {p})", rising="{p}"),
    "cosine": Span(cosine, falling="(1 + cos(pi * {p})) / 2", rising="(1 - cos(pi * {p})) / 2"),
    "polynomial": Span(polynomial, falling="(1 - {p})", rising="{p}"),
    "one_minus_sqrt": Span(one_minus_sqrt, falling="(1 - sqrt({p}))", rising="(1 - sqrt(1 - {p}))"),
    "halving": Span(halving, falling="(2 * 0.5^({p}) - 1)", rising="(2^({p}) - 1)"),
    "log": Span(log, falling="ln({length} - {x}) / ln({length})", rising="ln({x}) / ln({length})"),
    "tanh": Span(
        tanh, falling="(1 - tanh({gamma} * (2 * {p} - 1))) / 2", rising="(1 + tanh({gamma} * (2 * {p} - 1))) / 2"
    ),
    "triangle": Span(
        triangle,
        falling="min({p} / {gamma}, (1 - {p}) / (1 - {gamma}))",
        rising="min((1 - {p}) / {gamma}, {p} / (1 - {gamma}))",
    ),
    "fading_rise": Span(fading_rise, falling="(1 - {p}) * {gamma}^({length} - {x})", rising="{p} * {gamma}^{x}"),
    "fading_fall": Span(fading_fall, falling="(1 - {p}) * {gamma}^{x}", rising="{p} * {gamma}^({length} - {x})"),
}
FACTORS = {
    "exponential": Factor(exponential, "{gamma}^({p})"),
    "staircase": Factor(staircase, "{gamma}^floor({p})"),
    "inverse_sqrt": Factor(inverse_sqrt, "sqrt({length} / {shifted})"),
    "inverse_time": Factor(inverse_time, "1 / (1 + {gamma} * {p})"),
    "inverse_staircase": Factor(inverse_staircase, "1 / (1 + {gamma} * floor({p}))"),
}
