"""Work out terms and events over the iterations of their loops.

A loop that holds others is stepped through. An innermost loop is worked out a chunk of iterations at a time, as arrays,
with `recurrences` for its variables. NaN stands for unknown, and passes through conditions as in three-valued logic.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import arrays
from lrsched_cli.formats.python.objects import Event
from lrsched_cli.formats.python.recurrences import HISTORY, Solver
from lrsched_cli.formats.python.terms import (
    LOST,
    RANDOM,
    After,
    Carried,
    Choice,
    Fact,
    Loop,
    Term,
    Unknown,
    enclosing,
    has_unknown,
    inputs,
    reachable,
)

MAX_ITERATIONS = 200_000_000
MAX_EVENTS = 20_000_000
_MAX_EVALUATIONS = 1_500_000  # of terms, each for one iteration or one chunk
_STEP_COST, _CHUNK_COST = 10, 20  # in evaluations
_FIRST_CHUNK, _LARGEST_CHUNK = 1 << 11, 1 << 15
_GUESSES = 4
_POOR_PROGRESS = 32  # iterations settled by a chunk, below which stepping is quicker
_LONGEST_ASIDE = 1_000_000  # iterations of a `while` loop that makes no update


class Undetermined(Exception):
    """Whether or how often something happens hangs on an unknown."""

    def __init__(self, term: Any, loop: Loop | None) -> None:
        self.term, self.loop = term, loop


class TooLong(LrschedError):
    def __init__(self, loop: Loop) -> None:
        super().__init__(f"{loop.site}: the loop has no end within lrsched's limits.")
        self.loop = loop


class Burst(NamedTuple):
    """Events in a row, from one pass of one loop."""

    loop: Loop | None
    passage: int  # which pass, of all passes of all loops
    iterations: Any
    values: list[Any]


class _Outcome(NamedTuple):
    variables: dict[Carried, Any]
    bursts: list[Burst]


class Timeline:
    def __init__(self, known: Mapping[Any, float], events: Sequence[Event] = ()) -> None:
        self.known = dict(known)  # terms and unknowns whose values are given or assumed
        self.events = dict.fromkeys(events)
        self.enough = math.inf  # events, after which the loops are left
        self.once: set[Loop] = set()  # loops of which only the first iteration counts
        self._now: dict[Loop | None, dict[Any, Any]] = {None: {}}  # for each loop under way, the values of its terms
        self._needed: set[Any] = set()
        self._live: set[Loop] = set()
        self._eventful: set[Loop] = set()
        self._endless: set[Loop] = set()  # that make no update, and were given up
        self._solver = Solver(self._value, self.known)
        self._chunk_sizes: dict[Loop, int] = {}  # that suited a loop's last pass
        self._evaluations = self._iterations = self._passages = self._recorded = 0

    def inputs(self, value: Any) -> tuple[Any, ...]:
        """As `terms.inputs`, but nothing that a fact or an assumption has settled."""
        if value in self.known:
            return ()
        if isinstance(value, Choice) and (settled := self.known.get(value.args[0])) is not None:
            return (value.args[1 if settled else 2],)
        return inputs(value)

    def assume(self, condition: Any, holds: bool) -> None:
        self.known[condition] = holds
        self._now = {None: {}}

    def roots(self) -> list[Any]:
        """All that the events and their loops are worked out from."""
        found: list[Any] = []
        for event in self.events:
            found += [event.happens, *event.values]
            for loop in enclosing(event.loop):
                found += [loop.entered, loop.count, *loop.stops]
        return found

    def number(self, value: Any) -> float:
        """A value from outside any loop."""
        if isinstance(value, Term) and value not in self._needed:
            self._prepare([value])
        with np.errstate(all="ignore"):
            return float(self._value(value))

    def count(self, value: Any) -> int | None:
        """The same as a whole number. None unless it is known, and at least 1."""
        number = self.number(value)
        return int(number) if 1 <= number < arrays.EXACT else None

    def bursts(self, steps: Sequence[Any]) -> list[Burst]:
        self._eventful = {loop for event in self.events for loop in enclosing(event.loop)}
        self._prepare(self.roots())
        with np.errstate(all="ignore"):
            return self._walk(steps, None, 0, 0)

    def _prepare(self, roots: list[Any]) -> None:
        self._needed.update(reachable(roots, self.inputs))
        carried = (term for term in self._needed if isinstance(term, Carried))
        self._live = {*self._eventful, *(term.loop for term in carried if term.loop)}
        self._now = {None: {}}

    def _value(self, term: Any) -> Any:
        if not isinstance(term, Term):
            if isinstance(term, Unknown):
                return np.float64(self.known.get(term, math.nan))
            return np.float64(term) if isinstance(term, int | float) else np.float64("nan")
        known = self._now.get(term.loop)
        if known is None:  # it belongs to an iteration that is over
            return np.float64("nan")
        if term not in known:
            self._evaluations += 1
            if isinstance(term, Carried):
                return self._solver.solved(term, known)
            known[term] = np.float64(self.known[term]) if term in self.known else self._computed(term)
        return known[term]

    def _computed(self, term: Term) -> Any:
        value, args = self._value, term.args
        if isinstance(term, Choice):
            return arrays.chosen(value(args[0]), lambda: value(args[1]), lambda: value(args[2]))
        if isinstance(term, Fact):
            return value(args[0])
        if isinstance(term, After):
            return self._outcome(args[0].loop).variables.get(args[0], np.float64("nan"))
        if term.op == "planned":
            return self._planned(*args)
        if term.op == "apply":
            return args[0](*map(value, args[1:]))
        if term.op == "item":
            return arrays.item(np.array(args[1], dtype=np.float64), value(args[0]))
        operation = arrays.OPERATIONS.get(term.op)
        return operation(*map(value, args)) if operation else np.float64("nan")

    def _planned(self, condition: Any, left: Loop) -> Any:
        taken = self._value(condition)
        # Leaving the outermost loop stops a run early. Leaving one within it, time and again, is the run's own way.
        is_episode = left.parent and left.parent not in self.once and not left.parent.stops and not left.stream.data
        if arrays.has_nan(taken) and records_anything(left) and not is_episode:
            unknowns = [each for each in reachable([condition], self.inputs) if isinstance(each, Unknown)]
            is_chance = any(all(root.tag == RANDOM for root in each.roots) for each in unknowns)
            if not is_chance and any(each.varies and each.tag != LOST for each in unknowns):
                return np.nan_to_num(taken) != 0
        return taken

    def _walk(self, steps: Sequence[Any], loop: Loop | None, passage: int, index: int) -> list[Burst]:
        """The events of one iteration, or of the code outside any loop."""
        found = []
        for step in steps:
            if self._recorded >= self.enough:
                break
            if isinstance(step, Loop) and step in self._eventful:
                found += self._outcome(step).bursts
            elif step in self.events and self._decided(step.happens, loop):
                found.append(
                    Burst(loop, passage, np.array([index]), [np.full(1, self._value(each)) for each in step.values])
                )
                self._recorded += 1
        return found

    def _decided(self, condition: Any, loop: Loop | None) -> bool:
        holds = self._value(condition)
        if math.isnan(holds):
            raise Undetermined(condition, loop)
        return bool(holds)

    def _outcome(self, loop: Loop) -> _Outcome:
        known = self._now.get(loop.parent, {})
        if loop not in known:
            try:
                known[loop] = self._run(loop)
            except Undetermined:
                if loop in self._eventful:
                    raise
                known[loop] = _Outcome({}, [])
            finally:
                self._now.pop(loop, None)
        outcome: _Outcome = known[loop]
        return outcome

    def _run(self, loop: Loop) -> _Outcome:
        state = {each: self._value(each.initial) for each in loop.carried if each in self._needed}
        if not self._decided(loop.entered, loop.parent):
            return _Outcome(state, [])
        count = 1 if loop in self.once else float(self._value(loop.count))
        if math.isnan(count) or loop in self._endless:
            raise Undetermined(loop.count, loop)
        if count > MAX_ITERATIONS and not loop.stops and self.enough == math.inf:
            raise TooLong(loop)
        self._passages += 1
        passage, done, is_stopped = self._passages, 0, False
        bursts: list[Burst] = []
        is_innermost = not any(step in self._live for step in loop.steps if isinstance(step, Loop))
        size, steps_left = self._chunk_sizes.get(loop, _FIRST_CHUNK), 0
        while done < count and not is_stopped and self._recorded < self.enough:
            if is_innermost and steps_left <= 0:
                rows = int(min(size, math.ceil(count - done) if count < math.inf else size))
                settled, is_stopped = self._chunk(loop, state, range(done, done + rows), passage, bursts)
                size = min(4 * size, _LARGEST_CHUNK) if settled == rows else max(2 * settled, HISTORY)
                steps_left = HISTORY if settled < min(rows, _POOR_PROGRESS) else 0
            else:
                for each in state if is_innermost else ():
                    self._solver.history[each].append(state[each])
                settled, is_stopped, steps_left = 1, self._step(loop, state, done, passage, bursts), steps_left - 1
            done += settled
            self._iterations += settled
            if done > _LONGEST_ASIDE and count == math.inf and self._waits_aside(loop):
                self._endless.add(loop)
                raise Undetermined(loop.count, loop)
            if self._is_past_limits():
                raise TooLong(loop)
        self._chunk_sizes[loop] = min(size, max(done, HISTORY))
        return _Outcome(state, bursts)

    def _is_past_limits(self) -> bool:
        evaluations = self._evaluations + self._solver.evaluations
        return evaluations > _MAX_EVALUATIONS or self._iterations > MAX_ITERATIONS or self._recorded > MAX_EVENTS

    def _waits_aside(self, loop: Loop) -> bool:
        """Whether it makes no update, and ends on something unknown, as one that empties a queue does."""
        return loop not in self._eventful and any(map(has_unknown, loop.stops))

    def _step(self, loop: Loop, state: dict[Carried, Any], index: int, passage: int, bursts: list[Burst]) -> bool:
        """One iteration. Whether it is the last."""
        self._evaluations += _STEP_COST + len(state)
        self._now[loop] = {loop.index: np.float64(index), **state}
        bursts += self._walk(loop.steps, loop, passage, index)
        is_last = any(self._decided(stop, loop) for stop in loop.stops)
        state.update({each: self._value(each.next) for each in state})
        return is_last

    def _chunk(
        self, loop: Loop, state: dict[Carried, Any], rows: range, passage: int, bursts: list[Burst]
    ) -> tuple[int, bool]:
        """Some iterations at once. How many of them are settled, and whether the last of those ends the loop."""
        indices = np.arange(rows.start, rows.stop, dtype=np.float64)
        guesses: dict[Carried, Any] = {}
        for _ in range(_GUESSES):
            self._evaluations += _CHUNK_COST
            self._now[loop] = {loop.index: indices}
            self._solver.begin(state, len(rows), guesses)
            solved = {each: self._value(each) for each in state}
            guessed, settled = self._solver.guessed(), self._solver.rows_agreed(solved)
            stop = self._first_stop(loop, settled)
            if settled == len(rows) or stop is not None:
                break
            guesses = solved
        settled = settled if stop is None else stop + 1
        for each in guessed:
            self._solver.history[each].extend(arrays.head(solved[each], settled)[-HISTORY:].tolist())
        if burst := self._events_of(loop, indices[:settled], passage):
            bursts.append(burst)
            self._recorded += len(burst.iterations)
        state.update({each: arrays.at(self._value(each.next), settled - 1) for each in state})
        return settled, stop is not None

    def _first_stop(self, loop: Loop, rows: int) -> int | None:
        firsts = {
            stop: row for stop in loop.stops if (row := arrays.first_not_false(self._value(stop), rows)) is not None
        }
        first = min(firsts.values(), default=None)
        undecided = [
            stop for stop, row in firsts.items() if row == first and math.isnan(arrays.at(self._value(stop), row))
        ]
        if undecided and len(undecided) == sum(row == first for row in firsts.values()):
            raise Undetermined(undecided[0], loop)
        return first

    def _events_of(self, loop: Loop, indices: Any, passage: int) -> Burst | None:
        parts = []
        for event in (step for step in loop.steps if step in self.events):
            happens = self._value(event.happens)
            happens = happens if not happens.ndim and happens else arrays.head(happens, len(indices))
            if arrays.has_nan(happens):
                raise Undetermined(event.happens, loop)
            rows: Any = slice(None) if happens.all() else np.flatnonzero(happens)
            parts.append(
                [indices[rows], *(arrays.head(self._value(each), len(indices))[rows] for each in event.values)]
            )
        if not any(len(part[0]) for part in parts):
            return None
        columns = parts[0]
        if len(parts) > 1:
            columns = [np.concatenate(column) for column in zip(*parts, strict=False)]
            order = columns[0].argsort(kind="stable")
            columns = [column[order] for column in columns]
        return Burst(loop, passage, columns[0], columns[1:])


def records_anything(loop: Loop) -> bool:
    return any(isinstance(step, Event) or records_anything(step) for step in loop.steps)
