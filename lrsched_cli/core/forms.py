"""Find the formula of a stretch of rates that only rises or only falls.

Each shape proposes segments, solved from a few of the rates. A proposal counts if it also gives some others.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.sampling import grid
from lrsched_cli.core.segments import Floats, Segment

RELATIVE_ERROR = 1e-12
ERROR_NEAR_ZERO = 1e-15  # as a share of the highest rate
_PROBES = 12
_SOLVING_NOISE = 1e-11  # how far a solved rate may lie from the round one that it stands for, as a share of the scale
_WHOLE = 1e-3  # a solved position this near a whole number is tried as that number
_POWERS = 0.02, 20.0  # the range in which an exponent is sought
_HALVINGS = 60
_LEAST_TURN = 1e-4  # so small a part of a wave is a parabola
_ROUND_NUMBER = 2  # digits
_LONG_NUMBER = 8  # digits; no number of more is rounder than another


def misses(ours: Floats, given: Floats, scale: float) -> Floats:
    """How far rates lie from the given ones. Up to 1 is the rounding of float64."""
    return np.abs(ours - given) / (RELATIVE_ERROR * np.abs(given) + ERROR_NEAR_ZERO * scale)


def tidy(number: float, scale: float = 0.0) -> float:
    """A number without the noise that solving left in it.

    >>> tidy(0.1 + 0.2), tidy(1e-20, scale=1e-3), tidy(1 / 3)
    (0.3, 0.0, 0.3333333333333333)
    """
    noise = _SOLVING_NOISE * (scale or abs(number))
    short = (0.0, float(f"{number:.3g}"), float(f"{number:.7g}"))
    return next((each for each in short if abs(each - number) <= noise), number)


class Window:
    """The rates from `start` to just before `stop`, among all those of a run whose highest is `scale`."""

    def __init__(self, rates: Floats, start: int, stop: int, scale: float) -> None:
        self.rates, self.start, self.stop, self.scale = rates, start, stop, scale
        self.size = stop - start
        self.rises = bool(rates[stop - 1] > rates[start])

    def formula(self) -> Segment | None:
        """The simplest segment that gives these rates, as far as a few of them tell."""
        is_whole_run = self.size == len(self.rates)  # of a few epochs, perhaps, and no more rates are to be had
        for least_rates, proposals in _SHAPES:
            # A solver that divides by zero or leaves a function's domain has met another shape.
            with suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
                if (is_whole_run or self.size >= least_rates) and (found := list(proposals(self))):
                    return min(found, key=self._oddness)
        return None

    def at(self, tick: int) -> float:
        """One rate of the run."""
        return float(self.rates[tick])

    def spaced(self, count: int) -> range:
        """So many evenly spaced ticks, as far apart as they can be."""
        return range(self.start, self.stop, (self.size - 1) // (count - 1))[:count]

    @property
    def origins(self) -> list[int]:
        """Where a curve may count from: the last rate of the piece before may be its first, or it may count from 0."""
        return list(dict.fromkeys([self.start - 1, self.start, 0] if self.start else [0, -1]))

    @property
    def ends(self) -> list[int]:
        """Where a curve may end. A decay's last rate is often one that no update applies."""
        if self.rises:
            return [self.stop - 1]
        if self.stop == len(self.rates):
            return [self.stop, self.stop - 1, self.stop + 1]
        return [self.stop - 1, self.stop]

    def span(self, shape: str, origin: float, end: float, power: float = 1.0) -> Iterator[Segment]:
        """The span between two positions, with the first and last rate that make it fit, if any do."""
        ticks, given = self._probes
        unit = Segment(
            self.start,
            "warmup" if self.rises else "decay",
            shape,
            first=0.0 if self.rises else 1.0,
            last=1.0 if self.rises else 0.0,
            origin=origin,
            length=end - origin,
            parameter=power,
            mirrored=self.rises,
        )
        weights = unit.rates(ticks)
        low, high = (0, -1) if self.rises else (-1, 0)
        height = float((given[high] - given[low]) / (weights[high] - weights[low]))
        base = float(given[low] - height * weights[low])
        for bottom, top in ((tidy(base, abs(height)), tidy(base + height)), (base, base + height)):
            if misses(bottom + (top - bottom) * weights, given, self.scale).max() <= 1:
                yield replace(unit, first=bottom, last=top) if self.rises else replace(unit, first=top, last=bottom)
                return

    def factor(self, shape: str, origin: int, length: float, gamma: float = 1.0) -> Iterator[Segment]:
        """The curve without end that passes through the rate at `origin`, if it fits."""
        phase = "warmup" if self.rises else "decay"
        segment = Segment(
            self.start, phase, shape, first=self.at(origin), origin=origin, length=length, parameter=gamma
        )
        ticks, given = self._probes
        if misses(segment.rates(ticks), given, self.scale).max() <= 1:
            yield segment

    @cached_property
    def _probes(self) -> tuple[Floats, Floats]:
        ticks = grid(self.start, self.stop - 1, _PROBES)
        return ticks.astype(np.float64), self.rates[ticks]

    def _oddness(self, segment: Segment) -> int:
        """One curve can be cut at several ends. The likeliest are 0, a rate that is met next door, or a round one."""
        before = self.rates[max(self.start - 2, 0) : self.start].tolist()
        # A warmup that is laid over a decay heads for the decay's first rate.
        neighbours = [0.0, before[-1], 2 * before[-1] - before[0]] if before else [0.0]
        neighbours += self.rates[self.stop : self.stop + 1].tolist()
        if not (self.start or self.rises):
            neighbours.append(self.at(0))
        odd = [end for end in (segment.first, segment.last) if not any(math.isclose(end, n) for n in neighbours)]
        top = max(segment.first, segment.last) or 1.0
        # A floor is often a round share of the peak.
        shares = {end: significant_digits(end / top) if end != top else _LONG_NUMBER for end in odd}
        return sum(min(significant_digits(end), shares[end], _LONG_NUMBER) for end in odd)


def _between_ends(shape: str) -> Callable[[Window], Iterator[Segment]]:
    """A span that starts and ends with the window."""

    def proposals(window: Window) -> Iterator[Segment]:
        for origin, end in product(window.origins, window.ends):
            yield from window.span(shape, origin, end)

    return proposals


def _linear(window: Window) -> Iterator[Segment]:
    """A line that stops at no round floor was heading for 0, if it gets there on a whole tick."""
    lines = list(_between_ends("linear")(window))
    yield from lines
    if not lines or window.rises or any(_has_round_floor(line) for line in lines):
        return
    line = lines[0]
    zero = _whole(line.origin + line.length * line.first / (line.first - line.last))
    if isinstance(zero, int):
        for origin in window.origins:
            yield from window.span("linear", origin, zero)


def _has_round_floor(line: Segment) -> bool:
    digits = min(significant_digits(line.last), significant_digits(line.last / (line.first or 1)))
    return line.last >= 0 and digits <= _ROUND_NUMBER


def _cosine(window: Window) -> Iterator[Segment]:
    """Any part of a wave. Four evenly spaced rates give its frequency, middle and phase."""
    ticks = window.spaced(4)
    a, b, c, d = map(window.at, ticks)
    turn = math.acos(((d - a) / (c - b) - 1) / 2)  # the angle from one of them to the next
    if turn < _LEAST_TURN:
        return
    middle = b + (a + c - 2 * b) / (4 * math.sin(turn / 2) ** 2)
    sign = -1 if window.rises else 1
    angle = math.atan2(sign * (a - c) / (2 * math.sin(turn)), sign * (b - middle))
    origin, length = ticks[1] - angle * ticks.step / turn, math.pi * ticks.step / turn
    for first, last in dict.fromkeys([(_whole(origin), _whole(origin + length)), (origin, origin + length)]):
        yield from window.span("cosine", first, last)


def _exponential(window: Window) -> Iterator[Segment]:
    first, last = window.start, window.stop - 1
    ratio = window.at(last) / window.at(first)
    gamma = math.pow(ratio, 1 / (last - first))
    # Over a long run, a gamma for one tick has too few digits, unless it is the very one that was written.
    for length, factor in ((1, tidy(gamma)), (1, gamma), (last - first, ratio)):
        for origin in _origins_of_factor(window):
            yield from window.factor("exponential", origin, length, factor)


def _inverse_sqrt(window: Window) -> Iterator[Segment]:
    """1 / rate^2 is a straight line, which is 0 at the pole."""
    first, last = window.start, window.stop - 1
    pole = first - (last - first) / ((window.at(first) / window.at(last)) ** 2 - 1)
    for origin, at in product(_origins_of_factor(window), (_whole(pole), pole)):
        if at < origin:
            yield from window.factor("inverse_sqrt", origin, origin - at)


def _origins_of_factor(window: Window) -> list[int]:
    return [window.start - 1, window.start] if window.start else [0]


def _polynomial(window: Window) -> Iterator[Segment]:
    """A power of the distance from the low end. Given that end, three rates give the exponent."""
    ticks = window.spaced(3)
    a, b, c = map(window.at, ticks)

    def exponents(low_end: float) -> list[float]:
        x, y, z = (abs(tick - low_end) for tick in ticks)
        return _roots(lambda power: (x**power - y**power) / (x**power - z**power) - (a - b) / (a - c))

    if window.rises:
        for origin in window.origins:
            for power in exponents(origin):
                yield from window.span("polynomial", origin, window.stop - 1, power)
        return
    ends: list[float] = [*window.ends]
    if c > 0:  # a decay to 0 may be cut short, and some root of its rates is a straight line
        for power in _roots(lambda power: 1 + (c / a) ** (1 / power) - 2 * (b / a) ** (1 / power))[:1]:
            ends.append(_whole(ticks[0] + 2 * ticks.step / (1 - (c / a) ** (1 / power))))
    for end in ends:
        for power, origin in product(exponents(end), window.origins):
            yield from window.span("polynomial", origin, end, power)


def _roots(function: Callable[[float], float]) -> list[float]:
    """The exponent at which a function changes sign, if it does: rounded, and as found."""
    low, high = _POWERS
    starts_positive = function(low) > 0
    if starts_positive == (function(high) > 0):
        return []
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if (function(middle) > 0) == starts_positive else (low, middle)
    return list(dict.fromkeys([tidy(low), low]))


def _whole(position: float) -> float:
    return round(position) if abs(position - round(position)) < _WHOLE else position


# The simplest first, each with the fewest rates that can tell it from chance.
_SHAPES: list[tuple[int, Callable[[Window], Iterator[Segment]]]] = [
    (2, _linear),
    (5, _cosine),
    (3, _exponential),
    (4, _inverse_sqrt),
    (4, _between_ends("cosine")),
    (4, _between_ends("one_minus_sqrt")),
    (5, _polynomial),
    (4, _between_ends("halving")),
    (4, _between_ends("log")),
]
