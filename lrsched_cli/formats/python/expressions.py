"""Expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import (
    attributes,
    calls,
    comprehensions,
    containers,
    failures,
    generators,
    imports,
    operators,
    sequences,
    sets,
)
from lrsched_cli.formats.python.objects import REST, Cells, Imported, Native, Scope
from lrsched_cli.formats.python.source_text import literal
from lrsched_cli.formats.python.store import if_set
from lrsched_cli.formats.python.terms import (
    LARGEST,
    MISSING,
    Choice,
    Unknown,
    both,
    derived,
    either,
    is_number,
    is_open,
    negated,
)

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_EVENT_LOOPS = ("asyncio", "uvloop")
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}
_SETTABLE = (ast.Call, ast.Attribute, ast.Subscript, ast.Name)


def evaluate(machine: Machine, node: ast.expr, scope: Scope) -> Any:
    handler = _HANDLERS.get(type(node))
    value = handler(machine, node, scope) if handler else machine.unknown(node)
    outside = machine.outside
    if isinstance(value, Unknown) and isinstance(node, _SETTABLE) and not scope.module.is_model:
        if value.first_read is None and not isinstance(node, ast.Call):
            value.first_read = node
        if outside.values and (name := outside.name_for(ast.unparse(node))):
            return containers.from_plain(machine, literal(outside.values[name]))
    return value


def test(machine: Machine, node: ast.expr, scope: Scope) -> Any:
    """An expression as a condition: True, False, or a term or an unknown."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return negated(test(machine, node.operand, scope))
    if not isinstance(node, ast.BoolOp):
        return machine.store.settled(operators.truth(machine, evaluate(machine, node, scope)))
    is_and = isinstance(node.op, ast.And)
    result: Any = is_and
    for part in node.values:
        if is_open(result):
            with machine.store.given(result, is_and):
                result = (both if is_and else either)(result, test(machine, part, scope))
        elif result == is_and:
            result = test(machine, part, scope)
    return result


def look_up(machine: Machine, name: str, scope: Scope) -> Any:
    """A name's value, or `MISSING`."""
    store = machine.store
    home: Scope | None = scope
    while home:
        cells = home.outer.get(name, home.names)
        if (name in cells or REST in cells) and (home is scope or not home.is_class):
            value = if_set(store.read(cells, name), if_set(store.read(cells, REST)))
            if value is not MISSING:
                return imports.resolved(machine, value) if isinstance(value, Imported) else value
        home = home.parent
    return imports.unbound_name(machine, name, scope.module)


def _constant(machine: Machine, node: ast.Constant, scope: Scope) -> Any:
    return machine.unknown(node) if isinstance(node.value, int) and node.value >= LARGEST else node.value


def _name(machine: Machine, node: ast.Name, scope: Scope) -> Any:
    if machine.handlers and not scope.module.is_model:
        failures.check_name(machine, node.id, scope)
    value = look_up(machine, node.id, scope)
    return machine.unknown(node) if value is MISSING else value


def _attribute(machine: Machine, node: ast.Attribute, scope: Scope) -> Any:
    value = evaluate(machine, node.value, scope)
    if machine.handlers and not scope.module.is_model:
        failures.check_attribute(machine, value, node.attr)
    return attributes.attribute(machine, value, node.attr, node)


def _subscript(machine: Machine, node: ast.Subscript, scope: Scope) -> Any:
    container, key = evaluate(machine, node.value, scope), evaluate(machine, node.slice, scope)
    if machine.handlers and not scope.module.is_model:
        failures.check_item(machine, container, key)
    return containers.item(machine, container, key, node)


def _slice(machine: Machine, node: ast.Slice, scope: Scope) -> slice:
    return slice(*(part and evaluate(machine, part, scope) for part in (node.lower, node.upper, node.step)))


def _spread(machine: Machine, nodes: Sequence[ast.expr], scope: Scope) -> tuple[list[Any], Unknown | None]:
    """The values of a display or of a call's arguments, up to any starred one that cannot be listed."""
    values: list[Any] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            values.append(evaluate(machine, node, scope))
        elif (items := sequences.listed(machine, source := evaluate(machine, node.value, scope))) is not None:
            sequences.use_up(machine, source)
            values += items
        else:
            return values, machine.unknown(node.value)
    return values, None


def _tuple(machine: Machine, node: ast.Tuple, scope: Scope) -> Any:
    values, rest = _spread(machine, node.elts, scope)
    return rest or operators.bounded(machine, tuple(values))


def _list(machine: Machine, node: ast.List | ast.Set, scope: Scope) -> Any:
    values, rest = _spread(machine, node.elts, scope)
    return rest or (sets.new_set(machine, values) if isinstance(node, ast.Set) else machine.store.new_list(values))


def _dict(machine: Machine, node: ast.Dict, scope: Scope) -> Cells:
    cells = machine.store.new_cells()
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(machine, cells, evaluate(machine, value, scope))
        else:
            containers.set_item(machine, cells, evaluate(machine, key, scope), evaluate(machine, value, scope))
    return cells


def _call(machine: Machine, node: ast.Call, scope: Scope) -> Any:
    function = evaluate(machine, node.func, scope)
    if node.args and isinstance(function, Native) and function.name.endswith("next"):
        machine.peeked = node.args[0]
    if node.args and isinstance(function, Unknown) and function.package in _EVENT_LOOPS:
        machine.awaited = node.args[0] if ast.unparse(node.func).endswith(("run", "run_until_complete")) else None
    args, rest = _spread(machine, node.args, scope)
    kwargs = machine.store.new_cells({REST: rest} if rest else ())
    for keyword in node.keywords:
        value = evaluate(machine, keyword.value, scope)
        if keyword.arg:
            kwargs[keyword.arg] = value
        elif (mapping := _merged(machine, value)) is not None:
            kwargs.update(containers.entries(machine, mapping))
            kwargs.is_shuffled |= mapping.is_shuffled
            kwargs.update({} if machine.store.is_whole(mapping) else {REST: machine.unknown(keyword.value)})
        else:
            kwargs[REST] = value if isinstance(value, Unknown) else machine.unknown(keyword.value)
    outer = machine.node, machine.site
    if not scope.module.is_model:
        machine.node, machine.site = node, machine.site._replace(line=node.lineno)
    try:
        return calls.call(machine, function, args, kwargs, scope)
    finally:
        machine.node, machine.site = outer


def _merged(machine: Machine, value: Any) -> Cells | None:
    """The mapping after `**`. A choice between two becomes one, with a choice under each key."""
    if not isinstance(value, Choice):
        return containers.mapping_of(machine, value)
    cells = machine.store.new_cells()
    containers.update(machine, cells, value)
    return cells


def _binary(machine: Machine, node: ast.BinOp, scope: Scope) -> Any:
    left, right = evaluate(machine, node.left, scope), evaluate(machine, node.right, scope)
    if machine.handlers and not scope.module.is_model:
        failures.check_division(machine, node.op, left, right)
    return operators.binary(machine, node.op, left, right, node)


def _unary(machine: Machine, node: ast.UnaryOp, scope: Scope) -> Any:
    if isinstance(node.op, ast.Not):
        return test(machine, node, scope)
    operand = evaluate(machine, node.operand, scope)
    if isinstance(node.op, ast.Invert):
        return machine.unknown(node)
    return operators.arithmetic(machine, "neg", operand) if isinstance(node.op, ast.USub) else operand


def _boolean(machine: Machine, node: ast.BoolOp, scope: Scope, place: int = 0) -> Any:
    value = evaluate(machine, node.values[place], scope)
    if place == len(node.values) - 1:
        return value
    truth = operators.truth(machine, value)
    goes_on = truth if isinstance(node.op, ast.And) else negated(truth)
    if isinstance(value, Unknown):  # kept apart from the rest, which may settle a condition by itself
        with machine.store.given(goes_on):
            rest = _boolean(machine, node, scope, place + 1)
        if is_number(rest) and is_open(truth) and _is_condition(node.values[-1]):
            return (both if isinstance(node.op, ast.And) else either)(truth, rest)
        return machine.branch(goes_on, lambda: rest, lambda: value)
    return machine.branch(goes_on, lambda: _boolean(machine, node, scope, place + 1), lambda: value)


def _is_condition(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))


def _compare(machine: Machine, node: ast.Compare, scope: Scope) -> Any:
    left, result = evaluate(machine, node.left, scope), True
    for op, other in zip(node.ops, node.comparators, strict=True):
        if result is False:
            break
        right = evaluate(machine, other, scope)
        result, left = both(result, operators.compare(machine, op, left, right, node)), right
    return result


def _conditional(machine: Machine, node: ast.IfExp, scope: Scope) -> Any:
    return machine.branch(
        test(machine, node.test, scope),
        lambda: evaluate(machine, node.body, scope),
        lambda: evaluate(machine, node.orelse, scope),
    )


def _named(machine: Machine, node: ast.NamedExpr, scope: Scope) -> Any:
    value = evaluate(machine, node.value, scope)
    while scope.parent and scope.is_comprehension:
        scope = scope.parent
    machine.assign(node.target, value, scope)
    return value


def _text(machine: Machine, node: ast.JoinedStr, scope: Scope) -> Any:
    parts = [evaluate(machine, part, scope) for part in node.values]
    if unknowns := [part for part in parts if isinstance(part, Unknown)]:
        return derived(*unknowns)
    return operators.bounded(machine, "".join(parts))


def _formatted(machine: Machine, node: ast.FormattedValue, scope: Scope) -> Any:
    value = evaluate(machine, node.value, scope)
    style = evaluate(machine, node.format_spec, scope) if node.format_spec else ""
    if node.conversion in _CONVERSIONS and isinstance(value, str | int | float):
        value = _CONVERSIONS[node.conversion](value)
    return operators.formatted(machine, value, style)


def _await(machine: Machine, node: ast.Await, scope: Scope) -> Any:
    machine.awaited = node.value
    return evaluate(machine, node.value, scope)


def _yield(machine: Machine, node: ast.Yield | ast.YieldFrom, scope: Scope) -> Any:
    value = evaluate(machine, node.value, scope) if node.value else None
    generators.count_yield(machine, value, is_each=isinstance(node, ast.YieldFrom))
    return machine.unknown(node)


# The lambdas put off looking into modules that import this one.
_HANDLERS: dict[type, Callable[[Machine, Any, Scope], Any]] = {
    ast.Constant: _constant,
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Tuple: _tuple,
    ast.List: _list,
    ast.Set: _list,
    ast.Dict: _dict,
    ast.Call: _call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.NamedExpr: _named,
    ast.JoinedStr: _text,
    ast.FormattedValue: _formatted,
    ast.Lambda: lambda *args: calls.define(*args),
    ast.Await: _await,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp), lambda *args: comprehensions.collection(*args)),
    ast.GeneratorExp: lambda *args: comprehensions.generator(*args),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
}
