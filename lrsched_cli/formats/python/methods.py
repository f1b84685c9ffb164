"""The methods of dicts, lists, text, paths and numbers."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import attributes, containers, failures, operators, sequences, sets
from lrsched_cli.formats.python.objects import Bound, Cells, Instance, Items, Members, Native, Stream, View
from lrsched_cli.formats.python.terms import MISSING, Unknown, derived, is_number, is_open

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_TEXT_METHODS = {
    *("lower", "upper", "casefold", "capitalize", "title", "strip", "lstrip", "rstrip", "startswith", "endswith"),
    *("split", "rsplit", "splitlines", "partition", "rpartition", "replace", "removeprefix", "removesuffix"),
    *("find", "rfind", "index", "count", "isdigit", "isalpha", "isnumeric", "isupper", "islower", "format", "join"),
}
# A field with a huge width, or with an attribute.
_RISKY_FORMAT = re.compile(r"\{[^}]*(\d{3}|:[^}]?[^}]?\{|[.\[{][A-Za-z_0-9{]*[A-Za-z_]{2})")
_REWRITES = ("fill", "sort", "reverse", "put", "itemset", "partition")
_RESIZES = ("append", "extend", "insert", "pop", "remove", "resize")
_SET_CHANGES = ("pop", "clear", "difference_update", "intersection_update", "symmetric_difference_update")
_PATH_PARTS = ("name", "stem", "suffix", "parent")
_SAME_VALUE = ("item", "float", "double", "cpu", "cuda", "to", "detach", "clone", "numpy", "tolist", "copy")


@dataclass(eq=False)
class Unbound(Native):
    """A method of dict itself, as in `__getattr__ = dict.__getitem__`."""


def of_value(machine: Machine, value: Any, name: str) -> Any:
    """An attribute of a value that has no attributes of its own, or `MISSING`."""
    if isinstance(value, Cells) and name in _DICT:
        return Bound(Native(name, _DICT[name]), (value,))
    if isinstance(value, Members):
        if name in _SET or name in _SET_CHANGES:
            return Bound(Native(name, _SET.get(name, _unfollowed)), (value,))
        return Unknown(name, machine.site, package="builtins") if hasattr(set, name) else MISSING
    if isinstance(value, Items) and name in _LIST:
        return Bound(Native(name, _LIST[name]), (value,))
    if (isinstance(value, Items) and hasattr(list, name)) or (
        isinstance(value, Cells) and (hasattr(dict, name) or name == "move_to_end")
    ):
        return Bound(Native(name, _unfollowed), (value,))
    if isinstance(value, str) and name in _TEXT_METHODS:
        return Bound(Native(name, _of_text), (value, name))
    if isinstance(value, PurePath):
        return _of_path(machine, value, name)
    if isinstance(value, Native) and value.type is dict and name in _DICT:
        return Unbound(name, lambda machine, owner, *args: _of_dict_itself(machine, name, owner, args))
    if isinstance(value, Native) and name == "__getattribute__":
        return OBJECT_GETATTRIBUTE
    if isinstance(value, Native) and name in ("__name__", "__setattr__"):
        return value.name if name == "__name__" else OBJECT_SETATTR
    if isinstance(value, Native) and value.type is PurePath:
        return machine.libraries.natives.get(f"pathlib.Path.{name}", MISSING)
    if isinstance(value, Stream) and name == "tolist":
        return Bound(machine.libraries.natives["builtins.list"], (value,))
    if (is_number(value) or isinstance(value, Stream)) and name in _SAME_VALUE:
        return Native(name, lambda *_, **__: value)
    if name == "round" and (is_number(value) or (isinstance(value, Stream) and value.is_array)):
        return Bound(machine.libraries.natives["numpy.round"], (value,))
    if isinstance(value, Stream) and (name in _REWRITES or name in _RESIZES):
        return Bound(Native(name, _changed_in_place), (value, name))
    if isinstance(value, Stream):  # such as a progress bar's own methods
        return Unknown(name, machine.site, package="builtins")
    return MISSING


def _of_dict_itself(machine: Machine, name: str, owner: Any, args: tuple[Any, ...]) -> Any:
    """As `dict.get(owner, key)`, which passes over a subclass's own method."""

    def run(each: Any) -> Any:
        cells = each.items if isinstance(each, Instance) else each
        if isinstance(cells, Cells):
            return machine.call(Native(name, _DICT[name]), cells, *args)
        unseen = each if isinstance(each, Unknown) else machine.unknown()
        return machine.call(machine.attribute(unseen, name), *args)

    return machine.each_way(owner, run)


def _of_text(machine: Machine, text: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "join" and args and (items := sequences.listed(machine, args[0])) is not None:
        args = (tuple(items),)
    given = (*args, *kwargs.values())
    if unknowns := [arg for arg in given if isinstance(arg, Unknown)]:
        return derived(*unknowns)
    if any(isinstance(operators.bounded(machine, arg), Unknown) for arg in given):
        return machine.unknown()
    longest = max((len(arg) for arg in given if isinstance(arg, str | tuple)), default=1)
    if not operators.is_plain(given) or (name == "format" and _RISKY_FORMAT.search(text)):
        return machine.unknown_result()
    if name in ("replace", "join", "format") and len(text) * longest > 100 * operators.MAX_LENGTH:
        return machine.unknown()
    try:
        result = operators.bounded(machine, getattr(text, name)(*args, **kwargs))
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
        return machine.unknown()
    return machine.store.new_list(result) if isinstance(result, list) else result


def _of_path(machine: Machine, path: PurePath, name: str) -> Any:
    if name in _PATH_PARTS:
        return getattr(path, name)
    if name in ("parents", "parts"):
        return tuple(getattr(path, name))
    function = machine.libraries.natives.get(f"pathlib.Path.{name}")
    return Bound(function, (path,)) if function else Unknown(name, machine.site, package="pathlib")


def _unfollowed(machine: Machine, container: Cells | Items, *args: Any, **_: Any) -> Unknown:
    containers.spoil(machine, container, *args)
    return machine.unknown()


def _changed_in_place(machine: Machine, stream: Stream, name: str, /, *_: Any, **__: Any) -> Unknown:
    containers.spoil_stream(machine, stream, is_resized=name in _RESIZES)
    return machine.unknown()


def _view(part: Callable[[Any, Any], Any]) -> Callable[[Machine, Cells], Any]:
    def view(machine: Machine, cells: Cells) -> Any:
        parts = [part(key, value) for key, value in containers.entries(machine, cells)]
        found = View(sets.in_order_of(machine, cells, parts), machine.store.new_cells())
        found.renewed = lambda: view(machine, cells)
        if not machine.store.is_whole(cells):
            containers.spoil(machine, found)
            found.maybe = [part(found.maybe[0], value) for value in cells.maybe] or found.maybe
        return found

    return view


def _update(machine: Machine, cells: Cells, /, *args: Any, **kwargs: Any) -> None:
    for more in (*args, machine.store.new_cells(kwargs)):
        containers.update(machine, cells, more)


def _pop_key(machine: Machine, cells: Cells, key: Any, default: Any = MISSING) -> Any:
    if default is MISSING and machine.caller and not machine.caller.module.is_model:
        failures.check_item(machine, cells, key)
    found = containers.get(machine, cells, key, default)
    containers.set_item(machine, cells, key, MISSING)
    return machine.unknown() if found is MISSING else found


def _set_default(machine: Machine, cells: Cells, key: Any, default: Any = None) -> Any:
    found = containers.get(machine, cells, key, default)
    containers.set_item(machine, cells, key, found)
    return found


def _copy_dict(machine: Machine, cells: Cells) -> Cells:
    copy = machine.store.new_cells()
    containers.update(machine, copy, cells)
    return copy


_DICT: dict[str, Callable[..., Any]] = {
    "get": lambda machine, cells, key, default=None: containers.get(machine, cells, key, default),
    "items": _view(lambda key, value: (key, value)),
    "keys": _view(lambda key, value: key),
    "values": _view(lambda key, value: value),
    "update": _update,
    "__init__": _update,
    "pop": _pop_key,
    "__delitem__": _pop_key,
    "setdefault": _set_default,
    "copy": _copy_dict,
    "__getitem__": lambda machine, cells, key: containers.item(machine, cells, key),
    "__setitem__": lambda machine, cells, key, value: containers.set_item(machine, cells, key, value),
    "__contains__": lambda machine, cells, key: containers.contains(machine, cells, key),
}


def _in_place(name: str) -> Callable[..., Any]:
    """A method of list that needs nothing but known positions."""

    def run(machine: Machine, items: Items, *args: Any, **kwargs: Any) -> Any:
        if name == "sort" and machine.store.is_plain(items.state):
            items[:] = sets.unshuffled(machine, items)
        is_known = operators.is_plain((*args[:1], *kwargs.values()))
        compares = name in ("sort", "remove", "index", "count")
        changes = name not in ("index", "count")
        if is_known and machine.store.is_whole(items) and not (compares and any(map(is_open, items))):
            try:
                if not changes or machine.store.is_plain(items.state):
                    return getattr(items, name)(*args, **kwargs)
            except (TypeError, ValueError, IndexError):
                pass
        return _unfollowed(machine, items, *args) if changes else machine.unknown()

    return run


def _copy_list(machine: Machine, items: Items) -> Items:
    copy = machine.store.new_list()
    containers.extend(machine, copy, items)
    return copy


_LIST: dict[str, Callable[..., Any]] = {
    "append": lambda machine, items, value: containers.extend(machine, items, (value,)),
    "extend": lambda machine, items, more: containers.extend(machine, items, more),
    **{name: _in_place(name) for name in ("pop", "insert", "sort", "reverse", "remove", "clear", "index", "count")},
    "copy": _copy_list,
}
_SET: dict[str, Callable[..., Any]] = {
    "add": _LIST["append"],
    "update": _LIST["extend"],
    "copy": lambda machine, members: sets.set_of(machine, members),
    "discard": lambda machine, members, value: sets.discard(machine, members, value),
    "remove": lambda machine, members, value: sets.discard(machine, members, value),
}

OBJECT_SETATTR = Native("__setattr__", lambda machine, *args: attributes.set_own_attribute(machine, *args))
OBJECT_GETATTRIBUTE = Native(
    "__getattribute__", lambda machine, value, name: attributes.plain_attribute(machine, value, name)
)
