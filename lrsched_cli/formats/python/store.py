"""Memory under conditions.

A branch that cannot be decided is followed with its condition added to the guard. A write under a guard leaves a
`Choice` between the new value and the old, and a read under the same guard sees through it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from lrsched_cli.formats.python.objects import REST, Cells, Condition, Guard, Items
from lrsched_cli.formats.python.terms import (
    MISSING,
    Choice,
    Loop,
    Term,
    both,
    choice,
    enclosing,
    is_open,
    negated,
    same,
)


class Exit(NamedTuple):
    """A `return`, `break` or `continue` that may have been taken. What follows it runs only if it was not."""

    target: object  # the call or the loop that it leaves
    not_taken: Condition


class Change(NamedTuple):
    """A cell from before a loop that the loop's body writes, with what it held."""

    cells: Cells
    key: Any
    before: Any


class Journal(NamedTuple):
    """What some code does to memory."""

    made: dict[int, Cells]
    changes: dict[tuple[int, Any], Change]  # to cells that it did not make


def condition_of(value: Any, holds: bool = True) -> Condition:
    while isinstance(value, Term) and value.op == "not":
        value, holds = value.args[0], not holds
    return Condition(value, holds)


def all_of(guard: Guard) -> Any:
    result: Any = True
    for subject, holds in guard:
        result = both(result, subject if holds else negated(subject))
    return result


class Store:
    def __init__(self) -> None:
        self.branches: Guard = ()
        self.exits: tuple[Exit, ...] = ()
        self.guard: Guard = ()
        self.loop: Loop | None = None
        self.loop_guard: Guard = ()  # the guard under which that loop was entered
        self.changes: dict[tuple[int, Any], Change] = {}  # made by that loop's body
        self.assumed: dict[Any, bool] = {}  # conditions that a fresh run settles
        self.journal: Journal | None = None  # kept while code is followed out of its order

    @property
    def reached(self) -> Any:
        """The condition under which the path is taken."""
        return all_of(self.guard)

    @property
    def reached_in_iteration(self) -> Any:
        """The same, given that the innermost loop has been entered."""
        return all_of(self.since(self.loop_guard))

    def set_path(self, branches: Guard, exits: tuple[Exit, ...]) -> None:
        self.branches, self.exits = branches, exits
        self.guard = (*(each.not_taken for each in exits), *branches)

    @contextmanager
    def given(self, condition: Any, holds: bool = True) -> Iterator[None]:
        """Follow one side of a branch."""
        outer = self.branches
        self.set_path((*outer, *conjuncts(condition_of(condition, holds))), self.exits)
        try:
            yield
        finally:
            self.set_path(outer, self.exits)

    @contextmanager
    def despite_exits(self, earlier: tuple[Exit, ...]) -> Iterator[None]:
        """Follow code that runs however the code since an earlier point was left, as a `finally` does."""
        pending = [each for each in self.exits if each not in earlier]
        self.set_path(self.branches, earlier)
        try:
            yield
        finally:
            self.set_path(self.branches, (*self.exits, *pending))

    def leave(self, target: object, taken: Any) -> None:
        if is_open(taken):
            self.set_path(self.branches, (*self.exits, Exit(target, condition_of(taken, False))))

    def rejoin(self, target: object) -> None:
        """The call or the iteration is over, however it ended."""
        if self.exits:
            self.set_path(self.branches, tuple(each for each in self.exits if each.target is not target))

    def since(self, *earlier: Guard) -> Guard:
        """The part of the guard that was not in force at any of these earlier points."""
        return tuple(each for each in self.guard if not any(each in guard for guard in earlier))

    def settled(self, condition: Any) -> Any:
        """True or False if the path decides a condition, and otherwise the condition."""
        subject, holds = condition_of(condition)
        if not is_open(subject):
            return bool(subject) == holds
        known = self.assumed.get(subject)
        if known is None:
            known = next((each.holds for each in self.guard if each.subject is subject), None)
        if known is None and isinstance(subject, Term) and subject.op in ("and", "or"):
            decisive = subject.op == "or"
            parts = [self.settled(part) for part in subject.args]
            if any(part is decisive for part in parts):
                known = decisive
            elif not any(map(is_open, parts)):
                known = not decisive
        return condition if known is None else known == holds

    @property
    def is_unreachable(self) -> bool:
        """Whether the path being followed has since been assumed away."""
        return bool(self.assumed) and any(self.assumed.get(subject, holds) != holds for subject, holds in self.guard)

    def narrowed(self, value: Any) -> Any:
        while isinstance(value, Choice) and isinstance(verdict := self.settled(value.args[0]), bool):
            value = value.args[1] if verdict else value.args[2]
        return value

    def new_cells(self, items: Any = ()) -> Cells:
        cells = Cells(items, self.guard, self.loop)
        if self.journal:
            self.journal.made[id(cells)] = cells
        return cells

    def new_list(self, items: Any = ()) -> Items:
        return Items(items, self.new_cells())

    def read(self, cells: Cells, key: Any) -> Any:
        """It may be `MISSING`, or a choice that holds that."""
        return self.narrowed(cells.get(key, MISSING))

    def write(self, cells: Cells, key: Any, value: Any) -> None:
        old = cells.get(key, MISSING)
        if self.guard and self.guard is not cells.guard:
            value = _assigned(old, self.since(cells.guard, self.loop_guard), value)
        if same(old, value):
            return
        if self.loop and self.loop not in enclosing(cells.loop):
            self.changes.setdefault((id(cells), key), Change(cells, key, old))
        if self.journal and id(cells) not in self.journal.made:
            self.journal.changes.setdefault((id(cells), key), Change(cells, key, old))
        put(cells, key, value)

    def is_plain(self, cells: Cells) -> bool:
        """Whether a change to a container would be made just once, and for certain."""
        is_in_order = self.journal is None or id(cells) in self.journal.made
        return is_in_order and cells.loop is self.loop and not self.since(cells.guard)

    def is_whole(self, container: Cells | Items) -> bool:
        """Whether all that a container holds is seen."""
        return self.read(container.state if isinstance(container, Items) else container, REST) is MISSING


def put(cells: Cells, key: Any, value: Any) -> None:
    if value is MISSING:
        cells.pop(key, None)
    else:
        cells[key] = value


def conjuncts(condition: Condition) -> Guard:
    subject, holds = condition
    if isinstance(subject, Term) and subject.op == ("and" if holds else "or"):
        return tuple(each for part in subject.args for each in conjuncts(condition_of(part, holds)))
    return (condition,)


def _assigned(old: Any, guard: Guard, new: Any) -> Any:
    if not guard:
        return new
    subject, holds = guard[0]
    yes, no = old.args[1:] if isinstance(old, Choice) and old.args[0] is subject else (old, old)
    if holds:
        return choice(subject, _assigned(yes, guard[1:], new), no)
    return choice(subject, yes, _assigned(no, guard[1:], new))


def if_set(value: Any, otherwise: Any = MISSING) -> Any:
    """A value with a default where it is missing. With none, code that reads it can only have come by the other way."""

    def joined(condition: Any, yes: Any, no: Any) -> Any:
        if yes is MISSING or no is MISSING:
            return no if yes is MISSING else yes
        return choice(condition, yes, no)

    if not may_be_missing(value):
        return value
    return _over_gaps(value, lambda each: otherwise if each is MISSING else each, joined, {})


def _over_gaps(value: Any, leaf: Callable[[Any], Any], join: Callable[..., Any], done: dict[Choice, Any]) -> Any:
    """Rebuild the choices that hold something missing. They share their parts, so each is visited once."""
    if not isinstance(value, Choice) or not value.may_be_missing:
        return leaf(value)
    if value not in done:
        done[value] = join(value.args[0], *(_over_gaps(each, leaf, join, done) for each in value.args[1:]))
    return done[value]


def may_be_missing(value: Any) -> bool:
    return value is MISSING or (isinstance(value, Choice) and value.may_be_missing)


def is_set(value: Any) -> Any:
    """The condition under which a value is not missing."""
    return _over_gaps(value, lambda each: each is not MISSING, choice, {})
