"""Did a run get the rates that it was meant to, and if not, why?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lrsched_cli.analysis.case import Evidence, slack
from lrsched_cli.analysis.diagnosis import Verdict, diagnose, not_ruled_out
from lrsched_cli.analysis.drift import find_drift, usable_counter
from lrsched_cli.analysis.step_conventions import (
    Convention,
    Logged,
    conventions,
    epoch_obstacle,
    rows_of,
    skips_at,
    without_last_row,
)
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Ints
from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.records import Log, Series


@dataclass(frozen=True)
class Audit:
    verdict: Verdict
    log: Log
    series: Series
    convention: Convention
    evidence: Evidence
    not_checked: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def audit(schedule: Schedule, log: Log, logged: Logged | None = None) -> Audit:
    if log.unit == "epochs":
        return _audit_epochs(schedule, log)
    log = _by_update(schedule, log)
    found = _healthy(schedule, log, logged) or _faulty(schedule, log, logged)
    if not found.verdict.ok and (shorter := without_last_row(log)):
        retried = _healthy(schedule, shorter, logged) or _faulty(schedule, shorter, logged)
        found = min(found, retried, key=lambda reading: reading.verdict.cost)
    _refuse_if_meaningless(schedule, found)
    verdict = found.verdict
    not_checked = not_ruled_out(schedule, found.evidence) if verdict.ok else []
    notes = [*found.log.notes, *_logging_note(schedule, found, logged), *_cautions(schedule, found)]
    others = [convention for convention in conventions(log, logged) if convention != found.convention]
    if verdict.ok and others and "off_by_one" not in not_checked:
        direction = "early" if others[0].offset < found.convention.offset else "late"
        notes.append(f"Not checked: if {others[0]}, these numbers are a run one update {direction}.")
    if log.counting == "plain" and found.convention.offset - (found.convention.holds == "next"):
        verdict = replace(verdict, facts={**verdict.facts, "step_base": 1})
    return _with_drift(schedule, replace(found, verdict=verdict, not_checked=tuple(not_checked), notes=tuple(notes)))


def _refuse_if_meaningless(schedule: Schedule, found: Audit) -> None:
    verdict, evidence, stage = found.verdict, found.evidence, schedule.batches.first
    if verdict.ok and not evidence.rates.any() and schedule.lr(evidence.updates).any():
        raise LrschedError(f"{found.log.name}: every rate is rounded to 0, so nothing can be checked. Log more digits.")
    # A curve that is slower by just the batch's factor, in a log that outlasts the run, is a step in another unit.
    slower = {"stretched": "factor", "per_epoch": "updates_per_epoch"}.get(verdict.cause, "")
    unit = {stage.examples: "examples", stage.accumulation: "microbatches"}.get(verdict.facts.get(slower, 0))
    if unit and evidence.updates[-1] > 1.1 * schedule.total and found.log.counting == "plain":
        raise LrschedError(
            f"{found.log.name}: {found.log.step_key} runs past the total, to {evidence.updates[-1]:,}, and seems to "
            f"count {unit}. Pass --step-key with a count of updates."
        )


def _with_drift(schedule: Schedule, found: Audit) -> Audit:
    verdict, counter = found.verdict, usable_counter(found.log.counters)
    drift = find_drift(schedule.batches, *counter) if counter else None
    if drift is None:
        return replace(found, not_checked=(*found.not_checked, "batch_drift")) if verdict.ok and not counter else found
    # On an examples clock, another batch is itself the reason for other rates.
    if verdict.cause not in ("ok", "unexplained") and schedule.segments[-1].unit != "examples":
        note = f"The batch also changes, by {drift['factor']:g} times from update {drift['at_update']:,}."
        return replace(found, notes=(*found.notes, note))
    notes = [] if verdict.ok else [f"The rates also leave the schedule, from update {verdict.first_bad_update:,}."]
    drifted = Verdict("batch_drift", drift, first_bad_update=drift["at_update"])
    return replace(found, verdict=drifted, notes=(*found.notes, *notes))


def _reading(schedule: Schedule, log: Log, series: Series, convention: Convention) -> Audit:
    rows = rows_of(series, convention)
    if not len(rows.steps):
        raise LrschedError(f"{log.name}: holds no rate of any update yet. Try again when the run has logged one.")
    tolerance = rows.precision + slack(schedule.peak, float32=series.float32 or schedule.float32)
    skipped = skips_at(log, rows.steps - convention.offset)
    evidence = Evidence(
        rows.steps, rows.rates, tolerance, convention.holds, log.total, None, _epoch_lengths(log), skipped
    )
    return Audit(Verdict("ok"), log, series, convention, evidence)


def _epoch_lengths(log: Log) -> Ints | None:
    """The updates per epoch that the log's last epoch number allows."""
    epochs = log.counters.get("epochs")
    if epochs is None or epochs.values[-1] < 1:
        return None
    step, epoch = int(epochs.steps[-1]), float(epochs.values[-1])
    return np.arange(max(2, int(step / (epoch + 1))), min(int(step / max(epoch - 1, 0.5)), 10**6) + 2)


def _healthy(schedule: Schedule, log: Log, logged: Logged | None) -> Audit | None:
    """One parameter group that follows the schedule is enough: the others have rates of their own."""
    readings = (_reading(schedule, log, series, each) for series in log.groups for each in conventions(log, logged))
    return next((reading for reading in readings if reading.evidence.follows(schedule)), None)


def _faulty(schedule: Schedule, log: Log, logged: Logged | None) -> Audit:
    highest = max(log.groups, key=lambda series: series.rates.max())
    groups = [log.groups[0], *([highest] if highest is not log.groups[0] else [])]
    readings = [_reading(schedule, log, series, each) for series in groups for each in conventions(log, logged)]
    judged = [replace(reading, verdict=diagnose(schedule, reading.evidence)) for reading in readings]
    return min(judged, key=_assumptions)


def _assumptions(reading: Audit) -> tuple[float, int, int]:
    """Between conventions, the simpler fault wins, then the one with fewer skips, then the one that begins later."""
    verdict = reading.verdict
    return verdict.cost, verdict.facts.get("skipped", 0), -(verdict.first_bad_update or 0) // 4


def _cautions(schedule: Schedule, found: Audit) -> Iterator[str]:
    last, own = int(found.evidence.updates[-1]), found.series
    if last > schedule.total:
        yield f"The log runs to update {last:,}, past the total of {schedule.total:,}."
    for other in found.log.groups:
        if other is not own and np.array_equal(other.steps, own.steps) and own.rates.any():
            ratio = other.rates.max() / np.abs(own.rates).max()
            if (np.abs(other.rates - ratio * own.rates) > 0.05 * other.rates.max() + 2 * other.precision).any():
                yield f"Not checked: {other.name} follows another curve than {own.name}. Audit it with --lr-key."


def _logging_note(schedule: Schedule, found: Audit, logged: Logged | None) -> list[str]:
    if found.verdict.ok or found.log.counting != "plain":
        return []
    other: Logged = "next" if logged != "next" else "applied"
    if not _healthy(schedule, found.log, other):
        return []
    when = "after" if other == "next" else "before"
    return [f"If the loop logs the rate {when} scheduler.step(), the run is healthy: say so with --logged {other}."]


def _by_update(schedule: Schedule, log: Log) -> Log:
    """DeepSpeed indexes its TensorBoard scalars by samples."""
    if log.unit != "examples":
        return log
    if schedule.batches.first.global_batch is None:
        raise LrschedError(f"{log.name}: its rates are indexed by samples. Pass --batch-size, -K and --workers.")
    updates = [schedule.batches.updates_at(series.steps.astype(np.float64)) for series in log.groups]
    if any((each % 1).any() for each in updates):
        raise LrschedError(
            f"{log.name}: its sample counts are not whole batches. Check --batch-size, -K and --workers."
        )
    groups = tuple(
        series._replace(steps=each.astype(np.int64)) for series, each in zip(log.groups, updates, strict=True)
    )
    return replace(log, groups=groups, counters={})


def _audit_epochs(schedule: Schedule, log: Log) -> Audit:
    """A row for each epoch can confirm a schedule. It cannot convict one: the row may be a mean, or lag."""
    length = schedule.batches.updates_per_epoch
    series = log.groups[0]
    if length:
        by_update = series._replace(steps=(series.steps - min(int(series.steps[0]), 1)) * length)
        for offset, which in ((0, "first"), (length - 1, "last"), (length, "next")):
            reading = _reading(schedule, log, by_update, Convention(offset, "applied", f"each epoch's {which} rate"))
            if reading.evidence.follows(schedule):
                return replace(reading, not_checked=(*not_ruled_out(schedule, reading.evidence), "batch_drift"))
    raise LrschedError(epoch_obstacle(log) + ("" if length else " --dataset-size lets audit place the rows."))
