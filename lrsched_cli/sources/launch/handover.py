"""The arguments, environment and workers that a command hands to its script."""

import os
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.shell import words as shell
from lrsched_cli.formats.shell.statements import Command
from lrsched_cli.formats.values import Unresolved
from lrsched_cli.sources.documents import LaunchScript, OpenAssignment, Script
from lrsched_cli.sources.launch.accelerate_environment import accelerate_environment
from lrsched_cli.sources.launch.commands import Launch, hidden_flags
from lrsched_cli.sources.launch.flags import HOLDS_FLAGS
from lrsched_cli.sources.launch.programs import Found, Program, text_of
from lrsched_cli.sources.launchers import is_launcher, passes_local_rank
from lrsched_cli.sources.projects.refusals import setting

_MAX_VARIANTS = 8
_ASSIGNMENT = re.compile(r"[+~]{0,2}[\w.@/-]+=")
# A launcher sets these anew for each process.
_PER_PROCESS = {"RANK": "0", "LOCAL_RANK": "0"}


def variants(arguments: list[str]) -> list[list[str]]:
    """The arguments, for each way in which the conditions that cannot be decided may add flags."""
    options = [_alternatives(word) for word in arguments]
    ways = []
    for words in product(*options):
        ways.append([word for part in words for word in part])
        if len(ways) > _MAX_VARIANTS:
            raise LrschedError("its flags depend on too many conditions that cannot be decided")
    return ways


def _alternatives(word: str) -> list[list[str]]:
    text = shell.readable(word)
    if not (shell.is_wholly_unknown(word) and " or " in text and not text.startswith("$(")):
        return [[word]]
    sides = [[] if side == "nothing" else side.split() for side in text.split(" or ")]
    if not any(side and (side[0].startswith("--") or _ASSIGNMENT.match(side[0])) for side in sides):
        return [[word]]
    return [[re.sub(r"[$`].*", lambda part: shell.unknown(part[0]), each) for each in side] for side in sides]


def started(found: Found, program: Program, launch: Launch, script: LaunchScript) -> tuple[Script, list[str]]:
    """The script as the command starts it, and what is assumed for that."""
    command, name = launch.command, os.path.relpath(found.path)
    words = [word.replace(shell.START, str(found.start)) for word in program.arguments]
    loose = list(_loose(words))
    for index in loose:
        if hidden := hidden_flags(command, [shell.readable(words[index])]):
            raise LrschedError(f"{launch.place}: {hidden}. Pass {setting(_value(words[index], command).text)}.")
    assumptions = [f"{shell.readable(program.name)} at {launch.place} is {name}"] if found.is_guessed else []
    assumptions += [f"no further flags in {shell.readable(words[index])} at {launch.place}" for index in loose]
    dropped = {index for index in loose if HOLDS_FLAGS.search(words[index])}
    arguments = [part for index, word in enumerate(words) if index not in dropped for part in _argument(word, command)]
    launcher = next(filter(is_launcher, program.before), "")
    if passes_local_rank(launcher) and not launch.launcher.has("use_env", "no_local_rank"):
        arguments.insert(0, "--local_rank=0")
    count = launch.document.processes.number if launch.document.processes else None
    document = Script(
        f"{name} from {launch.document.name}",
        paths=(*dict.fromkeys((*script.paths, Path(os.path.relpath(command.path)))), Path(name)),
        text=text_of(found, script),
        arguments=tuple(arguments),
        environment=_environment(found, program, launch),
        # Without a launcher, it is the code that decides what to do with several devices.
        workers=count if launcher or count == 1 else None,
        working_folder=found.working_folder,
        written=script.written,
    )
    return document, assumptions


def _environment(found: Found, program: Program, launch: Launch) -> dict[str, Any]:
    pairs = (word.partition("=") for word in program.before if re.match(r"[A-Z_]\w*=", word))  # after `env`
    exported = launch.command.exported | {key: value for key, _, value in pairs}
    known = {key: _value(text.replace(shell.START, str(found.start)), launch.command) for key, text in exported.items()}
    if not any(map(is_launcher, program.before)):
        return known
    known.pop("WORLD_SIZE", None)
    return known | _PER_PROCESS | accelerate_environment(launch.launcher)


def _loose(words: list[str]) -> Iterator[int]:
    """The places of unknown words that are not the value of a flag."""
    for index, word in enumerate(words):
        flag = words[index - 1] if index else ""
        is_value = flag.startswith("-") and "=" not in flag
        holds_flags = HOLDS_FLAGS.search(word) and not HOLDS_FLAGS.search(flag)
        if shell.is_wholly_unknown(word) and (not is_value or holds_flags):
            yield index


def _argument(word: str, command: Command) -> list[Any]:
    key, equals, value = word.partition("=")
    if shell.is_known(word) or not (equals and shell.is_known(key)):
        return [_value(word, command)]
    return [key, _value(value, command)] if key.startswith("-") else [OpenAssignment(key, _value(value, command).text)]


def _value(word: str, command: Command) -> Any:
    """An unknown one goes by the name under which `--set` supplies its first unknown part."""
    if shell.is_known(word):
        return word
    part = next(iter(shell.unknown_parts(word)), shell.readable(word))
    return Unresolved(part[1:] if re.fullmatch(r"\$\w+", part) else command.holders.get(part, part))
