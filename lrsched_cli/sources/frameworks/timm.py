"""timm's `args.yaml`. Unless `sched_on_updates` is set, its clock is the epoch, and even warmup is a staircase."""

import math
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, drops, fall, hold, in_force, on_clock, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.key_reader import Framework, KeyReader

_MAX_CYCLES = 10_000


def recognises(document: Document) -> bool:
    # Scripts built on timm (DeiT, Swin) share its flags and change its defaults and scaling.
    is_timm = (
        document.runs(r"distributed_train\.sh") if document.program else not document.has("repeated_aug", "unscale_lr")
    )
    return is_timm and document.has("sched", "sched_on_updates", "lr_base")


def read(keys: KeyReader) -> Schedule:
    kind = keys.choice("sched", ("cosine", "step", "multistep"), "cosine")
    keys.origins["decay"] = keys.origins["sched"]
    if keys.document.has("lr_noise") or keys.read("epoch_repeats", values.signed, 0.0) > 1:
        keys.unsupported("lr_noise" if keys.document.has("lr_noise") else "epoch_repeats")
    batches = _batches(keys)
    per_epoch = batches.stated_epoch or 1
    on_updates = keys.read("sched_on_updates", values.boolean, False)
    tick = per_epoch if on_updates else 1  # clock ticks in an epoch
    total = keys.length("total", batches)
    epochs = keys.read("epochs", values.positive_count, 300, "" if total else "total")
    flagged = keys.length("warmup", batches, total or epochs * per_epoch)
    warmup = (
        keys.read("warmup_epochs", values.count, 5, "warmup") * tick if flagged is None else flagged * tick / per_epoch
    )
    # Without a prefix the decay counts from 0, and is under way when the warmup ends.
    prefix = warmup if keys.read("warmup_prefix", values.boolean, False) else 0
    peak = _peak(keys, batches.first)
    if kind == "cosine":
        floor = keys.floor("min_lr", peak, 0.0)
        cooldown = keys.read("cooldown_epochs", values.count, 0) * tick
        room = None if total is None else total * tick / per_epoch - prefix - cooldown
        decay = _cycles(keys, epochs * tick, room, peak, floor)
        ticks = math.floor(decay[-1].start) + cooldown
    else:
        floor, decay, ticks = 0.0, _stairs(keys, kind, tick, peak), epochs * tick
    if total is None:
        total = int((ticks + prefix) // tick) * per_epoch
        keys.origins["total"] += f": {total // per_epoch} epochs in all x {per_epoch} updates"
    if flagged is None:
        keys.origins["warmup"] += f": {warmup // tick} epochs x {per_epoch} updates"
    later = [segment.delayed(prefix) for segment in decay]
    ramp = rise(warmup, keys.read("warmup_lr", values.non_negative, 1e-5), peak)
    segments = in_force([ramp, *(replace(segment, start=max(segment.start, warmup)) for segment in later)])
    return keys.schedule(
        on_clock(segments, "updates" if on_updates else "epochs"),
        total,
        batches,
        peak=peak,
        floor=floor,
        decay="cosine" if kind == "cosine" else "step",
        warmup_end=warmup,
        weight_decay=keys.optional("weight_decay", values.non_negative, 2e-5, "weight_decay"),
    )


def _batches(keys: KeyReader) -> Batches:
    size = keys.read("batch_size", values.positive_count, 128, "batch_size")
    accumulation = keys.read("grad_accum_steps", values.positive_count, 1, "accumulation")
    # The file's own `workers` counts data loaders.
    batches = keys.batches(Stage(0, size, accumulation, keys.workers()))
    keys.need_batch(batches, "timm counts in epochs", dataset=True)
    examples, workers = batches.dataset_size or 1, batches.first.workers or 1
    is_repeated = keys.read("aug_repeats", values.signed, 0.0) and workers > 1 and examples >= 256
    share = examples // 256 * 256 // workers if is_repeated else ceil_div(examples, workers)
    if share < size:
        keys.refuse("batch_size", f"a worker's {share} examples do not fill one batch. Check --dataset-size")
    return replace(batches, stated_epoch=ceil_div(share // size, accumulation))


def _peak(keys: KeyReader, stage: Stage) -> float:
    if keys.document.get("lr") or "peak" in keys.flags:
        return keys.read("lr", values.positive, role="peak")
    base, size = keys.read("lr_base", values.positive, 0.1, "peak"), keys.read("lr_base_size", values.positive, 256.0)
    optimizer = keys.read("opt", values.word, "sgd")
    rule = keys.read("lr_base_scale", values.word, "") or ("sqrt" if "ada" in optimizer or "lamb" in optimizer else "")
    ratio = (stage.examples or 1) / size
    keys.origins["peak"] += f": {base:g} x {'sqrt' * (rule == 'sqrt')}({stage.examples} / {size:g})"
    return base * (math.sqrt(ratio) if rule == "sqrt" else ratio)


def _cycles(keys: KeyReader, length: float, room: float | None, peak: float, floor: float) -> list[Segment]:
    """The cosine cycles from 0, then the floor. Given `room`, they are sized to fill it."""
    if keys.read("lr_k_decay", values.positive, 1.0) != 1:
        keys.unsupported("lr_k_decay")
    limit, growth = (
        keys.read("lr_cycle_limit", values.positive_count, 1),
        keys.read("lr_cycle_mul", values.positive, 1.0),
    )
    shrink = keys.read("lr_cycle_decay", values.non_negative, 0.5)
    if limit > _MAX_CYCLES:
        keys.refuse("lr_cycle_limit", f"the limit is {_MAX_CYCLES:,} cycles")
    spans = [cycle if growth == 1 else (1 - growth**cycle) / (1 - growth) for cycle in range(limit + 1)]
    starts = [span * (length if room is None else max(room, 1) / spans[-1]) for span in spans]
    cycles = [fall(starts[i], starts[i + 1], peak * shrink**i, floor, "cosine") for i in range(limit)]
    return [*cycles, hold(starts[-1], floor)]


def _stairs(keys: KeyReader, kind: str, tick: int, peak: float) -> list[Segment]:
    for key in ("min_lr", "cooldown_epochs"):
        keys.ignored(key, f"The {kind} scheduler", "Set it to 0.")
    gamma = keys.read("decay_rate", values.positive, 0.1)
    if kind == "step":
        period = keys.read("decay_epochs", values.positive, 90.0) * tick
        return [Segment(0, "decay", "staircase", peak, length=period, parameter=gamma)]
    milestones = keys.read("decay_milestones", values.list_of(values.count), [90, 180, 270])
    return drops([(milestone * tick - 1, gamma) for milestone in milestones], peak)  # one tick before each


def restate(_: Document, plan: Plan) -> dict[str, Any]:
    batch = plan.batches.stages[-1]
    return {"batch_size": batch.batch_size, "grad_accum_steps": batch.accumulation, "lr": plan.peak}


FRAMEWORK = Framework(("1.0",), recognises, read, restate=restate)
