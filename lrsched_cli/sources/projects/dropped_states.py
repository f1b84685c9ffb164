"""A step of JAX changes nothing: it returns a new state. If the script drops that, the step was no update."""

import ast
import re
from typing import Any

from lrsched_cli.formats.python.calls import Frame
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.terms import Unknown
from lrsched_cli.sources.projects.intrinsics import REFUSED

_WHOLE = -1  # in place of an index into a result: the result is the state itself


@native("lrsched.dropped_state")
def _dropped_state(machine: Machine, place: int = _WHOLE) -> Unknown | None:
    """A refusal, if the state that the model's method returns at `place` is dropped by a caller."""
    frames = machine.frames
    for depth in reversed(range(len(frames))):
        caller = frames[depth - 1] if depth else None
        module = caller.scope.module if caller else machine.modules["__main__"]
        site, call = frames[depth].called_at
        if module.is_model:
            return None
        targets = getattr(call, "assigned_to", None)
        holder = _holder(targets[0], place) if targets and len(targets) == 1 else call
        # An optax update may be applied though its state is not kept, which is followed as it is.
        is_applied = place != _WHOLE and depth == len(frames) - 1
        if targets == [] or (_is_never_read(holder, module.text) and not is_applied):
            return Unknown("a step whose new state is thrown away, and so may be no update", site, tag=REFUSED)
        returned = _returned_at(caller, holder) if caller else None
        if returned is None:
            return None
        place = returned
    return None


def _holder(target: ast.expr, place: int) -> ast.expr | None:
    if place == _WHOLE:
        return target
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else []
    is_plain = place < len(parts) and not any(isinstance(part, ast.Starred) for part in parts)
    return parts[place] if is_plain else None


def _is_never_read(holder: Any, text: str) -> bool:
    return isinstance(holder, ast.Name) and (holder.id == "_" or len(re.findall(rf"\b{holder.id}\b", text)) == 1)


def _returned_at(frame: Frame, holder: Any) -> int | None:
    """Where a function that makes one step returns the state. One that loops or stores things has made use of it."""
    node = frame.function.node
    results = [node.body] if isinstance(node, ast.Lambda) else []
    for part in ast.walk(node):
        is_stored = isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store)
        if is_stored or isinstance(part, ast.For | ast.While | ast.Global | ast.Nonlocal):
            return None
        results += [part.value] if isinstance(part, ast.Return) and part.value else []
    for result in results:
        for place, part in enumerate(result.elts) if isinstance(result, ast.Tuple) else [(_WHOLE, result)]:
            if part is holder or (isinstance(holder, ast.Name) and getattr(part, "id", None) == holder.id):
                return place
    return None
