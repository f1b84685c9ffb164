"""Python's built-in classes, and its functions of numbers."""

import ast
from dataclasses import replace
from functools import reduce
from typing import Any

from lrsched_cli.formats.python import containers, failures, leaving, operators, sequences, sets
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Cells, Items, Members, Stream
from lrsched_cli.formats.python.operators import arithmetic
from lrsched_cli.formats.python.terms import (
    MISSING,
    Choice,
    Term,
    Unknown,
    both,
    choice,
    derived,
    either,
    is_open,
    negated,
)

_LONGEST_NUMBER = 100


def argument(machine: Machine, place: int = 0) -> ast.AST | None:
    """An argument of the call being made, as the user wrote it."""
    node = machine.node
    return node.args[place] if isinstance(node, ast.Call) and len(node.args) > place else None


@native("builtins.len")
def _len(machine: Machine, value: Any) -> Any:
    failures.check_iterable(machine, value)
    is_users = machine.caller is not None and not machine.caller.module.is_model
    return sequences.length(machine, value, argument(machine) if is_users else None)


def _converted(machine: Machine, value: Any, kind: type) -> Any:
    value = operators.as_number(machine, value)
    if isinstance(value, Choice) and not value.is_number:
        return machine.each_way(value, lambda each: _converted(machine, each, kind))
    if isinstance(value, Term):
        return arithmetic(machine, "trunc", value) if kind is int else operators.as_float(machine, value)
    if isinstance(value, Unknown):
        return derived(value)
    try:
        return kind(value) if isinstance(value, int | float) or len(value) < _LONGEST_NUMBER else machine.unknown()
    except (TypeError, ValueError, OverflowError):
        failures.check_conversion(machine, value)
        if isinstance(value, str) and machine.handlers:
            leaving.leave_program(machine, "ValueError")
        return machine.unknown()


@native("builtins.int", "numpy.int32", "numpy.int64", kind=int)
def _int(machine: Machine, value: Any = 0) -> Any:
    return _converted(machine, value, int)


@native("builtins.float", "numpy.float64", kind=float)
def _float(machine: Machine, value: Any = 0) -> Any:
    return _converted(machine, value, float)


@native("builtins.bool", kind=bool)
def _bool(machine: Machine, value: Any = False) -> Any:
    truth = operators.truth(machine, value)
    return negated(negated(truth)) if isinstance(truth, Term) else truth


@native("builtins.str", "os.fspath", kind=str)
def _str(machine: Machine, value: Any = "") -> Any:
    return machine.each_way(value, lambda each: operators.formatted(machine, each if is_open(each) else _text(each)))


def _text(value: Any) -> Any:
    return str(value) if operators.is_plain(value) else value


@native("builtins.list", kind=Items)
def _list(machine: Machine, value: Any = ()) -> Any:
    def convert(each: Any) -> Any:
        if (items := sequences.listed(machine, each)) is not None:
            return machine.store.new_list(items)
        if isinstance(each, Stream):
            return replace(each, is_array=False, is_range=False, progress=None, base=None)
        if isinstance(each, Items) and each.maybe and all(isinstance(item, Cells) for item in each.maybe):
            copy = machine.store.new_list(each)
            containers.spoil(machine, copy)
            copy.maybe = list(each.maybe)
            return copy
        return each if isinstance(each, Unknown) else machine.unknown()

    return machine.each_way(value, convert)


@native("builtins.set", "builtins.frozenset", kind=Members)
def _set(machine: Machine, value: Any = ()) -> Any:
    return machine.each_way(value, lambda each: sets.set_of(machine, each))


native("lrsched.in_any_order")(
    lambda machine, value: (
        value if (items := sets.in_any_order(machine, value)) is None else machine.store.new_list(items)
    )
)


@native("builtins.tuple", kind=tuple)
def _tuple(machine: Machine, value: Any = ()) -> Any:
    items = sequences.listed(machine, value)
    return _list(machine, value) if items is None else tuple(items)


@native("builtins.dict", "collections.OrderedDict", kind=dict)
def _dict(machine: Machine, /, *args: Any, **kwargs: Any) -> Cells:
    cells = machine.store.new_cells()
    for more in (*args, machine.store.new_cells(kwargs)):
        containers.update(machine, cells, more)
    return cells


def _folded(machine: Machine, op: str, args: tuple[Any, ...], start: Any = MISSING) -> Any:
    values = sets.in_any_order(machine, args[0]) if len(args) == 1 else list(args)
    if values is None and isinstance(args[0], Stream) and args[0].candidates and start is not MISSING:
        values = [choice(is_kept, each, int(op == "mul")) for is_kept, each in args[0].candidates]
    failures.check_count(machine, is_right=values != [] or start is not MISSING)
    if values is None or (not values and start is MISSING):
        return derived(args[0]) if args and isinstance(args[0], Unknown) else machine.unknown_result()
    return reduce(lambda a, b: arithmetic(machine, op, a, b), values if start is MISSING else [start, *values])


native("builtins.min", "numpy.min", "numpy.minimum")(lambda machine, *args: _folded(machine, "min", args))
native("builtins.max", "numpy.max", "numpy.maximum")(lambda machine, *args: _folded(machine, "max", args))
native("builtins.sum", "numpy.sum")(lambda machine, values, start=0: _folded(machine, "add", (values,), start))
native("math.prod", "numpy.prod")(lambda machine, values: _folded(machine, "mul", (values,), 1))
native("builtins.abs", "numpy.abs")(lambda machine, value: arithmetic(machine, "abs", value))
native("math.fabs")(lambda machine, value: arithmetic(machine, "abs", _float(machine, value)))
native("builtins.pow", "numpy.power")(lambda machine, base, power: arithmetic(machine, "pow", base, power))
native("math.pow")(lambda machine, base, power: arithmetic(machine, "pow", _float(machine, base), power))
native("builtins.round")(lambda machine, *args: arithmetic(machine, "round", *args))
native("builtins.divmod")(
    lambda machine, a, b: (arithmetic(machine, "floordiv", a, b), arithmetic(machine, "mod", a, b))
)
native("builtins.print")(lambda machine, /, *args, **kwargs: None)
native("builtins.object", kind=object)(lambda machine: machine.store.new_cells())
native("builtins.exit", "builtins.quit", "sys.exit", "os._exit")(
    lambda machine, *args: leaving.leave_program(machine, "SystemExit")
)


def _all_or_any(machine: Machine, values: Any, join: Any, start: bool) -> Any:
    items = sets.in_any_order(machine, values)
    if items is None:
        return machine.unknown_result()
    return reduce(join, (operators.truth(machine, each) for each in items), start)


native("builtins.all")(lambda machine, values: _all_or_any(machine, values, both, True))
native("builtins.any")(lambda machine, values: _all_or_any(machine, values, either, False))
