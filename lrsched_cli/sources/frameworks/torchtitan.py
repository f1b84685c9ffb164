"""torchtitan's TOML configs."""

from dataclasses import replace
from typing import Any

from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.key_reader import Framework, KeyReader

_SHAPES = {"linear": "linear", "sqrt": "one_minus_sqrt", "cosine": "cosine"}
_PARALLEL = ("tensor_parallel_degree", "pipeline_parallel_degree", "context_parallel_degree")


def recognises(document: Document) -> bool:
    own = ("training.local_batch_size", "training.seq_len", "job.dump_folder", "model.flavor")
    has_lengths = document.has("training.steps") and document.has("optimizer.lr", "lr_scheduler")
    return document.syntax != "yaml" and (document.has(*own) or has_lengths)


def dated(document: Document) -> str | None:
    if document.has("training.warmup_steps"):
        return "0.0"
    return "0.1" if document.has("lr_scheduler.lr_min", "training.batch_size") else None


def read(keys: KeyReader) -> Schedule:
    document = keys.document
    is_early = keys.version < (0, 1)  # before the [lr_scheduler] table
    if document.has("training.warmup_steps") and not is_early:
        keys.refuse("training.warmup_steps", "this release reads lr_scheduler.warmup_steps. Move it there")
    floor_key = "lr_min" if keys.version < (0, 2) else "min_lr_factor"
    known = [] if is_early else ["warmup_steps", "decay_ratio", "decay_type", floor_key]
    known += ["total_steps"] if keys.version >= (0, 2) else []
    for name in document.keys_under("lr_scheduler"):
        if name not in known:
            keys.unsupported(f"lr_scheduler.{name}")
    size_key = "training.batch_size" if is_early or document.has("training.batch_size") else "training.local_batch_size"
    size = keys.optional(size_key, values.positive_count, 8, "batch_size")
    tables = ("parallelism", "training", "experimental")
    workers = keys.workers([f"{table}.{key}" for table in tables for key in _PARALLEL])
    stated = max(0, keys.optional("training.global_batch_size", values.integer) or 0)
    stage = keys.stage(stated, "training.global_batch_size", size, workers)
    batches = keys.batches(stage, sequence_key="training.seq_len", sequence_default=2048)
    total = keys.updates("training.steps", "total", batches, None, 10_000)
    horizon = keys.given("lr_scheduler.total_steps", values.positive_count) or total
    warmup = keys.updates(f"{'training' if is_early else 'lr_scheduler'}.warmup_steps", "warmup", batches, total, 200)
    peak = keys.read("optimizer.lr", values.positive, 8e-4, "peak")
    if is_early:
        floor, shape = 0.0, "linear"
        segments = [rise(warmup, 0.0, peak, origin=-1), fall(warmup, max(total, warmup + 1), peak, floor, shape)]
    else:
        if warmup > horizon:
            warmup, keys.origins["warmup"] = (
                horizon,
                f"{keys.origins['warmup']}: {warmup}, cut to the schedule's length",
            )
        floor = peak * keys.read(f"lr_scheduler.{floor_key}", values.share, 0.0)
        shape = _SHAPES[keys.choice("lr_scheduler.decay_type", _SHAPES, "linear")]
        keys.origins["floor"] = keys.origins[f"lr_scheduler.{floor_key}"]
        keys.origins["decay"] = keys.origins["lr_scheduler.decay_type"]
        decay = fall(warmup, horizon, peak, floor, shape)
        segments = [rise(warmup - 1, 0.0, peak, origin=-1), *_after_warmup(keys, decay, horizon, total)]
    weight_decay = keys.optional("optimizer.weight_decay", values.non_negative, 0.1, "weight_decay")
    facts = {"peak": peak, "floor": floor, "decay": shape, "warmup_end": warmup, "weight_decay": weight_decay}
    return keys.schedule(segments, total, batches, **facts)


def _after_warmup(keys: KeyReader, decay: Segment, horizon: int, total: int) -> list[Segment]:
    """Shorten the decay by `decay_ratio`. Nothing holds it at its end, so a line can go under zero."""
    ratio = keys.given("lr_scheduler.decay_ratio", values.share)
    length = min(horizon - decay.start, horizon if ratio is None else round(horizon * ratio))
    plateau = hold(decay.start, decay.first, "stable")
    if length:
        return [plateau, replace(decay, start=horizon - length, origin=horizon - length, length=length)]
    if total > horizon + 1:
        keys.refuse("lr_scheduler.total_steps", "with no decay, torchtitan fails when the run passes it. Raise it")
    return [plateau]


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    batch, end = plan.batches.stages[-1], plan.decay_span[1]
    return {
        "training.local_batch_size": batch.batch_size,
        "training.global_batch_size": batch.examples,
        "training.steps": plan.final_total,
        "optimizer.lr": plan.peak,
        "lr_scheduler.warmup_steps": plan.warmup,
        "lr_scheduler.decay_ratio": None if plan.decay_start is None else float((end - plan.decay_start) / end),
        "lr_scheduler.total_steps": None if plan.decay_end is None else end,
    }


FRAMEWORK = Framework(("0.2",), recognises, read, dated, restate)
