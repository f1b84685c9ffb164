"""The variables that a loop carries, over a chunk of iterations at once.

Each is solved as a recurrence x' = a x + b. Where that is circular, a guess is checked against the solution.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lrsched_cli.formats.python import arrays
from lrsched_cli.formats.python.terms import Carried, Choice, Term

_LONGEST_PERIOD = 128
HISTORY = 2 * _LONGEST_PERIOD + 1  # past values, which show any such cycle of changes twice


class Solver:
    def __init__(self, value: Callable[[Any], Any], given: Mapping[Any, float]) -> None:
        """`value` works out a term over the chunk. `given` has the terms that a fact or an assumption has settled."""
        self._value, self._given = value, given
        self.evaluations = 0
        self.history: dict[Carried, deque[float]] = defaultdict(lambda: deque(maxlen=HISTORY))
        self._mentions: dict[tuple[Term, Carried], bool] = {}
        self.begin({}, 0, {})

    def begin(self, start: dict[Carried, Any], size: int, guesses: dict[Carried, Any]) -> None:
        """One try at a chunk of `size` iterations. A variable that needs a guess and has none is given one."""
        self._start, self._size, self._guesses = start, size, guesses
        self._solving: dict[Carried, bool] = {}  # those being solved, and whether their guess was used

    def guessed(self) -> list[Carried]:
        return [each for each, was_used in self._solving.items() if was_used]

    def rows_agreed(self, solved: Mapping[Carried, Any]) -> int:
        """The first iterations, in which every guess has proved right."""
        firsts = (_first_difference(self._guesses[each], solved[each], self._size) for each in self.guessed())
        return min(firsts, default=self._size)

    def solved(self, variable: Carried, known: dict[Any, Any]) -> Any:
        """Its values in the chunk. They are entered in `known`, unless they are only a guess."""
        if variable not in self._start:
            return np.float64("nan")
        if variable in self._solving:
            self._solving[variable] = True
            if variable not in self._guesses:
                self._guesses[variable] = _continued(self.history[variable], self._start[variable], self._size)
            return self._guesses[variable]
        self._solving[variable] = False
        factor, term = self._affine(variable.next, variable, {})
        known[variable] = _recurrence(self._start[variable], factor, term, self._size)
        return known[variable]

    def _affine(self, term: Any, x: Carried, done: dict[Term, tuple[Any, Any]]) -> tuple[Any, Any]:
        """A term as a x + b, for every iteration that is not the last."""
        if term is x:
            return np.float64(1), np.float64(0)
        if not self._mentions_variable(term, x) or term in self._given:
            return np.float64(0), arrays.number(self._value(term))
        if term not in done:
            self.evaluations += 1
            done[term] = self._affine_of(term, x, lambda part: self._affine(part, x, done))
        return done[term]

    def _affine_of(self, term: Term, x: Carried, part: Callable[[Any], tuple[Any, Any]]) -> tuple[Any, Any]:
        args = term.args
        if isinstance(term, Choice):
            assert x.loop is not None
            if any(args[0] is stop for stop in x.loop.stops):
                return part(args[2])
            condition = self._value(args[0])
            if not condition.ndim and condition == condition:
                return part(args[1 if condition else 2])
            factor = arrays.chosen(condition, lambda: part(args[1])[0], lambda: part(args[2])[0])
            return factor, arrays.chosen(condition, lambda: part(args[1])[1], lambda: part(args[2])[1])
        if term.op in ("add", "sub"):
            (a, b), (c, d) = part(args[0]), part(args[1])
            return (a + c, b + d) if term.op == "add" else (a - c, b - d)
        if term.op in ("mul", "truediv"):
            inner, scale = args if term.op == "truediv" or self._mentions_variable(args[0], x) else args[::-1]
            if not self._mentions_variable(scale, x):
                scaled = arrays.OPERATIONS[term.op]
                return scaled(part(inner)[0], self._value(scale)), scaled(part(inner)[1], self._value(scale))
        return np.float64(0), arrays.number(self._value(term))

    def _mentions_variable(self, term: Any, x: Carried) -> bool:
        if not isinstance(term, Term) or term.loop is not x.loop:
            return False
        if (term, x) not in self._mentions:
            self._mentions[term, x] = term is x or any(self._mentions_variable(each, x) for each in term.args)
        return self._mentions[term, x]


def _first_difference(guess: Any, solved: Any, rows: int) -> int:
    differs = (guess != solved) & ((guess == guess) | (solved == solved))
    return int(differs.argmax()) if differs.any() else rows


def _recurrence(first: float, factor: Any, term: Any, size: int) -> Any:
    """x[0] = first and x[i + 1] = factor[i] x[i] + term[i], with the rounding of doing so step by step."""
    if not factor.ndim and not term.ndim and factor == 1 and term % 1 == 0 and first % 1 == 0:  # a counter
        return first + term * np.arange(size, dtype=np.float64) if term else np.float64(first)
    x = np.empty(size)
    x[0] = first
    if not factor.ndim and factor in (0, 1):
        x[1:] = term[:-1] if term.ndim else term
        return np.cumsum(x, out=x) if factor == 1 else x
    factors, terms = arrays.head(factor, size - 1), arrays.head(term, size - 1)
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


def _continued(history: Sequence[float], now: float, size: int) -> Any:
    """A guess at a variable's next values: it goes on with the cycle of changes that it has been in, or else stays."""
    past = list(history)
    changes = [b - a for a, b in pairwise(past)]
    periods = range(1, min(len(changes) // 2, _LONGEST_PERIOD) + 1)
    period = next((each for each in periods if changes[each:] == changes[:-each]), None)
    if period is None or not any(changes):
        return np.float64(now)
    cycle, values = [*changes[-period:][1:], changes[-period]], past[-period:]
    # A counter may have been set back since, as at the start of an epoch.
    start = values.index(now) if now in values and now != past[-1] + changes[-period] else 0
    return now + np.concatenate([[0], np.cumsum(np.resize(cycle[start:] + cycle[:start], size - 1))])
