"""Axolotl: Trainer's schedule types, with its own lengths, defaults and cosine variants."""

import math
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import fall, hold
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks import transformers
from lrsched_cli.sources.frameworks.key_reader import Framework, KeyReader
from lrsched_cli.sources.frameworks.trainer_curves import TYPES, Run
from lrsched_cli.sources.frameworks.trainer_deepspeed import deepspeed_schedule, named_config

_COSINE_KEYS = ("lr_quadratic_warmup", "cosine_min_lr_ratio", "cosine_constant_lr_ratio")
_KEYS = ("lr_scheduler", "num_epochs", "lr_groups", "lr_div_factor", *_COSINE_KEYS, *transformers.SCHEDULE_KEYS[1:])
_NOT_MODELLED = ("jagged_restart_steps", "relora_steps", "alternate_lr_scheduler_type", "batch_size")
_MODEL_PARALLEL = ("tensor_parallel_size", "context_parallel_size", "sequence_parallel_degree")


def recognises(document: Document) -> bool:
    if document.syntax == "pickle":
        return "cosine_min_lr_ratio" in document.values
    return document.has("base_model") and document.has("datasets", "pretraining_dataset", "sequence_len", "adapter")


def read(keys: KeyReader) -> Schedule:
    for key in _NOT_MODELLED:
        if keys.document.get(key):
            keys.unsupported(key)
    # Its training_args.bin holds Trainer's keys, with the lengths already worked out.
    is_saved = keys.document.syntax == "pickle"
    type_key = "lr_scheduler_type" if is_saved else "lr_scheduler"
    if is_saved:
        keys.version = transformers.wrapped_release(keys.document)
    else:
        keys.expect_only(_KEYS, "axolotl")
    deepspeed = named_config(keys)
    run = transformers.read_run(keys, deepspeed) if is_saved else _run(keys)
    if replaced := deepspeed_schedule(keys, deepspeed, run, type_key):
        return replaced
    kind = keys.choice(type_key, TYPES, "cosine")
    if kind == "cosine" and (own := _own_cosine(keys, run)):
        keys.origins["decay"] = keys.origins[type_key]
        return own
    if kind != "cosine":
        for key in _COSINE_KEYS:
            keys.ignored(key, f"The {kind} scheduler", "Remove it, or use the cosine scheduler.")
    return transformers.trainer_schedule(keys, kind, type_key, run, {})


def _run(keys: KeyReader) -> Run:
    size = keys.optional("micro_batch_size", values.positive_count, 1, "batch_size")
    accumulation = keys.optional("gradient_accumulation_steps", values.positive_count, 1, "accumulation")
    stage = Stage(0, size, accumulation, keys.workers(_MODEL_PARALLEL))
    batches = keys.batches(stage, sequence_key="sequence_len", sequence_default=512)
    if keys.document.has("warmup_steps") and keys.document.has("warmup_ratio"):
        keys.refuse("warmup_ratio", "Axolotl refuses it beside warmup_steps. Keep one of the two")
    flagged = keys.length("total", batches)
    limit = keys.read("max_steps", values.count, role="total") if not flagged and keys.document.has("max_steps") else 0
    total = flagged or limit or _epoch_total(keys, batches)
    warmup = keys.length("warmup", batches, total)
    if warmup is None:
        if keys.document.has("warmup_steps"):
            warmup = keys.read("warmup_steps", values.count, role="warmup")
        else:
            is_bounded = limit and not keys.document.has("pretraining_dataset")
            warmup = _share_of(keys, min(limit, _epoch_total(keys, batches)) if is_bounded else total)
            keys.origins["total"] = "max_steps" if limit else keys.origins["total"]
        if warmup == 1:
            warmup, keys.origins["warmup"] = 2, keys.origins["warmup"] + "; Axolotl makes 1 into 2"
    peak = keys.read("learning_rate", values.positive, role="peak")
    return Run(peak, warmup, total, batches, keys.optional("weight_decay", values.non_negative, 0.0, "weight_decay"))


def _epoch_total(keys: KeyReader, batches: Batches) -> int:
    if keys.read("sample_packing", values.boolean, False) or keys.document.has("rl", "pretraining_dataset"):
        keys.need("total", "with sample_packing, rl or a streamed dataset, only the trainer can count an epoch")
        return 1
    keys.need_batch(batches, "the run's length is in epochs", dataset=True)
    epochs = keys.read("num_epochs", values.positive, 1.0, "total")
    size, batch = batches.dataset_size or 1, batches.first.examples or 1
    keys.origins["total"] += f": {size} examples x {epochs:g} epochs / {batch}, rounded up once"
    return math.ceil(size * epochs / batch)


def _share_of(keys: KeyReader, total: int) -> int:
    if not keys.document.has("warmup_ratio"):
        keys.origins["warmup"] = f"default: 0.03 x {total}, rounded down, and at most 100"
        return min(int(0.03 * total), 100)
    ratio = keys.read("warmup_ratio", values.share, role="warmup")
    keys.origins["warmup"] = f"warmup_ratio: {ratio:g} x {total}, rounded down"
    return int(ratio * total)


def _own_cosine(keys: KeyReader, run: Run) -> Schedule | None:
    ramp, end, floor = run.ramp, run.end, 0.0
    if keys.read("lr_quadratic_warmup", values.boolean, False):
        ramp = replace(ramp, shape="polynomial", parameter=2)
        for key in _COSINE_KEYS[1:]:
            keys.ignored(key, "With lr_quadratic_warmup, Axolotl", "Keep one of the two.")
    elif floor := run.peak * keys.read("cosine_min_lr_ratio", values.share, 0.0):
        keys.origins["floor"] = "cosine_min_lr_ratio"
        if share := keys.read("cosine_constant_lr_ratio", values.share, 0.0):
            end = int(run.total * share)
            if end <= run.warmup:
                keys.refuse("cosine_constant_lr_ratio", "the cosine would end within the warmup. Raise it")
    else:
        keys.ignored("cosine_constant_lr_ratio", "Without cosine_min_lr_ratio, Axolotl", "Set that too.")
        return None
    keys.ignored("lr_scheduler_kwargs", "Axolotl's own cosine", "Remove it.")
    tail = [hold(end, floor)] if end < run.end else []
    return run.schedule(keys, [ramp, fall(run.warmup, end, run.peak, floor, "cosine"), *tail], "cosine", floor)


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    keys = transformers.restate(document.with_values({"lr_scheduler_type": document.get("lr_scheduler")}), plan)
    return {"micro_batch_size": keys.pop("per_device_train_batch_size"), **keys}


FRAMEWORK = Framework(("0.19",), recognises, read, restate=restate)
