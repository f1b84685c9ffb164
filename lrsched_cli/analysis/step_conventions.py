"""Which update's rate a log's row at step s holds, and other readings of a log that may be the right one."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.segments import Ints
from lrsched_cli.errors import NothingYet
from lrsched_cli.evidence.records import JUST_APPLIED, NEXT_UPDATE, Convention, Log, Logged, Series
from lrsched_cli.evidence.tables.precision import by_stretch
from lrsched_cli.sources.source import Source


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


def as_logged_by(source: Source, log: Log) -> Log:
    """A log that shows no convention of its own, read as the plan's framework writes it."""
    logging = source.logging
    if logging is None or log.conventions or log.unit != "updates":
        return log
    # `watch` and `table` write a column of updates, and no loop logs a step before its first.
    if log.step_key == "update" or (logging.holds == "applied" and log.groups[0].steps[0] < logging.step_base):
        return log
    convention = Convention(0, logging.holds, f"as {source.framework} logs it")
    if logging.updates_per_step == 1:
        offset = (logging.holds == "next") - logging.step_base
        usual = [each for each in (JUST_APPLIED, NEXT_UPDATE) if each[:2] == (offset, logging.holds)]
        return replace(log, conventions=tuple(usual) or (convention._replace(offset=offset),))
    # From here on, a step is the number of updates done.
    pace, ahead = logging.updates_per_step, 1 - logging.step_base
    groups = tuple(_in_whole_updates(series, pace, ahead) for series in log.groups)
    if not all(len(series.steps) for series in groups):
        raise NothingYet(f"{log.name}: no row is at the end of an update. Try again when the run has logged one.")
    each = f"{pace} updates" if pace > 1 else f"{pace} of an update"
    return replace(
        log,
        groups=groups,
        conventions=(NEXT_UPDATE if logging.holds == "next" else JUST_APPLIED,),
        counters={},
        total=None,
        last_step=None if log.last_step is None else int((log.last_step + ahead) * pace),
        notes=(*log.notes, f"A step of {source.framework} is {each}, so the steps were converted to updates."),
    )


def _in_whole_updates(series: Series, updates_per_step: Fraction, ahead: int) -> Series:
    updates, remainder = np.divmod((series.steps + ahead) * updates_per_step.numerator, updates_per_step.denominator)
    whole = remainder == 0
    return series._replace(steps=updates[whole], rates=series.rates[whole], precision=series.precision[whole])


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
