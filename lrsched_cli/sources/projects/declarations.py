"""Intrinsics for libraries that take their options from annotations: what is declared, and values of those types."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import values
from lrsched_cli.formats.python import expressions, imports, instances, sequences
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Class, Function, Instance, Scope
from lrsched_cli.formats.python.source_text import parsed
from lrsched_cli.formats.python.terms import MISSING, Unknown

_PLAIN = ("int", "float", "bool", "str")
_SEQUENCES = ("list", "tuple", "sequence")
_ALIASES = {"PositiveInt": "int", "NonNegativeInt": "int", "PositiveFloat": "float", "NonNegativeFloat": "float"}


def _name(node: ast.expr) -> str:
    name = ast.unparse(node.value if isinstance(node, ast.Subscript) else node).rpartition(".")[2]
    return _ALIASES.get(name, name)


def _arguments(node: ast.expr) -> list[ast.expr]:
    if not isinstance(node, ast.Subscript):
        return []
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _members(node: ast.expr) -> list[ast.expr]:
    """The types that an annotation allows, but for None."""
    if isinstance(node, ast.Constant):
        if not isinstance(node.value, str):
            return []
        with suppress(LrschedError, IndexError, AttributeError):
            return _members(parsed(node.value, "").body[0].value)  # type: ignore[attr-defined]
        return []
    if isinstance(node, ast.BinOp):
        return [*_members(node.left), *_members(node.right)]
    parts = {"Optional": _arguments(node), "Union": _arguments(node), "Annotated": _arguments(node)[:1]}
    return [member for part in parts[_name(node)] for member in _members(part)] if _name(node) in parts else [node]


def kind_of(machine: Machine, node: ast.expr | None, scope: Scope) -> Any:
    """The name of a plain type, a class, ("list", kind), ("union", kinds), or None if it is something else."""
    members = _members(node) if node else []
    if len(members) != 1:
        return ("union", tuple(kind_of(machine, each, scope) for each in members)) if members else None
    name, arguments = _name(members[0]), _arguments(members[0])
    if name in _PLAIN:
        return name
    if name.lower() in _SEQUENCES:
        kinds = {kind_of(machine, each, scope) for each in arguments if _members(each)}
        return "list", kinds.pop() if len(kinds) == 1 else None
    if name == "Literal":
        return "str" if all(isinstance(getattr(each, "value", None), str) for each in arguments) else None
    found = expressions.look_up(machine, name, scope) if isinstance(members[0], ast.Name) else None
    return found if isinstance(found, Class) else None


def field_kind(machine: Machine, owner: Class, name: Any) -> Any:
    home = next((each for each in owner.order if name in each.annotations), None)
    if home is None:
        return None
    scope = Scope(home.attributes, home.module, Scope(home.module.names, home.module))
    return kind_of(machine, home.annotations[name], scope)


@native("lrsched.as_kind")
def as_kind(machine: Machine, value: Any, kind: Any) -> Any:
    """A value as a library converts it to a plain declared type."""
    if kind == "str" and isinstance(value, int | float):
        return str(value)
    if kind in ("int", "float", "bool") and isinstance(value, str):
        with suppress(LrschedError, ValueError):
            return {"int": values.integer, "float": float, "bool": values.boolean}[kind](value)
        return machine.unknown()
    return int(value) if kind == "int" and isinstance(value, float) and value.is_integer() else value


def _extras(machine: Machine, node: ast.expr | None, scope: Scope) -> tuple[Any, ...]:
    is_annotated = node is not None and _name(node) == "Annotated"
    return tuple(machine.evaluate(each, scope) for each in _arguments(node)[1:]) if node and is_annotated else ()


def _parameters(machine: Machine, function: Function) -> Iterator[tuple[Any, ...]]:
    for each in (*function.node.args.posonlyargs, *function.node.args.args, *function.node.args.kwonlyargs):
        default = (function.defaults[each.arg],) if each.arg in function.defaults else ()
        kind = kind_of(machine, each.annotation, function.scope)
        yield each.arg, kind, default, _extras(machine, each.annotation, function.scope)


def _fields(machine: Machine, owner: Class) -> Iterator[tuple[Any, ...]]:
    homes = {name: each for each in reversed(owner.order) for name in each.annotations}
    for name, home in homes.items():
        if _name(home.annotations[name]) != "ClassVar":
            default = instances.field_default(machine, owner, name)
            extras = _extras(machine, home.annotations[name], Scope(home.module.names, home.module))
            yield name, field_kind(machine, owner, name), () if default is MISSING else (default,), extras


@native("lrsched.declared")
def _declared(machine: Machine, subject: Any) -> Any:
    """Each parameter of a function or field of a class: its name, kind, default in a tuple, and `Annotated` extras."""
    if isinstance(subject, Instance):
        subject = subject.of
    if isinstance(subject, Function):
        return tuple(_parameters(machine, subject))
    if not isinstance(subject, Class):
        method = getattr(subject, "function", None)
        return _declared(machine, method)[len(subject.args) :] if isinstance(method, Function) else machine.unknown()
    start = next((each for each in subject.order if each.is_dataclass or "__init__" in each.attributes), None)
    if start and not start.module.is_model and not start.is_dataclass and not subject.is_a("BaseModel"):
        found = _declared(machine, start.attributes["__init__"])
        return found if isinstance(found, Unknown) else found[1:]
    return tuple(_fields(machine, subject))


@native("lrsched.takes_any_keyword")
def _takes_any_keyword(machine: Machine, function: Any) -> bool:
    function = getattr(function, "function", function)
    return isinstance(function, Function) and function.node.args.kwarg is not None


@native("lrsched.unused")
def _unused(machine: Machine, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name not in machine.outside.used)


@native("lrsched.disown_unnamed")
def _disown_unnamed(machine: Machine, names: Sequence[str]) -> None:
    """`**kwargs` takes any name. One of `--set` counts as used only if the project has such a key or field."""
    if not names:
        return
    known: set[str] = set()
    for module in machine.modules.values():
        known.update(key for each in module.names.values() if isinstance(each, Class) for key in each.annotations)
        with suppress(LrschedError):
            nodes = ast.walk(parsed(module.text, module.label)) if module.is_loaded and not module.is_model else ()
            known.update(name for node in nodes for name in _keys_named_by(node))
    for path in (path for path in machine.paths if path.suffix not in (".py", ".sh")):
        known.update(re.findall(r"\w+", imports.text_of_file(machine, path) or ""))
    machine.outside.used -= {
        name for name in names if name.rpartition(".")[2].lstrip("-").replace("-", "_") not in known
    }


def _keys_named_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Constant(str(name)) | ast.arg(name) | ast.Attribute(attr=name):
            return [name.rpartition(".")[2]]
        case ast.Call(ast.Name("dict"), keywords=keywords):
            return [each.arg or "" for each in keywords]
        case ast.ClassDef(body=body):
            return [ast.unparse(target) for each in body if isinstance(each, ast.Assign) for target in each.targets]
    return []


native("lrsched.is_class")(lambda machine, value: isinstance(value, Class))
native("lrsched.classes_of")(lambda machine, owner: tuple(owner.order) if isinstance(owner, Class) else ())
native("lrsched.can_list")(lambda machine, value: sequences.listed(machine, value) is not None)


@native("lrsched.locate")
def _locate(machine: Machine, path: Any) -> Any:
    """What a dotted name stands for when the script imports it."""
    if not isinstance(path, str) or not all(part.isidentifier() for part in path.split(".")):
        return machine.unknown_from(path)
    main, (first, *rest) = machine.modules["__main__"], path.split(".")
    found = main if first == "__main__" else imports.module_named(machine, first, Scope(main.names, main))
    for name in rest:
        found = machine.attribute(found, name)
    return found


@native("lrsched.declare")
def _declare(machine: Machine, owner: Any, name: Any) -> None:
    """Make a field of a class's attribute that has no annotation."""
    if isinstance(owner, Class) and isinstance(name, str):
        owner.annotations.setdefault(name, ast.Constant(None))


@native("lrsched.own_functions")
def _own_functions(machine: Machine) -> Any:
    """The functions and classes that the script itself defines, by name."""
    main = machine.modules["__main__"]
    own = {name: each for name, each in main.names.items() if name not in main.borrowed}
    return machine.store.new_cells({name: each for name, each in own.items() if isinstance(each, Function | Class)})


native("lrsched.text_of")(lambda machine, value: value.text if isinstance(value, Unknown) else "")
