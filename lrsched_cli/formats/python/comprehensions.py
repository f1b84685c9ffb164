"""Comprehensions and generator expressions."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import callbacks, containers, expressions, sequences, sets
from lrsched_cli.formats.python.objects import Items, Members, Scope, Stream
from lrsched_cli.formats.python.terms import Term, choice, has_unknown, is_number, is_open, substituted

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine


def generator(machine: Machine, node: ast.GeneratorExp, scope: Scope) -> Any:
    found = callbacks.out_of_order(machine, lambda: collection(machine, node, scope))
    if isinstance(found, Stream):
        return sequences.iterator(machine, found)
    return sequences.once(machine, found) if isinstance(found, Items) else found


def collection(machine: Machine, node: Any, scope: Scope) -> Any:
    inner = Scope(machine.store.new_cells(), scope.module, scope, function=scope.function, receiver=scope.receiver)
    inner.is_comprehension = True
    is_dict = isinstance(node, ast.DictComp)
    element = ast.Tuple([node.key, node.value], ast.Load()) if is_dict else node.elt
    first = machine.evaluate(node.generators[0].iter, scope)
    # What is made of a set's members is known, and only its order is not.
    members = sets.distinct(machine, first) if isinstance(first, Members) else None
    if members is None:
        found = _each_element(machine, node.generators, first, element, inner)
    else:
        found = callbacks.out_of_order(
            machine, lambda: _each_element(machine, node.generators, tuple(members), element, inner)
        )
    if found is not None:
        sequences.use_up(machine, first)
    is_set = isinstance(node, ast.SetComp)
    if found is None:
        is_simple = not (is_dict or is_set) and len(node.generators) == 1 and not node.generators[0].ifs
        target = node.generators[0].target
        return _mapped(machine, target, first, element, inner) if is_simple else machine.unknown(node)
    if any(is_open(is_kept) for is_kept, _ in found):
        is_listed = not (is_dict or is_set) and members is None
        return sequences.filtered(machine, found) if is_listed else machine.unknown(node)
    values = [value for _, value in found]
    if is_set:
        return sets.new_set(machine, sets.unshuffled(machine, values))
    if not is_dict:
        return machine.store.new_list(values if members is None else sets.shuffled(machine, values))
    cells = machine.store.new_cells()
    cells.is_shuffled = members is not None
    for key, value in values:
        if cells.is_shuffled and containers.is_key(key) and key in cells:  # either may come last
            value = choice(machine.lost("the order of a set"), value, machine.store.read(cells, key))
        containers.set_item(machine, cells, key, value)
    return cells


def _each_element(
    machine: Machine, clauses: Sequence[ast.comprehension], source: Any, element: ast.expr, scope: Scope
) -> list[Any] | None:
    """Whether each is kept, and its value. None if they cannot be listed."""
    items = sequences.listed(machine, source)
    if items is None:
        return None
    found: list[Any] = []
    for value in items:
        machine.spend()
        machine.assign(clauses[0].target, value, scope)
        passes: Any = True
        for condition in clauses[0].ifs:
            if passes is True:
                passes = expressions.test(machine, condition, scope)
        if isinstance(passes, Term) and len(clauses) == len(clauses[0].ifs) == 1 and not has_unknown(passes):
            with machine.store.given(passes):
                found.append((passes, machine.evaluate(element, scope)))
        elif is_open(passes):
            callbacks.out_of_order(machine, lambda: machine.evaluate(element, scope))
            return None
        elif passes and len(clauses) == 1:
            found.append((True, machine.evaluate(element, scope)))
        elif passes:
            inner = _each_element(machine, clauses[1:], machine.evaluate(clauses[1].iter, scope), element, scope)
            if inner is None:
                return None
            found += inner
    return found


def _mapped(machine: Machine, target: ast.expr, source: Any, element: ast.expr, scope: Scope) -> Any:
    """A comprehension over a long sequence: its element is worked out once, for any index."""
    stream, index = sequences.stream_of(machine, source, None), Term("placeholder", ())
    machine.assign(target, stream.item(index), scope)
    value = callbacks.out_of_order(machine, lambda: machine.evaluate(element, scope))
    if not is_number(value):
        return Stream(stream.length, lambda _: machine.unknown(element, varies=True), stream.data)
    return Stream(stream.length, lambda at: substituted(value, index, at, machine.unknown))


def kept_for_later(machine: Machine, node: ast.GeneratorExp, items: Any, scope: Scope) -> Any:
    """A generator that is stored reads outer variables only when it is used, and they may have changed by then."""
    names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
    own = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    read_at_once = set(ast.walk(node.generators[0].iter))
    late = {each.id for each in names if each not in read_at_once} - own
    if not any(is_number(callbacks.outer_value(scope, name)) for name in late):
        return items
    stream = sequences.stream_of(machine, items, None)
    return sequences.iterator(machine, Stream(stream.length, lambda _: machine.unknown(node, varies=True), stream.data))
