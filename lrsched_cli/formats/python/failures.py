"""The exceptions that Python itself raises. They are followed where a `try` waits for one and the cause is seen."""

from __future__ import annotations

import ast
import builtins
from typing import TYPE_CHECKING, Any

from lrsched_cli.formats.python import calls, containers, expressions, generators, imports, leaving, operators
from lrsched_cli.formats.python.objects import Cells, Instance, Items, Scope
from lrsched_cli.formats.python.store import is_set
from lrsched_cli.formats.python.terms import Unknown, both, has_unknown, is_number, is_open, negated

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

# Other models leave out attributes that the real objects have.
_COMPLETE_MODELS = ("Namespace", "SimpleNamespace")
_IMPLICIT_NAMES = ("__builtins__", "__annotations__", "__class__", "__path__")
_IPYTHON_NAMES = ("get_ipython", "display", "__IPYTHON__", "In", "Out")


def waiting_for(machine: Machine, exception: str) -> calls.Handler | None:
    return waiting_among(machine, machine.handlers, exception)


def waiting_among(machine: Machine, handlers: list[calls.Handler], exception: str) -> calls.Handler | None:
    """A handler for everything, around a whole call or loop, is there for a run that has crashed."""
    handler = next((each for each in reversed(handlers) if each.catches(exception)), None)
    if handler is None:
        return None
    is_near = handler.depth == len(machine.frames) and handler.loop is machine.store.loop
    return handler if is_near or handler.names(exception) else None


def _fail(machine: Machine, exception: str, when: Any) -> None:
    store, handler = machine.store, waiting_for(machine, exception)
    when = store.settled(when)
    if handler is None or when is False or has_unknown(when):
        return
    if when is True and not store.since(handler.guard) and store.loop is handler.loop:
        raise calls.Raised(exception, machine.site)
    leaving.leave_for(machine, handler.way_of(exception), when)
    machine.has_left = when is True


def check_name(machine: Machine, name: str, scope: Scope) -> None:
    is_local = name not in scope.outer and _is_local(scope, name)
    exception = "UnboundLocalError" if is_local else "NameError"
    handler = waiting_for(machine, exception)
    if handler is None:
        return
    is_unbound = (
        negated(is_set(machine.store.read(scope.names, name))) if is_local else _is_unbound(machine, name, scope)
    )
    if not has_unknown(is_unbound):
        _fail(machine, exception, is_unbound)
    elif handler.names(exception) and is_open(machine.store.settled(is_unbound)):
        leaving.leave_for(machine, handler.way_of(exception), is_unbound)


def may_try_name(loop: Any, scope: Scope, name: Any) -> bool:
    """Whether a loop may read a name to see if it is set yet."""
    if not hasattr(loop, "tried"):
        is_named = any(word in scope.module.text for word in ("NameError", "UnboundLocalError"))
        tries = [each for each in ast.walk(loop) if isinstance(each, ast.Try) and each.handlers]
        read = (each for node in tries for part in node.body for each in ast.walk(part) if isinstance(each, ast.Name))
        loop.tried = None if is_named else {each.id for each in read}
    return not scope.module.is_model and isinstance(name, str) and (loop.tried is None or name in loop.tried)


def _is_local(scope: Scope, name: str) -> bool:
    """Whether a function assigns a name, so that an outer one is hidden even before that."""
    if scope.function is None or scope.is_comprehension or scope.is_class or scope.parent is not scope.function.scope:
        return False
    node: Any = scope.function.node
    if not hasattr(node, "assigned"):
        nodes = list(generators.own_nodes(node))
        inner = {each for clause in nodes if isinstance(clause, ast.comprehension) for each in ast.walk(clause.target)}
        names = (each for each in nodes if isinstance(each, ast.Name) and each not in inner)
        node.assigned = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return name in node.assigned


def _is_unbound(machine: Machine, name: str, scope: Scope) -> Any:
    module = scope.module
    is_notebook = ".ipynb" in machine.modules.get("__main__", module).label
    if hasattr(builtins, name) or name in _IMPLICIT_NAMES or (is_notebook and name in _IPYTHON_NAMES):
        return False
    if is_notebook and name == "__file__" and module.name == "__main__":
        return True
    found: Any = True
    home: Scope | None = scope
    while home:
        if home is scope or not home.is_class:
            cells = home.outer.get(name, home.names)
            found = both(found, negated(is_set(machine.store.read(cells, name))))
            found = found if machine.store.is_whole(cells) else both(found, machine.lost(f"whether {name} is set"))
        home = home.parent
    if module.starred and isinstance(imports.unbound_name(machine, name, module), Unknown):
        return both(found, machine.lost(f"whether `import *` gives {name}"))
    return False if module.starred else found


def check_attribute(machine: Machine, value: Any, name: str) -> None:
    if value is None and not name.startswith("__"):
        _fail(machine, "AttributeError", True)
    if not isinstance(value, Instance) or value.of.unseen_base or name.startswith("__"):
        return
    classes = value.of.order
    if any(each.module.is_model and each.name not in _COMPLETE_MODELS for each in classes):
        return
    is_inherited = any(key in each.attributes for each in classes for key in (name, "__getattr__", "__getattribute__"))
    if not is_inherited and value.items is None and machine.store.is_whole(value.attributes):
        _fail(machine, "AttributeError", negated(is_set(machine.store.read(value.attributes, name))))


def check_item(machine: Machine, container: Any, key: Any) -> None:
    store = machine.store
    has_own_lookup = machine.method(container, "__getitem__") or machine.method(container, "__missing__")
    if isinstance(container, Instance) and not has_own_lookup:
        container = container.items
    if isinstance(container, Cells) and store.is_whole(container) and (containers.is_key(key) or is_number(key)):
        if waiting_for(machine, "KeyError"):
            _fail(machine, "KeyError", negated(containers.contains(machine, container, key)))
    elif is_number(key) and (type(container) is tuple or (isinstance(container, Items) and store.is_whole(container))):
        # Index -1 needs as many items as index 0.
        place = operators.arithmetic(machine, "max", key, operators.arithmetic(machine, "sub", -1, key))
        _fail(machine, "IndexError", operators.arithmetic(machine, "ge", place, len(container)))


def check_conversion(machine: Machine, value: Any) -> None:
    """For `int` and `float`."""
    _fail(machine, "TypeError", value is None or isinstance(value, tuple | Items | Cells))


def check_iterable(machine: Machine, value: Any) -> None:
    """For `len` and `iter`."""
    _fail(machine, "TypeError", value is None or isinstance(value, int | float))


def check_count(machine: Machine, *, is_right: bool) -> None:
    """For code that needs some number of items."""
    _fail(machine, "ValueError", not is_right)


def check_division(machine: Machine, op: ast.operator, left: Any, right: Any) -> None:
    if isinstance(op, ast.Div | ast.FloorDiv | ast.Mod) and is_number(left) and is_number(right):
        _fail(machine, "ZeroDivisionError", operators.equal(machine, right, 0))


def assert_statement(machine: Machine, node: ast.Assert, scope: Scope) -> None:
    if waiting_for(machine, "AssertionError"):
        _fail(machine, "AssertionError", negated(expressions.test(machine, node.test, scope)))
