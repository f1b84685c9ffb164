"""Bind a pasted call to a constructor's parameters. A call knows neither the batch nor the run's length."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, in_force, on_clock
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats import values
from lrsched_cli.formats.python import Call
from lrsched_cli.sources.documents import Document, PastedCall
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Origin
from lrsched_cli.sources.spec.lengths import ONE_EPOCH
from lrsched_cli.spelling import option, option_name, spelled

_MAX_CALLS = 1000


class Constructor(NamedTuple):
    """A library's class or function, and the segments that its arguments give."""

    parameters: str  # in positional order
    build: Callable[..., Sequence[Segment]]


def pasted(document: Document) -> Call | None:
    """The document's call, if it is one."""
    return document.call if isinstance(document, PastedCall) else None


def is_call_of(document: Document, constructors: Mapping[str, Constructor]) -> bool:
    """Whether the document is a call of one of the constructors."""
    call = pasted(document)
    return call is not None and call.function in constructors


def build(reader: KeyReader, call: Any, constructors: Mapping[str, Constructor], *extra: Any) -> tuple[Segment, ...]:
    """The segments of one call. Flags stand in for the arguments of the outermost call only."""
    if not isinstance(call, Call) or call.function not in constructors:
        raise Unsupported(reader.document.name, f"found {values.brief(call)} as a schedule")
    reader.notes.calls.append(call.function)
    if len(reader.notes.calls) > _MAX_CALLS:
        raise LrschedError(f"{reader.document.name}: more than {_MAX_CALLS:,} nested schedules.")
    parameters, constructor = constructors[call.function]
    names, where = parameters.split(), f"{option_name('call')}: {call.function}"
    positional = dict(zip(names, call.args, strict=False))
    wrong = [name for name in call.kwargs if name not in names or name in positional]
    if wrong or len(call.args) > len(names):
        found = f"the argument {wrong[0]}" if wrong else f"{len(call.args)} arguments"
        raise LrschedError(f"{where} cannot take {found}. It takes: {', '.join(names)}.")
    # Calls are numbered as they are met, since two of them may have the same arguments.
    is_outermost = call is pasted(reader.document)
    section = "" if is_outermost else f"{call.function}#{len(reader.notes.calls) - 1}."
    arguments = reader.within(Document(where, positional | call.kwargs), section=section, keep_flags=is_outermost)
    if arguments.read("last_epoch", values.integer, -1) != -1:
        check = spelled(command="check-resume --step N", python="check_resume(plan, step=N)")
        arguments.refuse("last_epoch", f"remove it, and ask for the resumed rate with {check}")
    return in_force(constructor(arguments, *extra))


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
            reader.need(fact, f"the rate moves once an epoch, by {option('indexed_by', reader.flag('indexed_by'))}")
    return batches


def updates_per_step(reader: KeyReader) -> int:
    """The updates from one step of the scheduler to the next."""
    return (call_batches(reader).updates_per_epoch or STAND_IN) if counts_epochs(reader) else 1


def call_schedule(
    reader: KeyReader, segments: Sequence[Segment], *, steps: int | None = None, float32: bool = False
) -> Schedule:
    """Finish a schedule. Its length is the user's, or the `steps` that the call states, or where its decay ends."""
    batches = call_batches(reader)
    total = reader.length("total", batches) or (steps or _end_of_decay(reader, segments)) * updates_per_step(reader)
    if counts_epochs(reader):
        segments = on_clock(segments, reader.flag("indexed_by"))
    rates = [_highest(segment) for segment in segments if segment.phase != "floor"]
    if not 0 < max(rates, default=0) < math.inf:
        raise LrschedError(f"{reader.document.name}: the rates are all 0, or overflow. Check the arguments.")
    falling = next((segment for segment in segments if segment.phase == "decay"), None)
    names = {"staircase": "step", "constant": "step"}
    after = next((segment for segment in segments if segment.phase != "warmup"), segments[-1])
    described = {
        "peak": max(rates),
        "floor": segments[-1].first if segments[-1].shape == "constant" else segments[-1].last,
        "decay": names.get(falling.shape, falling.shape) if falling else "constant",
        "warmup_end": after.start,
        "weight_decay": reader.flag("weight_decay"),
    }
    for role in ("peak", "floor", "warmup", "decay"):
        reader.origins.setdefault(role, Origin("rule", reader.notes.calls[0]))
    return reader.schedule(segments, total, batches, float32=float32, **described)


def _end_of_decay(reader: KeyReader, segments: Sequence[Segment]) -> int:
    last = next((segment for segment in reversed(segments) if segment.phase != "floor"), segments[-1])
    factors = (last, *last.times)
    ends = [part.end for part in factors if part.shape in SPANS and part.phase == "decay" and not part.cycles]
    if not ends:
        reader.need("total", "the schedule has no end of its own")
    reason = f"where the decay ends, as the call gives no run length; {option('total')} sets one"
    reader.origins["total"] = Origin("rule", reason)
    return math.ceil(max(ends, default=STAND_IN))


def _highest(segment: Segment) -> float:
    rises = segment.phase == "warmup" and segment.shape in SPANS
    return segment.last if rises else segment.first
