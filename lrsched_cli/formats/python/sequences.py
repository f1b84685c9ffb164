"""Lengths, and what iterating over a value gives."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import containers, operators, sets, unseen
from lrsched_cli.formats.python.objects import (
    DRAWN,
    REST,
    Cells,
    Data,
    Instance,
    Items,
    Members,
    Once,
    Stream,
    View,
    memory_of,
)
from lrsched_cli.formats.python.store import if_set, may_be_missing
from lrsched_cli.formats.python.terms import (
    LOST,
    MISSING,
    Choice,
    Fact,
    Term,
    Unknown,
    choice,
    derived,
    is_number,
    same,
    sides,
    text_of,
)

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

MAX_LISTED = 500  # a longer stream stays one
_MOST_SIDES = 16  # of a choice between iterables
_SIZE = ("size",)  # in the memory of an unknown whose length is known
_ROWS = ("rows",)  # in that of a batch
LENGTH = ("len",)


def listed(machine: Machine, value: Any) -> list[Any] | None:
    """The items of an iterable, if they are few and all seen."""
    store = machine.store
    value = iterated(machine, value, None)
    value = value.items if isinstance(value, Instance) else value
    machine.spend(len(value) // 10 if isinstance(value, Cells | Items | str | tuple) else 0)
    if isinstance(value, Cells):
        is_sure = store.is_whole(value) and not any(may_be_missing(store.read(value, key)) for key in value)
        return sets.in_order_of(machine, value, list(value)) if is_sure else None
    if isinstance(value, Members):
        members = sets.distinct(machine, value)
        if members is None:
            unseen.escape(machine, value, "is put in a set that cannot be followed")
        return None if members is None else sets.shuffled(machine, members)
    if isinstance(value, Once) and not store.is_whole(value):
        unseen.escape(machine, value, "is in an iterator that is used twice")
    if isinstance(value, Items):
        return list(map(store.narrowed, value)) if store.is_whole(value) else None
    if isinstance(value, Stream):
        is_short = isinstance(value.length, int) and value.length <= MAX_LISTED and value.data is None
        return [value.item(index) for index in range(value.length)] if is_short else None
    return list(value) if isinstance(value, str) or type(value) is tuple else None


def once(machine: Machine, items: Any) -> Once:
    return Once(items, machine.store.new_cells({DRAWN: 0}))


def iterator(machine: Machine, stream: Stream) -> Stream:
    """A stream that is gone through only once."""
    return replace(stream, progress=machine.store.new_cells({DRAWN: 0}))


def live_items(machine: Machine, source: Any, earlier: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A loop's items by index. Its body may change those of a list that are still to come."""
    if type(source) is Items:
        return partial(containers.item, machine, source)
    return (source.item if isinstance(source, Once) else None) or earlier


def use_up(machine: Machine, value: Any) -> None:
    """Note that items were taken from a value, which matters if it is an iterator."""
    if isinstance(value, Once) and machine.store.is_whole(value):
        machine.store.write(value.state, REST, machine.lost("what is left of an iterator"))
    elif isinstance(value, Stream) and value.progress is not None and value.data is None:
        machine.store.write(value.progress, DRAWN, machine.lost("what is left of an iterator"))


def remaining(machine: Machine, stream: Stream) -> Stream:
    """An iterator goes on from where it was left."""
    drawn = 0 if stream.progress is None else machine.store.read(stream.progress, DRAWN)
    if same(drawn, 0):
        return stream
    rest: Stream = stream_item(machine, stream, slice(drawn, None))
    return replace(rest, data=stream.data, length=math.inf if stream.length == math.inf else rest.length)


def length(machine: Machine, value: Any, node: ast.AST | None) -> Any:
    """As `len`. One that cannot be worked out is a fact that the user may supply, by the name that `node` gives it."""
    if isinstance(value, Choice):
        return machine.each_way(value, lambda each: length(machine, each, node))
    if isinstance(value, Stream):
        return value.length
    if isinstance(value, Instance) and (value.items is None or machine.method(value, "__len__")):
        return _of_instance(machine, value, node)
    if not isinstance(value, Unknown) and (items := sets.in_any_order(machine, value)) is not None:
        return len(items)
    if is_list := isinstance(value, Items):
        value = if_set(machine.store.read(value.state, REST))
    if not isinstance(value, Unknown):
        return machine.unknown_result()
    if value.memory and _SIZE in value.memory:
        return value.memory[_SIZE]
    if value.varies and machine.store.loop and not value.is_object:
        return replace(derived(value), tag=LOST) if is_list else derived(value)
    memory = memory_of(value)
    memory[LENGTH] = _named(machine, memory.get(LENGTH), machine.unknown(), node)
    return memory[LENGTH]


def sized(machine: Machine, size: Any) -> Unknown:
    """An array of which only the length is known."""
    array = machine.unknown_result()
    array.package, array.is_object = "numpy", True
    array.memory = Cells({_SIZE: size} if is_number(size) else ())
    return array


def batch_of(machine: Machine, data: Data | None, index: Any) -> Unknown:
    """A batch of one pass. It is an array, or holds arrays, and the last has what is left of a worker's share."""
    do = partial(operators.arithmetic, machine)
    rows = None
    if data:
        share = data.examples if same(data.workers, 1) else do("ceil", do("truediv", data.examples, data.workers))
        rows = do("min", data.batch_size, do("sub", share, do("mul", index, data.batch_size)))
    batch = machine.unknown("a batch", varies=True)
    batch.memory = Cells({_ROWS: rows if is_number(rows) else Unknown("a batch's size", machine.site, True, tag=LOST)})
    return batch


def pass_on_rows(batch: Unknown, part: Unknown) -> None:
    if batch.memory and _ROWS in batch.memory and part.memory is None:
        part.memory = Cells({_SIZE: batch.memory[_ROWS]})


def first_dimension(machine: Machine, array: Any, node: ast.AST | None) -> Any:
    """As `array.shape[0]`."""
    is_batch = isinstance(array, Unknown) and array.memory and _ROWS in array.memory
    return array.memory[_ROWS] if is_batch else length(machine, array, node)


def _of_instance(machine: Machine, value: Instance, node: ast.AST | None) -> Any:
    found = None
    if value.length is None:
        method = machine.method(value, "__len__")
        found = machine.call(method) if method else machine.unknown()
        if isinstance(found, int):
            return found
    value.length = _named(machine, value.length, found if is_number(found) else machine.unknown(), node)
    return value.length


def _named(machine: Machine, fact: Fact | None, otherwise: Any, node: ast.AST | None) -> Fact:
    name = f"len({text_of(node)})" if node else ""
    fact = fact or machine.fact(otherwise, name)
    if name not in fact.names:
        fact.names.append(name)
    return fact


def iterated(machine: Machine, value: Any, node: ast.AST | None) -> Any:
    """What an object's own `__iter__` gives; any other value as it is."""
    value = machine.store.narrowed(value)
    if isinstance(value, View):
        return value.renewed()
    method, earlier = machine.method(value, "__iter__"), machine.last_data
    if method is None or (iterator := machine.call(method)) is value:
        return value
    if isinstance(iterator, Unknown) and machine.last_data is not earlier and machine.method(value, "__len__"):
        # A loader whose batches pass through unseen code, such as a prefetcher. Its class says how many there are.
        count = length(machine, value, node)
        iterator = Stream(count, lambda _: machine.unknown("a batch", varies=True), machine.last_data)
    if isinstance(iterator, Stream) and isinstance(iterator.length, Fact):
        _named(machine, iterator.length, None, node)
    return iterated(machine, iterator, node)


def stream_of(machine: Machine, value: Any, node: ast.AST | None) -> Stream:
    """Any iterable as a stream."""
    value = iterated(machine, value, node)
    if isinstance(value, Stream):
        return value
    if isinstance(value, Choice) and len(sides(value)) > _MOST_SIDES:
        unseen.escape(machine, value, "is put in a list that cannot be followed")
        value = machine.unknown(node)
    if isinstance(value, Choice):
        machine.spend()
        yes, no = (stream_of(machine, each, node) for each in value.args[1:])
        condition = value.args[0]
        return Stream(
            choice(condition, yes.length, no.length),
            lambda index: machine.branch(condition, lambda: yes.item(index), lambda: no.item(index)),
            yes.data or no.data,
        )
    if (items := listed(machine, value)) is not None:
        return Stream(len(items), lambda index: containers.item(machine, tuple(items), index))
    label = f"an item of {text_of(node)}" if node else "an item"
    return Stream(length(machine, value, node), lambda _: machine.unknown(label, varies=True))


def stream_item(machine: Machine, stream: Stream, key: Any) -> Any:
    if isinstance(key, int) and key < 0:
        return stream.item(operators.arithmetic(machine, "add", stream.length, key))
    if is_number(key):
        return stream.item(key)
    if isinstance(key, slice) and _is_forward(key):
        start = key.start or 0
        stop = stream.length if key.stop is None else operators.arithmetic(machine, "min", key.stop, stream.length)
        count = operators.arithmetic(machine, "max", 0, operators.arithmetic(machine, "sub", stop, start))
        return Stream(
            count,
            lambda index: stream.item(operators.arithmetic(machine, "add", index, start)),
            is_array=stream.is_array,
            base=stream if stream.is_array else None,
        )
    return MISSING


def _is_forward(part: slice) -> bool:
    """Whether it takes every item between two places that are counted from the start."""
    return part.step is None and not any(isinstance(end, int) and end < 0 for end in (part.start, part.stop))


def filtered(machine: Machine, candidates: list[tuple[Any, Any]]) -> Stream:
    """A list that keeps each of some values under a condition of its own."""
    counts = [0]
    for is_kept, _ in candidates:
        counts.append(operators.arithmetic(machine, "add", counts[-1], choice(is_kept, 1, 0)))

    def item(index: Any) -> Any:
        found: Any = machine.unknown()
        for (_, value), count in reversed(list(zip(candidates, counts[1:], strict=True))):
            found = choice(operators.arithmetic(machine, "lt", index, count), value, found)
        return found

    return Stream(counts[-1], item, candidates=candidates)


def counting(machine: Machine, start: Any, stop: Any, step: Any) -> Stream:
    """As `range` and `arange`."""
    do = partial(operators.arithmetic, machine)
    distance = do("sub", stop, start) if start != 0 else stop
    count = distance if step == 1 and not isinstance(distance, float) else do("ceil", do("truediv", distance, step))
    if isinstance(count, int):
        count = max(count, 0)
    elif isinstance(count, Term) and count.loop:
        count = do("max", count, 0)

    def item(index: Any) -> Any:
        moved = index if step == 1 else do("mul", index, step)
        return moved if start == 0 else do("add", start, moved)

    return Stream(count, item)


def batching(stop: Any, step: Any) -> Data | None:
    """The data that a range cuts into batches, as in range(0, len(x), batch_size) and range(len(x) // batch_size)."""
    if isinstance(stop, Fact):
        return Data(stop, step, 1) if step != 1 else None
    while isinstance(stop, Term) and stop.op in ("trunc", "ceil", "floor"):
        stop = stop.args[0]
    is_quotient = isinstance(stop, Term) and stop.op in ("floordiv", "truediv") and isinstance(stop.args[0], Fact)
    return Data(stop.args[0], stop.args[1], 1) if is_quotient and step == 1 else None
