"""Checks by which a script insists on a value, as in `if args.data is None: raise`.

A run that reaches its end was given that value. So it is unknown, and is asked for only if a rate depends on it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lrsched_cli.formats.python import calls, statements
from lrsched_cli.formats.python.objects import Items, Scope

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_CALLS_AND_SLICES = (ast.Call, ast.NamedExpr, ast.Slice)


def checked_if(machine: Machine, node: ast.If, scope: Scope) -> bool:
    chain = list(_chain(node))
    for later in chain[1:]:
        later.is_elif = True  # type: ignore[attr-defined]
    try:
        return statements.if_statement(machine, node, scope)
    except calls.Raised as raised:
        if hasattr(node, "is_elif") or scope.module.is_model or not _is_refusal(chain, raised):
            raise
        empty = [part for each in chain for part in _places(each.test) if _is_empty(machine, part, scope)]
        if not empty:
            raise
    for part in empty:
        machine.assign(part, machine.unknown(part), scope)
    return statements.if_statement(machine, node, scope)


def _chain(node: ast.If) -> Iterator[ast.If]:
    """An `if` and its `elif`s."""
    yield node
    if len(node.orelse) == 1 and isinstance(later := node.orelse[0], ast.If) and later.col_offset == node.col_offset:
        yield from _chain(later)


def _is_refusal(chain: list[ast.If], raised: calls.Raised) -> bool:
    """Whether a branch did nothing but complain and end the program."""
    for body in filter(None, (*(each.body for each in chain), chain[-1].orelse)):
        is_here = body[-1].lineno <= raised.site.line <= (body[-1].end_lineno or 0)
        if is_here and all(isinstance(each, ast.Expr | ast.Raise) for each in body):
            return True
    return False


def _places(test: ast.AST) -> Iterator[ast.expr]:
    """The names, attributes and items that a condition looks at."""
    is_place = isinstance(test, ast.Name | ast.Attribute | ast.Subscript)
    if is_place and not any(isinstance(part, _CALLS_AND_SLICES) for part in ast.walk(test)):
        yield test  # type: ignore[misc]
    else:
        for child in ast.iter_child_nodes(test):
            yield from _places(child)


def _is_empty(machine: Machine, place: ast.expr, scope: Scope) -> bool:
    value = machine.evaluate(place, scope)
    if isinstance(value, Items):
        return len(value) == (1 if ast.unparse(place).endswith("argv") else 0)
    return value is None or (isinstance(value, str) and not value)
