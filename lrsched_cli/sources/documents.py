"""A config file's settings in one form, whatever its syntax."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import MAX_CONFIG_BYTES, as_text, read_bytes
from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX, parse_mapping
from lrsched_cli.formats.values import Unresolved, brief, key_name

_SUFFIXES = {
    **SYNTAX_BY_SUFFIX,
    **dict.fromkeys((".sh", ".bash", ".slurm", ".sbatch"), "shell"),
    **dict.fromkeys((".bin", ".pt"), "pickle"),
    ".py": "python",
}
# For a file whose name does not tell, the first pattern that some line matches.
_CONTENTS = {
    "json": r"\A\s*\{",
    "shell": r"\A#!.*sh|^[ \t]*(export|torchrun|deepspeed|accelerate|python3?|srun) [^=]|\\$",
    "yaml": r"^[\w-]+:(\s|$)",
    "toml": r"^\[\w+\]|^(peak|total) *=",
    "python": r"^\w+ *= ",
}


@dataclass(frozen=True)
class Document:
    """Settings under normalised keys. A launch script adds what its command line says of the run."""

    name: str
    syntax: str
    values: Mapping[str, Any] = field(default_factory=dict)
    paths: tuple[Path, ...] = ()  # every file read, the named one first
    text: str = ""  # Python source, which a framework may read over its own defaults
    call: Any = None
    program: tuple[str, ...] = ()  # the words of a command that are not flags
    processes: tuple[int, str] | None = None  # how many a launcher starts, and how that is known
    loose: tuple[str, ...] = ()  # parts of a command that could not be resolved

    def get(self, key: str) -> Any:
        """The value at a dotted key, or None."""
        if key in self.values:
            value = self.values[key]
        else:
            top, *parts = key.split(".")
            value = self.values.get(top)
            for part in parts:
                items = value.items() if isinstance(value, Mapping) else ()
                value = next((item for name, item in items if key_name(name) == part), None)
        for text in self.loose:
            if re.search(rf"--{re.escape(key)}(?![\w-])", re.sub(r"(?<=\w)-", "_", text)):
                return Unresolved(text)
        if isinstance(value, str) and ("${" in value or value in ("auto", "???")):
            return Unresolved(value)
        return value

    def has(self, *keys: str) -> bool:
        """Whether any of the keys is set."""
        return any(self.get(key) is not None for key in keys)

    def keys_under(self, key: str) -> list[str]:
        section = self.get(key)
        return [key_name(name) for name in section] if isinstance(section, dict) else []

    def runs(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, word.rpartition("/")[2]) for word in self.program)

    def with_values(self, values: Mapping[str, Any]) -> "Document":
        return replace(self, values={**self.values, **values})


def from_mapping(name: str, syntax: str, mapping: Mapping[Any, Any], paths: tuple[Path, ...] = ()) -> Document:
    values: dict[str, Any] = {}
    for key, value in mapping.items():
        if key_name(key) in values:
            raise LrschedError(f"{name}: duplicate key {brief(key)}, again with {brief(value)}. Keep one of the two.")
        values[key_name(key)] = value
    # Command-line flags written as YAML may sit under a heading, as in Megatron's MODEL_ARGS.
    for section in {id(value): value for value in values.values() if isinstance(value, dict)}.values():
        values |= {key_name(key): value for key, value in section.items() if str(key).startswith("--")}
    return Document(name, syntax, values, paths)


def from_call(text: str) -> Document:
    from lrsched_cli.formats.python import read_python

    if len(text) > MAX_CONFIG_BYTES:
        raise LrschedError("--call: longer than the limit of 10 MB.")
    calls = read_python(text, "--call")[1]
    if not calls:
        raise LrschedError(f"--call is {brief(text)}: paste a constructor, such as 'StepLR(optimizer, step_size=30)'")
    # The schedule may be pasted inside an optimizer, or with a line that steps it.
    schedules = [call for call in calls if re.search(r"LR|[Ss]chedul|[Dd]ecay|Restarts", call.function)]
    return Document("--call", "call", call=(schedules or calls)[-1])


def read_file(path: Path) -> Document:
    """Read a config. A shell script comes back as text: see `launch.py`."""
    name = str(path)
    data = read_bytes(path, MAX_CONFIG_BYTES)
    syntax = "pickle" if data.startswith(b"PK\x03\x04") else _SUFFIXES.get(path.suffix.lower())
    if syntax == "pickle":
        return from_mapping(name, syntax, _unpickled(path), (path,))
    text = as_text(data, path)
    syntax = syntax or next((kind for kind, pattern in _CONTENTS.items() if re.search(pattern, text, re.M)), "yaml")
    if syntax == "shell":
        return Document(name, syntax, paths=(path,), text=text)
    if syntax == "python":
        from lrsched_cli.formats.python import read_python

        return Document(name, syntax, _lowered(read_python(text, name)[0]), (path,), text)
    return from_mapping(name, syntax, parse_mapping(text, syntax, name), (path,))


def over_defaults(document: Document, defaults: Mapping[str, Any]) -> Document:
    """A Python config read as if it ran after `defaults`, so that it may refer to them."""
    if not document.text or not any(isinstance(value, Unresolved) for value in document.values.values()):
        return document
    from lrsched_cli.formats.python import read_python

    names = _lowered(read_python(document.text, document.name, defaults)[0])
    unresolved = [key for key, value in document.values.items() if isinstance(value, Unresolved) and key in names]
    return document.with_values({key: names[key] for key in unresolved})


def _lowered(names: Mapping[str, Any]) -> dict[str, Any]:
    # Where `LEARNING_RATE` and `learning_rate` are both set, the second is the setting.
    return {name.lower(): value for name, value in names.items()} | {n: v for n, v in names.items() if n.islower()}


def _unpickled(path: Path) -> dict[Any, Any]:
    from lrsched_cli.formats.torch_files import TorchFile, attributes

    file = TorchFile(path)
    budget = 100_000

    def plain(value: Any, depth: int) -> Any:
        nonlocal budget
        items = attributes(value)
        budget -= len(items)
        if items and depth and budget > 0:
            return {key: plain(item, depth - 1) for key, item in items.items() if isinstance(key, str)}
        return file.plain(value)

    return attributes(plain(file.root, 6))
