"""What the models of libraries that run or wrap the loop ask of the interpreter."""

from typing import Any

from lrsched_cli.formats.python import containers, operators, sequences
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Bound, Cells, Data, Function, Instance, Stream
from lrsched_cli.formats.python.terms import Fact, Unknown, reachable


@native("lrsched.share_of")
def _share_of(machine: Machine, loader: Any, count: Any, workers: Any, each: Any = None, split: Any = 1) -> Stream:
    """One worker's pass over a loader: `count` batches, each cut in `split`. `each` is called with every index."""
    whole = sequences.stream_of(machine, loader, None).data

    def item(index: Any) -> Any:
        if each is not None:
            machine.call(each, index)
        # Several workers' last batches may be padded, in each library's own way.
        is_alone = workers == 1 or machine.outside.workers == 1
        return sequences.batch_of(machine, whole if is_alone else None, index)

    if whole is None:
        return Stream(count, item)
    batch_size = whole.batch_size if split == 1 else operators.arithmetic(machine, "floordiv", whole.batch_size, split)
    return Stream(count, item, Data(whole.examples, batch_size, workers, whole.site))


@native("lrsched.named_length")
def _named_length(machine: Machine, iterable: Any, name: str) -> Any:
    """How many items it gives. `--set` supplies that by a name, though the script never asks for it."""
    length = sequences.stream_of(machine, iterable, None).length
    if isinstance(length, Fact) and name not in length.names:
        length.names.append(name)
    return length


@native("lrsched.stated_workers")
def _stated_workers(machine: Machine) -> Any:
    """As `workers`, but a plain number if the user or a launcher has given one."""
    return machine.outside.workers or machine.workers


@native("lrsched.own_method")
def _own_method(machine: Machine, value: Any, name: str) -> Any:
    """A method that the project defines for an object; None if only a library does."""

    def find(each: Any) -> Any:
        method = machine.method(each, name)
        is_models = isinstance(method, Bound) and isinstance(method.function, Function)
        return None if is_models and method.function.scope.module.is_model else method

    return machine.each_way(value, find)


@native("lrsched.parameter_names")
def _parameter_names(machine: Machine, method: Any) -> tuple[str, ...]:
    function = method.function if isinstance(method, Bound) else method
    return tuple(each.arg for each in function.node.args.args) if isinstance(function, Function) else ()


@native("lrsched.is_seen_or_harmless")
def _is_seen_or_harmless(machine: Machine, value: Any) -> Any:
    """Whether all of an object's code is followed, or comes from a library that changes no rate."""

    def check(each: Any) -> bool:
        unseen = each.of.unseen_base if isinstance(each, Instance) else each
        return not isinstance(unseen, Unknown) or machine.libraries.is_harmless(unseen, "")

    return machine.each_way(value, check)


@native("lrsched.constructor_arguments")
def _constructor_arguments(machine: Machine, instance: Any) -> Cells:
    """The arguments of the `__init__` calls under way for an object, as they now stand. A subclass's come last."""
    found = machine.store.new_cells()
    for frame in reversed(machine.frames):
        if frame.function.name == "__init__" and frame.scope.receiver is instance:
            spec, names = frame.function.node.args, frame.scope.names
            for each in [*spec.posonlyargs, *spec.args, *spec.kwonlyargs][1:]:
                found[each.arg] = machine.store.read(names, each.arg)
            if spec.kwarg:
                containers.update(machine, found, machine.store.read(names, spec.kwarg.arg))
    return found


@native("lrsched.start_workers")
def _start_workers(machine: Machine, count: Any) -> None:
    """The script itself starts so many processes. From here on, `workers` gives that number."""
    if isinstance(count, int) and count >= 1:
        machine.outside.workers, machine.workers = count, machine.fact(count, "", "workers")


@native("lrsched.same_size")
def _same_size(machine: Machine, first: Any, again: Any) -> None:
    """The same code has built a dataset twice. If the code does not give its size, one number stands for both."""
    if not isinstance(first, Fact) or not isinstance(again, Fact) or again.loop or again in reachable([first]):
        return
    if any(isinstance(part, Unknown) for part in reachable([again])):
        again.args = (first,)
