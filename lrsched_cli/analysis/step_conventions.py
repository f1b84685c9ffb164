"""Which update's rate a log's row at step s holds."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from lrsched_cli.core.segments import Ints
from lrsched_cli.evidence.records import Log, Series

Logged = Literal["applied", "next"]


class Convention(NamedTuple):
    offset: int  # the row at step s holds lr(s + offset)
    holds: Logged
    why: str

    def __str__(self) -> str:
        shift = f" {'+' if self.offset > 0 else '-'} {abs(self.offset)}" if self.offset else ""
        return f"step s holds lr(s{shift}), {self.why}"


_JUST_APPLIED = Convention(-1, "applied", "the rate just applied")
_NEXT = Convention(0, "next", "the next update's rate")


def conventions(log: Log, logged: Logged | None = None) -> list[Convention]:
    """The conventions that the log's format allows, the likelier first."""
    if log.counting == "applied":
        return [Convention(0, "applied", "as Lightning logs it")]
    if log.counting != "plain":
        allowed = [_JUST_APPLIED, _NEXT] if log.counting == "trainer" or logged else [_NEXT]
        return [convention for convention in allowed if logged in (None, convention.holds)]
    first = int(log.groups[0].steps[0])
    holds = logged or "applied"
    return [
        Convention((holds == "next") - base, holds, f"counting from {base} and logging the {holds} rate")
        for base in ([first] if first < 2 else [0, 1])
    ]


def rows_of(series: Series, convention: Convention) -> Series:
    """The series indexed by update."""
    updates = series.steps + convention.offset
    return series._replace(steps=updates).part(slice(int(updates[0] < 0), None))


def skips_at(log: Log, steps: Ints) -> Ints | None:
    """The skipped updates so far at each step, where the log counts them."""
    counter = log.counters.get("skipped")
    if counter is None or (np.diff(counter.values) < 0).any() or counter.values[0] < 0:
        return None
    return counter.values[np.maximum(counter.steps.searchsorted(steps, side="right") - 1, 0)].astype(np.int64)


def without_last_row(log: Log) -> Log | None:
    """The log without a last row that a running job may have cut short; None if there is no such row."""
    if not log.last_may_be_cut or min(len(series.steps) for series in log.groups) < 2:
        return None
    groups = [series.part(slice(-1)) for series in log.groups]
    note = "The last line has no end and its rate does not fit, so it was left out as half written."
    return replace(log, groups=tuple(groups), last_may_be_cut=False, notes=(*log.notes, note))


def epoch_obstacle(log: Log) -> str:
    return (
        f"{log.name}: its rows count epochs, not updates, and each may hold an epoch's first, last or mean rate. "
        f"If the scheduler steps once an epoch, pass --step-key {log.step_key} and count lengths in epochs."
    )
