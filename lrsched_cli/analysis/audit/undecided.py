"""Logs that get no verdict: their rates are too coarse to confirm a plan, or their rows cannot be placed."""

from dataclasses import replace

import numpy as np

from lrsched_cli.analysis.audit.epoch_rows import moves_within_epochs
from lrsched_cli.analysis.audit.reader import Reader
from lrsched_cli.analysis.audit.result import Reading
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.resuming import Jumped
from lrsched_cli.diagnosis.causes.stepping import PerEpoch, PerMicrobatch
from lrsched_cli.diagnosis.causes.values import Stretched
from lrsched_cli.diagnosis.engine import gross_faults_that_fit
from lrsched_cli.diagnosis.observations import Observations, slack
from lrsched_cli.errors import NoVerdict
from lrsched_cli.evidence.records import Rounding, Series, are_whole
from lrsched_cli.evidence.tables.precision import rounded_to
from lrsched_cli.spelling import option

_PAST_THE_TOTAL = 1.1  # a log that runs this far is in another unit
_SHORTEST_EPOCH = 9  # updates; a pace that is off by less is likelier the batch's factor
_ALL_ZERO = (
    "every rate is 0. Either the scheduler never steps, or the rates were rounded to 0. "
    "If the loop rounds them, log more digits."
)

# Under these the rows move along the plan one update at a time, which shows that each row is one.
_KEEP_THE_PACE = ("peak_mismatch", "floor_mismatch", "never_stepped", "off_by_one", "restarted")


def refuse_if_undecided(reader: Reader, lead: Reading) -> None:
    if lead.verdict.ok:
        obstacle = _too_coarse(reader.schedule, lead.observed) or _may_be_round(reader.schedule, lead)
    else:
        obstacle = _may_be_rounded(reader, lead) or _may_be_own_warmup(reader, lead) or _unplaced(reader.schedule, lead)
    if obstacle:
        raise NoVerdict(f"{lead.log.name}: {obstacle}")


def refuse_if_within_epochs(schedule: Schedule, reading: Reading) -> None:
    """Several rows for an epoch were read at updates that the log does not give."""
    log = reading.log
    has_several_rows = log.unit == "epochs" and reading.series.shares_steps
    if not reading.verdict.ok and has_several_rows and moves_within_epochs(schedule):
        raise NoVerdict(
            f"{log.name}: has several rows for each epoch, and no count of updates to place them. "
            f"Log one, or name it with {option('step_key')}."
        )


def past_the_warmup(reader: Reader, reading: Reading) -> Series | None:
    """The rows after the plan's warmup, if there are any."""
    count = np.count_nonzero(reading.observed.updates >= reader.schedule.warmup)
    return reading.series.part(slice(-count, None)) if count else None


def _may_be_own_warmup(reader: Reader, lead: Reading) -> str | None:
    if not lead.log.has_own_warmups or len(lead.log.groups) > 1:
        return None
    later = past_the_warmup(reader, lead)
    if later and not reader.reading(lead.log, later, lead.convention).observed.follows(reader.schedule):
        return None
    return f"{lead.series.name} may be the biases, which have a warmup of their own. Audit all the groups together."


def only_if_rounded(series: Series, rounding: Rounding) -> str:
    return (
        f"{series.name} follows the plan if it was rounded to {rounding.places} {rounding.kind}, "
        "and does not if it is exact. Log more digits."
    )


def _may_be_rounded(reader: Reader, lead: Reading) -> str | None:
    """A few short numbers may be round ones, which convict, or rounded ones, which do not."""
    for series in lead.log.groups:
        for rounding in series.short_roundings:
            if reader.healthy(replace(lead.log, groups=(rounded_to(series, rounding),)), reader.habits):
                return only_if_rounded(series, rounding) if series.rates.any() else _ALL_ZERO
    return None


def _too_coarse(schedule: Schedule, observed: Observations) -> str | None:
    faults = gross_faults_that_fit(schedule, observed)
    if not faults:
        return None
    if not observed.rates.any():
        return _ALL_ZERO
    return f"the rates have so few digits that they fit {' and '.join(faults)} as well as the plan. Log more digits."


def _may_be_round(schedule: Schedule, lead: Reading) -> str | None:
    """One short number throughout is as likely another constant as the plan's, rounded."""
    rates = lead.observed.rates
    if not lead.series.short_roundings or np.ptp(rates):
        return None
    if (np.abs(schedule.lr(lead.observed.updates) - rates) <= slack(schedule.peak, float32=True)).all():
        return None
    return f"every rate is {rates[0]:g}, which fits the plan only if it was rounded. Log more digits."


def _unplaced(schedule: Schedule, lead: Reading) -> str | None:
    log = lead.log
    if log.unplaced:
        return f"the rates do not fit the plan from its first step, but {log.unplaced}."
    has_a_row_an_update = log.has_finished and log.last_step == schedule.total - 1
    if log.one_row_an_update and not has_a_row_an_update and lead.verdict.cause.code not in _KEEP_THE_PACE:
        return f"the rates do not keep the plan's pace, but {log.one_row_an_update}."
    if _may_count_batches(schedule, lead):
        return (
            f"the rates do not fit the plan, but {log.step_key} may count microbatches or epochs: its loop is not as "
            "long as the plan or one of its epochs. Log a count of updates over the whole run."
        )
    if log.conventions or log.unit != "updates":
        return None
    if _may_count_within_epochs(schedule, lead):
        return (
            f"{log.step_key} seems to count within each epoch or launch, so the rows cannot be placed. "
            f"Pass {option('step_key')} with a count of updates over the whole run."
        )
    if not log.is_unit_stated and _may_count_epochs(schedule, lead):
        return (
            f"the rates follow the plan if {log.step_key} counts epochs, and do not if it counts updates. "
            f"Pass {option('step_unit', 'epochs')} or {option('step_unit', 'updates')}."
        )
    if unit := _other_unit(schedule, lead):
        return (
            f"{log.step_key} runs past the total, to {lead.observed.updates[-1]:,}, and seems to count {unit}. "
            f"Pass {option('step_key')} with a count of updates."
        )
    return None


def _may_count_batches(schedule: Schedule, lead: Reading) -> bool:
    """A loop's own counter has the plan's unit if it has the plan's length. If not, a wrong pace proves nothing."""
    length, cause = lead.log.loop_length, lead.verdict.cause
    if length is None or length in (schedule.total, schedule.batches.updates_per_epoch):
        return False
    if isinstance(cause, PerEpoch) and cause.updates_per_epoch == length:
        return False
    is_off_pace = isinstance(cause, Stretched | PerEpoch | PerMicrobatch) or lead.verdict.rank.is_strained
    is_past_total = lead.observed.updates[-1] > _PAST_THE_TOTAL * schedule.total
    return bool(is_off_pace or is_past_total or (schedule.batches.first.accumulation or 1) > 1)


def _may_count_within_epochs(schedule: Schedule, lead: Reading) -> bool:
    """The step starts over though the run goes on, or it is too small for the epoch beside it."""
    log = lead.log
    if log.start_over:
        rates_carry_on = lead.verdict.may_be(Jumped)
        return rates_carry_on or log.start_over.loss_carries_on is not False
    epochs = log.counters.get("epochs")
    if epochs is None or not are_whole(epochs.values):
        return False
    surely_done = epochs.values[0] - 1  # the epochs may count from 1
    length = schedule.batches.updates_per_epoch
    is_in_first_epoch = length is not None and epochs.steps[-1] <= length
    return bool(surely_done > epochs.steps[0] or (surely_done > 0 and is_in_first_epoch))


def _may_count_epochs(schedule: Schedule, lead: Reading) -> bool:
    """As after `add_scalar("lr", rate, epoch)`. Without an epoch's length, the rows must cover the whole run."""
    steps = lead.series.steps[-len(lead.observed.rates) :]
    length = schedule.batches.updates_per_epoch or schedule.total // len(lead.series.steps)
    if length < _SHORTEST_EPOCH or steps[-1] * length > schedule.total:
        return False
    bases = (0, 1) if steps[0] > 0 else (0,)
    starts = [(steps - base) * length for base in bases]
    offsets = (0, length - 1, length)  # the epoch's first rate, its last, and the next
    return any(lead.observed.agrees(schedule.lr(start + offset)).all() for start in starts for offset in offsets)


def _other_unit(schedule: Schedule, lead: Reading) -> str | None:
    """A curve that is slower by just the batch's factor, in a log that outlasts the run, has a step in another unit."""
    cause, stage = lead.verdict.cause, schedule.batches.first
    if lead.observed.updates[-1] <= _PAST_THE_TOTAL * schedule.total or not isinstance(cause, Stretched | PerEpoch):
        return None
    slowness = cause.factor if isinstance(cause, Stretched) else cause.updates_per_epoch
    if slowness == stage.accumulation:
        return "microbatches"
    return "examples" if slowness == stage.examples else None
