"""LLaMA-Factory: Trainer, with its own split for warmup-stable-decay and a cap on the dataset.

`warmup_stable_decay` holds the peak for floor((T - W) / 3) updates, and decays over the rest, to its floor at T.
That split came with 0.9.3. Everything else is as in `trainer.py` and `curves.py`.

Source: LLaMA-Factory 0.9.5, `llamafactory/train/trainer_utils.py`.
"""

import math
from dataclasses import replace
from typing import Any

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.contract import Framework, Launch
from lrsched_cli.sources.frameworks.huggingface import releases, trainer
from lrsched_cli.sources.frameworks.huggingface.curves import Run
from lrsched_cli.sources.frameworks.huggingface.optimizers import check_layerwise
from lrsched_cli.sources.frameworks.huggingface.yaml_numbers import SCHEDULER_RATES, report_text_numbers
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.spelling import option

_PROGRAMS = ("llamafactory-cli", "lmf")
_DEFAULTS = {"cutoff_len": 2048}
# The newest that each release allows.
_TRANSFORMERS: releases.Pins = {(0,): "4.46", (0, 9, 2): "4.49", (0, 9, 3): "4.52", (0, 9, 4): "4.57", (0, 9, 5): "5.6"}
_WITH_SPLIT = (0, 9, 3)
_WITH_OMEGACONF = (0, 9, 4)  # before, it loads a config with PyYAML


def recognises(document: Document) -> bool:
    """By its keys for the kind of tuning, or by its command."""
    has_own_keys = document.has("finetuning_type") or (document.has("stage") and document.has("template", "dataset"))
    return has_own_keys or document.runs(*_PROGRAMS)


def read(reader: KeyReader) -> Schedule:
    """Trainer's schedule, under LLaMA-Factory's defaults."""
    document = reader.document
    if document.get("stage") == "ppo":
        reader.unsupported("stage")
    if reader.version < _WITH_OMEGACONF:
        report_text_numbers(reader, ("learning_rate", "weight_decay", "warmup_ratio", *SCHEDULER_RATES))
    variant = trainer.Variant(options=_split) if reader.version >= _WITH_SPLIT else trainer.PLAIN
    reader = releases.under_wrapper(reader, _TRANSFORMERS)
    for method in ("galore", "apollo"):
        key = f"{method}_layerwise"
        if reader.read(f"use_{method}", values.boolean, False) and reader.read(key, values.boolean, False):
            check_layerwise(reader, key, reader.read("lr_scheduler_type", values.word, "linear"))
    reader = _with_capped_dataset(reader)
    defaults = {key: value for key, value in _DEFAULTS.items() if not document.has(key)}
    return trainer.read(reader.within(document.with_values(defaults), supplied=defaults), variant)


def _is_packed(reader: KeyReader) -> bool:
    by_default = reader.document.get("stage") == "pt"
    return reader.read("neat_packing", values.boolean, False) or reader.read("packing", values.boolean, by_default)


def _with_capped_dataset(reader: KeyReader) -> KeyReader:
    """A size above `max_samples` must be the size before the cap, so apply the cap and the split to it."""
    cap, size = reader.optional("max_samples", values.positive_count), reader.flags.get("dataset_size")
    names = reader.document.get("dataset")
    datasets = len(names) if type(names) is list else str(names).count(",") + 1
    if not (cap and size and size > cap * datasets):
        return reader
    if _is_packed(reader):
        return reader  # the cap is on documents, and the size counts the blocks that they fill
    if datasets > 1:
        reader.refuse(
            "max_samples",
            f"{datasets} datasets then hold fewer than {size}. Pass {option('dataset_size')} after the cap",
        )
    held_out = reader.read("val_size", values.non_negative, 0.0)
    held_out = int(held_out) if held_out > 1 else math.ceil(held_out * cap)  # a count, or a share
    return replace(reader, flags={**reader.flags, "dataset_size": max(1, cap - held_out)})


def _split(kind: str, run: Run) -> dict[str, Any]:
    stable = (run.total - run.warmup) // 3
    lengths = {"num_stable_steps": stable, "num_decay_steps": run.total - run.warmup - stable}
    return lengths if kind == "warmup_stable_decay" else {}


FRAMEWORK = Framework(
    versions=(*releases.RELEASES, "0.9.5"),
    recognises=recognises,
    read=read,
    aliases=("llama_factory",),
    wraps=("transformers", "trl"),
    launch=Launch(programs=_PROGRAMS, is_other_job=trainer.other_jobs_of(*_PROGRAMS)),
    restating=trainer.FRAMEWORK.restating,
)
