"""Turn the commands of a launch script into documents: their flags, over the config that they name."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import find_beside, real
from lrsched_cli.formats.shell.statements import Command
from lrsched_cli.formats.shell.words import START, readable
from lrsched_cli.formats.values import brief
from lrsched_cli.sources.composing import Composition, joined, with_overrides
from lrsched_cli.sources.documents import Document, LaunchCommand, LaunchScript
from lrsched_cli.sources.frameworks import all_launches, is_other_job, own_programs
from lrsched_cli.sources.frameworks.contract import OwnLauncher
from lrsched_cli.sources.launch import flags
from lrsched_cli.sources.launch.processes import launcher_settings, processes
from lrsched_cli.sources.launchers import ENGINE_PATTERN, is_launcher
from lrsched_cli.sources.opening import from_text, read_file

_MAX_COMMANDS = 1000
_ASSIGNING = {program for launch in all_launches() if launch.takes_assignments for program in launch.programs}
_STARTERS = tuple(starter for launch in all_launches() for starter in launch.starters)
_OWN_LAUNCHERS = {
    name: launch.own_launcher for launch in all_launches() for name in launch.programs if launch.own_launcher
}
_PYTHON = re.compile(r".+\.py|python[\d.]*")
_HOUSEKEEPING = (
    *("wget", "curl", "unzip", "tar", "apt", "apt-get", "conda", "pip", "pip3", "git"),
    *("cp", "mv", "rm", "cat", "ls", "ln", "sed", "chmod", "mkdir", "tee"),
)
_MAY_HOLD_SCHEDULE = re.compile(rf"\$\(|`|lr|sched|warm|train|optim|hyper|hparam|{ENGINE_PATTERN}", re.IGNORECASE)
_SCHEDULE_FLAG = re.compile(
    rf"--\S*(lr|learning|warm|max.steps|epochs|train.(iters|samples|batch)|accum|\b({ENGINE_PATTERN}))"
)
# Schedule flags that a launcher may take as well.
_LAUNCHER_FLAG = re.compile(f"accum|{ENGINE_PATTERN}")


class Launch(NamedTuple):
    """A command that may start a training."""

    command: Command
    place: str  # its file and line
    document: LaunchCommand  # its flags, as a framework would take them
    launcher: LaunchCommand  # the launcher's own settings


def launches(script: LaunchScript, commands: list[Command]) -> list[Launch]:
    """Each distinct one of a script's commands that may start a training."""
    for command in commands:
        if command.words[0].startswith("--") and _SCHEDULE_FLAG.search(" ".join(command.words)):
            raise LrschedError(
                f"{script.name}: line {command.line} starts with {brief(command.words[0])}, so it is cut off from its "
                "command and the run would not get it. Look above it for a comment, or a space after a backslash."
            )
    distinct = {_identity(command): command for command in map(_expanded, commands) if _may_train(command.words)}
    if len(distinct) > _MAX_COMMANDS:
        raise LrschedError(
            f"{script.name}: more than {_MAX_COMMANDS:,} commands. Keep only the one that starts the run."
        )
    found = [_launch(script, command, is_one_of_many=len(distinct) > 1) for command in distinct.values()]
    trainings = [each for each in found if not any(launch.only_evaluates(each.document) for launch in all_launches())]
    return trainings or found


def _expanded(command: Command) -> Command:
    words = next(filter(None, (launch.expanded(command.words, command.exported) for launch in all_launches())), None)
    return command._replace(words=words) if words else command


def _identity(command: Command) -> tuple[Any, ...]:
    return tuple(command.words), command.folder, frozenset(command.exported.items())


def _place(script: LaunchScript, command: Command) -> str:
    if script.cells and command.path == script.paths[0]:
        return f"{script.name} cell {script.cells[min(command.line, len(script.cells)) - 1]}"
    return f"{script.name if command.path == script.paths[0] else os.path.relpath(command.path)}:{command.line}"


def _config_named(name: str, script: LaunchScript) -> Document | None:
    if (own := real(script.paths[0].parent / name)) in script.written:
        return from_text(script.written[own], Path(name))
    path = find_beside(name, script.paths[0])
    return read_file(path) if path else None


def _may_train(words: list[str]) -> bool:
    if (words[0] in _HOUSEKEEPING and words[:2] != ["conda", "run"]) or words[0].startswith("--"):
        return False
    if is_other_job(words):
        return False
    return any(is_launcher(word) or _is_program(word) or word.startswith("--") for word in words)


def _is_program(word: str) -> bool:
    name = word.rpartition("/")[2]
    return name in own_programs() or bool(_PYTHON.fullmatch(name))


def _launch(script: LaunchScript, command: Command, *, is_one_of_many: bool) -> Launch:
    own, start = _own_launcher(command.words)
    before, after = _handed_on(command.words[start:], own) if own else _launcher_and_program(command.words)
    launcher_parts, parts = flags.split(before), flags.split(after)
    only_assigns = bool(parts.program) and parts.program[0].rpartition("/")[2] in _ASSIGNING
    files = [] if only_assigns else flags.config_files(parts.program)
    assigned = (
        flags.assignments(parts.program) if only_assigns else flags.assignments_after_config(parts.program, files)
    )
    own_flags = {flag: value for flag, value in parts.flags.items() if not (own and flag in own.keys)}
    named = flags.named_config(own_flags, files)
    composition = next(filter(None, (launch.composition(command.words) for launch in all_launches())), None)
    config, problem, composed = None, "", None
    try:
        if composition:
            named = None
            config, composed = _composed(composition, script)
        elif isinstance(named, str):
            config = _config_named(named, script)
    except LrschedError as error:
        problem = str(error).rstrip(".")  # the project's own code may still make sense of the file
    if problem:
        hidden = problem
    elif sum(word.partition("=")[0] == "--config" for word in after) > 1:
        hidden = "the command has several --config, which some programs merge and others do not"
    elif named is not None and config is None:
        hidden = f"the command reads its settings from {named}, which was not found"
    else:
        hidden = hidden_flags(command, parts.loose)
    base = config or Document(script.name)
    handed_on = own.flags_in({**base.values, **parts.flags}) if own else {}
    bundled = own.bundled_configs if own else {}
    launcher = launcher_settings(handed_on | launcher_parts.flags, launcher_parts.loose, script.paths[0], bundled)
    place = _place(script, command)
    document = LaunchCommand(
        name=place if is_one_of_many else script.name,
        values=composed or {**base.values, **own_launcher_keys(launcher), **parts.flags, **assigned},
        paths=(*script.paths, *base.paths, *launcher.paths),
        hidden=hidden or base.hidden,
        named_config=config,
        program=tuple(map(readable, parts.program)),
        processes=processes(launcher, command, _STARTERS, is_own=own is not None),
        loose=tuple(parts.loose),
        exported=command.exported,
        is_direct=_is_direct(command),
        before_config=flags.flags_before(named, after),
    )
    return Launch(command, place, document, launcher)


def _composed(composition: Composition, script: LaunchScript) -> tuple[Document | None, dict[str, Any]]:
    """The files as one, and its settings after the overrides."""
    configs = []
    for name in (readable(file.removeprefix(f"{START}/")) for file in composition.files):
        if (config := _config_named(name, script)) is None:
            raise LrschedError(f"the command reads its settings from {name}, which was not found")
        configs.append(config)
    base = joined(configs) if configs else None
    if composition.hydra is None:
        return base, with_overrides(script.name, base.values if base else {}, composition.overrides)
    from lrsched_cli.sources.hydra_files import settings

    values, paths = settings(script.name, composition.hydra, base, composition.overrides)
    return replace(base, paths=paths) if base else None, values


def _is_direct(command: Command) -> bool:
    """Python's -m may run any launcher, and a sourced file that was not found may set one's variables."""
    has_launcher = any(is_launcher(word) or word == "-m" for word in command.words)
    return _is_program(command.words[0]) and not has_launcher and not command.unread_source


def own_launcher_keys(launcher: LaunchCommand) -> dict[str, Any]:
    """The launcher's settings that reach a framework, under that framework's keys."""
    return {key: value for launch in all_launches() for key, value in launch.from_launcher(launcher).items()}


def hidden_flags(command: Command, loose: list[str]) -> str:
    """Why the command may have schedule flags that cannot be seen, if it may."""
    for text in reversed(loose):
        if "--" not in text and (command.unread_source or _MAY_HOLD_SCHEDULE.search(text)):
            cause = f"{command.unread_source}, which was not found," if command.unread_source else "the script"
            return f"{text} may hold more flags, and {cause} does not give its value"
    return ""


def _own_launcher(words: list[str]) -> tuple[OwnLauncher | None, int]:
    """How the program starts a launcher itself, if it does, and the place of its name."""
    for index, word in enumerate(words):
        if is_launcher(word):
            break
        if own := _OWN_LAUNCHERS.get(word.rpartition("/")[2]):
            return own, index
    return None, 0


def _handed_on(words: list[str], own: OwnLauncher) -> tuple[list[str], list[str]]:
    """The words that a program hands on to its launcher, and those that it keeps."""
    if own.separator is None or own.separator not in words:
        return [], words
    index = words.index(own.separator)
    return words[index + 1 :], words[:index]


def _launcher_and_program(words: list[str]) -> tuple[list[str], list[str]]:
    """The words for a launcher, and those from the program's name on. If that name is unknown, both are all."""
    start = next((i for i, word in enumerate(words) if is_launcher(word)), None)
    later = range(0 if start is None else start + 1, len(words))
    end = next((i for i in later if _is_program(words[i]) or words[i] in ("-m", "--module")), None)
    # Schedule flags before that name show that it is only some flag's value.
    if end is None or any(_SCHEDULE_FLAG.match(word) and not _LAUNCHER_FLAG.search(word) for word in words[:end]):
        return words[start:], words
    return ([] if start is None else words[start:end]), words[end:]
