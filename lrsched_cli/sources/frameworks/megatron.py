"""Megatron-LM. Its clock is samples: a length in iterations is multiplied by the global batch."""

import math
from bisect import bisect_left
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Exact, Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, on_clock, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.key_reader import Framework, KeyReader
from lrsched_cli.sources.spec.keys import MAX_CHANGES

_LENGTHS = ("train", "lr_decay", "lr_warmup", "lr_wsd_decay")
_KEYS = (
    *(f"{length}_{unit}" for length in _LENGTHS for unit in ("iters", "samples")),
    *("lr", "min_lr", "lr_decay_style", "lr_wsd_decay_style", "lr_warmup_init", "lr_warmup_fraction"),
    *("override_opt_param_scheduler", "use_checkpoint_opt_param_scheduler", "override_lr_scheduler"),
    *("cuda_graph_warmup_steps", "overlap_p2p_communication_warmup_flush", "pipeline_schedule"),
)
_STYLES = ("linear", "cosine", "constant", "inverse_square_root", "wsd")
_ANNEALS = {"exponential": "halving", "minus_sqrt": "one_minus_sqrt", "linear": "linear", "cosine": "cosine"}
_MODEL_PARALLEL = ("tensor_model_parallel_size", "pipeline_model_parallel_size", "context_parallel_size")


def recognises(document: Document) -> bool:
    return document.has("train_iters", "train_samples", "lr_decay_style") and document.has(
        "lr", "micro_batch_size", "global_batch_size"
    )


def read(keys: KeyReader) -> Schedule:
    document = keys.document
    for key in ("step_batch_size_schedule", "train_tokens", "lr_decay_tokens", "lr_warmup_tokens"):
        if document.has(key):
            keys.unsupported(key)
    keys.expect_only(_KEYS, "megatron")
    unit, other = ("iters", "samples") if document.has("train_iters") else ("samples", "iters")
    if not document.has("train_iters", "train_samples") and not any(document.has(f"{n}_samples") for n in _LENGTHS):
        unit, other = other, unit
    for key in (f"{length}_{other}" for length in _LENGTHS):
        if keys.optional(key, values.signed):
            keys.refuse(key, f"Megatron refuses it in a run counted in {unit}. Use the --*-{unit} flags throughout")
    batches, ramp_end = _batches(keys, unit)
    per_unit = (batches.first.examples or 1) if unit == "iters" else 1
    total, samples = _total(keys, batches, unit, ramp_end)
    end = (keys.given(f"lr_decay_{unit}", values.positive_count) or 0) * per_unit or samples
    warmup = _warmup(keys, batches, unit, per_unit, total, end)
    peak = keys.read("lr", values.positive, role="peak")
    floor = keys.floor("min_lr", peak, 0.0)
    if floor > peak:
        keys.refuse("min_lr", f"Megatron refuses a floor above the rate, {peak:g}")
    style = keys.choice("lr_decay_style", _STYLES, "linear")
    keys.origins["decay"] = f"{keys.origins['lr_decay_style']}: {style}"
    if style == "inverse_square_root" and not warmup:
        keys.need_batch(batches, "without warmup, this decay depends on the global batch")
    decay = _decay(keys, style, unit, per_unit, warmup, end, peak, floor)
    ramp = rise(warmup, keys.read("lr_warmup_init", values.non_negative, 0.0), peak)
    return keys.schedule(
        on_clock([ramp, hold(warmup, peak, "stable"), *decay], "examples"),
        total,
        batches,
        peak=peak,
        floor=floor if decay else peak,
        decay=decay[0].shape if decay else "constant",
        warmup_end=warmup,
        weight_decay=keys.optional("weight_decay", values.non_negative, 0.01, "weight_decay"),
    )


def _batches(keys: KeyReader, unit: str) -> tuple[Batches, int | None]:
    """The batches, and the sample count at which a ramp ends."""
    size = keys.optional("micro_batch_size", values.positive_count, None, "batch_size")
    workers = keys.workers(_MODEL_PARALLEL)
    full = keys.stage(keys.optional("global_batch_size", values.positive_count), "global_batch_size", size, workers)
    batches = keys.batches(full, sequence_key="seq_length")
    if unit == "samples":
        keys.need_batch(batches, "the run's length is in samples")
    key = "rampup_batch_size"
    if not keys.document.has(key):
        return batches, None
    if keys.version >= (0, 18):
        keys.ignored(key, "Megatron Core 0.18 and later", "Use --step-batch-size-schedule.")
        return batches, None
    ramp = keys.read(key, lambda v: values.list_of(values.count)(v.split() if isinstance(v, str) else v))
    if unit == "iters" or len(ramp) != 3 or not all(ramp[:2]):
        keys.refuse(key, "Megatron needs START INCREMENT SAMPLES here, and a run counted by --train-samples")
    (first, step, samples), batch = ramp, full.examples or 1
    steps, rest = divmod(batch - first, step)
    if steps < 0 or rest or steps > MAX_CHANGES:
        keys.refuse(key, f"from START, up to {MAX_CHANGES:,} whole increments must reach the global batch, {batch}")

    def batch_at(consumed: int) -> int:
        return first + step * int(consumed / (samples / steps)) if consumed <= samples and steps and samples else batch

    stages: list[Stage] = []
    at = consumed = 0
    while True:
        now = batch_at(consumed)
        stages.append(replace(keys.stage(now, key, size, workers) if now != batch else full, at=at))
        if now == batch:
            return replace(batches, stages=tuple(stages)), samples
        updates = bisect_left(range(consumed, samples + 2 * now, now), now + 1, key=batch_at)
        at, consumed = at + updates, consumed + updates * now


def _total(keys: KeyReader, batches: Batches, unit: str, ramp_end: int | None) -> tuple[int, int]:
    """The run's length in updates and in samples."""
    total = keys.length("total", batches)
    if total is None and unit == "iters":
        total = keys.read("train_iters", values.positive_count, role="total")
    if total is not None:
        return total, int(batches.consumed(total))
    samples, batch = keys.read("train_samples", values.positive_count, role="total"), batches.stages[-1].examples or 1
    ramp = 0 if ramp_end is None else math.floor(batches.updates_for(min(ramp_end, samples))) + 1
    keys.origins["total"] += (f": {ramp} updates of ramp, then the rest of" if ramp else ":") + (
        f" {samples} / {batch}, rounded down"
    )
    return ramp + max(0, samples - int(batches.consumed(ramp))) // batch, samples


def _warmup(keys: KeyReader, batches: Batches, unit: str, per_unit: int, total: int, end: int) -> float:
    key, flagged = f"lr_warmup_{unit}", keys.length("warmup", batches, total)
    if flagged is not None:
        warmup = float(batches.consumed(flagged))
    else:
        warmup = keys.read(key, values.count, 0, "warmup") * per_unit
        if keys.document.has("lr_warmup_fraction"):
            if warmup:
                keys.refuse(key, "Megatron refuses it beside --lr-warmup-fraction. Keep one of the two")
            key, fraction = "lr_warmup_fraction", keys.read("lr_warmup_fraction", values.share, role="warmup")
            warmup = fraction * end
            keys.origins["warmup"] = f"{key}: {fraction:g} x {end} samples of decay = {warmup:g}, not rounded"
        elif unit == "samples" and warmup:
            keys.origins["warmup"] += f": {warmup} samples, not rounded"
    if warmup >= end:
        keys.refuse(key, "Megatron needs the warmup to end before the decay does. Shorten it")
    return warmup


def _decay(
    keys: KeyReader, style: str, unit: str, per_unit: int, warmup: float, end: int, peak: float, floor: float
) -> list[Segment]:
    if style != "wsd":
        for key in (f"lr_wsd_decay_{unit}", "lr_wsd_decay_style"):
            keys.ignored(key, f"The {style} style", "Remove it, or set --lr-decay-style WSD.")
    if style == "constant":
        for key in ("min_lr", f"lr_decay_{unit}")[: 1 if keys.document.has("lr_warmup_fraction") else 2]:
            keys.ignored(key, "The constant style", "Remove it, or choose a style that decays.")
        return []
    if style == "inverse_square_root":
        origin = max(warmup, 1)
        return [Segment(warmup, "decay", "inverse_sqrt", peak, floor, origin, origin), hold(end + 1, floor)]
    if style != "wsd":
        return [fall(warmup, end, peak, floor, style), hold(end, floor)]
    start = end - keys.read(f"lr_wsd_decay_{unit}", values.positive_count) * per_unit
    anneal = fall(start, end, peak, floor, _ANNEALS[keys.choice("lr_wsd_decay_style", _ANNEALS, "exponential")])
    return [anneal if start >= warmup else replace(anneal, start=math.floor(warmup) + 1), hold(end, floor)]


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    batches, end = plan.batches, plan.decay_span[1]
    is_resumed = batches.varies and not document.has("rampup_batch_size")
    unit = "iters" if document.has("train_iters") and not is_resumed else "samples"

    def counted(updates: Exact) -> Exact:
        return updates if unit == "iters" else batches.consumed(updates)

    lengths = {"train": counted(plan.final_total), "lr_warmup": counted(plan.warmup)}
    if is_resumed:
        # The iteration count goes on, and the run stops when it reaches --train-samples over the new batch.
        lengths["train"] = plan.final_total * (batches.stages[-1].examples or 1)
    if plan.decay != "constant" and (
        is_resumed or end != plan.final_total or document.has("lr_decay_iters", "lr_decay_samples")
    ):
        lengths["lr_decay"] = counted(end)
    if plan.decay_start is not None and document.has("lr_wsd_decay_iters", "lr_wsd_decay_samples"):
        lengths["lr_wsd_decay"] = counted(end) - counted(plan.decay_start)
    return {
        "micro_batch_size": batches.stages[-1].batch_size,
        "global_batch_size": batches.stages[-1].examples,
        "lr": plan.peak,
        **({"min_lr": plan.floor} if plan.floor else {}),
        **{
            f"{name}_{each}": lengths.get(name) if each == unit else None
            for name in _LENGTHS
            for each in ("iters", "samples")
        },
        "lr_warmup_fraction": None,
        **({"override_opt_param_scheduler": True} if is_resumed else {}),
    }


def dated(document: Document) -> str | None:
    return "0.16" if document.has("rampup_batch_size") else None


FRAMEWORK = Framework(("0.16", "0.18"), recognises, read, dated, restate)
