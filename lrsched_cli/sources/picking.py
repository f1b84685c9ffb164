"""Choose among the schedules of a source that has several."""

from collections.abc import Sequence
from typing import NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.source import Source
from lrsched_cli.spelling import option, option_name


class Candidate(NamedTuple):
    """A stage, an optimizer or a script."""

    name: str
    place: str
    outcome: Source | LrschedError

    def summary(self) -> str:
        return self.outcome.schedule.summary() if isinstance(self.outcome, Source) else str(self.outcome)


class SeveralSchedules(LrschedError):
    """The source has several schedules, and the user has picked none of them."""

    def __init__(self, found: str, candidates: Sequence[Candidate]) -> None:
        lines = [f"  {n}  {each.name} ({each.place}): {each.summary()}" for n, each in enumerate(candidates, 1)]
        super().__init__("\n".join([f"{found}. Pass {option('pick')} with a number or a name:", *lines]))
        self.candidates = candidates


def picked(name: str, candidates: Sequence[Candidate], pick: str | None) -> Source:
    """The one that is picked. Where all have the same outcome, there is nothing to pick."""
    chosen = [each for n, each in enumerate(candidates, 1) if pick in (None, str(n), each.name)]
    if not chosen:
        raise SeveralSchedules(f"{option_name('pick')} is {pick!r}, and {name} has no such schedule", candidates)
    first = chosen[0].outcome
    if not all(_are_alike(first, each.outcome) for each in chosen[1:]):
        raise SeveralSchedules(f"{name} has {len(candidates)} schedules", candidates)
    if isinstance(first, LrschedError):
        raise first
    return first


def _are_alike(a: Source | LrschedError, b: Source | LrschedError) -> bool:
    if isinstance(a, Source) and isinstance(b, Source):
        return (a.schedule, a.in_epochs, len(a.findings)) == (b.schedule, b.in_epochs, len(b.findings))
    return isinstance(a, LrschedError) and str(a) == str(b)
