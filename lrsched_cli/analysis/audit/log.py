"""The audit of a whole log: the rates of each group, and then what its steps and counters show."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from lrsched_cli.analysis.audit.other_groups import all_groups
from lrsched_cli.analysis.audit.reader import Reader
from lrsched_cli.analysis.audit.result import Audit, Reading
from lrsched_cli.analysis.audit.undecided import refuse_if_undecided, refuse_if_within_epochs
from lrsched_cli.analysis.groups import GroupVerdict
from lrsched_cli.analysis.step_conventions import LoopHabits, conventions
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.batch_drift import BatchDrift, consumption
from lrsched_cli.diagnosis.causes.mismatch import Mismatch
from lrsched_cli.diagnosis.causes.resuming import Restarted
from lrsched_cli.diagnosis.engine import Verdict, not_ruled_out
from lrsched_cli.diagnosis.observations import StatedEdit
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.errors import NoVerdict
from lrsched_cli.evidence.records import Log
from lrsched_cli.spelling import option


def audit(
    schedule: Schedule, log: Log, habits: LoopHabits | None = None, edits: Callable[[], Sequence[StatedEdit]] = tuple
) -> Audit:
    """`edits` gives the changes of plan that the run's files show. It is called only if there is a fault."""
    reader = Reader(schedule, habits or LoopHabits(), cache(edits))
    lead = reader.lead(log)
    refuse_if_undecided(reader, lead)
    judged = all_groups(reader, lead)
    reading = next((each for each, _ in judged if not each.verdict.ok), lead)
    refuse_if_within_epochs(schedule, reading)
    groups = tuple(GroupVerdict(each.series.name, each.verdict, ratio) for each, ratio in judged)
    found = Audit(reading, groups, notes=(*lead.log.notes, *_advice(reader, reading)))
    if reading.verdict.ok:
        allowed = [] if log.unit == "epochs" else conventions(log, reader.habits)
        others = tuple(each for each in allowed if each != lead.convention)
        found = replace(found, not_checked=tuple(not_ruled_out(schedule, lead.observed)), other_conventions=others)
    return _with_drift(schedule, _with_start_over(found))


def _advice(reader: Reader, reading: Reading) -> Iterator[str]:
    log, last, total = reading.log, int(reading.observed.updates[-1]), reader.schedule.total
    if last > total:
        yield f"The log runs to update {last:,}, past the total of {total:,}."
    if reading.verdict.ok or log.conventions or log.unit == "epochs":
        return
    if len(log.groups) > 1 and reader.healthy(log, reader.habits):  # the fault is another group's
        return
    habits = reader.habits
    alternatives = [
        (habits._replace(logged="next"), option("logged", "next"), "logs the rate after scheduler.step()"),
        (habits._replace(logged="applied"), option("logged", "applied"), "logs the rate before scheduler.step()"),
        (habits._replace(step_base=1), option("step_base", 1), "counts its updates from 1"),
    ]
    for other_habits, how, habit in alternatives:
        if reader.healthy(log, other_habits):
            yield f"If the loop {habit}, the run is healthy: pass {how}."
            return


def _with_start_over(found: Audit) -> Audit:
    """Rows that start again from the first step follow the plan, whether the run began anew or lost its place."""
    log = found.reading.log
    if not found.verdict.ok or log.start_over is None or log.start_over.loss_carries_on is False:
        return found
    step = log.start_over.after_step
    if log.start_over.loss_carries_on is None:
        raise NoVerdict(
            f"{log.name}: after step {step:,}, the step and the schedule start over. That is a fault if the run was "
            "resumed, and no loss here tells. If it began anew, delete the earlier rows."
        )
    note = "The step starts over too, while the loss carries on. Restore the step from the checkpoint as well."
    return _overruled(found, Verdict(Restarted(at_update=step), first_bad_update=step, rank=Rank.RESTART), [note])


def _with_drift(schedule: Schedule, found: Audit) -> Audit:
    verdict, consumed = found.verdict, consumption(schedule.batches, found.reading.log.counters)
    if consumed is None:
        return replace(found, not_checked=(*found.not_checked, BatchDrift.code)) if verdict.ok else found
    drift = BatchDrift.find(schedule.batches, consumed)
    is_edit = isinstance(verdict.cause, Mismatch) and verdict.rank == Rank.EDIT_IN_THE_CONFIGS
    if drift is None or is_edit:
        return found
    # On an examples clock, another batch is itself the reason for other rates.
    if not verdict.ok and verdict.rank != Rank.UNEXPLAINED and schedule.segments[-1].unit != "examples":
        note = f"The batch also changes, by {drift.factor:g} times from update {drift.at_update:,}."
        return replace(found, notes=(*found.notes, note))
    notes = [] if verdict.ok else [f"The rates also leave the schedule, from update {verdict.first_bad_update:,}."]
    return _overruled(found, Verdict(drift, first_bad_update=drift.at_update, attempts=verdict.attempts), notes)


def _overruled(found: Audit, verdict: Verdict, notes: Sequence[str]) -> Audit:
    """With a verdict that the whole run gets, whichever group is looked at."""
    groups = tuple(group._replace(verdict=verdict) for group in found.groups)
    return Audit(replace(found.reading, verdict=verdict), groups, notes=(*found.notes, *notes))
