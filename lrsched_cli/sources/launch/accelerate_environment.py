"""What `accelerate launch` passes from its flags and its config file to a script's `Accelerator`."""

from typing import Any

from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.huggingface.trainer import MODEL_PARALLEL, from_accelerate
from lrsched_cli.sources.launchers import environment_from


def accelerate_environment(launcher: Document) -> dict[str, Any]:
    """The variables that bear on a rate."""
    kind, passed_on = str(launcher.get("distributed_type")).upper(), from_accelerate(launcher)
    found: dict[str, Any] = {}
    if kind == "DEEPSPEED" or launcher.has("use_deepspeed"):
        found = {
            "ACCELERATE_USE_DEEPSPEED": "true",
            **environment_from(launcher),
            "ACCELERATE_DEEPSPEED_CONFIG_FILE": passed_on.get("deepspeed"),
        }
    if kind == "MEGATRON_LM" or launcher.has("use_megatron_lm"):
        found["ACCELERATE_USE_MEGATRON_LM"] = "true"
    if any(str(passed_on.get(key, 1)) != "1" for key in MODEL_PARALLEL):
        found["ACCELERATE_USE_PARALLELISM_CONFIG"] = "true"
    return {name: value for name, value in found.items() if value is not None}
