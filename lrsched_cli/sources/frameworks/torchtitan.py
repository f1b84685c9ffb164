"""torchtitan's TOML configs.

With peak P, floor F = P x min_lr_factor, H = total_steps (or T), W = min(warmup_steps, H), and a decay of
A = min(H - W, round(decay_ratio x H)) updates:

    t < W        P (t + 1) / W, so lr(0) = P / W and lr(W - 1) = P
    t <= H - A   P
    later        F + (P - F) g(q), q = (t - H + A) / A; g is 1 - q, 1 - sqrt(q) or (1 + cos(pi q)) / 2

lr(H) = F, and nothing holds it there. Version 0.0 stands for files from before the [lr_scheduler] table, which warm
up by P (t + 1) / (W + 1) and fall in a line to 0.

Source: torchtitan 0.2.2, `torchtitan/components/lr_scheduler.py`.
"""

from dataclasses import replace
from typing import Any

from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, MappingDocument
from lrsched_cli.sources.frameworks.contract import Framework, Restating
from lrsched_cli.sources.frameworks.key_reader import KeyReader

_SHAPES = {"linear": "linear", "sqrt": "one_minus_sqrt", "cosine": "cosine"}
_PARALLEL = ("tensor_parallel_degree", "pipeline_parallel_degree", "context_parallel_degree")


def recognises(document: Document) -> bool:
    """By the keys of its tables."""
    own = ("training.local_batch_size", "training.seq_len", "job.dump_folder", "model.flavor")
    has_lengths = document.has("training.steps") and document.has("optimizer.lr", "lr_scheduler")
    # It reads no YAML, and other programs' YAML often has sections of these names.
    is_yaml = isinstance(document.config, MappingDocument) and document.config.syntax == "yaml"
    return not is_yaml and (document.has(*own) or has_lengths)


def dated(document: Document) -> str | None:
    """By keys that later releases renamed."""
    if document.has("training.warmup_steps"):
        return "0.0"
    return "0.1" if document.has("lr_scheduler.lr_min", "training.batch_size") else None


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config."""
    document = reader.document
    is_early = reader.version < (0, 1)  # before the [lr_scheduler] table
    if document.has("training.warmup_steps") and not is_early:
        reader.refuse("training.warmup_steps", "this release reads lr_scheduler.warmup_steps. Move it there")
    floor_key = "lr_min" if reader.version < (0, 2) else "min_lr_factor"
    known = [] if is_early else ["warmup_steps", "decay_ratio", "decay_type", floor_key]
    if reader.version >= (0, 2):
        known.append("total_steps")
    for name in document.keys_under("lr_scheduler"):
        if name not in known:
            reader.unsupported(f"lr_scheduler.{name}")
    size_key = "training.batch_size" if is_early or document.has("training.batch_size") else "training.local_batch_size"
    size = reader.optional(size_key, values.positive_count, 8, "batch_size")
    tables = ("parallelism", "training", "experimental")
    workers = reader.workers([f"{table}.{key}" for table in tables for key in _PARALLEL])
    stated = max(0, reader.optional("training.global_batch_size", values.integer) or 0)
    stage = reader.stage(stated, "training.global_batch_size", size, workers)
    batches = reader.batches(stage, sequence_key="training.seq_len", sequence_default=2048)
    total = reader.updates("training.steps", "total", batches, None, 10_000)
    horizon = reader.given("lr_scheduler.total_steps", values.positive_count) or total
    warmup = reader.updates(f"{'training' if is_early else 'lr_scheduler'}.warmup_steps", "warmup", batches, total, 200)
    peak = reader.read("optimizer.lr", values.positive, 8e-4, "peak")
    if is_early:
        floor, shape = 0.0, "linear"
        segments = [rise(warmup, 0.0, peak, origin=-1), fall(warmup, max(total, warmup + 1), peak, floor, shape)]
    else:
        if warmup > horizon:
            reader.explain("warmup", f"{warmup}, cut to the schedule's length")
            warmup = horizon
        floor = peak * reader.read(f"lr_scheduler.{floor_key}", values.share, 0.0)
        shape = _SHAPES[reader.choice("lr_scheduler.decay_type", _SHAPES, "linear")]
        reader.derive("floor", f"lr_scheduler.{floor_key}")
        reader.derive("decay", "lr_scheduler.decay_type")
        decay = fall(warmup, horizon, peak, floor, shape)
        # P (t + 1) / W is a line from 0 at t = -1 to the peak at W - 1.
        segments = [rise(warmup - 1, 0.0, peak, origin=-1), *_after_warmup(reader, decay, horizon, total)]
    weight_decay = reader.optional("optimizer.weight_decay", values.non_negative, 0.1, "weight_decay")
    facts = {"peak": peak, "floor": floor, "decay": shape, "warmup_end": warmup, "weight_decay": weight_decay}
    return reader.schedule(segments, total, batches, **facts)


def _after_warmup(reader: KeyReader, decay: Segment, horizon: int, total: int) -> list[Segment]:
    """Shorten the decay by `decay_ratio`. Nothing holds it at its end, so a line can go under zero."""
    ratio = reader.given("lr_scheduler.decay_ratio", values.share)
    length = min(horizon - decay.start, horizon if ratio is None else round(horizon * ratio))
    plateau = hold(decay.start, decay.first, "stable")
    if length:
        return [plateau, replace(decay, start=horizon - length, origin=horizon - length, length=length)]
    if total > horizon + 1:
        reader.refuse("lr_scheduler.total_steps", "with no decay, torchtitan fails when the run passes it. Raise it")
    return [plateau]


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """torchtitan's keys for a plan."""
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


FRAMEWORK = Framework(
    versions=("0.2",),
    recognises=recognises,
    read=read,
    dated=dated,
    restating=Restating(restate, batch_keys=("training.local_batch_size", "training.global_batch_size")),
)
