"""Truth, arithmetic and comparison, for values of any kind."""

from __future__ import annotations

import ast
import operator
import re
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import containers, sequences, sets
from lrsched_cli.formats.python.objects import Cells, Instance, Items, Members, Once, Stream, View, memory_of
from lrsched_cli.formats.python.terms import (
    LARGEST,
    Choice,
    Fact,
    Term,
    Unknown,
    both,
    choice,
    computed,
    derived,
    is_number,
    is_open,
    negated,
    reachable,
    same,
    sides,
)

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

MAX_LENGTH = 100_000  # of a text or a list; a longer one is unknown
_LONGEST_SHIFT = 64  # bits
_WIDE_FORMAT = re.compile(r"\d{3}|\*")
_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
}
_BITWISE = {ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor, ast.RShift: operator.rshift}
_ORDERINGS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}


def is_plain(value: Any) -> bool:
    """Whether it is a Python value that holds nothing of the interpreter's."""
    if type(value) is tuple:
        return all(map(is_plain, value))
    return value is None or isinstance(value, int | float | str | bytes | PurePath)


def bounded(machine: Machine, value: Any) -> Any:
    """The value, or an unknown if it is too large. A tuple counts with all that it holds, as often as it does."""
    if isinstance(value, int):
        return value if abs(value) < LARGEST else machine.unknown()
    size, pending = 0, [value]
    while pending and size <= MAX_LENGTH:
        each = pending.pop()
        size += len(each) if isinstance(each, str | bytes | tuple) or (each is value and isinstance(each, list)) else 0
        pending += each if type(each) is tuple else ()
    machine.spend(min(size, MAX_LENGTH) // (10 if type(value) is tuple else 100))
    return value if size <= MAX_LENGTH else machine.unknown()


def formatted(machine: Machine, value: Any, style: Any = "") -> Any:
    if isinstance(value, Unknown):
        return derived(value)
    if is_plain(value) and isinstance(style, str) and not _WIDE_FORMAT.search(style):
        try:
            return format(value, style)
        except (ValueError, TypeError, OverflowError):
            pass
    return machine.unknown(varies=isinstance(value, Term) and value.loop is not None)


def truth(machine: Machine, value: Any) -> Any:
    """True, False, or a term or an unknown."""
    if isinstance(value, Unknown):
        return True if value.is_object else _as_condition(machine, value)
    if isinstance(value, Choice) and not value.is_number:
        return machine.each_way(value, lambda each: truth(machine, each))
    if isinstance(value, Term):
        return value if _are_conditions(value) else _as_condition(machine, value)
    if isinstance(value, Stream) and value.is_array and same(value.length, 1):
        return truth(machine, value.item(0))
    is_counted = isinstance(value, Stream) and (value.candidates or (same(value.length, 0) and not value.progress))
    if (isinstance(value, Cells | Items) and not isinstance(value, Once)) or is_counted:
        return compare(machine, ast.Gt(), sequences.length(machine, value, None), 0, None)
    if isinstance(value, Instance):
        if method := machine.method(value, "__bool__"):
            return truth(machine, machine.call(method))
        return truth(machine, value.items) if value.items is not None else _has_items(machine, value)
    return bool(value) if is_plain(value) or type(value) is tuple else True


def _as_condition(machine: Machine, value: Term | Unknown) -> Any:
    """It is kept apart from the value, since a number that is assumed not to be 0 is not thereby 1."""
    if value not in machine.truths:
        condition = derived(value) if isinstance(value, Unknown) else Term("ne", (value, 0))
        if isinstance(value, Unknown) and isinstance(condition, Unknown):
            condition.first_read = value.first_read
        machine.truths[value] = machine.truths[condition] = condition
    return machine.truths[value]


def _has_items(machine: Machine, value: Instance) -> Any:
    """An object whose length the code does not give, such as a dataset, is taken not to be empty."""
    method = None if value.of.module.is_model else machine.method(value, "__len__")
    length = machine.call(method) if method else 1
    is_given = not any(
        isinstance(each, Fact) or (isinstance(each, Unknown) and not each.varies) for each in reachable([length])
    )
    return arithmetic(machine, "gt", length, 0) if is_given else True


def as_number(machine: Machine, value: Any) -> Any:
    """What a library's variable holds now; any other value as it is."""
    method = machine.method(value, "__float__") if isinstance(value, Instance) else None
    return value if method is None else machine.call(method)


def as_float(machine: Machine, value: Any) -> Any:
    """A term has no type, so it is changed only where one would show: as a truth, or once its index is filled in."""
    if isinstance(value, Term):
        is_item = any(isinstance(each, Term) and each.op == "placeholder" for each in reachable([value]))
        return arithmetic(machine, "mul", value, 1.0) if is_item or is_boolean(value) else value
    return float(value) if isinstance(value, int) else value


def is_boolean(value: Any) -> bool:
    if isinstance(value, Choice):
        return value.is_number and all(is_boolean(each) for each in sides(value) if is_number(each))
    if isinstance(value, Term) and value.op in ("min", "max", "item"):
        return all(map(is_boolean, value.args[1] if value.op == "item" else value.args))
    return _are_conditions(value)


def _on_items(machine: Machine, op: str, items: list[Any]) -> Any:
    """Booleans in arrays stay booleans: numpy adds them as `or`, and multiplies them as `and`."""
    if op in ("add", "mul") and all(map(is_boolean, items)):
        op = "max" if op == "add" else "min"
    return arithmetic(machine, op, *items)


def arithmetic(machine: Machine, op: str, *args: Any) -> Any:
    """On numbers, or on each item of arrays."""
    machine.spend()
    args = tuple(as_number(machine, arg) for arg in args)
    arrays = [arg for arg in args if isinstance(arg, Stream) and arg.is_array]
    if arrays:

        def part(arg: Any, index: Any) -> Any:
            return arg.item(0 if same(arg.length, 1) else index) if isinstance(arg, Stream) else arg

        # An array of one item is broadcast.
        size = next((each.length for each in arrays if not same(each.length, 1)), 1)
        return Stream(size, lambda index: _on_items(machine, op, [part(arg, index) for arg in args]), is_array=True)
    for place, arg in enumerate(args):
        if isinstance(arg, Choice) and not arg.is_number:
            before, after = args[:place], args[place + 1 :]
            return machine.each_way(arg, lambda each: arithmetic(machine, op, *before, each, *after))  # noqa: B023
    return computed(op, args, machine.unknown)


def binary(machine: Machine, op: ast.operator, left: Any, right: Any, node: ast.AST) -> Any:
    name, left, right = _ARITHMETIC.get(type(op)), as_number(machine, left), as_number(machine, right)
    if name == "add" and machine.has_numpy_numbers and is_boolean(left) and is_boolean(right):
        # Single numbers of numpy are held as Python's, but two of its truths add up to 1.
        total = computed(name, (left, right), machine.unknown)
        return choice(both(left, right), machine.lost("a sum of truths that may be numpy's"), total)
    if name and is_number(left) and is_number(right):
        return computed(name, (left, right), lambda: machine.unknown(node))
    if isinstance(left, Choice) and not left.is_number:
        return machine.each_way(left, lambda each: binary(machine, op, each, right, node))
    if isinstance(right, Choice) and not right.is_number:
        return machine.each_way(right, lambda each: binary(machine, op, left, each, node))
    if name and any(isinstance(side, Stream) and side.is_array for side in (left, right)):
        return arithmetic(machine, name, left, right)
    if isinstance(left, Items) and name == "add":
        joined = machine.store.new_list()
        containers.extend(machine, joined, left)
        containers.extend(machine, joined, right)
        return joined
    if unknowns := [side for side in (left, right) if isinstance(side, Unknown)]:
        return derived(*unknowns)
    result = _on_other_kinds(machine, op, left, right)
    return machine.unknown(node) if result is None else bounded(machine, result)


def in_place_method(op: ast.operator) -> str:
    """As `__iadd__` for `+=`."""
    return f"__i{_ARITHMETIC.get(type(op)) or type(op).__name__.removeprefix('Bit').lower()}__"


def _on_other_kinds(machine: Machine, op: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(op, ast.Add) and type(left) is type(right) and isinstance(left, str | tuple):
        return left + right
    if isinstance(op, ast.Mult) and isinstance(right, int) and isinstance(left, str | tuple | Items):
        items = left if isinstance(left, str | tuple) else sequences.listed(machine, left)
        if items is None or max(len(items), 1) * abs(right) > MAX_LENGTH:
            return None
        return machine.store.new_list(items * right) if isinstance(left, Items) else items * right
    if isinstance(op, ast.Div) and isinstance(left, PurePath) and isinstance(right, str | PurePath):
        return left / right
    if isinstance(op, ast.BitOr) and isinstance(left, Cells):
        merged = machine.store.new_cells()
        containers.update(machine, merged, left)
        containers.update(machine, merged, right)
        return merged
    if isinstance(op, ast.BitAnd | ast.BitOr) and _are_conditions(left, right) and (is_open(left) or is_open(right)):
        return arithmetic(machine, "min" if isinstance(op, ast.BitAnd) else "max", left, right)
    try:
        if isinstance(op, ast.Mod) and isinstance(left, str) and is_plain(right) and not _WIDE_FORMAT.search(left):
            return left % right
        if isinstance(left, int) and isinstance(right, int):
            return (
                left << right
                if isinstance(op, ast.LShift) and right < _LONGEST_SHIFT
                else _BITWISE[type(op)](left, right)
            )
    except (TypeError, ValueError, KeyError, OverflowError):
        pass
    return None


def _are_conditions(*values: Any) -> bool:
    kinds = (*_ORDERINGS.values(), "eq", "ne", "and", "or", "not")
    return all(isinstance(value, bool) or (isinstance(value, Term) and value.op in kinds) for value in values)


def compare(machine: Machine, op: ast.cmpop, left: Any, right: Any, node: ast.AST | None) -> Any:
    if isinstance(op, ast.In | ast.NotIn):
        found = containers.contains(machine, right, left)
        return found if isinstance(op, ast.In) else negated(found)
    if isinstance(op, ast.NotEq) and (method := machine.method(left, "__ne__")):
        return machine.call(method, right)
    if isinstance(op, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        is_equal = equal(machine, left, right, by_identity=isinstance(op, ast.Is | ast.IsNot))
        return is_equal if isinstance(op, ast.Eq | ast.Is) else negated(is_equal)
    if type(left) is type(right) and isinstance(left, str | tuple) and is_plain((left, right)):
        try:
            return getattr(operator, _ORDERINGS[type(op)])(left, right)
        except TypeError:
            return machine.unknown(node)
    return arithmetic(machine, _ORDERINGS[type(op)], left, right)


def equal(machine: Machine, left: Any, right: Any, *, by_identity: bool = False) -> Any:
    if not by_identity:
        left, right = as_number(machine, left), as_number(machine, right)
    if is_number(left) and is_number(right):
        if by_identity and _differ_in_type(left, right):
            return False
        return same(left, right) or computed("eq", (left, right), machine.unknown)
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Choice):
            return machine.each_way(one, lambda each: equal(machine, each, other, by_identity=by_identity))  # noqa: B023
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Unknown):
            return _equals_unknown(one, other)
    if is_plain(left) and is_plain(right):
        return bool(left == right)
    if left is right or by_identity:
        return left is right
    if {type(left), type(right)} in ({View}, {View, Members}):  # keys compare as a set, and values do not
        return machine.unknown()
    if isinstance(left, Members) and isinstance(right, Members):
        return sets.equal(machine, left, right)
    if isinstance(left, tuple | Items) and type(left) is type(right):
        ours, theirs = sequences.listed(machine, left), sequences.listed(machine, right)
        if ours is None or theirs is None:
            return machine.unknown()
        machine.spend(len(ours))
        result: Any = len(ours) == len(theirs)
        for a, b in zip(ours, theirs, strict=False):
            result = both(result, equal(machine, a, b))
        return result
    for one, other in ((left, right), (right, left)):
        if method := machine.method(one, "__eq__"):
            return machine.call(method, other)
    if isinstance(left, Instance) and isinstance(right, Instance) and left.of is right.of and left.of.is_dataclass:
        return machine.unknown()  # its options say which fields count
    is_unseen = (
        isinstance(left, Stream) or isinstance(right, Stream) or (isinstance(left, Cells) and isinstance(right, Cells))
    )
    return machine.unknown() if is_unseen and None not in (left, right) else False


def _differ_in_type(left: Any, right: Any) -> bool:
    if isinstance(left, Term):
        return isinstance(right, bool) and left.op in ("index", *_ARITHMETIC.values())
    return not is_open(right) and type(left) is not type(right)


def _equals_unknown(unknown: Unknown, other: Any) -> Any:
    if unknown is other:
        return True
    if other is None and unknown.is_object:
        return False
    if not is_plain(other):
        return derived(unknown, other) if isinstance(other, Unknown) else derived(unknown)
    # The same test gives the same answer, so that two branches on it stay in step.
    return memory_of(unknown).setdefault(("==", other), derived(unknown))
