"""What a launcher's own flags and environment say of a run: above all, how many processes it has."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lrsched_cli.formats.files import find_beside
from lrsched_cli.formats.shell.statements import Command
from lrsched_cli.sources.documents import Document, LaunchCommand, Processes
from lrsched_cli.sources.launchers import is_launcher, takes_visible_devices
from lrsched_cli.sources.opening import read_file

# With none of these, a program that starts a launcher itself goes by the devices that it sees.
_COUNTING_KEYS = ("num_processes", "num_machines", "nproc_per_node", "nnodes", "config_file", "launcher")


def launcher_settings(
    flags: Mapping[str, Any], loose: Sequence[str], script: Path, bundled: Mapping[str, Mapping[str, Any]]
) -> LaunchCommand:
    """The launcher's flags, over the config file that it may be given. `hidden` names that file if it is not found."""
    name = flags.get("config_file")
    path = find_beside(name, script) if isinstance(name, str) else None
    if path:
        config = read_file(path)
    elif name is None or str(name) in bundled:
        config = Document(str(script), bundled.get(str(name), {}))
    else:
        config = Document(str(script), hidden=str(name))
    return LaunchCommand(config.name, {**config.values, **flags}, config.paths, config.hidden, loose=tuple(loose))


def processes(
    launcher: LaunchCommand, command: Command, starters: tuple[str, ...], *, is_own: bool
) -> Processes | None:
    """The processes that a command starts.

    `starters` are scripts that take that number as their first argument. `is_own` says that the program starts the
    launcher itself.
    """
    visible = _devices(command.environment.get("CUDA_VISIBLE_DEVICES"))
    name = next((word for word in command.words if is_launcher(word)), "")
    if not name and not (is_own and (launcher.has(*_COUNTING_KEYS) or launcher.loose)):
        count = _without_launcher(command, visible, starters)
        return Processes(count, "the script's devices") if count else None
    if count := _number(launcher.get("num_processes")):
        return Processes(count, "--num_processes")
    if launcher.has("exclude") or (launcher.loose and not launcher.has("nnodes", "num_nodes")):
        return None
    if launcher.has("include"):
        count = _devices(launcher.get("include"))
        return Processes(count, "--include") if count else None
    per_node = _number(launcher.get("nproc_per_node") or launcher.get("num_gpus"))
    if takes_visible_devices(name) and not launcher.has("num_gpus"):
        per_node = visible
    nodes_by_default = None if launcher.has("hostfile") else 1
    nodes = _number(launcher.get("nnodes") or launcher.get("num_nodes") or nodes_by_default)
    if not (per_node and nodes):
        return None
    return Processes(per_node * nodes, f"the launcher's {per_node} per node x {nodes}")


def _without_launcher(command: Command, visible: int | None, starters: tuple[str, ...]) -> int | None:
    program, *arguments = command.words
    if program.endswith(starters):
        return _number(arguments[0]) if arguments else None
    if "srun" in command.words or "mpirun" in command.words:
        return None
    # A program that starts torchrun itself goes by these variables.
    per_node = _number(command.environment.get("NPROC_PER_NODE", visible))
    nodes = _number(command.environment.get("NNODES", 1))
    return per_node * nodes if per_node and nodes else None


def _number(value: Any) -> int | None:
    value = value[0] if type(value) is list else value
    return int(str(value)) if re.fullmatch(r"[1-9][0-9]{0,6}", str(value)) else None


def _devices(listing: object) -> int | None:
    """The devices in 0,1,2 or in host:0,1@other:0,1."""
    hosts = listing.split("@") if isinstance(listing, str) else [""]
    is_list = all(re.fullmatch(r"([\w.-]+:)?\d+(,\d+)*", host) for host in hosts)
    return sum(host.count(",") + 1 for host in hosts) if is_list else None
