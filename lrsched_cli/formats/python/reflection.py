"""The built-in functions that look into objects and classes, or run text as code."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import attributes, unseen
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import NATIVES, native
from lrsched_cli.formats.python.objects import (
    Bound,
    Cells,
    Class,
    Function,
    Instance,
    Items,
    Members,
    Native,
    Once,
    Scope,
    Stream,
    Super,
)
from lrsched_cli.formats.python.source_text import parsed
from lrsched_cli.formats.python.terms import MISSING, Choice, Term, Unknown, derived, either, is_number, is_open


@native("builtins.isinstance")
def _isinstance(machine: Machine, value: Any, kinds: Any) -> Any:
    if isinstance(value, Choice) and not value.is_number:
        return machine.each_way(value, lambda each: _isinstance(machine, each, kinds))
    if type(kinds) is tuple:
        return reduce(either, (_isinstance(machine, value, kind) for kind in kinds), False)
    if isinstance(value, Unknown):
        return derived(value)
    if isinstance(kinds, Class):
        return isinstance(value, Instance) and kinds in value.of.order
    if not isinstance(kinds, Native) or kinds.type is None:
        # A number or a model of a library is no instance of some other outside class.
        is_clear = not isinstance(value, Instance) or not value.of.unseen_base
        is_abstract = isinstance(kinds, Unknown) and kinds.package in ("collections", "typing", "numbers", "")
        return False if is_clear and not is_abstract else machine.unknown()
    if kinds.type is int and _may_be_numpys(machine, value):
        return machine.unknown()
    if isinstance(value, Term):
        return machine.unknown() if kinds.type in (int, float, bool) else kinds.type is object
    value = value.items if isinstance(value, Instance) and value.items is not None else value
    if isinstance(value, Members | Once):
        return kinds.type in (type(value), object)
    if isinstance(value, Bound | Super):  # they are held as tuples
        return kinds.type is object
    is_list = isinstance(value, Stream) and not (value.is_array or value.is_range)
    return isinstance(value, kinds.type) or (is_list and kinds.type is Items)


def _may_be_numpys(machine: Machine, value: Any) -> bool:
    """numpy's integers are held as Python's, but are no instances of `int`."""
    return machine.has_numpy_numbers and type(value) is int


@native("builtins.type")
def _type(machine: Machine, value: Any) -> Any:
    if isinstance(value, Instance):
        return value.of
    if isinstance(value, Members | Once) or _may_be_numpys(machine, value):
        return machine.unknown()
    name = "list" if isinstance(value, Items) else "dict" if isinstance(value, Cells) else type(value).__name__
    return NATIVES.get(f"builtins.{name}", machine.unknown()) if not is_open(value) else machine.unknown()


@native("lrsched.has_built_in_base")
def _has_built_in_base(machine: Machine, owner: Class) -> bool:
    return any(isinstance(base, Native) for each in owner.order for base in each.bases)


@native("builtins.callable")
def _callable(machine: Machine, value: Any) -> Any:
    if is_open(value) and not is_number(value):
        return machine.unknown()
    return isinstance(value, Function | Class | Bound | Native) or machine.method(value, "__call__") is not None


@native("builtins.getattr")
def _getattr(machine: Machine, value: Any, name: Any, default: Any = MISSING) -> Any:
    def get(each: Any) -> Any:
        if not isinstance(each, str):
            unseen.escape(machine, value, "is looked into by a name that is not known")
            return machine.unknown_from(each)
        found = attributes.attribute_or(machine, value, each, default, machine.node)
        return machine.unknown() if found is MISSING else found

    return machine.each_way(name, get)


@native("builtins.hasattr")
def _hasattr(machine: Machine, value: Any, name: Any) -> Any:
    return attributes.has_attribute(machine, value, name) if isinstance(name, str) else machine.unknown()


native("builtins.setattr")(lambda machine, value, name, new: attributes.set_attribute(machine, value, name, new))
native("builtins.delattr")(
    lambda machine, value, name: (
        attributes.set_own_attribute(machine, value, name, MISSING) if isinstance(value, Instance) else None
    )
)
native("builtins.vars")(lambda machine, value: machine.attribute(value, "__dict__"))
native("builtins.globals")(lambda machine: machine.caller.module.names)
native("builtins.locals")(
    lambda machine: machine.store.new_cells(
        {key: value for key, value in machine.caller.names.items() if str(key).isidentifier()}
    )
)


def _marker(kind: str) -> Callable[[Machine, Any], Any]:
    return lambda machine, function: replace(function, kind=kind) if isinstance(function, Function) else function


for _kind in ("staticmethod", "classmethod"):
    native(f"builtins.{_kind}")(_marker(_kind))


@native("builtins.property")
def _property(machine: Machine, fget: Any, fset: Any = None, fdel: Any = None, doc: Any = None) -> Any:
    getter = _marker("property")(machine, fget)
    if isinstance(getter, Function) and fset is not None:
        getter.attributes = machine.store.new_cells({"<setter>": fset})
    return getter


@native("builtins.super")
def _super(machine: Machine, owner: Any = None, receiver: Any = None) -> Any:
    scope = machine.caller
    while scope and owner is None:
        owner, receiver = scope.function.owner if scope.function else None, scope.receiver
        scope = scope.parent
    return Super(owner, receiver) if isinstance(owner, Class) else machine.unknown()


@native("builtins.eval", "ast.literal_eval")
def _eval(machine: Machine, text: Any, *places: Any) -> Any:
    """The text is followed as any other code is."""
    scope = machine.caller
    if scope and places and all(isinstance(each, Cells) for each in places):
        for names in places:
            scope = Scope(names, scope.module, scope)
    if isinstance(text, Choice):
        return machine.each_way(text, lambda each: _eval(machine, each, *places))
    try:
        body = parsed(text.strip(), "").body if isinstance(text, str) else []
    except LrschedError:
        body = []
    if scope is None or len(body) != 1 or not isinstance(body[0], ast.Expr):
        if machine.node is machine.discarded:  # it is run for what it does
            unseen.escape(machine, tuple(machine.watched_cells), "can be reached by text that eval runs")
        return machine.unknown_from(text)
    machine.spend(len(text))
    for node in ast.walk(body[0]):
        node.lineno = machine.site.line  # type: ignore[attr-defined]
    return machine.evaluate(body[0].value, scope)


@native("builtins.exec")
def _exec(machine: Machine, text: Any, *places: Any) -> None:
    modules = [module.names for module in machine.modules.values()]
    if len(places) == 1 and isinstance(places[0], Cells) and not any(places[0] is names for names in modules):
        unseen.unseen_call(machine, machine.unknown("exec"), [*places[0].values(), places[0]], {})
        return  # it can reach only what that dict holds
    scope = machine.caller
    if not isinstance(text, str) or scope is None or any(each is not scope.module.names for each in places):
        raise LrschedError(f"{machine.site}: exec runs code that cannot be seen, and that may set anything.")
    machine.spend(len(text))
    if places:
        scope = Scope(scope.module.names, scope.module)
    elif scope.function:  # it cannot set a function's own variables
        scope = Scope(machine.store.new_cells(), scope.module, scope)
    machine.execute(parsed(text, f"{machine.site}: the text given to exec").body, scope)
