"""Which update's rate a log with one row for each epoch holds: the epoch's first, last, next or mean."""

from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.step_conventions import LoopHabits
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.errors import MissingFacts
from lrsched_cli.evidence.records import Convention, Log, Logged, Series
from lrsched_cli.memory import CHUNK
from lrsched_cli.spelling import option

_SAMPLES = 1 << 18  # of the plan's rates, over all epochs
_BEND = 4  # a corner moves an epoch's mean from its middle rate by less than the means' second difference over this


class _Moment(NamedTuple):
    """Where an epoch's row is read: after a share of the epoch's updates but one, and `ahead` more."""

    share: float
    ahead: int
    holds: Logged


_MEAN = 0.5
_ONLY = "its epoch's rate"  # of a plan that has just one for each
_MOMENTS = {
    _ONLY: _Moment(0, 0, "applied"),
    "its epoch's first rate": _Moment(0, 0, "applied"),
    "its epoch's last rate": _Moment(1, 0, "applied"),
    "the next epoch's first rate": _Moment(1, 1, "next"),
    "its epoch's mean rate": _Moment(_MEAN, 0, "applied"),
    "the mean of the rates read after each of its epoch's updates": _Moment(_MEAN, 1, "next"),
}


class EpochConvention(Convention):
    """The row at s is that of epoch s + offset, counted from 0."""

    def __str__(self) -> str:
        return f"epochs count from {-self.offset}, and a row holds {self.why}"


def epoch_conventions(schedule: Schedule, log: Log, habits: LoopHabits) -> list[Convention]:
    """The conventions that the log allows, the likelier first."""
    if not schedule.batches.updates_per_epoch:
        how = "updates_per_epoch" if schedule.batches.first.global_batch is None else "dataset_size"
        raise MissingFacts(
            f"{log.name}: its rows count epochs, and the plan does not say how many updates make one. "
            f"Pass {option(how)}.",
            [how],
        )
    bases = _bases(log) if habits.step_base is None else [habits.step_base]
    logged = habits.logged or (log.conventions[0].holds if log.conventions else None)
    return [
        EpochConvention(-base, moment.holds, why)
        for base in bases
        for why, moment in _MOMENTS.items()
        if logged in (None, moment.holds) and _can_be_told(schedule, why)
    ]


def _bases(log: Log) -> list[int]:
    """The numbers that the loop may give its first epoch."""
    first = min(int(series.steps[0]) for series in log.groups)
    return [first] if first <= 1 else [1, 0]


def _can_be_told(schedule: Schedule, why: str) -> bool:
    """Whether a moment differs from the others under this plan, or would if its scheduler stepped too often."""
    moment = _MOMENTS[why]
    if moment.share == _MEAN:
        return moves_within_epochs(schedule)
    if moment.holds == "next":
        return True
    has_one_update = schedule.batches.updates_per_epoch == 1
    return has_one_update if why == _ONLY else not has_one_update


def moves_within_epochs(schedule: Schedule) -> bool:
    return any(segment.unit != "epochs" for segment in schedule.segments)


def is_mean(convention: Convention) -> bool:
    return isinstance(convention, EpochConvention) and _MOMENTS[convention.why].share == _MEAN


def epoch_rows(schedule: Schedule, series: Series, convention: Convention) -> Series:
    """The series indexed by update. A mean is put in the middle of its epoch, and is as much less precise."""
    series, starts, lengths = _epochs(schedule, series, convention)
    placed = series._replace(steps=starts + (_MOMENTS[convention.why].share * (lengths - 1)).astype(np.int64))
    if not is_mean(convention) or not len(starts):
        return placed
    scale = max(1.0, float(series.rates.max()) / schedule.peak)
    planned = scale * _planned_blur(schedule, starts, lengths, placed.steps)
    return placed._replace(precision=series.precision + np.maximum(_blur(series.rates, lengths), planned))


def misses_of_the_mean(schedule: Schedule, series: Series, convention: Convention) -> Floats:
    """How far each row is from the plan's exact mean, beyond the row's own rounding."""
    series, starts, lengths = _epochs(schedule, series, convention)
    means = [_sum(schedule, start, start + length) / length for start, length in zip(starts, lengths, strict=True)]
    misses: Floats = np.abs(series.rates - means) - series.precision
    return misses


def _epochs(schedule: Schedule, series: Series, convention: Convention) -> tuple[Series, Ints, Ints]:
    """The rows from epoch 0 on, with the first update that each may hold, and the updates of its epoch."""
    if series.steps[0] + convention.offset < 0:
        series = series.part(slice(1, None))
    epochs = (series.steps + convention.offset).astype(np.float64)
    starts, ends = (schedule.batches.epoch_starts(each).astype(np.int64) for each in (epochs, epochs + 1))
    return series, starts + _MOMENTS[convention.why].ahead, ends - starts


def _sum(schedule: Schedule, start: int, stop: int) -> float:
    return sum(float(schedule.lr(np.arange(at, min(at + CHUNK, stop))).sum()) for at in range(start, stop, CHUNK))


def _planned_blur(schedule: Schedule, starts: Ints, lengths: Ints, middles: Ints) -> Floats:
    """At most how far the plan's own means are from its middle rates. A log's first mean hides a short warmup."""
    count = max(2, min(int(lengths.max()), _SAMPLES // len(starts)))
    rates = schedule.lr(np.linspace(starts, starts + lengths - 1, count).round())
    unsampled = np.where(lengths == count, 0, 2 * np.ptp(rates, axis=0) / count)
    blur: Floats = np.abs(rates.mean(axis=0) - schedule.lr(middles)) + unsampled
    return blur


def _blur(means: Floats, lengths: Ints) -> Floats:
    """How far the means may be from the middle rates, by the slopes and bends that the means themselves show."""
    if len(means) < 3:
        return np.abs(means)

    def most_nearby(changes: Floats) -> Floats:
        padded = np.pad(np.abs(changes), (2, len(means) - len(changes)), mode="edge")
        most: Floats = np.maximum.reduce([padded[:-2], padded[1:-1], padded[2:]])
        return most

    # The middle of an even number of updates is half an update from any of them.
    return most_nearby(np.diff(means)) / lengths + most_nearby(np.diff(means, 2)) / _BEND
