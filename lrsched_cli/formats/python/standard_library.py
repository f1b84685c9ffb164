"""The functions of the standard library that iterate, cache, copy and import."""

import math
from dataclasses import replace
from typing import Any

from lrsched_cli.formats.python import containers, imports, operators, sequences
from lrsched_cli.formats.python.built_ins import argument
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import NATIVES, native
from lrsched_cli.formats.python.objects import Bound, Cells, Class, Function, Instance, Items, Members, Module, Stream
from lrsched_cli.formats.python.operators import arithmetic
from lrsched_cli.formats.python.terms import Unknown, is_number

_DEEPEST_COPY = 12

NATIVES.update({"sys.maxsize": 2**63 - 1, "os.sep": "/", "typing.TYPE_CHECKING": False})


native("itertools.count")(
    lambda machine, start=0, step=1: sequences.iterator(
        machine, Stream(math.inf, sequences.counting(machine, start, 0, step).item)
    )
)
native("functools.partial")(lambda machine, function, /, *args, **kwargs: Bound(function, args, kwargs))


@native(
    *(f"bisect.{name}" for name in ("insort", "insort_left", "insort_right")),
    *(f"heapq.{name}" for name in ("heappush", "heappop", "heapify", "heapreplace", "heappushpop")),
    *(f"numpy.{name}" for name in ("copyto", "put", "place", "putmask")),
)
def _change_in_place(machine: Machine, container: Any, *added: Any, **_: Any) -> Unknown:
    if isinstance(container, Items):
        containers.spoil(machine, container, *added)
    elif isinstance(container, Stream):
        containers.spoil_stream(machine, container, is_resized=not container.is_array)
    return machine.unknown_result()


@native("random.shuffle", "numpy.random.shuffle")
def _shuffle(machine: Machine, container: Any) -> None:
    if isinstance(container, Stream):
        containers.spoil_stream(machine, container)
    elif isinstance(container, Items) and operators.is_plain(tuple(container)):
        machine.spend(len(container) // 100)
        container[:] = [machine.unknown(varies=True) for _ in container]


@native("functools.lru_cache", "functools.cache")
def _cached(machine: Machine, function: Any = None, *, maxsize: Any = 128, typed: Any = False) -> Any:
    if function is None or is_number(function):
        return Bound(NATIVES["functools.cache"], (), {"maxsize": maxsize if function is None else function})
    if not isinstance(function, Function):
        return function
    size = maxsize if isinstance(maxsize, int) else math.inf
    return replace(function, cache=machine.store.new_cells(), cache_size=size)


@native("functools.cached_property")
def _cached_property(machine: Machine, function: Any) -> Any:
    return machine.call(NATIVES["builtins.property"], _cached(machine, function, maxsize=None))


@native("itertools.cycle")
def _cycle(machine: Machine, iterable: Any) -> Stream:
    stream = sequences.stream_of(machine, iterable, argument(machine))
    endless = Stream(math.inf, lambda index: stream.item(arithmetic(machine, "mod", index, stream.length)), stream.data)
    return sequences.iterator(machine, endless)


@native("itertools.islice")
def _islice(machine: Machine, iterable: Any, first: Any, stop: Any = ...) -> Any:
    stream = sequences.stream_of(machine, iterable, argument(machine))
    part = sequences.stream_item(machine, stream, slice(None, first) if stop is ... else slice(first, stop))
    return Stream(part.length, part.item, stream.data) if isinstance(part, Stream) else machine.unknown()


@native("itertools.chain")
def _chain(machine: Machine, *iterables: Any) -> Any:
    joined = machine.store.new_list()
    for each in iterables:
        containers.extend(machine, joined, each)
    return sequences.once(machine, joined) if machine.store.is_whole(joined) else joined


def _copy(machine: Machine, value: Any, depth: int, done: dict[int, Any]) -> Any:
    """What a value holds twice, its copy does too."""
    machine.spend()
    if depth == 0:
        return value
    if not isinstance(value, Cells | Items | Instance):
        return _new_copy(machine, value, depth, done)
    if id(value) not in done:
        done[id(value)] = _new_copy(machine, value, depth, done)
    return done[id(value)]


def _new_copy(machine: Machine, value: Any, depth: int, done: dict[int, Any]) -> Any:
    store = machine.store
    if isinstance(value, Instance) and id(value) in machine.watched:
        return machine.unknown()
    if isinstance(value, Instance) and value.of.is_a("DictConfig"):  # its copy is always deep
        return machine.call(machine.method(value, "copy"))
    if type(value) is tuple:
        return tuple(_copy(machine, each, depth - 1, done) for each in value)
    if isinstance(value, Cells):
        cells = store.new_cells({key: _copy(machine, store.read(value, key), depth - 1, done) for key in value})
        cells.is_shuffled = value.is_shuffled
        return cells
    if isinstance(value, Items) and store.is_whole(value):
        kind = Members if isinstance(value, Members) else Items
        return kind([_copy(machine, each, depth - 1, done) for each in value], store.new_cells())
    if isinstance(value, Instance) and not value.of.unseen_base:
        attributes, items = (_copy(machine, part, depth, done) for part in (value.attributes, value.items))
        return Instance(value.of, attributes, value.site, items)
    return machine.unknown_from(value) if isinstance(value, Unknown | Instance) else value


native("copy.copy")(lambda machine, value: _copy(machine, value, 1, {}))
native("copy.deepcopy")(lambda machine, value: _copy(machine, value, _DEEPEST_COPY, {}))


@native("dataclasses.dataclass", "pydantic.dataclasses.dataclass", "flax.struct.dataclass")
def _dataclass(machine: Machine, owner: Any = None, *, kw_only: Any = False, **_: Any) -> Any:
    if isinstance(owner, Class):
        owner.is_dataclass, owner.is_kw_only = True, kw_only is True
    return Bound(NATIVES["dataclasses.dataclass"], (), {"kw_only": kw_only}) if owner is None else owner


@native("importlib.import_module", "builtins.__import__")
def _import_module(machine: Machine, name: Any, package: Any = None) -> Any:
    if not isinstance(name, str) or machine.caller is None or not name.strip("."):
        return machine.unknown()
    return imports.module_named(machine, f"{package}{name}" if name.startswith(".") else name, machine.caller)


@native("lrsched.module_called")
def _module_called(machine: Machine, name: Any) -> Any:
    """As `sys.modules[name]`, for the project's own."""
    found = [module for module in machine.modules.values() if module.name == name and not module.is_model]
    return found[0] if len(found) == 1 else machine.unknown()


@native("lrsched.names_in")
def _names_in(machine: Machine, module: Any) -> Any:
    if not isinstance(module, Module):
        return machine.unknown()
    imports.load(machine, module)
    return tuple(sorted(name for name in module.names if isinstance(name, str)))


@native("lrsched.module_at")
def _module_at(machine: Machine, path: Any) -> Any:
    if found := imports.project_file(machine, path):
        return imports.module_at(machine, found, found.stem)
    return machine.unknown_from(path)
