"""ms-swift: Trainer, with its own defaults, its own loader and its own way to start processes.

With N examples, a microbatch of b (1 by default) and w = NPROC_PER_NODE x NNODES processes:

    P = 1e-5 if tuner_type is full, and otherwise 1e-4; the scheduler is cosine
    K = ceil(16 / (b w)) unless it is set; 1 for GRPO
    L = ceil(floor(N / w) / b) microbatches an epoch: what the workers cannot share is dropped

`max_epochs` stops the run and leaves the curve as it is. Everything else is as in `trainer.py` and `curves.py`.

Source: ms-swift 4.6.0, `trainers/arguments.py`, `dataloader/shard.py` and `cli/main.py`; and 3.5.0 and 3.12.6.
"""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import ceil_div
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, LaunchCommand, Processes, SavedArguments
from lrsched_cli.sources.frameworks.contract import Framework, Launch
from lrsched_cli.sources.frameworks.huggingface import releases, trainer
from lrsched_cli.sources.frameworks.huggingface.trainer import SIZE, Epoch, Variant
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Origin

_ACCUMULATION = "gradient_accumulation_steps"
_DEFAULT_BATCH = 16
_COMMAND = re.compile(r"(?:^|[ /])swift(?: |[./]cli[./])(sft|pt|rlhf)\b")
_OTHER_JOB = re.compile(r"(?:^|[ /])swift (infer|export|eval|deploy|rollout|sample|app|web.ui|merge.lora)\b")
_TUNER_KEYS = ("tuner_type", "train_type")
_OWN_KEYS = (*_TUNER_KEYS, "rlhf_type", "split_dataset_ratio", "freeze_vit", "vit_lr", "env.nproc_per_node")
_UNRELATED = ("multi_turn_scheduler", "metric_warmup_step", "chord_mu_warmup_steps", "rlsd_lambda_warmup_steps")
# The DeepSpeed configs that come with it. None has a scheduler.
_BUNDLED = ("zero0", "zero1", "zero2", "zero3", "zero2_offload", "zero3_offload")
_WITH_TRAINERS_LOADER = ("kto", "orpo", "cpo", "simpo", "rm")
# It needs this transformers or a later one, so a version from here on is that of transformers.
_FIRST_OF_TRANSFORMERS = (4, 33)
# The newest that each release allows. From 4, it keeps `warmup_ratio` working as 5.12 does.
_TRANSFORMERS: releases.Pins = {(3, 5): "4.52", (3, 12): "4.57", (4,): "5.12"}


def _job(document: Document) -> str:
    found = _COMMAND.search(" ".join(document.program)) if isinstance(document, LaunchCommand) else None
    return found[1] if found else ""


def recognises(document: Document) -> bool:
    """By its command, or by a key of its own beside a dataset."""
    if isinstance(document, SavedArguments):
        return document.has(*_TUNER_KEYS)
    return bool(_job(document)) or (document.has(*_OWN_KEYS) and document.has("dataset", "cached_dataset"))


def read(reader: KeyReader) -> Schedule:
    """Trainer's schedule, under ms-swift's defaults."""
    _refuse_other_trainers(reader)
    document = reader.document
    method = reader.read("rlhf_type", values.word, "dpo" if _job(document) == "rlhf" else "sft")
    if method == "ppo":
        reader.unsupported("rlhf_type")
    tuner_key = next((key for key in _TUNER_KEYS if document.has(key)), "tuner_type")
    is_full = not document.has("learning_rate") and reader.read(tuner_key, values.word, "lora") == "full"
    variant = Variant(default_rate=1e-5 if is_full else 1e-4, microbatches=_sharded_loader)
    if method in _WITH_TRAINERS_LOADER:
        variant = variant._replace(microbatches=trainer.loader_length)
    elif method not in ("sft", "dpo"):
        variant = variant._replace(microbatches=None)
    processes = _processes(reader)
    defaults = _defaults(reader, method, processes)
    settings = {**document.values, **defaults, **_as_trainer_takes_them(reader)}
    handed = _started(replace(document, values=settings), processes)
    schedule = trainer.read(_under_transformers(reader).within(handed, supplied=defaults), variant)
    for role, origin in reader.origins.items():
        if origin.kind == "key" and origin.name in defaults:
            reader.origins[role] = origin._replace(kind="default")
    if _ACCUMULATION in defaults and method != "grpo" and "accumulation" in reader.origins:
        reader.explain("accumulation", f"{_DEFAULT_BATCH} examples over the batch size and the processes, rounded up")
    return _stopped_early(reader, schedule, can_count=variant.microbatches is not None)


def _refuse_other_trainers(reader: KeyReader) -> None:
    document = reader.document
    if document.has("micro_batch_size", "global_batch_size", "train_iters", "lr"):
        raise Unsupported(document.name, "found the keys of Megatron-SWIFT")
    is_old = document.has("model_id_or_path") or (document.has("model_type") and not document.has("model"))
    if is_old or reader.version < min(_TRANSFORMERS):
        raise Unsupported(document.name, "found the settings of an ms-swift before 3.5")
    if reader.read("galore_optim_per_parameter", values.boolean, False):
        reader.unsupported("galore_optim_per_parameter")


def _under_transformers(reader: KeyReader) -> KeyReader:
    if reader.version >= releases.WITHOUT_WARMUP_RATIO:
        return reader.as_release(_TRANSFORMERS[(4,)])
    if reader.version >= _FIRST_OF_TRANSFORMERS:
        return reader
    if isinstance(reader.document, SavedArguments) and (release := releases.dated(reader.document)):
        return reader.as_release(release)
    return reader.as_release(releases.pinned(_TRANSFORMERS, reader.version))


def _processes(reader: KeyReader) -> Processes | None:
    """It starts torchrun by two variables, and goes by no list of devices. A file's ENV only fills in for them."""
    document = reader.document
    if isinstance(document, LaunchCommand) and not document.is_direct:
        return document.processes
    exported = document.exported if isinstance(document, LaunchCommand) else {}
    per_node, nodes = (exported.get(name, document.get(f"env.{name.lower()}")) for name in ("NPROC_PER_NODE", "NNODES"))
    if document.has("use_ray") or (per_node is None and not isinstance(document, LaunchCommand)):
        return None
    with suppress(values.BadValue):
        per_node, nodes = (values.positive_count(1 if each is None else each) for each in (per_node, nodes))
        return Processes(per_node * nodes, f"NPROC_PER_NODE x NNODES: {per_node} x {nodes}")
    return None


def _started(document: Document, processes: Processes | None) -> Document:
    """The command that reaches Trainer. ms-swift turns a file's keys into flags too."""
    if isinstance(document, SavedArguments):
        return document
    if isinstance(document, LaunchCommand):
        return replace(document, processes=processes)
    return LaunchCommand(document.name, document.values, document.paths, processes=processes)


def _defaults(reader: KeyReader, method: str, processes: Processes | None) -> dict[str, Any]:
    defaults: dict[str, Any] = {"lr_scheduler_type": "cosine", SIZE: 1, _ACCUMULATION: 1}
    if method != "grpo":
        size = reader.optional(SIZE, values.positive_count, 1, "batch_size")
        workers = reader.flags.get("workers") or (processes.number if processes else None)
        if size and workers:
            defaults[_ACCUMULATION] = ceil_div(_DEFAULT_BATCH, size * workers)
        elif not reader.document.has(_ACCUMULATION, "max_steps") and "total" not in reader.flags:
            # The epochs need these facts anyway, and the accumulation follows from them.
            reader.need("workers" if size else "batch_size", "the run's length is in epochs")
        else:
            defaults[_ACCUMULATION] = values.Unresolved("worked out from the batch size and the workers")
    return {key: value for key, value in defaults.items() if not reader.document.has(key)}


def _as_trainer_takes_them(reader: KeyReader) -> dict[str, Any]:
    """The keys that ms-swift changes or keeps to itself."""
    document = reader.document
    changed: dict[str, Any] = dict.fromkeys(("max_epochs", *_UNRELATED))
    if document.get("deepspeed") in _BUNDLED:
        split = reader.given("deepspeed_autotp_size", values.positive_count)
        changed["deepspeed"] = {"tensor_parallel": {"autotp_size": split}}
    if reader.optional("warmup_ratio", values.non_negative) == 0:
        changed["warmup_ratio"] = None
    elif document.has("warmup_ratio") and not isinstance(document, SavedArguments) and reader.version >= (4, 6):
        if reader.optional("warmup_steps", values.non_negative):
            reader.refuse("warmup_ratio", "ms-swift fails on it beside warmup_steps. Keep one of the two")
        if reader.optional("warmup_ratio", values.share) == 1:
            reader.refuse("warmup_ratio", "ms-swift needs it below 1")
    return changed


def _sharded_loader(reader: KeyReader, epoch: Epoch) -> int:
    examples = epoch.examples // epoch.workers
    drops_last = reader.read("dataloader_drop_last", values.boolean, False)
    return examples // epoch.size if drops_last else ceil_div(examples, epoch.size)


def _stopped_early(reader: KeyReader, schedule: Schedule, *, can_count: bool) -> Schedule:
    epochs = reader.given("max_epochs", values.positive_count)
    if epochs is None:
        return schedule
    is_split = reader.read("sequence_parallel_size", values.positive_count, 1) > 1
    if not can_count or is_split or reader.read("streaming", values.boolean, False):
        reader.refuse("max_epochs", "the run then ends where its data does. Remove it to see the whole curve")
    reader.need_batch(schedule.batches, "max_epochs may stop the run", dataset=True)
    stop = epochs * (schedule.batches.stated_epoch or STAND_IN)
    if stop >= schedule.total:
        return schedule
    reader.origins["total"] = Origin("key", "max_epochs").explained(f"stops a schedule of {schedule.total:,} updates")
    return replace(schedule, total=stop)


FRAMEWORK = Framework(
    versions=("4.51", "4.57", "4.6"),
    recognises=recognises,
    read=read,
    aliases=("ms_swift",),
    wraps=("transformers", "trl", "megatron"),
    dated=lambda document: "3.12" if document.has("train_type") else None,
    launch=Launch(programs=("swift",), is_other_job=lambda words: bool(_OTHER_JOB.search(" ".join(words)))),
    restating=trainer.FRAMEWORK.restating,
)
