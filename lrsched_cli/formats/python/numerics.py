"""The functions of `math`, `bisect` and numpy that schedules are computed with."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from lrsched_cli.formats.python import sequences
from lrsched_cli.formats.python.built_ins import argument
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import NATIVES, native
from lrsched_cli.formats.python.objects import Items, Native, Stream
from lrsched_cli.formats.python.operators import arithmetic, as_float, is_boolean
from lrsched_cli.formats.python.terms import MATH_FUNCTIONS, RANDOM, Unknown, choice, is_number, is_open, same

_WHOLE_TYPE = re.compile(r"u?(int(\d*|_|p|c)|long|short)|[<=]?[iu][1248]")

for _name in ("pi", "e", "inf"):
    NATIVES[f"math.{_name}"] = NATIVES[f"numpy.{_name}"] = getattr(math, _name)
NATIVES["numpy.Inf"] = math.inf


def _elementwise(op: str) -> Callable[[Machine, Any], Any]:
    def apply(machine: Machine, value: Any) -> Any:
        return arithmetic(machine, op, _array(machine, value) if isinstance(value, Items | tuple) else value)

    return apply


def _rounding(op: str) -> Callable[[Machine, Any], Any]:
    return lambda machine, value: _typed_as(machine, value, partial(arithmetic, machine, op))


def _typed_as(machine: Machine, value: Any, rounded: Callable[[Any], Any]) -> Any:
    """numpy rounds a float to a float, and an integer to an integer."""
    if isinstance(value, Items | tuple | Stream):
        array = _array(machine, value)
        return replace(array, item=lambda index: _typed_as(machine, array.item(index), rounded))
    result = rounded(value)
    return arithmetic(machine, "round", result) if isinstance(value, int) else as_float(machine, result)


for _op, _numpy_name in MATH_FUNCTIONS.items():
    if _op in ("floor", "ceil", "trunc"):
        native(f"math.{_op}")(_elementwise(_op))
        native(f"numpy.{_op}")(_rounding(_op))
    elif _op != "log":  # which may have a base
        native(f"math.{_op}", f"numpy.{_numpy_name}")(_elementwise(_op))


@native("math.log", "numpy.log")
def _log(machine: Machine, value: Any, base: Any = None) -> Any:
    natural = arithmetic(machine, "log", value)
    return natural if base is None else arithmetic(machine, "truediv", natural, arithmetic(machine, "log", base))


@native("numpy.clip")
def _clip(machine: Machine, value: Any, low: Any, high: Any) -> Any:
    value = value if low is None else arithmetic(machine, "max", value, low)
    return value if high is None else arithmetic(machine, "min", value, high)


# A run that goes as planned has no NaN.
def _test(name: str, if_planned: bool) -> Callable[[Machine, Any], Any]:
    def test(machine: Machine, value: Any) -> Any:
        if isinstance(value, int | float):
            return getattr(math, name)(value)
        return if_planned if is_open(value) else machine.unknown()

    return lambda machine, value: machine.each_way(value, lambda each: test(machine, each))


for _name in ("isnan", "isinf", "isfinite"):
    native(f"math.{_name}", f"numpy.{_name}")(_test(_name, _name == "isfinite"))


@native("numpy.array", "numpy.asarray")
def _array(machine: Machine, value: Any, dtype: Any = None) -> Any:
    items = list(value) if isinstance(value, Items | tuple) else []
    if not is_number(value) and not isinstance(value, Unknown):
        stream = sequences.stream_of(machine, value, argument(machine))
        value = Stream(stream.length, stream.item, is_array=True)
    if _is_whole(dtype):
        return _each(value, partial(arithmetic, machine, "trunc"))
    if _type_name(dtype) in ("bool", "bool_", "?"):
        return _each(value, lambda each: arithmetic(machine, "ne", each, 0))
    if dtype is not None or any(isinstance(each, float) for each in items):
        return _each(value, partial(as_float, machine))
    return _of_one_type(machine, value, items)


def _of_one_type(machine: Machine, array: Any, samples: list[Any]) -> Any:
    """Booleans among numbers become numbers."""
    is_mixed = len({is_boolean(each) for each in samples if is_number(each)}) > 1
    return _each(array, lambda each: arithmetic(machine, "add", each, 0)) if is_mixed else array


def _type_name(dtype: Any) -> str:
    if isinstance(dtype, Native):
        return dtype.name
    return dtype.path.rpartition(".")[2] if isinstance(dtype, Unknown) else dtype if isinstance(dtype, str) else ""


def _is_whole(dtype: Any) -> bool:
    return _WHOLE_TYPE.fullmatch(_type_name(dtype)) is not None


@native("numpy.round")
def _round(machine: Machine, value: Any, decimals: Any = 0) -> Any:
    """numpy scales first, so it may round a tie the other way than Python does."""
    if same(decimals, 0):
        return _rounding("round")(machine, value)
    do = partial(arithmetic, machine)
    scale = do("pow", 10, decimals)
    return _typed_as(machine, value, lambda each: do("truediv", do("round", do("mul", each, scale)), scale))


def _each(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert each number, in every row of an array. An unknown stays as it is."""
    if isinstance(value, Stream):
        return replace(value, item=lambda index: _each(value.item(index), convert))
    return convert(value) if is_number(value) else value


@native("numpy.arange")
def _arange(machine: Machine, first: Any, second: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, first) if second is None else (first, second)
    if _is_whole(dtype) and any(isinstance(each, float) and each % 1 for each in (start, step)):
        return machine.unknown()  # numpy cuts the step, and not each item
    has_float = any(isinstance(each, float) for each in (start, stop, step))
    kind = "float" if dtype is None and has_float else dtype
    return _array(machine, sequences.counting(machine, start, stop, step), kind)


@native("torch.randperm", "numpy.random.permutation")
def _permutation(machine: Machine, of: Any, **_: Any) -> Any:
    return sequences.sized(machine, of if is_number(of) else sequences.length(machine, of, argument(machine)))


@native("torch.randn", "torch.rand", "numpy.random.randn", "numpy.random.rand")
def _random_array(machine: Machine, *shape: Any, **_: Any) -> Any:
    first = shape[0][0] if shape and type(shape[0]) is tuple and shape[0] else next(iter(shape), None)
    drawn = sequences.sized(machine, first) if shape else machine.unknown_result()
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
        return machine.unknown_result()
    streams = [sequences.stream_of(machine, each, None) for each in items]
    return _of_one_type(machine, reduce(joined, streams), [each.item(0) for each in streams])


@native("numpy.interp")
def _interp(machine: Machine, x: Any, xs: Any, ys: Any) -> Any:
    places, values = sequences.listed(machine, xs), sequences.listed(machine, ys)
    if not places or not values or len(places) != len(values):
        return machine.unknown()
    do, found = partial(arithmetic, machine), values[-1]
    for left, right, low, high in reversed(list(zip(places, places[1:], values, values[1:], strict=False))):
        slope = do("truediv", do("sub", high, low), do("sub", right, left))
        line = do("add", do("mul", slope, do("sub", x, left)), low)
        found = choice(do("lt", x, right), line, found)
    return choice(do("lt", x, places[0]), values[0], found)


def _passed(op: str, machine: Machine, milestones: Any, value: Any) -> Any:
    items = sequences.listed(machine, milestones)
    counts = (arithmetic(machine, op, each, value) for each in items or ())
    return machine.unknown() if items is None else reduce(lambda a, b: arithmetic(machine, "add", a, b), counts, 0)


native("bisect.bisect", "bisect.bisect_right")(
    lambda machine, milestones, value: _passed("le", machine, milestones, value)
)
native("bisect.bisect_left")(lambda machine, milestones, value: _passed("lt", machine, milestones, value))
