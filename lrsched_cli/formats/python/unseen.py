"""Calls of code that cannot be followed, and the watched objects that reach it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lrsched_cli.formats.python import callbacks, containers, resuming, sequences
from lrsched_cli.formats.python.objects import Bound, Call, Cells, Class, Instance, Items
from lrsched_cli.formats.python.terms import MISSING, RANDOM, Choice, Site, Unknown, derived, sides, text_of

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

HOLDS = ("holds",)  # in the memory of a variable that a loop sets: the objects that it may be
RECEIVER, METHOD_NAME = ("receiver",), ("method name",)  # in the memory of an unknown method
REPLACED = "is replaced within a loop"
_RESTORES = ("load_state_dict", "load_weights", "load_model", "load_checkpoint", "restore")
_RANDOM_MODULES = ("random.", "numpy.random.")
_ESCAPE_DEPTH = 3  # containers and objects within which something still counts as handed over
_ESCAPE_ITEMS = 100  # of a list, that are looked at for that
_KEEPS_RECEIVER = {"to", "cuda", "cpu", "train", "eval", "float", "half", "double", "bfloat16", "requires_grad_"}
_KEEPS_RECEIVER |= {"tolist", "numpy", "long", "astype"}  # as far as its length goes
_TIDIES_TEXT = ("lower", "upper", "casefold", "strip")


class Escape(NamedTuple):
    """A watched object has reached code that cannot be followed."""

    subject: Instance
    site: Site
    how: str
    reached: Any
    steps_before: int  # of those outside any loop


def unseen_call(machine: Machine, function: Unknown, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> Any:
    if machine.written_calls is not None and isinstance(machine.node, ast.Call):
        keywords = {key if isinstance(key, str) else "**": value for key, value in kwargs.items()}
        machine.written_calls.append(Call(function.path or ast.unparse(machine.node.func), list(args), keywords))
        return machine.written_calls[-1]
    memory = function.memory or {}
    use_of(machine, function)
    receiver, name = memory.get(RECEIVER), memory.get(METHOD_NAME) or function.path.rpartition(".")[2]
    # A native called `?.name` may recognise a method of any unseen object, and `package.?.name` one of that package.
    for key in (f"?.{name}", f"{function.package}.?.{name}"):
        known = machine.libraries.natives.get(key)
        if known and (found := known.run(machine, receiver, args, kwargs)) is not MISSING:
            return found
    if name in _RESTORES:
        resuming.note_restoring(machine)
    if isinstance(receiver, Instance | Unknown) and name in _KEEPS_RECEIVER:
        return receiver
    if isinstance(receiver, Unknown) and name in _TIDIES_TEXT:
        return derived(receiver)  # so that the option itself is asked for
    if isinstance(receiver, Unknown) and name == "size" and list(args) == [0]:
        return sequences.first_dimension(machine, receiver, None)
    if isinstance(receiver, Unknown) and name == "get" and receiver.tag == resuming.CHECKPOINT and args:
        return containers.item(machine, receiver, args[0], machine.node)
    given = (*args, *kwargs.values())
    callbacks.handed_over(machine, given, name or "code", function.package)
    if not machine.libraries.is_harmless(function, name):
        how = f"is passed to {text_of(function.path or function.source)}, which cannot be seen"
        escape(machine, (given, receiver), how)
        if isinstance(receiver, Instance):
            callbacks.handed_over(machine, _hooks_of(receiver.of), name)
        if machine.node is machine.discarded:
            # A call whose result is not kept is there to change something.
            for each in given:
                _forget(machine, each)
    result = Unknown(machine.node or function.source, machine.site, package=function.package, tag=function.tag)
    result.varies = machine.store.loop is not None
    if function.path.startswith(_RANDOM_MODULES):
        result.tag = RANDOM
    result.is_object = name[:1].isupper() and not function.varies
    return result


def _hooks_of(owner: Class) -> list[Any]:
    """The methods that an unseen base may call."""
    return [value for each in owner.order for name, value in each.attributes.items() if not str(name).startswith("__")]


def use_of(machine: Machine, unknown: Unknown) -> None:
    if unknown.memory and HOLDS in unknown.memory:
        escape(machine, unknown.memory[HOLDS], REPLACED)


def _forget(machine: Machine, value: Any) -> None:
    if isinstance(value, Cells | Items):
        containers.spoil(machine, value)
    elif isinstance(value, Class) and not (value.unseen_base or value.module.is_model):
        containers.spoil(machine, value.attributes)
    elif forget := machine.method(value, "__forget__"):  # a model that keeps its content elsewhere
        machine.call(forget)
    elif isinstance(value, Instance) and not value.of.unseen_base:
        containers.spoil(machine, value.attributes)
        _forget(machine, value.items)


def watched_in(machine: Machine, value: Any, depth: int = _ESCAPE_DEPTH) -> Iterator[Instance]:
    """The watched objects that a value is, or holds."""
    if not machine.watched:
        return
    if isinstance(value, Instance | Cells) and (owner := machine.watched.get(id(value))):
        yield owner
        return
    inner: Any = ()
    if isinstance(value, Bound):
        inner = value.args
    elif isinstance(value, Choice):
        inner = sides(value)
    elif type(value) in (tuple, list, dict):
        inner = value.values() if isinstance(value, dict) else value
    elif depth and isinstance(value, Instance | Cells | Items):
        cells = value.attributes if isinstance(value, Instance) else value
        inner, depth = cells.values() if isinstance(cells, Cells) else cells[:_ESCAPE_ITEMS], depth - 1
    machine.spend(len(inner) // 4)
    for each in inner:
        if not isinstance(each, int | float | str | Unknown):
            yield from watched_in(machine, each, depth)


def escape(machine: Machine, value: Any, how: str, *, into: Unknown | None = None) -> None:
    if into is not None and machine.libraries.is_harmless(into, ""):
        return
    for subject in dict.fromkeys(watched_in(machine, value)):
        machine.escapes.append(Escape(subject, machine.site, how, machine.store.reached, len(machine.steps)))
