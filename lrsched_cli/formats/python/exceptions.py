"""`raise` and `try`. A handler runs for what the code is seen to raise: a run that goes as planned has no other."""

from __future__ import annotations

import ast
import builtins
import re
from functools import reduce
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import calls, leaving, statements
from lrsched_cli.formats.python.objects import Scope
from lrsched_cli.formats.python.terms import either, negated

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_BUILT_IN = {name: kind for name, kind in vars(builtins).items() if isinstance(kind, type)}


def raise_statement(machine: Machine, node: ast.Raise, scope: Scope) -> bool:
    kind = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    name = ast.unparse(kind).rpartition(".")[2] if kind else "Exception"
    if name == "SystemExit" and isinstance(node.exc, ast.Call):
        machine.evaluate(ast.Tuple(node.exc.args, ast.Load()), scope)  # as in `raise SystemExit(main())`
    leaving.leave_program(machine, name)
    return False


def try_statement(machine: Machine, node: Any, scope: Scope) -> bool:
    exits = machine.store.exits
    try:
        goes_on = _guarded(machine, node, scope) if node.handlers else machine.execute(node.body, scope)
    except calls.Raised:
        machine.execute(node.finalbody, scope)
        raise
    with machine.store.despite_exits(exits):
        return machine.execute(node.finalbody, scope) and goes_on


def _guarded(machine: Machine, node: Any, scope: Scope) -> bool:
    store = machine.store
    handler = calls.Handler(store.guard, store.loop, lambda name: _clause_for(node, name) is not None)
    if not scope.module.is_model:
        handler.names, handler.depth = lambda name: _is_named(node, name), len(machine.frames)
    machine.handlers.append(handler)
    try:
        try:
            goes_on = machine.execute(node.body, scope)
        finally:
            exits = [each.not_taken for each in store.exits if each.target is handler]
            store.rejoin(machine.handlers.pop())
    except calls.Raised as raised:
        if _clause_for(node, raised.name) is None:
            raise
        return _handle(machine, node, raised.name, scope)
    is_raised = reduce(either, (negated(subject) if holds else subject for subject, holds in exits), False)
    return statements.branches(
        machine,
        is_raised,
        lambda: _handle(machine, node, handler.raised, scope),
        lambda: goes_on and machine.execute(node.orelse, scope),
    )


def _handle(machine: Machine, node: Any, name: str, scope: Scope) -> bool:
    clause = _clause_for(node, name)
    assert clause is not None
    if clause.name:
        machine.store.write(scope.names, clause.name, machine.unknown(clause.name))
    return machine.execute(clause.body, scope)


def _is_named(node: Any, name: str) -> bool:
    clause = _clause_for(node, name)
    return bool(clause and clause.type and "Exception" not in ast.unparse(clause.type))


def _clause_for(node: Any, name: str) -> ast.ExceptHandler | None:
    return next((each for each in node.handlers if not each.type or _catches(ast.unparse(each.type), name)), None)


def _catches(caught: str, name: str) -> bool:
    """Whether `except caught` takes an exception of that name."""
    if name in _BUILT_IN:
        return any(issubclass(_BUILT_IN[name], _BUILT_IN.get(word, ())) for word in re.findall(r"\w+", caught))
    # The bases of other classes are not followed, so their names have to tell.
    likely_bases = ("Exception", "OSError", "IOError") if "File" in name else ("Exception",)
    return any(each in caught for each in (name, *likely_bases))
