"""A resolved schedule, with where its values came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.sources.documents import Document


class Finding(NamedTuple):
    code: str
    message: str


class Overrides(NamedTuple):
    """What the user said besides the file."""

    flags: Mapping[str, Any] = {}  # spec keys, with values as typed
    framework: str | None = None  # NAME or NAME@VERSION
    deepspeed: str | None = None  # the DeepSpeed file, where a Trainer config names one that is not at hand

    def with_flags(self, flags: Mapping[str, Any]) -> "Overrides":
        """With some flags replaced; None removes one."""
        return self._replace(flags={key: value for key, value in {**self.flags, **flags}.items() if value is not None})


@dataclass(frozen=True)
class Source:
    schedule: Schedule
    document: Document
    overrides: Overrides
    framework: str | None = None  # its name in the table of frameworks; None for a spec
    version: str = ""
    origins: Mapping[str, str] = field(default_factory=dict)  # by spec key
    findings: tuple[Finding, ...] = ()
    plan: Plan | None = None
    paths: tuple[Path, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)  # each key that was consulted, with its value

    @property
    def name(self) -> str:
        return self.document.name

    @property
    def title(self) -> str:
        return f"{self.name} ({self.framework} {self.version})" if self.framework else self.name
