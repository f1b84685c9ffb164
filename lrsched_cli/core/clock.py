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
        counted = self._count(unit, updates)
        if not self.stretches:
            return counted
        end, starts, ends, remaining = self._knots(unit)
        index = np.searchsorted(starts, counted) - 1
        # Measured back from the end, so that the last update lands on it exactly.
        stretched = end - (ends[index] - counted) * remaining[index] / (ends - starts)[index]
        return np.where(index < 0, counted, stretched)

    def updates_at(self, unit: Unit, positions: Floats) -> Floats:
        """When each position is reached. It need not be whole; rounded up, it is the first update at or past it."""
        if unit == "epochs":
            return np.ceil(positions) * (self.batches.updates_per_epoch or 1)
        if unit == "updates" and not self.stretches:
            return positions
        counted = positions
        if self.stretches:
            end, starts, ends, remaining = self._knots(unit)
            index = np.searchsorted(end - remaining, positions) - 1
            pace = (ends - starts)[index] / np.maximum(remaining[index], _LEAST_REMAINING)
            counted = np.where(index < 0, positions, ends[index] - (end - positions) * pace)
        updates = self.batches.updates_at(counted) if unit == "examples" else counted
        # Rounding must not move a boundary across a whole update, so ask the forward map.
        whole = np.round(updates)
        reached = self.position(unit, whole) >= positions
        return np.where(reached, np.minimum(updates, whole), np.maximum(updates, np.nextafter(whole, np.inf)))

    def _count(self, unit: Unit, updates: Floats) -> Floats:
        if unit == "epochs":
            return np.floor(updates / (self.batches.updates_per_epoch or 1))
        return self.batches.progress(updates) if unit == "examples" else updates

    def _knots(self, unit: Unit) -> tuple[float, Floats, Floats, Floats]:
        """The curve's end, and for each stretch its start, its end and how much of the curve remained."""
        end = float(self._count(unit, np.array([self.planned_total], dtype=np.float64))[0])
        starts, ends = self._count(unit, np.array(self.stretches, dtype=np.float64).T)
        shares = (ends[:-1] - starts[1:]) / (ends[:-1] - starts[:-1])
        return end, starts, ends, np.cumprod([end - starts[0], *shares])
