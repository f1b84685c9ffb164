"""The kinds of document that a schedule is read from. Each gives its settings under normalised keys.

Every command imports these classes, and none compares or prints one. Without those methods they build twice as fast.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import Unresolved, brief, key_name

D = TypeVar("D", bound="Document")

_PLACEHOLDERS = ("auto", "???")


@dataclass(frozen=True, eq=False, repr=False)
class Document:
    """Named settings. On its own, it is a part of another document, such as a section or a call's arguments."""

    name: str
    values: Mapping[str, Any] = field(default_factory=dict)
    paths: tuple[Path, ...] = ()  # every file read, the named one first
    hidden: str = ""  # why it may have further settings that cannot be seen
    interpolates: bool = field(default=False, kw_only=True)  # its framework resolves ${...}, as OmegaConf does
    names_its_framework: ClassVar[bool] = False  # whatever made it knows which framework is to read it

    @property
    def config(self) -> "Document":
        """The file that holds the settings: this one, unless it is a command that names another."""
        return self

    def get(self, key: str) -> Any:
        """The value at a dotted key: None if it is unset, and `Unresolved` if only running would give it."""
        if self.interpolates:
            value = _interpolated(self.values, key)
        elif key in self.values:
            value = self.values[key]
        else:
            top, *parts = key.split(".")
            value = self.values.get(top)
            for part in parts:
                items = value.items() if isinstance(value, Mapping) else ()
                value = next((item for name, item in items if key_name(name) == part), None)
        if isinstance(value, str) and ("${" in value or value in _PLACEHOLDERS):
            return Unresolved(value)
        return value

    def has(self, *keys: str) -> bool:
        """Whether any of the keys is set."""
        return any(self.get(key) is not None for key in keys)

    def keys_under(self, key: str) -> list[str]:
        """The keys of a section."""
        section = self.get(key)
        return [key_name(name) for name in section] if isinstance(section, dict) else []

    def runs(self, *programs: str) -> bool:
        """Whether this is a command that runs any of the programs, from whatever folder."""
        return False

    def with_values(self: D, values: Mapping[str, Any]) -> D:
        """As if the document set these keys too."""
        return replace(self, values={**self.values, **values})


@dataclass(frozen=True, eq=False, repr=False)
class MappingDocument(Document):
    """A YAML, JSON or TOML file, or a mapping given in Python."""

    syntax: str | None = None  # None if it comes from no file
    text: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class SavedArguments(Document):
    """All the arguments of a run, defaults included, as one installed release of its framework completed them."""

    release: str | None = None  # that release, where it is known for certain
    run_length: int | None = None  # the updates in the run, where its log or checkpoint states them


@dataclass(frozen=True, eq=False, repr=False)
class LaunchScript(Document):
    """A shell script. It has no settings of its own: `launch/` finds its commands."""

    text: str = ""
    # For the shell lines of a notebook: the cell of each line, and the files that its cells write.
    cells: tuple[int, ...] = ()
    written: Mapping[Path, str] = field(default_factory=dict)


class Processes(NamedTuple):
    """How many processes a command starts, and how that is known."""

    number: int
    evidence: str


@dataclass(frozen=True, eq=False, repr=False)
class LaunchCommand(Document):
    """One command of a script: its flags, over the settings of the config that it names."""

    named_config: Document | None = None
    program: tuple[str, ...] = ()  # the words that are not flags
    processes: Processes | None = None
    loose: tuple[str, ...] = ()  # words that could not be resolved, and stand where a flag could
    exported: Mapping[str, str] = field(default_factory=dict)  # what the script puts in its environment
    is_direct: bool = False  # no launcher starts it, so it is one process unless it starts more itself
    before_config: frozenset[str] = frozenset()  # the flags that come before the named config

    @property
    def config(self) -> Document:
        return self.named_config or self

    def get(self, key: str) -> Any:
        for text in self.loose:
            if re.search(rf"--{re.escape(key)}(?![\w-])", re.sub(r"(?<=\w)-", "_", text)):
                return Unresolved(text)
        return super().get(key)

    def runs(self, *programs: str) -> bool:
        return any(word.rpartition("/")[2] in programs for word in self.program)


@dataclass(frozen=True, eq=False, repr=False)
class PythonFile(Document):
    """Python source, whose settings are the names that it sets at the top level."""

    text: str = ""


class OpenAssignment(NamedTuple):
    """A word `key=value` of a command line, whose value is not known."""

    key: str
    source: str  # the name under which the user can supply it


@dataclass(frozen=True, eq=False, repr=False)
class Script(Document):
    """A program or a notebook. It has no settings of its own: `projects/` follows its code."""

    text: str = ""
    is_notebook: bool = False
    # What a launch script gives it.
    arguments: tuple[Any, ...] = ()
    environment: Mapping[str, Any] = field(default_factory=dict)
    workers: int | None = None
    used_values: frozenset[str] = frozenset()  # those of the user's values that the launch script took
    working_folder: Path | None = None
    written: Mapping[Path, str] = field(default_factory=dict)  # the files that a notebook's cells write
    # Code of lrsched's own that runs around a pasted text.
    setup: str = ""
    ending: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class PastedCode(Document):
    """A hand-written function or scheduler, without the loop that uses it."""

    text: str = ""


class Folder(Document):
    """A project's folder. It has no settings of its own: `projects/` finds the files that start a training."""


@dataclass(frozen=True, eq=False, repr=False)
class PastedCall(Document):
    """A schedule's constructor, as it is written in a script."""

    call: Any = None


class BareSchedule(Document):
    """Stands in for the document of a schedule that came ready-made."""


def _interpolated(values: Mapping[str, Any], key: str) -> Any:
    from lrsched_cli.formats.interpolation import ABSENT, Lookup, Place

    lookup, place = Lookup(), Place(dict(values))
    try:
        for part in key.split("."):
            place = lookup.below(place, part)
            place = lookup.resolved(place)
            if isinstance(place.value, Unresolved):
                break
    except LrschedError:
        return place.value  # as it is written, which stands for a value that only running would give
    return None if place.value is ABSENT else place.value


def normalised(name: str, mapping: Mapping[Any, Any]) -> dict[str, Any]:
    """A mapping under the keys that documents use. `name` says where it is, should two keys turn out the same."""
    values: dict[str, Any] = {}
    for key, value in mapping.items():
        if key_name(key) in values:
            raise LrschedError(f"{name}: duplicate key {brief(key)}, again with {brief(value)}. Keep one of the two.")
        values[key_name(key)] = value
    # Command-line flags written as YAML may sit under a heading. An alias repeats a section, so take each once.
    sections = {id(value): value for value in values.values() if isinstance(value, dict)}
    for section in sections.values():
        values |= {key_name(key): value for key, value in section.items() if str(key).startswith("--")}
    return values
