"""What a picture of schedules holds, whether it is drawn to a file or in the terminal."""

from typing import NamedTuple

import numpy as np

from lrsched_cli.core.sampling import landmarks
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.numbers import count, rate


class Axis(NamedTuple):
    """A way to count along a run: updates, examples, tokens or epochs."""

    schedule: Schedule
    unit: str

    @property
    def label(self) -> str:
        return self.schedule.batches.label(self.unit)

    @property
    def lacks(self) -> list[str]:
        """The flags that this axis needs."""
        batches = self.schedule.batches
        needs = {
            "--batch-size": self.unit != "updates" and not batches.known,
            "--sequence-length": self.unit == "tokens" and not batches.sequence_length,
            "--dataset-size": self.unit == "epochs" and not (batches.dataset_size or batches.stated_epoch),
            "--workers": self.unit == "epochs" and batches.per_worker,
        }
        return [flag for flag, is_needed in needs.items() if is_needed]

    @property
    def apology(self) -> str:
        return f"The view against {self.unit} needs {' and '.join(self.lacks)}"

    def at(self, updates: Ints | list[int]) -> Floats:
        batches, updates = self.schedule.batches, np.asarray(updates)
        if self.unit == "updates":
            return updates.astype(np.float64)
        if self.unit == "epochs":
            return batches.progress(updates, "epochs")
        return batches.progress(updates) * ((batches.sequence_length or 1) if self.unit == "tokens" else 1)


def both_axes(schedule: Schedule, unit: str = "examples") -> tuple[Axis, Axis]:
    second = Axis(schedule, unit)
    if unit != "examples" and second.lacks:
        raise LrschedError(f"--units is {unit}: pass {' and '.join(second.lacks)} too.")
    return Axis(schedule, "updates"), second


class Curve(NamedTuple):
    updates: Ints
    rates: Floats
    is_stepped: bool  # draw each rate flat until the next update


def curve_of(schedule: Schedule, start: int = 0, stop: int | None = None) -> Curve:
    """Landmarks keep every corner exact, however long the run is."""
    updates = landmarks(schedule, start, stop, 2048)
    has_jumps = schedule.decay == "step" or any(s.period or s.unit == "epochs" for s in schedule.segments)
    return Curve(updates, schedule.lr(updates), has_jumps and len(updates) > updates[-1] - updates[0])


def log_range(rates: Floats) -> tuple[float, float]:
    """Limits for a logarithmic axis. A decay to zero has no bottom, so it is cut off."""
    above_zero = rates[(rates > 0) & np.isfinite(rates)]
    if not len(above_zero):
        raise LrschedError("--log-y: no rate in this range is above 0. Leave the flag out.")
    top = float(above_zero.max())
    return max(float(above_zero.min()), top * (1e-5 if rates[-1] <= 0 else 1e-30)) / 1.5, top * 2.5


def summary(schedule: Schedule) -> str:
    batches = schedule.batches
    parts = [
        schedule.decay,
        f"peak {rate(schedule.peak, 6)}",
        *([f"floor {rate(schedule.floor, 6)}"] if schedule.decay != "constant" else []),
        f"W = {count(schedule.warmup)}",
        f"T = {count(schedule.total)}",
    ]
    if batches.known:
        later = f" to {count(batches.stages[-1].examples)}" if batches.varies else ""
        parts.append(f"batch {count(batches.first.examples)}{later}{' per worker' * batches.per_worker}")
    return ", ".join(parts)
