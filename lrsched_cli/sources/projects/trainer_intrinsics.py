"""What the models of Hugging Face's trainers ask of the interpreter."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lrsched_cli.formats.python import calls, containers, sequences
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import REST, Cells, Class, Event, Function, Instance, Items
from lrsched_cli.formats.python.terms import Choice, Site, Unknown, same

# The arguments that the framework modules read.
KEYS = (
    *("learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio", "weight_decay"),
    *("max_steps", "num_train_epochs", "optim", "deepspeed", "accelerator_config", "parallelism_config"),
    *("per_device_train_batch_size", "per_gpu_train_batch_size", "gradient_accumulation_steps"),
    *("dataloader_drop_last", "train_sampling_strategy", "auto_find_batch_size", "max_length", "max_seq_length"),
    *("num_generations", "num_iterations", "steps_per_generation", "generation_batch_size"),
)
_KINDS = {
    "list": r"\b[Ll]ist\b(?!.*\bstr\]?$)|^(Optional\[)?[Ll]ist\[",
    "str": r"\bstr\b",
    "float": r"\bfloat\b",
    "int": r"\bint\b",
    "bool": r"\bbool\b",
}
_MAY_REACH_OPTIMIZER = re.compile(r"optim|sched|param_groups|\blr\b|\*\*kwargs")


@dataclass(eq=False)
class Handover:
    """One call of `train()`."""

    trainer: Instance
    total: Any = None  # the fact that stands for its updates
    job: str = ""
    values: dict[str, Any] = field(default_factory=dict)  # the arguments that the script sets
    places: dict[str, Any] = field(default_factory=dict)  # where it sets each
    examples: Any = None
    drawn: Any = None  # by the script's own sampler, in an epoch
    microbatches: Any = None  # of the script's own loader
    builds_its_own: str = ""
    dated_by: str = ""  # something that the script uses, and that later releases lack
    refusal: str = ""


native("lrsched.is_same")(lambda machine, a, b: same(a, b))
native("lrsched.run_length")(lambda machine: machine.fact(machine.unknown("the updates of the run"), "", "total"))
native("lrsched.initialise")(lambda machine, instance, args, kwargs: calls.initialise(machine, instance, args, kwargs))


@native("lrsched.is_imported_after")
def _is_imported_after(machine: Machine, first: str, second: str) -> Any:
    """Whether a package that patches another is imported in time. If it comes later, that is not known."""
    packages = [name.partition(".")[0] for name in machine.externals]
    if first not in packages:
        return False
    return packages.index(first) < packages.index(second) or machine.unknown(f"{first}_patches_{second}")


@native("lrsched.places_of_arguments")
def _places_of_arguments(machine: Machine, owner: Class, kwargs: Cells) -> Cells:
    """The line of each argument of the constructor being called, and of each default that the script's classes set."""
    places, here = machine.store.new_cells(), machine.site
    for each in reversed(owner.order):
        if each.is_dataclass and not each.module.is_model:
            file = each.module.label
            places |= {
                name: here if file.endswith(".ipynb") else Site(file, node.lineno)
                for name, node in each.annotations.items()
            }
    lines = {keyword.arg: keyword.lineno for keyword in getattr(machine.node, "keywords", ())}
    places |= {name: here._replace(line=lines.get(name, here.line)) for name in kwargs if name is not REST}
    return places


@native("lrsched.field_kinds")
def _field_kinds(machine: Machine, owner: Any) -> Cells:
    """How a parser converts each field of a dataclass: a key of `_KINDS`."""
    kinds = machine.store.new_cells()
    for each in reversed(owner.order) if isinstance(owner, Class) else ():
        for name, node in each.annotations.items() if each.is_dataclass else ():
            text = ast.unparse(node)
            kinds[name] = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, text)), "str")
    return kinds


@native("lrsched.only_fields")
def _only_fields(machine: Machine, owner: Any, values: Any) -> Any:
    cells = containers.mapping_of(machine, values)
    if cells is None or not isinstance(owner, Class):
        return values
    names = {REST, *calls.field_names(owner)}
    return machine.store.new_cells({key: value for key, value in cells.items() if key in names})


def _own_methods(owner: Class) -> Iterator[Function]:
    """Those that the script defines, the last to be defined first."""
    for each in owner.order:
        for method in each.attributes.values():
            if isinstance(method, Function) and not method.scope.module.is_model:
                yield method


@native("lrsched.replaced")
def _replaced(machine: Machine, instance: Instance, names: Sequence[str]) -> tuple[Function, ...]:
    """Those of some methods that the script replaces with code that does not call the original."""
    homes = (instance.attributes, *(each.attributes for each in instance.of.order))
    found = (home.get(name) for name in names for home in homes)
    own = (method for method in found if isinstance(method, Function) and not method.scope.module.is_model)
    return tuple(method for method in own if f"super().{method.name}(" not in ast.unparse(method.node))


def _site_of(method: Function) -> Site:
    return Site(getattr(method.node, "label", method.scope.module.label), method.node.lineno)


@native("lrsched.refuse_run")
def _refuse_run(machine: Machine, trainer: Instance, method: Function, how: str) -> None:
    machine.record(trainer, Handover(trainer, refusal=f"{_site_of(method)}: {method.name} {how}"))


@native("lrsched.check_hooks")
def _check_hooks(machine: Machine, optimizer: Any, scheduler: Any, holders: Any, followed: Sequence[str]) -> None:
    """Follow each method that Trainer may call as it runs. One that moves the rate is refused."""
    trainer, *others = holders
    hooks = [(trainer, each) for each in _own_methods(trainer.of) if each.name not in followed]
    hooks = [(owner, each) for owner, each in hooks if _is_hook(machine, trainer, each)]
    for callback in _callbacks(machine, others):
        hooks += [(callback, each) for each in _own_methods(callback.of) if each.name.startswith("on_")]
    given = {"optimizer": optimizer, "lr_scheduler": scheduler, "args": machine.attribute(trainer, "args")}
    for owner, method in hooks:
        if _MAY_REACH_OPTIMIZER.search("\n".join(map(ast.unparse, getattr(method.node, "body", ())))):
            _check_hook(machine, owner, method, given)


def _is_hook(machine: Machine, trainer: Instance, method: Function) -> bool:
    """A method that only the script's own code calls is followed where it is called."""
    call = f"self.{method.name}("
    return method.kind == "function" and not any(call in ast.unparse(each.node) for each in _own_methods(trainer.of))


def _check_hook(machine: Machine, owner: Instance, method: Function, given: dict[str, Any]) -> None:
    store = machine.store
    steps = store.loop.steps if store.loop else machine.steps
    state, count = machine.watched_state(), len(steps)
    names = [arg.arg for arg in method.node.args.args[1:]]
    kwargs = {name: machine.unknown(name, varies=True) for name in names} | given
    with store.given(machine.unknown(f"a call of {method.name}", varies=True)):
        calls.attempt(machine, lambda: calls.call(machine, method, [owner], kwargs), None)
    has_stepped = any(isinstance(step, Event) for step in steps[count:])
    del steps[count:]
    optimizer = given["optimizer"]
    if isinstance(optimizer, Instance) and (has_stepped or machine.watched_state()[optimizer] != state[optimizer]):
        outer, machine.site = machine.site, _site_of(method)
        calls.escape(machine, optimizer, f"is stepped or changed by {method.name}")
        machine.site = outer


def _callbacks(machine: Machine, values: Sequence[Any]) -> Iterator[Instance]:
    for value in values:
        if isinstance(value, Instance):
            yield value
        elif isinstance(value, Class):
            yield Instance(value, machine.store.new_cells(), machine.site)
        elif isinstance(value, Choice):
            yield from _callbacks(machine, value.args[1:])
        elif isinstance(value, Items | tuple):
            items = sequences.listed(machine, value)
            yield from _callbacks(machine, _callback_classes(machine) if items is None else items)


def _callback_classes(machine: Machine) -> list[Class]:
    """Any of these may be in a list that cannot be followed."""
    modules = [module for module in machine.modules.values() if not module.is_model]
    classes = (value for module in modules for value in module.names.values() if isinstance(value, Class))
    return [each for each in classes if each.unseen_base and each.unseen_base.path.endswith("Callback")]


@native("lrsched.hand_over")
def _hand_over(
    machine: Machine,
    trainer: Instance,
    total: Any,
    *,
    examples: Any,
    drawn: Any,
    microbatches: Any,
    has_own_scheduler: Any,
) -> None:
    """Record what `train()` is called with. `has_own_scheduler` is whether that is Trainer's own."""
    run = Handover(trainer, total, machine.attribute(trainer, "_job"), {}, {}, examples, drawn, microbatches)
    arguments = machine.attribute(trainer, "args")

    def record(arguments: Any, optimizer: Any, is_own: bool) -> None:
        handover = replace(run, values={}, places={})
        _read_arguments(machine, handover, arguments)
        _read_optimizer(machine, handover, optimizer, machine.attribute(arguments, "learning_rate"))
        if not is_own:
            handover.builds_its_own = "scheduler"
        if _replaced(machine, trainer, ["create_optimizer_and_scheduler"]):
            handover.dated_by = handover.dated_by or "create_optimizer_and_scheduler"
        machine.record(optimizer if isinstance(optimizer, Instance) else trainer, handover)

    def with_arguments(each: Any) -> None:
        def with_optimizer(optimizer: Any) -> None:
            machine.branch(
                has_own_scheduler, lambda: record(each, optimizer, True), lambda: record(each, optimizer, False)
            )

        machine.each_way(machine.attribute(trainer, "optimizer"), with_optimizer)

    machine.each_way(arguments, with_arguments)


def _read_arguments(machine: Machine, run: Handover, arguments: Any) -> None:
    if not (isinstance(arguments, Instance) and arguments.of.is_a("TrainingArguments")):
        text = arguments.roots[0].text if isinstance(arguments, Unknown) else "an object of another class"
        site = arguments.roots[0].site if isinstance(arguments, Unknown) else run.trainer.site
        run.refusal = f"{site}: the trainer's arguments come from {text}, which cannot be seen"
        return
    stock = next(each for each in arguments.of.order if each.module.is_model)
    places = containers.mapping_of(machine, machine.attribute(arguments, "_places")) or Cells()
    # A trainer that is given the arguments of another takes their defaults too.
    states_rate = machine.attribute(arguments, "_job") != run.job
    for key in (key for key in KEYS if key in calls.field_names(stock)):
        value, place = machine.attribute(arguments, key), machine.store.read(places, key)
        is_default = same(value, calls.field_default(machine, stock, key))
        is_needed = (key in places and key != "warmup_ratio") or (key == "learning_rate" and states_rate)
        if value is not None and (is_needed or not is_default):
            run.values[key] = value
            run.places[key] = place if isinstance(place, str | Site) else arguments.site
    if "evaluation_strategy" in places:
        run.dated_by = "evaluation_strategy"


def _read_optimizer(machine: Machine, run: Handover, optimizer: Any, stated: Any) -> None:
    """The peak is the rate of the optimizer's first group."""
    if not isinstance(optimizer, Instance) or not optimizer.of.is_a("Optimizer"):
        unseen = optimizer.roots[0] if isinstance(optimizer, Unknown) else machine.unknown("its class")
        run.refusal = run.refusal or f"{unseen.site}: the optimizer comes from {unseen.text}, which cannot be seen"
        return
    group = containers.item(machine, machine.attribute(optimizer, "param_groups"), 0)
    rate = machine.attribute(optimizer, "_hidden") or containers.item(machine, group, "initial_lr")
    if not same(rate, stated):
        run.values["learning_rate"], run.places["learning_rate"] = rate, optimizer.site
        run.builds_its_own = "optimizer"
