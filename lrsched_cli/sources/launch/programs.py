"""The Python file that a command runs, and where it is in the project."""

import os
import re
from itertools import product
from pathlib import Path
from typing import NamedTuple

from lrsched_cli.formats.files import MAX_CONFIG_BYTES, as_text, is_file_in, project_folder, read_bytes, real
from lrsched_cli.formats.shell import words as shell
from lrsched_cli.sources.documents import LaunchScript
from lrsched_cli.sources.launch.commands import Launch
from lrsched_cli.sources.launchers import is_launcher

_MODULE = re.compile(r"[A-Za-z_][\w.-]*")
_TAKES_VALUE = re.compile(r"--(?!module$)[\w-]+")
_RUNS_MODULES = re.compile(r"(.*/)?(python[\d.]*|uv)")
# Modules that run the script whose name follows.
_WRAPPERS = ("pdb", "ipdb", "debugpy", "cProfile", "accelerate.commands.launch", "deepspeed.launcher.launch")


class Program(NamedTuple):
    """What a command runs, as the script names it."""

    name: str
    files: tuple[str, ...]  # the paths that the name may stand for
    before: list[str]
    arguments: list[str]


def program_of(words: list[str]) -> Program | None:
    """The Python file or module that a command runs, behind whatever launchers."""
    is_module = False
    for index, word in enumerate(words):
        before, previous = words[:index], words[index - 1] if index else ""
        if word == "-c" and _RUNS_MODULES.fullmatch(previous):
            break
        if word in ("-m", "--module"):
            is_module = any(
                is_launcher(each) or _RUNS_MODULES.fullmatch(each) or not shell.is_known(each) for each in before
            )
        elif word.endswith(".py") and not word.startswith("-") and "=" not in shell.known_end(word):
            return Program(word, (word,), before, words[index + 1 :])
        elif is_launcher(word) or word in _WRAPPERS:
            is_module = False
        elif is_module and _MODULE.fullmatch(word) and not _TAKES_VALUE.fullmatch(previous):
            base = word.replace(".", "/")
            files = tuple(f"{top}{base}{end}" for top in ("", "src/") for end in (".py", "/__main__.py"))
            return Program(word, files, before, words[index + 1 :])
    return None


class Found(NamedTuple):
    """A file that a command may run."""

    path: Path
    start: Path  # the folder in which the launch script is started
    working_folder: Path
    is_guessed: bool  # its path starts with a folder of another machine, or with an unknown one


def files_of(program: Program, launch: Launch, script: LaunchScript) -> list[Found]:
    """The project's files that the program may be. Which it is can depend on where the launch script is started."""
    own, here = real(script.paths[0].parent), real(Path())
    root = project_folder(own)
    starts = [own] if script.cells else [here] if here.is_relative_to(root) else []
    starts += [each for each in (own, *own.parents) if each.is_relative_to(root)]
    found: dict[Path, Found] = {}
    for start, file in product(starts, program.files):
        folder, is_foreign = _local(launch.command.folder, start, start, root)
        if not (folder.is_relative_to(root) or os.path.exists(folder)):  # noqa: PTH110 (never raises)
            folder, is_foreign = start, True  # a folder of the machine that trains
        path, is_guessed = _local(file, folder, start, root)
        if real(path) in script.written or is_file_in(path, root):
            found.setdefault(real(path), Found(real(path), start, folder, is_foreign or is_guessed))
    return list(found.values())[: 1 if script.cells else None]


def _local(text: str, folder: Path, start: Path, root: Path) -> tuple[Path, bool]:
    """A path of the launch script on this machine, and whether its beginning had to be guessed."""
    text = text.replace(shell.START, str(start)).replace("\0", "")
    if not shell.is_known(text):
        return _in_copy(shell.known_end(text), root) or start / shell.known_end(text).lstrip("/"), True
    path = real(folder / text)
    if path.is_relative_to(root) and os.path.exists(path):  # noqa: PTH110 (never raises)
        return path, False
    copy = _in_copy(text.removeprefix(str(start)), root)
    return copy or path, copy is not None


def _in_copy(text: str, root: Path) -> Path | None:
    """A path through the project's copy on another machine, or through the clone that the script makes first."""
    parts = Path(text).parts
    return root.joinpath(*parts[parts.index(root.name) + 1 :]) if root.name in parts else None


def text_of(found: Found, script: LaunchScript) -> str:
    if found.path in script.written:
        return script.written[found.path]
    return as_text(read_bytes(found.path, MAX_CONFIG_BYTES), found.path) if found.path.stat().st_size else ""
