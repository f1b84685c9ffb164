"""Choose among the schedules of a source that has several."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from lrsched_cli.core.difference import differences
from lrsched_cli.errors import ErrorWithList, LrschedError
from lrsched_cli.sources.source import NotTaken, Source
from lrsched_cli.spelling import option, option_name

_MAX_LISTED = 50
_MAX_FOLLOWED = 8  # entries whose code is followed for a list. The rest are read when they are picked


class NoTraining(ErrorWithList):
    """A script or a command that starts no training."""

    def __init__(self, message: str, items: Iterable[str] = (), *, is_expected: bool = False) -> None:
        super().__init__(message, items)
        self.is_expected = is_expected  # it is not worth a word where something else trains


class Candidate(NamedTuple):
    """A stage, an optimizer or a script."""

    name: str
    place: str
    outcome: Source | LrschedError | None  # None if it has not been read
    number: str = ""  # what picks it, if not its place in the list: "2:1" is the first schedule of the second script

    def summary(self) -> str:
        if self.outcome is None:
            return "not read until it is picked"
        return self.outcome.summary() if isinstance(self.outcome, Source) else str(self.outcome)


class Entry(NamedTuple):
    """A script of a folder, or a command of a launch script. It may itself have several schedules."""

    name: str
    place: str
    read: Callable[[str | None], Source]  # given the pick among its own schedules
    is_slow: bool = True  # reading it means following code


class SeveralSchedules(ErrorWithList):
    """The source has several schedules, and the user has picked none of them."""

    def __init__(self, found: str, candidates: Sequence[Candidate], *, is_bad_pick: bool = False) -> None:
        self.found, self.is_bad_pick = found, is_bad_pick
        self.candidates = [each._replace(number=each.number or str(n)) for n, each in enumerate(candidates, 1)]
        lines = [f"{each.number}  {title_of(each)}: {each.summary()}" for each in self.candidates[:_MAX_LISTED]]
        lines += [f"and {len(candidates) - _MAX_LISTED:,} more"] if len(candidates) > _MAX_LISTED else []
        super().__init__(f"{found}. Pass {option('pick')} with a number or a name:", lines)


def title_of(candidate: Candidate) -> str:
    return candidate.name if candidate.place in ("", candidate.name) else f"{candidate.name} ({candidate.place})"


def picked(name: str, candidates: Sequence[Candidate], pick: str | None) -> Source:
    """The one that is picked. Where all have the same outcome, there is nothing to pick."""
    chosen = [each for n, each in enumerate(candidates, 1) if pick in (None, str(n), each.name)]
    if not chosen:
        raise _bad_pick(name, pick, candidates)
    return _common(name, chosen, candidates)


def picked_entry(name: str, entries: Sequence[Entry], pick: str | None) -> Source:
    """As `picked`, reading no more than it must. After a colon, the pick goes on to the entry's own schedules."""
    if pick is None:
        return _unpicked(name, entries, list(_candidates(entries, range(len(entries)))))
    chosen, inner = _matching(entries, pick)
    if len(entries) == 1:
        # A bare 1 means the first of the entry's own schedules.
        names_the_entry = bool(chosen) and pick != "1"
        return entries[0].read(inner if names_the_entry else pick)
    if not chosen:
        raise _bad_pick(name, pick, list(_candidates(entries, range(len(entries)))))
    if len(chosen) == 1 and inner:
        return entries[chosen[0]].read(inner)
    return _unpicked(name, entries, list(_candidates(entries, chosen)))


def _matching(entries: Sequence[Entry], pick: str) -> tuple[list[int], str | None]:
    """The entries that a pick means, and what is left of it. A file may be named without its folder or suffix."""
    outer, _, inner = pick.partition(":")
    for wanted, rest in ((pick, None), (outer, inner or None)):
        exact = [n for n, each in enumerate(entries) if wanted in (str(n + 1), each.name, each.place)]
        files = [each.name.rpartition("/")[2] for each in entries]
        if chosen := exact or [n for n, file in enumerate(files) if wanted in (file, file.rpartition(".")[0])]:
            return chosen, rest
    return [], None


def _candidates(entries: Sequence[Entry], chosen: Sequence[int]) -> Iterator[Candidate]:
    followed = 0
    for index in chosen:
        entry, number = entries[index], str(index + 1)
        followed += entry.is_slow
        try:
            outcome = None if entry.is_slow and followed > _MAX_FOLLOWED else entry.read(None)
        except SeveralSchedules as several:
            if len(entries) == 1:
                raise
            for each in several.candidates:
                yield Candidate(f"{entry.name}:{each.name}", each.place, each.outcome, f"{number}:{each.number}")
        except LrschedError as error:
            yield Candidate(entry.name, entry.place, error, number)
        else:
            yield Candidate(entry.name, entry.place, outcome, number)


def _unpicked(name: str, entries: Sequence[Entry], candidates: Sequence[Candidate]) -> Source:
    if not all(isinstance(each.outcome, NotTaken | NoTraining) for each in candidates):
        # A value for one script says that the others are not meant.
        candidates = [each for each in candidates if not isinstance(each.outcome, NotTaken)]
    idle = [each for each in candidates if isinstance(each.outcome, NoTraining)]
    trainings = [each for each in candidates if not isinstance(each.outcome, NoTraining)]
    notable = [each for each in idle if isinstance(each.outcome, NoTraining) and not each.outcome.is_expected]
    idle = notable if trainings else notable or idle[-1:]
    if not trainings and len(idle) > 1:
        raise NoTraining(f"{name}: found no training.", map(Candidate.summary, idle))
    source = _common(name, trainings or idle, trainings)
    passed_over = [f"{title_of(each)} trains nothing" for each in idle]
    return source.assuming(*passed_over)


def _common(name: str, chosen: Sequence[Candidate], listed: Sequence[Candidate]) -> Source:
    first = chosen[0].outcome
    if first is None or not all(_are_alike(first, each.outcome) for each in chosen[1:]):
        raise SeveralSchedules(f"{name} has {len(listed)} schedules", listed)
    if isinstance(first, LrschedError):
        raise first
    return first


def _bad_pick(name: str, pick: str | None, candidates: Sequence[Candidate]) -> SeveralSchedules:
    found = f"{option_name('pick')} is {pick!r}, and {name} has no such schedule"
    return SeveralSchedules(found, candidates, is_bad_pick=True)


def _are_alike(a: Source | LrschedError, b: Source | LrschedError | None) -> bool:
    if isinstance(a, Source) and isinstance(b, Source):
        has_framework = bool(a.framework or b.framework)
        is_same = a.schedule == b.schedule or (has_framework and not differences(a.schedule, b.schedule))
        return is_same and (a.in_epochs, len(a.findings)) == (b.in_epochs, len(b.findings))
    return isinstance(a, LrschedError) and isinstance(b, LrschedError) and str(a) == str(b)
