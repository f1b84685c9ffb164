"""What the models can ask of the interpreter, as functions of the module `lrsched`."""

import ast
import math
import re
from typing import Any

from lrsched_cli.formats.python import containers, instances, resuming, sequences, unseen
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import REST, Cells, Class, Data, Function, Instance, Items, Native, Stream
from lrsched_cli.formats.python.source_text import literal
from lrsched_cli.formats.python.store import if_set
from lrsched_cli.formats.python.terms import MISSING, Choice, Unknown, derived, is_open, same
from lrsched_cli.sources.projects.library_curves import LibraryCall

REFUSED = "refused"  # the tag of an unknown that no option can supply; its text says why
_GROUP_WITH_RATE = re.compile(r"""\bparams["']?\s*[:=][^{}]*\blr["']?\s*[:=]|\blr["']\s*:[^{}]*["']params""")
_OWN_RATES = re.compile(r"group|(?<![a-z])lrs?(?![a-z])")

native("lrsched.here")(lambda machine: machine.site)
native("lrsched.new")(lambda machine, owner: Instance(owner, machine.store.new_cells(), machine.site))
native("lrsched.workers")(lambda machine: machine.workers)
native("lrsched.arguments")(lambda machine: machine.store.new_list(machine.outside.arguments))
native("lrsched.literal")(
    lambda machine, text: text if is_open(text) else containers.from_plain(machine, literal(text))
)
native("lrsched.is_known")(lambda machine, value: not is_open(value))
native("lrsched.is_unknown")(lambda machine, value: isinstance(value, Unknown))
native("lrsched.assume_fresh_run")(lambda machine: resuming.assume_fresh_run(machine))
native("lrsched.may_be_resuming")(lambda machine: resuming.note_restoring(machine))
native("lrsched.array_of")(lambda machine, size: sequences.sized(machine, machine.fact(size, "")))
native("lrsched.escape")(lambda machine, value, how: unseen.escape(machine, value, how))


@native("lrsched.unknown")
def _unknown(machine: Machine, name: Any = None, *, package: str = "", is_object: bool = False, tag: str = "") -> Any:
    """A value that only a run would give. `--set` supplies it by its name, which by default is the user's call."""
    if isinstance(name, Unknown):
        return derived(name)
    unknown = machine.unknown(name if isinstance(name, str) else None, varies=machine.store.loop is not None)
    unknown.package, unknown.is_object, unknown.tag = package, is_object, tag
    return unknown


@native("lrsched.refused")
def _refused(machine: Machine, why: str) -> Unknown:
    """A value that cannot be known before the run. `why` completes "the rate depends on"."""
    return Unknown(why, machine.site, tag=REFUSED)


@native("lrsched.given")
def _given(machine: Machine, *names: Any) -> Any:
    """What `--set` gives under any of the names, in a tuple; an empty one if it gives nothing."""
    for name in names:
        if isinstance(name, str) and name in machine.outside.values:
            machine.outside.used.add(name)
            return (containers.from_plain(machine, machine.outside.values[name]),)
    return ()


native("lrsched.given_names")(lambda machine: tuple(machine.outside.values))


@native("lrsched.environment")
def _environment(machine: Machine, name: Any) -> Any:
    """As `given`, for an environment variable."""
    known = machine.outside.environment
    return _given(machine, name) or ((containers.from_plain(machine, known[name]),) if name in known else ())


@native("lrsched.field_names")
def _field_names(machine: Machine, owner: Any) -> Any:
    owner = owner.of if isinstance(owner, Instance) else owner
    return tuple(instances.field_names(owner)) if isinstance(owner, Class) else machine.unknown()


@native("lrsched.watch")
def _watch(machine: Machine, optimizer: Any, *groups: Any) -> None:
    """From now on, it is an error if the optimizer or a group reaches code that cannot be seen."""
    if isinstance(optimizer, Instance):
        machine.watch(optimizer, *(group for group in groups if isinstance(group, Cells)))


@native("lrsched.update")
def _update(machine: Machine, optimizer: Any, rate: Any, position: Any = 0) -> None:
    """An update at a rate, with the optimizer's scheduler at a position."""
    machine.record(optimizer, rate, position)


@native("lrsched.holds_other_optimizer")
def _holds_other_optimizer(machine: Machine, optimizer: Instance) -> bool:
    return any(each is not optimizer for each in unseen.watched_in(machine, tuple(optimizer.attributes.values())))


@native("lrsched.sets_rate")
def _sets_rate(machine: Machine, method: Any) -> bool:
    """Whether a method writes a group's rate, itself or through others of its class."""
    pending, seen = [method], set()
    while pending:
        function = pending.pop()
        if not isinstance(function, Function) or function in seen or function.scope.module.is_model:
            continue
        seen.add(function)
        for node in ast.walk(function.node):
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                if getattr(node.slice, "value", None) == "lr":
                    return True
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                if node.func.attr == "update" and any(keyword.arg == "lr" for keyword in node.keywords):
                    return True
                pending += (
                    [each.attributes.get(node.func.attr) for each in function.owner.order] if function.owner else []
                )
    return False


@native("lrsched.parameter_groups")
def _parameter_groups(machine: Machine, parameters: Any) -> Any:
    """An optimizer's first argument as a list of groups. If it cannot be listed, one group stands for the first."""
    if isinstance(parameters, Choice):
        return machine.each_way(parameters, lambda each: _parameter_groups(machine, each))
    items = sequences.listed(machine, parameters)
    if items and not isinstance(items[0], Unknown):
        return machine.store.new_list(items)
    if isinstance(parameters, Items) and parameters.maybe and _are_groups(parameters):
        return machine.store.new_list([_any_of(machine, parameters[:1] or parameters.maybe)])
    group = machine.store.new_cells({"params": machine.unknown()})
    source = items[0] if items else parameters
    source = if_set(source.state.get(REST)) if isinstance(source, Items) else source
    if isinstance(source, Stream):
        source = source.item(0)
    if isinstance(source, Unknown) and any(_may_have_own_rates(machine, root) for root in source.roots):
        group["lr"] = _refused(machine, f"parameter groups that cannot be listed ({source.text})")
    return machine.store.new_list([group])


def _are_groups(parameters: Items) -> bool:
    return all(isinstance(each, Cells) and REST not in each for each in (*parameters, *parameters.maybe))


def _any_of(machine: Machine, groups: list[Cells]) -> Cells:
    """A group with the settings on which all of these agree."""
    merged = machine.store.new_cells()
    for key in {key: None for group in groups for key in group}:
        first, *others = (group.get(key, MISSING) for group in groups)
        is_common = all(same(first, each) for each in others) and getattr(first, "loop", None) is None
        merged[key] = first if is_common else _refused(machine, f"which group comes first, since {key} differs")
    return merged


def _may_have_own_rates(machine: Machine, unknown: Unknown) -> bool:
    text = unknown.text
    if "parameters()" in text and "{" not in text:
        return False
    modules = (module for module in machine.modules.values() if module.label == unknown.site.file)
    return bool(_OWN_RATES.search(text)) or any(_GROUP_WITH_RATE.search(module.text) for module in modules)


@native("lrsched.count")
def _count(machine: Machine, iterable: Any) -> Any:
    """How many items it gives, whether or not it has a length."""
    return sequences.stream_of(machine, iterable, None).length


@native("lrsched.batches")
def _batches(
    machine: Machine, count: Any, examples: Any, batch_size: Any, workers: Any = 1, site: Any = None
) -> Stream:
    """One pass over a dataset, or passes without end."""
    data = machine.last_data = Data(examples, batch_size, workers, site or machine.site)
    return Stream(count, lambda index: sequences.batch_of(machine, None if count == math.inf else data, index), data)


@native("lrsched.curve")
def _curve(machine: Machine, name: str, base_rate: Any, /, *args: Any, **kwargs: Any) -> Native:
    """The function from position to rate of a library's constructor, by its dotted name and its arguments."""
    call = LibraryCall(machine, name, (base_rate, args, Cells(kwargs)))
    return Native(name, lambda machine, position: call.at(position))
