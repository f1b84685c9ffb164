"""Every cause is tried on the observations, and the explanation that assumes least wins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.cause import Cause, Explanation, Healthy, Unexplained
from lrsched_cli.diagnosis.causes import SEARCHED
from lrsched_cli.diagnosis.causes.plan_edits import PlanEdited
from lrsched_cli.diagnosis.causes.resuming import Jumped, Restarted
from lrsched_cli.diagnosis.causes.skips import SkippedUpdates
from lrsched_cli.diagnosis.causes.stepping import PerEpoch
from lrsched_cli.diagnosis.causes.values import PeakMismatch
from lrsched_cli.diagnosis.observations import Observations, slack
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Search, Solving

_FINE = 0.01  # of the peak: a coarser log may be flat only in print
_GROSS_FACTORS = (0.8, 1.25)  # a rate this far off is a fault that nobody would let pass


class Attempt(NamedTuple):
    """One hypothesis, and how it fared."""

    cause: str
    facts: dict[str, object]
    fits: bool
    why: str


@dataclass(frozen=True)
class Verdict:
    cause: Cause
    rivals: tuple[Cause, ...] = ()  # other causes that give the same numbers
    first_bad_update: int | None = None
    rank: Rank = Rank.HEALTHY
    attempts: tuple[Attempt, ...] = ()

    @property
    def ok(self) -> bool:
        return isinstance(self.cause, Healthy)

    @property
    def causes(self) -> tuple[Cause, ...]:
        """The cause, and then its rivals."""
        return self.cause, *self.rivals

    def may_be(self, kind: type[Cause]) -> bool:
        return any(isinstance(cause, kind) for cause in self.causes)

    def with_causes(self, causes: Sequence[Cause]) -> "Verdict":
        return replace(self, cause=causes[0], rivals=tuple(causes[1:]))

    def preferring(self, kind: type[Cause]) -> "Verdict":
        """With a rival of this kind in the first place, if there is one."""
        return self.with_causes(sorted(self.causes, key=lambda cause: not isinstance(cause, kind)))


HEALTHY = Verdict(Healthy())


def diagnose(schedule: Schedule, observed: Observations, solving: Solving = Solving.ANYTHING) -> Verdict:
    search = Search(schedule, observed, solving)
    if search.first_bad == search.size:
        return HEALTHY
    found = [*PlanEdited.explain(search), *(each for cause in SEARCHED for each in cause.explain(search))]
    found.append(Explanation(Unexplained(), Rank.UNEXPLAINED))
    found.sort(key=lambda explanation: (explanation.rank, explanation.tie_break))
    best = found[0]
    attempts = _attempts([each for each in found if each.rank != Rank.UNEXPLAINED], search)
    return Verdict(best.cause, _rivals(found, search), search.onset, best.rank, tuple(attempts))


def _rivals(ranked: Sequence[Explanation], search: Search) -> tuple[Cause, ...]:
    """The best of each code that is worth naming beside the winner."""
    by_code = {each.cause.code: each.cause for each in reversed(ranked) if _is_worth_naming(each, ranked[0], search)}
    codes = dict.fromkeys(each.cause.code for each in ranked)
    return tuple(by_code[code] for code in codes if code in by_code)


def _is_worth_naming(rival: Explanation, best: Explanation, search: Search) -> bool:
    if rival.cause.code in (best.cause.code, Unexplained.code) or best.rank < Rank.SKIPS_IN_THE_LOG:
        return False
    is_suggested_throughout = best.rank.is_suggested and not best.cause.at_update
    if isinstance(rival.cause, Jumped):
        # A jump is the general form of every shift, and says nothing beside the same one by name.
        is_plain = search.size == 1 or is_suggested_throughout
        return not is_plain and rival.cause.offset != _shift(best.cause)
    is_surely_flat = search.tolerance.max() < _FINE * search.schedule.peak
    is_far_fetched = Rank.STRETCHED <= rival.rank <= Rank.BOTH_LENGTHS
    if best.rank in (Rank.NEVER_STEPPED, Rank.FLAT) and (is_surely_flat or is_far_fetched):
        # With an absurd enough value, almost any cause gives a flat line.
        return isinstance(rival.cause, PerEpoch | Restarted)
    return not (is_suggested_throughout and rival.rank >= Rank.SOLVED_FROM_MID_RUN)


def _shift(cause: Cause) -> int | None:
    """How far a cause moves the scheduler along its curve, if that is all it does."""
    if isinstance(cause, Restarted) and cause.at_update and not cause.restarted_at:
        return -cause.at_update
    return -cause.skipped if isinstance(cause, SkippedUpdates) else None


def _attempts(found: Sequence[Explanation], search: Search) -> Iterator[Attempt]:
    fitting = {str((each.cause.code, each.cause.facts())): each for each in reversed(found)}
    for place, each in enumerate(reversed(fitting.values())):
        why = f"fits, but assumes more ({each.rank.name.lower().replace('_', ' ')})" if place else "fits, and wins"
        yield Attempt(each.cause.code, each.cause.facts(), True, why)
    rejected = {str((each.cause.code, each.cause.facts())): each for each in search.rejections}
    for key, (cause, why) in rejected.items():
        if key not in fitting:
            yield Attempt(cause.code, cause.facts(), False, why)
    heard = {each.cause.code for each in found} | {each.cause.code for each in search.rejections}
    could_solve = search.may_solve(Solving.POSITION) or search.may_solve(Solving.VALUE)
    why = "no form of it gives these rates" if could_solve else "not tried: so few rates would fit it by chance"
    yield from (Attempt(cause.code, {}, False, why) for cause in SEARCHED if cause.code not in heard)


def not_ruled_out(schedule: Schedule, observed: Observations) -> list[str]:
    """Faults of ordinary size that healthy evidence would fit as well."""

    def fits(cause: type[Cause], rows: slice) -> bool:
        return any(observed.agrees(rates, rows).all() for rates in cause.look_alikes(schedule, observed.updates[rows]))

    return [cause.code for cause in SEARCHED if all(fits(cause, rows) for rows in observed.sample_then_all())]


def gross_faults_that_fit(schedule: Schedule, observed: Observations) -> list[str]:
    """For evidence that fits the plan: gross faults that it fits too, only because it is so coarsely rounded.

    Evidence that equals the plan exactly leaves none, and a fault that has changed no rate yet is none.
    """
    planned, margin = schedule.lr(observed.updates), slack(schedule.peak, float32=True)
    if (np.abs(observed.rates - planned) <= margin).all():
        return []
    probes = {cause.code: cause.look_alikes(schedule, observed.updates) for cause in SEARCHED if cause.is_gross}
    probes[PeakMismatch.code] = [planned * factor for factor in _GROSS_FACTORS]
    return [
        code
        for code, predictions in probes.items()
        if any(observed.agrees(rates).all() and (np.abs(rates - planned) > margin).any() for rates in predictions)
    ]
