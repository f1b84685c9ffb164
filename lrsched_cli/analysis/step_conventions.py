"""Which update's rate a log's row at step s holds, and other readings of a log that may be the right one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.segments import Ints
from lrsched_cli.evidence.records import JUST_APPLIED, NEXT_UPDATE, Convention, Log, Logged, Series
from lrsched_cli.evidence.tables.precision import by_stretch
from lrsched_cli.spelling import option


class LoopHabits(NamedTuple):
    """What the user says of how the loop logs."""

    logged: Logged | None = None
    step_base: int | None = None  # the number that it gives its first update: 0 or 1


def conventions(log: Log, habits: LoopHabits) -> list[Convention]:
    """The conventions that the log allows, the likelier first."""
    if log.conventions and habits.step_base is None:
        if habits.logged is None or log.conventions[0] not in (JUST_APPLIED, NEXT_UPDATE):
            return list(log.conventions)
        return [JUST_APPLIED if habits.logged == "applied" else NEXT_UPDATE]
    holds = habits.logged or "applied"
    ahead = 1 if holds == "next" else 0
    bases = _bases(log.groups[0].steps) if habits.step_base is None else [habits.step_base]
    return [Convention(ahead - base, holds, f"counting from {base} and logging the {holds} rate") for base in bases]


def step_base(convention: Convention) -> int:
    """The number of the first update, in a hand-written loop's convention."""
    return (1 if convention.holds == "next" else 0) - convention.offset


def _bases(steps: Ints) -> list[int]:
    if steps[0] == 0:
        return [0]
    # A loop that logs when (step + 1) % 2 == 0 also begins at step 1.
    logs_odd_steps = steps[:3].tolist() == [1, 3, 5]
    return [1] if steps[0] == 1 and not logs_odd_steps else [0, 1]


def rows_of(series: Series, convention: Convention) -> Series:
    """The series indexed by update. A row from before the first update is left out."""
    by_update = series._replace(steps=series.steps + convention.offset)
    return by_update.part(slice(1, None)) if by_update.steps[0] < 0 else by_update


def skips_at(log: Log, steps: Ints) -> Ints | None:
    """The skipped updates so far at each step, where the log counts them."""
    counter = log.counters.get("skipped")
    if counter is None or (np.diff(counter.values) < 0).any() or counter.values[0] < 0:
        return None
    return counter.values[np.maximum(counter.steps.searchsorted(steps, side="right") - 1, 0)].astype(np.int64)


def other_readings(log: Log) -> Iterator[Log]:
    """What to try when nothing explains a log as it stands: a last row cut short, or a format that changed."""
    shorter = without_a_cut_row(log)
    if shorter:
        yield shorter
    for each in (log, shorter):
        if each and (coarser := with_a_changing_format(each)):
            yield coarser


def without_a_cut_row(log: Log) -> Log | None:
    """The log without its last row, if a running job may have written only half of that."""
    if not log.last_may_be_cut or any(len(series.steps) < 2 for series in log.groups):
        return None
    note = "The last line has no end and its rate does not fit, so it was left out as half written."
    groups = tuple(series.part(slice(-1)) for series in log.groups)
    return replace(log, groups=groups, last_may_be_cut=False, notes=(*log.notes, note))


def with_a_changing_format(log: Log) -> Log | None:
    """The log with each stretch of short numbers at its own rounding, if that is any coarser."""
    coarser = [by_stretch(series) for series in log.groups]
    if not any(coarser):
        return None
    return replace(log, groups=tuple(new or old for new, old in zip(coarser, log.groups, strict=True)))


def epoch_obstacle(log: Log) -> str:
    return (
        f"{log.name}: its rows count epochs, not updates, and each may hold an epoch's first, last or mean rate. "
        f"If the scheduler steps once an epoch, pass {option('step_key', log.step_key)} and count lengths in epochs."
    )
