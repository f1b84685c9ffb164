"""`transformers.optimization`: `get_scheduler`, and the function behind each of its types.

The formulas and their boundary values are in `huggingface/curves.py`, with W = num_warmup_steps and
T = num_training_steps, which is also the run's length. Here W and T need not be whole, and nothing rounds them:

    the warmup                  divides by max(1, W), so lr(t) = P t / W up to the last t under W
    linear                      divides by max(1, T - W), so a shorter decay starts under P
    polynomial                  does not; with T < W it is at F as soon as the warmup ends
    cosine_warmup_with_min_lr   P (t + 1) / W is above P at the last t under a W that is not whole

Source: transformers 5.27.1, `optimization.py`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.segments import Segment, hold, in_force, rise
from lrsched_cli.formats import values
from lrsched_cli.formats.python.objects import Call
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.clocks import MAX_CYCLES
from lrsched_cli.sources.frameworks.constructors.binding import (
    Constructor,
    bind,
    call_batches,
    is_worked_out,
    optimizer_rate,
    pasted,
    updates_per_step,
)
from lrsched_cli.sources.frameworks.constructors.cycles import JUST_AFTER
from lrsched_cli.sources.frameworks.constructors.library import Curve, Library
from lrsched_cli.sources.frameworks.huggingface.curves import TYPES, Run
from lrsched_cli.sources.frameworks.huggingface.releases import RELEASES
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Origin

_WARMUP, _TOTAL, _OPTIONS = "num_warmup_steps", "num_training_steps", "scheduler_specific_kwargs"
_WITHOUT_END = ("constant", "constant_with_warmup", "inverse_sqrt")
# Before this release, get_wsd_schedule takes its lengths in another order.
_WSD_REORDERED = (4, 49)


def scheduler_type(reader: KeyReader, types: Sequence[str]) -> str:
    """The `name` of `get_scheduler`: a string, or a member of SchedulerType."""
    name = reader.document.get("name")
    if isinstance(name, Call) and name.function == "SchedulerType" and name.args:
        name = name.args[0]
    text = name.text if isinstance(name, values.Unresolved) else name
    if isinstance(text, str) and "SchedulerType." in text:
        name = text.rpartition("SchedulerType.")[2].removesuffix(".value")
    kind = replace(reader, document=reader.document.with_values({"name": name})).choice("name", types)
    reader.origins["decay"] = Origin("key", "name").explained(kind)
    if kind == "constant" and not is_worked_out(reader, _WARMUP):
        reader.ignored(_WARMUP, "The constant scheduler", "Choose constant_with_warmup.")
    return kind


def typed_curve(reader: KeyReader, kind: str, peak: float, options: KeyReader) -> Curve:
    """The curve of one type. `reader` has the two lengths, and `options` the type's other arguments."""
    has_end = kind not in _WITHOUT_END and not options.document.has("num_stable_steps")
    states_total = reader.document.has(_TOTAL) and not is_worked_out(reader, _TOTAL)
    total = _length(reader, _TOTAL, "total") if has_end or states_total else None
    warmup = 0 if kind == "constant" else _length(reader, _WARMUP, "warmup", total)
    # The Trainer's lengths are whole. What differs for those that are not is put right below.
    run = Run(peak, cast(int, warmup), cast(int, STAND_IN if total is None else total), Batches(), None)
    build, _ = TYPES[kind]
    schedule = build(options, run)
    reader.notes.findings[:] = [
        finding._replace(message=finding.message.replace("lr_scheduler_kwargs.", ""))
        for finding in reader.notes.findings
    ]
    if "floor" in reader.origins:
        floor = reader.origins["floor"]
        reader.origins["floor"] = floor._replace(name=floor.name.removeprefix("lr_scheduler_kwargs."))
    ramp = [_ramp(segment, kind, run) for segment in schedule.segments if segment.phase == "warmup"]
    later = [segment for segment in schedule.segments if segment.phase != "warmup"]
    if kind in ("linear", "polynomial") and run.total < run.warmup + 1:
        later = _short_decay(reader, kind, run, later)
    elif kind == "cosine_with_restarts" and (run.warmup % 1 or run.total % 1):
        later = pinned_restarts(later[0], run)
    facts = {"peak": peak, "floor": schedule.floor, "decay": schedule.decay, "warmup_end": warmup}
    return Curve(in_force([*ramp, *later]), None if total is None else math.ceil(total), facts=facts)


def _length(reader: KeyReader, key: str, role: str, total: float | None = None) -> float:
    """A length in steps. If the script works it out, its flag gives it."""
    if not is_worked_out(reader, key):
        length = reader.read(key, values.non_negative)
        reader.origins[role] = Origin("key", key)
        return int(length) if length % 1 == 0 else length
    per_step = updates_per_step(reader)
    updates = reader.length(role, call_batches(reader), math.ceil(total * per_step) if total else None)
    if updates is None:
        reader.need(role, f"{key} is {values.brief(reader.document.get(key))}")
        return STAND_IN
    return updates / per_step


def _ramp(ramp: Segment, kind: str, run: Run) -> Segment:
    ramp = replace(ramp, length=max(1, ramp.length))
    if kind != "cosine_warmup_with_min_lr" or run.warmup % 1 == 0:
        return ramp
    # The line runs on past the peak, up to W.
    last = ramp.first + (ramp.last - ramp.first) * (run.warmup - ramp.origin) / ramp.length
    return rise(run.warmup, ramp.first, last, origin=ramp.origin)


def _short_decay(reader: KeyReader, kind: str, run: Run, usual: list[Segment]) -> list[Segment]:
    """A decay of less than one step."""
    length, floor = run.total - run.warmup, usual[-1].first
    if kind == "polynomial" and not length and not reader.notes.missing:
        reader.refuse(_TOTAL, f"the scheduler divides by zero when it equals {_WARMUP}. Change either")
    if length <= 0:
        return [hold(run.warmup, floor)]
    first = run.peak * length if kind == "linear" else run.peak
    return [replace(usual[0], first=first, length=length), hold(run.total, floor)]


def pinned_restarts(wave: Segment, run: Run) -> list[Segment]:
    """Where a restart falls on a whole step, the rounding of a float decides between the peak and the floor."""
    segments, cycles = [wave], wave.cycles or 1
    for cycle in range(1, min(math.ceil(cycles), MAX_CYCLES)):
        restart = run.warmup + cycle * wave.length / cycles
        step = round(restart)
        if abs(restart - step) < JUST_AFTER:
            has_restarted = cycles * ((step - run.warmup) / wave.length) >= cycle
            segments += [
                hold(step, run.peak if has_restarted else 0.0, "decay"),
                replace(wave, start=step + JUST_AFTER),
            ]
    return [*segments, hold(run.end, 0.0)]


def _get_scheduler(reader: KeyReader, peak: float) -> Curve:
    kind = scheduler_type(reader, list(TYPES))
    written = reader.document.get(_OPTIONS) or {}
    if not isinstance(written, dict):
        reader.refuse(_OPTIONS, "the schedule depends on it, so write it out as a mapping")
    options = reader.within(Document(f"{reader.document.name}: {_OPTIONS}", written), section=f"{_OPTIONS}.")
    _, accepted = TYPES[kind]
    for key in map(str, written):
        if kind.startswith("constant"):
            options.ignored(key, f"The {kind} scheduler", "Remove it, or choose a type that decays.")
        elif key not in accepted:
            options.refuse(key, f"the {kind} scheduler fails on this option. Remove it")
    return typed_curve(reader, kind, peak, options)


def _of_type(kind: str) -> Callable[[KeyReader, float], Curve]:
    return lambda reader, peak: typed_curve(reader, kind, peak, reader)


def _inverse_sqrt(reader: KeyReader, peak: float) -> Curve:
    # Only `get_scheduler` ever dropped the timescale.
    return typed_curve(reader, "inverse_sqrt", peak, reader.as_release(RELEASES[-1]))


def _warmup_stable_decay(reader: KeyReader, peak: float) -> Curve:
    if reader.version < _WSD_REORDERED and not reader.document.has("num_stable_steps"):
        reader.refuse("num_stable_steps", "this release orders the lengths otherwise, so pass each by its name")
    return typed_curve(reader, "warmup_stable_decay", peak, reader)


_LENGTHS = f"optimizer {_WARMUP} {_TOTAL}"
_WAVE = f"{_LENGTHS} num_cycles last_epoch"
_WSD = (
    f"optimizer {_WARMUP} num_decay_steps {_TOTAL} num_stable_steps warmup_type decay_type min_lr_ratio num_cycles "
    "last_epoch"
)
# diffusers has these too, with the same arguments and rates.
SHARED = {
    "get_constant_schedule": Constructor("optimizer last_epoch", _of_type("constant")),
    "get_constant_schedule_with_warmup": Constructor(
        f"optimizer {_WARMUP} last_epoch", _of_type("constant_with_warmup")
    ),
    "get_cosine_schedule_with_warmup": Constructor(_WAVE, _of_type("cosine")),
    "get_cosine_with_hard_restarts_schedule_with_warmup": Constructor(_WAVE, _of_type("cosine_with_restarts")),
    "get_polynomial_decay_schedule_with_warmup": Constructor(
        f"{_LENGTHS} lr_end power last_epoch", _of_type("polynomial")
    ),
}
_FUNCTIONS = SHARED | {
    "get_scheduler": Constructor(f"name {_LENGTHS} {_OPTIONS}", _get_scheduler),
    "get_linear_schedule_with_warmup": Constructor(f"{_LENGTHS} last_epoch", _of_type("linear")),
    "get_inverse_sqrt_schedule": Constructor(f"optimizer {_WARMUP} timescale last_epoch", _inverse_sqrt),
    "get_cosine_with_min_lr_schedule_with_warmup": Constructor(
        f"{_WAVE} min_lr min_lr_rate", _of_type("cosine_with_min_lr")
    ),
    "get_cosine_with_min_lr_schedule_with_warmup_lr_rate": Constructor(
        f"{_WAVE} min_lr min_lr_rate warmup_lr_rate", _of_type("cosine_warmup_with_min_lr")
    ),
    "get_wsd_schedule": Constructor(_WSD, _warmup_stable_decay),
}
# What only diffusers' functions of the same names take.
_DIFFUSERS_KEYWORDS = {
    "get_scheduler": {"step_rules", "num_cycles", "power", "last_epoch"},
    "get_linear_schedule_with_warmup": {"f_min", "f_max"},
}


def fits(call: Call) -> bool:
    """Whether a call is free of what only diffusers has."""
    if call.function not in _DIFFUSERS_KEYWORDS:
        return call.function in _FUNCTIONS
    # The fifth argument of either is a number in diffusers. Here it is a mapping, or there is none.
    has_fifth_number = any(value is not None and not isinstance(value, dict) for value in call.args[4:])
    is_piecewise = "piecewise_constant" in call.args[:1]
    return not (has_fifth_number or is_piecewise or _DIFFUSERS_KEYWORDS[call.function] & call.kwargs.keys())


def _curve(reader: KeyReader) -> Curve:
    arguments, constructor = bind(reader, pasted(reader.document), _FUNCTIONS)
    curve: Curve = constructor.build(arguments, optimizer_rate(reader))
    return curve


LIBRARY = Library(("transformers",), _FUNCTIONS, _curve, takes_unqualified=fits)
