"""Megatron-LM. Its clock is samples: a length in iterations is multiplied by the global batch.

With x the samples consumed before an update, peak P, floor F, and the warmup's end W and the decay's end E in samples,
the warmup is I + (P - I) x / W: lr(0) = I = lr_warmup_init. Then, with p = (x - W) / (E - W):

    linear                F + (P - F) (1 - p)
    cosine                F + (P - F) (1 + cos(pi p)) / 2
    inverse-square-root   max(F, P sqrt(max(W, 1) / x))
    WSD                   P until E - A, and then down to F over the A samples of the anneal
    constant              P, past E too

Past E, the others give F. The peak is missed if no update lands on x = W.

Source: megatron-core 0.16.1, `megatron/core/optimizer_param_scheduler.py`.
"""

import math
from bisect import bisect_left
from dataclasses import replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches, Exact, Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, on_clock, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Origin
from lrsched_cli.sources.spec.keys import MAX_CHANGES

_LENGTHS = ("train", "lr_decay", "lr_warmup", "lr_wsd_decay")
_KEYS = (
    *(f"{length}_{unit}" for length in _LENGTHS for unit in ("iters", "samples")),
    *("lr", "min_lr", "lr_decay_style", "lr_wsd_decay_style", "lr_warmup_init", "lr_warmup_fraction"),
    *("override_opt_param_scheduler", "use_checkpoint_opt_param_scheduler", "override_lr_scheduler"),
    *("cuda_graph_warmup_steps", "overlap_p2p_communication_warmup_flush", "pipeline_schedule"),
)
_SWITCHES = r"swiglu|sequence_parallel|finetune|group_query_attention|(overlap|untie|recompute_activations)\w*"
_STYLES = ("linear", "cosine", "constant", "inverse_square_root", "wsd")
_ANNEALS = {"exponential": "halving", "minus_sqrt": "one_minus_sqrt", "linear": "linear", "cosine": "cosine"}
_MODEL_PARALLEL = ("tensor_model_parallel_size", "pipeline_model_parallel_size", "context_parallel_size")


class _Curve(NamedTuple):
    """What every style of decay starts from. Positions are in samples."""

    warmup: float
    end: int
    peak: float
    floor: float


def recognises(document: Document) -> bool:
    """By its lengths or its style of decay, with a rate or a batch."""
    has_own_keys = document.has("train_iters", "train_samples", "lr_decay_style")
    return has_own_keys and document.has("lr", "micro_batch_size", "global_batch_size")


def read(reader: KeyReader) -> Schedule:
    """The schedule of a run counted in iterations or in samples; Megatron refuses a mix."""
    document = reader.document
    for key in ("step_batch_size_schedule", "train_tokens", "lr_decay_tokens", "lr_warmup_tokens"):
        if document.has(key):
            reader.unsupported(key)
    reader.expect_only(_KEYS, "megatron")
    counts_samples = not document.has("train_iters") and document.has(*(f"{name}_samples" for name in _LENGTHS))
    unit, other = ("samples", "iters") if counts_samples else ("iters", "samples")
    for key in (f"{length}_{other}" for length in _LENGTHS):
        if reader.optional(key, values.signed):
            reader.refuse(key, f"Megatron refuses it in a run counted in {unit}. Use the --*-{unit} flags throughout")
    batches, ramp_end = _batches(reader, unit)
    total, samples = _total(reader, batches, unit, ramp_end)
    decay_length = reader.given(f"lr_decay_{unit}", values.positive_count)
    end = decay_length * _samples_in(unit, batches) if decay_length else samples
    warmup = _warmup(reader, batches, unit, total=total, end=end)
    peak = reader.read("lr", values.positive, role="peak")
    floor = reader.floor("min_lr", peak, 0.0)
    if floor > peak:
        reader.refuse("min_lr", f"Megatron refuses a floor above the rate, {peak:g}")
    style = reader.choice("lr_decay_style", _STYLES, "linear")
    reader.derive("decay", "lr_decay_style", style)
    if style == "inverse_square_root" and not warmup:
        reader.need_batch(batches, "without warmup, this decay depends on the global batch")
    decay = _decay(reader, style, unit, batches, _Curve(warmup=warmup, end=end, peak=peak, floor=floor))
    ramp = rise(warmup, reader.read("lr_warmup_init", values.non_negative, 0.0), peak)
    return reader.schedule(
        on_clock([ramp, hold(warmup, peak, "stable"), *decay], "examples"),
        total,
        batches,
        peak=peak,
        floor=floor if decay else peak,
        decay=decay[0].shape if decay else "constant",
        warmup_end=warmup,
        weight_decay=reader.optional("weight_decay", values.non_negative, 0.01, "weight_decay"),
    )


def _samples_in(unit: str, batches: Batches) -> int:
    """The samples in one `unit` of length."""
    return (batches.first.examples or 1) if unit == "iters" else 1


def _batches(reader: KeyReader, unit: str) -> tuple[Batches, int | None]:
    """The batches, and the sample count at which a ramp ends."""
    size = reader.optional("micro_batch_size", values.positive_count, None, "batch_size")
    workers = reader.workers(_MODEL_PARALLEL)
    full = reader.stage(reader.optional("global_batch_size", values.positive_count), "global_batch_size", size, workers)
    batches = reader.batches(full, sequence_key="seq_length")
    if unit == "samples":
        reader.need_batch(batches, "the run's length is in samples")
    key = "rampup_batch_size"
    if not reader.document.has(key):
        return batches, None
    if reader.version >= (0, 18):
        reader.ignored(key, "Megatron Core 0.18 and later", "Use --step-batch-size-schedule.")
        return batches, None
    ramp = reader.read(key, _counts)
    if unit == "iters" or len(ramp) != 3 or 0 in ramp[:2]:
        reader.refuse(key, "Megatron needs START INCREMENT SAMPLES here, and a run counted by --train-samples")
    first, step, samples = ramp
    batch = full.examples or STAND_IN
    steps, rest = divmod(batch - first, step)
    if steps < 0 or rest or steps > MAX_CHANGES:
        reader.refuse(key, f"from START, up to {MAX_CHANGES:,} whole increments must reach the global batch, {batch}")

    def batch_at(consumed: int) -> int:
        if consumed > samples or not steps or not samples:
            return batch
        return first + step * int(consumed / (samples / steps))

    stages: list[Stage] = []
    at = consumed = 0
    while True:
        now = batch_at(consumed)
        stages.append(replace(reader.stage(now, key, size, workers) if now != batch else full, at=at))
        if now == batch:
            return replace(batches, stages=tuple(stages)), samples
        updates = bisect_left(range(consumed, samples + 2 * now, now), now + 1, key=batch_at)
        at, consumed = at + updates, consumed + updates * now


def _counts(value: object) -> list[int]:
    return values.list_of(values.count)(value.split() if isinstance(value, str) else value)


def _total(reader: KeyReader, batches: Batches, unit: str, ramp_end: int | None) -> tuple[int, int]:
    """The run's length in updates and in samples."""
    total = reader.length("total", batches)
    if total is None and unit == "iters":
        total = reader.read("train_iters", values.positive_count, role="total")
    if total is not None:
        return total, int(batches.consumed(total))
    samples = reader.read("train_samples", values.positive_count, role="total")
    batch = batches.stages[-1].examples or STAND_IN
    ramp = 0 if ramp_end is None else math.floor(batches.updates_for(min(ramp_end, samples))) + 1
    during_ramp = f"{ramp} updates of ramp, then the rest of " if ramp else ""
    reader.explain("total", f"{during_ramp}{samples} / {batch}, rounded down")
    return ramp + max(0, samples - int(batches.consumed(ramp))) // batch, samples


def _warmup(reader: KeyReader, batches: Batches, unit: str, *, total: int, end: int) -> float:
    """The warmup's length in samples."""
    key, flagged = f"lr_warmup_{unit}", reader.length("warmup", batches, total)
    if flagged is not None:
        warmup = float(batches.consumed(flagged))
    else:
        warmup = reader.read(key, values.count, 0, "warmup") * _samples_in(unit, batches)
        if reader.document.has("lr_warmup_fraction"):
            if warmup:
                reader.refuse(key, "Megatron refuses it beside --lr-warmup-fraction. Keep one of the two")
            key, fraction = "lr_warmup_fraction", reader.read("lr_warmup_fraction", values.share, role="warmup")
            warmup = fraction * end
            working = f"{fraction:g} x {end} samples of decay = {warmup:g}, not rounded"
            reader.origins["warmup"] = Origin("key", key).explained(working)
        elif unit == "samples" and warmup:
            reader.explain("warmup", f"{warmup} samples, not rounded")
    if warmup >= end:
        reader.refuse(key, "Megatron needs the warmup to end before the decay does. Shorten it")
    return warmup


def _decay(reader: KeyReader, style: str, unit: str, batches: Batches, curve: _Curve) -> list[Segment]:
    warmup, end, peak, floor = curve
    if style != "wsd":
        for key in (f"lr_wsd_decay_{unit}", "lr_wsd_decay_style"):
            reader.ignored(key, f"The {style} style", "Remove it, or set --lr-decay-style WSD.")
    if style == "constant":
        unused = ["min_lr"]
        if not reader.document.has("lr_warmup_fraction"):  # that fraction is of the decay's length
            unused.append(f"lr_decay_{unit}")
        for key in unused:
            reader.ignored(key, "The constant style", "Remove it, or choose a style that decays.")
        return []
    if style == "inverse_square_root":
        origin = max(warmup, 1)
        return [
            Segment(warmup, "decay", "inverse_sqrt", first=peak, last=floor, origin=origin, length=origin),
            hold(end + 1, floor),
        ]
    if style != "wsd":
        return [fall(warmup, end, peak, floor, style), hold(end, floor)]
    start = end - reader.read(f"lr_wsd_decay_{unit}", values.positive_count) * _samples_in(unit, batches)
    anneal = fall(start, end, peak, floor, _ANNEALS[reader.choice("lr_wsd_decay_style", _ANNEALS, "exponential")])
    return [anneal if start >= warmup else replace(anneal, start=math.floor(warmup) + 1), hold(end, floor)]


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """Megatron's flags for a plan. A batch that changes on a resume needs lengths in samples."""
    batches, end = plan.batches, plan.decay_span[1]
    is_resumed = batches.varies and not document.has("rampup_batch_size")
    unit = "iters" if document.has("train_iters") and not is_resumed else "samples"

    def counted(updates: Exact) -> Exact:
        return updates if unit == "iters" else batches.consumed(updates)

    lengths = {"train": counted(plan.final_total), "lr_warmup": counted(plan.warmup)}
    if is_resumed:
        # The iteration count goes on, and the run stops when it reaches --train-samples over the new batch.
        lengths["train"] = plan.final_total * (batches.stages[-1].examples or 1)
    states_end = is_resumed or end != plan.final_total or document.has("lr_decay_iters", "lr_decay_samples")
    if plan.decay != "constant" and states_end:
        lengths["lr_decay"] = counted(end)
    if plan.decay_start is not None and document.has("lr_wsd_decay_iters", "lr_wsd_decay_samples"):
        lengths["lr_wsd_decay"] = counted(end) - counted(plan.decay_start)
    keys: dict[str, Any] = {
        "micro_batch_size": batches.stages[-1].batch_size,
        "global_batch_size": batches.stages[-1].examples,
        "lr": plan.peak,
    }
    if plan.floor:
        keys["min_lr"] = plan.floor
    for name in _LENGTHS:
        for each in ("iters", "samples"):
            keys[f"{name}_{each}"] = lengths.get(name) if each == unit else None
    keys["lr_warmup_fraction"] = None
    if is_resumed:
        keys["override_opt_param_scheduler"] = True
    return keys


def dated(document: Document) -> str | None:
    """From 0.18 the batch ramp is ignored, so a file that has one is older."""
    return "0.16" if document.has("rampup_batch_size") else None


FRAMEWORK = Framework(
    versions=("0.16", "0.18"),
    recognises=recognises,
    read=read,
    aliases=("megatron_lm",),
    dated=dated,
    launch=Launch(switches=_SWITCHES),
    restating=Restating(restate, batch_keys=("micro_batch_size", "global_batch_size"), as_flags=True),
)
