"""Make a run of a log: its loss by update, and its rates from update 0 on."""

from dataclasses import replace

import numpy as np

from lrsched_cli.analysis.forecast.history import History, history_of
from lrsched_cli.analysis.forecast.refusals import Target, another_warmup, refuse_batch_changes, same_warmup
from lrsched_cli.analysis.forecast.runs import Run
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.evidence import names
from lrsched_cli.evidence.ordering import usual_gap
from lrsched_cli.evidence.records import Array, Log
from lrsched_cli.sources.source import Source
from lrsched_cli.spelling import option, spelled

_AT_THE_TOP = 0.99  # of a log's highest rate
_SAME_RATE = 0.02  # of the peak; whether the rates are exactly right is the question of `audit`
_ROWS_TO_THE_PEAK = 1.5  # a cooldown's first row is one row's fall below the peak, give or take


def run_of(log: Log, plan: Source | None, target: Target, *, is_plan_stated: bool = False) -> Run:
    """`plan` is the run's own, and gives the rates if the log agrees with it. `target` has the peak and warmup."""
    if doubt := log.unplaced or log.one_row_an_update:
        raise LrschedError(f"{log.name}: its rows cannot be placed: {doubt}.")
    if log.start_over and log.start_over.loss_carries_on:
        raise LrschedError(f"{log.name}: the step starts over while the loss carries on. Restarts are not forecast.")
    if log.loss is None:
        raise LrschedError(f"{log.name}: found no loss. If it has another name, give it with {option('loss_key')}.")
    if any(log.loss.name == each.name for each in log.groups):
        raise LrschedError(
            f"{log.name}: {log.loss.name} is the learning rate, not a loss. Name the loss with {option('loss_key')}."
        )
    series = min(log.groups, key=lambda each: abs(float(each.rates.max()) - target.history.peak))
    steps, updates = (_in_updates(each, log, plan, target) for each in (series.steps, log.loss.steps))
    if not (np.isfinite(log.loss.values) & (log.loss.values > 0)).all():
        raise LrschedError(
            f"{log.name}: {log.loss.name} is not always a positive number, as the law needs. "
            f"Leave out a run that diverged, or choose another column with {option('loss_key')}."
        )
    notes = [f"{log.name}: {note}" for note in log.notes]
    if plan and _follows(plan.schedule, steps, series.rates, series.precision):
        history, rates_from = history_of(plan.schedule), plan.name
        if not same_warmup(history.warmup, history.warmup, target.history.warmup):
            raise another_warmup(log.name, count(history.warmup), target)
    elif plan and is_plan_stated:
        raise LrschedError(f"{log.name}: its rates are not those of {plan.name}. An audit of the log says why.")
    else:
        history, rates_from = _interpolated(log.name, steps, series.rates, target, notes), "the log"
        if plan:
            notes.append(f"{log.name} does not follow the plan that it carries, so its own rates are used.")
    if names.loss_rank(log.loss.name) == names.TRAINING_LOSS_RANK and names.words_of(log.loss.name) != "loss":
        notes.append(f"{log.name}: {log.loss.name} is a training loss. On noisy logs the band held less often.")
    if steps[-1] > updates[-1] + 2 * max(usual_gap(updates), usual_gap(steps)):
        raise LrschedError(
            f"{log.name}: {log.loss.name} ends at update {count(updates[-1])}, before the run, as after a divergence. "
            "Leave this run out. If it was only not measured later, cut the log there."
        )
    history = replace(history, total=max(1, int(updates[-1])))
    return Run(log.name, history, log.loss.name, updates, log.loss.values, rates_from, _batch(log, plan), tuple(notes))


def _batch(log: Log, plan: Source | None) -> int | None:
    logged = log.counters.get("batch")
    # A loop's own batch_size may be a last, short batch, or one worker's.
    if logged and "global" in logged.name.lower() and np.ptp(logged.values):
        refuse_batch_changes(log.name)
    if plan and plan.schedule.batches.varies:
        refuse_batch_changes(log.name)
    return plan.schedule.batches.first.global_batch if plan else None


def _in_updates(steps: Array, log: Log, plan: Source | None, target: Target) -> Floats:
    """Whether a row holds the rate of its step or of the one before is far below what the law resolves."""
    positions: Floats = steps.astype(np.float64)
    if log.unit == "updates":
        return positions * float(plan.logging.updates_per_step if plan and plan.logging else 1)
    schedule = plan.schedule if plan else target.schedule
    if not (schedule.batches.updates_per_epoch if log.unit == "epochs" else schedule.batches.known):
        needed = ["batch_size", "dataset_size"] if log.unit == "epochs" else ["batch_size"]
        message = f"{log.name}: counts {log.unit}. Pass {' and '.join(map(option, needed))} to turn them into updates."
        raise MissingFacts(message, needed)
    counts_from_zero = log.unit == "epochs" and log.groups[0].steps[0] == 0
    return schedule.clock.updates_at(log.unit, positions + counts_from_zero)


def _follows(schedule: Schedule, steps: Floats, rates: Floats, precision: Floats) -> bool:
    nearby = np.array([schedule.lr(np.maximum(steps + offset, 0)) for offset in (-1, 0, 1)])
    return bool((np.abs(nearby - rates).min(axis=0) <= _SAME_RATE * schedule.peak + precision).all())


def _interpolated(name: str, steps: Floats, rates: Floats, target: Target, notes: list[str]) -> History:
    """Lines between the rows, rising from 0 at update 0. The rows bracket the warmup, and the target's must fit."""
    warmup, highest = target.history.warmup, float(rates.max())
    top = int(np.argmax(rates >= _AT_THE_TOP * highest))
    is_short_of_peak = highest < _AT_THE_TOP * target.history.peak
    earliest, latest = steps[top - 1] if top else 0, steps[min(top + is_short_of_peak, len(steps) - 1)]
    if not same_warmup(earliest, latest, warmup):
        raise another_warmup(name, f"{count(earliest)} to {count(latest)}", target)
    fall = abs(rates[min(top + 1, len(rates) - 1)] - rates[top])
    reaches_peak = abs(target.history.peak - highest) <= _ROWS_TO_THE_PEAK * fall + (1 - _AT_THE_TOP) * highest
    starts_mid_run = steps[0] > warmup and not same_warmup(steps[0] - 2 * usual_gap(steps), steps[0], warmup)
    if starts_mid_run:
        if not reaches_peak:
            how = spelled(command=f"--run {name}=CONFIG", python="runs=[(log, plan)]")
            raise LrschedError(
                f"{name}: starts at update {count(steps[0])}, at {rate(rates[0], 4)} rather than the peak of "
                f"{target.name}, so its earlier rates are unknown. Give its plan: {how}."
            )
        notes.append(
            f"{name} starts at update {count(steps[0])}. It is taken to have warmed up for {count(warmup)} updates, "
            "and held the peak until then."
        )
        steps, rates = np.append(steps[0] - usual_gap(steps), steps), np.append(target.history.peak, rates)
    if warmup not in steps:
        place = steps.searchsorted(warmup)
        peak = target.history.peak if reaches_peak and is_short_of_peak else highest
        steps, rates = np.insert(steps, place, warmup), np.insert(rates, place, peak)
    if steps[0] > 0:
        steps, rates = np.append(0.0, steps), np.append(0.0, rates)
    return History(*_with_sudden_drops(steps, rates), warmup, int(steps[-1]))


def _with_sudden_drops(steps: Floats, rates: Floats) -> tuple[Floats, Floats]:
    """A fall between two stretches that hold is a step, not a slope. It is put midway between their rows."""
    moves = np.diff(rates)
    is_step = (moves[1:-1] < 0) & (moves[:-2] == 0) & (moves[2:] == 0) & (np.diff(steps)[1:-1] > 2)
    after = np.flatnonzero(is_step) + 2
    middles, places = np.ceil((steps[after - 1] + steps[after]) / 2), np.append(after, after)
    return (
        np.insert(steps, places, np.append(middles - 1, middles)),
        np.insert(rates, places, np.append(rates[after - 1], rates[after])),
    )
