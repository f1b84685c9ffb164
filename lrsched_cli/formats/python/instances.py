"""Making an object of a class, and the fields of dataclasses."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import calls, containers, unseen
from lrsched_cli.formats.python.objects import REST, Class, Function, Instance, Native
from lrsched_cli.formats.python.terms import MISSING, Unknown

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine


def construct(machine: Machine, owner: Class, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Any:
    store = machine.store
    maker = next((each.attributes["__new__"] for each in owner.order if "__new__" in each.attributes), None)
    if isinstance(maker, Function) and maker.scope.module.is_model:
        return calls.call(machine, maker, [owner, *args], kwargs)
    base = owner.unseen_base
    if base and _is_layer(machine, owner, base) and not next(unseen.watched_in(machine, (args, dict(kwargs))), None):
        return Unknown(machine.node or owner.name, machine.site, package=base.package, is_object=True)
    is_dict = any(isinstance(each, Native) and each.type is dict for kind in owner.order for each in kind.bases)
    instance = Instance(owner, store.new_cells(), machine.site, store.new_cells() if is_dict else None)
    return initialise(machine, instance, args, kwargs)


def initialise(machine: Machine, instance: Instance, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Instance:
    """What a constructor does once it has an object."""
    store, owner, base = machine.store, instance.of, instance.of.unseen_base
    maker = next((each for each in owner.order if each.is_dataclass or "__init__" in each.attributes), None)
    if maker and "__init__" not in maker.attributes:
        _initialise_fields(machine, instance, args, kwargs)
    elif maker:
        calls.call(machine, machine.method(instance, "__init__"), args, kwargs)
    elif instance.items is not None:
        for more in (*args, store.new_cells(kwargs)):
            containers.update(machine, instance.items, more)
    elif base:
        unseen.unseen_call(machine, base, args, kwargs)
    return instance


def _is_layer(machine: Machine, owner: Class, base: Unknown) -> bool:
    """Whether it is one of a network's many parts, built by another. Those take long to follow and set no rate."""
    builders = (frame.scope.receiver for frame in machine.frames if frame.function.name == "__init__")
    is_nested = any(isinstance(each, Instance) and machine.method(each, "forward") for each in builders)
    has_forward = any("forward" in each.attributes for each in owner.order)
    return is_nested and has_forward and not any("optim" in name for each in owner.order for name in each.attributes)


def field_names(owner: Class) -> list[str]:
    return [name for name, mark in _declared(owner).items() if not mark]


def _declared(owner: Class) -> dict[str, str]:
    """The annotated names of a dataclass, each with any mark that makes it no field."""
    nodes = {
        name: node for each in reversed(owner.order) if each.is_dataclass for name, node in each.annotations.items()
    }
    return {name: _mark(node) for name, node in nodes.items()}


def _mark(annotation: ast.expr) -> str:
    outer = annotation.value if isinstance(annotation, ast.Subscript) else annotation
    word = getattr(outer, "id", None) or getattr(outer, "attr", "")
    return word if word in ("ClassVar", "InitVar", "KW_ONLY") else ""


def _is_positional(owner: Class, name: str) -> bool:
    home = next(each for each in owner.order if each.is_dataclass and name in each.annotations)
    earlier = list(home.annotations.values())[: list(home.annotations).index(name)]
    if home.is_kw_only or "KW_ONLY" in map(_mark, earlier):
        return False
    return _options(home, name).get("is_named") is not True


def is_in_init(owner: Class, name: str) -> bool:
    home = next(each for each in owner.order if each.is_dataclass and name in each.annotations)
    return _options(home, name).get("init") is not False


def _options(home: Class, name: str) -> Mapping[str, Any]:
    """Those of the `field(...)` with which a class declares a name."""
    field = home.attributes.get(name)
    return field.attributes if isinstance(field, Instance) and field.of.is_a("Field") else {}


def field_default(machine: Machine, owner: Class, name: str) -> Any:
    """`MISSING` if the field has none."""
    # A subclass changes a default only by declaring the field again, as a dataclass.
    declaring = next((each for each in owner.order if each.is_dataclass and name in each.annotations), owner)
    default = next((each.attributes[name] for each in declaring.order if name in each.attributes), MISSING)
    if isinstance(default, Instance) and default.of.is_a("Field"):
        factory = default.attributes["default_factory"]
        return default.attributes.get("default", MISSING) if factory is None else machine.call(factory)
    return default


def _initialise_fields(machine: Machine, instance: Instance, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> None:
    names = {name: mark for name, mark in _declared(instance.of).items() if mark in ("", "InitVar")}
    positional = (name for name in names if _is_positional(instance.of, name))
    given, passed_on = {**{name: arg for arg, name in zip(args, positional, strict=False)}, **kwargs}, []
    for name in names:
        value = given[name] if name in given else given.get(REST) or field_default(machine, instance.of, name)
        value = machine.unknown(name) if value is MISSING else value
        if names[name]:
            passed_on.append(value)
        else:
            machine.store.write(instance.attributes, name, value)
    if instance.of.unseen_base:  # it may have fields of its own
        instance.attributes.update({key: value for key, value in kwargs.items() if key not in names})
    if finish := machine.method(instance, "__post_init__"):
        machine.call(finish, *passed_on)


DATACLASS_INIT = Native(
    "__init__", lambda machine, instance, /, *args, **kwargs: _initialise_fields(machine, instance, args, kwargs)
)
