"""Loops.

A short list is gone through item by item. Any other loop's body is entered once, with its index as a term. Each
variable that the body changes becomes a `Carried` term, which takes a second look at the body to put in place.
"""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import expressions, failures, leaving, sequences, statements, unseen
from lrsched_cli.formats.python.objects import DRAWN, REST, Cells, Event, Items, Scope, Stream
from lrsched_cli.formats.python.store import Change, if_set, is_set, may_be_missing, put
from lrsched_cli.formats.python.terms import (
    LOST,
    MISSING,
    After,
    Carried,
    Choice,
    Loop,
    Term,
    Unknown,
    choice,
    derived,
    either,
    enclosing,
    is_number,
    negated,
    reachable,
    sides,
)

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_LONGEST_UNROLLED_LIST = 200
_LONGEST_UNROLLED_RANGE = 64
_MOST_EPOCHS = 300  # that are followed one at a time
_MAX_LOOKS = 12  # at one body
_LONG_LOOP = 1_000  # iterations; a loop around another is worked out one iteration at a time


class Variable(NamedTuple):
    """A cell that a loop's body changes. With no cells, it is a name in the loop's own scope."""

    cells: Cells | None
    key: Any
    last: Any  # what the body left in it


def for_loop(machine: Machine, node: ast.For, scope: Scope) -> bool:
    site = machine.site
    source = sequences.iterated(machine, machine.evaluate(node.iter, scope), node.iter)
    items = None if isinstance(source, Stream) else sequences.listed(machine, source)
    if items is not None and len(items) <= _LONGEST_UNROLLED_LIST:
        item = sequences.live_items(machine, source, items.__getitem__)
        size = len(source) if isinstance(source, Items) else 0
        sequences.use_up(machine, source)
        goes_on = _unrolled(machine, node, scope, len(items), item)
        if isinstance(source, Items) and len(source) != size:
            raise LrschedError(f"{site}: cannot follow a loop over a list that grows or shrinks within it.")
        return goes_on
    whole = sequences.stream_of(machine, source, node.iter)
    if whole.progress is None:
        sequences.use_up(machine, source)
        return _over_stream(machine, node, scope, whole)
    goes_on = _over_stream(machine, node, scope, sequences.remaining(machine, whole))
    may_stop = any(isinstance(each, ast.Break | ast.Return) for each in ast.walk(node))
    left_at = Unknown(node.iter, machine.site, varies=True, tag=LOST) if may_stop else whole.length
    if whole.length != math.inf or whole.data is None:
        machine.store.write(whole.progress, DRAWN, left_at)
    return goes_on


def _over_stream(machine: Machine, node: ast.For, scope: Scope, stream: Stream) -> bool:
    def body(loop: Loop) -> None:
        machine.assign(node.target, stream.item(loop.index), scope)
        machine.execute(node.body, scope)

    is_short = isinstance(stream.length, int) and stream.length <= _LONGEST_UNROLLED_RANGE
    if is_short and stream.length <= 1 and stream.data is None:
        return _unrolled(machine, node, scope, stream.length, stream.item)
    escapes = len(machine.escapes)
    loop, variables = _entered_once(machine, node, scope, stream, body)
    # An optimizer that is built anew in some epoch can only be followed one epoch at a time.
    is_replaced = any(each.how == unseen.REPLACED for each in machine.escapes[escapes:])
    if is_replaced and loop.parent is None and isinstance(stream.length, int) and stream.length <= _MOST_EPOCHS:
        del machine.escapes[escapes:]
        return _unrolled(machine, node, scope, stream.length, stream.item, is_run=True)
    if is_short and _is_better_unrolled(loop, variables):
        return _unrolled(machine, node, scope, stream.length, stream.item)
    return _closed(machine, loop, variables, node, scope)


def while_loop(machine: Machine, node: ast.While, scope: Scope) -> bool:
    def body(loop: Loop) -> None:
        is_done = negated(expressions.test(machine, node.test, scope))
        if statements.branches(machine, is_done, lambda: leaving.leave_iteration(machine, is_break=True), lambda: True):
            loop.breaks.clear()
            machine.execute(node.body, scope)

    endless = Stream(math.inf, lambda _: None)
    return _closed(machine, *_entered_once(machine, node, scope, endless, body), node, scope)


def _is_better_unrolled(loop: Loop, variables: list[tuple[Change, Any]]) -> bool:
    """A short loop that builds a container, or that counts within a long one."""
    has_events = any(isinstance(step, Event) for step in loop.steps)
    if any(isinstance(step, Loop) for step in loop.steps):
        return False
    if loop.parent is None:
        return not has_events and any(change.key is REST for change, _ in variables)
    counts = has_events or any(is_number(change.before) and is_number(last) for change, last in variables)
    is_long = loop.parent.count > _LONG_LOOP if isinstance(loop.parent.count, int | float) else True
    return counts and is_long


def _unrolled(
    machine: Machine, node: ast.For, scope: Scope, count: int, item: Callable[[int], Any], *, is_run: bool = False
) -> bool:
    store = machine.store
    whole = leaving.Whole(store.guard, is_run=is_run)
    try:
        for index in range(count):
            iteration = leaving.Iteration(store.guard, store.loop, True, whole)
            machine.iterations.append(iteration)
            try:
                machine.assign(node.target, item(index), scope)
                machine.has_continued = False
                goes_on = machine.execute(node.body, scope)
                has_continued = machine.has_continued or any(each.target is iteration for each in store.exits)
            finally:
                machine.iterations.pop()
                store.rejoin(iteration)
            if whole.is_over:
                return True
            if not goes_on and not has_continued:
                return any(each.target is whole for each in store.exits)
        return machine.execute(node.orelse, scope) or any(each.target is whole for each in store.exits)
    finally:
        store.rejoin(whole)


def _entered_once(
    machine: Machine, node: ast.stmt, scope: Scope, stream: Stream, body: Callable[[Loop], None]
) -> tuple[Loop, list[tuple[Change, Any]]]:
    """The loop, and each cell that it changes with what an iteration leaves in it. The cells are as they were."""
    store, site = machine.store, machine.site
    outer = store.loop, store.loop_guard, store.changes, store.exits
    entered, escapes = store.reached_in_iteration, len(machine.escapes)
    known = {(id(change.cells), change.key): (change, last) for change, last in _remembered(machine, node, scope)}
    for looks in itertools.count(1):
        loop = Loop(site, outer[0], entered, stream.length, stream)
        loop.index = Term("index", (), loop)
        store.loop, store.loop_guard, store.changes = loop, store.guard, {}
        for change, last in known.values():
            put(change.cells, change.key, _at_entry(machine, loop, change, last, scope, node))
        machine.iterations.append(leaving.Iteration(store.guard, loop, False, leaving.Whole(store.guard)))
        try:
            body(loop)
        finally:
            machine.iterations.pop()
            changes = {**store.changes, **{place: change for place, (change, _) in known.items()}}
            seen = {place: (change, change.cells.get(change.key, MISSING)) for place, change in changes.items()}
            for change in changes.values():
                put(change.cells, change.key, change.before)
            store.loop, store.loop_guard, store.changes = outer[:3]
            store.set_path(store.branches, outer[3])
        if seen.keys() == known.keys():
            break
        if looks == _MAX_LOOKS:
            raise LrschedError(f"{site}: cannot work out which variables this loop changes.")
        known, loop.is_discarded = seen, True
        del machine.escapes[escapes:]
    machine.loop_memory[node] = [
        Variable(None if change.cells is scope.names else change.cells, change.key, last)
        for change, last in seen.values()
    ]
    if store.loop is None:
        machine.loop_memory.clear()
    return loop, list(seen.values())


def _remembered(machine: Machine, node: ast.stmt, scope: Scope) -> list[tuple[Change, Any]]:
    """What this loop changed on the last look at the loop around it. Starting from that saves a look."""
    found = []
    for cells, key, last in machine.loop_memory.get(node, ()):
        cells = scope.names if cells is None else cells
        if any(each.is_discarded for each in enclosing(cells.loop)):
            continue
        before = cells.get(key, MISSING)
        if before is MISSING or is_number(before) or (isinstance(before, Unknown) and before.varies):
            found.append((Change(cells, key, before), last))
    return found


def _at_entry(machine: Machine, loop: Loop, change: Change, last: Any, scope: Scope, node: ast.stmt) -> Any:
    before = machine.store.narrowed(change.before)
    is_tried = may_be_missing(before) and failures.may_try_name(node, scope, change.key)
    if is_number(last) and (is_number(before) or before is MISSING or isinstance(before, Unknown)):
        carried = loop.cells[id(change.cells), change.key] = Carried(loop, if_set(before))
        loop.carried.append(carried)
        if (change.cells is scope.names and not is_tried) or not may_be_missing(before):
            return carried
        # Until an attribute or a key is first set, its class or a default stands in.
        loop.presence[carried] = Carried(loop, is_set(before))
        loop.carried.append(loop.presence[carried])
        return choice(loop.presence[carried], carried, MISSING)
    lost = _lost(machine, loop, change, last)
    return choice(machine.lost(f"whether {change.key} is set"), lost, MISSING) if is_tried else lost


def _lost(machine: Machine, loop: Loop, change: Change, last: Any) -> Unknown:
    """A variable that changes from one iteration to the next, and is no number."""
    if isinstance(last, Unknown):
        unknown = derived(last)
    else:
        name = change.key if isinstance(change.key, str) else "a container that a loop fills"
        unknown = Unknown(name, loop.site, varies=True, tag=LOST if _is_own_doing(last) else "")
    if not isinstance(last, Unknown) or not isinstance(change.before, Unknown | int | float | Term):
        unknown.memory = Cells({unseen.HOLDS: (change.before, last)})
    return unknown


def _is_own_doing(value: Any) -> bool:
    """Whether it is text or the like that no loss or clock has had a part in."""
    if isinstance(value, Choice):
        unknowns = (each for each in reachable([value]) if isinstance(each, Unknown))
        return all(each.tag == LOST or not each.varies for each in unknowns) and any(map(_is_own_doing, sides(value)))
    return value is None or isinstance(value, str)


def _closed(machine: Machine, loop: Loop, variables: list[tuple[Change, Any]], node: Any, scope: Scope) -> bool:
    """Put a loop in its place among the steps, and what it leaves in the variables."""
    store = machine.store
    machine.current_steps.append(loop)
    for change, last in variables:
        if carried := loop.cells.get((id(change.cells), change.key)):
            carried.next = last
            if present := loop.presence.get(carried):
                carried.next, present.next = if_set(last), is_set(last)
                store.write(change.cells, change.key, choice(After(present), After(carried), MISSING))
            elif last is not carried:
                store.write(change.cells, change.key, After(carried))
        else:
            after = _lost(machine, loop, change, last)
            after.varies = after.varies and store.loop is not None
            store.write(change.cells, change.key, after)
    for target, taken in loop.leaves.items():
        leaving.leave_for(machine, target, _ended_by(loop, taken))
    if not node.orelse:
        return True
    ran_out = negated(_ended_by(loop, reduce(either, loop.breaks))) if loop.breaks else True
    return statements.branches(machine, ran_out, lambda: machine.execute(node.orelse, scope), lambda: True)


def _ended_by(loop: Loop, stop: Any) -> After:
    """Whether a condition held in the loop's last iteration."""
    flag = Carried(loop, False)
    flag.next = stop
    loop.carried.append(flag)
    return After(flag)
