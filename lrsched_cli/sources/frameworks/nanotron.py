"""nanotron's YAML configs.

With peak P, floor F = min_decay_lr (or P), W = lr_warmup_steps, B = lr_decay_starting_step (or W) and
A = lr_decay_steps (or T - W, less lr_decay_starting_step if that is set):

    t <= W      P t / max(1, W), or P if lr_warmup_style is constant
    t < B       P
    t < B + A   F + (P - F) g(q), q = (t - B) / A; g is 1 - q, (1 + cos(pi q)) / 2 or 1 - sqrt(q)
    later       F

Source: nanotron at commit 2411b022, `lr_scheduler_builder` in `src/nanotron/helpers.py`.
"""

from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.contract import Framework, Restating, Signs
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Logging

_SECTION = "optimizer.learning_rate_scheduler"
_PEAK, _FLOOR = f"{_SECTION}.learning_rate", f"{_SECTION}.min_decay_lr"
_WARMUP, _WARMUP_STYLE = f"{_SECTION}.lr_warmup_steps", f"{_SECTION}.lr_warmup_style"
_START, _LENGTH = f"{_SECTION}.lr_decay_starting_step", f"{_SECTION}.lr_decay_steps"
_STYLE = f"{_SECTION}.lr_decay_style"
_SIZE, _ACCUMULATION, _WORKERS = "tokens.micro_batch_size", "tokens.batch_accumulation_per_replica", "parallelism.dp"
_SHAPES = {"linear": "linear", "cosine": "cosine", "1_sqrt": "one_minus_sqrt"}


def recognises(document: Document) -> bool:
    """By its sections for the scheduler and the tokens."""
    return document.has(_SECTION) and document.has("tokens")


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config."""
    reader.expect_in(_SECTION, (_PEAK, _FLOOR, _WARMUP, _WARMUP_STYLE, _START, _LENGTH, _STYLE))
    batches = _batches(reader)
    total = reader.updates("tokens.train_steps", "total", batches, None)
    warmup = reader.updates(_WARMUP, "warmup", batches, total, 0)
    peak = reader.read(_PEAK, values.positive, None, "peak")
    floor, shape = reader.floor(_FLOOR, peak, peak), _SHAPES[reader.choice(_STYLE, _SHAPES, "linear")]
    reader.derive("decay", _STYLE)
    if reader.origins["floor"].kind == "default":
        reader.ignored(_STYLE, "With no min_decay_lr the rate stays at its peak, so nanotron", "Set min_decay_lr.")
    start, end = _decay_span(reader, warmup, total)
    if reader.choice(_WARMUP_STYLE, ("linear", "constant")) == "constant":
        reader.ignored(_WARMUP, "With lr_warmup_style constant the run starts at its peak, so nanotron", "Set linear.")
        ramp = hold(0, peak, "stable")
    else:
        ramp = rise(warmup, 0.0, peak)
        if not warmup:
            message = "With no warmup, the first update still has a rate of 0. Set lr_warmup_style to constant."
            reader.report("zero_first_update", message)
    # The warmup has update W too, which matters only where the decay would give it another rate.
    free = warmup if 0 < warmup <= start < end else warmup + 1
    segments = [
        ramp,
        hold(max(warmup, 1), peak, "stable"),
        replace(fall(start, end, peak, floor, shape), start=max(start, free)),
        hold(max(start, end, free), floor),
    ]
    weight_decay = reader.optional("optimizer.weight_decay", values.non_negative, None, "weight_decay")
    facts = {"peak": peak, "floor": floor, "decay": shape, "weight_decay": weight_decay}
    return reader.schedule(segments, total, batches, warmup_end=warmup if ramp.phase == "warmup" else 0, **facts)


def _batches(reader: KeyReader) -> Batches:
    size = reader.optional(_SIZE, values.positive_count, None, "batch_size")
    accumulation = reader.optional(_ACCUMULATION, values.positive_count, None, "accumulation")
    if "workers" in reader.flags:  # which counts processes
        workers = reader.workers(["parallelism.tp", "parallelism.pp", "parallelism.context_parallel_size"])
    else:
        workers = reader.optional(_WORKERS, values.positive_count, None, "workers")
    stage = Stage(batch_size=size, accumulation=accumulation, workers=workers)
    return reader.batches(stage, sequence_key="tokens.sequence_length")


def _decay_span(reader: KeyReader, warmup: int, total: int) -> tuple[int, int]:
    stated_start, length = reader.given(_START, values.count), reader.given(_LENGTH, values.count)
    start = warmup if stated_start is None else stated_start
    if length is None:
        length = total - warmup - (stated_start or 0)
        if stated_start is not None and warmup and start < total:
            reader.report(
                "early_floor",
                f"nanotron takes the warmup off the decay's length too, so the decay ends at update "
                f"{start + max(length, 0):,} and not at {total:,}. Set lr_decay_steps to {total - start}.",
            )
    if not (warmup or length):
        reader.refuse(_LENGTH, "with no warmup and no decay, nanotron applies the square of the rate. Set a length")
    return start, start + length


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """nanotron's keys for a plan."""
    batch, (start, end) = plan.batches.stages[-1], plan.decay_span
    is_derived = (start, end) == (plan.warmup, plan.final_total) and not document.has(_START, _LENGTH)
    return {
        _SIZE: batch.batch_size,
        _ACCUMULATION: batch.accumulation,
        _WORKERS: batch.workers,
        "tokens.train_steps": plan.final_total,
        _PEAK: plan.peak,
        _FLOOR: plan.floor,
        _WARMUP: plan.warmup,
        _START: start if document.has(_START) or start != plan.warmup else None,
        _LENGTH: None if is_derived else end - start,
    }


FRAMEWORK = Framework(
    versions=("2026.4.7",),  # its users run its main branch, so its versions are dates
    recognises=recognises,
    read=read,
    signs=Signs("nanotron", ("optimizer.learning_rate_scheduler", "data_stages")),
    own_findings=("peak_not_reached",),  # only a first update at 0 takes the place of the peak
    logging=lambda reader: Logging("next"),
    restating=Restating(restate, batch_keys=(_SIZE, _ACCUMULATION, _WORKERS)),
)
