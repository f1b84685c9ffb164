"""Whether a resume from a checkpoint continues the schedule."""

import math
from dataclasses import replace

import numpy as np

from lrsched_cli.analysis.case import Evidence, slack
from lrsched_cli.analysis.diagnosis import Verdict, diagnose
from lrsched_cli.analysis.position_faults import most_skips
from lrsched_cli.analysis.resume.typed_rate import Resume, lone_rate
from lrsched_cli.core.clock import Clock
from lrsched_cli.core.difference import differences, first_difference, shared_landmarks
from lrsched_cli.core.sampling import landmarks
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import rise
from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.records import HAND_SAVED, Checkpoint
from lrsched_cli.training.stored_state import from_state


def check_checkpoint(
    schedule: Schedule, saved: Checkpoint, step: int | None = None, *, rate_from_step: bool = False
) -> Resume:
    done, counted_by = (step, "--step") if step is not None else _updates_done(schedule, saved)
    resume = _judged(schedule, saved, done, rate_from_step)
    doubts = _step_doubts(schedule, saved, resume) if step is None else []
    return replace(resume, counted_by=counted_by, notes=(*saved.notes, *resume.notes, *doubts))


def _step_doubts(schedule: Schedule, saved: Checkpoint, resume: Resume) -> list[str]:
    """A hand-written loop may save the index of its last update, or count microbatches."""
    if saved.kind != HAND_SAVED or saved.step is None:
        return []
    if resume.updates_done != saved.step:
        return [
            f"{saved.step_key} is {saved.step:,}, and the optimizer's count was trusted instead. --step N overrides it."
        ]
    if saved.optimizer_step is None and saved.counter and saved.step in _other_counts(schedule, saved.counter):
        return [f"If {saved.step_key} counts from 0, or counts microbatches, say so with --step {saved.counter}."]
    return []


def _other_counts(schedule: Schedule, updates: int) -> set[int]:
    microbatches = updates * (schedule.batches.first.accumulation or 1)
    return {updates - 1, microbatches - 1, microbatches} - {updates}


def _judged(schedule: Schedule, saved: Checkpoint, done: int, rate_from_step: bool) -> Resume:
    group = next((i for i, base in enumerate(saved.base_rates) if math.isclose(base, schedule.peak, rel_tol=1e-6)), 0)
    rates = [rates[min(group, len(rates) - 1)] for rates in (saved.optimizer_rates, saved.scheduler_rates) if rates]
    if not all(map(math.isfinite, rates)):
        raise LrschedError(f"{saved.name}: the saved rate is not a finite number. The checkpoint may be damaged.")
    resume = Resume(done, schedule.lr(done), next(iter(rates), None), checkpoint=saved)
    if saved.own_state is not None:
        return _check_own_state(schedule, resume, saved)
    if rate_from_step:
        return _check_stateless(schedule, resume, saved)
    if not saved.has_scheduler:
        return replace(resume, verdict=Verdict("no_scheduler_state", first_bad_update=done))
    if saved.counter is None and not rates:
        raise LrschedError(
            f"{saved.name}: its scheduler state has no counter that lrsched knows, and it saves no rate."
        )
    verdicts = [_rate_verdict(schedule, saved, done, rate) for rate in dict.fromkeys(rates)]
    by_rate = next((verdict for verdict in verdicts if not verdict.ok), Verdict("ok"))
    notes = [] if rates else ["The checkpoint saves no rate, so only its counter was checked."]
    if saved.counter is None:
        notes.append("The scheduler's state has no counter that lrsched knows, so only the rate was checked.")
    if saved.counter is None or saved.counter == done:
        if by_rate.ok and saved.total not in (None, schedule.total) and schedule.last_span:
            notes.append(f"The run was saved with a total of {saved.total:,}; so far its rates are the same.")
        if not by_rate.ok and by_rate.cause != "unexplained" and by_rate.cost > 2:
            notes.append("One saved rate cannot prove which value differs. Audit the run's log to be sure.")
        return replace(resume, verdict=by_rate, notes=tuple(notes))
    if rates and by_rate.ok and (excuse := _harmless_counter(schedule, saved, saved.counter, done)):
        return replace(resume, verdict=by_rate, notes=(*notes, excuse))
    by_counter = _counter_verdict(schedule, saved, saved.counter, done)
    # A wrong counter explains a wrong rate only if the rate is the curve's at that counter.
    if rates and by_rate.cost < 2.6 and not by_rate.ok and not _lone_agrees(schedule, saved.counter, rates[-1]):
        notes.append(f"The saved rate is not lr({saved.counter:,}) either, so the curve differs too: {by_rate.cause}.")
    return replace(resume, verdict=by_counter, notes=tuple(notes))


def _updates_done(schedule: Schedule, saved: Checkpoint) -> tuple[int, str]:
    step, own = saved.step, saved.optimizer_step
    if own and saved.kind == HAND_SAVED and step in _other_counts(schedule, own):
        step = None
    for count, source in ((step, saved.step_key), (own, "the optimizer's count")):
        if count is not None:
            return count, source
    if saved.own_state is not None and saved.counter is not None:
        return saved.counter, "the Scheduler's count"
    raise LrschedError(f"{saved.name}: does not say how many updates are done. Pass --step N.")


def _saved_rate(schedule: Schedule, update: int, rate: float) -> Evidence:
    return lone_rate(schedule, update, rate, abs(rate) * (2.0**-23 if float(np.float32(rate)) == rate else 1e-12))


def _lone_agrees(schedule: Schedule, update: int, rate: float) -> bool:
    return _saved_rate(schedule, update, rate).follows(schedule)


def _rate_verdict(schedule: Schedule, saved: Checkpoint, done: int, rate: float) -> Verdict:
    evidence = replace(_saved_rate(schedule, done, rate), total=saved.total, peak=next(iter(saved.base_rates), None))
    return diagnose(schedule, evidence, ["fixed", "value"])


def _counter_verdict(schedule: Schedule, saved: Checkpoint, counter: int, done: int) -> Verdict:
    """On a curve whose rate is its position, the hypotheses about rates judge a counter."""
    far = 2.0**62
    line = Schedule((rise(far, 0.0, far),), 2 * max(counter, done), far, clock=Clock(schedule.batches))
    skipped = saved.skipped
    if skipped is None and saved.optimizer_step is not None and 0 <= done - saved.optimizer_step <= most_skips(done):
        skipped = done - saved.optimizer_step
    lengths = None
    if _is_epoch(saved, counter):
        lengths = np.array([max(2, done // counter) if counter else done + 1])
    evidence = Evidence(
        np.array([done]),
        np.array([float(counter)]),
        np.array([0.25]),
        updates_per_epoch=lengths,
        skipped=None if skipped is None else np.array([skipped]),
    )
    verdict = diagnose(line, evidence, ["fixed", "position"])
    causes = [verdict.cause, *verdict.also_fits]
    # A counter that is still 0 never stepped, and one that equals the epoch counts epochs, however small it is.
    preferred = "never_stepped" if not counter else "per_epoch" if lengths is not None else ""
    cause = preferred if verdict.cause in ("restarted", "per_epoch") and preferred in causes else verdict.cause
    # One counter only brackets the length of an epoch.
    facts = verdict.facts if cause == verdict.cause != "per_epoch" else {}
    return replace(verdict, cause=cause, facts=facts, also_fits=tuple(other for other in causes if other != cause))


def _is_epoch(saved: Checkpoint, counter: int) -> bool:
    """Whether the counter is the saved epoch, read before or after that epoch's step."""
    return saved.epoch is not None and counter - saved.epoch in (0, 1)


def _harmless_counter(schedule: Schedule, saved: Checkpoint, counter: int, done: int) -> str | None:
    """Why a counter that is not the update count does no harm, given that the saved rate is right."""
    ahead = landmarks(schedule, min(done, schedule.total))
    if np.array_equal(schedule.lr(ahead), schedule.lr(np.maximum(ahead + counter - done, 0))):
        return f"The scheduler's counter is {counter:,}, which changes no rate from here on."
    is_multiple = counter > done > 0 and not counter % done
    counts_epochs = counter and (_is_epoch(saved, counter) or (counter < done and not done % counter))
    if not _lone_agrees(schedule, counter, schedule.lr(done)) and (is_multiple or counts_epochs):
        return f"The scheduler's counter is {counter:,} and its rate is right, so its lengths were scaled to match."
    if is_multiple and counter == done * (schedule.batches.stage_at(done).workers or 1):
        return (
            f"Not checked: the scheduler steps {counter // done} times for each update, which is right only if its "
            "warmup and total were multiplied to match. The curve is too flat here to tell."
        )
    return None


def _check_stateless(schedule: Schedule, resume: Resume, saved: Checkpoint) -> Resume:
    """The loop overwrites the saved rate, which is that of the last update or of the next."""
    done, rate = resume.updates_done, resume.found_lr
    if rate is None:
        return replace(
            resume, verdict=Verdict("ok"), notes=("The checkpoint saves no rate, so only its step was read.",)
        )
    is_last = _lone_agrees(schedule, max(0, done - 1), rate)
    return replace(resume, verdict=Verdict("ok") if is_last else _rate_verdict(schedule, saved, done, rate))


def _check_own_state(schedule: Schedule, resume: Resume, saved: Checkpoint) -> Resume:
    theirs, counter = own_schedule(saved)
    done, changes = resume.updates_done, differences(theirs, schedule)
    resume = replace(resume, found_lr=theirs.lr(counter))
    if counter != done:
        return replace(resume, verdict=_counter_verdict(schedule, saved, counter, done))
    if not changes:
        return replace(resume, verdict=Verdict("ok"))
    notes = (f"The state was saved under another schedule: {'; '.join(changes)}. Loading it takes allow_change=True.",)
    if first_difference(theirs, schedule, 0, done) is not None:
        updates = shared_landmarks(theirs, schedule)
        evidence = Evidence(
            updates, theirs.lr(updates), np.full(len(updates), slack(schedule.peak)), total=theirs.total
        )
        return replace(resume, verdict=diagnose(schedule, evidence), notes=notes)
    factor = theirs.batches.consumed(done) / (schedule.batches.consumed(done) or 1)
    if done and factor != 1 and theirs.batches.first.global_batch and schedule.batches.first.global_batch:
        return replace(resume, verdict=Verdict("batch_drift", {"factor": float(factor), "at_update": 0}), notes=notes)
    return replace(resume, verdict=Verdict("ok"), notes=notes)


def own_schedule(saved: Checkpoint) -> tuple[Schedule, int]:
    """The schedule and the count in a state of lrsched's own Scheduler."""
    try:
        return from_state(saved.own_state or {})[:2]
    except LrschedError as error:
        raise LrschedError(f"{saved.name}: {error}") from None
