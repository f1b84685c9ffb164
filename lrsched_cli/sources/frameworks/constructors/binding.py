"""Bind a pasted call to a constructor's parameters. A call knows neither the batch nor the run's length."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.segments import Segment, fall, hold, in_force
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats import values
from lrsched_cli.formats.python.objects import Call
from lrsched_cli.sources.documents import Document, PastedCall
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.spec.lengths import ONE_EPOCH
from lrsched_cli.spelling import option, spelled

_MAX_CALLS = 1000


class Constructor(NamedTuple):
    """A library's class or function, and what makes a curve of its arguments."""

    parameters: str  # in positional order
    build: Callable[..., Any]


@dataclass(frozen=True)
class ScriptCall(PastedCall):
    """A call that a script makes, whose optimizer is known apart from it."""

    base_rate: float | None = None


@dataclass(frozen=True)
class _Arguments(Document):
    """A call's arguments, by the names of their parameters."""

    place: str = ""


def pasted(document: Document) -> Call | None:
    """The document's call, if it is one."""
    return document.call if isinstance(document, PastedCall) else None


def place(reader: KeyReader) -> str:
    """Where the outermost call is written, for a message."""
    return reader.document.place if isinstance(reader.document, _Arguments) else reader.document.name


def bind(reader: KeyReader, call: Any, constructors: Mapping[str, Constructor]) -> tuple[KeyReader, Constructor]:
    """A reader of one call's arguments, and its constructor. Flags stand in for those of the outermost call only."""
    if not isinstance(call, Call) or call.function not in constructors:
        raise Unsupported(reader.document.name, f"found {values.brief(call)} as a schedule")
    reader.notes.calls.append(call.function)
    if len(reader.notes.calls) > _MAX_CALLS:
        raise LrschedError(f"{reader.document.name}: more than {_MAX_CALLS:,} nested schedules.")
    constructor = constructors[call.function]
    names, where = constructor.parameters.split(), f"{place(reader)}: {call.function}"
    positional = dict(zip(names, call.args, strict=False))
    wrong = [name for name in call.kwargs if name not in names or name in positional]
    if wrong or len(call.args) > len(names):
        found = f"the argument {wrong[0]}" if wrong else f"{len(call.args)} arguments"
        raise LrschedError(f"{where} cannot take {found}. It takes: {', '.join(names)}.")
    # Calls are numbered as they are met, since two of them may have the same arguments.
    is_outermost = call is pasted(reader.document)
    section = "" if is_outermost else f"{call.function}#{len(reader.notes.calls) - 1}."
    document = _Arguments(where, positional | call.kwargs, place=place(reader))
    arguments = reader.within(document, section=section, keep_flags=is_outermost)
    if arguments.read("last_epoch", values.integer, -1) != -1:
        check = spelled(command="check-resume --step N", python="check_resume(plan, step=N)")
        arguments.refuse("last_epoch", f"remove it, and ask for the resumed rate with {check}")
    return arguments, constructor


def build(reader: KeyReader, call: Any, constructors: Mapping[str, Constructor], *extra: Any) -> tuple[Segment, ...]:
    """The segments of one call, in a library whose constructors give segments."""
    arguments, constructor = bind(reader, call, constructors)
    return in_force(constructor.build(arguments, *extra))


def children(reader: KeyReader, key: str, boundary_key: str | None = None) -> tuple[list[Any], list[int]]:
    """The nested calls, and the boundaries between them."""
    calls = reader.document.get(key)
    if type(calls) is not list or not calls:
        reader.refuse(key, "write the nested schedules out as a list of calls")
    if boundary_key is None:
        return calls, []
    boundaries = reader.read(boundary_key, values.list_of(values.count))
    if len(boundaries) != len(calls) - 1 or boundaries != sorted(boundaries):
        reader.refuse(boundary_key, f"write {len(calls) - 1} of them, in rising order")
    return calls, boundaries


def line(start: float, end: float, first: float, last: float, power: float = 1.0) -> list[Segment]:
    """From one rate to another by (1 - p)^power, and flat on either side."""
    span = fall(start, end, first, last, "linear" if power == 1 else "polynomial", parameter=power)
    if last <= first:
        return [hold(0, first, "stable"), span, hold(end, last)]
    return [hold(0, first, "warmup"), replace(span, phase="warmup", mirrored=power == 1), hold(end, last, "stable")]


def levels(starts: Sequence[float], rates: Sequence[float]) -> list[Segment]:
    """The first rate from 0, and each later one from its start."""
    later = [hold(start, rate, "decay") for start, rate in zip(starts, rates[1:], strict=True)]
    return [hold(0, rates[0], "stable"), *later]


def is_worked_out(reader: KeyReader, key: str) -> bool:
    """Whether only running the script would give an argument."""
    return isinstance(reader.document.get(key), Call | values.Unresolved)


def first_group_rate(rates: object) -> float:
    """A rate, or the first of a list with one for each parameter group."""
    if rates == []:
        raise values.BadValue("write a rate")
    return values.list_of(values.non_negative)(rates)[0]


def counts_epochs(reader: KeyReader) -> bool:
    """Whether the user says that the schedule is stepped once an epoch, so that the call's lengths count epochs."""
    return reader.flags.get("indexed_by") == "epochs"


def call_batches(reader: KeyReader) -> Batches:
    """What the flags say of the batch."""
    stage = Stage(
        batch_size=reader.flag("batch_size"),
        accumulation=reader.flag("accumulation") or 1,
        workers=reader.flag("workers"),
    )
    batches = replace(reader.batches(stage), stated_epoch=reader.flag("updates_per_epoch"))
    if counts_epochs(reader):
        for fact in ONE_EPOCH.lacks(batches):
            cause = option("indexed_by", "epochs") if "indexed_by" in reader.overrides.flags else "its own arguments"
            reader.need(fact, f"the rate moves once an epoch, by {cause}")
    return batches


def updates_per_step(reader: KeyReader) -> int:
    """The updates from one step of the scheduler to the next."""
    return (call_batches(reader).updates_per_epoch or STAND_IN) if counts_epochs(reader) else 1


def optimizer_rate(reader: KeyReader) -> float:
    """The rate that the optimizer was made with, which a scheduler scales."""
    document = reader.document
    rate = document.base_rate if isinstance(document, ScriptCall) else _pasted_rate(pasted(document))
    optimizer = reader.within(Document(document.name, {"the optimizer's lr": rate}))
    return optimizer.read("the optimizer's lr", values.positive, role="peak")


def _pasted_rate(call: Any) -> Any:
    """The `lr` of an optimizer that was pasted along with its scheduler."""
    while isinstance(call, Call) and "lr" not in call.kwargs:
        if call.function in ("SGD", "Adam", "AdamW", "RMSprop"):
            return next(iter(call.args[1:]), None)
        nested = next((argument for argument in call.args if isinstance(argument, Call | list)), None)
        call = call.kwargs.get("optimizer", call.kwargs.get("schedulers", nested))
        call = call[0] if type(call) is list and call else call
    return call.kwargs["lr"] if isinstance(call, Call) else None
