"""Getting and setting attributes."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import (
    calls,
    containers,
    failures,
    imports,
    instances,
    methods,
    operators,
    resuming,
    sequences,
    unseen,
)
from lrsched_cli.formats.python.objects import Bound, Cells, Class, Function, Instance, Module, Native, Super, memory_of
from lrsched_cli.formats.python.store import if_set, is_set, may_be_missing
from lrsched_cli.formats.python.terms import MISSING, Choice, Unknown, derived

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_PROGRESS_KEY = re.compile(r"epoch|step|iter|optim|sched|(^|_)lr", re.IGNORECASE)


def attribute(machine: Machine, value: Any, name: str, node: ast.AST | None = None) -> Any:
    found = attribute_or(machine, value, name, MISSING, node)
    return machine.unknown(node or name) if found is MISSING else found


def attribute_or(machine: Machine, value: Any, name: str, default: Any, node: ast.AST | None = None) -> Any:
    """As `getattr`. With `MISSING` for the default, an object's `__getattr__` has the last word."""
    if isinstance(value, Instance):
        if hook := special_method(machine, value, "__getattribute__"):
            return calls.attempt(machine, lambda: machine.call(hook, name), default)
        return _of_instance(machine, value, name, default, node)
    if isinstance(value, Unknown):
        return _of_unknown(machine, value, name, node)
    if isinstance(value, Choice) and not value.is_number:
        return if_set(machine.each_way(value, lambda each: attribute_or(machine, each, name, default, node)))
    if isinstance(value, Module):
        found = imports.module_attribute(machine, value, name)
    elif isinstance(value, Class):
        found = _of_class(machine, value, name, node)
    elif isinstance(value, Super):
        found = _of_super(machine, value, name, node)
    elif isinstance(value, Function):
        found = value.name if name == "__name__" else machine.store.read(value.attributes, name)
    else:
        found = methods.of_value(machine, value, name)
    return if_set(found, default)


def plain_attribute(machine: Machine, value: Any, name: Any) -> Any:
    """As `object.__getattribute__`."""
    is_known = isinstance(value, Instance) and isinstance(name, str)
    found = _of_instance(machine, value, name, MISSING, None) if is_known else MISSING
    return machine.unknown() if found is MISSING else found


def has_attribute(machine: Machine, value: Any, name: str) -> Any:
    if isinstance(value, Choice):
        return machine.each_way(value, lambda each: has_attribute(machine, each, name))
    if isinstance(value, Unknown):
        return derived(value)
    if isinstance(value, Instance) and (own := is_set(machine.store.read(value.attributes, name))) is not False:
        return own
    absent = Native("absent", lambda machine: None)
    found = attribute_or(machine, value, name, absent)
    return derived(found) if isinstance(found, Unknown) and not found.is_object else found is not absent


def _in_classes(machine: Machine, classes: list[Class], name: str) -> Any:
    for each in classes:
        if name in each.attributes and (found := if_set(machine.store.read(each.attributes, name))) is not MISSING:
            return found
    return MISSING


def _bound(machine: Machine, found: Any, receiver: Any) -> Any:
    if getter := special_method(machine, found, "__get__"):
        return machine.call(getter, *((receiver, receiver.of) if isinstance(receiver, Instance) else (None, receiver)))
    if not isinstance(found, Function) or found.kind == "staticmethod":
        return found
    if found.kind == "classmethod":
        return Bound(found, (receiver.of if isinstance(receiver, Instance) else receiver,))
    if not isinstance(receiver, Instance):
        return found
    return machine.call(found, receiver) if found.kind == "property" else Bound(found, (receiver,))


def special_method(machine: Machine, value: Any, name: str) -> Any:
    if not isinstance(value, Instance):
        return None
    found = _in_classes(machine, value.of.order, name)
    if found is MISSING:
        return None
    return Bound(found, (value,)) if isinstance(found, Function | methods.Unbound) else found


def _of_instance(machine: Machine, instance: Instance, name: str, default: Any, node: ast.AST | None) -> Any:
    own = machine.store.read(instance.attributes, name)
    if not may_be_missing(own):
        shared = _in_classes(machine, instance.of.order, name)
        comes_first = special_method(machine, shared, "__set__") and special_method(machine, shared, "__get__")
        return _bound(machine, shared, instance) if comes_first else own
    if name == "__dict__":
        return instance.attributes
    if name == "__class__":
        return instance.of
    inherited = _bound(machine, _in_classes(machine, instance.of.order, name), instance)
    if inherited is MISSING and instance.items is not None:
        inherited = methods.of_value(machine, instance.items, name)
    if inherited is MISSING and own is MISSING:
        inherited = _from_elsewhere(machine, instance, name, default, node)
    return if_set(own, default if inherited is MISSING else inherited)


def _from_elsewhere(machine: Machine, instance: Instance, name: str, default: Any, node: ast.AST | None) -> Any:
    if not machine.store.is_whole(instance.attributes):
        return containers.get(machine, instance.attributes, name, default)
    if fallback := special_method(machine, instance, "__getattr__"):
        is_users = isinstance(fallback.function, Function) and not fallback.function.scope.module.is_model
        if default is MISSING and (not is_users or failures.waiting_for(machine, "AttributeError")):
            return machine.call(fallback, name)
        if isinstance(fallback.function, methods.Unbound) and instance.items is not None:
            return containers.get(machine, instance.items, name, default)
        return calls.attempt(machine, lambda: machine.call(fallback, name), default)
    if base := instance.of.unseen_base:
        return _unseen_method(machine, base, instance, name, node)
    return MISSING


def _unseen_method(machine: Machine, base: Unknown, receiver: Any, name: str, node: ast.AST | None) -> Unknown:
    """What a class gets from a base outside the project. Calling it hands the object over."""
    unknown = Unknown(node or name, machine.site, package=base.package)
    unknown.memory = Cells({unseen.RECEIVER: receiver, unseen.METHOD_NAME: name})
    return unknown


def _of_class(machine: Machine, owner: Class, name: str, node: ast.AST | None) -> Any:
    if name in ("__name__", "__qualname__"):
        return owner.name
    if name == "__dict__":
        return owner.attributes
    found = _in_classes(machine, owner.order, name)
    if found is MISSING and (base := owner.unseen_base):
        return _unseen_method(machine, base, owner, name, node)
    return _bound(machine, found, owner)


def _of_super(machine: Machine, proxy: Super, name: str, node: ast.AST | None) -> Any:
    receiver = proxy.receiver
    if not isinstance(receiver, Instance | Class):
        return MISSING
    owner = receiver.of if isinstance(receiver, Instance) else receiver
    later = owner.order[owner.order.index(proxy.after) + 1 :] if proxy.after in owner.order else []
    found = _in_classes(machine, later, name)
    if found is not MISSING:
        return _bound(machine, found, receiver)
    if isinstance(receiver, Instance):
        if name == "__getattribute__":
            return Bound(methods.OBJECT_GETATTRIBUTE, (receiver,))
        if name == "__setattr__":
            return Bound(methods.OBJECT_SETATTR, (receiver,))
        if receiver.items is not None and (found := methods.of_value(machine, receiver.items, name)) is not MISSING:
            return found
        if name == "__init__" and any(each.is_dataclass for each in later):
            return Bound(instances.DATACLASS_INIT, (receiver,))
    base = owner.unseen_base
    return _unseen_method(machine, base, receiver, name, node) if base else Native(name, lambda *_, **__: None)


def _of_unknown(machine: Machine, unknown: Unknown, name: str, node: ast.AST | None) -> Any:
    unseen.use_of(machine, unknown)
    stored = MISSING if unknown.memory is None else machine.store.read(unknown.memory, name)
    if stored is not MISSING and not may_be_missing(stored):
        return stored
    if unknown.path:
        return if_set(stored, imports.external(machine, f"{unknown.path}.{name}"))
    part = _part(machine, unknown, name, node or name)
    if part.memory is None:
        part.memory = Cells({unseen.METHOD_NAME: name, unseen.RECEIVER: unknown})
    return if_set(stored, part)


def _part(machine: Machine, whole: Unknown, key: Any, source: ast.AST | str) -> Unknown:
    """The same part of an unknown is the same unknown."""
    memory = memory_of(whole)
    if ("part", key) not in memory:
        part = Unknown(source, machine.site, whole.varies, package=whole.package, tag=whole.tag)
        part.causes = whole.roots if whole.varies or whole.option else ()
        memory["part", key] = part
    found: Unknown = memory["part", key]
    return found


def part_of_unknown(machine: Machine, whole: Unknown, key: Any, node: ast.AST | None) -> Any:
    unseen.use_of(machine, whole)
    if whole.tag == resuming.CHECKPOINT and isinstance(key, str) and _PROGRESS_KEY.search(key):
        resuming.assume_fresh_run(machine)
    if whole.path.endswith(".__dict__") and isinstance(key, str):
        return imports.external(machine, f"{whole.path.removesuffix('.__dict__')}.{key}")
    memory = whole.memory or {}
    if key == 0 and isinstance(key, int) and memory.get(unseen.METHOD_NAME) == "shape":
        owner = node.value.value if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Attribute) else None
        return sequences.first_dimension(machine, memory[unseen.RECEIVER], owner)
    if not operators.is_plain(key):
        varies = whole.varies or machine.store.loop is not None
        return Unknown(node or whole.source, machine.site, varies, package=whole.package, tag=whole.tag)
    stored = machine.store.read(whole.memory, ("item", key)) if whole.memory else MISSING
    part = _part(machine, whole, ("item", key), node or whole.source)
    sequences.pass_on_rows(whole, part)
    return if_set(stored, part)


def set_part_of_unknown(machine: Machine, whole: Unknown, key: Any, value: Any, *, is_attribute: bool = False) -> None:
    unseen.use_of(machine, whole)
    unseen.escape(machine, value, "is stored in an object that cannot be seen", into=whole)
    if isinstance(key, str) and not is_attribute:
        machine.keys_set_unseen.add(key)
    if operators.is_plain(key) and (not whole.varies or is_attribute):
        memory = memory_of(whole)
        # An unknown does not say where it was made, so its first write stands for that.
        memory.loop = memory.setdefault(("first written in",), machine.store.loop)
        machine.store.write(memory, key if is_attribute else ("item", key), value)


def set_attribute(machine: Machine, target: Any, name: Any, value: Any) -> None:
    if isinstance(target, Choice):
        machine.each_way(target, lambda each: set_attribute(machine, each, name, value))
    elif isinstance(name, Choice):
        machine.each_way(name, lambda each: set_attribute(machine, target, each, value))
    elif setter := special_method(machine, target, "__setattr__"):
        machine.call(setter, name, value)
    elif isinstance(target, Unknown):
        set_part_of_unknown(machine, target, name, value, is_attribute=True)
    elif isinstance(target, Instance | Class | Function | Module):
        set_own_attribute(machine, target, name, value)


def set_own_attribute(machine: Machine, target: Any, name: Any, value: Any) -> None:
    if isinstance(target, Module):
        imports.load(machine, target)
    if isinstance(target, Function) and name in ("__defaults__", "__kwdefaults__"):
        target.defaults = {each: machine.unknown(each) for each in target.defaults}
    if isinstance(target, Instance) and isinstance(name, str):
        found = _in_classes(machine, target.of.order, name)
        if isinstance(found, Function) and found.kind == "property" and "<setter>" in found.attributes:
            machine.call(found.attributes["<setter>"], target, value)
            return
        if setter := special_method(machine, found, "__set__"):
            machine.call(setter, target, value)
            return
        if name == "__dict__" and (cells := containers.mapping_of(machine, value)) is not None:
            target.attributes = cells
            return
    cells = target.names if isinstance(target, Module) else target.attributes
    if name == "__dict__":
        containers.spoil(machine, cells, cause=value)
    else:
        containers.set_item(machine, cells, name, value)
