"""Sets. Python's order for one hangs on hashes and on its history, so that order is never known here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import containers, operators, sequences, unseen
from lrsched_cli.formats.python.objects import Cells, Members, Stream
from lrsched_cli.formats.python.terms import Choice, Unknown, choice, derived, is_open

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_MOST_COMPARED = 32  # members that are compared in pairs, or that an item may be any of


def new_set(machine: Machine, values: Iterable[Any]) -> Members:
    return Members(values, machine.store.new_cells())


def set_of(machine: Machine, iterable: Any) -> Any:
    if isinstance(iterable, Unknown):
        return derived(iterable)  # it may be shorter
    values = in_any_order(machine, iterable)
    return machine.unknown_result() if values is None else new_set(machine, values)


def distinct(machine: Machine, members: Members) -> list[Any] | None:
    """None if it is not known which of them are equal."""
    if not machine.store.is_whole(members):
        return None
    machine.spend(len(members) // 10)
    values = list(map(machine.store.narrowed, members))
    if operators.is_plain(tuple(values)):
        return list(dict.fromkeys(values))
    if len(values) > _MOST_COMPARED or any(isinstance(each, Stream) for each in values):
        return None
    kept: list[Any] = []
    for value in values:
        is_repeat = containers.contains(machine, tuple(kept), value)
        if is_open(is_repeat):
            return None
        kept += [] if is_repeat else [value]
    return kept


def shuffled(machine: Machine, values: list[Any]) -> list[Any]:
    """The values in an order that is not known: each item may be any of them."""
    if len(values) < 2:
        return values
    machine.spend(len(values))
    if len(values) > _MOST_COMPARED:
        unseen.escape(machine, tuple(values), "is put in a list that cannot be followed")
    items = [_any_of(machine, values) for _ in values]
    machine.shuffles.update({item: (items, values) for item in items if is_open(item)})
    return list(items)


def in_order_of(machine: Machine, cells: Cells, values: list[Any]) -> list[Any]:
    """A dict's keys, values or items, in an order that is known unless a set gave it."""
    return shuffled(machine, values) if cells.is_shuffled else values


def _any_of(machine: Machine, values: list[Any]) -> Any:
    if len(values) > _MOST_COMPARED:
        return machine.lost("the order of a set")
    found = values[0]
    for value in values[1:]:
        found = choice(machine.lost("the order of a set"), value, found)
    return found


def unshuffled(machine: Machine, items: list[Any]) -> list[Any]:
    """The values behind all the items of one shuffle; any other items as they are."""
    if items and isinstance(items[0], Choice | Unknown) and items[0] in machine.shuffles:
        drawn, values = machine.shuffles[items[0]]
        if sorted(map(id, drawn)) == sorted(map(id, items)):
            return list(values)
    return items


def in_any_order(machine: Machine, iterable: Any) -> list[Any] | None:
    """As `sequences.listed`, for a use in which the order does not matter."""
    if isinstance(iterable, Members):
        return distinct(machine, iterable)
    items = sequences.listed(machine, iterable)
    return None if items is None else unshuffled(machine, items)


def discard(machine: Machine, members: Members, value: Any) -> None:
    is_sure = machine.store.is_whole(members) and machine.store.is_plain(members.state)
    if is_sure and operators.is_plain((value, *members)):
        members[:] = [each for each in members if each != value]
    else:
        containers.spoil(machine, members)


def equal(machine: Machine, left: Members, right: Members) -> Any:
    ours, theirs = distinct(machine, left), distinct(machine, right)
    if ours is None or theirs is None or not operators.is_plain((*ours, *theirs)):
        return machine.unknown()
    return set(ours) == set(theirs)
