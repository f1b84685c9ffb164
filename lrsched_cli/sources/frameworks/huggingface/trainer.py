"""Hugging Face Trainer: the run's peak, length and warmup. `curves.py` has the shapes.

With N examples, a microbatch of b, accumulation K and w processes:

    T = max_steps, or else ceil(epochs x U)
    U = max(1, ceil(L / K)), with L = ceil(N / (b w)); up to 4.51, L / K is rounded down
    W = warmup_steps, or ceil(T x share) for a share

The scheduler steps after the optimizer, so update t gets its value at t.

Source: transformers 5.27.1, `trainer.py` and `training_args.py`. The older behaviours are those of 4.46.3 and 4.57.6.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches, Stage, ceil_div
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, LaunchCommand, PythonFile, SavedArguments
from lrsched_cli.sources.frameworks.contract import Framework, Launch, Restating, Saving
from lrsched_cli.sources.frameworks.huggingface import releases
from lrsched_cli.sources.frameworks.huggingface.curves import TYPES, Run, as_flagged, curve, options_of
from lrsched_cli.sources.frameworks.huggingface.deepspeed_section import (
    UNREAD_LAUNCHER_CONFIG,
    deepspeed_schedule,
    named_config,
)
from lrsched_cli.sources.frameworks.huggingface.handed import HandedArguments
from lrsched_cli.sources.frameworks.huggingface.optimizers import check_optimizer
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Origin

DEFAULT_RATE = 5e-5
# The first release with each behaviour.
_ROUNDS_EPOCHS_UP = (4, 52)
_SHARE_IN_WARMUP_STEPS = (5,)  # into which a warmup_ratio is then copied
_SCHEDULE_KEYS = ("lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio")
SIZE, _ACCUMULATION = "per_device_train_batch_size", "gradient_accumulation_steps"
_OTHER_NAMES = {
    SIZE: "per_gpu_train_batch_size",
    _ACCUMULATION: "accelerator_config.gradient_accumulation_kwargs.num_steps",
}
_OWN_KEYS = (SIZE, "lr_scheduler_type", "num_train_epochs", "warmup_ratio")
# Trainer reads these, and so do countless scripts with schedules of their own.
_COMMON_KEYS = {"learning_rate", "max_steps", "warmup_steps", "weight_decay", _ACCUMULATION, "deepspeed"}
# Beside those, any of these shows that the file is Trainer's after all.
_OTHER_OWN_KEYS = (
    *("lr_scheduler_kwargs", "per_device_eval_batch_size", "per_gpu_train_batch_size", "accelerator_config"),
    *("logging_steps", "logging_strategy", "save_steps", "save_strategy", "save_total_limit", "report_to"),
    *("eval_strategy", "evaluation_strategy", "dataloader_drop_last", "dataloader_num_workers"),
)
# How Accelerate is told to split a model over processes.
MODEL_PARALLEL = tuple(f"parallelism_config_{kind}_size" for kind in ("tp", "cp", "sp"))
# A shorter flag, such as --learning or --gradient, could be the start of several.
_MIN_ABBREVIATION = 10
# The subcommands of TRL and of Trainer's wrappers that train nothing.
_OTHER_JOBS = "export|chat|eval|api|web|preprocess|merge|infer|vllm"
_SEQUENCE_KEYS = ("max_length", "max_seq_length", "block_size", "model_max_length", "cutoff_len")
# With any of these, an epoch is not the dataset over the batch.
_OWN_EPOCHS = (
    *("streaming", "auto_find_batch_size", "parallelism_config", "accelerator_config.split_batches"),
    "sequence_parallel_size",
)
# Keys of trainers that generate their own examples. Only a wrapper that knows the trainer can count its epochs.
GENERATING_KEYS = ("num_generations", "max_completion_length", "reward_funcs", "total_episodes")
_SWITCHES = (
    r"(bf|fp)16(_full_eval)?|tf32|(do|use|no|overwrite|ignore|include|skip|disable|enable|trust|load_in|predict)_\w+"
    r"|gradient_checkpointing|group_by_length|torch_compile|push_to_hub|packing|streaming|full_determinism"
    r"|load_best_model_at_end|remove_unused_columns|eval_on_start|logging_first_step|log_on_each_node"
    r"|save_(only_model|safetensors|on_each_node)|dataloader_(drop_last|pin_memory|persistent_workers)"
    r"|ddp_find_unused_parameters|auto_find_batch_size|low_cpu_mem_usage|plot_loss|\w+_only(_loss)?"
)


class Epoch(NamedTuple):
    """What the length of an epoch depends on."""

    examples: int
    size: int
    accumulation: int
    workers: int


def loader_length(reader: KeyReader, epoch: Epoch) -> int:
    """The microbatches that each process gets in an epoch, from Trainer's own loader."""
    # This sampler deals out whole global batches.
    is_rebalanced = reader.document.get("train_sampling_strategy") == "batch_rebalance"
    at_once = epoch.accumulation if is_rebalanced else 1
    examples_at_once = epoch.size * epoch.workers * at_once
    if reader.read("dataloader_drop_last", values.boolean, False):
        return epoch.examples // examples_at_once * at_once
    return ceil_div(epoch.examples, examples_at_once) * at_once


class Variant(NamedTuple):
    """What a wrapper changes in Trainer."""

    # None if it is unknown.
    default_rate: float | None = DEFAULT_RATE
    # The microbatches that each process gets in an epoch; None if they cannot be worked out.
    microbatches: Callable[[KeyReader, Epoch], int] | None = loader_length
    # What those are made of, for the user.
    counted: str = "examples"
    # Defaults for `lr_scheduler_kwargs`, from the type and the run.
    options: Callable[[str, Run], dict[str, Any]] = lambda kind, run: {}


PLAIN = Variant()


def recognises(document: Document) -> bool:
    """By a key of its own, or by a rate and a length with nothing foreign beside them."""
    if isinstance(document.config, PythonFile):
        return False  # it may build its arguments in any way, so its names prove nothing
    if isinstance(document, HandedArguments) or document.has(*_OWN_KEYS):
        return True
    if document.has("model_name_or_path", "output_dir") and document.has("do_train", "learning_rate"):
        return True
    if not (document.has("learning_rate") and document.has("max_steps")):
        return False
    has_other_sign = document.has(*_OTHER_OWN_KEYS, *MODEL_PARALLEL)
    return has_other_sign or document.values.keys() <= _COMMON_KEYS


def read(reader: KeyReader, variant: Variant = PLAIN) -> Schedule:
    """The schedule of Trainer itself, or of a wrapper's variant of it."""
    reader = reader.within(_under_usual_names(reader.document), supplied=reader.supplied)
    reader.expect_only(_SCHEDULE_KEYS, "transformers")
    for key in ("batch_size", "train_batch_size"):
        if reader.document.has(key) and not reader.document.has(SIZE) and reader.overrides.framework is None:
            reader.unsupported(key)  # Trainer has no such key, so this file is for another program
    deepspeed = named_config(reader)
    if isinstance(reader.document, HandedArguments):
        variant = _as_scripted(reader.document, deepspeed, variant)
    run = read_run(reader, deepspeed, variant)
    if replaced := deepspeed_schedule(reader, deepspeed, run, "lr_scheduler_type"):
        return replaced
    kind = reader.choice("lr_scheduler_type", TYPES, "linear")
    stays_a_ratio = reader.version < _SHARE_IN_WARMUP_STEPS and reader.origins["warmup"].name == "warmup_ratio"
    check_optimizer(reader, "optim", kind, warmup_steps=0 if stays_a_ratio else run.warmup)
    return trainer_schedule(reader, kind, "lr_scheduler_type", run, variant.options(kind, run))


def _as_scripted(arguments: HandedArguments, deepspeed: Document | None, variant: Variant) -> Variant:
    """Trainer with the parts that a script has replaced."""
    own = arguments.builds_its_own
    if own and deepspeed and deepspeed.has("scheduler", own):
        raise Unsupported(arguments.name, f"found the script's own {own} beside that of {deepspeed.name}")
    count = arguments.microbatches
    if count is None:
        return variant
    return variant._replace(microbatches=lambda reader, epoch: count, counted=PLAIN.counted)


def _under_usual_names(document: Document) -> Document:
    """Trainer takes some values under other keys too, and its command line takes a flag by its first letters."""
    names: dict[str, str] = {}
    if isinstance(document, LaunchCommand):
        flags = [flag for flag in document.values if len(flag) >= _MIN_ABBREVIATION]
        full = (SIZE, _ACCUMULATION, "learning_rate", "num_train_epochs")
        names = {key: flag for key in full for flag in flags if key.startswith(flag)}
    names |= {key: other for key, other in _OTHER_NAMES.items() if document.has(other)}
    return document.with_values({key: document.get(other) for key, other in names.items()})


def trainer_schedule(reader: KeyReader, kind: str, key: str, run: Run, defaults: dict[str, Any]) -> Schedule:
    """The schedule of type `kind`, which the file names under `key`."""
    reader.derive("decay", key, kind)
    kind = as_flagged(reader, kind)
    if kind == "constant":
        for ignored in ("warmup_steps", "warmup_ratio"):
            reader.ignored(ignored, "The constant scheduler", f"Set {key} to constant_with_warmup.")
        reader.origins["warmup"] = Origin("rule", "the constant scheduler has none")
    return curve(reader, kind, run, defaults)


def read_run(reader: KeyReader, deepspeed: Document | None, variant: Variant = PLAIN) -> Run:
    """The peak, lengths and batch that Trainer's own keys give."""
    document = reader.document
    if variant.microbatches is loader_length and document.has(*GENERATING_KEYS):
        variant = variant._replace(microbatches=None)
    default = None if "learning_rate" in document.values else variant.default_rate
    peak = reader.read("learning_rate", values.positive, default, "peak")
    batches = _batches(reader, deepspeed)
    if variant.microbatches:
        batches = with_epoch(reader, batches, variant.microbatches)
    total = reader.length("total", batches)
    if total is None:
        total = reader.read("max_steps", values.integer, -1, "total")
        total = total if total > 0 else _epoch_total(reader, batches, variant)
    warmup = reader.length("warmup", batches, total)
    weight_decay = reader.optional("weight_decay", values.non_negative, 0.0, "weight_decay")
    if warmup is None:
        warmup = _warmup(reader, total)
    return Run(peak=peak, warmup=warmup, total=total, batches=batches, weight_decay=weight_decay)


def _batches(reader: KeyReader, deepspeed: Document | None) -> Batches:
    document = reader.document
    size = reader.optional(SIZE, values.positive_count, 8, "batch_size")
    accumulation = reader.optional(_ACCUMULATION, values.positive_count, 1, "accumulation")
    split_key = "tensor_parallel.autotp_size"
    splits = {split_key: deepspeed.get(split_key)} if deepspeed and deepspeed.get(split_key) else {}
    workers = reader.within(document.with_values(splits)).workers([*splits, *MODEL_PARALLEL])
    if workers is None and document.has("distributed_state.num_processes"):
        # One process that sees several GPUs gives each a batch.
        devices = max(1, reader.read("_n_gpu", values.integer, 1))
        workers = reader.read("distributed_state.num_processes", values.positive_count, role="workers") * devices
    sequence_key = next((key for key in _SEQUENCE_KEYS if document.has(key)), "")
    batches = reader.batches(
        Stage(batch_size=size, accumulation=accumulation, workers=workers), sequence_key=sequence_key
    )
    if batches.dataset_size and (cap := reader.optional("max_train_samples", values.positive_count)):
        batches = replace(batches, dataset_size=min(batches.dataset_size, cap))
    return batches


def with_epoch(
    reader: KeyReader, batches: Batches, microbatches: Callable[[KeyReader, Epoch], int] = loader_length
) -> Batches:
    """The batches with the updates that Trainer counts in an epoch, if enough is known."""
    size, accumulation, workers = batches.first.batch_size, batches.first.accumulation, batches.first.workers
    if not (batches.dataset_size and size and accumulation and workers):
        return batches
    loader = microbatches(reader, Epoch(batches.dataset_size, size, accumulation, workers))
    updates = loader // accumulation if reader.version < _ROUNDS_EPOCHS_UP else ceil_div(loader, accumulation)
    return replace(batches, stated_epoch=max(1, updates))


def _epoch_total(reader: KeyReader, batches: Batches, variant: Variant) -> int:
    if isinstance(reader.document, SavedArguments) and reader.document.run_length:
        # The run has counted its epochs itself. They are read only so that an edit to them can be named.
        reader.optional("num_train_epochs", values.signed)
        reader.origins["total"] = Origin("rule", "the run's own state")
        return reader.document.run_length
    if variant.microbatches is None:
        reader.need("total", "this trainer generates its own examples, so the updates in an epoch cannot be worked out")
        return STAND_IN
    for key in _OWN_EPOCHS:
        value = reader.document.get(key)
        if value and str(value).lower() not in ("1", "false"):
            reader.need("total", f"with {key} set, the updates in an epoch cannot be worked out")
            return STAND_IN
    epochs = reader.read("num_train_epochs", values.positive, 3.0, "total")
    reader.need_batch(batches, "the run's length is in epochs", dataset=True)
    per_epoch = batches.stated_epoch or STAND_IN
    rounding = "down" if reader.version < _ROUNDS_EPOCHS_UP else "up"
    reader.explain(
        "total",
        f"ceil({epochs:g} epochs x {per_epoch} updates); an epoch is {batches.dataset_size} {variant.counted} "
        f"over the batch, with the accumulation rounded {rounding}",
    )
    return math.ceil(epochs * per_epoch)


def _warmup(reader: KeyReader, total: int) -> int:
    is_v4 = reader.version < _SHARE_IN_WARMUP_STEPS
    has_ratio = reader.document.has("warmup_ratio")
    if has_ratio and reader.version >= releases.WITHOUT_WARMUP_RATIO:
        reader.refuse("warmup_ratio", "transformers 5.15 and later fail on it. Write the share as warmup_steps")
    key = "warmup_steps"
    amount = float(reader.read(key, values.count if is_v4 else values.non_negative, 0.0, "warmup"))
    if has_ratio and is_v4 and amount:
        reader.ignored("warmup_ratio", "With warmup_steps set, Trainer", "Keep one of the two.")
    elif has_ratio:
        key, amount = "warmup_ratio", reader.read("warmup_ratio", values.share, role="warmup")
    # From 5.0 a ratio of 1 is one update; before, it was the whole run.
    is_share = amount < 1 or (is_v4 and key == "warmup_ratio")
    if not (amount and is_share):
        return int(amount)
    return share_in_updates(reader, amount, total)


def share_in_updates(reader: KeyReader, share: float, total: int) -> int:
    """A warmup that was read as a share of the run."""
    # The product is a float, as in Trainer: 0.07 x 100 is 7.000000000000001, and so 8 updates.
    reader.explain("warmup", f"{share:g} x {total} = {total * share!r}, rounded up")
    return math.ceil(total * share)


def restate(document: Document, plan: Plan) -> dict[str, Any]:
    """Trainer's keys for a plan. Its lengths are stated in updates."""
    batch = plan.batches.stages[-1]
    start, end = plan.decay_span
    options = options_of(document)
    changed = {"min_lr": plan.floor, "lr_end": plan.floor}
    if document.get("lr_scheduler_type") == "warmup_stable_decay":
        options |= {"num_stable_steps": start - plan.warmup, "num_decay_steps": end - start}
    keys: dict[str, Any] = {
        SIZE: batch.batch_size,
        _ACCUMULATION: batch.accumulation,
        "learning_rate": plan.peak,
        "max_steps": plan.final_total,
        "warmup_steps": plan.warmup,
        "warmup_ratio": None,
    }
    if options:
        keys["lr_scheduler_kwargs"] = {key: changed.get(key, value) for key, value in options.items()}
    return keys


def other_jobs_of(*programs: str) -> Callable[[Sequence[str]], bool]:
    """The test for a subcommand that trains nothing, whether it is run as `name chat` or as `name.cli.chat`."""
    pattern = rf"({'|'.join(programs)})[ .](cli\.)?({_OTHER_JOBS})"
    return lambda words: bool(re.search(pattern, " ".join(words)))


def _only_evaluates(document: Document) -> bool:
    return document.has("do_eval", "do_predict") and not document.has("do_train", "learning_rate")


def from_accelerate(launcher: Document) -> dict[str, Any]:
    """The settings of Accelerate's launcher that reach Trainer."""
    found = {key: launcher.get(key) or launcher.get(f"parallelism_config.{key}") for key in MODEL_PARALLEL}
    found["deepspeed"] = launcher.get("deepspeed_config_file") or launcher.get("deepspeed_config.deepspeed_config_file")
    found[UNREAD_LAUNCHER_CONFIG] = launcher.hidden
    return {key: value for key, value in found.items() if value}


FRAMEWORK = Framework(
    versions=releases.RELEASES,
    recognises=recognises,
    read=read,
    aliases=("hf", "huggingface", "trainer"),
    dated=releases.dated,
    launch=Launch(only_evaluates=_only_evaluates, switches=_SWITCHES, from_launcher=from_accelerate),
    restating=Restating(restate, batch_keys=(SIZE, _ACCUMULATION)),
    saving=Saving(file_name="training_args.bin", class_name="TrainingArguments"),
)
