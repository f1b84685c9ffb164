"""The script's code that Trainer calls as it runs: callbacks, and the methods of a subclass."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lrsched_cli.formats.python import calls, sequences, unseen
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Class, Event, Function, Instance, Items
from lrsched_cli.formats.python.terms import Choice, Site, Unknown, sides

# Code reaches the optimizer by its name, or by handing on something that holds it.
_MAY_REACH_OPTIMIZER = re.compile(r"optim|sched|param_groups|\bkwargs\b|\b(self|trainer)[,)]")


def site_of(method: Function) -> Site:
    return Site(getattr(method.node, "label", method.scope.module.label), method.node.lineno)


@native("lrsched.check_hooks")
def _check_hooks(machine: Machine, trainer: Instance, callbacks: Any, followed: Sequence[str]) -> None:
    """Follow each hook once. If one moves the rate, the optimizer has escaped."""
    methods = own_methods(trainer.of)
    # A method that the script's own code calls is followed from there.
    helpers = {name for name in methods if any(f"self.{name}(" in text for _, text in methods.values())}
    hooks = [(trainer, methods[name][0]) for name in _reaching(methods) if name not in (*followed, *helpers)]
    for callback, _ in callbacks_in(machine, [callbacks]):
        if isinstance(callback, Instance):
            methods = own_methods(callback.of)
            hooks += [(callback, methods[name][0]) for name in _reaching(methods) if name.startswith("on_")]
        elif callback.package:
            optimizer = machine.attribute(trainer, "optimizer")
            unseen.escape(machine, optimizer, f"is passed to {callback.text}, which cannot be seen", into=callback)
    for owner, method in hooks:
        _check(machine, trainer, owner, method)

    def check_scheduler(scheduler: Any) -> None:
        if isinstance(scheduler, Unknown):
            how = f"is driven by {scheduler.roots[0].text}, which cannot be seen"
            unseen.escape(machine, machine.attribute(trainer, "optimizer"), how)

    machine.each_way(machine.attribute(trainer, "lr_scheduler"), check_scheduler)


def own_methods(owner: Class) -> dict[str, tuple[Function, str]]:
    """Those that the script defines, each with the text of its body and of any that it overrides."""
    methods: dict[str, tuple[Function, str]] = {}
    for each in reversed(owner.order):
        for name, method in each.attributes.items():
            if isinstance(method, Function) and method.kind == "function" and not method.scope.module.is_model:
                body = method.node.body if isinstance(method.node.body, list) else [method.node.body]
                inherited = methods[name][1] if name in methods else ""
                methods[name] = method, "\n".join([inherited, *map(ast.unparse, body)])
    return methods


def _reaching(methods: dict[str, tuple[Function, str]]) -> list[str]:
    """The methods that may reach the optimizer, by themselves or through each other."""
    found = [name for name, (_, text) in methods.items() if _MAY_REACH_OPTIMIZER.search(text)]
    for callee in found:
        found += [name for name, (_, text) in methods.items() if f"self.{callee}(" in text and name not in found]
    return found


def _check(machine: Machine, trainer: Instance, owner: Instance, method: Function) -> None:
    steps = machine.current_steps
    given = {name: machine.attribute(trainer, name) for name in ("optimizer", "lr_scheduler", "args")}
    state, count = _state(machine, trainer), len(steps)
    kwargs = {arg.arg: machine.unknown(arg.arg, varies=True) for arg in method.node.args.args[1:]} | given
    with machine.store.given(machine.unknown(f"a call of {method.name}", varies=True)):
        calls.attempt(machine, lambda: calls.call(machine, method, [owner], kwargs), None)
    has_stepped = any(isinstance(step, Event) and step.subject is given["optimizer"] for step in steps[count:])
    if has_stepped or _state(machine, trainer) != state:
        del steps[count:]
        outer, machine.site = machine.site, site_of(method)
        unseen.escape(machine, given["optimizer"], f"is stepped or changed by {method.name}")
        machine.site = outer


def _state(machine: Machine, trainer: Instance) -> list[Any]:
    """All that the next rate depends on, to be compared by identity."""
    optimizer, scheduler = (trainer.attributes.get(name) for name in ("optimizer", "lr_scheduler"))
    groups = machine.watched_cells.get(optimizer, [])[1:] if isinstance(optimizer, Instance) else []
    parts = [optimizer, scheduler, *(group.get("lr") for group in groups)]
    for value in scheduler.attributes.values() if isinstance(scheduler, Instance) else ():
        parts += [value, *value, *value.state.values()] if isinstance(value, Items) else [value]
    return [id(part) for part in parts]


def callbacks_in(
    machine: Machine, values: Sequence[Any], is_sure: bool = True
) -> Iterator[tuple[Instance | Unknown, bool]]:
    """Each callback that may be among the values, and whether it surely is."""
    for value in map(machine.store.narrowed, values):
        if isinstance(value, Instance | Unknown):
            yield value, is_sure
        elif isinstance(value, Class):
            made = machine.call(value) if is_sure else None
            if not isinstance(made, Instance):
                made = Instance(value, machine.store.new_cells(), machine.site)
            yield made, is_sure
        elif isinstance(value, Choice):
            yield from callbacks_in(machine, sides(value), False)
        elif isinstance(value, Items | tuple):
            if (items := sequences.listed(machine, value)) is not None:
                yield from callbacks_in(machine, items, is_sure)
            else:
                added = [each for each in getattr(value, "maybe", ()) if isinstance(each, Instance)]
                yield from callbacks_in(machine, [*value, *added, *_callback_classes(machine)], False)


def _callback_classes(machine: Machine) -> list[Class]:
    """Any of these may be in a list that cannot be followed."""
    modules = [module for module in machine.modules.values() if not module.is_model]
    classes = (value for module in modules for value in module.names.values() if isinstance(value, Class))
    return [each for each in classes if each.unseen_base and each.unseen_base.path.endswith("Callback")]
