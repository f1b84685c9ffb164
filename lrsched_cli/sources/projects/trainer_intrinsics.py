"""What the models of Hugging Face's trainers ask of the interpreter."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lrsched_cli.formats.python import attributes, containers, instances
from lrsched_cli.formats.python.built_ins import argument
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import REST, Cells, Class, Function, Instance
from lrsched_cli.formats.python.terms import Site, Unknown, same
from lrsched_cli.sources.projects.trainer_hooks import site_of

# The arguments that the framework modules read.
KEYS = (
    *("learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio", "weight_decay"),
    *("max_steps", "num_train_epochs", "optim", "deepspeed", "accelerator_config", "parallelism_config"),
    *("per_device_train_batch_size", "per_gpu_train_batch_size", "gradient_accumulation_steps"),
    *("dataloader_drop_last", "train_sampling_strategy", "auto_find_batch_size", "max_length", "max_seq_length"),
    *("num_generations", "num_iterations", "steps_per_generation", "generation_batch_size"),
)
_OLD_KEY = "evaluation_strategy"  # it sets no rate, but tells the release
_KINDS = {
    "list": r"\b[Ll]ist\b(?!.*\bstr\]?$)|^(Optional\[)?[Ll]ist\[",
    "str": r"\bstr\b",
    "float": r"\bfloat\b",
    "int": r"\bint\b",
    "bool": r"\bbool\b",
}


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
    keeps_ratio: bool = False  # its arguments take `warmup_ratio` with any release
    refusal: str = ""
    made: Any = None  # the fact that stands for the updates that it makes before a callback ends it
    stops: Sequence[Any] = ()  # the callbacks that may end it
    may_drop: bool = False  # a recent TRL may train on fewer examples than it is given

    def own_reader(self) -> Callable[..., Any] | None:
        """What reads this call in place of `handover.read_run`, if the trainer is not Hugging Face's."""
        return None


native("lrsched.run_length")(lambda machine: machine.fact(machine.unknown("the updates of the run"), "", "total"))


@native("lrsched.initialise")
def _initialise(machine: Machine, instance: Instance, args: Any, kwargs: Any) -> None:
    if not isinstance(args, tuple | list) or not isinstance(kwargs, dict):
        args, kwargs = (), {REST: machine.unknown()}
    instances.initialise(machine, instance, args, kwargs)


@native("lrsched.is_imported_after")
def _is_imported_after(machine: Machine, package: str, instance: Instance) -> bool:
    """Whether a package that replaces an object's class was imported before the script took that class."""
    for name, value in machine.externals.items():
        if name == package:
            return True
        if name.startswith("trl.") and isinstance(value, Class) and value in instance.of.order:
            break
    return False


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
    if not isinstance(kwargs.get(_OLD_KEY), str):  # a script that passes it only to some releases runs on any
        places.pop(_OLD_KEY, None)
    return places


@native("inspect.signature")
def _signature(machine: Machine, owner: Any) -> Unknown:
    """Scripts that run on several releases pass only the arguments that the installed one has."""
    written, signature = argument(machine), machine.unknown()
    match written:
        case ast.Attribute(ast.Name() | ast.Attribute() as named, "__init__") if machine.caller:
            owner = machine.evaluate(named, machine.caller)
    if isinstance(owner, Class) and owner.is_a("TrainingArguments"):
        parameters = machine.store.new_cells({name: machine.unknown(name) for name in instances.field_names(owner)})
        attributes.set_attribute(machine, signature, "parameters", parameters)
    return signature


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
    names = {REST, *instances.field_names(owner), *([_OLD_KEY] if owner.is_a("TrainingArguments") else [])}
    return machine.store.new_cells({key: value for key, value in cells.items() if key in names})


@native("lrsched.replaced")
def _replaced(machine: Machine, instance: Instance, names: Sequence[str]) -> tuple[Function, ...]:
    """Those of some methods that the script replaces with code that does not call the original."""
    homes = (instance.attributes, *(each.attributes for each in instance.of.order))
    found = (home.get(name) for name in names for home in homes)
    own = (method for method in found if isinstance(method, Function) and not method.scope.module.is_model)
    return tuple(method for method in own if f"super().{method.name}(" not in ast.unparse(method.node))


@native("lrsched.refuse_run")
def _refuse_run(machine: Machine, trainer: Instance, method: Function, how: str) -> None:
    machine.record(trainer, Handover(trainer, refusal=f"{site_of(method)}: {method.name} {how}"))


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
    made: Any,
    stops: Sequence[Any],
    may_drop: Any,
) -> None:
    """Record what `train()` is called with. `has_own_scheduler` is whether that is Trainer's own."""
    run = Handover(trainer, total, machine.attribute(trainer, "_job"))
    run.examples, run.drawn, run.microbatches = examples, drawn, microbatches
    run.made, run.stops, run.may_drop = made, stops, may_drop is not False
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
    for key in (key for key in KEYS if key in instances.field_names(stock)):
        value, place = machine.attribute(arguments, key), machine.store.read(places, key)
        is_default = same(value, instances.field_default(machine, stock, key))
        is_needed = (key in places and key != "warmup_ratio") or (key == "learning_rate" and states_rate)
        if value is not None and (is_needed or not is_default):
            run.values[key] = value
            run.places[key] = place if isinstance(place, str | Site) else arguments.site
    run.dated_by = _OLD_KEY if _OLD_KEY in places else run.trainer.attributes.get("_dated_by", "")
    run.keeps_ratio = machine.attribute(arguments, "_keeps_ratio") is True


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
