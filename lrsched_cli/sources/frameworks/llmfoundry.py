"""llm-foundry's YAML configs, which Composer runs.

The scheduler steps before the run's clock does, so x = max(0, t - 1), times G in samples or G S in tokens. With
peak P, floor F = P x alpha_f, W = t_warmup, H = t_max (or max_duration) and p = min(1, (x - W) / (H - W)):

    x < W                      P x / W, so lr(0) = lr(1) = 0
    cosine_with_warmup         F + (P - F) (1 + cos(pi p)) / 2
    linear_decay_with_warmup   F + (P - F) (1 - p)
    inv_sqrt_with_warmup       D + (P - D) sqrt(s / (x - W + s)), with s = t_scale and D = P x alpha_f_decay;
                               over the last t_cooldown, a line to P x alpha_f_cooldown

Source: llm-foundry 0.22.0, `llmfoundry/optim/scheduler.py`, and Composer 0.32.1, `composer/optim/scheduler.py`.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.core.batches import Batches, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Segment, fall, hold, rise
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.composing import Composition, after
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.combined import combined_decay
from lrsched_cli.sources.frameworks.contract import Framework, Lag, Launch, Restating, Signs
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Logging

_NAME, _WARMUP, _END, _BATCH = "scheduler.name", "scheduler.t_warmup", "scheduler.t_max", "global_train_batch_size"
_SCHEDULERS = {
    "cosine_with_warmup": ("cosine", "alpha_f"),
    "linear_decay_with_warmup": ("linear", "alpha_i", "alpha_f"),
    "constant_with_warmup": ("constant", "alpha"),
    "inv_sqrt_with_warmup": ("inverse_sqrt", "t_scale", "t_cooldown", "alpha_f_decay", "alpha_f_cooldown"),
}


class _Time(NamedTuple):
    amount: float
    unit: str


class _Clock(NamedTuple):
    """The run's length, in the unit that its scheduler counts."""

    duration: _Time
    tick: int  # how much of that unit one update is
    batches: Batches


def recognises(document: Document) -> bool:
    """By its length, beside its sections for the data and the scheduler."""
    return all(map(document.has, ("max_duration", "train_loader", _NAME)))


def composition(words: Sequence[str]) -> Composition | None:
    """`composer train.py CONFIG key=value...`, or `llmfoundry train CONFIG key=value...`."""
    arguments = after(words, "composer", "llmfoundry") or []
    configs = [word for word in arguments if word.endswith((".yaml", ".yml")) and "=" not in word]
    return Composition(configs[:1], arguments) if configs else None


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config."""
    reader = reader.interpolating()
    shape, *own = _SCHEDULERS[reader.choice(_NAME, _SCHEDULERS)]
    reader.derive("decay", _NAME)
    reader.expect_in("scheduler", (_NAME, _WARMUP, _END, *(f"scheduler.{key}" for key in (*own, "scale_warmup"))))
    clock = _clock(reader, _batches(reader))
    total = ceil_div(int(clock.duration.amount), clock.tick)
    end = _updates(reader, _END, clock, _Time(1, "dur"))
    if end < clock.duration.amount / clock.tick and shape != "inverse_sqrt":
        reader.refuse(_END, "Composer fails if the run is longer. Remove it, or shorten max_duration")
    warmup: float | None = reader.length("warmup", clock.batches, total)
    if warmup is None:
        warmup = _updates(reader, _WARMUP, clock)
        reader.derive("warmup", _WARMUP, f"{warmup:,.10g} updates, which Composer applies one update late")
    rate = reader.read("optimizer.lr", values.positive, None, "peak")
    peak = rate * reader.read(f"scheduler.{'alpha' if shape == 'constant' else 'alpha_i'}", values.positive, 1.0)
    if shape == "constant":
        floor, rest = peak, [hold(warmup + 1, peak, "stable")]
    elif shape == "inverse_sqrt":
        floor, rest = _inverse_root(reader, clock, warmup + 1, end + 1, peak)
    else:
        floor = rate * reader.read("scheduler.alpha_f", values.non_negative, 0.0)
        reader.derive("floor", "scheduler.alpha_f")
        rest = [fall(warmup + 1, end + 1, peak, floor, shape), hold(end + 1, floor)]
        rest = rest if end > warmup else [hold(warmup + 1, peak, "stable")]
    ramp = rise(warmup, 0.0, peak).delayed(1)
    segments = [hold(0, 0.0, "warmup") if warmup else hold(0, peak, "stable"), ramp, *rest]
    weight_decay = reader.optional("optimizer.weight_decay", values.non_negative, None, "weight_decay")
    if weight_decay and str(reader.document.get("optimizer.name")).startswith("decoupled"):
        weight_decay /= rate  # these optimizers do not multiply it by the peak
    facts = {"peak": peak, "floor": floor, "decay": shape, "weight_decay": weight_decay}
    return reader.schedule(segments, total, clock.batches, warmup_end=warmup and warmup + 1, **facts)


def _time(value: object) -> _Time:
    match = re.fullmatch(r"(.*?)(ba|ep|tok|sp|dur|)", str(value).strip(), re.DOTALL)
    if not match or not re.fullmatch(r"[\d_.e+-]+", match[1]):
        raise values.BadValue("write a number with a unit: ba, ep, tok, sp or dur")
    return _Time(values.non_negative(match[1]) if match[2] == "dur" else values.count(match[1]), match[2])


def _batches(reader: KeyReader) -> Batches:
    stated, workers = reader.optional(_BATCH, values.positive_count), reader.workers()
    size = reader.optional("device_train_microbatch_size", values.positive_count, None, "batch_size")
    if stated and size and workers and stated % (size * workers):
        size = None  # it is only an upper limit
    stage = reader.stage(stated, _BATCH, size, workers)
    batches = reader.batches(stage, sequence_key="max_seq_len")
    if not (batches.dataset_size and stage.global_batch and workers):
        return batches
    examples, share = ceil_div(batches.dataset_size, workers), max(1, stage.global_batch // workers)
    drops = reader.read("train_loader.drop_last", values.boolean, False)
    if drops and examples < share:
        reader.refuse(_BATCH, f"{batches.dataset_size} examples do not fill one update. Use a smaller batch")
    return replace(batches, stated_epoch=examples // share if drops else ceil_div(examples, share))


def _epoch(reader: KeyReader, batches: Batches, key: str, role: str) -> int:
    document = reader.document
    if document.has("train_loader.dataset.packing_ratio") or document.get("train_subset_num_batches") not in (None, -1):
        reader.need(role, f"{key} counts epochs, whose length depends on the packing or the subset")
    elif not batches.stated_epoch:
        reader.need_batch(batches, f"{key} counts epochs", dataset=True)
        if not batches.first.workers:
            reader.need("workers", f"{key} counts epochs")
    return batches.stated_epoch or 1


def _clock(reader: KeyReader, batches: Batches) -> _Clock:
    flagged = reader.length("total", batches)
    amount, unit = reader.optional("max_duration", _time) or _Time(0, "ba")
    if unit in ("tok", "sp") and not reader.read("train_loader.drop_last", values.boolean, False):
        raise Unsupported(reader.document.name, f"found a length in {unit}, and a short batch at the end of each epoch")
    if unit == "tok":
        if reader.document.get("train_loader.name") != "text":
            raise Unsupported(reader.document.name, "found a length in tokens, of which the padding is not counted")
        tick = reader.tokens_per_update(batches, "max_duration counts tokens")
    elif unit == "sp":
        if not batches.first.global_batch:
            reader.need_batch(batches, "max_duration counts samples")
        tick = batches.first.global_batch or 1
    else:
        tick = 1
    if flagged is not None:
        return _Clock(_Time(flagged * tick, unit if unit in ("tok", "sp") else "ba"), tick, batches)
    if not amount or unit == "dur":
        reader.need("total", "max_duration gives no length")
        return _Clock(_Time(1, "ba"), tick, batches)
    reader.derive("total", "max_duration")
    if unit in ("ep", ""):
        amount, unit = amount * _epoch(reader, batches, "max_duration", "total"), "ba"
    return _Clock(_Time(amount, unit), tick, batches)


def _updates(reader: KeyReader, key: str, clock: _Clock, default: _Time | None = None) -> float:
    """A length of the scheduler's, in updates that need not be whole."""
    amount, unit = reader.read(key, _time, default)
    if unit == "dur":
        amount, unit = int(amount * clock.duration.amount), clock.duration.unit
    elif unit == "ep":
        amount, unit = amount * _epoch(reader, clock.batches, key, "warmup" if key == _WARMUP else "total"), "ba"
    if unit != clock.duration.unit:
        reader.refuse(key, f"the run counts {clock.duration.unit}. Write it in that unit, or as a share in dur")
    return amount / clock.tick


def _inverse_root(
    reader: KeyReader, clock: _Clock, start: float, end: float, peak: float
) -> tuple[float, list[Segment]]:
    """Its floor, and its segments after the warmup."""
    scale, cooldown = (_updates(reader, f"scheduler.{key}", clock) for key in ("t_scale", "t_cooldown"))
    aim, floor = (peak * reader.read(f"scheduler.alpha_f_{key}", values.share, 0.0) for key in ("decay", "cooldown"))
    reader.derive("floor", "scheduler.alpha_f_cooldown")
    if not scale:
        reader.refuse("scheduler.t_scale", "the scheduler divides by it. Set it above 0")
    turn = max(start, end - cooldown)
    root = Segment(start, "decay", "inverse_sqrt", first=peak - aim, origin=start, length=scale)

    def raised(updates: Floats) -> Floats:
        return aim + root.rates(updates)

    level = float(raised(np.array([turn], dtype=np.float64))[0])
    decay = combined_decay(reader, start, turn, raised) if aim else root
    if not cooldown:
        return level, [decay, hold(turn, level)]
    return floor, [decay, fall(turn, turn + cooldown, level, floor, "linear"), hold(turn + cooldown, floor)]


def restate(_: Document, plan: Plan) -> dict[str, Any]:
    """llm-foundry's keys for a plan."""
    return {
        _BATCH: plan.batches.stages[-1].global_batch,
        "optimizer.lr": plan.peak,
        _WARMUP: f"{plan.warmup}ba",
        "max_duration": f"{plan.final_total}ba",
    }


_LAG = Lag(1, "Composer applies each rate one update later than the spec does, as it did in the old plan.")

FRAMEWORK = Framework(
    versions=("0.22",),
    recognises=recognises,
    read=read,
    signs=Signs("llm-foundry", ("train_loader", "algorithms"), ("composer",)),
    logging=lambda reader: Logging("next"),
    aliases=("llm_foundry", "composer"),
    launch=Launch(programs=("composer", "llmfoundry"), composition=composition),
    restating=Restating(restate, batch_keys=(_BATCH,), lag=_LAG),
)
