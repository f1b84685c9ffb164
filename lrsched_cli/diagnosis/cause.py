"""What every cause provides. Its fields are its facts."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis.ranking import Rank

if TYPE_CHECKING:
    from lrsched_cli.diagnosis.search import Search


@dataclass(frozen=True, kw_only=True)
class Cause:
    code: ClassVar[str]
    is_gross: ClassVar[bool] = False  # evidence that fits its `look_alikes` too cannot be called healthy

    at_update: int | None = None  # where it begins, if not at the start

    @classmethod
    def explain(cls, search: "Search") -> Iterator["Explanation"]:
        """Each way in which this cause gives the observed rates."""
        yield from ()

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        """The rates under faults of this kind and of ordinary size, to see whether evidence rules them out."""
        return []

    def symptom(self) -> str:
        """What happened, in a sentence."""
        raise NotImplementedError

    def fix(self) -> str:
        raise NotImplementedError

    def message(self) -> str:
        onset = f" It begins at or shortly before update {self.at_update:,}." if self.at_update else ""
        return self.symptom() + onset

    def facts(self) -> dict[str, Any]:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}


class Explanation(NamedTuple):
    cause: Cause
    rank: Rank
    tie_break: Rank = Rank.HEALTHY  # among those that begin mid-run: the rank that it would have from the start


@dataclass(frozen=True, kw_only=True)
class Healthy(Cause):
    code = "ok"

    def symptom(self) -> str:
        return "The rates follow the schedule."

    def fix(self) -> str:
        return ""


@dataclass(frozen=True, kw_only=True)
class Unexplained(Cause):
    code = "unexplained"

    def symptom(self) -> str:
        return "The rates do not follow the schedule, and no known fault explains them."

    def fix(self) -> str:
        return "Check which scheduler the run builds. `fit` recovers the curve that a log follows."
