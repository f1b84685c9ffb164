"""What the readers return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Progress: TypeAlias = Callable[[int], None]  # told how many more bytes have been read
# What a format's row at step s holds: whatever a hand-written loop logs, lr(s) before it is applied with s
# counting finished updates, lr(s) as it is applied, or Trainer's lr(s - 1) and lr(s) of different releases.
Counting: TypeAlias = Literal["plain", "next", "applied", "trainer"]

MAX_LOG_BYTES = 4 * 10**9
MAX_GROUPS = 64
HAND_SAVED = "torch.save file"  # the kind of a checkpoint that no known framework wrote


class LogOptions(NamedTuple):
    step_key: str | None = None
    lr_key: str | None = None
    log_every: int | None = None


class Column(NamedTuple):
    """The numbers of a column, and the rows that they are on."""

    rows: Array
    values: Array
    forms: Sequence[str]  # a sample of them as written
    own_digits: Array  # for each, its significant digits if a spreadsheet gave it a form of its own, else 0
    unreadable: tuple[int, str] | None = None  # the first cell that is no number, and its row
    nans: Sequence[int] = ()  # the rows that hold NaN


@dataclass(frozen=True)
class Table:
    """A log's columns, before it is known which hold the step and the rate."""

    kind: str
    columns: Mapping[str, Column]
    names: Sequence[str] = ()  # of all columns, also those that were not kept
    rows_are_steps: bool = False
    counting: Counting | None = None
    total: int | None = None
    arguments: Mapping[str, Any] | None = None  # Trainer's arguments, where the log carries them
    cut_row: int | None = None  # a last row that may end in the middle of a number
    has_turns: bool = False  # several optimizers may each print a line for the same step


class Series(NamedTuple):
    """One parameter group's rates, in step order, with how far rounding may have moved each."""

    name: str
    steps: Array
    rates: Array
    precision: Array
    float32: bool = False

    def part(self, rows: slice) -> "Series":
        return self._replace(steps=self.steps[rows], rates=self.rates[rows], precision=self.precision[rows])


class Counter(NamedTuple):
    """A running count of examples, tokens, epochs or skipped updates."""

    name: str
    steps: Array
    values: Array


@dataclass(frozen=True)
class Log:
    name: str
    kind: str
    groups: tuple[Series, ...]
    step_key: str
    counting: Counting
    unit: Literal["updates", "epochs", "examples"] = "updates"
    counters: Mapping[str, Counter] = field(default_factory=dict)
    total: int | None = None
    config: Path | Mapping[str, Any] | None = None
    last_may_be_cut: bool = False
    notes: tuple[str, ...] = ()
    paths: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Checkpoint:
    """The counters and rates that a resume would load. Rates are listed by parameter group."""

    name: str
    kind: str
    step: int | None = None
    step_key: str = ""
    optimizer_step: int | None = None  # Adam's own count, which skipped updates do not advance
    optimizer_rates: Sequence[float] = ()
    base_rates: Sequence[float] = ()
    has_scheduler: bool = False
    counter: int | None = None  # scheduler steps taken
    counter_key: str = ""
    scheduler_rates: Sequence[float] = ()
    own_state: Mapping[str, Any] | None = None  # that of lrsched's Scheduler
    total: int | None = None
    epoch: int | None = None
    skipped: int | None = None
    config: Path | None = None
    notes: tuple[str, ...] = ()
