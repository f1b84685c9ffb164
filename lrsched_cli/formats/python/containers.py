"""Lists and dicts: their items, and how a change that cannot be followed makes them unknown."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import attributes, operators, sequences, sets, unseen
from lrsched_cli.formats.python.objects import REST, Cells, Class, Function, Instance, Items, Members, Stream
from lrsched_cli.formats.python.store import if_set, is_set, may_be_missing
from lrsched_cli.formats.python.terms import (
    MISSING,
    Choice,
    Term,
    Unknown,
    choice,
    derived,
    either,
    is_number,
    is_open,
    sides,
)
from lrsched_cli.formats.values import Unresolved

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_MAX_CHOICES = 200  # items among which a term may pick


def from_plain(machine: Machine, value: Any) -> Any:
    """Data from a file or from the user, as the interpreter holds it."""
    machine.spend()
    if isinstance(value, Unresolved):
        return machine.unknown(value.text)
    if isinstance(value, dict):
        return machine.store.new_cells({key: from_plain(machine, each) for key, each in value.items()})
    if isinstance(value, list | tuple):
        return machine.store.new_list([from_plain(machine, each) for each in value])
    return value if operators.is_plain(value) else str(value)


def is_key(value: Any) -> bool:
    return operators.is_plain(value) or isinstance(value, Class | Function | Instance)


def mapping_of(machine: Machine, value: Any) -> Cells | None:
    """The dict that a value is, or derives from."""
    value = machine.store.narrowed(value)
    if isinstance(value, Instance) and value.items is None and (keys := machine.method(value, "keys")):
        names = sequences.listed(machine, machine.call(keys))
        return None if names is None else machine.store.new_cells({key: item(machine, value, key) for key in names})
    value = value.items if isinstance(value, Instance) else value
    return value if isinstance(value, Cells) else None


def entries(machine: Machine, cells: Cells) -> list[tuple[Any, Any]]:
    """The keys and values that are seen. One that may not be there has an unknown value."""
    pairs = [(key, machine.store.read(cells, key)) for key in cells if key is not REST]
    return [
        (key, machine.unknown() if may_be_missing(value) else value) for key, value in pairs if value is not MISSING
    ]


def get(machine: Machine, cells: Cells, key: Any, default: Any = MISSING) -> Any:
    if isinstance(key, Choice) and not key.is_number:
        return machine.each_way(key, lambda each: get(machine, cells, each, default))
    rest = machine.store.read(cells, REST)
    absent = default if rest is MISSING else _or_unknown(machine, rest, default, {})
    if isinstance(key, Term) and len(cells) <= _MAX_CHOICES:
        found = machine.unknown() if absent is MISSING else absent
        for each, value in entries(machine, cells):
            found = choice(operators.equal(machine, key, each), value, found)
        return found
    if not is_key(key):
        return machine.unknown_from(key)
    return if_set(machine.store.read(cells, key), absent)


def _or_unknown(machine: Machine, rest: Any, default: Any, done: dict[Choice, Any]) -> Any:
    """What a key that is not seen holds. Nested choices share their parts, so each is visited once."""
    if not isinstance(rest, Choice):
        return default if rest is MISSING else derived(rest)
    if rest not in done:
        machine.spend()
        done[rest] = choice(rest.args[0], *(_or_unknown(machine, each, default, done) for each in rest.args[1:]))
    return done[rest]


def item(machine: Machine, container: Any, key: Any, node: ast.AST | None = None) -> Any:
    if isinstance(container, Choice):
        return machine.each_way(container, lambda each: item(machine, each, key, node))
    if isinstance(container, Unknown):
        return attributes.part_of_unknown(machine, container, key, node)
    if method := machine.method(container, "__getitem__"):
        return machine.call(method, key)
    if isinstance(container, Class):
        return container if not isinstance(key, str) else attributes.attribute(machine, container, key)
    found: Any = MISSING
    if (cells := mapping_of(machine, container)) is not None:
        found = get(machine, cells, key)
        if fill := machine.method(container, "__missing__"):
            is_there = contains(machine, cells, key)
            return machine.branch(is_there, lambda: item(machine, cells, key, node), lambda: machine.call(fill, key))
    elif isinstance(container, Stream):
        found = sequences.stream_item(machine, container, key)
    elif isinstance(container, str | tuple | Items):
        found = _of_sequence(machine, container, key)
    return machine.unknown(node, varies=getattr(key, "varies", False)) if found is MISSING else found


def _of_sequence(machine: Machine, sequence: Any, key: Any) -> Any:
    if isinstance(sequence, Items) and not machine.store.is_whole(sequence):
        rest = if_set(machine.store.read(sequence.state, REST))
        causes = [each for each in sides(rest) if isinstance(each, Unknown)]
        return derived(*causes) if causes else MISSING
    if isinstance(key, Term) and is_number(key) and 0 < len(sequence) <= _MAX_CHOICES:
        found: Any = machine.unknown()
        for index, value in enumerate(sequence):
            is_chosen = either(
                operators.equal(machine, key, index), operators.equal(machine, key, index - len(sequence))
            )
            found = choice(is_chosen, value, found)
        return found
    if isinstance(key, Term) and is_number(key) and all(isinstance(value, int | float) for value in sequence):
        return Term("item", (key, tuple(sequence)))
    try:
        found = sequence[key]
    except (TypeError, IndexError, ValueError):
        return MISSING
    return machine.store.new_list(found) if type(found) is list else machine.store.narrowed(found)


def set_item(machine: Machine, container: Any, key: Any, value: Any) -> None:
    if isinstance(container, Choice):
        machine.each_way(container, lambda each: set_item(machine, each, key, value))
    elif isinstance(key, Choice) and not key.is_number:
        machine.each_way(key, lambda each: set_item(machine, container, each, value))
    elif method := machine.method(container, "__setitem__"):
        machine.call(method, key, value)
    elif isinstance(container, Unknown):
        attributes.set_part_of_unknown(machine, container, key, value)
    elif isinstance(container, Items):
        if isinstance(key, int) and -len(container) <= key < len(container) and machine.store.is_plain(container.state):
            container[key] = value
        else:
            spoil(machine, container, value)
    elif (cells := container.items if isinstance(container, Instance) else container) is not None:
        if isinstance(cells, Cells) and is_key(key):
            if key == "lr" and (owner := machine.watched.get(id(cells))):
                machine.last_written[owner] = machine.site
                machine.store.write(cells, "_set_by", 0)  # a model that sets the rate then signs here
            machine.store.write(cells, key, value)
        elif isinstance(cells, Cells):
            earlier = cells.maybe
            spoil(machine, cells, value, cause=key)
            if len(earlier) < _MAX_CHOICES:
                cells.maybe = (*earlier, value)
        elif isinstance(cells, Stream):
            spoil_stream(machine, cells)


def spoil_stream(machine: Machine, stream: Stream, *, is_resized: bool = False) -> None:
    """Make unknown the items of an array, and of any that it is a view of."""
    stream.item = lambda _: machine.unknown("an array that is changed in place")
    if is_resized:
        stream.length = machine.unknown("the length of a list that is changed in place")
    if stream.base:
        spoil_stream(machine, stream.base)


def spoil(machine: Machine, container: Cells | Items, *added: Any, cause: Any = None) -> None:
    """Make unknown all that a container holds, and whatever was to be added."""
    store = machine.store
    unknown = derived(cause) if isinstance(cause, Unknown) else machine.unknown_result()
    if isinstance(container, Items):
        container.maybe = [unknown]
        if store.is_whole(container):
            unseen.escape(machine, container, "is put in a list that cannot be followed")
            store.write(container.state, REST, unknown)
    else:
        container.maybe = (unknown,)
        unseen.escape(machine, container, "may be replaced under a key that is not known")
        for key in [*container, REST]:
            store.write(container, key, unknown)
    unseen.escape(machine, added, "is put where it cannot be followed")


def extend(machine: Machine, items: Items, more: Any) -> None:
    added = (sets.in_any_order if isinstance(items, Members) else sequences.listed)(machine, more)
    is_sure = machine.store.is_plain(items.state) and machine.store.is_whole(items)
    if added is None or len(items) + len(added) > operators.MAX_LENGTH or not is_sure:
        earlier = list(items.maybe)
        spoil(machine, items, more)
        if added is not None and len(earlier) + len(added) <= _MAX_CHOICES:
            items.maybe = earlier + [side for each in added for side in sides(each)]
    else:
        machine.spend(len(added) // 100)
        items.extend(added)


def update(machine: Machine, cells: Cells, more: Any) -> None:
    """As `dict.update`, from a mapping or from pairs."""
    if isinstance(more, Choice):
        machine.each_way(more, lambda each: update(machine, cells, each))
        return
    if (mapping := mapping_of(machine, more)) is not None:
        if not machine.store.is_whole(mapping):
            spoil(machine, cells, cause=if_set(mapping[REST]))
        if mapping.is_shuffled and any(key not in cells for key in mapping):
            cells.is_shuffled = True
        for key in [key for key in mapping if key is not REST]:
            value = machine.store.read(mapping, key)
            if may_be_missing(value):
                value = if_set(value, machine.store.read(cells, key))
            machine.store.write(cells, key, value)
        return
    pairs = [sequences.listed(machine, pair) for pair in sequences.listed(machine, more) or ()]
    if sequences.listed(machine, more) is None or not all(pair and len(pair) == 2 for pair in pairs):
        spoil(machine, cells, cause=more)
        return
    for pair in filter(None, pairs):
        set_item(machine, cells, *pair)


def contains(machine: Machine, container: Any, value: Any) -> Any:
    if isinstance(container, Choice):
        return machine.each_way(container, lambda each: contains(machine, each, value))
    if isinstance(value, Choice) and not value.is_number:
        return machine.each_way(value, lambda each: contains(machine, container, each))
    if method := machine.method(container, "__contains__"):
        return operators.truth(machine, machine.call(method, value))
    if isinstance(container, Unknown):
        return derived(container)
    if isinstance(container, str) and isinstance(value, str):
        return value in container
    cells = mapping_of(machine, container)
    if cells is not None and is_key(value):
        found = is_set(machine.store.read(cells, value))
        return found if machine.store.is_whole(cells) else either(found, machine.unknown())
    if isinstance(container, Members) and machine.store.is_whole(container):
        container = tuple(container)  # repeats do no harm here
    items = None if isinstance(container, str) else sets.in_any_order(machine, container)
    if items is None or (is_open(value) and len(items) > _MAX_CHOICES):
        return machine.unknown_from(value)
    machine.spend(len(items) // 10)
    found = False
    for each in items:
        found = either(found, operators.equal(machine, value, each))
    return found
