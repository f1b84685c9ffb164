"""What the models of optimizers ask of the interpreter: to watch one, to record its updates, and to list its groups."""

import ast
import re
from typing import Any

from lrsched_cli.formats.python import containers, sequences, unseen
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import REST, Cells, Function, Instance, Items, Stream
from lrsched_cli.formats.python.source_text import literal
from lrsched_cli.formats.python.store import if_set
from lrsched_cli.formats.python.terms import MISSING, Choice, Unknown, has_unknown, same
from lrsched_cli.sources.projects.intrinsics import refused

_GROUP_WITH_RATE = re.compile(r"""\bparams["']?\s*[:=][^{}]*\blr["']?\s*[:=]|\blr["']\s*:[^{}]*["']params""")
_OWN_RATES = re.compile(r"group|(?<![a-z])lrs?(?![a-z])")
_LAYER_SCALE = "lr_scale"  # by which timm, and the scripts that follow it, multiply a group's rate
_SCALE_KEY = re.compile(r"""\b\w*(?:scale|mult|factor|ratio)\w*(?=["']\s*:|["']\]\s*\*?=[^=]|=)""")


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
                if function.owner:
                    pending += [each.attributes.get(node.func.attr) for each in function.owner.order]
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
        group["lr"] = refused(machine, f"parameter groups that cannot be listed ({source.text})")
        # A script may test for such a key, so leaving it out would be a guess.
        texts = (text for root in source.roots for text in _texts_at(machine, root))
        for key in {_LAYER_SCALE, *(key for text in texts for key in _SCALE_KEY.findall(text))}:
            group[key] = _open_setting(machine, key)
    return machine.store.new_list([group])


def _are_groups(parameters: Items) -> bool:
    return all(isinstance(each, Cells) and REST not in each for each in (*parameters, *parameters.maybe))


def _any_of(machine: Machine, groups: list[Cells]) -> Cells:
    """A group with the settings on which all of these agree."""
    merged = machine.store.new_cells()
    keys = {key: None for group in groups for key in group}
    for key in [*keys, *machine.keys_set_unseen.intersection(("lr", _LAYER_SCALE))]:
        first, *others = (group.get(key, MISSING) for group in groups)
        is_common = all(same(first, each) for each in others) and getattr(first, "loop", None) is None
        is_common &= key not in machine.keys_set_unseen
        if key == "lr":
            merged[key] = first if is_common else refused(machine, "which group comes first, since lr differs")
        else:
            merged[key] = first if is_common and not has_unknown(first) else _open_setting(machine, str(key))
    return merged


def _open_setting(machine: Machine, key: str) -> Any:
    """A setting of the first group that only the network's own layers would tell. `--set` gives it by its key."""
    name = machine.outside.name_for(key)
    return containers.from_plain(machine, literal(machine.outside.values[name])) if name else machine.unknown(key)


def _may_have_own_rates(machine: Machine, unknown: Unknown) -> bool:
    text = unknown.text
    if "parameters()" in text and "{" not in text:
        return False
    return bool(_OWN_RATES.search(text)) or any(map(_GROUP_WITH_RATE.search, _texts_at(machine, unknown)))


def _texts_at(machine: Machine, unknown: Unknown) -> list[str]:
    """The code of the file in which an unknown arose."""
    file = unknown.site.file.partition(" cell ")[0]
    return [module.text for module in machine.modules.values() if module.label == file]
