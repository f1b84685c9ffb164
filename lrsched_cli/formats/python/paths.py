"""The functions that work on paths, and that read the project's files."""

import os
import re
from pathlib import PurePath
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX, parse_mapping
from lrsched_cli.formats.python import containers, imports, operators
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.terms import Choice, Unknown, derived

_CHECKPOINT_NAME = re.compile(r"ckpt|checkpoint|resume|\.(pth?|safetensors)$", re.IGNORECASE)
_LONGEST_SETTINGS = 100_000  # characters; a longer file holds data


def _on_paths(function: Any) -> Any:
    def run(machine: Machine, *args: Any) -> Any:
        if unknowns := [arg for arg in args if isinstance(arg, Unknown)]:
            return derived(*unknowns)
        if not all(isinstance(arg, str | PurePath) for arg in args):
            return machine.unknown()
        try:
            return operators.bounded(machine, function(*args))
        except (TypeError, ValueError):
            return machine.unknown()

    return run


for _name in ("join", "dirname", "basename", "normpath", "splitext", "split"):
    native(f"os.path.{_name}")(_on_paths(getattr(os.path, _name)))
for _name in ("joinpath", "with_name", "with_suffix", "as_posix"):
    native(f"pathlib.Path.{_name}")(_on_paths(getattr(PurePath, _name)))
# A relative path stays one, since it is not known where the run is started.
native("os.path.abspath", "os.path.realpath", "os.path.expanduser")(_on_paths(os.path.normpath))
native("pathlib.Path", "pathlib.Path.resolve", "pathlib.Path.absolute", "pathlib.Path.expanduser", kind=PurePath)(
    _on_paths(PurePath)
)
native("os.path.relpath")(
    lambda machine, path, start=".": _on_paths(os.path.normpath)(machine, path if str(start) == "." else None)
)
native("os.path.isabs", "pathlib.Path.is_absolute")(_on_paths(os.path.isabs))
native("os.getcwd")(lambda machine: ".")
native("pathlib.Path.cwd")(lambda machine: PurePath())


@native("os.path.exists", "os.path.isfile", "pathlib.Path.exists", "pathlib.Path.is_file")
def _exists(machine: Machine, path: Any) -> Any:
    """Code and settings are there if they are found. Data and checkpoints may be there when the run starts."""
    if _is_code_or_settings(machine, path):
        return True
    unknown = machine.unknown_result()
    if _CHECKPOINT_NAME.search(f"{unknown.text} {path if operators.is_plain(path) else ''}"):
        machine.restoring[unknown] = True, machine.site
    return unknown


@native("os.path.isdir", "pathlib.Path.is_dir")
def _is_folder(machine: Machine, path: Any) -> Any:
    return False if _is_code_or_settings(machine, path) else machine.unknown_result()


def _is_code_or_settings(machine: Machine, path: Any) -> bool:
    found = imports.project_file(machine, path)
    return found is not None and found.suffix in (".py", *SYNTAX_BY_SUFFIX)


@native("sys.path.append", "sys.path.insert")
def _add_to_path(machine: Machine, *args: Any) -> None:
    if args and isinstance(args[-1], str | PurePath) and "\0" not in str(args[-1]):
        machine.search_path += [folder / args[-1] for folder in machine.working_folders]


@native("pathlib.Path.read_text", "lrsched.read_text")
def _read_text(machine: Machine, path: Any, *_: Any, **__: Any) -> Any:
    if isinstance(path, Choice):
        return machine.each_way(path, lambda each: _read_text(machine, each))
    found = imports.project_file(machine, path)
    text = imports.text_of_file(machine, found) if found else None
    if text is not None:
        return text
    return machine.unknown(f"the file {path}") if operators.is_plain(path) else machine.unknown_from(path)


@native("lrsched.parse_settings")
def _parse_settings(machine: Machine, text: Any, syntax: str) -> Any:
    """A mapping from YAML, JSON or TOML."""
    if isinstance(text, Choice):
        return machine.each_way(text, lambda each: _parse_settings(machine, each, syntax))
    if not isinstance(text, str) or len(text) > _LONGEST_SETTINGS:
        return machine.unknown_from(text)
    try:
        return containers.from_plain(machine, parse_mapping(text, syntax, ""))
    except LrschedError:
        return machine.unknown()
