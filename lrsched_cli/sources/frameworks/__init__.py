"""The table of frameworks. Each is one module here that maps its keys to core segments."""

from importlib import import_module

from lrsched_cli.errors import Unsupported
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.key_reader import Framework

# In the order of recognition: a wrapper comes before the framework whose keys it shares.
NAMES = (
    "megatron",
    "torchtitan",
    "axolotl",
    "llamafactory",
    "transformers",
    "deepspeed",
    "timm",
    "nanogpt",
    "pytorch",
    "optax",
    "keras",
)
ALIASES = {
    **dict.fromkeys(("hf", "huggingface", "trainer", "trl"), "transformers"),
    "llama_factory": "llamafactory",
    "megatron_lm": "megatron",
    "torch": "pytorch",
}

# Frameworks whose files resemble those above and whose rates differ, with keys or commands that give them away.
_NOT_MODELLED = {
    "GPT-NeoX": (("pipe_parallel_size", "attention_config", "pos_emb", "checkpoint_factor"), r"deepy\.py"),
    "llm-foundry": (("train_loader", "algorithms"), "composer"),
    "OLMo": (("device_train_microbatch_size", "scheduler.t_warmup"), ""),
    "torchtune": (("model._component_", "optimizer._component_", "lr_scheduler._component_"), "tune"),
    "NeMo": (("exp_manager", "model.optim.sched"), ""),
    "litgpt": (("train.lr_warmup_steps", "train.lr_warmup_fraction", "optimizer.class_path"), "litgpt"),
    "nanotron": (("optimizer.learning_rate_scheduler", "data_stages"), ""),
    "ms-swift": (("train_type", "sft_type", "tuner_type"), "swift|megatron"),
}


def framework(name: str) -> Framework:
    found: Framework = import_module(f"{__name__}.{name}").FRAMEWORK
    return found


def recognise(document: Document) -> str | None:
    for title, (keys, program) in _NOT_MODELLED.items():
        sign = next((f"the key {key}" for key in keys if document.has(key)), None)
        if sign or (program and document.runs(program)):
            raise Unsupported(document.name, f"found {sign or 'a command'} of {title}")
    return next((name for name in NAMES if framework(name).recognises(document)), None)
