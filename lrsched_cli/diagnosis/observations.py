"""Rates that a run applied, and what else its files state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints, Mask

_SAMPLE = 2000  # rows


def slack(peak: float, *, float32: bool = False) -> float:
    """Tolerance beyond the evidence's precision. PyTorch's LinearLR cannot start at 0, and float32 math drifts."""
    return peak * (4e-7 if float32 else 2e-8)


@dataclass(frozen=True)
class StatedEdit:
    """Two plans that a run's files show it had, one before a resume and one after."""

    old: Schedule
    new: Schedule
    changed_keys: Mapping[str, tuple[Any, Any]]
    resumed_at: int | None = None
    old_arguments: Sequence[str] = ()  # what names the old plan on a command line


@dataclass(frozen=True)
class Observations:
    """Rates that should be lr(updates), in update order."""

    updates: Ints
    rates: Floats
    tolerance: Floats
    holds: Literal["applied", "next"] = "next"  # read as the update ran, or after the one before it
    total: int | None = None
    peak: float | None = None
    updates_per_epoch: Ints | None = None  # the values that the source allows
    skipped: Ints | None = None  # skips so far, for each rate
    edits: Sequence[StatedEdit] = ()

    @classmethod
    def lone(cls, schedule: Schedule, update: int, rate: float, precision: float) -> "Observations":
        """One rate, as a resume has."""
        tolerance = precision + slack(schedule.peak, float32=schedule.float32)
        return cls(np.array([update]), np.array([rate]), np.array([tolerance]))

    def agrees(self, predicted: Floats, rows: Ints | slice = slice(None)) -> Mask:
        return np.abs(predicted - self.rates[rows]) <= self.tolerance[rows]

    def follows(self, schedule: Schedule) -> bool:
        return all(bool(self.agrees(schedule.lr(self.updates[rows]), rows).all()) for rows in self.sample_then_all())

    def sample_then_all(self) -> list[slice]:
        """Rows to test in turn, since a few of a long log are enough to refute most predictions."""
        stride = len(self.updates) // _SAMPLE
        return [slice(None, None, stride), slice(None)] if stride > 1 else [slice(None)]

    def first(self, count: int) -> "Observations":
        """The first rows alone, without what the run stated later."""
        updates, rates, tolerance = self.updates[:count], self.rates[:count], self.tolerance[:count]
        return replace(self, updates=updates, rates=rates, tolerance=tolerance, total=None, skipped=None, edits=())
