"""Whether, and where, two schedules differ."""

import numpy as np

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.search import shared_range
from lrsched_cli.core.segments import Floats, Mask

_RELATIVE_NOISE = 1e-11  # a power over a long run loses several of float64's digits
_NOISE_NEAR_ZERO = 1e-15  # as a share of the peak: a difference of rates near it is no more exact


def apart(ours: Floats, theirs: Floats, peak: float) -> Mask:
    """Where rates differ by more than two float64 evaluations of one formula can."""
    return np.abs(ours - theirs) > _RELATIVE_NOISE * np.abs(ours) + _NOISE_NEAR_ZERO * peak


def first_difference(a: Schedule, b: Schedule, start: int = 0, stop: int | None = None) -> int | None:
    """The first update at which the rates differ, if there is one."""
    if (a.segments, a.clock, a.total, a.holds_end) == (b.segments, b.clock, b.total, b.holds_end):
        return None
    return shared_range(a, b, start, stop).first(lambda t: apart(a.lr(t), b.lr(t), a.peak))


def same_rates(a: Schedule, b: Schedule) -> bool:
    """Whether two runs are equally long and apply the same rates."""
    return a.total == b.total and first_difference(a, b) is None


def headline(schedule: Schedule) -> dict[str, object]:
    """The values by which people know a schedule, under their JSON names."""
    return {
        "peak": schedule.peak,
        "floor": schedule.floor,
        "warmup_updates": schedule.warmup,
        "total_updates": schedule.total,
        "decay": schedule.decay,
        "global_batch": schedule.batches.first.global_batch,
    }


def differences(old: Schedule, new: Schedule) -> list[str]:
    """In words, how `new` departs from `old` in rates or in examples per update. Empty if it does not."""
    found = []
    if not same_rates(old, new):
        before, after = headline(old), headline(new)
        del before["global_batch"]
        found = [f"{key} was {value} and is now {after[key]}" for key, value in before.items() if value != after[key]]
        update = first_difference(old, new)
        if update is not None:
            found.append(f"lr({update}) was {old.lr(update):.10g} and is now {new.lr(update):.10g}")
    for update in sorted({stage.at for schedule in (old, new) for stage in schedule.batches.stages}):
        was, now = (schedule.batches.stage_at(update).global_batch for schedule in (old, new))
        if was and now and was != now:
            return [*found, f"global_batch from update {update} was {was} and is now {now}"]
    return found
