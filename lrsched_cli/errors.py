"""The errors that unusable input raises, and the fault that a run in progress does."""

from collections.abc import Iterable, Mapping
from typing import Any

from lrsched_cli.spelling import spelled


class LrschedError(ValueError):
    """Input that lrsched cannot use. The message says what was found and how to fix it."""


class Unsupported(LrschedError):
    """A framework, schedule type or option whose rates lrsched does not model."""

    def __init__(self, source: str, found: str, otherwise: str = "") -> None:
        how = spelled(
            command="`lrsched init --peak RATE --warmup W --total T` writes one",
            python="load(peak=RATE, warmup=W, total=T) makes one",
        )
        super().__init__(
            f"{source}: {found}, which lrsched does not model. State the schedule as a spec instead: "
            f"{how}. {otherwise}".strip()
        )


class Unowned(Unsupported):
    """A config that no framework owns. Its message has other advice."""

    def __init__(self, message: str) -> None:
        LrschedError.__init__(self, message)


class ErrorWithList(LrschedError):
    """A message whose items each have a line."""

    def __init__(self, message: str, items: Iterable[str] = ()) -> None:
        self.message, self.items = message, [f"  {item}" for item in items]
        super().__init__("\n".join([message, *self.items]))


class MissingFacts(LrschedError):
    """The rates depend on facts that the source does not give. `keys` names the options that supply them."""

    def __init__(self, message: str, keys: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.keys = tuple(keys)


class NothingYet(LrschedError):
    """A log holds no rate that can be used. One that is still being written may come to."""


class NoVerdict(LrschedError):
    """The evidence fits a fault as well as it fits the plan, or its rows cannot be placed."""


class ScheduleFault(RuntimeError):
    """A run in progress applies other rates than its plan's. `cause` and `facts` are those of `audit`."""

    def __init__(self, cause: str, message: str, fix: str, facts: Mapping[str, Any] | None = None) -> None:
        super().__init__(cause, message, fix, facts)  # so that it survives being pickled between processes
        self.cause, self.message, self.fix, self.facts = cause, message, fix, dict(facts or {})

    def __str__(self) -> str:
        return f"{self.cause}: {self.message} Fix: {self.fix}"
