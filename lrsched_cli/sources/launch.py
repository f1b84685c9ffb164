"""Turn the commands of a launch script into documents: their flags, the config they name, their process count."""

import re
from dataclasses import replace
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import find_beside
from lrsched_cli.formats.shell import Command, read_commands
from lrsched_cli.formats.shell_words import is_known, is_wholly_unknown, readable
from lrsched_cli.formats.values import Unresolved, key_name
from lrsched_cli.sources.document import Document, read_file

_LAUNCHERS = re.compile(r"(.*/)?(torchrun|deepspeed|accelerate|torch\.distributed\.(run|launch))")
_PROGRAMS = re.compile(r"(.*/)?([^/]+\.py|python[\d.]*|llamafactory-cli|lmf|axolotl|trl|swift|megatron|tune|litgpt)")
_CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".py")
_CONFIG_FLAGS = ("config", "job.config_file")
_MAY_HOLD_SCHEDULE = re.compile(r"\$\(|`|lr|sched|train|optim|hyper|hparam", re.IGNORECASE)


def launches(script: Document) -> list[Document]:
    """A document for each distinct command that may start a training."""
    commands = read_commands(script.text, script.paths[0])
    distinct = {tuple(command.words): command for command in commands if _may_train(command.words)}
    if len(distinct) > 1000:
        raise LrschedError(f"{script.name}: more than 1,000 commands. Keep only the one that starts the run.")
    return [_document(script, command, len(distinct) > 1) for command in distinct.values()]


def _may_train(words: list[str]) -> bool:
    is_housekeeping = words[0] in ("cp", "mv", "rm", "cat", "ls", "ln", "sed", "git", "pip", "chmod", "mkdir", "tee")
    return not is_housekeeping and any(
        _LAUNCHERS.fullmatch(word) or _PROGRAMS.fullmatch(word) or word.startswith("--") for word in words
    )


def _document(script: Document, command: Command, is_one_of_many: bool) -> Document:
    name = f"{script.name}, line {command.line}" if is_one_of_many else script.name
    flags, program, loose = _split(command.words)
    for text in loose:
        if "--" not in text and (command.unread_source or _MAY_HOLD_SCHEDULE.search(text)):
            cause = f"{command.unread_source}, which was not found," if command.unread_source else "the script"
            flags["*"] = Unresolved(f"{text} may hold more flags, and {cause} does not give its value")
    base = Document(name, "shell")
    named = _named_config(flags, program)
    if named is not None:
        path = find_beside(named, script.paths[0]) if isinstance(named, str) else None
        if path is None:
            flags["*"] = Unresolved(f"the command reads its settings from {named}, which was not found")
        else:
            base = read_file(path)
    launcher = _accelerate_config(flags, program, script)
    deepspeed = launcher.get("deepspeed_config.deepspeed_config_file")
    return replace(
        base.with_values({**({"deepspeed": deepspeed} if deepspeed else {}), **flags}),
        name=name,
        paths=(*script.paths, *base.paths, *launcher.paths),
        program=tuple(map(readable, program)),
        processes=_processes({**launcher.values, **flags}, command, loose),
        loose=tuple(loose),
    )


def _split(words: list[str]) -> tuple[dict[str, Any], list[str], list[str]]:
    """Flags with their values, the other words, and unknown words that stand where a flag could."""
    groups: list[tuple[str, list[str]]] = []
    program: list[str] = []
    loose: list[str] = []
    takes_values = False
    for word in words:
        if word.startswith("--") and len(word) > 2:
            flag, equals, value = word.partition("=")
            groups.append((key_name(flag), [value] if equals else []))
            takes_values = not equals
        elif is_wholly_unknown(word) and ("--" in word or not takes_values or groups[-1][1]):
            # Before the program's name, such a word can only be for the launcher.
            is_for_program = "--" in word or any(map(_PROGRAMS.fullmatch, program[1:]))
            loose.append(readable(word) if is_for_program else "--nnodes")
        elif takes_values and not word.endswith(".py") and not re.match(r"-[a-z]", word):
            groups[-1][1].append(word)
            takes_values = not word.endswith(_CONFIG_SUFFIXES)
        else:
            program.append(word)
            takes_values = False
    return {flag: _value(values) for flag, values in groups}, program, loose


def _value(words: list[str]) -> Any:
    if not all(map(is_known, words)):
        return Unresolved(readable(" ".join(words)))
    return words[0] if len(words) == 1 else words or True


def _named_config(flags: dict[str, Any], program: list[str]) -> Any:
    scripts = [word for word in program if word.endswith(".py")]
    files = [word for word in program if word.endswith(_CONFIG_SUFFIXES) and word not in scripts[:1]]
    named = next((flags[flag] for flag in _CONFIG_FLAGS if flag in flags), next(iter(files), None))
    # LLaMA-Factory takes overrides as key=value after its config.
    if files:
        pairs = (word.partition("=") for word in program[program.index(files[0]) :] if "=" in word)
        flags |= {key_name(key): _value([value]) for key, _, value in pairs}
    return readable(named) if isinstance(named, str) else named


def _accelerate_config(flags: dict[str, Any], program: list[str], script: Document) -> Document:
    name = flags.get("config_file") if "accelerate" in program else None
    path = find_beside(name, script.paths[0]) if isinstance(name, str) else None
    return read_file(path) if path else Document(script.name, "yaml")


def _processes(flags: dict[str, Any], command: Command, loose: list[str]) -> tuple[int, str] | None:
    def number(*names: str, default: int | None = None) -> int | None:
        value = next((flags[name] for name in names if name in flags), default)
        value = value[0] if type(value) is list else value
        return int(str(value)) if re.fullmatch(r"[1-9][0-9]{0,6}", str(value)) else None

    def devices(listing: object) -> int | None:
        is_list = isinstance(listing, str) and re.fullmatch(r"([\w.-]+:)?\d+(,\d+)*", listing)
        return str(listing).count(",") + 1 if is_list else None

    if any(re.search(r"--(nnodes|num.nodes|nproc|num.gpus|num.processes)", text) for text in loose):
        return None
    launcher = next((word for word in command.words if _LAUNCHERS.fullmatch(word)), None)
    if launcher is None:
        count = None if {"srun", "mpirun"} & set(command.words) else devices(command.visible_devices)
        return (count, "CUDA_VISIBLE_DEVICES") if count else None
    if processes := number("num_processes"):
        return processes, "--num_processes"
    per_node = number("nproc_per_node", "num_gpus") or devices(flags.get("include"))
    if launcher.endswith("deepspeed") and not flags.keys() & {"num_gpus", "include"}:
        per_node = devices(command.visible_devices)
    nodes = number("nnodes", "num_nodes", default=None if "hostfile" in flags else 1)
    return (per_node * nodes, f"the launcher's {per_node} per node x {nodes}") if per_node and nodes else None
