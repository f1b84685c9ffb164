"""Between the interpreter's containers and the plain trees that configs are merged as."""

from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import overrides
from lrsched_cli.formats.interpolation import MANDATORY
from lrsched_cli.formats.mappings import parse_data
from lrsched_cli.formats.python import containers, instances
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.objects import REST, Cells, Class, Instance, Items
from lrsched_cli.formats.python.store import if_set, may_be_missing
from lrsched_cli.formats.python.terms import MISSING, Choice, Unknown, is_open

SCHEMA = ("schema",)  # the key under which a structured config keeps its dataclass
_LONGEST_SETTINGS = 200_000  # characters


def is_node(value: Any) -> bool:
    return isinstance(value, Instance) and value.of.is_a("DictConfig")


def tree_of(machine: Machine, value: Any) -> Any:
    """Plain dicts and lists, whose leaves are the interpreter's values. A dict that is not all seen is an unknown."""
    store = machine.store
    value = store.narrowed(value)
    if is_node(value):
        value = store.read(value.attributes, "_content")
    owner = value.of if isinstance(value, Instance) else value
    if isinstance(owner, Class) and (names := instances.field_names(owner)):
        return {SCHEMA: owner} | {name: _field(machine, value, name) for name in names}
    if isinstance(value, Instance) and value.items is not None:
        value = value.items
    if isinstance(value, Cells):
        machine.spend(1 + len(value) // 10)
        if not store.is_whole(value):
            rest = if_set(value[REST])
            return machine.unknown_from(rest)
        found = {key: each if key == SCHEMA else tree_of(machine, each) for key, each in value.items()}
        return {key: each for key, each in found.items() if each is not MISSING}
    if type(value) is tuple or (isinstance(value, Items) and store.is_whole(value)):
        machine.spend(1 + len(value) // 10)
        return [tree_of(machine, each) for each in value]
    return value


def _field(machine: Machine, source: Instance | Class, name: str) -> Any:
    if isinstance(source, Instance):
        return tree_of(machine, machine.attribute(source, name))
    default = instances.field_default(machine, source, name)
    return MANDATORY if default is MISSING else tree_of(machine, default)


def built(machine: Machine, tree: Any) -> Any:
    """A tree as the interpreter's containers, all new."""
    if type(tree) is dict:
        machine.spend(1 + len(tree) // 10)
        return machine.store.new_cells({key: built(machine, each) for key, each in tree.items()})
    if type(tree) is list:
        machine.spend(1 + len(tree) // 10)
        return machine.store.new_list(built(machine, each) for each in tree)
    return tree


def parsed_tree(machine: Machine, text: Any, syntax: str, name: str = "") -> Any:
    if not isinstance(text, str) or len(text) > _LONGEST_SETTINGS:
        return machine.unknown_from(text)
    try:
        data = parse_data(text, syntax, name)
    except LrschedError:
        if name:
            raise
        return machine.unknown()
    return tree_of(machine, containers.from_plain(machine, data))


def merged(machine: Machine, base: Any, over: Any) -> Any:
    """As `overrides.merged`, for trees that may hold unknowns and choices."""

    def combine(base: Any, over: Any) -> Any:
        if isinstance(over, Choice) and (may_be_missing(over) or not over.is_number):
            return machine.each_way(over, lambda each: built(machine, merged(machine, base, tree_of(machine, each))))
        if type(over) is not dict:
            return base if over is MISSING else over
        if isinstance(base, Choice):
            return machine.each_way(base, lambda each: built(machine, merged(machine, tree_of(machine, each), over)))
        if is_open(base) or (isinstance(base, str) and base.startswith("${")):
            # What lies below is not seen, so there may be more than this.
            rest = base if isinstance(base, Unknown) else machine.unknown()
            return {key: combine(rest, each) for key, each in over.items()} | {REST: rest}
        return over

    return overrides.merged(base, over, combine)


def write_into(machine: Machine, cells: Cells, tree: Any) -> None:
    """Make a dict hold a tree, keeping the inner dicts that the code may have taken already."""
    if type(tree) is not dict:
        containers.spoil(machine, cells, cause=tree)
        return
    for key, value in tree.items():
        old = machine.store.read(cells, key)
        if isinstance(old, Cells) and type(value) is dict:
            write_into(machine, old, value)
        else:
            machine.store.write(cells, key, built(machine, value))
