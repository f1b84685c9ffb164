"""The programs that start a training's processes. Nothing else in the package names one."""

import re
from typing import Any

from lrsched_cli.formats.values import Unresolved
from lrsched_cli.sources.documents import Document

_COMMANDS = ("torchrun", "deepspeed", "accelerate")
_MODULES = ("torch.distributed.run", "torch.distributed.launch")

# A pattern for the start of a shell line that runs one.
COMMAND_PATTERN = "|".join(_COMMANDS)
# A pattern for the names of flags and variables that may give a launcher's engine a scheduler of its own.
ENGINE_PATTERN = "deepspeed|ds_"
# The key under which a command notes the accumulation that `environment_from` hands on.
HANDED_ACCUMULATION = "launcher_microbatches"
_WORD = re.compile(rf"(.*/)?({'|'.join(map(re.escape, _COMMANDS + _MODULES))})")


def is_launcher(word: str) -> bool:
    """Whether a word of a command names a launcher, from whatever folder."""
    return bool(_WORD.fullmatch(word))


def passes_local_rank(word: str) -> bool:
    """Whether that launcher gives the script its rank as a flag, unless it is told otherwise."""
    return word.endswith(("deepspeed", "torch.distributed.launch"))


def environment_from(settings: Document) -> dict[str, Any]:
    """The variables by which a launcher hands its own settings on. Accelerate does so only when it runs DeepSpeed."""
    key = "gradient_accumulation_steps"
    steps = settings.get(key) or settings.get(f"deepspeed_config.{key}")
    is_handed_on = settings.has("use_deepspeed") or settings.get("distributed_type") == "DEEPSPEED"
    if not (steps and is_handed_on) or steps == Unresolved("auto"):
        return {}
    return {"ACCELERATE_GRADIENT_ACCUMULATION_STEPS": steps if isinstance(steps, Unresolved) else str(steps)}


def takes_visible_devices(word: str) -> bool:
    """Whether that launcher starts a process on each visible device, unless it is told otherwise."""
    return word.endswith("deepspeed")
