"""How many examples each update consumes, and so how updates, examples, tokens and epochs convert."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.errors import LrschedError

Exact: TypeAlias = int | Fraction
Measure: TypeAlias = Literal["examples", "epochs"]
MAX_COUNT = 2**63 - 1


def ceil_div(amount: int, size: int) -> int:
    """Division that rounds up, exact for whole numbers of any size."""
    return -(-amount // size)


@dataclass(frozen=True)
class Stage:
    """The batch from update `at` on. None is a fact that the source does not give."""

    at: int = 0
    batch_size: int | None = None
    accumulation: int | None = 1
    workers: int | None = 1
    stated_batch: int | None = None  # the global batch, where a source gives it without all its factors
    rate_scale: float = 1.0

    @property
    def examples(self) -> int | None:
        """Examples per update; per worker if the worker count is unknown."""
        if self.stated_batch or not (self.batch_size and self.accumulation):
            return self.stated_batch
        return self.batch_size * self.accumulation * (self.workers or 1)

    @property
    def global_batch(self) -> int | None:
        """Examples per update over all workers, if that is known."""
        return self.examples if self.workers or self.stated_batch else None


class _EpochLines(NamedTuple):
    """For each stage, whole numbers that place its epochs, so that no rounding can move a boundary."""

    length: Floats  # updates per epoch
    epoch: Floats  # the epoch in which the stage starts
    offset: Floats  # where that epoch would have started, had all of it run at this stage's batch
    first_epoch: Floats  # the first epoch to start within the stage, or later


@dataclass(frozen=True)
class Batches:
    """The stages of a run, in order, the first at update 0."""

    stages: tuple[Stage, ...] = (Stage(),)
    sequence_length: int | None = None
    dataset_size: int | None = None
    stated_epoch: int | None = None  # updates per epoch, where the source states them or rounds in its own way

    @property
    def first(self) -> Stage:
        """The stage with which the run starts."""
        return self.stages[0]

    @property
    def known(self) -> bool:
        """Whether examples can be counted, if only for one worker."""
        return self.first.examples is not None

    @property
    def per_worker(self) -> bool:
        """Whether counts are for one worker, because the number of workers is unknown."""
        return self.known and self.first.global_batch is None

    @property
    def varies(self) -> bool:
        """Whether the examples per update ever change."""
        return any(stage.examples != self.first.examples for stage in self.stages)

    @property
    def updates_per_epoch(self) -> int | None:
        """At the first stage's batch."""
        return self._epoch(self.first)

    def label(self, unit: str) -> str:
        """The honest name for a count of examples or tokens."""
        return f"{unit}_per_worker" if self.per_worker and unit in ("examples", "tokens") else unit

    def stage_at(self, update: Exact) -> Stage:
        """The stage in force at an update."""
        return self.stages[self._index(update)]

    def consumed(self, update: Exact, measure: Measure = "examples") -> Exact:
        """What was consumed before `update`, exactly."""
        index = self._index(update)
        sizes, before = self._ledger(measure)
        return before[index] + (update - self.stages[index].at) * sizes[index]

    def updates_for(self, amount: Exact, measure: Measure = "examples") -> Fraction:
        """The inverse of `consumed`, not rounded."""
        sizes, before = self._ledger(measure)
        index = max(0, bisect_right(before, amount) - 1)
        return self.stages[index].at + Fraction(amount - before[index]) / sizes[index]

    def examples(self, updates: Ints) -> Ints:
        """`consumed` for an array of updates."""
        if updates.size and self.consumed(int(updates.max())) * (self.sequence_length or 1) > MAX_COUNT:
            raise LrschedError("the count of examples or tokens passes the limit of 2^63. Check the batch size.")
        counts: Ints = self._along(updates, "examples", np.int64)
        return counts

    def progress(self, updates: Floats | Ints, measure: Measure = "examples") -> Floats:
        """`consumed` in floating point, for updates that need not be whole."""
        amounts: Floats = self._along(updates, measure, np.float64)
        return amounts

    def updates_at(self, examples: Floats) -> Floats:
        """The inverse of `progress` in examples."""
        sizes, before = (np.array(column, dtype=np.float64) for column in self._ledger("examples"))
        index = np.maximum(np.searchsorted(before, examples, side="right") - 1, 0)
        updates: Floats = self.starts[index] + (examples - before[index]) / sizes[index]
        return updates

    def whole_epochs(self, updates: Floats) -> Floats:
        """The epochs that are complete before each update.

        >>> Batches((Stage(batch_size=1), Stage(at=6, batch_size=2)), dataset_size=4).whole_epochs(np.arange(10.0))
        array([0., 0., 0., 0., 1., 1., 1., 2., 2., 3.])
        """
        lengths, epochs, offsets, _ = self._epoch_lines
        index = np.searchsorted(self.starts, updates, side="right") - 1 if len(lengths) > 1 else 0
        whole: Floats = epochs[index] + np.floor((updates - offsets[index]) / lengths[index])
        return whole

    def epoch_starts(self, epochs: Floats) -> Floats:
        """The first update of each epoch, counted from 0."""
        lengths, known_epochs, offsets, firsts = self._epoch_lines
        index = np.maximum(np.searchsorted(firsts, epochs, side="right") - 1, 0)
        updates: Floats = offsets[index] + (epochs - known_epochs[index]) * lengths[index]
        return updates

    @cached_property
    def _epoch_lines(self) -> "_EpochLines":
        sizes, before = self._ledger("epochs")
        lengths = [size.denominator for size in sizes]
        offsets = [
            stage.at - math.floor(done % 1 * length)
            for stage, done, length in zip(self.stages, before, lengths, strict=True)
        ]
        columns = lengths, [math.floor(done) for done in before], offsets, [math.ceil(done) for done in before]
        return _EpochLines(*(np.array(column, dtype=np.float64) for column in columns))

    @cached_property
    def starts(self) -> Ints:
        """The first update of each stage."""
        return np.array([stage.at for stage in self.stages], dtype=np.int64)

    def _index(self, update: Exact) -> int:
        return max(0, bisect_right(self.stages, update, key=lambda stage: stage.at) - 1)

    def _epoch(self, stage: Stage) -> int | None:
        if self.stated_epoch or not (self.dataset_size and stage.global_batch):
            return self.stated_epoch
        return ceil_div(self.dataset_size, stage.global_batch)

    def _along(self, updates: Floats | Ints, measure: Measure, dtype: type) -> Any:
        sizes, before = self._ledger(measure)
        if len(sizes) == 1:
            size = Fraction(sizes[0])
            amounts = updates * dtype(size.numerator)
            return amounts if size.denominator == 1 else amounts / size.denominator
        index = np.maximum(np.searchsorted(self.starts, updates, side="right") - 1, 0)
        return np.array(before, dtype)[index] + (updates - self.starts[index]) * np.array(sizes, dtype)[index]

    @cached_property
    def _ledgers(self) -> dict[Measure, tuple[list[Exact], list[Exact]]]:
        return {}

    def _ledger(self, measure: Measure) -> tuple[list[Exact], list[Exact]]:
        """For each stage, the amount per update and the amount consumed before the stage."""
        if measure not in self._ledgers:
            sizes: list[Exact]
            if measure == "examples":
                sizes = [stage.examples or 1 for stage in self.stages]
            else:
                sizes = [Fraction(1, self._epoch(stage) or 1) for stage in self.stages]
            amounts = ((b.at - a.at) * size for (a, b), size in zip(pairwise(self.stages), sizes, strict=False))
            self._ledgers[measure] = sizes, list(accumulate(amounts, initial=0))
        return self._ledgers[measure]
