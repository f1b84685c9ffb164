"""A resolved schedule, with where its values came from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, NamedTuple

from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import BadValue, exact
from lrsched_cli.sources.documents import Document, PastedCode, Script
from lrsched_cli.spelling import flag_name, option, option_name, spelled


class Finding(NamedTuple):
    """Something that the run will do and that its author is unlikely to want."""

    code: str
    message: str


class Logging(NamedTuple):
    """Which update's rate a framework's loop logs at each step."""

    holds: Literal["applied", "next"]  # the rate read as the step ran, or after the scheduler moved on
    step_base: int = 1  # the number that it gives its first step
    updates_per_step: Fraction = Fraction(1)  # more if a step is a rollout, and less if it is a microbatch


class NotTaken(LrschedError):
    """`set` or `pick` was given for a source that has no use for it."""


class Overrides(NamedTuple):
    """What the user said besides the file."""

    flags: Mapping[str, Any] = {}  # spec keys, with values as typed
    framework: str | None = None  # NAME or NAME@VERSION
    deepspeed: str | None = None  # the option of that name: a file that the config names and that is not at hand
    values: Mapping[str, Any] = {}  # the option `set`: what a script takes from outside, by name
    pick: str | None = None  # one of several schedules, by number or by name

    def with_flags(self, flags: Mapping[str, Any]) -> "Overrides":
        """With some flags replaced; None removes one."""
        return self._replace(flags={key: value for key, value in {**self.flags, **flags}.items() if value is not None})

    def refuse_unused(self, name: str) -> None:
        """For a source that has no code to follow, and one schedule."""
        if self.values:
            raise NotTaken(
                f"{name} takes no value called {next(iter(self.values))} from outside. {option_name('set')} is for "
                f"scripts: change this one with a spec key, such as {option('peak')} or {option('total')}."
            )
        if self.pick not in (None, "1"):
            raise NotTaken(f"{option_name('pick')} is {self.pick!r}, and {name} has one schedule. Remove it.")


class Origin(NamedTuple):
    """Where a value came from. `str` gives it in words.

    >>> str(Origin("default", "epochs").explained("300 x 10 updates"))
    'default of epochs: 300 x 10 updates'
    """

    kind: Literal["key", "spec key", "default", "option", "rule"]
    name: str = ""  # the key or the option; for a rule, its words
    workings: tuple[str, ...] = ()  # the steps from what was written to the value
    wording: str = "{}"  # what is said around the name, where the value is not simply the key's: "{} + 1"
    adjustment: str = ""  # what the framework then did to the value
    filled_by: "tuple[str, Origin] | None" = None  # the program that supplied the key, and where it had the value from

    def explained(self, working: str) -> "Origin":
        """With one more step of working."""
        return self._replace(workings=(*self.workings, working))

    def __str__(self) -> str:
        text = ": ".join([self.wording.format(self._subject()), *self.workings])
        if self.adjustment:
            text = f"{text}; {self.adjustment}"
        if self.filled_by:
            program, origin = self.filled_by
            text = f"{text}, from {program}'s {origin}"
        return text

    def _subject(self) -> str:
        if self.kind == "spec key":
            return f"key {self.name}"
        if self.kind == "default":
            return f"default of {self.name}" if self.name else "default"
        if self.kind == "option":
            return spelled(command=flag_name(self.name), python=f"argument {self.name}")
        return self.name


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """A schedule, and everything that is known of how it was read."""

    schedule: Schedule
    document: Document
    overrides: Overrides
    framework: str | None = None  # its name in the registry; None for a spec
    version: str = ""
    origins: Mapping[str, Origin] = field(default_factory=dict)  # by spec key, or by the framework's where none fits
    findings: tuple[Finding, ...] = ()
    plan: Plan | None = None  # only for a spec
    paths: tuple[Path, ...] = ()
    # Each key that the reading consulted, with the file's value or the default. An option hides the key it replaces.
    settings: Mapping[str, Any] = field(default_factory=dict)
    unwritten: frozenset[str] = frozenset()  # those settings whose values the user did not write
    needs_no_scheduler_state: bool = False  # its loop computes the rate from the step, and saves no scheduler
    own_findings: tuple[str, ...] = ()  # the codes for which `findings` takes the place of the general rule
    logging: Logging | None = None  # None if only the log can tell
    in_epochs: bool = False  # the dataset's size is unknown, so each "update" of the schedule is a whole epoch
    at_epoch_ends: Schedule | None = None  # one rate an epoch, where no update has the rate that ends it
    # Other releases that may have run, and that differ too little for a finding. Evidence of any of them is healthy.
    open_releases: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()  # what the reading took for granted, in words
    also_read_as: Document | None = None  # the script, where its rates and those of its command's flags agree
    project: Path | None = None  # the folder that it was found in, if the user named no file

    @property
    def name(self) -> str:
        return self.document.name

    @property
    def title(self) -> str:
        """The name, with the framework and release that it was read as."""
        return f"{self.name} ({self.framework} {self.version})" if self.framework else self.name

    @property
    def is_code(self) -> bool:
        """Whether its rates come from following Python."""
        return isinstance(self.document, Script | PastedCode)

    @property
    def tick(self) -> str:
        """What each rate of the schedule lasts for."""
        return "epoch" if self.in_epochs else "update"

    def assuming(self, *assumptions: str) -> "Source":
        return replace(self, assumptions=tuple(dict.fromkeys((*self.assumptions, *assumptions))))

    def summary(self) -> str:
        """The schedule on one line."""
        return self.schedule.summary(" epochs" if self.in_epochs else "")


def setting_value(value: Any) -> Any:
    """A value as `Source.settings` holds it, so that 3, 3.0 and "3" are one setting."""
    with suppress(BadValue):
        number = exact(value)
        return int(number) if number.denominator == 1 else float(number)
    return value
