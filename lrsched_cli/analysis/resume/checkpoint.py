"""Whether a resume from a checkpoint continues the schedule, in every optimizer and parameter group."""

import math

from lrsched_cli.analysis.groups import GroupVerdict
from lrsched_cli.analysis.resume.judge import Judge, Judged
from lrsched_cli.analysis.resume.progress import Progress
from lrsched_cli.analysis.resume.result import Resume
from lrsched_cli.analysis.resume.saved_groups import Group, saved_groups
from lrsched_cli.core.difference import differences, first_difference
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.batch_drift import BatchDrift
from lrsched_cli.diagnosis.causes.plan_edits import mismatch_of
from lrsched_cli.diagnosis.causes.stepping import NeverStepped, is_flat
from lrsched_cli.diagnosis.engine import HEALTHY, Verdict
from lrsched_cli.diagnosis.observations import StatedEdit
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.variants import ways_to_move_the_peak
from lrsched_cli.errors import NoVerdict
from lrsched_cli.evidence.records import Checkpoint
from lrsched_cli.spelling import option


def check_checkpoint(
    schedule: Schedule,
    saved: Checkpoint,
    step: int | None = None,
    *,
    rate_from_step: bool = False,
    edit: StatedEdit | None = None,
) -> Resume:
    """`edit` leads from the plan that the checkpoint carries to `schedule`, if that is another."""
    judge = Judge(saved, Progress(schedule, saved, step), needs_no_state=rate_from_step or is_flat(schedule))
    groups = saved_groups(saved)
    lead = min(groups, key=lambda group: _distance(judge, schedule, group))
    on_lead = judge.against(schedule, lead)
    judged = [(lead, _with_edit(judge, schedule, edit, on_lead, lead) if edit else on_lead)]
    judged += [(group, _beside_lead(judge, schedule, group, lead)) for group in groups if group is not lead]
    group, decisive = next((pair for pair in judged if pair[1].verdict and not pair[1].verdict.ok), judged[0])
    done, counted_by = judge.progress.counted(group.optimizer)
    notes = [*saved.notes, *(note for _, each in judged for note in each.notes)]
    if step is None and saved.step not in (None, done):
        notes.append(
            f"{saved.step_key} is {saved.step:,}, and the optimizer's count was trusted. {option('step')} overrides it."
        )
    return Resume(
        updates_done=done,
        expected_lr=schedule.lr(done),
        found_lr=group.rates[0] if group.rates else None,
        verdict=decisive.verdict,
        notes=tuple(dict.fromkeys(notes)),
        checkpoint=saved,
        optimizer=group.optimizer,
        groups=tuple(GroupVerdict(each.name, found.verdict, found.ratio) for each, found in judged),
        counted_by=counted_by,
    )


def _distance(judge: Judge, schedule: Schedule, group: Group) -> tuple[bool, bool, float]:
    """How unlikely a group is to be the one that the plan describes. The others may be at ratios to it."""
    done = judge.done(group)
    is_right = bool(group.rates) and judge.is_right(schedule, done, group.rates[0])
    ratio = group.base / schedule.peak if group.base and group.base > 0 else 1
    return not is_right, group.base == 0, round(abs(math.log(ratio)), 6)


def _beside_lead(judge: Judge, schedule: Schedule, group: Group, lead: Group) -> Judged:
    """A group is healthy at the ratio that its base rate has to the lead's."""
    never_had_scheduler = group.optimizer.scheduler is None and group.base is None
    if never_had_scheduler and lead.optimizer.scheduler and not judge.needs_no_state:
        raise NoVerdict(
            f"{judge.saved.name}: {group.optimizer.name} never had a scheduler, which may be meant. "
            f"If so, check the other alone, with {option('optimizer', lead.optimizer.name)}."
        )
    if group.base == 0 and not any(group.rates):
        return Judged(HEALTHY, ratio=0.0)  # frozen on purpose
    if not (group.base and lead.base and group.base / lead.base > 0):
        return _without_base(judge, schedule, group, lead)
    ratio = group.base / lead.base
    plans = [change(schedule, schedule.peak * ratio) for change in ways_to_move_the_peak(schedule)]
    options = [judge.against(plan, group) for plan in plans]
    best = min(options, key=lambda each: each.verdict.rank if each.verdict else Rank.UNEXPLAINED)
    return best._replace(ratio=float(f"{ratio:.12g}"))


def _without_base(judge: Judge, schedule: Schedule, group: Group, lead: Group) -> Judged:
    """Any rate but 0 may be at a fixed ratio to the plan."""
    if group.rates == lead.rates:
        return judge.against(schedule, group)
    if any(lead.rates) and group.rates and not any(group.rates):
        done = judge.done(group)
        return Judged(Verdict(NeverStepped(), first_bad_update=done, rank=Rank.NEVER_STEPPED), ratio=None)
    by_counter = judge.against(schedule, group._replace(rates=())) if _has_counter(group) else None
    if by_counter and by_counter.verdict and not by_counter.verdict.ok:
        return by_counter._replace(ratio=None)
    return Judged(None, ["Groups with another rate and no saved base rate were not checked."], None)


def _with_edit(judge: Judge, schedule: Schedule, edit: StatedEdit, judged: Judged, group: Group) -> Judged:
    """The checkpoint says which plan it was saved under, so there is no need to solve for what differs."""
    old, new, scheduler = edit.old, schedule, group.optimizer.scheduler
    done, changes = judge.done(group), differences(old, new)
    followed_old = judge.against(old, group).verdict
    if not changes or not (judged.verdict and followed_old and followed_old.ok):
        return judged
    is_own = scheduler is not None and scheduler.own_state is not None
    notes = []
    if is_own:
        notes.append("Loading this state under the new plan takes allow_change=True, in attach or Scheduler.")
    elif scheduler and scheduler.base_rates and old.peak != new.peak:
        notes.append("Loading this state brings back the old peak, so the new one takes effect only if set afterwards.")
    if not judged.verdict.ok or (is_own and first_difference(old, new, 0, done) is not None):
        cause = mismatch_of(edit, done, new)
        return Judged(Verdict(cause, first_bad_update=done, rank=Rank.EDIT_IN_THE_CONFIGS), notes)
    factor = old.batches.consumed(done) / (new.batches.consumed(done) or 1)
    if done and factor != 1 and old.batches.first.global_batch and new.batches.first.global_batch:
        drift = BatchDrift(factor=float(factor), at_update=0)
        return Judged(Verdict(drift, first_bad_update=0, rank=Rank.EDIT_IN_THE_CONFIGS), notes)
    return Judged(
        HEALTHY, [f"It was saved under another plan, but its rate is the same: {'; '.join(changes)}.", *notes]
    )


def _has_counter(group: Group) -> bool:
    return group.optimizer.scheduler is not None and group.optimizer.scheduler.counter is not None
