"""LLaMA-Factory: Trainer, with its own split for warmup-stable-decay and a cap on the dataset."""

import math
from dataclasses import replace
from typing import Any

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.formats import values
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks import transformers
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.frameworks.trainer_curves import Run


def recognises(document: Document) -> bool:
    has_own_keys = document.has("finetuning_type") or (document.has("stage") and document.has("template", "dataset"))
    return has_own_keys or document.runs("llamafactory-cli|lmf")


def read(keys: KeyReader) -> Schedule:
    if keys.version < (1,):
        # LLaMA-Factory's own release does not matter; the transformers under it does.
        keys.version = transformers.wrapped_release(keys.document)
    if keys.document.get("stage") == "ppo":
        keys.unsupported("stage")
    _cap_dataset(keys)
    defaults = {
        key: value for key, value in (("cutoff_len", 2048), ("learning_rate", 5e-5)) if not keys.document.has(key)
    }
    return transformers.read(keys.within(keys.document.with_values(defaults)), _split)


def _cap_dataset(keys: KeyReader) -> None:
    """A size above `max_samples` must be the size before the cap, so apply the cap and the split to it."""
    cap, size = keys.optional("max_samples", values.positive_count), keys.flags.get("dataset_size")
    names = keys.document.get("dataset")
    datasets = len(names) if type(names) is list else str(names).count(",") + 1
    if not (cap and size and size > cap * datasets):
        return
    if datasets > 1:
        keys.refuse(
            "max_samples", f"{datasets} datasets then hold fewer than {size}. Pass --dataset-size after the cap"
        )
    held_out = keys.read("val_size", values.non_negative, 0.0)
    keys.flags["dataset_size"] = max(1, cap - (int(held_out) if held_out > 1 else math.ceil(held_out * cap)))


def _split(kind: str, run: Run) -> dict[str, Any]:
    stable = (run.total - run.warmup) // 3
    lengths = {"num_stable_steps": stable, "num_decay_steps": run.total - run.warmup - stable}
    return lengths if kind == "warmup_stable_decay" else {}


FRAMEWORK = replace(transformers.FRAMEWORK, recognises=recognises, read=read)
