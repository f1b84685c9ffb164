"""Hugging Face Trainer and TRL."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.key_reader import LAUNCHER_SPLITS, Framework, KeyReader
from lrsched_cli.sources.frameworks.trainer_curves import TYPES, Run, curve, options_of
from lrsched_cli.sources.frameworks.trainer_deepspeed import deepspeed_schedule, named_config

SCHEDULE_KEYS = ("lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio")
_SIZE, _ACCUMULATION = "per_device_train_batch_size", "gradient_accumulation_steps"
_OTHER_NAMES = {
    _SIZE: "per_gpu_train_batch_size",
    _ACCUMULATION: "accelerator_config.gradient_accumulation_kwargs.num_steps",
}
_OWN_KEYS = (_SIZE, "lr_scheduler_type", "num_train_epochs", "warmup_ratio")
_SEQUENCE_KEYS = ("max_length", "max_seq_length", "block_size", "model_max_length", "cutoff_len")
# TRL's trainers each have a default rate of their own.
_TRL_KEYS = ("packing", "dataset_text_field", "beta", "loss_type", "num_generations", "use_peft", "dataset_num_proc")
# With any of these, an epoch is not the dataset over the batch.
_OWN_EPOCHS = (
    *("num_generations", "max_completion_length", "reward_funcs", "total_episodes", "streaming"),
    *("auto_find_batch_size", "parallelism_config", "accelerator_config.split_batches", "sequence_parallel_size"),
)


def recognises(document: Document) -> bool:
    is_for_model = document.has("model_name_or_path", "output_dir") and document.has("do_train", "learning_rate")
    has_steps = document.has("learning_rate") and document.has("max_steps")
    # A Python file may build its arguments in any way, so its names prove nothing.
    return document.syntax != "python" and (
        document.has(*_OWN_KEYS) or is_for_model or has_steps or document.runs("trl")
    )


def dated(document: Document) -> str | None:
    if not document.has("warmup_ratio"):
        return None
    if document.syntax != "pickle":
        return "4.57"
    if isinstance(steps := document.get("warmup_steps"), float) and 0 < steps < 1:
        return "5.12"
    # Pickled arguments hold every key of their release. These two came and went before 4.52.
    return "4.51" if "dispatch_batches" in document.values or not document.has("accelerator_config") else "4.57"


def wrapped_release(document: Document) -> tuple[int, int]:
    """The release under a wrapper, whose own version says nothing of it."""
    return (4, 57) if document.has("warmup_ratio") else (5, 27)


def read(keys: KeyReader, complete: Callable[[str, Run], dict[str, Any]] = lambda kind, run: {}) -> Schedule:
    """`complete` gives a wrapper's defaults for `lr_scheduler_kwargs`."""
    keys = keys.within(_under_usual_names(keys.document))
    keys.expect_only(SCHEDULE_KEYS, "transformers")
    if keys.document.has("batch_size") and not keys.document.has(_SIZE) and keys.overrides.framework is None:
        keys.unsupported("batch_size")  # Trainer has no such key, so this file is for another program
    deepspeed = named_config(keys)
    run = read_run(keys, deepspeed)
    if replaced := deepspeed_schedule(keys, deepspeed, run, "lr_scheduler_type"):
        return replaced
    kind = keys.choice("lr_scheduler_type", TYPES, "linear")
    return trainer_schedule(keys, kind, "lr_scheduler_type", run, complete(kind, run))


def _under_usual_names(document: Document) -> Document:
    """Trainer takes some values under other keys too, and its command line takes a flag by its first letters."""
    full = (_SIZE, _ACCUMULATION, "learning_rate", "num_train_epochs") if document.program else ()
    shortened = {key: short for key in full for short in document.values if len(short) > 9 and key.startswith(short)}
    names = shortened | {key: other for key, other in _OTHER_NAMES.items() if document.has(other)}
    return document.with_values({key: document.get(other) for key, other in names.items()})


def trainer_schedule(keys: KeyReader, kind: str, key: str, run: Run, defaults: dict[str, Any]) -> Schedule:
    keys.origins["decay"] = f"{keys.origins[key]}: {kind}"
    if kind == "constant" and keys.flags.keys() & {"warmup", "decay"}:
        kind = "constant_with_warmup"
    elif kind == "constant":
        for ignored in ("warmup_steps", "warmup_ratio"):
            keys.ignored(ignored, "The constant scheduler", f"Set {key} to constant_with_warmup.")
        keys.origins["warmup"] = "the constant scheduler has none"
    return curve(keys, kind, run, defaults | options_of(keys.document))


def read_run(keys: KeyReader, deepspeed: Document | None) -> Run:
    document = keys.document
    is_trl = document.runs(r"trl|(sft|dpo|kto|grpo)\.py") or document.has(*_TRL_KEYS)
    default = None if is_trl or "learning_rate" in document.values else 5e-5
    peak = keys.read("learning_rate", values.positive, default, "peak")
    batches = _batches(keys, deepspeed)
    total = keys.length("total", batches)
    if total is None:
        total = keys.read("max_steps", values.integer, -1, "total")
        total = total if total > 0 else _epoch_total(keys, batches)
    warmup = keys.length("warmup", batches, total)
    weight_decay = keys.optional("weight_decay", values.non_negative, 0.0, "weight_decay")
    return Run(peak, _warmup(keys, total) if warmup is None else warmup, total, batches, weight_decay)


def _batches(keys: KeyReader, deepspeed: Document | None) -> Batches:
    document = keys.document
    size = keys.optional(_SIZE, values.positive_count, 8, "batch_size")
    accumulation = keys.optional(_ACCUMULATION, values.positive_count, 1, "accumulation")
    splits = {key: deepspeed.get(key) for key in ("tensor_parallel.autotp_size",) if deepspeed and deepspeed.get(key)}
    workers = keys.within(document.with_values(splits)).workers([*splits, *LAUNCHER_SPLITS])
    if workers is None and document.has("distributed_state.num_processes"):
        # One process that sees several GPUs gives each a batch.
        devices = max(1, keys.read("_n_gpu", values.integer, 1))
        workers = keys.read("distributed_state.num_processes", values.positive_count, role="workers") * devices
    sequence_key = next((key for key in _SEQUENCE_KEYS if document.has(key)), "")
    batches = keys.batches(Stage(0, size, accumulation, workers), sequence_key=sequence_key)
    if batches.dataset_size and (cap := keys.optional("max_train_samples", values.positive_count)):
        batches = replace(batches, dataset_size=min(batches.dataset_size, cap))
    if not (batches.dataset_size and size and accumulation and workers):
        return batches
    drops_last = keys.read("dataloader_drop_last", values.boolean, False)
    loader = batches.dataset_size // (size * workers) if drops_last else ceil_div(batches.dataset_size, size * workers)
    updates = loader // accumulation if keys.version < (4, 52) else ceil_div(loader, accumulation)
    return replace(batches, stated_epoch=max(1, updates))


def _epoch_total(keys: KeyReader, batches: Batches) -> int:
    for key in _OWN_EPOCHS:
        value = keys.document.get(key)
        if value and str(value).lower() not in ("1", "false"):
            keys.need("total", f"with {key} set, the updates in an epoch cannot be worked out")
            return 1
    epochs = keys.read("num_train_epochs", values.positive, 3.0, "total")
    keys.need_batch(batches, "the run's length is in epochs", dataset=True)
    per_epoch = batches.stated_epoch or 1
    rounding = "down" if keys.version < (4, 52) else "up"
    keys.origins["total"] += (
        f": ceil({epochs:g} epochs x {per_epoch} updates); an epoch is {batches.dataset_size} examples "
        f"over the batch, with the accumulation rounded {rounding}"
    )
    return math.ceil(epochs * per_epoch)


def _warmup(keys: KeyReader, total: int) -> int:
    is_v4 = keys.version < (5,)
    has_ratio = keys.document.has("warmup_ratio")
    if has_ratio and keys.version >= (5, 16):
        keys.refuse("warmup_ratio", "transformers 5.16 and later fail on it. Write the share as warmup_steps")
    key, amount = (
        "warmup_steps",
        float(keys.read("warmup_steps", values.count if is_v4 else values.non_negative, 0.0, "warmup")),
    )
    if has_ratio and is_v4 and amount:
        keys.ignored("warmup_ratio", "With warmup_steps set, Trainer", "Keep one of the two.")
    elif has_ratio:
        key, amount = "warmup_ratio", keys.read("warmup_ratio", values.share, role="warmup")
    if not amount or (amount >= 1 and not (is_v4 and key == "warmup_ratio")):
        return int(amount)
    # The product is a float, as in Trainer: 0.07 x 100 is 7.000000000000001, and so 8 updates.
    keys.origins["warmup"] = f"{key}: {amount:g} x {total} = {total * amount!r}, rounded up"
    return math.ceil(total * amount)


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    batch = plan.batches.stages[-1]
    start, end = plan.decay_span
    options = options_of(document)
    changed = {"min_lr": plan.floor, "lr_end": plan.floor}
    if document.get("lr_scheduler_type") == "warmup_stable_decay":
        options |= {"num_stable_steps": start - plan.warmup, "num_decay_steps": end - start}
    return {
        _SIZE: batch.batch_size,
        _ACCUMULATION: batch.accumulation,
        "learning_rate": plan.peak,
        "max_steps": plan.final_total,
        "warmup_steps": plan.warmup,
        "warmup_ratio": None,
        **(
            {"lr_scheduler_kwargs": {key: changed.get(key, value) for key, value in options.items()}} if options else {}
        ),
    }


FRAMEWORK = Framework(("4.51", "4.57", "5.12", "5.27"), recognises, read, dated, restate)
