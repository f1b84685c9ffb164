"""Gradient descent on f(x) = curvature / 2 * x^2 under a schedule."""

from dataclasses import dataclass

import numpy as np

from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.errors import LrschedError
from lrsched_cli.spelling import option_name

MAX_UPDATES = 10**7
_FLOAT_DECADES = 300  # float64 ends near 1e308


@dataclass(frozen=True)
class Descent:
    """Values at updates 0 to T. `x` and `loss` overflow to infinity; `log10_loss` does not."""

    name: str
    rates: Floats
    x: Floats
    loss: Floats
    log10_loss: Floats
    limit: float  # above this rate, an update overshoots and the loss grows

    @property
    def unstable(self) -> Ints:
        """The updates whose rate is past the limit."""
        return np.flatnonzero(self.rates[:-1] > self.limit)


def demonstration() -> dict[str, Schedule]:
    """Three schedules with one peak, which is past the stability limit of x^2."""
    return {
        "constant": Plan(peak=1.2, total=12, decay="constant").schedule(),
        "step decay": Plan(peak=1.2, total=12, decay="step", every=4, gamma=0.5).schedule(),
        "warmup + cosine": Plan(peak=1.2, total=12, warmup=4).schedule(),
    }


def descend(name: str, schedule: Schedule, x0: float, curvature: float) -> Descent:
    """Each update multiplies x by 1 - lr(t) x curvature."""
    if schedule.total > MAX_UPDATES:
        raise LrschedError(
            f"{name}: simulate runs up to {MAX_UPDATES:,} updates, not {schedule.total:,}. "
            f"Lower {option_name('total')}."
        )
    rates = schedule.lr(np.arange(schedule.total + 1))
    with np.errstate(all="ignore"):
        factors = np.concatenate([[x0], 1 - curvature * rates[:-1]])
        x, log10_x = np.cumprod(factors), np.cumsum(np.log10(np.abs(factors)))
        # Once the product leaves the range of a float it cannot come back, but the sum of logarithms can.
        if (lost := np.abs(log10_x) > _FLOAT_DECADES).any():
            first = int(lost.argmax())
            x[first:] = (np.cumprod(np.sign(factors)) * 10.0**log10_x)[first:]
        loss, log10_loss = curvature / 2 * x * x, np.log10(curvature / 2) + 2 * log10_x
    return Descent(name=name, rates=rates, x=x, loss=loss, log10_loss=log10_loss, limit=2 / curvature)
