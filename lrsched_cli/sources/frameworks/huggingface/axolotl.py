"""Axolotl: Trainer's schedule types (`curves.py`), with its own lengths, defaults and cosine variants.

    T = max_steps, or else E = ceil(N x epochs / global batch), rounded once and not for each epoch
    W = warmup_steps, or floor(warmup_ratio x min(T, E)), or else 3% of that and at most 100; 1 becomes 2

The default is a cosine from the peak P at W to P x cosine_min_lr_ratio at T. With cosine_constant_lr_ratio r, it
ends at floor(r T) and stays there. With lr_quadratic_warmup, the warmup is P (t / W)^2. lr(0) is 0.

Source: Axolotl 0.19.0, `axolotl/core/builders/base.py` and `axolotl/utils/schedulers.py`.
"""

import math
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import fall, hold
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, SavedArguments
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating
from lrsched_cli.sources.frameworks.huggingface import trainer
from lrsched_cli.sources.frameworks.huggingface.curves import TYPES, Run
from lrsched_cli.sources.frameworks.huggingface.deepspeed_section import deepspeed_schedule, named_config
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Origin

_FLOOR_KEYS = ("cosine_min_lr_ratio", "cosine_constant_lr_ratio")
_COSINE_KEYS = ("lr_quadratic_warmup", *_FLOOR_KEYS)
_KEYS = (
    *("lr_scheduler", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio"),
    *("num_epochs", "lr_groups", "lr_div_factor", *_COSINE_KEYS),
)
_NOT_MODELLED = ("jagged_restart_steps", "relora_steps", "alternate_lr_scheduler_type", "batch_size")
_MODEL_PARALLEL = ("tensor_parallel_size", "context_parallel_size", "sequence_parallel_degree")
_DEFAULT_WARMUP_SHARE = 0.03
_MAX_DEFAULT_WARMUP = 100


def recognises(document: Document) -> bool:
    """By a base model with its data, or by an argument that it adds to Trainer's."""
    if isinstance(document, SavedArguments):
        return "cosine_min_lr_ratio" in document.values
    return document.has("base_model") and document.has("datasets", "pretraining_dataset", "sequence_len", "adapter")


def read(reader: KeyReader) -> Schedule:
    """The schedule of a config, or of the arguments that a run saved."""
    for key in _NOT_MODELLED:
        if reader.document.get(key):
            reader.unsupported(key)
    # Its training_args.bin holds Trainer's keys, with the lengths already worked out.
    is_saved = isinstance(reader.document, SavedArguments)
    type_key = "lr_scheduler_type" if is_saved else "lr_scheduler"
    if is_saved:
        reader = trainer.under_wrapper(reader)
    else:
        reader.expect_only(_KEYS, "axolotl")
    deepspeed = named_config(reader)
    run = trainer.read_run(reader, deepspeed) if is_saved else _run(reader)
    if replaced := deepspeed_schedule(reader, deepspeed, run, type_key):
        return replaced
    kind = reader.choice(type_key, TYPES, "cosine")
    if kind == "cosine" and (own := _own_cosine(reader, run)):
        reader.origins["decay"] = reader.origins[type_key]
        return own
    if kind != "cosine":
        for key in _COSINE_KEYS:
            reader.ignored(key, f"The {kind} scheduler", "Remove it, or use the cosine scheduler.")
    return trainer.trainer_schedule(reader, kind, type_key, run, {})


def _run(reader: KeyReader) -> Run:
    size = reader.optional("micro_batch_size", values.positive_count, 1, "batch_size")
    accumulation = reader.optional("gradient_accumulation_steps", values.positive_count, 1, "accumulation")
    stage = Stage(batch_size=size, accumulation=accumulation, workers=reader.workers(_MODEL_PARALLEL))
    batches = reader.batches(stage, sequence_key="sequence_len", sequence_default=512)
    if reader.document.has("warmup_steps") and reader.document.has("warmup_ratio"):
        reader.refuse("warmup_ratio", "Axolotl refuses it beside warmup_steps. Keep one of the two")
    flagged = reader.length("total", batches)
    max_steps = 0
    if not flagged and reader.document.has("max_steps"):
        max_steps = reader.read("max_steps", values.count, role="total")
    total = flagged or max_steps or _epoch_total(reader, batches)
    warmup = reader.length("warmup", batches, total)
    if warmup is None:
        warmup = _warmup(reader, batches, total, has_max_steps=max_steps > 0)
    peak = reader.read("learning_rate", values.positive, role="peak")
    weight_decay = reader.optional("weight_decay", values.non_negative, 0.0, "weight_decay")
    return Run(peak=peak, warmup=warmup, total=total, batches=batches, weight_decay=weight_decay)


def _warmup(reader: KeyReader, batches: Batches, total: int, *, has_max_steps: bool) -> int:
    if reader.document.has("warmup_steps"):
        warmup = reader.read("warmup_steps", values.count, role="warmup")
    elif has_max_steps and not reader.document.has("pretraining_dataset"):
        # The share is of the epochs' updates if those are fewer, though the run goes on to max_steps.
        warmup = _share_of(reader, min(total, _epoch_total(reader, batches)))
        reader.origins["total"] = Origin("key", "max_steps")
    else:
        warmup = _share_of(reader, total)
    if warmup == 1:
        reader.origins["warmup"] = reader.origins["warmup"]._replace(adjustment="Axolotl makes 1 into 2")
        return 2
    return warmup


def _epoch_total(reader: KeyReader, batches: Batches) -> int:
    if reader.read("sample_packing", values.boolean, False) or reader.document.has("rl", "pretraining_dataset"):
        reader.need("total", "with sample_packing, rl or a streamed dataset, only the trainer can count an epoch")
        return STAND_IN
    reader.need_batch(batches, "the run's length is in epochs", dataset=True)
    epochs = reader.read("num_epochs", values.positive, 1.0, "total")
    size, batch = batches.dataset_size or STAND_IN, batches.first.examples or STAND_IN
    reader.explain("total", f"{size} examples x {epochs:g} epochs / {batch}, rounded up once")
    return math.ceil(size * epochs / batch)


def _share_of(reader: KeyReader, total: int) -> int:
    if not reader.document.has("warmup_ratio"):
        working = f"{_DEFAULT_WARMUP_SHARE} x {total}, rounded down, and at most {_MAX_DEFAULT_WARMUP}"
        reader.origins["warmup"] = Origin("default").explained(working)
        return min(int(_DEFAULT_WARMUP_SHARE * total), _MAX_DEFAULT_WARMUP)
    ratio = reader.read("warmup_ratio", values.share, role="warmup")
    reader.origins["warmup"] = Origin("key", "warmup_ratio").explained(f"{ratio:g} x {total}, rounded down")
    return int(ratio * total)


def _own_cosine(reader: KeyReader, run: Run) -> Schedule | None:
    """None if no key asks for one of Axolotl's variants."""
    ramp, end, floor = run.ramp, run.end, 0.0
    if reader.read("lr_quadratic_warmup", values.boolean, False):
        ramp = replace(ramp, shape="polynomial", parameter=2)
        for key in _FLOOR_KEYS:
            reader.ignored(key, "With lr_quadratic_warmup, Axolotl", "Keep one of the two.")
    elif floor := run.peak * reader.read("cosine_min_lr_ratio", values.share, 0.0):
        reader.origins["floor"] = Origin("key", "cosine_min_lr_ratio")
        if share := reader.read("cosine_constant_lr_ratio", values.share, 0.0):
            end = int(run.total * share)
            if end <= run.warmup:
                reader.refuse("cosine_constant_lr_ratio", "the cosine would end within the warmup. Raise it")
    else:
        reader.ignored("cosine_constant_lr_ratio", "Without cosine_min_lr_ratio, Axolotl", "Set that too.")
        return None
    reader.ignored("lr_scheduler_kwargs", "Axolotl's own cosine", "Remove it.")
    tail = [hold(end, floor)] if end < run.end else []
    return run.schedule(reader, [ramp, fall(run.warmup, end, run.peak, floor, "cosine"), *tail], "cosine", floor)


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """Trainer's keys for a plan, with Axolotl's name for the microbatch."""
    keys = trainer.restate(document.with_values({"lr_scheduler_type": document.get("lr_scheduler")}), plan)
    return {"micro_batch_size": keys.pop("per_device_train_batch_size"), **keys}


FRAMEWORK = Framework(
    versions=("0.19",),
    recognises=recognises,
    read=read,
    wraps=("transformers",),
    launch=Launch(programs=("axolotl",), is_other_job=trainer.other_jobs_of("axolotl")),
    restating=Restating(restate, batch_keys=("micro_batch_size", "gradient_accumulation_steps")),
)
