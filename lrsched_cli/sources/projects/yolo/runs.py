"""What the model of Ultralytics asks of the interpreter."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lrsched_cli.formats.python import containers
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Bound, Class, Function, Instance
from lrsched_cli.formats.python.terms import Choice, sides
from lrsched_cli.sources.projects.trainer_hooks import site_of
from lrsched_cli.sources.projects.trainer_intrinsics import Handover

# The methods of a trainer that decide the rates or the number of updates.
DECIDING = (
    *("train", "_do_train", "_setup_train", "_build_train_pipeline", "_setup_scheduler", "_get_warmup_iterations"),
    *("build_optimizer", "optimizer_step", "get_dataloader", "get_dataset", "build_dataset", "__init__"),
)
_STATE = re.compile(r"lf|accumulate|epochs|batch_size|train_loader|lr0|lrf|nbs|cos_lr|warmup_epochs|batch|time")
_RATES = re.compile(r"optimizer|scheduler")
_ONLY_READS = re.compile(r"\.optimizer\.(param_groups\[\w+\]\['lr'\](?! [-+*/]?= )|state_dict\(\))")


@dataclass(eq=False)
class YoloRun(Handover):
    """One call of a model's `train()`. Its `values` are the call's arguments."""

    overrides: dict[str, Any] = field(default_factory=dict)  # that the script wrote into the model
    earlier: set[str] = field(default_factory=set)  # the keys of this model's earlier calls

    def own_reader(self) -> Callable[..., Any]:
        from lrsched_cli.sources.projects.yolo.handover import read_yolo_run

        return read_yolo_run


@native("lrsched.refuse_yolo")
def _refuse(machine: Machine, subject: Instance, why: str) -> None:
    machine.record(subject, YoloRun(subject, refusal=f"{machine.site}: {why}"))


@native("lrsched.hand_over_yolo")
def _hand_over(
    machine: Machine, model: Instance, trainer: Any, callbacks: Any, overrides: Any, kwargs: Any, earlier: Any
) -> None:
    run = YoloRun(model, refusal=_meddling(machine, trainer, callbacks))
    for given, kept in ((kwargs, run.values), (overrides, run.overrides)):
        cells = containers.mapping_of(machine, given)
        if cells is None or not machine.store.is_whole(cells):
            run.refusal = f"{machine.site}: some arguments of train() come from a mapping that cannot be seen"
        else:
            kept |= {key: value for key, value in containers.entries(machine, cells) if isinstance(key, str)}
    run.earlier = {key for call in _possible(earlier) for key in containers.mapping_of(machine, call) or ()}
    machine.record(model, run)


def _possible(value: Any) -> list[Any]:
    """Whatever a value may be or hold, under any condition."""
    parts = sides(value) if isinstance(value, Choice) else value
    is_several = isinstance(parts, tuple | list) and not isinstance(parts, Bound)
    return [each for part in parts for each in _possible(part)] if is_several else [value]


def _meddling(machine: Machine, trainer: Any, callbacks: Any) -> str:
    """Why the script's own trainer or callbacks may change the rates, if they may."""
    code = _possible(callbacks)
    for each in _possible(trainer):
        if not isinstance(each, Class) or each.unseen_base:
            return f"{machine.site}: the trainer that is passed to train() cannot be seen"
        for name, method in ((name, method) for owner in each.order for name, method in owner.attributes.items()):
            is_own = not (isinstance(method, Function) and method.scope.module.is_model)
            if is_own and name in DECIDING:
                place = site_of(method) if isinstance(method, Function) else machine.site
                return f"{place}: the script replaces the {name} of Ultralytics's trainer"
            code += [method] if is_own and isinstance(method, Function) else []
    for each in code:
        function = each.function if isinstance(each, Bound) else each
        if not isinstance(function, Function):
            return f"{machine.site}: the model has a callback that cannot be seen"
        if _may_set_rates(function):
            return f"{site_of(function)}: {function.name} may change the trainer's schedule"
    return ""


def _may_set_rates(function: Function) -> bool:
    """Whether it writes the trainer's state, handles its optimizer, or hands the trainer on."""
    trainers = {argument.arg for argument in function.node.args.args}
    for node in ast.walk(function.node):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and _STATE.fullmatch(node.attr):
            return True
        hands_on = isinstance(node, ast.Call) and any(getattr(each, "id", "") in trainers for each in node.args)
        if hands_on and not function.owner and not ast.unparse(node).startswith(("hasattr(", "getattr(", "print(")):
            return True
    return _RATES.search(_ONLY_READS.sub("", ast.unparse(function.node))) is not None
