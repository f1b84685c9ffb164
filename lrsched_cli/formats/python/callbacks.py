"""The project's code that runs at times that cannot be followed: generators, and functions handed to unseen code."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import calls, unseen
from lrsched_cli.formats.python.objects import REST, Bound, Event, Function, Instance, Scope
from lrsched_cli.formats.python.store import Journal
from lrsched_cli.formats.python.terms import Choice, Loop, sides

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

# Packages and functions that call nothing while a run goes as planned.
_NEVER_CALL = ("atexit", "signal", "inspect", "typing", "wraps", "update_wrapper")
_LAZY = "is used in a generator or a comprehension, whose order cannot be followed"


def out_of_order(machine: Machine, action: Callable[[], Any], how: str = _LAZY) -> Any:
    """Follow code out of its real order. What it changes becomes unknown, and a watched object has escaped."""
    store, watched = machine.store, machine.watched_state()
    steps = machine.current_steps
    start, outer, store.journal = len(steps), store.journal, Journal({}, {})
    try:
        result = action()
    finally:
        journal, store.journal = store.journal, outer
        if outer:
            outer.made.update(journal.made)
    touched = [subject for subject, state in machine.watched_state().items() if watched.get(subject, state) != state]
    for subject in dict.fromkeys([*touched, *_updated_in(steps[start:])]):
        machine.escapes.append(unseen.Escape(subject, machine.site, how, store.reached, min(start, len(machine.steps))))
    for cells, key, _ in journal.changes.values():
        store.write(cells, key, machine.unknown(key if isinstance(key, str) else None, varies=True))
    return result


def _updated_in(steps: Iterable[Event | Loop]) -> list[Instance]:
    return [each for step in steps for each in (_updated_in(step.steps) if isinstance(step, Loop) else [step.subject])]


def handed_over(machine: Machine, values: Iterable[Any], name: str, package: str = "") -> None:
    """Unseen code may call any function among the values, at any time and with any arguments."""
    if package in _NEVER_CALL or name in _NEVER_CALL or len(machine.frames) >= calls.MAX_DEPTH:
        return
    for value in values:
        if isinstance(value, Choice):
            handed_over(machine, sides(value), name)
        elif isinstance(value, Function | Bound) and may_change_the_run(machine, value):
            _try_out(machine, value, f"is used by a function that is passed to {name}, which cannot be seen")


def _try_out(machine: Machine, function: Function | Bound, how: str) -> None:
    anything = machine.unknown(varies=True)

    def call() -> None:
        with machine.store.given(machine.unknown(varies=True)):
            calls.attempt(machine, lambda: calls.call(machine, function, (), {REST: anything}), None)

    out_of_order(machine, call, how)


def may_change_the_run(machine: Machine, value: Any, seen: set[Function] | None = None) -> bool:
    """Whether a function sets outer names or can reach a watched object, itself or through those that it names."""
    seen = set() if seen is None else seen
    if next(unseen.watched_in(machine, value), None):
        return True
    if isinstance(value, Bound):
        return may_change_the_run(machine, value.function, seen)
    if not isinstance(value, Function) or value in seen or value.scope.module.is_model:
        return False
    seen.add(value)
    names = _names_in(value.node)
    return names is None or any(may_change_the_run(machine, outer_value(value.scope, name), seen) for name in names)


def _names_in(node: Any) -> list[str] | None:
    """None if it declares any `global` or `nonlocal`."""
    if not hasattr(node, "names_used"):
        nodes = list(ast.walk(node))
        sets_outer = any(isinstance(each, ast.Global | ast.Nonlocal) for each in nodes)
        node.names_used = None if sets_outer else sorted({each.id for each in nodes if isinstance(each, ast.Name)})
    names: list[str] | None = node.names_used
    return names


def outer_value(scope: Scope | None, name: str) -> Any:
    while scope and name not in scope.names:
        scope = scope.parent
    return scope.names[name] if scope else None
