"""DeepSpeed's three warmup schedulers.

Their counter starts at -1 and steps after the optimizer, so update t gets the scheduler's value at t - 1.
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
from lrsched_cli.sources.frameworks.key_reader import Framework, KeyReader

PARAMS = "scheduler.params."
SIZE, ACCUMULATION, GLOBAL = "train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "train_batch_size"
_COMMON = ("warmup_num_steps", "warmup_type", "last_batch_iteration")
_TYPES = {
    "warmuplr": (*_COMMON, "warmup_min_lr", "warmup_max_lr"),
    "warmupdecaylr": (*_COMMON, "warmup_min_lr", "warmup_max_lr", "total_num_steps"),
    "warmupcosinelr": (*_COMMON, "warmup_min_ratio", "cos_min_ratio", "total_num_steps"),
}


def recognises(document: Document) -> bool:
    return document.has("zero_optimization", SIZE, "scheduler.params") or (
        document.has(GLOBAL) and document.has("optimizer.params")
    )


def read(keys: KeyReader) -> Schedule:
    if not keys.document.has("scheduler"):
        raise LrschedError(
            f"{keys.document.name}: this DeepSpeed config has no scheduler section, so the script sets the rates. "
            "Pass the Trainer config or launch script that names it, or a spec."
        )
    batches = keys.batches(_stage(keys))
    weight_decay = keys.optional("optimizer.params.weight_decay", values.non_negative, None, "weight_decay")
    return warmup_schedule(keys, batches, keys.length("total", batches), weight_decay)


def _stage(keys: KeyReader) -> Stage:
    size = keys.optional(SIZE, values.positive_count, None, "batch_size")
    accumulation = keys.optional(ACCUMULATION, values.positive_count, None, "accumulation")
    batch, workers = keys.optional(GLOBAL, values.positive_count), keys.workers()
    if not accumulation and batch and size:
        return keys.stage(batch, GLOBAL, size, workers)
    if not keys.document.has(ACCUMULATION):
        accumulation = accumulation or 1
    if not (batch and accumulation and (size or workers)):
        return Stage(0, size, accumulation, workers, batch)
    if size and keys.flags.keys() & {"batch_size", "accumulation", "workers"}:
        return Stage(0, size, accumulation, workers)
    missing, rest = divmod(batch, accumulation * (size or workers or 1))
    if rest:
        keys.refuse(GLOBAL, "DeepSpeed needs it to be microbatch x accumulation x workers")
    keys.origins["workers" if size else "batch_size"] = f"{GLOBAL} over its other factors"
    return Stage(0, size or missing, accumulation, missing if size else workers)


def warmup_schedule(keys: KeyReader, batches: Batches, total: int | None, weight_decay: float | None) -> Schedule:
    kind = keys.choice("scheduler.type", _TYPES)
    keys.origins["decay"] = f"DeepSpeed's {keys.document.get('scheduler.type')}"
    for name in keys.document.keys_under("scheduler.params"):
        if name not in _TYPES[kind]:
            keys.refuse(PARAMS + name, "this scheduler fails on it. Remove it")
    if keys.read(PARAMS + "last_batch_iteration", values.integer, -1) != -1:
        keys.unsupported(PARAMS + "last_batch_iteration")
    horizon = None if kind == "warmuplr" else _horizon(keys, total)
    if total is None:
        total = horizon or 1
        keys.origins["total"] = "total_num_steps, as the file gives no run length; --total sets one"
        if horizon is None:
            keys.need("total", "WarmupLR has no end, and the file gives no run length")
    warmup = max(2, keys.updates(PARAMS + "warmup_num_steps", "warmup", batches, total, 1000))
    peak = _peak(keys, kind)
    if kind == "warmupcosinelr":
        first = peak * keys.read(PARAMS + "warmup_min_ratio", values.share, 0.0)
        floor = peak * keys.read(PARAMS + "cos_min_ratio", values.share, 1e-4)
        keys.origins["floor"] = keys.origins[PARAMS + "cos_min_ratio"]
    else:
        is_auto = isinstance(keys.document.get(PARAMS + "warmup_min_lr"), Unresolved)
        first = 0.0 if is_auto else keys.read(PARAMS + "warmup_min_lr", values.non_negative, 0.0)
        floor, keys.origins["floor"] = (peak, "no decay") if horizon is None else (first, PARAMS + "warmup_min_lr")
    if keys.choice(PARAMS + "warmup_type", ("log", "linear"), "log") == "log":
        ramp = rise(warmup, first, peak, "log")
    else:
        ramp = rise(warmup + 1, first, peak, origin=1)
    segments = [hold(0, 0.0 if kind == "warmupcosinelr" else first, "warmup"), replace(ramp, start=1)]
    segments += _after_warmup(keys, kind, warmup, horizon or 0, peak, floor)
    decay = {"warmuplr": "constant", "warmupdecaylr": "linear", "warmupcosinelr": "cosine"}[kind]
    facts = {"peak": peak, "floor": floor, "decay": decay, "warmup_end": warmup, "weight_decay": weight_decay}
    return keys.schedule(segments, total, batches, **facts)


def _horizon(keys: KeyReader, total: int | None) -> int:
    key = PARAMS + "total_num_steps"
    if not isinstance(keys.document.get(key), Unresolved):
        return keys.read(key, values.positive_count)
    if total is None:
        keys.need("total", f"{key} is auto")
    return total or 1


def _peak(keys: KeyReader, kind: str) -> float:
    key, optimizer = PARAMS + "warmup_max_lr", "optimizer.params.lr"
    is_old = (0,) < keys.version < (0, 17)
    if kind == "warmupcosinelr" or (kind == "warmuplr" and not is_old and not keys.document.has(key)):
        return keys.read(optimizer, values.positive, role="peak")
    peak = keys.read(key, values.positive, 0.001, "peak")
    if not keys.document.has(key) and "peak" not in keys.flags and keys.optional(optimizer, values.signed) != peak:
        keys.ignored(optimizer, "The scheduler peaks at 0.001 and", f"Set {key}.")
    return peak


def _after_warmup(keys: KeyReader, kind: str, warmup: int, horizon: int, peak: float, floor: float) -> list[Segment]:
    if kind == "warmuplr":
        return [hold(warmup + 1, peak, "stable")]
    if kind == "warmupdecaylr":
        return [fall(warmup + 1, horizon + 1, peak, floor, "linear"), hold(max(horizon, warmup) + 1, floor)]
    end = max(horizon, warmup + 1)
    wave = replace(fall(warmup, end, peak, floor, "cosine"), start=warmup + 1)
    return [wave] if keys.version < (0, 17) else [wave, hold(end, floor)]


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    batch = plan.batches.stages[-1]
    keys = {SIZE: batch.batch_size, ACCUMULATION: batch.accumulation, GLOBAL: batch.examples}
    return {key: value for key, value in keys.items() if document.has(key) or key == ACCUMULATION}


FRAMEWORK = Framework(("0.16", "0.20"), recognises, read, restate=restate)
