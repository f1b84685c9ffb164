"""Whether a scheduler's saved counter is where the updates done should have left it."""

from dataclasses import replace

import numpy as np

from lrsched_cli.core.clock import Clock
from lrsched_cli.core.sampling import landmarks
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import rise
from lrsched_cli.diagnosis.causes.resuming import Restarted
from lrsched_cli.diagnosis.causes.skips import most_skips
from lrsched_cli.diagnosis.causes.stepping import NeverStepped, PerEpoch, epoch_tick
from lrsched_cli.diagnosis.engine import Verdict, diagnose
from lrsched_cli.diagnosis.observations import Observations
from lrsched_cli.diagnosis.search import Solving
from lrsched_cli.errors import NoVerdict
from lrsched_cli.evidence.records import Checkpoint, OptimizerState

_FAR = 2.0**62  # past any counter
_UNDER_ONE_STEP = 0.25  # as a tolerance, it lets only the same count agree


def is_in_step(schedule: Schedule, counter: int, done: int) -> bool:
    """Whether it counts the updates done, or under a plan that moves once an epoch, the epochs."""
    return counter in (done, done // (epoch_tick(schedule) or 1))


def counter_verdict(
    schedule: Schedule, saved: Checkpoint, optimizer: OptimizerState, counter: int, done: int
) -> Verdict:
    """On a curve whose rate is its position, the causes of wrong rates judge a counter."""
    ramp = replace(rise(_FAR, 0.0, _FAR), unit="epochs" if epoch_tick(schedule) else "updates")
    line = Schedule((ramp,), 2 * max(counter, done), _FAR, clock=Clock(schedule.batches))
    skipped = saved.skipped
    if skipped is None and optimizer.step is not None and 0 <= done - optimizer.step <= most_skips(done):
        skipped = done - optimizer.step
    counts_epochs = _is_epoch(saved, counter) and not epoch_tick(schedule)
    epoch_length = max(2, done // counter) if counter else done + 1
    observed = Observations(
        updates=np.array([done]),
        rates=np.array([float(counter)]),
        tolerance=np.array([_UNDER_ONE_STEP]),
        updates_per_epoch=np.array([epoch_length]) if counts_epochs else None,
        skipped=None if skipped is None else np.array([skipped]),
    )
    verdict = diagnose(line, observed, Solving.POSITION | Solving.SKIPS)
    # One counter only brackets the length of an epoch.
    verdict = verdict.with_causes([PerEpoch() if isinstance(cause, PerEpoch) else cause for cause in verdict.causes])
    if isinstance(verdict.cause, Restarted | PerEpoch) and (counter == 0 or counts_epochs):
        # A counter that is still 0 never stepped, and one that equals the epoch counts epochs, however small it is.
        return verdict.preferring(NeverStepped if counter == 0 else PerEpoch)
    return verdict


def _is_epoch(saved: Checkpoint, counter: int) -> bool:
    """Whether the counter is the saved epoch, read before or after that epoch's step."""
    return saved.epoch is not None and counter - saved.epoch in (0, 1)


def why_harmless(schedule: Schedule, saved: Checkpoint, counter: int, done: int) -> str | None:
    """Why a counter that is out of step does no harm, given that the saved rate is right. None if it does."""
    ahead = landmarks(schedule, min(done, schedule.total))
    position = counter * (epoch_tick(schedule) or 1)
    if np.array_equal(schedule.lr(ahead), schedule.lr(np.maximum(ahead + position - done, 0))):
        return f"The scheduler's counter is {counter:,}, which changes no rate from here on."
    is_multiple = counter > done > 0 and counter % done == 0
    counts_epochs = counter > 0 and (_is_epoch(saved, counter) or (counter < done and done % counter == 0))
    would_show = not Observations.lone(schedule, position, schedule.lr(done), 0).follows(schedule)
    if would_show and (is_multiple or counts_epochs):
        return f"The scheduler's counter is {counter:,} and its rate is right, so its lengths were scaled to match."
    if is_multiple and counter == done * (schedule.batches.stage_at(done).workers or 1):
        raise NoVerdict(
            f"{saved.name}: the scheduler steps {counter // done} times for each update, which is right only if its "
            "warmup and total were multiplied to match. The curve is too flat here to tell; audit the run's log."
        )
    return None
