"""GPT-NeoX's configs, of which a command may join several.

With peak P = optimizer.params.lr, floor F = min_lr, T = train_iters, E = lr_decay_iters (or floor(T x
lr_decay_fraction), or T), W = warmup x E, not rounded, and p = (t - W) / (E - W):

    t <= W        P max(1, t) / W; before 2026-05-19, P t / W
    linear        max(F, P (1 - p))
    cosine        F + (P - F) (1 + cos(pi p)) / 2, which climbs again past E
    exponential   max(F, P exp(-0.693 p))

The project's own `megatron/learning_rates.py` tells which warmup it has, and must give these rates. Before August 2023,
the decays had other formulas, which are not modelled.

Source: GPT-NeoX at commit ea7aefd8, `megatron/learning_rates.py` and `training.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.formats.files import is_file_in, project_folder, real
from lrsched_cli.sources.composing import Composition, after, flag_value
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.contract import Framework, Lag, Launch, Restating, Signs
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Logging
from lrsched_cli.spelling import option

_SIZE, _ACCUMULATION, _BATCH = "train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "train_batch_size"
_STYLES = ("linear", "cosine", "exponential", "constant")
_EARLIER, _LATEST = "2023.8", "2026.5.19"  # its users run its main branch, so its versions are dates
_HAS_THESE_DECAYS, _STARTS_ABOVE_ZERO = (2023, 8), (2026, 5, 19)
_SCRIPT = "megatron/learning_rates.py"
_PROBES = 40  # updates, spread over the run, at which the script is compared


def recognises(document: Document) -> bool:
    """By a length in iterations or epochs, beside its keys for the model's split or the batch."""
    return document.has("train_iters", "train_epochs") and document.has("pipe_parallel_size", _SIZE)


def composition(words: Sequence[str]) -> Composition | None:
    """The files of `deepy.py train.py [-d FOLDER] FILE...`, whose suffix may be left off."""
    arguments = after(words, "deepy.py")
    if arguments is None:
        return None
    folder = flag_value(arguments, "-d", "--conf_dir") or "."
    names = [
        word
        for before, word in pairwise(arguments)
        if not (word.startswith("-") or (before.startswith("-") and "=" not in before))
    ]
    return Composition([f"{folder}/{name}{'' if name.endswith(('.yml', '.json')) else '.yml'}" for name in names])


def _script(document: Document) -> Path | None:
    """The scheduler of the checkout that the config is in."""
    if not document.config.paths:
        return None
    config = real(document.config.paths[0])
    project = project_folder(config.parent)
    return next((each / _SCRIPT for each in config.parents if is_file_in(each / _SCRIPT, project)), None)


def dated(document: Document) -> str | None:
    """By whether the project's own scheduler starts at 0."""
    if not (script := _script(document)):
        return None
    from lrsched_cli.sources.frameworks.neox.script import rates_in

    first = rates_in(script, [0], start_lr=1.0, warmup_iter=2, total_iters=10, decay_style="cosine")
    return _EARLIER if first == [0] else None


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config."""
    document = reader.document
    if document.has("scheduler"):
        reader.unsupported("scheduler")
    if str(document.get("optimizer.type")).lower() == "onebitadam":  # it hands the schedule to DeepSpeed
        reader.unsupported("optimizer.type")
    batches = _batches(reader)
    total = reader.updates("train_iters", "total", batches, None)
    fraction = reader.given("lr_decay_fraction", values.non_negative)
    end = reader.given("lr_decay_iters", values.count)
    if end is None:
        end = total if fraction is None else math.floor(total * fraction)
    else:
        reader.ignored("lr_decay_fraction", "Beside lr_decay_iters, GPT-NeoX", "Keep one of the two.")
    end = max(1, end)
    peak = reader.read("optimizer.params.lr", values.positive, None, "peak")
    reader.ignored("lr", "GPT-NeoX takes optimizer.params.lr, and", "Remove it.")
    floor = reader.floor("min_lr", peak, 0.0)
    if floor > peak:
        reader.refuse("min_lr", "GPT-NeoX needs it to be no higher than the peak. Lower it")
    warmup: float | None = reader.length("warmup", batches, total)
    if warmup is None:
        warmup = reader.read("warmup", values.share, 0.01) * end
        reader.derive("warmup", "warmup", f"a share of {end:,} updates, not rounded")
    style = reader.choice("lr_decay_style", _STYLES, "linear")
    reader.derive("decay", "lr_decay_style")
    segments = [*_warmup(reader, warmup, peak), *_decay(reader, style, warmup, end, peak, floor)]
    weight_decay = reader.optional("weight_decay", values.non_negative, 0.1, "weight_decay")
    facts = {"peak": peak, "decay": style, "warmup_end": warmup, "weight_decay": weight_decay}
    schedule = reader.schedule(segments, total, batches, floor=peak if style == "constant" else floor, **facts)
    if reader.is_release_named or reader.notes.missing:
        return schedule
    if script := _script(document):
        arguments = {"start_lr": peak, "min_lr": floor, "warmup_iter": warmup, "total_iters": end, "decay_style": style}
        _check_script(reader, script, schedule, arguments)
    else:
        reader.assume(f"GPT-NeoX of 2026-05-19 or later, since no {_SCRIPT} is at hand")
        if warmup:
            reader.notes.open_releases = (_EARLIER,)
            names = " or ".join(option("framework", f"neox@{date}") for date in (_EARLIER, _LATEST))
            found = f"Before 2026-05-19, GPT-NeoX gives update 0 a rate of 0, not {schedule.lr(0):.4g}."
            reader.report("version_dependent", f"{found} Name the date of yours, as in {names}.")
    return schedule


def _check_script(reader: KeyReader, script: Path, schedule: Schedule, arguments: dict[str, Any]) -> None:
    from lrsched_cli.sources.frameworks.neox.script import rates_in

    last = schedule.total - 1
    corners = (math.floor(segment.start) + step for segment in schedule.segments for step in (-1, 0, 1))
    updates = sorted(
        {*(last * each // _PROBES for each in range(_PROBES + 1)), *(t for t in corners if 0 <= t <= last)}
    )
    rates = rates_in(script, updates, **arguments)
    otherwise = f"To take the stock scheduler instead, pass {option('framework', f'neox@{_LATEST}')}."
    if rates is None:
        raise Unsupported(reader.document.name, f"found a {_SCRIPT} whose rates cannot be worked out", otherwise)
    for update, rate in zip(updates, rates, strict=True):
        if not math.isclose(rate, stock := schedule.lr(update), rel_tol=1e-9, abs_tol=1e-12 * schedule.peak):
            found = f"found an old or edited {_SCRIPT}, which gives lr({update}) = {rate:.7g} and not {stock:.7g}"
            raise Unsupported(reader.document.name, found, otherwise)
    reader.notes.paths.append(script)


def _batches(reader: KeyReader) -> Batches:
    split = [key for key in ("pipe_parallel_size", "model_parallel_size") if reader.document.get(key)]  # 0 is none
    size, workers = reader.optional(_SIZE, values.positive_count, None, "batch_size"), reader.workers(split)
    if stated := reader.optional(_BATCH, values.positive_count):
        stage = reader.stage(stated, _BATCH, size, workers)
    else:
        stage = Stage(0, size, reader.optional(_ACCUMULATION, values.positive_count, 1, "accumulation"), workers)
    return reader.batches(stage, sequence_key="seq_length")


def _warmup(reader: KeyReader, warmup: float, peak: float) -> list[Segment]:
    ramp = rise(warmup, 0.0, peak)
    if not warmup or reader.version < _STARTS_ABOVE_ZERO:
        return [ramp]
    if warmup < 1:
        message = f"The warmup is {warmup:.3g} of an update, so the first rate is {peak / warmup:.4g}, above the peak."
        reader.report("above_peak", f"{message} Set warmup to 0, or to a share that gives at least one update.")
    return [hold(0, peak / warmup, "warmup"), replace(ramp, start=1)]


def _decay(reader: KeyReader, style: str, warmup: float, end: int, peak: float, floor: float) -> list[Segment]:
    if style == "constant":
        return [hold(warmup, peak, "stable")]
    if reader.version < _HAS_THESE_DECAYS:
        reader.refuse("lr_decay_style", f"older releases have other formulas. Name neox@{_EARLIER} or a later date")
    if warmup >= end:
        reader.refuse("warmup", "it leaves no update for the decay, and GPT-NeoX divides by zero. Shorten it")
    if style == "cosine":
        return [fall(warmup, end, peak, floor, style)]
    if style == "exponential":
        return [fall(warmup, end, peak, floor, style, parameter=math.exp(-0.693))]
    clipped = end - (end - warmup) * floor / peak
    if math.ceil(clipped) < end:
        reader.report(
            "early_floor",
            f"GPT-NeoX's linear decay aims at 0 and is cut off at min_lr, so it ends at update {math.ceil(clipped):,} "
            f"and not at {end:,}. Set lr_decay_style to cosine, or min_lr to 0.",
        )
    return [fall(warmup, clipped, peak, floor, style), hold(clipped, floor)]


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """GPT-NeoX's keys for a plan."""
    batch, end = plan.batches.stages[-1], plan.decay_span[1]
    return {
        _SIZE: batch.batch_size,
        _ACCUMULATION: batch.accumulation,
        _BATCH: batch.global_batch if document.has(_BATCH) else None,
        "optimizer.params.lr": plan.peak,
        "min_lr": plan.floor,
        "train_iters": plan.final_total,
        "lr_decay_iters": end if document.has("lr_decay_iters") or end != plan.final_total else None,
        "lr_decay_fraction": None,
        "warmup": float(plan.warmup / end),
    }


_LAG = Lag(0, "GPT-NeoX gives update 0 the rate of update 1. The spec starts at 0.")

FRAMEWORK = Framework(
    versions=(_LATEST,),
    recognises=recognises,
    read=read,
    signs=Signs("GPT-NeoX", ("pipe_parallel_size", "attention_config", "pos_emb", "checkpoint_factor"), ("deepy.py",)),
    dated=dated,
    logging=lambda reader: Logging("next"),
    aliases=("gpt_neox",),
    wraps=("deepspeed", "megatron", "nanogpt"),
    own_findings=("above_peak",),
    launch=Launch(composition=composition),
    restating=Restating(restate, batch_keys=(_SIZE, _ACCUMULATION, _BATCH), lag=_LAG),
)
