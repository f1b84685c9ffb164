"""Statements. Each handler says whether the code after its statement can be reached."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import (
    appending,
    attributes,
    calls,
    comprehensions,
    containers,
    exceptions,
    expressions,
    failures,
    imports,
    leaving,
    loops,
    managers,
    operators,
    requirements,
    sequences,
    unseen,
)
from lrsched_cli.formats.python.objects import Cells, Class, Event, Function, Items, Scope, Stream
from lrsched_cli.formats.python.terms import MISSING, Choice, Site, Unknown, both, either, is_open, same

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_NAME_FIELDS = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.FunctionDef: "name", ast.ClassDef: "name"}


def execute(machine: Machine, body: Sequence[ast.stmt], scope: Scope) -> bool:
    is_users = not scope.module.is_model
    for node in body:
        machine.spend()
        if is_users:
            machine.site, machine.node = Site(getattr(node, "label", scope.module.label), node.lineno), None
        machine.has_left = False
        handler = _HANDLERS.get(type(node))
        goes_on = handler(machine, node, scope) if handler else None
        if goes_on is False or machine.has_left or machine.store.is_unreachable:
            machine.has_left = False
            return False
    return True


def assign(machine: Machine, target: ast.expr, value: Any, scope: Scope) -> None:
    if isinstance(target, ast.Name):
        machine.store.write(scope.outer.get(target.id, scope.names), target.id, value)
        machine.name_watched(value, target, scope)
    elif isinstance(target, ast.Attribute):
        attributes.set_attribute(machine, machine.evaluate(target.value, scope), target.attr, value)
        machine.name_watched(value, target, scope)
    elif isinstance(target, ast.Subscript):
        container, key = machine.evaluate(target.value, scope), machine.evaluate(target.slice, scope)
        containers.set_item(machine, container, key, value)
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(machine, target.elts, value, scope)


def _unpack(machine: Machine, targets: Sequence[ast.expr], value: Any, scope: Scope) -> None:
    if isinstance(value, Choice):
        machine.each_way(value, lambda each: _unpack(machine, targets, each, scope))
        return
    items = sequences.listed(machine, value)
    sequences.use_up(machine, value)
    star = next((place for place, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if items is not None and star is not None and len(items) >= len(targets) - 1:
        end = len(items) - (len(targets) - star - 1)
        items = [*items[:star], machine.store.new_list(items[star:end]), *items[end:]]
    failures.check_count(machine, is_right=items is None or len(items) == len(targets))
    if items is None or len(items) != len(targets):
        unseen.escape(machine, value, "is unpacked in a way that cannot be followed")
        whole = value if isinstance(value, Unknown) else machine.unknown(targets[0])
        items = [attributes.part_of_unknown(machine, whole, place, target) for place, target in enumerate(targets)]
    for target, item in zip(targets, items, strict=True):
        assign(machine, target.value if isinstance(target, ast.Starred) else target, item, scope)


def _expression(machine: Machine, node: ast.Expr, scope: Scope) -> None:
    machine.discarded = node.value
    node.value.assigned_to = []  # type: ignore[attr-defined]
    machine.evaluate(node.value, scope)


def _assign(machine: Machine, node: ast.Assign, scope: Scope) -> None:
    node.value.assigned_to = node.targets  # type: ignore[attr-defined]
    value = machine.evaluate(node.value, scope)
    if isinstance(node.value, ast.GeneratorExp) and isinstance(node.targets[0], ast.Name | ast.Attribute):
        value = comprehensions.kept_for_later(machine, node.value, value, scope)
    for target in node.targets:
        assign(machine, target, value, scope)


def _annotated(machine: Machine, node: ast.AnnAssign, scope: Scope) -> None:
    if node.value:
        assign(machine, node.target, machine.evaluate(node.value, scope), scope)


def _augmented(machine: Machine, node: ast.AugAssign, scope: Scope) -> None:
    target, place = _worked_out(machine, node.target, scope)
    old, operand = machine.evaluate(target, place), machine.evaluate(node.value, scope)
    if isinstance(old, Items) and isinstance(node.op, ast.Add):
        containers.extend(machine, old, operand)
    elif isinstance(old, Items) and isinstance(node.op, ast.Mult) and isinstance(operand, int) and operand > 0:
        containers.extend(machine, old, operators.binary(machine, node.op, old, operand - 1, node.value))
    elif isinstance(old, Items):
        containers.spoil(machine, old, operand)
    elif isinstance(old, Cells) and isinstance(node.op, ast.BitOr):
        containers.update(machine, old, operand)
    elif isinstance(old, Stream) and old.is_array and machine.store.loop is None and not machine.store.guard:
        result = operators.binary(machine, node.op, replace(old), operand, node.value)
        containers.spoil_stream(machine, old)  # under its other names
        assign(machine, target, result, place)
    elif method := machine.method(old, operators.in_place_method(node.op)):
        assign(machine, target, machine.call(method, operand), place)
    else:
        assign(machine, target, operators.binary(machine, node.op, old, operand, node.value), place)


def _worked_out(machine: Machine, target: ast.expr, scope: Scope) -> tuple[ast.expr, Scope]:
    """A target that can be read and then written with no call in it made twice, and the scope for that."""
    if isinstance(target, ast.Name) or not any(isinstance(each, ast.Call) for each in ast.walk(target)):
        return target, scope
    plain, names = copy(target), Cells()
    for part in ("value", "slice"):
        if inner := getattr(target, part, None):
            names[name := ast.unparse(inner)] = machine.evaluate(inner, scope)
            setattr(plain, part, ast.Name(name, ast.Load()))
    return plain, Scope(names, scope.module, scope)


def _delete(machine: Machine, node: ast.Delete, scope: Scope) -> None:
    for target in node.targets:
        if isinstance(target, ast.Tuple | ast.List):
            _delete(machine, ast.Delete(target.elts), scope)
        elif isinstance(target, ast.Subscript) and isinstance(items := machine.evaluate(target.value, scope), Items):
            containers.spoil(machine, items)
        else:
            assign(machine, target, MISSING, scope)


def if_statement(machine: Machine, node: ast.If, scope: Scope) -> bool:
    condition = expressions.test(machine, node.test, scope)
    yes, no, after = appending.with_one_append(node) if is_open(condition) else (node.body, node.orelse, [])
    goes_on = branches(machine, condition, lambda: execute(machine, yes, scope), lambda: execute(machine, no, scope))
    return goes_on and execute(machine, after, scope)


def branches(machine: Machine, condition: Any, if_true: Callable[[], bool], if_false: Callable[[], bool]) -> bool:
    store = machine.store
    if not is_open(condition):
        return if_true() if condition else if_false()
    steps = machine.current_steps
    start = len(steps)
    with store.given(condition):
        first = if_true()
    middle = len(steps)
    with store.given(condition, False):
        second = not store.is_unreachable and if_false()
    if first and second:
        _merge_events(machine, steps, start, middle, condition)
    return first or second


def _merge_events(machine: Machine, steps: list[Any], start: int, middle: int, condition: Any) -> None:
    """An update that both sides of a branch make, as with and without a loss scaler, happens either way."""
    first, second = steps[start:middle], steps[middle:]
    if len(first) != len(second) or not all(isinstance(step, Event) for step in (*first, *second)):
        return
    store = machine.store
    for side, holds in ((first, True), (second, False)):
        with store.given(condition, holds):
            if not all(same(event.happens, store.reached_in_iteration) for event in side):
                return
    if all(a.subject is b.subject and all(map(same, a.values, b.values)) for a, b in zip(first, second, strict=True)):
        del steps[middle:]
        for event in first:
            event.happens = store.reached_in_iteration


def _match(machine: Machine, node: ast.Match, scope: Scope, place: int = 0, subject: Any = MISSING) -> bool:
    if place == len(node.cases):
        return True
    subject = machine.evaluate(node.subject, scope) if subject is MISSING else subject
    case = node.cases[place]
    condition = _matches(machine, case.pattern, subject, scope)
    if case.guard and condition is not False:
        condition = both(condition, expressions.test(machine, case.guard, scope))
    return branches(
        machine,
        condition,
        lambda: execute(machine, case.body, scope),
        lambda: _match(machine, node, scope, place + 1, subject),
    )


def _matches(machine: Machine, pattern: ast.pattern, subject: Any, scope: Scope) -> Any:
    if isinstance(pattern, ast.MatchValue):
        return operators.equal(machine, subject, machine.evaluate(pattern.value, scope))
    if isinstance(pattern, ast.MatchSingleton):
        return operators.equal(machine, subject, pattern.value, by_identity=True)
    if isinstance(pattern, ast.MatchAs) and pattern.pattern is None:
        machine.store.write(scope.names, pattern.name or "_", subject)
        return True
    if isinstance(pattern, ast.MatchOr):
        found: Any = False
        for each in pattern.patterns:
            found = either(found, _matches(machine, each, subject, scope))
        return found
    return machine.unknown(pattern)


def _return(machine: Machine, node: ast.Return, scope: Scope) -> bool:
    value = machine.evaluate(node.value, scope) if node.value else None
    if machine.frames and not machine.has_left:
        frame = machine.frames[-1]
        machine.store.write(frame.scope.names, calls.RESULT, value)
        leaving.leave_for(machine, frame, True)
    return False


def _function(machine: Machine, node: ast.FunctionDef, scope: Scope) -> None:
    function = calls.define(machine, node, scope)
    setter = next(
        (each for each in node.decorator_list if isinstance(each, ast.Attribute) and each.attr == "setter"), None
    )
    if setter and isinstance(getter := machine.evaluate(setter.value, scope), Function):
        getter.attributes["<setter>"] = function
        return
    if scope.is_class:
        function.owner = scope.receiver
    machine.store.write(scope.names, node.name, _decorated(machine, function, node.decorator_list, scope))


def _decorated(machine: Machine, value: Any, decorators: Sequence[ast.expr], scope: Scope) -> Any:
    for node in reversed(decorators):
        decorator = machine.evaluate(node, scope)
        if not isinstance(decorator, Unknown):
            value = machine.call(decorator, value)
        elif not machine.libraries.is_harmless(decorator, ""):
            # It may supply the arguments, as the decorators of configuration libraries do.
            function = value.attributes.get("__init__") if isinstance(value, Class) else value
            if isinstance(function, Function):
                function.defaults = {name: machine.unknown(name) for name in function.defaults}
    return value


def _mangle(node: ast.AST, owner: str) -> None:
    """Rename each `__name` within a class as Python does, so that a subclass's is another."""
    field = _NAME_FIELDS.get(type(node))
    if field and (name := getattr(node, field)).startswith("__") and not name.endswith("__"):
        setattr(node, field, f"_{owner.lstrip('_')}{name}")
    if not isinstance(node, ast.ClassDef):  # which renames its own
        for child in ast.iter_child_nodes(node):
            _mangle(child, owner)


def _class(machine: Machine, node: ast.ClassDef, scope: Scope) -> None:
    if not scope.module.is_model and not hasattr(node, "is_mangled"):
        node.is_mangled = True  # type: ignore[attr-defined]
        for statement in node.body:
            _mangle(statement, node.name)
    bases = tuple(machine.evaluate(base, scope) for base in node.bases)
    bases = tuple(
        machine.unknown(each) if isinstance(base, Choice) else base
        for base, each in zip(bases, node.bases, strict=True)
    )
    owner = Class(node.name, bases, machine.store.new_cells(), scope.module)
    ancestors = [each for base in bases if isinstance(base, Class) for each in base.order]
    # A shared ancestor comes after all that derive from it.
    owner.order = [owner, *reversed(dict.fromkeys(reversed(ancestors)))]
    for each in node.body:
        if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name):
            owner.annotations[each.target.id] = each.annotation
    execute(machine, node.body, Scope(owner.attributes, scope.module, scope, is_class=True, receiver=owner))
    for name, value in list(owner.attributes.items()):
        if tell := machine.method(value, "__set_name__"):
            machine.call(tell, owner, name)
    hooks = (each.attributes.get("__init_subclass__") for each in owner.order[1:])
    if hook := next(filter(None, hooks), None):
        machine.call(hook, owner)
    machine.store.write(scope.names, node.name, _decorated(machine, owner, node.decorator_list, scope))


def _global(machine: Machine, node: ast.Global, scope: Scope) -> None:
    scope.outer.update(dict.fromkeys(node.names, scope.module.names))


def _nonlocal(machine: Machine, node: ast.Nonlocal, scope: Scope) -> None:
    for name in node.names:
        home = scope.parent
        while home and home.parent and name not in home.names:
            home = home.parent
        scope.outer[name] = (home or scope).names


# The lambdas put off looking into modules that import this one.
_HANDLERS: dict[type, Callable[[Machine, Any, Scope], bool | None]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.If: lambda *args: requirements.checked_if(*args),
    ast.Match: _match,
    ast.Return: _return,
    ast.Raise: lambda *args: exceptions.raise_statement(*args),
    ast.Assert: lambda *args: failures.assert_statement(*args),
    ast.ClassDef: _class,
    ast.Global: _global,
    ast.Nonlocal: _nonlocal,
    ast.While: lambda *args: loops.while_loop(*args),
    ast.Break: lambda machine, node, scope: leaving.leave_iteration(machine, is_break=True),
    ast.Continue: lambda machine, node, scope: leaving.leave_iteration(machine, is_break=False),
    ast.Import: lambda *args: imports.import_modules(*args),
    ast.ImportFrom: lambda *args: imports.import_names(*args),
    **dict.fromkeys((ast.For, ast.AsyncFor), lambda *args: loops.for_loop(*args)),
    **dict.fromkeys((ast.With, ast.AsyncWith), lambda *args: managers.with_statement(*args)),
    **dict.fromkeys((ast.Try, getattr(ast, "TryStar", ast.Try)), lambda *args: exceptions.try_statement(*args)),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), _function),
}
