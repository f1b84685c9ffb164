"""Intrinsics for the model of OmegaConf. A `DictConfig` is a view of a dict, whose text is resolved as it is read."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import interpolation, overrides
from lrsched_cli.formats.interpolation import ABSENT, Lookup, Place, Unresolvable, is_interpolated, is_mandatory
from lrsched_cli.formats.interpolation_syntax import parse_elements
from lrsched_cli.formats.python import containers, imports, leaving
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Cells, Class, Instance, Items
from lrsched_cli.formats.python.source_text import literal
from lrsched_cli.formats.python.terms import MISSING, Choice, Unknown, derived, is_open
from lrsched_cli.sources.frameworks.key_reader import version_numbers
from lrsched_cli.sources.projects import config_trees
from lrsched_cli.sources.projects.config_trees import SCHEMA, built, is_node, tree_of
from lrsched_cli.sources.projects.declarations import as_kind, field_kind
from lrsched_cli.sources.projects.requirements import pinned

_FROM_COMMAND_LINE = "omegaconf.<from the command line>"


class _NotingLookup(Lookup):
    """A value of `--set` that went into a config counts as used once its key is read."""

    machine: Machine

    def below(self, place: Place, key: Any) -> Place:
        found, outside = super().below(place, key), self.machine.outside
        if _FROM_COMMAND_LINE in self.machine.externals and found.name in outside.values:
            outside.used.add(found.name)
        return found


class _ResolvedList(Items):
    """A config's list with its interpolations worked out. Each change is made to the list as it is written, too."""

    __slots__ = ("written",)

    def __init__(self, items: Sequence[Any], written: Items) -> None:
        super().__init__(items, written.state)
        self.written = written

    def remove(self, value: Any) -> None:
        self.pop(self.index(value))

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        order = sorted(range(len(self)), key=self.__getitem__, reverse=reverse)
        for items in (self, self.written):
            list.__setitem__(items, slice(None), [items[index] for index in order])


def _on_both(name: str) -> Callable[..., Any]:
    def change(items: _ResolvedList, *args: Any) -> Any:
        getattr(items.written, name)(*args)
        return getattr(list, name)(items, *args)

    return change


for _name in ("extend", "insert", "pop", "reverse", "clear", "__setitem__"):
    setattr(_ResolvedList, _name, _on_both(_name))


def _place_of(machine: Machine, node: Any) -> Place:
    if not is_node(node):
        return Place(node)
    content, parents, keys = (machine.attribute(node, name) for name in ("_content", "_parents", "_keys"))
    return Place(content, parents, keys) if type(parents) is tuple else Place(content)


def _lookup(machine: Machine) -> Lookup:
    def child(container: Any, key: Any) -> Any:
        machine.spend()
        if isinstance(container, Choice):
            return machine.each_way(container, lambda each: MISSING if (one := child(each, key)) is ABSENT else one)
        if isinstance(container, Unknown) or (isinstance(container, Items) and not machine.store.is_whole(container)):
            return containers.item(machine, container, key, machine.node)
        if isinstance(container, Cells):
            found = containers.get(machine, container, key)
        else:
            found = interpolation.plain_child(container, key)
        return ABSENT if found is MISSING else _place_of(machine, found).value

    def resolver(name: str, arguments: Sequence[Any], origin: Place) -> Any:
        if name == "oc.select" and arguments and isinstance(arguments[0], str):
            found = lookup.referred(origin, arguments[0])
            return [*arguments, None][1] if found.value is ABSENT or is_mandatory(found.value) else found
        given = (_argument(machine, list(arguments)), _view(machine, origin.holder), _view(machine, origin.root))
        texts = _as_written(machine, name, arguments, origin)
        return machine.call(imports.external(machine, "omegaconf._resolve"), name, origin.name, *given, texts)

    lookup = _NotingLookup(resolver, child)
    lookup.machine = machine
    return lookup


def _as_written(machine: Machine, name: str, arguments: Sequence[Any], origin: Place) -> Any:
    """A resolver's arguments as text. None if one is an interpolation, which the old interface refuses."""
    for text in re.findall(rf"\$\{{\s*{re.escape(name)}\s*:([\w\s.,+*/%@:-]*)\}}", origin.value):
        if parse_elements(text) == list(arguments):
            return tuple(part.strip() for part in text.split(",")) if arguments else ()
    return None if origin.value.count("${") > 1 else tuple(machine.unknown(origin.name) for _ in arguments)


@native("lrsched.has_old_resolvers")
def _has_old_resolvers(machine: Machine) -> bool:
    pin = pinned(machine, "omegaconf", machine.modules["__main__"].text)
    return pin is None or version_numbers(pin.release) < (2, 4)


def _argument(machine: Machine, value: Any) -> Any:
    if isinstance(value, Place):
        return _value(machine, value)
    if type(value) is list:
        return machine.store.new_list(_argument(machine, each) for each in value)
    return built(machine, value)


def _view(machine: Machine, place: Place) -> Instance:
    attributes = {"_content": place.value, "_parents": place.parents, "_keys": place.keys}
    return Instance(
        imports.external(machine, "omegaconf.DictConfig"), machine.store.new_cells(attributes), machine.site
    )


def _open(machine: Machine, place: Place) -> Any:
    """A value that the config does not give, which the user may give by its key."""
    if isinstance(place.value, Unknown):
        return derived(place.value)
    if place.name not in machine.outside.values:
        return machine.unknown(place.name or None)
    machine.outside.used.add(place.name)
    return containers.from_plain(machine, literal(machine.outside.values[place.name]))


def _value(machine: Machine, place: Place, absent: Callable[[], Any] | None = None) -> Any:
    """What the code gets when it reads a place."""
    if isinstance(place.value, Choice) and (not place.value.is_number or place.value.may_be_missing):
        return machine.each_way(place.value, lambda each: _value(machine, place._replace(value=each), absent))
    if place.value is ABSENT or place.value is MISSING or is_mandatory(place.value):
        return absent() if absent else _open(machine, place)
    try:
        found = _lookup(machine).resolved(place)
    except LrschedError as error:
        cause = error.place if isinstance(error, Unresolvable) else place
        is_settable = isinstance(cause.value, Unknown) and place.name not in machine.outside.values
        return _open(machine, cause if is_settable else place)
    if isinstance(found.value, Choice) and found is not place:
        return _value(machine, found)
    if isinstance(found.value, Cells):
        return _view(machine, found)
    if isinstance(found.value, Items) and machine.store.is_whole(found.value):
        return _listed(machine, found)
    return _typed(machine, place, found.value)


def _listed(machine: Machine, place: Place) -> Items:
    """A list is handed out itself, so that changes to it are kept, unless that would fix an interpolation."""
    lookup = _lookup(machine)
    items = [_value(machine, lookup.below(place, index)) for index in range(len(place.value))]
    if any(map(is_interpolated, place.value)):
        return _ResolvedList(items, place.value)
    own: Items = place.value
    own[:] = [new if is_node(new) else old for old, new in zip(own, items, strict=True)]
    return own if all(a is b for a, b in zip(own, items, strict=True)) else _ResolvedList(items, own)


def _typed(machine: Machine, place: Place, value: Any) -> Any:
    schema = place.parents[-1].get(SCHEMA) if place.parents and isinstance(place.parents[-1], Cells) else None
    kind = field_kind(machine, schema, place.keys[-1]) if isinstance(schema, Class) else None
    if isinstance(kind, Class) and kind.is_a("Enum") and isinstance(value, str):
        return machine.attribute(kind, value.rpartition(".")[2])
    return as_kind(machine, value, kind)


@native("lrsched.config_takes_settings")
def _takes_settings(machine: Machine) -> Any:
    """The values of `--set` that nothing has taken, as words."""
    machine.externals[_FROM_COMMAND_LINE] = True
    free = {name: value for name, value in machine.outside.values.items() if name not in machine.outside.used}
    return tuple(f"{name}={value}" for name, value in free.items() if "(" not in name)


@native("lrsched.config_item")
def _item(machine: Machine, node: Any, key: Any, default: Any = MISSING, *, error: str = "") -> Any:
    """A missing key gives the default. Without one it raises `error`, if any code is there to catch that."""
    if isinstance(key, Choice):
        return machine.each_way(key, lambda each: _item(machine, node, each, default, error=error))
    place = _lookup(machine).below(_place_of(machine, node), key)

    def absent() -> Any:
        if default is MISSING and error and machine.handlers and not is_mandatory(place.value):
            leaving.leave_program(machine, error)
        return _open(machine, place) if default is MISSING else default

    return _value(machine, place, absent)


@native("lrsched.config_select")
def _select(machine: Machine, node: Any, key: Any, default: Any) -> Any:
    if not isinstance(key, str):
        return machine.unknown()
    try:
        return _value(machine, _lookup(machine).select(_place_of(machine, node), key), lambda: default)
    except LrschedError:
        return machine.unknown()


@native("lrsched.config_keys")
def _keys(machine: Machine, node: Any) -> Any:
    tree = _place_of(machine, node).value
    if not isinstance(tree, Cells) or not machine.store.is_whole(tree):
        return machine.unknown_from(tree)
    return machine.store.new_list(key for key, _ in containers.entries(machine, tree) if key != SCHEMA)


@native("lrsched.config_schema")
def _schema(machine: Machine, node: Any) -> Any:
    content = _place_of(machine, node).value
    return content.get(SCHEMA) if isinstance(content, Cells) else None


native("lrsched.config_content")(lambda machine, value: built(machine, tree_of(machine, value)))
native("lrsched.config_node")(lambda machine, content: _value(machine, Place(content)))
native("lrsched.parse_data")(
    lambda machine, text, syntax: machine.each_way(
        text, lambda each: built(machine, config_trees.parsed_tree(machine, each, syntax))
    )
)


def _change(machine: Machine, node: Any, change: Callable[[Any], Any]) -> None:
    def apply(content: Any) -> None:
        if isinstance(content, Cells):
            config_trees.write_into(machine, content, change(tree_of(machine, content)))
        elif isinstance(content, Items):
            containers.spoil(machine, content)

    machine.each_way(node, lambda each: machine.each_way(_place_of(machine, each).value, apply))


@native("lrsched.config_merge")
def _merge(machine: Machine, node: Any, other: Any) -> None:
    machine.each_way(
        other,
        lambda each: _change(machine, node, lambda old: config_trees.merged(machine, old, tree_of(machine, each))),
    )


@native("lrsched.config_update")
def _update(machine: Machine, node: Any, key: Any, value: Any, merge: Any = True) -> None:
    """Set a dotted key. Its container is looked up, so that an interpolation on the way is followed."""
    if not isinstance(key, str) or is_open(merge) or not (parts := interpolation.split_key(key)):
        _change(machine, node, lambda _: key)
        return
    lookup, place = _lookup(machine), _place_of(machine, node)
    try:
        while len(parts) > 1 and isinstance((inner := lookup.resolved(lookup.below(place, parts[0]))).value, Cells):
            place, parts = inner, parts[1:]
    except LrschedError:
        _change(machine, node, lambda _: machine.unknown())
        return

    def new(old: Any) -> Any:
        tree = tree_of(machine, value)
        return config_trees.merged(machine, old, tree) if merge and old is not ABSENT else tree

    def write(content: Any) -> None:
        if isinstance(content, Cells):
            old = tree_of(machine, containers.get(machine, content, parts[0], ABSENT))
            if len(parts) > 1 and is_open(old):
                tree = config_trees.merged(machine, old, overrides.changed({}, parts[1:], new))
            else:
                tree = overrides.changed(old, parts[1:], new)
            machine.store.write(content, parts[0], built(machine, tree))

    machine.each_way(place.value, write)


@native("lrsched.config_written")
def _written(machine: Machine, node: Any) -> Any:
    """Plain containers with the text as it is written."""

    def bare(tree: Any) -> Any:
        if type(tree) is dict:
            return {key: bare(each) for key, each in tree.items() if key != SCHEMA}
        return [bare(each) for each in tree] if type(tree) is list else tree

    return machine.each_way(node, lambda each: built(machine, bare(tree_of(machine, each))))
