"""TRL: Trainer, with a default rate for each of its trainers, and other epochs for those that generate.

GRPO and RLOO generate S microbatches on each of w processes at a time, with G completions of each prompt, and train
on them m times. What does not fill such a round is dropped, so an epoch has L = floor(N G / (b w S)) S m microbatches.
G is num_generations, m is num_iterations, and S is steps_per_generation, by default the accumulation. Distillation
does the same with G = m = 1. Everything else is as in `trainer.py`.

Source: TRL 1.21.0, `trl/trainer/*_config.py`, `grpo_trainer.py` and `trl/cli/`; older releases back to 0.10.1.
"""

import re
from functools import partial
from typing import NamedTuple

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import Unsupported
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document, LaunchCommand, SavedArguments
from lrsched_cli.sources.frameworks.contract import Framework, Launch, OwnLauncher
from lrsched_cli.sources.frameworks.huggingface import releases, trainer
from lrsched_cli.sources.frameworks.huggingface.handed import HandedArguments
from lrsched_cli.sources.frameworks.huggingface.trainer import GENERATING_KEYS, Epoch, Variant
from lrsched_cli.sources.frameworks.huggingface.yaml_numbers import SCHEDULER_RATES, report_text_numbers
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.launch.processes import launcher_settings


class _Job(NamedTuple):
    """One of TRL's trainers."""

    rate: float  # its default
    since: tuple[int, ...]  # the first release with that default
    earlier_rate: float | None = None  # None if it has had several
    keys: tuple[str, ...] = ()  # keys that show this trainer, or one with the same defaults


_SFT_KEYS = ("assistant_only_loss", "completion_only_loss", "dataset_kwargs", "eval_packing", "packing_strategy")
_DPO_KEYS = ("f_divergence_type", "ld_alpha", "discopop_tau", "use_weighting", "rpo_alpha", "reference_free")
# Where a file has the keys of several, the first counts.
_JOBS = {
    "rloo": _Job(1e-6, (0, 22), keys=("normalize_advantages", "reward_clip_range")),
    "grpo": _Job(1e-6, (0, 14), keys=("num_generations", "scale_rewards", "importance_sampling_level")),
    "kto": _Job(1e-6, (0, 12), keys=("desirable_weight", "undesirable_weight")),
    "dpo": _Job(1e-6, (0, 12), trainer.DEFAULT_RATE, _DPO_KEYS),
    "cpo": _Job(1e-6, (0, 12), trainer.DEFAULT_RATE, ("cpo_alpha", "simpo_gamma")),
    "orpo": _Job(1e-6, (0, 12), trainer.DEFAULT_RATE),
    "reward": _Job(1e-4, (0, 24), trainer.DEFAULT_RATE, ("center_rewards_coefficient",)),
    "sft": _Job(2e-5, (0, 12), trainer.DEFAULT_RATE, _SFT_KEYS),
    "distillation": _Job(1e-6, (1,)),
}
_GENERATIONS = {"grpo": 8, "rloo": 2}  # the defaults of num_generations
_WITH_GENERATION_ROUNDS = (0, 18)
# Scripts that use Trainer itself have these too. In a file that is known to be TRL's, they mean SFT.
_COMMON_SFT_KEYS = ("packing", "dataset_text_field")
# Trainers that learn from a teacher share keys with SFT and GRPO, but not their defaults.
_TEACHER_KEYS = ("teacher_model_name_or_path", "lmbda")
_KEYS = (
    *("beta", "loss_type", "use_peft", "dataset_num_proc", "accelerate_config"),
    *(*_COMMON_SFT_KEYS, *_TEACHER_KEYS, *GENERATING_KEYS),
    *(key for job in _JOBS.values() for key in job.keys),
)
_COMMAND = re.compile(r"(?:^|[ /])trl(?: |[./]scripts[./]|/examples/scripts/)(\w+)")
_SCRIPT = re.compile(r"(?<![a-z])(sft|dpo|kto|orpo|cpo|gkd|bco|grpo|rloo|ppo|reward)(?![a-z])[^/ ]*\.py\b")
_GENERATING_PROGRAM = re.compile(r"(?<![a-z])(grpo|rloo|ppo|distillation)(?![a-z])[^/ ]*( |$)")
# TRL sets no upper bound from 0.13, so those are the releases of its time.
_TRANSFORMERS: releases.Pins = {(0,): "4.46", (0, 15): "4.51", (0, 18): "4.57", (0, 27): "5.27"}
_LAUNCHER_KEYS = ("nproc_per_node", "nnodes", "num_processes", "num_machines", "config_file", "deepspeed_config_file")
_BUNDLED = ("multi_gpu", "fsdp1", "fsdp2", "zero1", "zero2", "zero3")
_LAUNCHER = OwnLauncher(
    keys={"accelerate_config": "config_file", **{key: key for key in _LAUNCHER_KEYS}},
    bundled_configs={"single_gpu": {"num_processes": 1}, **{name: {"num_processes": 8} for name in _BUNDLED}},
)


def recognises(document: Document) -> bool:
    """By its command, or as a file of Trainer's with a key or a script's name that points to TRL."""
    if isinstance(document, SavedArguments):
        # These state their rate, so only the epochs of a trainer that generates set them apart.
        return document.has("num_generations") and document.has("steps_per_generation")
    if isinstance(document, HandedArguments):
        return bool(document.job)
    words = _words(document)
    if _COMMAND.search(words):
        return True
    if _SCRIPT.search(words) and document.has("learning_rate") and document.has("max_steps"):
        return True
    return trainer.recognises(document) and (document.has(*_KEYS) or bool(_SCRIPT.search(words)))


def read(reader: KeyReader) -> Schedule:
    """Trainer's schedule, under the defaults of the TRL trainer that the document is for."""
    name = _job_name(reader)
    if name and name.startswith("async"):
        raise Unsupported(reader.document.name, f"found TRL's {name}")
    if _COMMAND.search(_words(reader.document)):
        report_text_numbers(reader, SCHEDULER_RATES)
    variant = Variant(default_rate=_default_rate(reader, name))
    if name in ("grpo", "rloo", "distillation") and reader.version >= max(_JOBS[name].since, _WITH_GENERATION_ROUNDS):
        counted = "prompts, with their completions and repeats,"
        variant = variant._replace(microbatches=partial(_generated_microbatches, name), counted=counted)
    elif name in _GENERATIONS or _seems_to_generate(reader.document):
        variant = variant._replace(microbatches=None)
    return trainer.read(releases.under_wrapper(_with_launcher(reader), _TRANSFORMERS), variant)


def _words(document: Document) -> str:
    return " ".join(document.program) if isinstance(document, LaunchCommand) else ""


def _seems_to_generate(document: Document) -> bool:
    return document.has(*GENERATING_KEYS) or bool(_GENERATING_PROGRAM.search(_words(document)))


def _job_name(reader: KeyReader) -> str | None:
    """The trainer, by TRL's own command or else by the file's keys. A script's name alone proves nothing."""
    document = reader.document
    if isinstance(document, HandedArguments):
        return document.job
    if command := _COMMAND.search(_words(document)):
        return command[1].removesuffix("_modeling")
    if document.has(*_TEACHER_KEYS):
        return None
    if name := next((name for name, job in _JOBS.items() if document.has(*job.keys)), None):
        return name
    is_said_to_be_trl = (reader.overrides.framework or "").lower().startswith("trl")
    return "sft" if is_said_to_be_trl and document.has(*_COMMON_SFT_KEYS) else None


def _default_rate(reader: KeyReader, name: str | None) -> float | None:
    if name is None or name not in _JOBS:
        return None
    job = _JOBS[name]
    return job.rate if reader.version >= job.since else job.earlier_rate


def _with_launcher(reader: KeyReader) -> KeyReader:
    """`trl` hands some keys of its config to the launcher. In a script, that has been done."""
    document = reader.document
    if isinstance(document, LaunchCommand) or not (document.paths and document.has("accelerate_config")):
        return reader
    launcher = launcher_settings(_LAUNCHER.flags_in(document.values), (), document.paths[0], _LAUNCHER.bundled_configs)
    reader.within(launcher)  # notes its file among those that were read
    return reader.within(document.with_values(trainer.from_accelerate(launcher)))


def _generated_microbatches(name: str, reader: KeyReader, epoch: Epoch) -> int:
    examples, size, accumulation, workers = epoch
    generations, iterations, steps = 1, 1, accumulation
    if name in _GENERATIONS:
        generations = reader.read("num_generations", values.positive_count, _GENERATIONS[name])
        iterations = reader.read("num_iterations", values.positive_count, 1)
        steps = _steps_per_generation(reader, epoch)
    completions = size * workers * steps
    prompts, rest = divmod(completions, generations)
    if rest:
        reader.refuse("num_generations", f"TRL needs {generations} to divide the {completions} completions of a round")
    if examples < prompts:
        reader.refuse(trainer.SIZE, f"{examples} prompts do not fill one round of {prompts}, so TRL trains on none")
    return examples // prompts * steps * iterations


def _steps_per_generation(reader: KeyReader, epoch: Epoch) -> int:
    key = "generation_batch_size"
    if reader.document.has("steps_per_generation") or not reader.document.has(key):
        return reader.read("steps_per_generation", values.positive_count, epoch.accumulation)
    if reader.document.has(*trainer.MODEL_PARALLEL):
        reader.need("total", f"with {key} and a split model, the updates in an epoch cannot be worked out")
    steps, rest = divmod(reader.read(key, values.positive_count), epoch.size * epoch.workers)
    if rest:
        reader.refuse(key, f"TRL needs a multiple of {epoch.size} x {epoch.workers} workers")
    return steps


FRAMEWORK = Framework(
    versions=(*releases.RELEASES, "1.21"),
    recognises=recognises,
    read=read,
    wraps=("transformers",),
    answers_to_wrapped=True,
    launch=Launch(programs=("trl",), is_other_job=trainer.other_jobs_of("trl"), own_launcher=_LAUNCHER),
    restating=trainer.FRAMEWORK.restating,
)
