"""The built-in functions that make iterators and draw from them."""

import ast
import math
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

from lrsched_cli.formats.python import callbacks, containers, failures, leaving, operators, sequences, sets
from lrsched_cli.formats.python.built_ins import argument
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import DRAWN, Cells, Instance, Items, Once, Stream
from lrsched_cli.formats.python.operators import arithmetic
from lrsched_cli.formats.python.terms import MISSING, Unknown, choice, is_open


@native("builtins.range")
def _range(machine: Machine, *args: Any) -> Any:
    if not 1 <= len(args) <= 3:
        return machine.unknown()
    start, stop, step = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
    stream = sequences.counting(machine, start, stop, step)
    stream.data, stream.is_range = sequences.batching(stop, step), True
    return stream


@native("builtins.enumerate")
def _enumerate(machine: Machine, iterable: Any, start: Any = 0) -> Any:
    return _zipped(machine, [Stream(math.inf, lambda index: arithmetic(machine, "add", index, start)), iterable], -1)


@native("builtins.zip")
def _zip(machine: Machine, *iterables: Any, strict: Any = False) -> Any:
    return _zipped(machine, list(iterables), 0)


def _zipped(machine: Machine, iterables: list[Any], first_argument: int) -> Any:
    nodes = [argument(machine, max(0, first_argument + place)) for place in range(len(iterables))]
    sources = [sequences.iterated(machine, each, node) for each, node in zip(iterables, nodes, strict=True)]
    iterators = [id(each) for each in sources if isinstance(each, Once) or getattr(each, "progress", None)]
    if len(set(iterators)) < len(iterators):  # they take turns at one
        return machine.lost("the items of one iterator, zipped with itself")
    streams = [sequences.stream_of(machine, each, node) for each, node in zip(sources, nodes, strict=True)]
    finite = [stream.length for stream in streams if stream.length != math.inf]
    length = reduce(lambda a, b: arithmetic(machine, "min", a, b), finite) if finite else math.inf
    data = next((stream.data for stream in streams if stream.data), None)
    zipped = Stream(length, lambda index: tuple(stream.item(index) for stream in streams), data)
    zipped.progress = machine.store.new_cells({DRAWN: 0})
    has_list = any(not isinstance(each, Stream) for each in sources)
    items = sequences.listed(machine, zipped) if has_list else None
    if items is None:
        return zipped
    parts = [sequences.live_items(machine, each, stream.item) for each, stream in zip(sources, streams, strict=True)]
    found = sequences.once(machine, items)
    found.item = lambda index: tuple(part(index) for part in parts)
    return found


@native("builtins.reversed")
def _reversed(machine: Machine, value: Any) -> Any:
    if not isinstance(value, Stream) and (items := sequences.listed(machine, value)) is not None:
        return sequences.once(machine, items[::-1])
    stream = sequences.stream_of(machine, value, argument(machine))
    last = arithmetic(machine, "sub", stream.length, 1)
    return Stream(stream.length, lambda index: stream.item(arithmetic(machine, "sub", last, index)))


@native("builtins.sorted")
def _sorted(machine: Machine, value: Any, *, key: Any = None, reverse: Any = False) -> Any:
    # Under a key, items that tie keep their order.
    items = sets.in_any_order(machine, value) if key is None else sequences.listed(machine, value)
    if items is not None:
        keys = [each if key is None else machine.call(key, each) for each in items]
        if key is None and not operators.is_plain(tuple(keys)):  # as for a dict's items, whose keys settle the order
            firsts = [each[0] if type(each) is tuple and each else each for each in keys]
            keys = firsts if operators.is_plain(tuple(firsts)) and len(set(firsts)) == len(firsts) else keys
        if operators.is_plain((*keys, reverse)):
            with suppress(TypeError):
                order = sorted(range(len(items)), key=keys.__getitem__, reverse=bool(reverse))
                return machine.store.new_list(items[place] for place in order)
    return machine.unknown_from(value)


@native("builtins.map")
def _map(machine: Machine, function: Any, iterable: Any) -> Any:
    items = sequences.listed(machine, iterable)
    if items is None:
        callbacks.handed_over(machine, [function], "map")
        return machine.unknown()
    return callbacks.out_of_order(machine, lambda: sequences.once(machine, [machine.call(function, x) for x in items]))


@native("builtins.filter")
def _filter(machine: Machine, function: Any, iterable: Any) -> Any:
    items = sequences.listed(machine, iterable) or []
    passes = [operators.truth(machine, each if function is None else machine.call(function, each)) for each in items]
    if sequences.listed(machine, iterable) is None or any(map(is_open, passes)):
        return machine.unknown()
    return sequences.once(machine, [each for each, is_kept in zip(items, passes, strict=True) if is_kept])


@native("builtins.iter")
def _iter(machine: Machine, value: Any) -> Any:
    failures.check_iterable(machine, value)
    stream = sequences.stream_of(machine, value, argument(machine))
    if isinstance(value, Items | tuple):
        items = None if isinstance(value, Once) else sequences.listed(machine, value)
        return value if items is None else sequences.once(machine, items)
    if stream is value and stream.progress is not None:
        return stream
    if machine.node is machine.peeked:
        return replace(stream)
    if not isinstance(value, Instance | Unknown):
        return sequences.iterator(machine, stream)
    # One object stands for each pass in turn, so that a loop that starts a pass again changes only a number.
    iterator = machine.iterators.setdefault(value, replace(stream, progress=Cells({DRAWN: 0})))
    machine.store.write(iterator.progress, DRAWN, 0)
    return iterator


@native("builtins.next")
def _next(machine: Machine, iterator: Any, default: Any = MISSING) -> Any:
    items = sequences.listed(machine, iterator) if isinstance(argument(machine), ast.GeneratorExp) else None
    if items or (items is not None and default is not MISSING):
        return items[0] if items else default
    if method := machine.method(iterator, "__next__"):
        return machine.call(method)
    item = machine.unknown_result()
    if isinstance(iterator, Once):
        sequences.use_up(machine, iterator)
        iterator = Stream(len(iterator), lambda _: item, progress=iterator.state)
    if not isinstance(iterator, Stream):
        return item
    machine.drawn += [iterator.data] if iterator.data else []
    if iterator.progress is None:
        # Nothing counts what is drawn from it, so its later items are not known.
        containers.spoil_stream(machine, iterator, is_resized=iterator.data is None and iterator.length != math.inf)
        return item
    drawn = machine.store.read(iterator.progress, DRAWN)
    is_over = arithmetic(machine, "ge", drawn, iterator.length)
    if default is MISSING and any(handler.catches("StopIteration") for handler in machine.handlers):
        machine.branch(is_over, lambda: leaving.leave_program(machine, "StopIteration"), lambda: None)
        machine.has_left = False
    machine.store.write(iterator.progress, DRAWN, arithmetic(machine, "add", drawn, 1))
    item.is_object = True
    return item if default is MISSING else choice(is_over, default, item)
