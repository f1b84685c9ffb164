"""From runs and schedules to loss curves, their bands and their order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.forecast.fitting import Law, fit_law
from lrsched_cli.analysis.forecast.history import history_of
from lrsched_cli.analysis.forecast.refusals import Target, check_fit, check_runs, check_search, misfit
from lrsched_cli.analysis.forecast.runs import Points, Run, cleaned
from lrsched_cli.analysis.forecast.search import Cooldown, search
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.sampling import corners, distinct, grid
from lrsched_cli.core.segments import Floats, Ints

TOO_CLOSE = 0.003  # above this predicted gap, 79 to 97% of pairs of ordinary public runs were in the right order
PROPOSED = "proposed"
_SKIPPED_SHARE = 0.1  # of the shortest run: the law does not describe the start
_CURVE_POINTS, _MOST_CORNERS = 256, 16
_AFTER_A_CORNER = np.append(0, np.geomspace(1e-4, 0.05, 24))  # shares of the run: the loss answers a drop quickly
_MUCH_LONGER = 2  # times the longest run
_PEAKS_DIFFER = 1.01
# The band is a rounded 90% quantile regression on public runs, and no confidence interval.
_BAND_LEAST, _BAND_OF_ONE_RUN, _BAND_PER_DOUBLING = 0.001, 0.004, 0.002  # of the loss
_BAND_OF_SPREAD = 0.6  # between the law's members


class Curve(NamedTuple):
    target: Target
    updates: Ints
    losses: Floats
    low: Floats
    high: Floats

    @property
    def final_loss(self) -> float:
        return float(self.losses[-1])


class Proposal(NamedTuple):
    plan: Plan
    tried: list[Cooldown]  # the best first

    @property
    def near_ties(self) -> list[Cooldown]:
        return [each for each in self.tried if is_too_close(each.final_loss, self.tried[0].final_loss)]

    @property
    def share_range(self) -> tuple[float, float]:
        """The shortest and the longest near tie that has the best one's shape and floor."""
        best = self.tried[0]
        alike = (each for each in self.near_ties if (each.decay, each.power) == (best.decay, best.power))
        shares = [each.share for each in alike if each.floor == best.floor]
        return min(shares), max(shares)


@dataclass(frozen=True)
class Forecast:
    runs: Sequence[Run]
    points: Sequence[Points]
    fitted: Sequence[Floats]  # the law at each run's points
    misfit: float
    curves: Sequence[Curve]  # in the order given, and then the proposal's
    proposal: Proposal | None
    notes: Sequence[str]

    @property
    def ranked(self) -> list[Curve]:
        return sorted(self.curves, key=lambda curve: curve.final_loss)

    def rivals(self, curve: Curve) -> list[Curve]:
        """The others whose order against it is too close to call."""
        return [each for each in self.ranked if each is not curve and is_too_close(each.final_loss, curve.final_loss)]


def is_too_close(one: float, other: float) -> bool:
    return abs(one - other) < TOO_CLOSE * min(one, other)


def predict(runs: Sequence[Run], targets: Sequence[Target], base: Plan | None = None) -> Forecast:
    """With `base`, the first target's plan without its decay, a cooldown is searched for too."""
    shortest = min(run.history.total for run in runs)
    start = max(1, round(_SKIPPED_SHARE * shortest), *(run.history.warmup for run in runs))
    check_runs(runs, targets, start)
    if base:
        check_search(runs)
    points = [cleaned(run, start) for run in runs]
    law, fitted = fit_law(runs, points)
    missed_by = misfit(points, fitted)
    check_fit(law, missed_by, points)
    proposal = None
    if base:
        tried = search(law, targets[0].history)
        proposal = Proposal(tried[0].applied_to(base, targets[0].history), tried)
        schedule = proposal.plan.schedule()
        targets = [*targets, Target(PROPOSED, schedule, history_of(schedule))]
    curves = [_curve(law, target, start, runs) for target in targets]
    notes = [*(note for run in runs for note in run.notes), *_cautions(runs, targets)]
    return Forecast(runs, points, fitted, missed_by, curves, proposal, notes)


def _curve(law: Law, target: Target, start: int, runs: Sequence[Run]) -> Curve:
    total = target.history.total
    after_corners = corners(target.schedule)[:_MOST_CORNERS, None] + total * _AFTER_A_CORNER
    early = np.geomspace(start, total, _CURVE_POINTS // 4).round()
    updates = distinct(np.concatenate([grid(start, total, _CURVE_POINTS), early, after_corners.ravel()]))
    updates = updates[(updates >= start) & (updates <= total)]
    members = law.losses([(target.history, updates.astype(np.float64))])
    losses = members.mean(axis=0)
    doublings = np.log2(np.maximum(1, updates / max(run.history.total for run in runs)))
    share = _BAND_LEAST + _BAND_OF_ONE_RUN / len(runs) + _BAND_PER_DOUBLING * doublings
    half_width = losses * share + _BAND_OF_SPREAD * np.ptp(members, axis=0)
    return Curve(target, updates, losses, losses - half_width, losses + half_width)


def _cautions(runs: Sequence[Run], targets: Sequence[Target]) -> Iterator[str]:
    if len(keys := dict.fromkeys(run.loss_key for run in runs)) > 1:
        yield f"The runs' losses have different names ({', '.join(keys)}). They must measure the same thing."
    longest = max(run.history.total for run in runs)
    for name, schedule, history in targets:
        if schedule.batches.updates_per_epoch and schedule.first_update("epochs", 1) < schedule.total:
            yield f"{name} repeats its data. Overfitting that starts after the runs' last row cannot be foreseen."
        if len(targets) > 1 and history.plateaus > 1:
            yield f"{name} has several plateaus. On public runs, such schedules were often ranked wrongly."
    if len(targets) > 1 and any(target.history.total > _MUCH_LONGER * longest for target in targets):
        yield "Do not rely on the order of schedules that are much longer than the runs."
    peaks = [target.history.peak for target in targets]
    if max(peaks) > _PEAKS_DIFFER * min(peaks):
        yield "The schedules' peaks differ. The law cannot tell which peak is better."
