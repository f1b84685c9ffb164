"""Try a grid of cooldowns at a schedule's own peak, warmup and length."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.forecast.fitting import Law
from lrsched_cli.analysis.forecast.history import History
from lrsched_cli.core.plan import Plan

_SHARES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
_SHAPES = (("linear", 1.0), ("cosine", 1.0), ("one_minus_sqrt", 1.0), ("polynomial", 1.5), ("polynomial", 2.0))
_FLOORS = (0.0, 0.03, 0.1)  # of the peak
_FINE = 10**6
_PLACES = np.linspace(0, 1, 129) ** 2  # closer at the start, where 1 - sqrt is steep


class Cooldown(NamedTuple):
    share: float  # of the total; the longest starts where the warmup ends
    decay: str
    power: float
    floor: float
    final_loss: float = 0.0

    def start(self, history: History) -> int:
        return max(history.warmup, min(history.total - 1, round(history.total * (1 - self.share))))

    def applied_to(self, plan: Plan, history: History) -> Plan:
        floor = float(f"{self.floor * plan.peak:.12g}")
        return replace(plan, decay=self.decay, power=self.power, floor=floor, decay_start=self.start(history))


def search(law: Law, base: History) -> list[Cooldown]:
    """Every cooldown of the grid, the lowest final loss first."""
    falls = {
        (decay, power): Plan(peak=1.0, total=_FINE, decay=decay, power=power).schedule().lr(_PLACES * _FINE)
        for decay, power in _SHAPES
    }
    end = np.array([float(base.total)])
    grid = [Cooldown(share, *shape, floor) for share, shape, floor in product(_SHARES, _SHAPES, _FLOORS)]

    def history(cooldown: Cooldown) -> History:
        start, fall = cooldown.start(base), falls[cooldown.decay, cooldown.power]
        knots = start + _PLACES * (base.total - start)
        rates = base.peak * (cooldown.floor + (1 - cooldown.floor) * fall)
        return History(knots, rates, base.warmup, base.total)

    losses = law.losses([(history(cooldown), end) for cooldown in grid]).mean(axis=0).tolist()
    tried = [cooldown._replace(final_loss=loss) for cooldown, loss in zip(grid, losses, strict=True)]
    return sorted(tried, key=lambda cooldown: cooldown.final_loss)
