"""What PyTorch, optax and Keras share: a pasted constructor, which knows neither the batch nor the run's length."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Stage
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import SPANS, Segment, fall, hold, in_force
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats import values
from lrsched_cli.formats.python import Call
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.key_reader import KeyReader

_MAX_CALLS = 1000


class Constructor(NamedTuple):
    parameters: str  # in positional order
    build: Callable[..., Sequence[Segment]]


def is_call_of(document: Document, constructors: Mapping[str, Constructor]) -> bool:
    return isinstance(document.call, Call) and document.call.function in constructors


def build(keys: KeyReader, call: Any, constructors: Mapping[str, Constructor], *extra: Any) -> tuple[Segment, ...]:
    """The segments of one call. Flags stand in for the arguments of the outermost call only."""
    if not isinstance(call, Call) or call.function not in constructors:
        raise Unsupported(keys.document.name, f"found {values.brief(call)} as a schedule")
    keys.calls.append(call.function)
    if len(keys.calls) > _MAX_CALLS:
        raise LrschedError(f"{keys.document.name}: more than {_MAX_CALLS:,} nested schedules.")
    parameters, constructor = constructors[call.function]
    names, where = parameters.split(), f"--call: {call.function}"
    positional = dict(zip(names, call.args, strict=False))
    wrong = [name for name in call.kwargs if name not in names or name in positional]
    if wrong or len(call.args) > len(names):
        found = f"the argument {wrong[0]}" if wrong else f"{len(call.args)} arguments"
        raise LrschedError(f"{where} cannot take {found}. It takes: {', '.join(names)}.")
    arguments = keys.within(Document(where, "call", positional | call.kwargs), keep_flags=call is keys.document.call)
    if arguments.read("last_epoch", values.integer, -1) != -1:
        arguments.refuse("last_epoch", "remove it, and ask for the resumed rate with check-resume --step N")
    return in_force(constructor(arguments, *extra))


def children(keys: KeyReader, key: str, boundary_key: str | None = None) -> tuple[list[Any], list[int]]:
    """The nested calls, and the boundaries between them."""
    calls = keys.document.get(key)
    if type(calls) is not list or not calls:
        keys.refuse(key, "write the nested schedules out as a list of calls")
    boundaries = keys.read(boundary_key, values.list_of(values.count)) if boundary_key else []
    if boundary_key and (len(boundaries) != len(calls) - 1 or boundaries != sorted(boundaries)):
        keys.refuse(boundary_key, f"write {len(calls) - 1} of them, in rising order")
    return calls, boundaries


def line(start: float, end: float, first: float, last: float, power: float = 1.0) -> list[Segment]:
    """From one rate to another by (1 - p)^power, and flat on either side."""
    span = fall(start, end, first, last, "linear" if power == 1 else "polynomial", parameter=power)
    if last <= first:
        return [hold(0, first, "stable"), span, hold(end, last)]
    return [hold(0, first, "warmup"), replace(span, phase="warmup", mirrored=power == 1), hold(end, last, "stable")]


def call_schedule(
    keys: KeyReader, segments: Sequence[Segment], *, total: int | None = None, float32: bool = False
) -> Schedule:
    """Finish a schedule. Its length is `--total`, or the `total` that the call states, or where its decay ends."""
    stage = Stage(0, keys.flag("batch_size"), keys.flag("accumulation") or 1, keys.flag("workers"))
    batches = keys.batches(stage)
    total = keys.length("total", batches) or total
    last = next((segment for segment in reversed(segments) if segment.phase != "floor"), segments[-1])
    if total is None:
        ends = [s.end for s in (last, *last.times) if s.shape in SPANS and s.phase == "decay" and not s.cycles]
        if not ends:
            keys.need("total", "the schedule has no end of its own")
        total = math.ceil(max(ends, default=1))
        keys.origins["total"] = "where the decay ends, as the call gives no run length; --total sets one"
    rates = [s.last if s.phase == "warmup" and s.shape in SPANS else s.first for s in segments if s.phase != "floor"]
    if not 0 < max(rates, default=0) < math.inf:
        raise LrschedError(f"{keys.document.name}: the rates are all 0, or overflow. Check the arguments.")
    falling = next((segment for segment in segments if segment.phase == "decay"), None)
    names = {"staircase": "step", "constant": "step"}
    after = next((segment for segment in segments if segment.phase != "warmup"), segments[-1])
    described = {
        "peak": max(rates),
        "floor": segments[-1].first if segments[-1].shape == "constant" else segments[-1].last,
        "decay": names.get(falling.shape, falling.shape) if falling else "constant",
        "warmup_end": after.start,
        "weight_decay": keys.flag("weight_decay"),
    }
    for role in ("peak", "floor", "warmup", "decay"):
        keys.origins.setdefault(role, keys.calls[0])
    return keys.schedule(segments, total, batches, float32=float32, **described)
