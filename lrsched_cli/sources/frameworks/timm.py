"""timm's `args.yaml`. Unless `sched_on_updates` is set, its clock x is the epoch, and even warmup is a staircase.

With peak P, floor F, W = warmup_epochs and H = epochs, the warmup is I + (P - I) x / W: lr(0) = I = warmup_lr.
After it, y = x - W with `warmup_prefix`. Otherwise y = x: the decay is under way when the warmup ends, and P is missed.

    cosine      F + (P d^i - F) (1 + cos(pi (y / H - i))) / 2 in cycle i, with d = lr_cycle_decay; F after the last
    step        P decay_rate^floor(y / decay_epochs)
    multistep   P decay_rate^(the milestones at or before y + 1)

An epoch has ceil(floor(ceil(N / w) / b) / K) updates: N examples, w workers, a microbatch of b and accumulation K.

Source: timm 1.0.32, `cosine_lr.py`, `step_lr.py`, `multistep_lr.py` and `scheduler_factory.py` in `timm/scheduler/`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, drops, fall, hold, in_force, on_clock, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, LaunchCommand
from lrsched_cli.sources.frameworks.clocks import MAX_CYCLES
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.spelling import option_name

# Before this release, the run ends with a prefixed warmup's worth of its decay still to go.
_PREFIX_LENGTHENS_RUN = (1, 0, 12)
_STARTER = "distributed_train.sh"
# With repeated augmentation, the sampler cuts the dataset to a multiple of this.
_REPEAT_BLOCK = 256


def recognises(document: Document) -> bool:
    """By its schedule keys, in its own launch script or in a file with no sign of a fork."""
    # Scripts built on timm (DeiT, Swin) share its flags and change its defaults and scaling.
    if isinstance(document, LaunchCommand) and document.program:
        is_timm = document.runs(_STARTER)
    else:
        is_timm = not document.has("repeated_aug", "unscale_lr")
    return is_timm and document.has("sched", "sched_on_updates", "lr_base")


def read(reader: KeyReader) -> Schedule:
    """The schedule that timm's `train.py` would apply."""
    kind = reader.choice("sched", ("cosine", "step", "multistep"), "cosine")
    reader.derive("decay", "sched")
    if reader.document.has("lr_noise"):
        reader.unsupported("lr_noise")
    if reader.read("epoch_repeats", values.signed, 0.0) > 1:
        reader.unsupported("epoch_repeats")
    batches = _batches(reader)
    per_epoch = batches.stated_epoch or STAND_IN
    on_updates = reader.read("sched_on_updates", values.boolean, False)
    tick = per_epoch if on_updates else 1  # clock ticks in an epoch
    total = reader.length("total", batches)
    epochs = reader.read("epochs", values.positive_count, 300, "" if total else "total")
    flagged = reader.length("warmup", batches, total or epochs * per_epoch)
    if flagged is None:
        warmup: float = reader.read("warmup_epochs", values.count, 5, "warmup") * tick
    else:
        warmup = flagged * tick / per_epoch
    # Without a prefix the decay counts from 0, and is under way when the warmup ends.
    prefix = warmup if reader.read("warmup_prefix", values.boolean, False) else 0
    added = prefix if reader.version >= _PREFIX_LENGTHENS_RUN else 0
    peak = _peak(reader, batches.first)
    if kind == "cosine":
        floor = reader.floor("min_lr", peak, 0.0)
        cooldown = reader.read("cooldown_epochs", values.count, 0) * tick
        room = None if total is None else total * tick / per_epoch - added - cooldown
        decay = _cycles(reader, epochs * tick, room, peak, floor)
        ticks = math.floor(decay[-1].start) + cooldown
    else:
        floor, decay, ticks = 0.0, _stairs(reader, kind, tick, peak), epochs * tick
    if total is None:
        total = int((ticks + added) // tick) * per_epoch
        reader.explain("total", f"{total // per_epoch} epochs in all x {per_epoch} updates")
    if flagged is None:
        reader.explain("warmup", f"{warmup // tick} epochs x {per_epoch} updates")
    first = reader.read("warmup_lr", values.non_negative, 1e-5)
    segments = after_warmup(decay, warmup, prefix=prefix, first=first, peak=peak)
    return reader.schedule(
        on_clock(segments, "updates" if on_updates else "epochs"),
        total,
        batches,
        peak=peak,
        floor=floor,
        decay="cosine" if kind == "cosine" else "step",
        warmup_end=warmup,
        weight_decay=reader.optional("weight_decay", values.non_negative, 2e-5, "weight_decay"),
    )


def after_warmup(
    decay: Sequence[Segment], warmup: float, *, prefix: float, first: float, peak: float
) -> tuple[Segment, ...]:
    """A warmup from `first` to `peak`, and then what is left of a decay that counts from `prefix`."""
    later = [segment.delayed(prefix) for segment in decay]
    return in_force([rise(warmup, first, peak), *(replace(each, start=max(each.start, warmup)) for each in later)])


def cycle_spans(growth: float, count: int) -> list[float]:
    """Where each cycle starts and the last one ends, in lengths of the first."""
    return [cycle if growth == 1 else (1 - growth**cycle) / (1 - growth) for cycle in range(count + 1)]


def milestone_drops(milestones: Sequence[float], gamma: float, peak: float) -> list[Segment]:
    """The rate drops one tick before each milestone."""
    return drops([(milestone - 1, gamma) for milestone in milestones], peak)


def _batches(reader: KeyReader) -> Batches:
    size = reader.read("batch_size", values.positive_count, 128, "batch_size")
    accumulation = reader.read("grad_accum_steps", values.positive_count, 1, "accumulation")
    # The file's own `workers` counts data loaders.
    batches = reader.batches(Stage(batch_size=size, accumulation=accumulation, workers=reader.workers()))
    reader.need_batch(batches, "timm counts in epochs", dataset=True)
    examples, workers = batches.dataset_size or STAND_IN, batches.first.workers or STAND_IN
    is_repeated = reader.read("aug_repeats", values.signed, 0.0) and workers > 1 and examples >= _REPEAT_BLOCK
    share = examples // _REPEAT_BLOCK * _REPEAT_BLOCK // workers if is_repeated else ceil_div(examples, workers)
    if share < size:
        reader.refuse(
            "batch_size", f"a worker's {share} examples do not fill one batch. Check {option_name('dataset_size')}"
        )
    return replace(batches, stated_epoch=ceil_div(share // size, accumulation))


def _peak(reader: KeyReader, stage: Stage) -> float:
    """`lr`, or else `lr_base` scaled to the global batch."""
    if reader.document.get("lr") or "peak" in reader.flags:
        return reader.read("lr", values.positive, role="peak")
    base = reader.read("lr_base", values.positive, 0.1, "peak")
    size = reader.read("lr_base_size", values.positive, 256.0)
    optimizer = reader.read("opt", values.word, "sgd")
    rule = reader.read("lr_base_scale", values.word, "")
    is_adaptive = "ada" in optimizer or "lamb" in optimizer
    ratio = (stage.examples or STAND_IN) / size
    if rule == "sqrt" or (not rule and is_adaptive):
        reader.explain("peak", f"{base:g} x sqrt({stage.examples} / {size:g})")
        return base * math.sqrt(ratio)
    reader.explain("peak", f"{base:g} x ({stage.examples} / {size:g})")
    return base * ratio


def _cycles(reader: KeyReader, length: float, room: float | None, peak: float, floor: float) -> list[Segment]:
    """The cosine cycles from 0, then the floor. Given `room`, they are sized to fill it."""
    if reader.read("lr_k_decay", values.positive, 1.0) != 1:
        reader.unsupported("lr_k_decay")
    limit = reader.read("lr_cycle_limit", values.positive_count, 1)
    growth = reader.read("lr_cycle_mul", values.positive, 1.0)
    shrink = reader.read("lr_cycle_decay", values.non_negative, 0.5)
    if limit > MAX_CYCLES:
        reader.refuse("lr_cycle_limit", f"the limit is {MAX_CYCLES:,} cycles")
    spans = cycle_spans(growth, limit)
    starts = [span * (length if room is None else max(room, 1) / spans[-1]) for span in spans]
    cycles = [fall(starts[i], starts[i + 1], peak * shrink**i, floor, "cosine") for i in range(limit)]
    return [*cycles, hold(starts[-1], floor)]


def _stairs(reader: KeyReader, kind: str, tick: int, peak: float) -> list[Segment]:
    for key in ("min_lr", "cooldown_epochs"):
        reader.ignored(key, f"The {kind} scheduler", "Set it to 0.")
    gamma = reader.read("decay_rate", values.positive, 0.1)
    if kind == "step":
        period = reader.read("decay_epochs", values.positive, 90.0) * tick
        return [Segment(0, "decay", "staircase", first=peak, length=period, parameter=gamma)]
    milestones = reader.read("decay_milestones", values.list_of(values.count), [90, 180, 270])
    return milestone_drops([milestone * tick for milestone in milestones], gamma, peak)


def restate(_: Document, plan: Plan) -> dict[str, Any]:
    """The batch and the rate for a plan. Lengths are in epochs, and stay."""
    batch = plan.batches.stages[-1]
    return {"batch_size": batch.batch_size, "grad_accum_steps": batch.accumulation, "lr": plan.peak}


FRAMEWORK = Framework(
    versions=("1.0",),
    recognises=recognises,
    read=read,
    needs_no_scheduler_state=True,
    launch=Launch(short_flags={"-b": "batch_size"}, starters=(_STARTER,)),
    restating=Restating(restate, batch_keys=("batch_size", "grad_accum_steps")),
)
