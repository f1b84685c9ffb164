"""The stored form of a schedule and of a `Scheduler`: plain data that JSON can hold.

Users keep these states. The quoted keys in this file are the format, whatever the classes call their fields:
to add, drop or reinterpret a key needs a new format version, and a reader for the old one.
"""

import base64
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.clock import Clock, Stretch
from lrsched_cli.core.schedule import MAX_TOTAL, Schedule
from lrsched_cli.core.segments import Segment
from lrsched_cli.core.shapes import FACTORS, SPANS
from lrsched_cli.core.table import Table
from lrsched_cli.errors import LrschedError

# A state has the lowest version that can hold it, so that older releases open all that they can evaluate.
_FORMULAS_VERSION = 1
_TABLES_VERSION = 2
_TABLE_NUMBERS = "<f8"


def to_state(schedule: Schedule, updates_done: int, group_ratios: list[float]) -> dict[str, Any]:
    """The state of a scheduler that has done `updates_done` updates."""
    return {
        "format": "lrsched",
        "format_version": _TABLES_VERSION if schedule.has_table else _FORMULAS_VERSION,
        "updates_done": updates_done,
        "group_ratios": list(group_ratios),
        "schedule": write_schedule(schedule),
    }


def from_state(state: Mapping[str, Any]) -> tuple[Schedule, int, list[float]]:
    """The schedule, the updates done and the ratios between parameter groups."""
    if not isinstance(state, Mapping) or state.get("format") != "lrsched":
        raise LrschedError("this state was not saved by lrsched's Scheduler.state_dict()")
    version = state.get("format_version")
    refuse_version(version, _TABLES_VERSION)
    with damage_as_error("Scheduler"):
        done, ratios = state["updates_done"], [float(ratio) for ratio in state["group_ratios"]]
        schedule = checked_schedule(state["schedule"], done, ratios)
        if schedule.has_table and version == _FORMULAS_VERSION:
            raise ValueError("this format version has no tables")
    return schedule, done, ratios


def refuse_version(version: object, latest: int) -> None:
    if version not in range(1, latest + 1):
        raise LrschedError(
            f"the state has format version {version!r:.80}, and this release reads up to {latest}. Upgrade lrsched-cli."
        )


@contextmanager
def damage_as_error(owner: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise LrschedError(f"the {owner} state is damaged ({type(error).__name__}: {error})") from error


def checked_schedule(data: Mapping[str, Any], done: int, ratios: list[float]) -> Schedule:
    """A stored schedule, which must give finite rates where its run stands."""
    schedule = _read_schedule(data)
    _check_counts(done, schedule.total)
    if not all(map(math.isfinite, [*ratios, schedule.peak, schedule.floor, schedule.warmup, schedule.lr(done)])):
        raise ValueError("a rate is not finite")
    return schedule


def _check_counts(done: object, total: object) -> None:
    is_done_valid = type(done) is int and done >= 0
    is_total_valid = type(total) is int and 0 < total <= MAX_TOTAL
    if not (is_done_valid and is_total_valid):
        raise ValueError("a count is out of range")


def _check_keys(data: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    """A key that this release would not write may change the rates, so it is never passed over."""
    for key in data:
        if key not in known:
            raise ValueError(f"unknown key {key!r:.80}")


def write_schedule(schedule: Schedule) -> dict[str, Any]:
    return {
        "segments": [_write_segment(segment) for segment in schedule.segments],
        "total": schedule.total,
        "peak": schedule.peak,
        "floor": schedule.floor,
        "decay": schedule.decay,
        "warmup_end": schedule.warmup_end,
        "clock": _write_clock(schedule.clock),
        "holds_end": schedule.holds_end,
        "weight_decay": schedule.weight_decay,
        "float32": schedule.float32,
    }


def _read_schedule(data: Mapping[str, Any]) -> Schedule:
    schedule = Schedule(
        segments=tuple(_read_segment(segment) for segment in data["segments"]),
        total=data["total"],
        peak=data["peak"],
        floor=data["floor"],
        decay=data["decay"],
        warmup_end=data["warmup_end"],
        clock=_read_clock(data["clock"]),
        holds_end=data["holds_end"],
        weight_decay=data["weight_decay"],
        float32=data["float32"],
    )
    _check_keys(data, write_schedule(schedule))
    return schedule


def _write_segment(segment: Segment) -> dict[str, Any]:
    return {
        "start": segment.start,
        "phase": segment.phase,
        "shape": segment.shape,
        "first": segment.first,
        "last": segment.last,
        "origin": segment.origin,
        "length": segment.length,
        "parameter": segment.parameter,
        "mirrored": segment.mirrored,
        "cycles": segment.cycles,
        "unit": segment.unit,
        "times": [_write_segment(factor) for factor in segment.times],
        **({"table": _write_table(segment.table)} if segment.table else {}),
    }


def _read_segment(data: Mapping[str, Any]) -> Segment:
    segment = Segment(
        start=data["start"],
        phase=data["phase"],
        shape=data["shape"],
        first=data["first"],
        last=data["last"],
        origin=data["origin"],
        length=data["length"],
        parameter=data["parameter"],
        mirrored=data["mirrored"],
        cycles=data["cycles"],
        unit=data["unit"],
        times=tuple(_read_segment(factor) for factor in data["times"]),
        table=_read_table(data["table"]) if data["shape"] == "table" else None,
    )
    _check_keys(data, _write_segment(segment))
    numbers = segment.start, segment.first, segment.last, segment.origin, segment.parameter, segment.cycles or 1
    if segment.shape not in (*SPANS, *FACTORS, "constant", "table"):
        raise ValueError("a segment's shape is unknown")
    if not all(map(math.isfinite, numbers)) or segment.length == 0 or math.isnan(segment.length):
        raise ValueError("a segment's numbers are not valid")
    return segment


def _write_table(table: Table) -> str:
    """As text, since a list of a million floats is slow to build, to save and to load."""
    return base64.b64encode(table.rates.astype(_TABLE_NUMBERS).tobytes()).decode()


def _read_table(text: str) -> Table:
    rates = np.frombuffer(base64.b64decode(text, validate=True), dtype=_TABLE_NUMBERS)
    if not (rates.size and np.isfinite(rates).all()):
        raise ValueError("a table's rates are not valid")
    return Table(rates)


def _write_clock(clock: Clock) -> dict[str, Any]:
    return {
        "batches": _write_batches(clock.batches),
        "planned_total": clock.planned_total,
        "stretches": [[stretch.at, stretch.total] for stretch in clock.stretches],
    }


def _read_clock(data: Mapping[str, Any]) -> Clock:
    clock = Clock(
        batches=_read_batches(data["batches"]),
        planned_total=data["planned_total"],
        stretches=tuple(Stretch(at=at, total=total) for at, total in data["stretches"]),
    )
    _check_keys(data, _write_clock(clock))
    return clock


def _write_batches(batches: Batches) -> dict[str, Any]:
    return {
        "stages": [_write_stage(stage) for stage in batches.stages],
        "sequence_length": batches.sequence_length,
        "dataset_size": batches.dataset_size,
        "stated_epoch": batches.stated_epoch,
    }


def _read_batches(data: Mapping[str, Any]) -> Batches:
    batches = Batches(
        stages=tuple(_read_stage(stage) for stage in data["stages"]),
        sequence_length=data["sequence_length"],
        dataset_size=data["dataset_size"],
        stated_epoch=data["stated_epoch"],
    )
    _check_keys(data, _write_batches(batches))
    return batches


def _write_stage(stage: Stage) -> dict[str, Any]:
    return {
        "at": stage.at,
        "batch_size": stage.batch_size,
        "accumulation": stage.accumulation,
        "workers": stage.workers,
        "stated_batch": stage.stated_batch,
        "rate_scale": stage.rate_scale,
    }


def _read_stage(data: Mapping[str, Any]) -> Stage:
    stage = Stage(
        at=data["at"],
        batch_size=data["batch_size"],
        accumulation=data["accumulation"],
        workers=data["workers"],
        stated_batch=data["stated_batch"],
        rate_scale=data["rate_scale"],
    )
    _check_keys(data, _write_stage(stage))
    return stage
