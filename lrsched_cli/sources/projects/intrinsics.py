"""What the models can ask of the interpreter, as functions of the module `lrsched`."""

import math
from typing import Any

from lrsched_cli.formats.python import containers, instances, resuming, sequences, unseen
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Cells, Class, Data, Instance, Native, Once, Stream
from lrsched_cli.formats.python.source_text import literal
from lrsched_cli.formats.python.stock import NATIVES
from lrsched_cli.formats.python.terms import Fact, Unknown, derived, is_open, same
from lrsched_cli.sources.projects.library_curves import LibraryCall

REFUSED = "refused"  # the tag of an unknown that no option can supply; its text says why

native("lrsched.here")(lambda machine: machine.site)
native("lrsched.new")(lambda machine, owner: Instance(owner, machine.store.new_cells(), machine.site))
native("lrsched.workers")(lambda machine: machine.workers)
native("lrsched.arguments")(lambda machine: machine.store.new_list(machine.outside.arguments))
native("lrsched.literal")(
    lambda machine, text: text if is_open(text) else containers.from_plain(machine, literal(text))
)
native("lrsched.assume_fresh_run")(lambda machine: resuming.assume_fresh_run(machine))
native("lrsched.may_be_resuming")(lambda machine: resuming.note_restoring(machine))
native("lrsched.assuming")(lambda machine, what: machine.assumptions.append(f"{what}, at {machine.site}"))
native("lrsched.array_of")(lambda machine, size: sequences.sized(machine, machine.fact(size, "")))
native("lrsched.escape")(lambda machine, value, how: unseen.escape(machine, value, how))

native("lrsched.is_known")(lambda machine, value: not is_open(value))
native("lrsched.is_unknown")(lambda machine, value: isinstance(value, Unknown))
native("lrsched.is_same")(lambda machine, a, b: same(a, b))
# Unlike `is None`, it takes an unknown argument to have been given.
native("lrsched.is_none")(lambda machine, value: machine.each_way(value, lambda each: each is None))
native("lrsched.package")(lambda machine, value: value.package if isinstance(value, Unknown) else "")
native("lrsched.is_object")(lambda machine, value: isinstance(value, Unknown) and value.is_object)
native("lrsched.is_imported")(lambda machine, name: name in machine.externals)
native("lrsched.is_array")(lambda machine, value: isinstance(value, Stream) and value.is_array)
native("lrsched.is_stream")(
    lambda machine, value: isinstance(value, Once) or (isinstance(value, Stream) and not value.is_array)
)


@native("lrsched.is_a")
def _is_a(machine: Machine, value: Any, kind: Any) -> Any:
    """As `isinstance`, but false for an unknown."""
    test = NATIVES["builtins.isinstance"]
    return machine.each_way(value, lambda each: not isinstance(each, Unknown) and machine.call(test, each, kind))


@native("lrsched.unknown")
def _unknown(machine: Machine, name: Any = None, *, package: str = "", is_object: bool = False, tag: str = "") -> Any:
    """A value that only a run would give. `--set` supplies it by its name, which by default is the user's call."""
    if isinstance(name, Unknown):
        return derived(name)
    unknown = machine.unknown(name if isinstance(name, str) else None, varies=machine.store.loop is not None)
    unknown.package, unknown.is_object, unknown.tag = package, is_object, tag
    return unknown


@native("lrsched.refused")
def refused(machine: Machine, why: str) -> Unknown:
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
def _field_names(machine: Machine, owner: Any, only_init: bool = False) -> Any:
    owner = owner.of if isinstance(owner, Instance) else owner
    if not isinstance(owner, Class):
        return machine.unknown()
    return tuple(name for name in instances.field_names(owner) if not only_init or instances.is_in_init(owner, name))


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


@native("lrsched.steps")
def _steps(machine: Machine, count: Any) -> Stream:
    """Batches that are only counted. A count such as len(x) // batch_size still shows what the data is."""
    formula = count.args[0] if isinstance(count, Fact) else count
    return Stream(count, lambda _: machine.unknown("a batch", varies=True), sequences.batching(formula, 1))


@native("lrsched.curve")
def _curve(machine: Machine, name: str, base_rate: Any, /, *args: Any, **kwargs: Any) -> Native:
    """The function from position to rate of a library's constructor, by its dotted name and its arguments."""
    call = LibraryCall(machine, name, (base_rate, args, Cells(kwargs)))
    return Native(name, lambda machine, position: call.at(position))
