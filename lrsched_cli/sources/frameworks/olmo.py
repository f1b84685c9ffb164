"""OLMo's YAML configs. OLMo-core is another program.

The clock moves before the update: x = t + 1, or in tokens (t + 1) G S. With peak P, floor F = P x alpha_f,
I = warmup_min_lr (or P / 10), W = t_warmup, H = t_max (or max_duration), p = min(1, (x - W) / (H - W)) and
C = (1 + cos(pi p)) / 2:

    x < W                      I + (P - I) x / W
    cosine_with_warmup         F + (P - F) C
    linear_with_warmup         F + (P - F) (1 - p)
    cosine_linear_envelope     F + (P - F) (1 - p) C
    inverse_sqrt_with_warmup   P sqrt(W / x)
    max_scheduler              the larger of the cosine and the inverse root

The run stops at stop_at, or ten updates after max_duration, unless the last epoch that it needs ends first.

Source: ai2-olmo 0.6.0, `olmo/optim.py` and `olmo/train.py`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lrsched_cli.core.batches import Batches, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.composing import Composition, after
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.combined import combined_decay
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating, Signs
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Logging

_NAME, _UNITS, _WARMUP, _END = "scheduler.name", "scheduler.units", "scheduler.t_warmup", "scheduler.t_max"
_FLOOR, _FIRST = "scheduler.alpha_f", "scheduler.warmup_min_lr"
_CLIPPING = ("scheduler.grad_clip_warmup_steps", "scheduler.grad_clip_warmup_factor")
_SIZE, _BATCH = "device_train_microbatch_size", "global_train_batch_size"
_DECAYS = {
    "cosine_with_warmup": "cosine",
    "linear_with_warmup": "linear",
    "inverse_sqrt_with_warmup": "inverse_sqrt",
    "cosine_linear_envelope": "custom",
    "max_scheduler": "custom",
    "constant_with_warmup": "constant",
    "constant": "constant",
}
_EXTRA_UPDATES = 10


def recognises(document: Document) -> bool:
    """By its name for the rate, beside its keys for the batch."""
    return document.has("optimizer.learning_rate") and document.has(_SIZE, _BATCH)


def composition(words: Sequence[str]) -> Composition | None:
    """`scripts/train.py CONFIG --key=value...`, where a flag alone is true."""
    config, *flags = after(words, "train.py") or [""]
    has_own_flag = any(flag.startswith(("--save_overwrite", "--save_folder=", "--run_name=")) for flag in flags)
    if not (config.endswith(".yaml") and has_own_flag and any(word.endswith("scripts/train.py") for word in words)):
        return None
    pairs = (flag.lstrip("-").partition("=") for flag in flags)
    return Composition([config], [f"{key.replace('-', '_')}={value if sign else 'true'}" for key, sign, value in pairs])


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config."""
    reader = reader.interpolating()
    reader.expect_in("scheduler", (_NAME, _UNITS, _WARMUP, _END, _FLOOR, _FIRST, *_CLIPPING))
    resets_optimizer = reader.read("reset_optimizer_state", values.boolean, False)
    resets_step = reader.read("reset_trainer_state", values.boolean, False)
    if resets_optimizer and not resets_step:
        raise Unsupported(reader.document.name, "found reset_optimizer_state, and so a warmup from a checkpoint's step")
    batches = _batches(reader)
    in_tokens = reader.choice(_UNITS, ("steps", "tokens"), "steps") == "tokens"
    tick = reader.tokens_per_update(batches, f"{_UNITS} is tokens") if in_tokens else 1
    name = reader.choice(_NAME, _DECAYS, "cosine_with_warmup")
    reader.derive("decay", _NAME)
    total, end = _lengths(reader, batches, tick, in_tokens=in_tokens)
    peak = reader.read("optimizer.learning_rate", values.positive, 1e-4, "peak")
    warmup = 0.0 if name == "constant" else _warmup(reader, batches, total, tick)
    first = reader.read(_FIRST, values.non_negative, peak / 10)
    if warmup > 1 and first >= peak:
        reader.refuse(_FIRST, "OLMo needs it to be under the peak. Lower it")
    if _DECAYS[name] in ("constant", "inverse_sqrt"):
        for key in (_FLOOR, _END, *([_WARMUP] if name == "constant" else [])):
            reader.ignored(key, f"OLMo's {name}", "Remove it, or choose another scheduler.name.")
        floor = peak if _DECAYS[name] == "constant" else 0.0
    else:
        floor = peak * reader.read(_FLOOR, values.non_negative, 0.1)
        reader.derive("floor", _FLOOR)
    # Update t is at x = t + 1.
    ahead = [rise(warmup - 1, first, peak, origin=-1), *_decay(reader, name, warmup - 1, end - 1, total, peak, floor)]
    segments = [replace(segment, start=max(0, segment.start)) for segment in ahead]
    weight_decay = reader.optional("optimizer.weight_decay", values.non_negative, 0.01, "weight_decay")
    facts = {"peak": peak, "floor": floor, "decay": _DECAYS[name], "weight_decay": weight_decay}
    return reader.schedule(segments, total, batches, warmup_end=max(0, warmup - 1), **facts)


def _batches(reader: KeyReader) -> Batches:
    size = reader.optional(_SIZE, values.positive_count, None, "batch_size")
    stage = reader.stage(reader.optional(_BATCH, values.positive_count, 512), _BATCH, size, reader.workers())
    batches = reader.batches(stage, sequence_key="model.max_sequence_length", sequence_default=1024)
    if not (batches.dataset_size and stage.global_batch):
        return batches
    if batches.dataset_size < stage.global_batch:
        reader.refuse(_BATCH, f"{batches.dataset_size} examples do not fill one update. Use a smaller batch")
    return replace(batches, stated_epoch=batches.dataset_size // stage.global_batch)


def _duration(value: object) -> tuple[int, str]:
    text = str(value).strip()
    unit = next((unit for unit in ("T", "ep") if text.endswith(unit)), "")
    return int(values.positive(text.removesuffix(unit))), unit


def _lengths(reader: KeyReader, batches: Batches, tick: int, *, in_tokens: bool) -> tuple[int, float]:
    """The run's length, and where the decay ends on a clock of updates."""
    stated = reader.given(_END, values.positive)
    stated_end = None if stated is None else int(stated) / tick
    if (flagged := reader.length("total", batches)) is not None:
        return flagged, stated_end or flagged
    amount, unit = reader.read("max_duration", _duration, (10_000, ""), "total")
    epoch, duration = batches.stated_epoch, amount
    if unit == "T":
        duration = ceil_div(amount, reader.tokens_per_update(batches, "max_duration counts tokens"))
    elif unit == "ep":
        reader.need_batch(batches, "max_duration counts epochs", dataset=True)
        duration = amount * (epoch or 1)
    stops = {key: stop for key in ("stop_at", "stop_after") if (stop := reader.given(key, values.positive_count))}
    if "stop_after" in stops and reader.document.has("load_path"):
        reader.need("total", "stop_after counts from the step of the checkpoint in load_path")
    elif stops:
        reader.derive("total", min(stops, key=stops.__getitem__))
    else:
        reader.explain("total", f"{duration:,} updates, and up to {_EXTRA_UPDATES} more while the data lasts")
    total = min(stops.values(), default=duration + _EXTRA_UPDATES)
    if epoch:
        total = min(total, ceil_div(duration, epoch) * epoch)
    return total, stated_end or (amount / tick if unit == "T" and in_tokens else duration)


def _warmup(reader: KeyReader, batches: Batches, total: int, tick: int) -> float:
    if (flagged := reader.length("warmup", batches, total)) is not None:
        return flagged
    stated = int(reader.read(_WARMUP, values.non_negative, 100.0, "warmup"))
    amount = f"{stated:,} tokens / {tick:,} an update" if tick > 1 else f"{stated:,}"
    reader.explain("warmup", f"{amount}, less one, since OLMo's clock is one update ahead")
    if 0 < stated < tick:
        message = f"t_warmup = {stated} counts tokens, and one update has {tick:,}, so there is no warmup."
        reader.report("ignored_key", f"{message} For {stated} updates, set it to {stated * tick}.")
    return stated / tick


def _decay(
    reader: KeyReader, name: str, start: float, end: float, total: int, peak: float, floor: float
) -> list[Segment]:
    if _DECAYS[name] == "constant":
        return [hold(start, peak, "stable")]
    root = Segment(start, "decay", "inverse_sqrt", first=peak, origin=start, length=start + 1)
    if name in ("inverse_sqrt_with_warmup", "max_scheduler") and start == -1:
        reader.refuse(_WARMUP, "the inverse root is then 0 throughout. Set a warmup")
    if name == "inverse_sqrt_with_warmup":
        return [root]
    if end <= start and name == "max_scheduler":
        return [replace(root, last=floor)]
    cosine, rest = fall(start, end, peak, floor, "cosine"), hold(max(start, end), floor)
    if name == "max_scheduler":
        larger = combined_decay(reader, start, min(end, total), lambda t: np.maximum(cosine.rates(t), root.rates(t)))
        return [larger, replace(root, start=end, last=floor)]
    if name == "cosine_linear_envelope":
        envelope = fall(start, end, 1.0, 0.0, "linear")
        return [
            combined_decay(reader, start, end, lambda t: floor + (cosine.rates(t) - floor) * envelope.rates(t)),
            rest,
        ]
    return [replace(cosine, shape=_DECAYS[name]), rest]


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """OLMo's keys for a plan. Its clock is one update ahead."""
    batch, end = plan.batches.stages[-1], plan.decay_span[1]
    tokens = (batch.global_batch or 1) * (plan.batches.sequence_length or 1)
    tick = tokens if document.get(_UNITS) == "tokens" else 1
    return {
        _SIZE: batch.batch_size,
        _BATCH: batch.global_batch,
        "optimizer.learning_rate": plan.peak,
        _WARMUP: (plan.warmup + 1) * tick if plan.warmup else 0,
        _END: (end + 1) * tick if document.has(_END) else None,
        "max_duration": plan.final_total if document.has(_END) else end + 1,
        "stop_at": plan.final_total,
    }


_CAVEAT = "With OLMo's keys, the first rate is one step of the new warmup above warmup_min_lr. The spec keeps the old."

FRAMEWORK = Framework(
    versions=("0.6",),
    recognises=recognises,
    read=read,
    signs=Signs("OLMo", ("device_train_microbatch_size", "scheduler.t_warmup")),
    logging=lambda reader: Logging("applied"),
    needs_no_scheduler_state=True,
    own_findings=("peak_not_reached",),  # without a warmup, the first update is already one step into the decay
    launch=Launch(composition=composition),
    restating=Restating(restate, batch_keys=(_SIZE, _BATCH), warmup_caveat=_CAVEAT),
)
