"""litgpt's `pretrain` and `finetune`: their YAML and their flags.

With peak P, W = lr_warmup_steps, w workers and microbatches of b, an update has K = floor(floor(G / w) / b) of those.

Pretraining counts microbatches i, and update t applies the rate of i = (t + 1) K - 1. With F = min_lr,
I = floor(floor(max_tokens / w) / (b S)) and V = min(I, W K), it makes T = floor(I / K) updates:

    i < V    P i / V, so lr(0) = 0 only if K = 1
    later    F + (P - F) (1 + cos(pi (i - V) / (I - V))) / 2

Finetuning counts updates. With L = ceil(ceil(N / w) / b), it makes T = floor(epochs L / K), but its cosine ends at
H = epochs floor(L / K), and then climbs. `max_steps` caps both.

    t < W    P t / W
    later    P (1 + cos(pi (t - W) / (H - W))) / 2

Source: litgpt 0.5.13, `litgpt/pretrain.py`, `litgpt/finetune/lora.py` and `litgpt/args.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, fall, hold, rise
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.class_paths import RATE, fabric_workers, optimizer_rate, spelled_out
from lrsched_cli.sources.frameworks.clocks import from_microbatches
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating, Signs
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Logging, Origin

_FINETUNINGS = ("finetune", "finetune_lora", "finetune_full", "finetune_adapter", "finetune_adapter_v2")
_BATCH, _SIZE = "train.global_batch_size", "train.micro_batch_size"
_WARMUP, _FRACTION = "train.lr_warmup_steps", "train.lr_warmup_fraction"


def recognises(document: Document) -> bool:
    """By its command, or by its `train` section beside the model that it starts from."""
    has_section = document.has(_BATCH, _SIZE, _WARMUP, _FRACTION) and document.has("train.max_tokens", "train.epochs")
    return document.runs("litgpt") or (has_section and document.has("model_name", "model_config", "checkpoint_dir"))


def is_other_job(words: Sequence[str]) -> bool:
    """Such as `litgpt download`."""
    is_own = words[0].rpartition("/")[2] == "litgpt"
    return is_own and not {"pretrain", *_FINETUNINGS}.intersection(words[1:2])


def _pretrains(document: Document) -> bool:
    if document.runs("pretrain", *_FINETUNINGS):
        return document.runs("pretrain")
    return not document.has("checkpoint_dir", "train.epochs")


def read(reader: KeyReader) -> Schedule:
    """The schedule of either command."""
    reader = reader.within(spelled_out(reader.document, "optimizer", is_dict=True))
    return _pretraining(reader) if _pretrains(reader.document) else _finetuning(reader)


def _stage(reader: KeyReader) -> Stage:
    batch, size, devices = (512, 4, None) if _pretrains(reader.document) else (16, 1, 1)
    size = reader.read(_SIZE, values.positive_count, size, "batch_size")
    if not (workers := fabric_workers(reader, "", devices)):
        reader.need("workers", "devices stands for all GPUs of the machine")
    workers = workers or STAND_IN
    if not (accumulation := reader.flag("accumulation")):
        batch = reader.read(_BATCH, values.positive_count, batch)
        accumulation = batch // workers // size
        if not accumulation:
            reader.refuse(_BATCH, f"litgpt needs at least {workers} workers x microbatches of {size}. Raise it")
        reader.derive("accumulation", _BATCH, f"{batch} / ({size} x {workers} workers)")
        if rest := batch % (workers * size):
            found = f"litgpt rounds {_BATCH} = {batch} down to {batch - rest}."
            reader.report("ignored_key", f"{found} Make it a multiple of {workers * size}.")
    return Stage(batch_size=size, accumulation=accumulation, workers=workers)


def _warmup(reader: KeyReader, batches: Batches, total: int, default: int) -> int:
    """An empty value is no warmup, where a key that is left out has its default."""
    document = reader.document
    is_written = _WARMUP in document.values or "lr_warmup_steps" in document.keys_under("train")
    warmup = reader.updates(_WARMUP, "warmup", batches, total, 0 if is_written else default)
    share = reader.given(_FRACTION, values.share)
    if warmup and share and "warmup" not in reader.flags:
        reader.refuse(_FRACTION, f"litgpt refuses it beside {_WARMUP}, which is {warmup}. Set one of the two to 0")
    return warmup


def _pass_length(reader: KeyReader, batches: Batches, reason: str) -> int:
    """The microbatches in one pass over the data."""
    reader.need_batch(batches, reason, dataset=True)
    share = ceil_div(batches.dataset_size or STAND_IN, batches.first.workers or 1)
    return ceil_div(share, batches.first.batch_size or 1)


def _pretraining(reader: KeyReader) -> Schedule:
    stage, document = _stage(reader), reader.document
    accumulation = stage.accumulation or 1
    if document.has("train.epochs"):
        reader.refuse("train.epochs", "litgpt pretrain refuses it. Set train.max_tokens instead")
    reader.ignored("train.max_steps", "litgpt pretrain", "It limits nothing: lower train.max_tokens instead.")
    key = "train.max_seq_length" if document.has("train.max_seq_length") else "model_config.block_size"
    batches = reader.batches(stage, sequence_key=key)
    if total := reader.length("total", batches):
        microbatches = total * accumulation
    else:
        if not batches.sequence_length:
            reader.need("sequence_length", "train.max_seq_length is not set, so the model's block size counts")
        tokens = reader.read("train.max_tokens", values.positive_count, 3 * 10**12, "total")
        each = (stage.workers or 1) * (stage.batch_size or 1) * (batches.sequence_length or STAND_IN)
        microbatches = tokens // each
        total = microbatches // accumulation
        reader.explain("total", f"{tokens:,} / {each * accumulation:,} tokens, rounded down")
    warm = _warmup(reader, batches, total, 2000) * accumulation
    if "warmup" not in reader.flags and (share := reader.given(_FRACTION, values.share)):
        warm = math.ceil(share * _pass_length(reader, batches, f"{_FRACTION} is a share of one pass over the data"))
        reader.origins["warmup"] = Origin("key", _FRACTION).explained(f"{warm:,} microbatches, of one pass")
    warm = min(warm, microbatches)
    peak = optimizer_rate(reader)
    floor = reader.floor("train.min_lr", peak, 4e-5)
    curve = [rise(warm, 0.0, peak), fall(warm, microbatches, peak, floor, "cosine"), hold(microbatches, floor)]
    segments = from_microbatches(curve, accumulation)
    return _cosine(reader, segments, total, batches, peak=peak, floor=floor, warmup_end=segments[1].start)


def _finetuning(reader: KeyReader) -> Schedule:
    stage = _stage(reader)
    accumulation, batches = stage.accumulation or 1, reader.batches(stage)
    for key in filter(reader.document.has, ("train.max_tokens", _FRACTION)):
        reader.refuse(key, "litgpt's finetuning refuses it. Remove it")
    reader.ignored("train.min_lr", "litgpt's finetuning decays to 0, and", "Remove it: only pretraining has a floor.")
    horizon = total = reader.length("total", batches)
    if horizon is None or total is None:
        epochs = reader.read("train.epochs", values.positive_count, 5)
        length = _pass_length(reader, batches, "litgpt counts epochs, of the data that its validation split leaves")
        horizon, total = epochs * (length // accumulation), epochs * length // accumulation
        working = f"{epochs} x {length:,} microbatches / {accumulation}, rounded down"
        reader.derive("total", "train.epochs", working)
        if (limit := reader.given("train.max_steps", values.count)) and limit < total:
            horizon, total = min(horizon, limit), limit
            reader.derive("total", "train.max_steps")
        if not length % accumulation:
            batches = replace(batches, stated_epoch=length // accumulation)
    warmup = _warmup(reader, batches, total, 100)
    if not warmup or warmup == horizon:
        reader.refuse(_WARMUP, f"litgpt's finetuning divides by zero if it is 0 or {horizon}. Change it")
    if horizon < warmup < total:
        reader.refuse(_WARMUP, f"the cosine ends before it starts, at update {horizon}. Shorten the warmup")
    peak = optimizer_rate(reader)
    segments = [rise(warmup, 0.0, peak), fall(warmup, max(horizon, warmup), peak, 0.0, "cosine")]
    reader.origins["floor"] = Origin("rule", "finetuning has no floor")
    return _cosine(reader, segments, total, batches, peak=peak, warmup_end=warmup)


def _cosine(reader: KeyReader, segments: Sequence[Segment], total: int, batches: Batches, **facts: Any) -> Schedule:
    reader.origins["decay"] = Origin("rule", "litgpt has no other")
    weight_decay = reader.optional("optimizer.init_args.weight_decay", values.non_negative, role="weight_decay")
    return reader.schedule(segments, total, batches, decay="cosine", weight_decay=weight_decay, **facts)


def logging(reader: KeyReader) -> Logging:
    """Its loggers count microbatches."""
    # A reader of its own, so that the batch's findings are not made twice.
    fresh = KeyReader.start(spelled_out(reader.document), reader.overrides, reader.framework, "0")
    share = Fraction(1, _stage(fresh).accumulation or 1)
    return Logging("applied", 0, share) if _pretrains(reader.document) else Logging("next", 1, share)


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """litgpt's keys for a plan."""
    batch = plan.batches.stages[-1]
    keys = {_SIZE: batch.batch_size, _BATCH: batch.examples, RATE: plan.peak, _WARMUP: math.ceil(plan.warmup)}
    if not _pretrains(document):
        return keys
    tokens = plan.final_total * (batch.examples or 1) * (plan.batches.sequence_length or 1)
    return keys | {"train.min_lr": plan.floor, "train.max_tokens": tokens}


FRAMEWORK = Framework(
    versions=("0.5.13",),
    recognises=recognises,
    read=read,
    signs=Signs("litgpt", (_WARMUP, _FRACTION)),
    logging=logging,
    launch=Launch(programs=("litgpt",), is_other_job=is_other_job),
    restating=Restating(restate, batch_keys=(_SIZE, _BATCH)),
)
