"""What a launcher's own flags and environment say of a run: its processes, and any DeepSpeed file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrsched_cli.formats.files import find_beside
from lrsched_cli.formats.shell.statements import Command
from lrsched_cli.sources.documents import Document, read_file
from lrsched_cli.sources.frameworks.key_reader import LAUNCHER_SPLITS

LAUNCHER = re.compile(r"(.*/)?(torchrun|deepspeed|accelerate|torch\.distributed\.(run|launch))")


def launcher_settings(flags: Mapping[str, Any], script: Path) -> Document:
    """The launcher's flags, over the config file that Accelerate may be given."""
    name = flags.get("config_file")
    path = find_beside(name, script) if isinstance(name, str) else None
    return (read_file(path) if path else Document(str(script), "yaml")).with_values(flags)


def passed_on(launcher: Document) -> dict[str, Any]:
    """The launcher's settings that reach the trainer."""
    found = {key: launcher.get(key) or launcher.get(f"parallelism_config.{key}") for key in LAUNCHER_SPLITS}
    found["deepspeed"] = launcher.get("deepspeed_config_file") or launcher.get("deepspeed_config.deepspeed_config_file")
    return {key: value for key, value in found.items() if value}


def processes(launcher: Document, command: Command) -> tuple[int, str] | None:
    """How many processes a command starts, and how that is known."""
    words, environment = command.words, command.environment
    visible = _devices(environment.get("CUDA_VISIBLE_DEVICES"))
    name = next((word for word in words if LAUNCHER.fullmatch(word)), None)
    nodes: int | None
    if name is None:
        if words[0].endswith("distributed_train.sh"):  # timm's
            per_node, nodes = _number(next(iter(words[1:]), None)), 1
        else:
            # LLaMA-Factory starts torchrun itself, from these variables.
            per_node = _number(environment.get("NPROC_PER_NODE", visible))
            nodes = None if {"srun", "mpirun"} & set(words) else _number(environment.get("NNODES", 1))
        return (per_node * nodes, "the script's devices") if per_node and nodes else None
    if count := _number(launcher.get("num_processes")):
        return count, "--num_processes"
    if launcher.has("exclude") or (launcher.loose and not launcher.has("nnodes", "num_nodes")):
        return None
    if launcher.has("include"):
        return (count, "--include") if (count := _devices(launcher.get("include"))) else None
    per_node = _number(launcher.get("nproc_per_node") or launcher.get("num_gpus"))
    if name.endswith("deepspeed") and not launcher.has("num_gpus"):
        per_node = visible
    nodes = _number(launcher.get("nnodes") or launcher.get("num_nodes") or (None if launcher.has("hostfile") else 1))
    return (per_node * nodes, f"the launcher's {per_node} per node x {nodes}") if per_node and nodes else None


def _number(value: Any) -> int | None:
    value = value[0] if type(value) is list else value
    return int(str(value)) if re.fullmatch(r"[1-9][0-9]{0,6}", str(value)) else None


def _devices(listing: object) -> int | None:
    """The devices in 0,1,2 or in host:0,1@other:0,1."""
    hosts = listing.split("@") if isinstance(listing, str) else [""]
    is_list = all(re.fullmatch(r"([\w.-]+:)?\d+(,\d+)*", host) for host in hosts)
    return sum(host.count(",") + 1 for host in hosts) if is_list else None
