"""Python that states settings or one call, and starts no run: the interpreter's values as plain data."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from lrsched_cli.formats.python import containers, imports, operators, sequences
from lrsched_cli.formats.python.machine import Libraries, Machine, Outside
from lrsched_cli.formats.python.objects import Call, Cells, Class, Function, Items, Scope, Stream
from lrsched_cli.formats.python.source_text import parsed, pasted
from lrsched_cli.formats.python.stock import NATIVES
from lrsched_cli.formats.python.terms import Fact, Unknown, reachable
from lrsched_cli.formats.values import Unresolved

_NO_LIBRARIES = Libraries({}, NATIVES, is_harmless=lambda function, name: True, is_relevant=lambda text: False)
_ALWAYS_IMPORTED = {"math": "math", "np": "numpy"}  # pasted code comes without its imports


def to_plain(machine: Machine, value: Any, calls: dict[Call, Call] | None = None) -> Any:
    """Lists, dicts, numbers, text and `Call`s, with `Unresolved` for anything else."""
    machine.spend()
    calls = {} if calls is None else calls
    value = machine.store.narrowed(value)
    if isinstance(value, Call):
        if value not in calls:
            calls[value] = Call(value.name, *to_plain(machine, (tuple(value.args), Cells(value.kwargs)), calls))
        return calls[value]
    if isinstance(value, Items | tuple | Stream) and (items := sequences.listed(machine, value)) is not None:
        return [to_plain(machine, item, calls) for item in items]
    if isinstance(value, Cells) and machine.store.is_whole(value):
        return {key: to_plain(machine, item, calls) for key, item in containers.entries(machine, value)}
    if operators.is_plain(value):
        return str(value) if isinstance(value, PurePath) else value
    if isinstance(value, Function | Class):
        return Unresolved(f"the code of {value.name}")
    for part in reachable([value]):
        if isinstance(part, Fact | Unknown):
            return Unresolved(part.names[-1] if isinstance(part, Fact) else part.text)
    return Unresolved("a value that only running the code would give")


def _followed(text: str, label: str, known: Mapping[str, Any], machine: Machine) -> Scope:
    scope = imports.main_scope(machine, label, None, text)
    scope.parent = Scope(Cells(containers.from_plain(machine, dict(known))), scope.module)
    scope.parent.names.update({alias: imports.external(machine, name) for alias, name in _ALWAYS_IMPORTED.items()})
    machine.run(parsed(pasted(text), label).body, scope)
    return scope


def read_names(text: str, label: str, known: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The names that a module sets over the `known` ones. "*" stands for those of an import of everything."""
    machine = Machine(None, _NO_LIBRARIES, Outside())
    scope = _followed(text, label, known or {}, machine)
    with machine.bounded():
        names = {name: to_plain(machine, value) for name, value in scope.names.items() if name != "__name__"}
    if scope.module.starred:
        names["*"] = Unresolved(f"from {scope.module.starred[0].path} import *")
    return names


def read_calls(text: str, label: str) -> list[Call]:
    """The calls of outside code in some pasted Python, each after those in its arguments."""
    machine = Machine(None, _NO_LIBRARIES, Outside())
    machine.written_calls = []
    _followed(text, label, {}, machine)
    done: dict[Call, Call] = {}
    with machine.bounded():
        return [to_plain(machine, call, done) for call in machine.written_calls]


def outermost(calls: list[Call]) -> list[Call]:
    """Those of the calls that are not among the arguments of another, at any depth."""
    inner: set[int] = set()
    pending: list[Any] = [argument for call in calls for argument in (*call.args, *call.kwargs.values())]
    while pending:
        value = pending.pop()
        if id(value) in inner:
            continue
        inner.add(id(value))
        if isinstance(value, Call):
            pending += [*value.args, *value.kwargs.values()]
        elif isinstance(value, list | dict):
            pending += value.values() if isinstance(value, dict) else value
    return [call for call in calls if id(call) not in inner]
