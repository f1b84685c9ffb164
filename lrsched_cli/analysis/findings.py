"""What a schedule will do, and where it breaks the promise of its keys."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lrsched_cli.core.phases import last_rate
from lrsched_cli.core.sampling import first_where, highest, landmarks
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.sums import Totals, totals
from lrsched_cli.sources.source import Finding, Source

_MATCH = "Make the decay end with the run: check its length, and any num_cycles or gamma."
_ROUNDING = 1e-9  # a rate this close to the peak, as a share of it, is the peak
_SHORT_OF_PEAK = 1e-4  # a smaller shortfall would print as 100.00%


@dataclass(frozen=True)
class Preflight:
    """What can be said of a run before it starts."""

    source: Source
    highest_update: int
    totals: Totals
    findings: tuple[Finding, ...]


def preflight(source: Source) -> Preflight:
    """The source's own findings, and those that its rates show."""
    schedule, top = source.schedule, highest(source.schedule)
    waived = set(source.own_findings)
    if source.is_code:  # its peak is worked out from its rates, so no one has promised it
        waived.add("peak_not_reached")
    unkept = (each for each in _unkept_promises(schedule, top, source.tick) if each.code not in waived)
    findings = (*source.findings, *unkept, *_past_the_curve(schedule, source.tick))
    return Preflight(source, top, totals(schedule), findings)


def _unkept_promises(schedule: Schedule, top: int, tick: str) -> Iterator[Finding]:
    total, warmup, last = schedule.total, schedule.warmup, schedule.lr(schedule.total - 1)
    if warmup >= total:
        message = f"The warmup of {warmup:,} {tick}s fills the run of {total:,}, which ends at {last:.4g}. Shorten it."
        yield Finding("warmup_covers_run", message)
    share = schedule.lr(top) / schedule.peak / schedule.batches.stage_at(top).rate_scale
    if share > 1 + _ROUNDING:
        message = (
            f"The rate climbs past the peak, to {schedule.lr(top):.4g} at {tick} {top:,}. Lower the floor or gamma."
        )
        yield Finding("above_peak", message)
    if share < 1 - _SHORT_OF_PEAK and not _passes_peak_between_updates(schedule):
        fix = "Shorten the warmup." if warmup >= total else "Start the decay at W (in timm, set warmup_prefix)."
        fix = "Take a phase to 100%, or lower the peak." if schedule.is_phased else fix
        message = f"The highest rate is {schedule.lr(top):.6g}, {share:.2%} of the peak, at {tick} {top:,}. {fix}"
        yield Finding("peak_not_reached", message)
    if warmup < total and (reason := _why_unfinished(schedule, top, tick)):
        yield Finding("decay_unfinished", reason)


def _why_unfinished(schedule: Schedule, top: int, tick: str) -> str | None:
    total, horizon, last = schedule.total, schedule.horizon, schedule.lr(schedule.total - 1)
    outlasts_run = horizon is not None and horizon > _first_tick_after(schedule)
    if outlasts_run and schedule.floor < schedule.peak and last != schedule.floor:
        return (
            f"The decay ends at {tick} {horizon:,}, but the run stops at {total:,}, with a rate of {last:.4g} "
            f"rather than {schedule.floor:.4g}. {_MATCH}"
        )
    ends_in_first_epoch = schedule.indexed_by == "epochs" and not schedule.position("epochs", total - 1)
    if ends_in_first_epoch and schedule.decay != "constant":
        return (
            f"The run of {total:,} updates ends in its first epoch, so the rate never moves. "
            "Write the total with its unit, such as '90 epochs'."
        )
    if schedule.decay == "step" and last == schedule.lr(top) and last > schedule.floor:
        return f"No drop falls within the run's {total:,} {tick}s. Move the first one earlier."
    return None


def _first_tick_after(schedule: Schedule) -> int:
    """The latest that a decay can end with the run. Some frameworks end theirs one update after it."""
    if schedule.indexed_by != "epochs":
        return schedule.total + 1
    last_epoch = schedule.batches.whole_epochs(np.array([schedule.total - 1.0]))
    return int(schedule.batches.epoch_starts(last_epoch + 1)[0])


def _passes_peak_between_updates(schedule: Schedule) -> bool:
    """A warmup that ends between two updates reaches the peak, though no update lands on it."""
    if len(schedule.segments) == 1:
        return False
    if schedule.is_phased:  # a phase may reach the peak just as the next one jumps away, or the run ends
        return any(schedule.peak in (each.first, last_rate(each)) for each in schedule.segments)
    index = next((index for index, each in enumerate(schedule.segments) if index and each.phase != "warmup"), 1)
    end, following = schedule.starts[index], schedule.segments[index]
    if end >= schedule.total:
        return False
    if following.unit == "epochs":
        is_between = schedule.position("epochs", end) > following.start
        rates = following.rates(np.array([following.start], dtype=np.float64))
    else:
        is_between, rates = end % 1 != 0, schedule.lr(np.array([end]))
    return bool(is_between and np.isclose(rates[0], schedule.peak, rtol=_ROUNDING, atol=0))


def _past_the_curve(schedule: Schedule, tick: str) -> Iterator[Finding]:
    last, horizon = schedule.total - 1, schedule.horizon
    updates = landmarks(schedule, 0, last)
    if horizon is not None and horizon < last and schedule.segment_at(last) is schedule.last_span:
        rates = schedule.lr(landmarks(schedule, horizon, last))
        if rates.max() > rates[0]:
            message = f"The decay ends at {tick} {horizon:,}, then the rate climbs again, to {rates.max():.4g}."
            yield Finding("rises_after_end", f"{message} {_MATCH}")
    if (first := first_where(lambda t: schedule.lr(t) < 0, updates)) is not None:
        message = f"From {tick} {first:,} the rate is below zero, and training undoes itself."
        yield Finding("negative_rate", f"{message} {_MATCH}")
    alive = updates[schedule.lr(updates) != 0]
    after = landmarks(schedule, int(alive[-1]) if len(alive) else 0, last)
    # One last update at zero is how several frameworks end.
    if (first := first_where(lambda t: schedule.lr(t) == 0, after)) is not None and first < last:
        message = f"The last {last - first + 1:,} {tick}s, from {first:,}, have a rate of 0 and change nothing."
        yield Finding("dead_updates", f"{message} {_MATCH}")
