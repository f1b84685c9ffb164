"""What the law must not be asked. Each limit is where it failed on public runs, or where their evidence ends."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, NoReturn

import numpy as np

from lrsched_cli.analysis.forecast.fitting import Law
from lrsched_cli.analysis.forecast.history import History
from lrsched_cli.analysis.forecast.runs import Points, Run, median, noise_of
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats
from lrsched_cli.errors import LrschedError
from lrsched_cli.spelling import option, option_name

_DECAYED = 0.6  # of the peak; one step down to this was enough
_PEAKS_APART = 1.1  # a guess: the nearest peaks that were measured are 2x apart
_WARMUPS_APART, _WARMUP_OFFSET = 1.1, 2  # frameworks count a warmup differently, by an update or two
_FURTHEST = 3.5  # times the longest run
_RESTART = 0.05  # of the peak
_FEWEST_OF_A_RUN, _FEWEST_IN_ALL = 6, 16
_MOST_BINS, _LEAST_RISE, _RISE_NOISES = 32, 0.003, 5
_PARTS, _MISFIT = 8, 0.003
_BLUR = 0.002  # the noise of one part's mean; beyond it, only luck keeps the misfit under its limit
_DECAYS_APART, _DECAYS_RATIO = 0.2, 2  # a long decay exceeds a short one by this share of the run, and this factor


class Target(NamedTuple):
    """A schedule to forecast."""

    name: str
    schedule: Schedule
    history: History


def same_warmup(earliest: float, latest: float, warmup: int) -> bool:
    return earliest / _WARMUPS_APART - _WARMUP_OFFSET <= warmup <= latest * _WARMUPS_APART + _WARMUP_OFFSET


def another_warmup(name: str, updates: str, target: Target) -> LrschedError:
    return LrschedError(
        f"{name} warms up for {updates} updates, and {target.name} for {count(target.history.warmup)}. "
        f"The law was not measured across warmups. Give all the same one, as with {option('warmup')}."
    )


def refuse_batch_changes(name: str) -> NoReturn:
    raise LrschedError(f"{name}: its batch changes, which the law was not measured on. Keep to one batch.")


def check_targets(targets: Sequence[Target]) -> None:
    for target in targets:
        if target.schedule.batches.varies:
            refuse_batch_changes(target.name)
        _check_no_restart(target)
        if not same_warmup(target.history.warmup, target.history.warmup, targets[0].history.warmup):
            raise another_warmup(target.name, count(target.history.warmup), targets[0])


def check_runs(runs: Sequence[Run], targets: Sequence[Target], start: int) -> None:
    """`start` is the first update that is fitted."""
    _check_one_setting(runs, targets)
    _check_enough_losses(runs, start)
    for run in runs:
        _check_no_restart(run)
        _check_loss_falls(run)
    if not any(map(_decays, runs)):
        raise LrschedError(
            f"no run's rate falls to {_DECAYED:.0%} of its peak, so nothing shows what a decay gains. "
            "Add a run with a decay: a short cooldown from a checkpoint will do."
        )
    longest = max(run.history.total for run in runs)
    for name, _, history in targets:
        if history.total > _FURTHEST * longest:
            raise LrschedError(
                f"{name}: its {count(history.total)} updates are over {_FURTHEST} times the longest run's "
                f"{count(longest)}, and the law was not measured that far. Add a longer run, or shorten it."
            )
        if history.total <= start:
            raise LrschedError(f"{name}: ends by update {count(start)}, where the fit only begins. Lengthen it.")


def _decays(run: Run) -> bool:
    return bool(run.history.after_warmup[1].min() <= _DECAYED * run.history.peak * (1 + 1e-6))


def _check_one_setting(runs: Sequence[Run], targets: Sequence[Target]) -> None:
    everything: list[Run | Target] = [*runs, *targets]
    low, *_, high = sorted(everything, key=lambda each: each.history.peak)
    if high.history.peak > _PEAKS_APART * low.history.peak * (1 + 1e-9) or not low.history.peak > 0:
        raise LrschedError(
            f"{high.name} peaks at {rate(high.history.peak, 4)}, and {low.name} at {rate(low.history.peak, 4)}. "
            "The law does not carry over to another peak, and cannot choose one. Keep all within 10% of each other."
        )
    batches = [(run.batch, run.name) for run in runs]
    batches += [(target.schedule.batches.first.global_batch, target.name) for target in targets]
    if len(known := {batch: name for batch, name in batches if batch}) > 1:
        (one, first), (other, second), *_ = known.items()
        raise LrschedError(
            f"{first} has a batch of {count(one)}, and {second} of {count(other)}. "
            "The law was not measured across batches. Keep to one."
        )
    for a, b in combinations(runs, 2):
        if np.array_equal(a.losses, b.losses):
            raise LrschedError(f"{a.name} and {b.name} hold the same losses, which count only once. Leave one out.")


def _check_enough_losses(runs: Sequence[Run], start: int) -> None:
    counts = [int(np.count_nonzero(run.updates >= start)) for run in runs]
    if min(counts) < _FEWEST_OF_A_RUN or sum(counts) < _FEWEST_IN_ALL:
        run = runs[counts.index(min(counts))]
        raise LrschedError(
            f"{run.name}: has {min(counts)} values of {run.loss_key} from update {count(start)} on. The fit needs "
            f"{_FEWEST_OF_A_RUN} of each run, and {_FEWEST_IN_ALL} in all. Add a run, or choose another loss with "
            f"{option('loss_key')}."
        )


def _check_no_restart(each: Run | Target) -> None:
    knots, rates = each.history.after_warmup
    climbs = rates - np.minimum.accumulate(rates) > _RESTART * each.history.peak
    if climbs.any():
        raise LrschedError(
            f"{each.name}: its rate climbs again by update {count(knots[climbs.argmax()])}. "
            "The law was not measured on restarts. Leave it out."
        )


def _check_loss_falls(run: Run) -> None:
    bins = min(_MOST_BINS, len(run.losses) // 3)
    medians = [median(part) for part in np.array_split(run.losses, bins)]
    rise = medians[-1] / min(medians) - 1
    if rise > max(_LEAST_RISE, _RISE_NOISES * noise_of(run.losses) * math.sqrt(bins / len(run.losses))):
        raise LrschedError(
            f"{run.name}: {run.loss_key} rises, and ends {rise:.1%} above its lowest. "
            "The law describes neither overfitting nor divergence. Leave this run out."
        )


def misfit(points: Sequence[Points], fitted: Sequence[Floats]) -> float:
    """The RMS of the median relative residual in each eighth of each run."""
    residuals = [own / each.losses - 1 for each, own in zip(points, fitted, strict=True)]
    medians = [median(part) for own in residuals for part in np.array_split(own, min(_PARTS, len(own)))]
    return math.sqrt(sum(each * each for each in medians) / len(medians))


def check_fit(law: Law, missed_by: float, points: Sequence[Points]) -> None:
    if not missed_by <= _MISFIT:
        raise LrschedError(
            f"the law misses these runs by {missed_by:.2%}, and the limit is {_MISFIT:.1%}. A noisy training loss, "
            "slow spikes, or runs of different models or data do that. Use runs that differ only in their decay and "
            f"length, and a validation loss ({option('loss_key')})."
        )
    if sum(each.noise**2 * _PARTS / len(each.losses) for each in points) > len(points) * _BLUR**2:
        raise LrschedError(
            "these losses are too noisy to fit, as a training loss usually is. "
            f"Log the loss more often, or choose a validation loss with {option('loss_key')}."
        )
    if not all((member.weights[1:] > 0).all() for member in law.members):
        raise LrschedError(
            "in the fit, training longer or lowering the rate does not lower the loss, so the law does not describe "
            "these runs. They may be about to overfit. If they are only cooldowns, add the run that they branched off."
        )


def check_search(runs: Sequence[Run]) -> None:
    shares = [run.history.decay_share for run in runs if _decays(run)]
    if max(shares) < max(min(shares) + _DECAYS_APART, min(shares) * _DECAYS_RATIO):
        found = " and ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))
        raise LrschedError(
            f"{option_name('search')} needs a short decay and a long one among the runs, such as a 20% cooldown and "
            f"a cosine. These decay over {found} of their length. Add such a run, or forecast without a search."
        )
