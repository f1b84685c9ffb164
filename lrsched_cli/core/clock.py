"""The position on the curve that each update has reached."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.segments import Floats, Unit

_LEAST_REMAINING = 1e-9  # a stretch that begins at the curve's very end must not divide by zero


class Stretch(NamedTuple):
    """From update `at` on, what remained of the curve is spread evenly up to update `total`."""

    at: int
    total: float


@dataclass(frozen=True)
class Clock:
    """Counts updates, whole epochs or examples, and slows or hurries them where the run's length changed."""

    batches: Batches = field(default_factory=Batches)
    planned_total: float = 0  # where the curve ended before any stretch
    stretches: tuple[Stretch, ...] = ()

    def position(self, unit: Unit, updates: Floats) -> Floats:
        """What the clock reads, in `unit`, at each update."""
        return self._stretched(unit, self._count(unit, updates))

    def updates_at(self, unit: Unit, positions: Floats) -> Floats:
        """When each position is reached. It need not be whole; rounded up, it is the first update at or past it."""
        if unit == "updates" and not self.stretches:
            return positions
        counted = positions
        if self.stretches:
            end, starts, ends, remaining = self._knots(unit)
            index = np.searchsorted(end - remaining, positions) - 1
            pace = (ends - starts)[index] / np.maximum(remaining[index], _LEAST_REMAINING)
            counted = np.where(index < 0, positions, ends[index] - (end - positions) * pace)
        # Rounding must not move a boundary across a whole epoch or update, so ask the forward map.
        if unit == "epochs":
            whole = np.round(counted)
            return self.batches.epoch_starts(np.where(self._stretched(unit, whole) >= positions, whole, whole + 1))
        updates = self.batches.updates_at(counted) if unit == "examples" else counted
        whole = np.round(updates)
        reached = self.position(unit, whole) >= positions
        return np.where(reached, np.minimum(updates, whole), np.maximum(updates, np.nextafter(whole, np.inf)))

    def pace(self, unit: Unit, update: int) -> float:
        """How far the clock moves with one update there; for epochs, on average over the epoch."""
        pace = (
            1.0
            if unit == "updates"
            else float(self.batches.consumed(update + 1, unit) - self.batches.consumed(update, unit))
        )
        index = sum(1 for stretch in self.stretches if stretch.at <= update) - 1
        if index < 0:
            return pace
        _, starts, ends, remaining = self._knots(unit)
        return pace * float(remaining[index] / (ends - starts)[index])

    def _count(self, unit: Unit, updates: Floats) -> Floats:
        return self.batches.whole_epochs(updates) if unit == "epochs" else self._amount(unit, updates)

    def _amount(self, unit: Unit, updates: Floats) -> Floats:
        """As `_count`, but with any part of an epoch."""
        return updates if unit == "updates" else self.batches.progress(updates, unit)

    def _stretched(self, unit: Unit, counted: Floats) -> Floats:
        if not self.stretches:
            return counted
        end, starts, ends, remaining = self._knots(unit)
        index = np.searchsorted(starts, counted) - 1
        # Measured back from the end, so that the last update lands on it exactly.
        stretched = end - (ends[index] - counted) * remaining[index] / (ends - starts)[index]
        return np.where(index < 0, counted, stretched)

    def _knots(self, unit: Unit) -> tuple[float, Floats, Floats, Floats]:
        """The curve's end, and for each stretch its start, its end and how much of the curve remained."""
        end = float(self._amount(unit, np.array([self.planned_total], dtype=np.float64))[0])
        ats, totals = np.array(self.stretches, dtype=np.float64).T
        starts, ends = self._count(unit, ats), self._amount(unit, totals)
        shares = (ends[:-1] - starts[1:]) / (ends[:-1] - starts[:-1])
        return end, starts, ends, np.cumprod([end - starts[0], *shares])
