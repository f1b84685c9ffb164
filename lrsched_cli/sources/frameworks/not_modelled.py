"""Frameworks whose files resemble those of modelled ones, and whose rates differ."""

from collections.abc import Collection
from typing import NamedTuple

from lrsched_cli.errors import Unsupported
from lrsched_cli.sources.documents import Document


class _Signs(NamedTuple):
    """The keys and programs that give a framework away."""

    keys: tuple[str, ...]
    programs: tuple[str, ...] = ()
    modelled_as: str = ""  # the framework that reads its usual files; only the others are refused


_SIGNS = {
    "GPT-NeoX": _Signs(
        ("pipe_parallel_size", "attention_config", "pos_emb", "checkpoint_factor"), ("deepy.py",), modelled_as="neox"
    ),
    "llm-foundry": _Signs(("train_loader", "algorithms"), ("composer",), modelled_as="llmfoundry"),
    "OLMo": _Signs(("device_train_microbatch_size", "scheduler.t_warmup"), modelled_as="olmo"),
    "torchtune": _Signs(
        ("model._component_", "optimizer._component_", "lr_scheduler._component_"), ("tune",), modelled_as="torchtune"
    ),
    "NeMo": _Signs(("exp_manager", "model.optim.sched"), modelled_as="nemo"),
    "litgpt": _Signs(("train.lr_warmup_steps", "train.lr_warmup_fraction"), modelled_as="litgpt"),
    "nanotron": _Signs(("optimizer.learning_rate_scheduler", "data_stages"), modelled_as="nanotron"),
    "ms-swift 2": _Signs(("sft_type",)),
    "Megatron-SWIFT": _Signs((), ("megatron",)),
}
PROGRAMS = tuple(program for signs in _SIGNS.values() for program in signs.programs)


def refuse_if_recognised(document: Document, claimants: Collection[str]) -> None:
    """Raise `Unsupported`, with the sign that was found, unless the document is one of those usual files."""
    if any(signs.modelled_as in claimants for signs in _SIGNS.values()):
        return
    for title, signs in _SIGNS.items():
        kind = " in an unusual kind of file" if signs.modelled_as else ""
        for key in signs.keys:
            if document.has(key):
                raise Unsupported(document.name, f"found the key {key} of {title}{kind}")
        # A config that could not be read is the better reason to give.
        if document.runs(*signs.programs) and not (signs.modelled_as and document.hidden):
            raise Unsupported(document.name, f"found a command of {title}{kind}")
