"""Generator functions. One is run at once, to count its items."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import calls, operators, sequences
from lrsched_cli.formats.python.objects import Data, Function, Stream
from lrsched_cli.formats.python.terms import MISSING, Unknown, inputs_but_defaults, is_number, reachable, text_of

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine


def is_generator(function: Function) -> bool:
    node = function.node
    if not hasattr(node, "is_generator"):
        has_word = "yield" in function.scope.module.text
        node.is_generator = has_word and any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(node))  # type: ignore[union-attr]
    return bool(node.is_generator)  # type: ignore[union-attr]


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            yield child
            yield from own_nodes(child)


def _never_ends(node: ast.AST) -> bool:
    loops = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.While)]
    is_endless = any(isinstance(loop.test, ast.Constant) and loop.test.value for loop in loops)
    return is_endless and not any(isinstance(each, ast.Return | ast.Break) for each in own_nodes(node))


def count_yield(machine: Machine, value: Any, *, is_each: bool) -> None:
    if not machine.frames:
        return
    frame, store = machine.frames[-1], machine.store
    stream = sequences.stream_of(machine, value, None) if is_each else None
    count = operators.arithmetic(
        machine, "add", store.read(frame.scope.names, calls.YIELDS), stream.length if stream else 1
    )
    store.write(frame.scope.names, calls.YIELDS, count)
    frame.stream = stream or (store.loop.stream if store.loop is not frame.loop and store.loop else None)
    frame.yielded.append(MISSING if is_each else value)


def generated(machine: Machine, frame: calls.Frame, drawn: Sequence[Data]) -> Any:
    """What a generator that has been run gives. `drawn` is what it has called `next` on."""
    count = machine.store.read(frame.scope.names, calls.YIELDS)
    if isinstance(count, int) and count == len(frame.yielded) and MISSING not in frame.yielded:
        items = sequences.once(machine, frame.yielded)
        items.maker = frame.function
        return items
    label = f"an item of {frame.function.name}()"
    if _never_ends(frame.function.node):
        return Stream(math.inf, lambda _: machine.unknown(label, varies=True))
    if not is_number(count) or any(
        isinstance(each, Unknown) and each.varies for each in reachable([count], inputs_but_defaults)
    ):
        count = machine.unknown()
    length = machine.fact(count, f"len({text_of(machine.node or label)})")
    data = (frame.stream.data if frame.stream else None) or next(iter(drawn), None)
    return sequences.iterator(machine, Stream(length, lambda _: machine.unknown(label, varies=True), data))
