"""What the causes with another peak, floor or length share: each may hold from the start, or come with a resume."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lrsched_cli.core.numbers import rate
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.cause import Cause, Explanation
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Search
from lrsched_cli.diagnosis.variants import past_the_end
from lrsched_cli.formats.values import brief
from lrsched_cli.spelling import spelled

_MOST_ROUNDS = 4
_BATCH_KEYS = ("batch_size", "accumulation", "workers")


@dataclass(frozen=True)
class Edit:
    """A plan that was changed at a resume."""

    old: Schedule
    new: Schedule
    at: int
    changed_keys: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)  # as the user's files have them
    old_arguments: Sequence[str] = ()

    @property
    def changes(self) -> Mapping[str, tuple[Any, Any]]:
        """In the user's own keys if they are known, and otherwise in the spec's."""
        keys = ("total", "warmup", "peak", "floor", "decay")
        pairs = {key: (getattr(self.old, key), getattr(self.new, key)) for key in keys}
        return self.changed_keys or {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}

    def facts(self) -> dict[str, Any]:
        before, after = self.old.lr(self.at), self.new.lr(self.at)
        changed = {key: list(pair) for key, pair in self.changes.items()}
        return {"changed_keys": changed, "lr_before": before, "lr_after": after, "jump": after - before}

    def message(self) -> str:
        changes = ", ".join(f"{key} from {_shown(old)} to {_shown(new)}" for key, (old, new) in self.changes.items())
        before, after = (rate(schedule.lr(self.at), 4) for schedule in (self.old, self.new))
        jump = f"The rate jumps from {before} to {after}." if before != after else "The rate does not jump there."
        return f"The plan changes on a resume at update {self.at:,}: {changes or 'its curve is another'}. {jump}"

    def fix(self) -> str:
        old, new = (schedule.batches.stage_at(self.at) for schedule in (self.old, self.new))
        pairs = {key: (getattr(old, key), getattr(new, key)) for key in _BATCH_KEYS}
        targets = {key: now for key, (was, now) in pairs.items() if was and now and was != now}
        if not targets and self.old.total != self.new.total and self.new.total > self.at:
            targets = {"total": self.new.total}
        if not targets:
            return "Resume with the plan that the run started with."
        words = [*(self.old_arguments or ["OLD_CONFIG"]), "--at", str(self.at)]
        words += [word for key, value in targets.items() for word in ("--to", f"{key}={value}")]
        words += ["-o", "replanned.yaml"]
        keywords = ", ".join(f"{key}={value}" for key, value in targets.items())
        how = spelled(
            command=f"lrsched rescale {shlex.join(words)}", python=f"lrsched_cli.rescale(old, at={self.at}, {keywords})"
        )
        return (
            f"Resume with the old plan, or get one that goes on without a jump from `{how}`. "
            "lrsched_cli.Scheduler(optimizer, plan, allow_change=True) continues from the saved scheduler's state."
        )


def _shown(value: Any) -> str:
    if value is None:
        return "unset"
    return rate(value, 6) if isinstance(value, float) else brief(value)


@dataclass(frozen=True, kw_only=True)
class Mismatch(Cause):
    """The scheduler is at the right place on a curve with another value. The facts are those of that other curve."""

    edit: Edit | None = None
    # In a plan of phases: the one that differs, counted from 1, and what else would give the same rates.
    phase: int | None = None
    phase_name: str | None = None
    also_fits: list[str] | None = None

    @classmethod
    def variants(cls, search: Search) -> Iterator[tuple["Mismatch", Rank, Schedule]]:
        """Changed schedules that may give the observed rates."""
        yield from ()

    def remedy(self) -> str:
        """The fix, if the value was wrong from the start."""
        raise NotImplementedError

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        for found, other in cls._fitting(search):
            if isinstance(found.cause, Mismatch) and (at := found.cause.at_update):
                found = found._replace(cause=replace(found.cause, edit=Edit(search.schedule, other, at)))
            yield found
        yield from cls._until_a_resume(search)

    @classmethod
    def _fitting(cls, search: Search) -> Iterator[tuple[Explanation, Schedule]]:
        # A value is solved on a sample of the rows. If it then fails on another, that row narrows it down.
        for _ in range(_MOST_ROUNDS):
            fitting = [
                (found, other)
                for cause, rank, other in cls.variants(search)
                for curve in past_the_end(other)
                for found in search.check(cause, rank, curve.lr)
            ]
            if fitting or not search.widen_sample():
                yield from fitting
                return

    @classmethod
    def _until_a_resume(cls, search: Search) -> Iterator[Explanation]:
        """The intended plan is the new one: the run began on another, and has followed this one since some update."""
        rows_before = search.size - int(search.is_good[::-1].argmin())
        if search.size - rows_before < 2 or rows_before < 2:
            return
        before = Search(search.schedule, search.observed.first(rows_before), search.solving)
        for found, other in cls._fitting(before):
            if isinstance(found.cause, Mismatch) and not found.cause.at_update:
                at = int(search.updates[rows_before])
                cause = replace(found.cause, at_update=at, edit=Edit(other, search.schedule, at))
                yield Explanation(cause, found.rank.from_mid_run, found.rank)

    def in_phase(self, schedule: Schedule, index: int) -> "Mismatch":
        return replace(self, phase=index + 1, phase_name=schedule.segment_names[index])

    def described(self) -> str:
        """The symptom, with its phase."""
        symptom = self.symptom()
        return f"Phase {self.phase} ({self.phase_name}): {symptom[0].lower()}{symptom[1:]}" if self.phase else symptom

    def message(self) -> str:
        if not self.phase:
            return self.edit.message() if self.edit else super().message()
        sentences = [self.edit.message(), self.described()] if self.edit else [self.described()]
        if self.also_fits:
            sentences += ["These rates fit another phase or value as well.", *self.also_fits]
        return " ".join(sentences)

    def fix(self) -> str:
        return self.edit.fix() if self.edit else self.remedy()

    def facts(self) -> dict[str, Any]:
        own = {key: value for key, value in super().facts().items() if key != "edit"}
        return own | self.edit.facts() if self.edit else own
