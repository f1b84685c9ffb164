"""A plan that the run's own files show to have been edited at a resume. It is the mismatch of what changed."""

from collections.abc import Iterator
from dataclasses import replace

from lrsched_cli.core.difference import first_difference
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.cause import Cause, Explanation
from lrsched_cli.diagnosis.causes.mismatch import Edit, Mismatch
from lrsched_cli.diagnosis.causes.phases import first_changed_phase
from lrsched_cli.diagnosis.causes.values import (
    DecayMismatch,
    FloorMismatch,
    PeakMismatch,
    TotalMismatch,
    WarmupMismatch,
)
from lrsched_cli.diagnosis.observations import StatedEdit
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Search


class PlanEdited(Cause):
    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        """The rows must follow each of the stated plans in turn, and the intended one must be among those."""
        edits, row = search.observed.edits, 0
        plans = [edit.old for edit in edits[:1]] + [edit.new for edit in edits]
        if not any(first_difference(plan, search.schedule) is None for plan in plans):
            return
        ends = []
        for plan in plans:
            agrees = search.agrees(plan.lr(search.updates[row:]), slice(row, None))
            row += len(agrees) if agrees.all() else int(agrees.argmin())
            ends.append(row)
        if row < search.size:
            return
        for edit, end in zip(edits, ends, strict=False):
            if 0 < end < search.size:
                first_new = int(search.updates[end])
                at = edit.resumed_at if edit.resumed_at and edit.resumed_at <= first_new else first_new
                yield Explanation(mismatch_of(edit, at, search.schedule), Rank.EDIT_IN_THE_CONFIGS)
                return


def mismatch_of(stated: StatedEdit, at: int, intended: Schedule) -> Mismatch:
    """The cause for an edit. Its facts are those of whichever plan is not the intended one."""
    old, new = stated.old, stated.new
    other = old if first_difference(new, intended) is None else new
    cause: Mismatch
    is_whole_plan = old.total != new.total or old.peak != new.peak
    if not is_whole_plan and (in_a_phase := first_changed_phase(intended, other)):
        cause = in_a_phase
    elif old.decay != new.decay:
        cause = DecayMismatch(decay=other.decay)
    elif old.total != new.total:
        cause = TotalMismatch(total_updates=other.total)
    elif old.warmup != new.warmup:
        cause = WarmupMismatch(warmup_updates=other.warmup)
    elif old.peak != new.peak:
        cause = PeakMismatch.at(other.peak, intended)
    elif old.floor != new.floor:
        cause = FloorMismatch(floor=other.floor)
    else:
        cause = DecayMismatch(decay=other.decay)
    return replace(cause, at_update=at, edit=Edit(old, new, at, stated.changed_keys, stated.old_arguments))
