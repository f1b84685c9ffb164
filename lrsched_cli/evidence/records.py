"""What the readers return: a run's logs and checkpoints as plain records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Picked: TypeAlias = Array | slice  # some rows of an array; a slice takes them without a copy
Progress: TypeAlias = Callable[[int], None]  # told how many more bytes have been read
StepUnit: TypeAlias = Literal["updates", "epochs", "examples"]
Logged: TypeAlias = Literal["applied", "next"]  # a rate read as its update ran, or after the update before it

ALL = slice(None)
MAX_LOG_BYTES = 4 * 10**9
MAX_GROUPS = 2_000  # layer-wise decay gives a large model a few hundred


def are_whole(values: Array) -> bool:
    """Whether none has a fraction. `% 1` takes several times as long."""
    return np.array_equal(np.floor(values), values)


class LogOptions(NamedTuple):
    step_key: str | None = None
    lr_key: str | None = None
    log_every: int | None = None
    with_loss: bool = False  # off unless needed, since it is one more column to convert
    run: str | None = None  # which of a tracker's runs
    step_unit: StepUnit | None = None  # what the step counts, if the user says so
    prefers_validation: bool = False  # with `with_loss`: a validation loss, if there is one
    loss_key: str | None = None  # with `with_loss`
    may_number_rows: bool = False  # a table without a step is of some use too


class Convention(NamedTuple):
    """Which update's rate the row at step s holds."""

    offset: int  # the row holds lr(s + offset)
    holds: Logged
    why: str

    def __str__(self) -> str:
        shift = f" {'+' if self.offset > 0 else '-'} {abs(self.offset)}" if self.offset else ""
        return f"step s holds lr(s{shift}), {self.why}"


JUST_APPLIED = Convention(-1, "applied", "the rate just applied")
NEXT_UPDATE = Convention(0, "next", "the next update's rate")


class Rounding(NamedTuple):
    """A way to print a number, as `round(lr, 3)` and `%.2g` are."""

    places: int
    kind: Literal["decimals", "digits"]


class Series(NamedTuple):
    """One parameter group's rates, in step order, with how far rounding may have moved each."""

    name: str
    optimizer: str  # the same for all groups of one optimizer
    steps: Array
    rates: Array
    precision: Array
    float32: bool = False
    short_roundings: tuple[Rounding, ...] = ()  # coarser than `precision`: unusual, and yet they would print these
    shares_steps: bool = False  # most of its steps are on several rows
    settings: Callable[[], Sequence[float]] = tuple  # short rates that are not rounded; found only on demand
    resumed_at: int | None = None  # the step to which it last went back
    before_start_over: "Series | None" = None  # the rows that a last start from the first step superseded

    def part(self, rows: Picked) -> "Series":
        return self._replace(steps=self.steps[rows], rates=self.rates[rows], precision=self.precision[rows])


class Track(NamedTuple):
    """Another column in step order: the loss, or a running count of examples, tokens, epochs or skipped updates."""

    name: str
    steps: Array
    values: Array

    def part(self, rows: Picked) -> "Track":
        return self._replace(steps=self.steps[rows], values=self.values[rows])


class StartOver(NamedTuple):
    """The step went back to its first value, so the run either began anew or resumed without its count."""

    after_step: int
    loss_carries_on: bool | None  # None if the loss does not tell


@dataclass(frozen=True)
class CarriedPlan:
    """What a run's own files say of its schedule."""

    name: str
    arguments: Path | Mapping[str, Any] | None = None  # the trainer's saved arguments
    total: int | None = None
    own_state: Mapping[str, Any] | None = None  # that of lrsched's Scheduler, which overrules the arguments
    saved_at: int | None = None  # the updates done when it was saved


@dataclass(frozen=True)
class Log:
    name: str
    kind: str  # for people
    groups: tuple[Series, ...]  # every parameter group of every optimizer
    step_key: str
    conventions: tuple[Convention, ...] = ()  # those that its producer may use; none for a hand-written loop
    unit: StepUnit = "updates"
    is_unit_stated: bool = False  # by the user
    counters: Mapping[str, Track] = field(default_factory=dict)  # by kind: see `names.counter_kind`
    loss: Track | None = None
    total: int | None = None
    counted_to: int | None = None  # the steps of the whole run, by counters such as 20/50; its plan may differ
    last_step: int | None = None  # of the last row, even if that holds no rate
    thinned_out: Mapping[str, int] = field(default_factory=dict)  # by group: rates that were read and not kept
    plan: CarriedPlan | None = None
    earlier_plans: Callable[[], Sequence[CarriedPlan]] = tuple  # from before a resume; read only on demand
    start_over: StartOver | None = None
    unplaced: str | None = None  # if the steps are only assumed: why, and what would settle them
    is_to_scale: bool = False  # with `unplaced`: only the unit of the steps is in doubt
    one_row_an_update: str | None = None  # if the steps only number the rows: why, and what would settle them
    has_finished: bool = False  # the run says that it ended without an error
    loop_length: int | None = None  # if the step may count batches: how many its loop has, or 0 if that is not said
    has_own_warmups: bool = False  # some of its groups do not warm up as the plan does
    last_may_be_cut: bool = False
    notes: tuple[str, ...] = ()
    paths: tuple[Path, ...] = ()


@dataclass(frozen=True)
class SchedulerState:
    name: str
    counter: int | None = None  # the steps that it has taken
    counter_key: str = ""
    rates: Sequence[float] = ()  # by parameter group
    base_rates: Sequence[float] = ()
    own_state: Mapping[str, Any] | None = None  # the whole state, if it is lrsched's Scheduler


@dataclass(frozen=True)
class OptimizerState:
    """An optimizer with its scheduler. A checkpoint that saves the scheduler alone has no rates here."""

    name: str
    rates: Sequence[float] = ()  # by parameter group
    base_rates: Sequence[float] = ()  # what each group's rate would be at the peak
    step: int | None = None  # Adam's own count, which skipped updates do not advance
    scheduler: SchedulerState | None = None


@dataclass(frozen=True)
class Checkpoint:
    """The counters and rates that a resume would load."""

    name: str
    kind: str  # for people
    optimizers: tuple[OptimizerState, ...] = ()
    step: int | None = None
    step_key: str = ""
    step_counts_updates: bool = True  # a hand-written loop's may be its last update's index, or count microbatches
    epoch: int | None = None
    skipped: int | None = None
    total: int | None = None
    plan: CarriedPlan | None = None
    notes: tuple[str, ...] = ()
