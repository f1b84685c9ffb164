"""What a picture of schedules holds, whether it is drawn to a file or in the terminal."""

from typing import NamedTuple

import numpy as np

from lrsched_cli.core.sampling import landmarks
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.errors import LrschedError
from lrsched_cli.spelling import option, option_name, spelled

# How far below its highest rate a logarithmic axis reaches.
_DEPTH_TO_ZERO = 1e-5  # a decay to zero has no bottom, and would flatten the rest
_DEPTH = 1e-30


class Axis(NamedTuple):
    """A way to count along a run: updates, examples, tokens or epochs."""

    schedule: Schedule
    unit: str

    @property
    def label(self) -> str:
        """The axis's title."""
        return self.schedule.batches.label(self.unit)

    @property
    def lacks(self) -> list[str]:
        """The options that this axis needs."""
        batches = self.schedule.batches
        if self.unit == "epochs" and batches.stated_epoch:
            return []
        needs = {
            "batch_size": self.unit != "updates" and not batches.known,
            "sequence_length": self.unit == "tokens" and not batches.sequence_length,
            "dataset_size": self.unit == "epochs" and not batches.dataset_size,
            "workers": self.unit == "epochs" and batches.per_worker,
        }
        return [option(key) for key, is_needed in needs.items() if is_needed]

    def at(self, updates: Ints | list[int]) -> Floats:
        """Where updates lie along this axis."""
        batches, updates = self.schedule.batches, np.asarray(updates)
        if self.unit == "updates":
            return updates.astype(np.float64)
        if self.unit == "epochs":
            return batches.progress(updates, "epochs")
        if self.unit == "tokens":
            return batches.progress(updates) * (batches.sequence_length or 1)
        return batches.progress(updates)


def usable_axis(schedule: Schedule, unit: str, key: str = "units") -> Axis:
    """An axis that the user asked for by name, so that it is an error if it cannot be drawn."""
    axis = Axis(schedule, unit)
    if axis.lacks:
        where = spelled(command="too", python="to load()")
        raise LrschedError(f"{option_name(key)} is {unit}: pass {' and '.join(axis.lacks)} {where}.")
    return axis


class Curve(NamedTuple):
    """The points of one line."""

    updates: Ints
    rates: Floats
    is_stepped: bool  # draw each rate flat until the next update


def curve_of(schedule: Schedule, start: int = 0, stop: int | None = None) -> Curve:
    """Landmarks keep every corner exact, however long the run is."""
    updates = landmarks(schedule, start, stop, 2048)
    has_jumps = schedule.decay == "step" or any(s.period or s.unit == "epochs" for s in schedule.segments)
    return Curve(updates, schedule.lr(updates), has_jumps and len(updates) > updates[-1] - updates[0])


def log_range(rates: Floats) -> tuple[float, float]:
    """Limits for a logarithmic axis, with a margin on each side."""
    above_zero = rates[(rates > 0) & np.isfinite(rates)]
    if not len(above_zero):
        raise LrschedError(f"{option_name('log_y')}: no rate in this range is above 0. Leave it out.")
    top = float(above_zero.max())
    depth = _DEPTH_TO_ZERO if rates[-1] <= 0 else _DEPTH
    return max(float(above_zero.min()), top * depth) / 1.5, top * 2.5
