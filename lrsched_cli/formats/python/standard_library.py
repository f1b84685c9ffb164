"""The functions of the standard library, numpy and tqdm that schedules are computed with."""

import math
import os
import re
from dataclasses import replace
from functools import partial, reduce
from pathlib import PurePath
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.mappings import parse_mapping
from lrsched_cli.formats.python import containers, imports, operators, resuming, sequences
from lrsched_cli.formats.python.built_ins import argument
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import NATIVES, native
from lrsched_cli.formats.python.objects import Bound, Cells, Class, Function, Instance, Items, Module, Native, Stream
from lrsched_cli.formats.python.operators import arithmetic
from lrsched_cli.formats.python.terms import RANDOM, Choice, Unknown, choice, derived, is_number, is_open

_CHECKPOINT_NAME = re.compile(r"ckpt|checkpoint|resume|\.(pth?|safetensors)$", re.IGNORECASE)
_DEEPEST_COPY = 12
_LONGEST_SETTINGS = 100_000  # characters; a longer file holds data
_NUMPY_NAMES = {"acos": "arccos", "atan": "arctan"}

NATIVES.update(
    {f"{library}.{name}": getattr(math, name) for library in ("math", "numpy") for name in ("pi", "e", "inf")}
)
NATIVES.update({"numpy.Inf": math.inf, "sys.maxsize": 2**63 - 1, "os.sep": "/", "typing.TYPE_CHECKING": False})


def _elementwise(op: str, machine: Machine, value: Any) -> Any:
    return arithmetic(machine, op, _array(machine, value) if isinstance(value, Items | tuple) else value)


for _op in (
    "floor",
    "ceil",
    "sqrt",
    "exp",
    "log2",
    "log10",
    "log1p",
    "cos",
    "sin",
    "tan",
    "tanh",
    "acos",
    "atan",
    "trunc",
):
    native(f"math.{_op}", f"numpy.{_NUMPY_NAMES.get(_op, _op)}")(
        lambda machine, value, _op=_op: _elementwise(_op, machine, value)
    )


@native("math.log", "numpy.log")
def _log(machine: Machine, value: Any, base: Any = None) -> Any:
    natural = arithmetic(machine, "log", value)
    return natural if base is None else arithmetic(machine, "truediv", natural, arithmetic(machine, "log", base))


@native("numpy.clip")
def _clip(machine: Machine, value: Any, low: Any, high: Any) -> Any:
    value = value if low is None else arithmetic(machine, "max", value, low)
    return value if high is None else arithmetic(machine, "min", value, high)


# A run that goes as planned has no NaN.
native("math.isnan", "math.isinf", "numpy.isnan", "numpy.isinf")(
    lambda machine, value: False if is_open(value) else machine.unknown()
)
native("math.isfinite", "numpy.isfinite")(lambda machine, value: True if is_open(value) else machine.unknown())


@native("numpy.array", "numpy.asarray")
def _array(machine: Machine, value: Any, dtype: Any = None) -> Any:
    if not is_number(value) and not isinstance(value, Unknown):
        stream = sequences.stream_of(machine, value, argument(machine))
        value = Stream(stream.length, stream.item, is_array=True)
    is_whole = isinstance(dtype, Native) and dtype.type is int
    return _truncated(machine, value) if is_whole else value


def _truncated(machine: Machine, value: Any) -> Any:
    """Each number without its fraction. An array's rows and an unknown stay as they are."""
    if isinstance(value, Stream):
        return replace(value, item=lambda index: _truncated(machine, value.item(index)))
    return arithmetic(machine, "trunc", value) if is_number(value) else value


@native("numpy.arange")
def _arange(machine: Machine, first: Any, second: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, first) if second is None else (first, second)
    return _array(machine, sequences.counting(machine, start, stop, step))


@native("torch.randperm", "numpy.random.permutation")
def _permutation(machine: Machine, of: Any, **_: Any) -> Any:
    return sequences.sized(machine, of if is_number(of) else sequences.length(machine, of, argument(machine)))


@native("torch.randn", "torch.rand", "numpy.random.randn", "numpy.random.rand")
def _random_array(machine: Machine, *shape: Any, **_: Any) -> Any:
    first = shape[0][0] if shape and type(shape[0]) is tuple and shape[0] else next(iter(shape), None)
    drawn = sequences.sized(machine, first) if shape else machine.unknown(varies=machine.store.loop is not None)
    drawn.tag = RANDOM if first in (None, 1, ()) else ""
    return drawn


@native("numpy.linspace")
def _linspace(machine: Machine, start: Any, stop: Any, num: Any = 50) -> Any:
    gaps = arithmetic(machine, "max", 1, arithmetic(machine, "sub", num, 1))
    step = arithmetic(machine, "truediv", arithmetic(machine, "sub", stop, start), gaps)
    return Stream(
        num, lambda index: arithmetic(machine, "add", start, arithmetic(machine, "mul", index, step)), is_array=True
    )


@native("numpy.concatenate")
def _concatenate(machine: Machine, parts: Any) -> Any:
    def joined(a: Stream, b: Stream) -> Stream:
        def item(index: Any) -> Any:
            later = arithmetic(machine, "sub", index, a.length)
            return machine.branch(
                arithmetic(machine, "lt", index, a.length), lambda: a.item(index), lambda: b.item(later)
            )

        return Stream(arithmetic(machine, "add", a.length, b.length), item, is_array=True)

    items = sequences.listed(machine, parts)
    if not items or not all(isinstance(each, Stream | Items | tuple) for each in items):
        return machine.unknown(varies=machine.store.loop is not None)
    return reduce(joined, (sequences.stream_of(machine, each, None) for each in items))


@native("numpy.interp")
def _interp(machine: Machine, x: Any, xs: Any, ys: Any) -> Any:
    places, values = sequences.listed(machine, xs), sequences.listed(machine, ys)
    if not places or not values or len(places) != len(values):
        return machine.unknown()
    do, found = partial(arithmetic, machine), values[-1]
    for left, right, low, high in reversed(list(zip(places, places[1:], values, values[1:], strict=False))):
        line = do(
            "add", do("mul", do("truediv", do("sub", high, low), do("sub", right, left)), do("sub", x, left)), low
        )
        found = choice(do("lt", x, right), line, found)
    return choice(do("le", x, places[0]), values[0], found)


def _passed(op: str, machine: Machine, milestones: Any, value: Any) -> Any:
    items = sequences.listed(machine, milestones)
    counts = (arithmetic(machine, op, each, value) for each in items or ())
    return machine.unknown() if items is None else reduce(lambda a, b: arithmetic(machine, "add", a, b), counts, 0)


native("bisect.bisect", "bisect.bisect_right")(
    lambda machine, milestones, value: _passed("le", machine, milestones, value)
)
native("bisect.bisect_left")(lambda machine, milestones, value: _passed("lt", machine, milestones, value))
native("itertools.count")(
    lambda machine, start=0, step=1: Stream(math.inf, sequences.counting(machine, start, 0, step).item)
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
    return machine.unknown(varies=machine.store.loop is not None)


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
    return Stream(math.inf, lambda index: stream.item(arithmetic(machine, "mod", index, stream.length)), stream.data)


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
    return joined


@native("copy.copy")
def _copy(machine: Machine, value: Any, depth: int = 1) -> Any:
    machine.spend()
    if depth == 0:
        return value
    if isinstance(value, Instance) and id(value) in machine.watched:
        return machine.unknown()
    if isinstance(value, Instance) and value.of.is_a("DictConfig"):  # its copy is always deep
        return machine.call(machine.method(value, "copy"))
    if isinstance(value, Cells):
        return machine.store.new_cells(
            {key: _copy(machine, machine.store.read(value, key), depth - 1) for key in value}
        )
    if isinstance(value, Items) and machine.store.is_whole(value):
        return machine.store.new_list(_copy(machine, each, depth - 1) for each in value)
    if isinstance(value, Instance) and not value.of.unseen_base:
        return Instance(
            value.of, _copy(machine, value.attributes, depth), value.site, _copy(machine, value.items, depth)
        )
    return derived(value) if isinstance(value, Unknown) else machine.unknown() if isinstance(value, Instance) else value


native("copy.deepcopy")(lambda machine, value: _copy(machine, value, _DEEPEST_COPY))


@native(
    "dataclasses.dataclass",
    "pydantic.dataclasses.dataclass",
    "flax.struct.dataclass",
)
def _dataclass(machine: Machine, owner: Any = None, **_: Any) -> Any:
    if isinstance(owner, Class):
        owner.is_dataclass = True
    return NATIVES["dataclasses.dataclass"] if owner is None else owner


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


native("lrsched.is_class")(lambda machine, value: isinstance(value, Class))


@native("lrsched.module_at")
def _module_at(machine: Machine, path: Any) -> Any:
    if found := imports.project_file(machine, path):
        return imports.module_at(machine, found, found.stem)
    return derived(path) if isinstance(path, Unknown) else machine.unknown()


def _on_paths(function: Any) -> Any:
    def run(machine: Machine, *args: Any) -> Any:
        if unknowns := [arg for arg in args if isinstance(arg, Unknown)]:
            return derived(*unknowns)
        if not all(isinstance(arg, str | PurePath) for arg in args):
            return machine.unknown()
        try:
            return operators.bounded(machine, function(*args))
        except (TypeError, ValueError):
            return machine.unknown()

    return run


for _name in ("join", "dirname", "basename", "normpath", "splitext", "split"):
    native(f"os.path.{_name}")(_on_paths(getattr(os.path, _name)))
for _name in ("joinpath", "with_name", "with_suffix", "as_posix"):
    native(f"pathlib.Path.{_name}")(_on_paths(getattr(PurePath, _name)))
# A relative path stays one, since it is not known where the run is started.
native("os.path.abspath", "os.path.realpath", "os.path.expanduser")(_on_paths(os.path.normpath))
native("pathlib.Path", "pathlib.Path.resolve", "pathlib.Path.absolute", "pathlib.Path.expanduser", kind=PurePath)(
    _on_paths(PurePath)
)
native("os.path.relpath")(
    lambda machine, path, start=".": _on_paths(os.path.normpath)(machine, path if str(start) == "." else None)
)
native("os.path.isabs", "pathlib.Path.is_absolute")(_on_paths(os.path.isabs))
native("os.getcwd")(lambda machine: ".")
native("pathlib.Path.cwd")(lambda machine: PurePath())


@native("os.path.exists", "os.path.isfile", "pathlib.Path.exists", "pathlib.Path.is_file")
def _exists(machine: Machine, path: Any) -> Any:
    """Code and settings are there if they are found. Data and checkpoints may be there when the run starts."""
    found = imports.project_file(machine, path)
    if found and found.suffix in (".py", ".yaml", ".yml", ".json", ".toml"):
        return True
    unknown = machine.unknown(varies=machine.store.loop is not None)
    unknown.tag = resuming.FILE_TEST
    if _CHECKPOINT_NAME.search(f"{unknown.text} {path if operators.is_plain(path) else ''}"):
        machine.restoring[unknown] = True, machine.site
    return unknown


@native("sys.path.append", "sys.path.insert")
def _add_to_path(machine: Machine, *args: Any) -> None:
    if args and isinstance(args[-1], str | PurePath) and "\0" not in str(args[-1]):
        machine.search_path += [folder / args[-1] for folder in machine.working_folders]


@native("pathlib.Path.read_text", "lrsched.read_text")
def _read_text(machine: Machine, path: Any, *_: Any, **__: Any) -> Any:
    found = imports.project_file(machine, path)
    text = imports.text_of_file(machine, found) if found else None
    if text is not None:
        return text
    return (
        derived(path)
        if isinstance(path, Unknown)
        else machine.unknown(f"the file {path}" if operators.is_plain(path) else None)
    )


@native("lrsched.parse_settings")
def _parse_settings(machine: Machine, text: Any, syntax: str) -> Any:
    """A mapping from YAML, JSON or TOML."""
    if isinstance(text, Choice):
        return machine.each_way(text, lambda each: _parse_settings(machine, each, syntax))
    if not isinstance(text, str) or len(text) > _LONGEST_SETTINGS:
        return derived(text) if isinstance(text, Unknown) else machine.unknown()
    try:
        return containers.from_plain(machine, parse_mapping(text, syntax, ""))
    except LrschedError:
        return machine.unknown()
