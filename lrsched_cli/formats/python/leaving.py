"""The ways out of an iteration, a loop, a call, a `try` and the program."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import calls
from lrsched_cli.formats.python.objects import Guard
from lrsched_cli.formats.python.store import all_of
from lrsched_cli.formats.python.terms import Loop, Term, Unknown, both, either, has_unknown, planned, reachable

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine


@dataclass(eq=False)
class Iteration:
    """What `continue` leaves. `break` leaves its `whole`."""

    guard: Guard
    loop: Loop | None  # the innermost loop that is not unrolled
    is_unrolled: bool
    whole: Whole


@dataclass(eq=False)
class Whole:
    guard: Guard
    is_over: bool = False
    is_run: bool = False  # it counts a run's epochs, which no loss cuts short


@dataclass(eq=False)
class _Program:
    guard: Guard = ()
    loop: Loop | None = None


_PROGRAM = _Program()


def leave_iteration(machine: Machine, *, is_break: bool) -> bool:
    if not machine.iterations:
        return False
    store, iteration = machine.store, machine.iterations[-1]
    taken = all_of(store.since(iteration.whole.guard if is_break else iteration.guard))
    if is_break and iteration.whole.is_run and _hangs_on_a_result(taken):
        subject, holds = store.guard[-1]
        store.assumed[subject] = not holds
    elif iteration.is_unrolled:
        iteration.whole.is_over = is_break and taken is True
        machine.has_continued = machine.has_continued or not is_break or taken is not True
        store.leave(iteration.whole if is_break else iteration, taken)
    elif iteration.loop:
        taken = planned(taken, iteration.loop, iteration.loop)
        store.leave(iteration, taken)
        if is_break:
            iteration.loop.stops.append(taken)
            iteration.loop.breaks.append(taken)
    return False


def _hangs_on_a_result(condition: Any) -> bool:
    roots = (root for each in reachable([condition]) if isinstance(each, Unknown) for root in each.roots)
    return any(root.varies or isinstance(root.source, ast.Call) for root in roots)


def leave_program(machine: Machine, exception: Any) -> None:
    """Raise an exception. One that hangs on something unknown is taken not to be raised."""
    store, is_exit = machine.store, exception == "SystemExit"
    takers = (each for each in reversed(machine.handlers) if (each.names if is_exit else each.catches)(exception))
    handler = next(takers, None)
    target = handler or _PROGRAM
    conditions = store.since(target.guard)
    if not conditions and store.loop is target.loop:
        raise calls.Raised(exception, machine.site)
    subject = conditions[-1].subject if conditions else None
    is_check = handler is None and isinstance(subject, Term) and subject.loop is None  # as of a dataset's length
    if conditions and (is_check or has_unknown(subject)) and not (is_exit and store.loop):
        store.assumed.setdefault(conditions[-1].subject, not conditions[-1].holds)
    else:
        leave_for(machine, handler.way_of(exception) if handler else target, True)
    machine.has_left = True


def leave_for(machine: Machine, target: Any, when: Any) -> None:
    """Leave a call, a `try` or the program, and any loops on the way out."""
    store = machine.store
    loop = store.loop
    taken = both(all_of(store.since(target.guard, store.loop_guard)), when)
    if loop is None or loop is target.loop:
        store.leave(target, taken)
        return
    outermost = loop
    while outermost.parent is not None and outermost.parent is not target.loop:
        outermost = outermost.parent
    taken = planned(taken, loop, outermost)
    store.leave(loop, taken)
    loop.stops.append(taken)
    loop.leaves[target] = either(loop.leaves.get(target, False), taken)
