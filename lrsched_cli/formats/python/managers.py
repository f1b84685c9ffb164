"""`with`, and what a context manager does about an exception."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import calls, exceptions, failures, generators, leaving, operators
from lrsched_cli.formats.python.objects import Bound, Function, Instance, Items, Once, Scope
from lrsched_cli.formats.python.terms import Unknown

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine


def with_statement(machine: Machine, node: ast.With, scope: Scope, place: int = 0) -> bool:
    if place == len(node.items):
        return machine.execute(node.body, scope)
    item, body = node.items[place], partial(with_statement, machine, node, scope, place + 1)
    value = manager = machine.evaluate(item.context_expr, scope)
    if isinstance(manager, Instance) and manager.of.is_a("_Suppress"):
        clause = exceptions.Clause(lambda: exceptions.kinds_in(machine, manager.attributes["kinds"]), lambda kind: True)
        return exceptions.guarded(machine, [clause], body, lambda: True, scope)
    if enter := machine.method(manager, "__enter__"):
        value = machine.call(enter)
    elif isinstance(manager, Items) and len(manager) == 1:  # a generator that is made a context manager
        value = manager[0]
    if item.optional_vars:
        machine.assign(item.optional_vars, value, scope)
    if leave := machine.method(manager, "__exit__"):
        return _with_exit(machine, leave, body)
    if isinstance(manager, Once) and manager.maker and (clauses := _around_yield(machine, manager.maker)):
        return exceptions.guarded(machine, clauses, body, lambda: True, scope)
    return body()


def _with_exit(machine: Machine, leave: Any, body: Callable[[], bool]) -> bool:
    store, outer, may_drop = machine.store, list(machine.handlers), _may_drop(leave)
    exits, state = store.exits, store.new_cells({"has_raised": False})

    def catches(kind: Any) -> bool:
        return may_drop or any(each.catches(kind) for each in outer)

    def names(kind: Any) -> bool:
        return may_drop or failures.waiting_among(machine, outer, kind) is not None

    def fail(kind: Any) -> bool:
        store.write(state, "has_raised", True)
        if _is_dropped(machine, leave, kind):
            return True
        leaving.leave_program(machine, kind)
        machine.has_left = False
        return False

    try:
        goes_on = exceptions.under_handler(
            machine, calls.Handler(store.guard, store.loop, catches, names), body, lambda: True, fail
        )
    except calls.Raised as raised:
        # It ends the program, and `__exit__` may still make an update.
        if store.read(state, "has_raised") is False:
            _is_dropped(machine, leave, raised.kind)
        raise
    with store.despite_exits(exits):
        has_raised = operators.truth(machine, store.read(state, "has_raised"))
        machine.branch(has_raised, lambda: None, lambda: machine.call(leave, None, None, None))
    return goes_on


def _may_drop(leave: Any) -> bool:
    """Whether an `__exit__` can return something true."""
    function = leave.function if isinstance(leave, Bound) else leave
    if not isinstance(function, Function) or isinstance(function.node, ast.Lambda):
        return True
    results = (each.value for each in generators.own_nodes(function.node) if isinstance(each, ast.Return))
    return any(each and (not isinstance(each, ast.Constant) or each.value) for each in results)


def _is_dropped(machine: Machine, leave: Any, kind: Any) -> bool:
    error = Unknown("an exception", machine.site, is_object=True)
    verdict = machine.store.settled(operators.truth(machine, machine.call(leave, error, error, error)))
    return verdict if isinstance(verdict, bool) else _refuse(machine, kind)


def _around_yield(machine: Machine, maker: Function) -> list[exceptions.Clause]:
    """A generator was followed to its end at once, so it is too late to follow a clause that drops an exception."""
    return [
        exceptions.clause_of(machine, handler, maker.scope)._replace(run=partial(_refuse, machine))
        for each in generators.own_nodes(maker.node)
        if isinstance(each, ast.Try) and any(isinstance(inner, ast.Yield) for inner in ast.walk(each))
        for handler in each.handlers
        if not isinstance(handler.body[-1], ast.Raise)
    ]


def _refuse(machine: Machine, kind: Any) -> bool:
    raise LrschedError(f"{machine.site}: cannot tell whether {calls.name_of(kind)} is caught.")
