"""Axolotl: Trainer's schedule types (`curves.py`), with its own lengths, defaults and cosine variants.

    T = max_steps, or else E = ceil(N x epochs / global batch), rounded once and not for each epoch
    W = warmup_steps, or floor(warmup_ratio x min(T, E)), or else 3% of that and at most 100; 1 becomes 2

With `rl`, a share is of E whatever max_steps is; for GRPO, Trainer takes it of T, rounded up and with no cap.
Before 0.10, Trainer counts the epochs, and before 0.9.1 the run also stops at E if max_steps is larger.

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
from lrsched_cli.sources.frameworks.contract import Framework, Launch, OwnLauncher, Restating
from lrsched_cli.sources.frameworks.huggingface import releases, trainer
from lrsched_cli.sources.frameworks.huggingface.curves import TYPES, Run
from lrsched_cli.sources.frameworks.huggingface.deepspeed_section import deepspeed_schedule, named_config
from lrsched_cli.sources.frameworks.huggingface.optimizers import check_optimizer
from lrsched_cli.sources.frameworks.huggingface.yaml_numbers import SCHEDULER_RATES, report_text_numbers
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
# For these kinds of `rl`, Axolotl does not count the epochs' updates.
_UNCOUNTED_RL = ("grpo", "ebft")
# The first release with each behaviour.
_RUNS_TO_MAX_STEPS = (0, 9, 1)
_COUNTS_EPOCHS = (0, 10)
_TRANSFORMERS: releases.Pins = {
    (0,): "4.48",
    (0, 7, 1): "4.51",
    (0, 10): "4.57",
    (0, 14): "5.0",
    (0, 15): "5.3",
    (0, 16): "5.5",
    (0, 19): "5.16",
}
_LAUNCHER = OwnLauncher(keys={"num_processes": "num_processes", "launcher": "launcher"}, separator="--")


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
    release = reader.version
    reader = releases.under_wrapper(reader, _TRANSFORMERS, passes_ratio=False)
    if not is_saved:
        reader.expect_only(_KEYS, "axolotl")
        report_text_numbers(reader, SCHEDULER_RATES)
    deepspeed = named_config(reader)
    run = trainer.read_run(reader, deepspeed) if is_saved else _run(reader, release)
    if replaced := deepspeed_schedule(reader, deepspeed, run, type_key):
        return replaced
    kind = reader.choice(type_key, TYPES, "cosine")
    check_optimizer(reader, "optim" if is_saved else "optimizer", kind, warmup_steps=run.warmup)
    if kind == "cosine" and (own := _own_cosine(reader, run)):
        reader.derive("decay", type_key)
        return own
    if kind != "cosine":
        for key in _COSINE_KEYS:
            reader.ignored(key, f"The {kind} scheduler", "Remove it, or use the cosine scheduler.")
    return trainer.trainer_schedule(reader, kind, type_key, run, {})


def _run(reader: KeyReader, release: tuple[int, ...]) -> Run:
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
    if not flagged and not reader.document.has("rl", "pretraining_dataset"):
        if max_steps and release < _RUNS_TO_MAX_STEPS:
            total = min(max_steps, _epochs_beside(reader, batches))
        elif not max_steps and release < _COUNTS_EPOCHS:
            batches = trainer.with_epoch(reader, batches)
            epochs = reader.read("num_epochs", values.positive, 1.0, "total")
            per_epoch = batches.stated_epoch or STAND_IN
            reader.explain("total", f"ceil({epochs:g} epochs x {per_epoch} updates), as Trainer counts them")
            total = math.ceil(epochs * per_epoch)
    peak = reader.read("learning_rate", values.positive, role="peak")
    weight_decay = reader.optional("weight_decay", values.non_negative, 0.0, "weight_decay")
    return Run(peak=peak, warmup=warmup, total=total, batches=batches, weight_decay=weight_decay)


def _warmup(reader: KeyReader, batches: Batches, total: int, *, has_max_steps: bool) -> int:
    if reader.document.has("warmup_steps"):
        warmup = reader.read("warmup_steps", values.count, role="warmup")
    elif reader.document.get("rl") in _UNCOUNTED_RL:
        share = reader.read("warmup_ratio", values.share, _DEFAULT_WARMUP_SHARE, "warmup")
        if share < 1:
            return trainer.share_in_updates(reader, share, total)
        warmup = 1
    elif reader.document.has("rl") and reader.document.get("max_steps"):
        warmup = _share_of(reader, _epochs_beside(reader, batches))
    elif has_max_steps and not reader.document.has("pretraining_dataset"):
        # The share is of the epochs' updates if those are fewer, though the run goes on to max_steps.
        warmup = _share_of(reader, min(total, _epochs_beside(reader, batches)))
    else:
        warmup = _share_of(reader, total)
    if warmup == 1:
        reader.origins["warmup"] = reader.origins["warmup"]._replace(adjustment="Axolotl makes 1 into 2")
        return 2
    return warmup


def _epochs_beside(reader: KeyReader, batches: Batches) -> int:
    """The epochs' updates, in a run whose length is stated in another way."""
    stated = reader.origins["total"]
    updates = _epoch_total(reader, batches)
    reader.origins["total"] = stated
    return updates


def _epoch_total(reader: KeyReader, batches: Batches) -> int:
    document = reader.document
    is_packed = not document.has("rl") and reader.read("sample_packing", values.boolean, False)
    if is_packed or document.get("rl") in _UNCOUNTED_RL or document.has("pretraining_dataset"):
        reader.need("total", "with sample_packing, GRPO or a streamed dataset, only the trainer can count an epoch")
        return STAND_IN
    reader.need_batch(batches, "the run's length is in epochs", dataset=True)
    epochs = reader.read("num_epochs", values.positive, 1.0)
    reader.origins["total"] = reader.origins.pop("num_epochs")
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
    wraps=("transformers", "trl"),
    launch=Launch(programs=("axolotl",), is_other_job=trainer.other_jobs_of("axolotl"), own_launcher=_LAUNCHER),
    restating=Restating(restate, batch_keys=("micro_batch_size", "gradient_accumulation_steps")),
)
