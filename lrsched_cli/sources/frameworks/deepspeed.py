"""DeepSpeed's three warmup schedulers.

Their counter starts at -1 and steps after the optimizer, so update t gets the scheduler's value at t - 1.
With peak P, start S, W = max(2, warmup_num_steps) and H = total_num_steps, the warmup is S + (P - S) u for
1 <= t <= W, where u = ln t / ln W by default, or (t - 1) / W if linear. Then:

    WarmupLR         P; lr(0) = S
    WarmupDecayLR    S + (P - S) (H - t + 1) / (H - W); lr(0) = S, and S again from H + 1 on
    WarmupCosineLR   F + (P - F) (1 + cos(pi (t - W) / (H - W))) / 2; lr(0) = 0, and F = P x cos_min_ratio from H on

Source: DeepSpeed 0.20.4, `deepspeed/runtime/lr_schedules.py`. The constants below date its changes.
"""

from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats import values
from lrsched_cli.formats.values import Unresolved
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.contract import Framework, Restating
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Origin
from lrsched_cli.spelling import option

PARAMS = "scheduler.params."
SIZE, ACCUMULATION, GLOBAL = "train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "train_batch_size"
_MIN_WARMUP = 2
_RATE = "optimizer.params.lr"
# The first release with each behaviour.
_SETS_FIRST_RATE = (0, 15, 3)  # before, update 0 keeps the optimizer's own rate
_INHERITS_PEAK = (0, 17, 2)  # before, WarmupLR peaks at 0.001 by default
_HOLDS_FLOOR = (0, 19, 3)  # before, the cosine climbs again past H
_COMMON = ("warmup_num_steps", "warmup_type", "last_batch_iteration")
_TYPES = {
    "warmuplr": (*_COMMON, "warmup_min_lr", "warmup_max_lr"),
    "warmupdecaylr": (*_COMMON, "warmup_min_lr", "warmup_max_lr", "total_num_steps"),
    "warmupcosinelr": (*_COMMON, "warmup_min_ratio", "cos_min_ratio", "total_num_steps"),
}


def recognises(document: Document) -> bool:
    """By the sections and batch keys of its config."""
    has_batch_and_optimizer = document.has(GLOBAL) and document.has("optimizer.params")
    return has_batch_and_optimizer or document.has("zero_optimization", SIZE, "scheduler.params")


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config that stands alone."""
    if not reader.document.has("scheduler"):
        raise LrschedError(
            f"{reader.document.name}: this DeepSpeed config has no scheduler section, so the script sets the rates. "
            f"Pass the Trainer config, script or launch script instead, and this file with {option('deepspeed')} "
            "if that does not name it."
        )
    batches = reader.batches(_stage(reader))
    weight_decay = reader.optional("optimizer.params.weight_decay", values.non_negative, None, "weight_decay")
    return warmup_schedule(reader, batches, reader.length("total", batches), weight_decay)


def _stage(reader: KeyReader) -> Stage:
    """Any two of the three batch keys, or one and the workers, give the rest."""
    size = reader.optional(SIZE, values.positive_count, None, "batch_size")
    accumulation = reader.optional(ACCUMULATION, values.positive_count, None, "accumulation")
    batch, workers = reader.optional(GLOBAL, values.positive_count), reader.workers()
    if not accumulation and batch and size:
        return reader.stage(batch, GLOBAL, size, workers)
    if not reader.document.has(ACCUMULATION):
        accumulation = accumulation or 1
    if not (batch and accumulation and (size or workers)):
        return Stage(batch_size=size, accumulation=accumulation, workers=workers, stated_batch=batch)
    if size and reader.flags.keys() & {"batch_size", "accumulation", "workers"}:
        return Stage(batch_size=size, accumulation=accumulation, workers=workers)
    factor, rest = divmod(batch, accumulation * (size or workers or 1))
    if rest:
        reader.refuse(GLOBAL, "DeepSpeed needs it to be microbatch x accumulation x workers")
    reader.origins["workers" if size else "batch_size"] = Origin("key", GLOBAL, wording="{} over its other factors")
    if size:
        return Stage(batch_size=size, accumulation=accumulation, workers=factor)
    return Stage(batch_size=factor, accumulation=accumulation, workers=workers)


def warmup_schedule(reader: KeyReader, batches: Batches, total: int | None, weight_decay: float | None) -> Schedule:
    """The schedule of the `scheduler` section. Without a `total`, the run is as long as the decay."""
    kind = reader.choice("scheduler.type", _TYPES)
    reader.origins["decay"] = Origin("rule", f"DeepSpeed's {reader.document.get('scheduler.type')}")
    for name in reader.document.keys_under("scheduler.params"):
        if name not in _TYPES[kind]:
            reader.refuse(PARAMS + name, "this scheduler fails on it. Remove it")
    if reader.read(PARAMS + "last_batch_iteration", values.integer, -1) != -1:
        reader.unsupported(PARAMS + "last_batch_iteration")
    horizon = None if kind == "warmuplr" else _horizon(reader, total)
    if total is None:
        total = horizon or STAND_IN
        reason = f"total_num_steps, as the file gives no run length; {option('total')} sets one"
        reader.origins["total"] = Origin("rule", reason)
        if horizon is None:
            reader.need("total", "WarmupLR has no end, and the file gives no run length")
    warmup = max(_MIN_WARMUP, reader.updates(PARAMS + "warmup_num_steps", "warmup", batches, total, 1000))
    peak = _peak(reader, kind)
    first, floor = _first_and_floor(reader, kind, peak)
    if reader.choice(PARAMS + "warmup_type", ("log", "linear"), "log") == "log":
        ramp = rise(warmup, first, peak, "log")
    else:
        ramp = rise(warmup + 1, first, peak, origin=1)
    if reader.version >= _SETS_FIRST_RATE:
        start = 0.0 if kind == "warmupcosinelr" else first
    else:
        start = peak if kind == "warmupcosinelr" else reader.read(_RATE, values.positive)
    segments = [hold(0, start, "warmup"), replace(ramp, start=1)]
    segments += _after_warmup(reader, kind, warmup=warmup, horizon=horizon or 0, peak=peak, floor=floor)
    decay = {"warmuplr": "constant", "warmupdecaylr": "linear", "warmupcosinelr": "cosine"}[kind]
    facts = {"peak": peak, "floor": floor, "decay": decay, "warmup_end": warmup, "weight_decay": weight_decay}
    return reader.schedule(segments, total, batches, **facts)


def _horizon(reader: KeyReader, total: int | None) -> int:
    key = PARAMS + "total_num_steps"
    if not isinstance(reader.document.get(key), Unresolved):
        return reader.read(key, values.positive_count)
    if total is None:
        reader.need("total", f"{key} is auto")
    return total or STAND_IN


def _peak(reader: KeyReader, kind: str) -> float:
    key = PARAMS + "warmup_max_lr"
    is_old = reader.version < _INHERITS_PEAK
    if kind == "warmupcosinelr" or (kind == "warmuplr" and not is_old and not reader.document.has(key)):
        return reader.read(_RATE, values.positive, role="peak")
    peak = reader.read(key, values.positive, 0.001, "peak")
    is_default = not reader.document.has(key) and "peak" not in reader.flags
    if is_default and reader.optional(_RATE, values.signed) != peak:
        reader.ignored(_RATE, "The scheduler peaks at 0.001 and", f"Set {key}.")
    return peak


def _first_and_floor(reader: KeyReader, kind: str, peak: float) -> tuple[float, float]:
    """Where the warmup starts, and where the decay ends."""
    if kind == "warmupcosinelr":
        first = peak * reader.read(PARAMS + "warmup_min_ratio", values.share, 0.0)
        floor = peak * reader.read(PARAMS + "cos_min_ratio", values.share, 1e-4)
        reader.derive("floor", PARAMS + "cos_min_ratio")
        return first, floor
    key = PARAMS + "warmup_min_lr"
    is_auto = isinstance(reader.document.get(key), Unresolved)
    first = 0.0 if is_auto else reader.read(key, values.non_negative, 0.0)
    if kind == "warmuplr":
        reader.origins["floor"] = Origin("rule", "no decay")
        return first, peak
    reader.origins["floor"] = Origin("key", key)
    return first, first


def _after_warmup(
    reader: KeyReader, kind: str, *, warmup: int, horizon: int, peak: float, floor: float
) -> list[Segment]:
    if kind == "warmuplr":
        return [hold(warmup + 1, peak, "stable")]
    if kind == "warmupdecaylr":
        return [fall(warmup + 1, horizon + 1, peak, floor, "linear"), hold(max(horizon, warmup) + 1, floor)]
    end = max(horizon, warmup + 1)
    wave = replace(fall(warmup, end, peak, floor, "cosine"), start=warmup + 1)
    return [wave] if reader.version < _HOLDS_FLOOR else [wave, hold(end, floor)]


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """The batch keys for a plan. The scheduler's own keys stay as they are."""
    batch = plan.batches.stages[-1]
    keys = {SIZE: batch.batch_size, ACCUMULATION: batch.accumulation, GLOBAL: batch.examples}
    return {key: value for key, value in keys.items() if document.has(key) or key == ACCUMULATION}


FRAMEWORK = Framework(
    versions=("0.16", "0.20"),
    recognises=recognises,
    read=read,
    restating=Restating(restate, batch_keys=(SIZE, ACCUMULATION, GLOBAL)),
)
