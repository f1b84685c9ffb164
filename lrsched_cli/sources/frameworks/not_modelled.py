"""Frameworks whose files resemble those of modelled ones, and whose rates differ."""

from typing import NamedTuple

from lrsched_cli.errors import Unsupported
from lrsched_cli.sources.documents import Document


class _Signs(NamedTuple):
    """The keys and programs that give a framework away."""

    keys: tuple[str, ...]
    programs: tuple[str, ...] = ()


_SIGNS = {
    "GPT-NeoX": _Signs(("pipe_parallel_size", "attention_config", "pos_emb", "checkpoint_factor"), ("deepy.py",)),
    "llm-foundry": _Signs(("train_loader", "algorithms"), ("composer",)),
    "OLMo": _Signs(("device_train_microbatch_size", "scheduler.t_warmup")),
    "torchtune": _Signs(("model._component_", "optimizer._component_", "lr_scheduler._component_"), ("tune",)),
    "NeMo": _Signs(("exp_manager", "model.optim.sched")),
    "litgpt": _Signs(("train.lr_warmup_steps", "train.lr_warmup_fraction", "optimizer.class_path"), ("litgpt",)),
    "nanotron": _Signs(("optimizer.learning_rate_scheduler", "data_stages")),
    "ms-swift": _Signs(("train_type", "sft_type", "tuner_type"), ("swift", "megatron")),
}
PROGRAMS = tuple(program for signs in _SIGNS.values() for program in signs.programs)


def refuse_if_recognised(document: Document) -> None:
    """Raise `Unsupported`, with the sign that was found."""
    for title, signs in _SIGNS.items():
        for key in signs.keys:
            if document.has(key):
                raise Unsupported(document.name, f"found the key {key} of {title}")
        if document.runs(*signs.programs):
            raise Unsupported(document.name, f"found a command of {title}")
