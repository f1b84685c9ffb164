"""`raise` and `try`. A handler runs for what the code is seen to raise: a planned run has no other.

An exception's kind is the name of a built-in class, a class of the project, or an unknown.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import calls, leaving, statements
from lrsched_cli.formats.python.objects import Cells, Class, Function, Instance, Scope
from lrsched_cli.formats.python.terms import Unknown, either, negated

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_BUILT_IN = {name: kind for name, kind in vars(builtins).items() if isinstance(kind, type)}
_CATCH_ALL = ("Exception", "BaseException")
_KIND = ("kind",)  # in the memory of an exception that was caught


class Clause(NamedTuple):
    kinds: Callable[[], list[Any]]  # that it names. They are looked up late, since the body may define them
    run: Callable[[Any], bool]


def _kind_of(machine: Machine, value: Any) -> Any:
    """Of an exception, or of its class."""
    if isinstance(value, Instance | Class):
        return value.of if isinstance(value, Instance) else value
    if not isinstance(value, Unknown):
        return machine.unknown("an exception")
    if value.package == "builtins" and (name := value.path.removeprefix("builtins.")) in _BUILT_IN:
        return name
    return (value.memory or {}).get(_KIND, value)


def kinds_in(machine: Machine, value: Any) -> list[Any]:
    if type(value) is tuple:
        return [kind for each in value for kind in kinds_in(machine, each)]
    return [_kind_of(machine, value)]


def _derives(machine: Machine, kind: Any, base: Any) -> bool | None:
    """None if that hangs on a class that cannot be seen."""
    lineage = [kind]
    if isinstance(kind, Class):
        lineage += [_kind_of(machine, parent) for each in kind.order for parent in each.bases]
    if base == "BaseException" or base in lineage:
        return True
    if isinstance(base, str) and any(issubclass(_BUILT_IN.get(each, object), _BUILT_IN[base]) for each in lineage):
        return True
    unseen = [each for each in lineage if isinstance(each, Unknown)]
    if isinstance(base, Class):  # no imported class derives from one of the project's
        return False if all(each.path for each in unseen) else None
    return None if unseen or (isinstance(base, Unknown) and not base.path) else False


def _takers(machine: Machine, clauses: Sequence[Clause], kind: Any) -> tuple[list[Clause], bool]:
    """The clauses that may take an exception, and whether the last of them surely would."""
    found = []
    for clause in clauses:
        verdicts = {_derives(machine, kind, base) for base in clause.kinds()}
        if verdicts - {False}:
            found.append(clause)
        if True in verdicts:
            return found, True
    return found, False


def raise_statement(machine: Machine, node: ast.Raise, scope: Scope) -> bool:
    if node.exc is None:
        kind = machine.handling[-1] if machine.handling else "RuntimeError"
    elif not isinstance(node.exc, ast.Call):
        kind = _kind_of(machine, machine.evaluate(node.exc, scope))
    else:
        maker = machine.evaluate(node.exc.func, scope)
        if isinstance(maker, Function | Class):
            kind = _kind_of(machine, machine.evaluate(node.exc, scope))
        else:  # an exception only keeps its arguments, so they are not handed to unseen code
            kind = _kind_of(machine, maker)
            for each in (*node.exc.args, *(keyword.value for keyword in node.exc.keywords)):
                machine.evaluate(each.value if isinstance(each, ast.Starred) else each, scope)
    if node.cause:
        machine.evaluate(node.cause, scope)
    if not machine.has_left:
        leaving.leave_program(machine, kind)
    return False


def try_statement(machine: Machine, node: Any, scope: Scope) -> bool:
    exits = machine.store.exits
    clauses = [clause_of(machine, each, scope) for each in node.handlers]
    body, otherwise = (partial(machine.execute, part, scope) for part in (node.body, node.orelse))
    try:
        goes_on = guarded(machine, clauses, body, otherwise, scope) if clauses else body()
    except calls.Raised:
        if machine.execute(node.finalbody, scope):
            raise
        return False  # a `return` or `break` there drops the exception
    with machine.store.despite_exits(exits):
        return machine.execute(node.finalbody, scope) and goes_on


def clause_of(machine: Machine, node: ast.ExceptHandler, scope: Scope) -> Clause:
    def kinds() -> list[Any]:
        # With no handlers in force, the look-up does not ask this one again.
        handlers, machine.handlers = machine.handlers, []
        try:
            return kinds_in(machine, machine.evaluate(node.type, scope)) if node.type else ["BaseException"]
        finally:
            machine.handlers = handlers

    def run(kind: Any) -> bool:
        if node.name:
            caught = machine.unknown(node.name)
            caught.memory = Cells({_KIND: kind})
            machine.store.write(scope.names, node.name, caught)
        machine.handling.append(kind)
        try:
            return machine.execute(node.body, scope)
        finally:
            machine.handling.pop()

    return Clause(kinds, run)


def guarded(
    machine: Machine, clauses: Sequence[Clause], body: Callable[[], bool], otherwise: Callable[[], bool], scope: Scope
) -> bool:
    def catches(kind: Any) -> bool:
        return bool(_takers(machine, clauses, kind)[0])

    def names(kind: Any) -> bool:
        return any(not set(each.kinds()).intersection(_CATCH_ALL) for each in _takers(machine, clauses, kind)[0][:1])

    handler = calls.Handler(machine.store.guard, machine.store.loop, catches)
    if not scope.module.is_model:
        handler.names, handler.depth = names, len(machine.frames)
    return under_handler(machine, handler, body, otherwise, partial(_handle, machine, clauses))


def under_handler(
    machine: Machine,
    handler: calls.Handler,
    body: Callable[[], bool],
    otherwise: Callable[[], bool],
    handle: Callable[[Any], bool],
) -> bool:
    """Follow a body, and then `handle` for each kind of exception that it may raise, or `otherwise` for none."""
    store = machine.store
    machine.handlers.append(handler)
    try:
        try:
            goes_on = body()
        finally:
            exits = store.exits
            calls.end_handler(machine)
    except calls.Raised as raised:
        if not handler.catches(raised.kind):
            raise
        return handle(raised.kind)
    rest: Callable[[], bool] = otherwise if goes_on else lambda: False
    for kind, way in reversed(handler.ways.items()):
        not_taken = [each.not_taken for each in exits if each.target is way]
        is_raised = reduce(either, (negated(subject) if holds else subject for subject, holds in not_taken), False)
        rest = partial(statements.branches, machine, is_raised, partial(handle, kind), rest)
    return rest()


def _handle(machine: Machine, clauses: Sequence[Clause], kind: Any) -> bool:
    takers, is_sure = _takers(machine, clauses, kind)
    if not is_sure:
        raise LrschedError(f"{machine.site}: cannot tell whether {calls.name_of(kind)} is caught.")
    run = partial(takers[-1].run, kind)
    for clause in reversed(takers[:-1]):
        is_taken = machine.lost(f"the bases of {calls.name_of(kind)}")
        run = partial(statements.branches, machine, is_taken, partial(clause.run, kind), run)
    return run()
