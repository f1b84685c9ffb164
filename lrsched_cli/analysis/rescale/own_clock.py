"""Re-plan a curve that no spec states, where its framework counts in epochs or rollouts and so follows a new batch."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from lrsched_cli.analysis.rescale.framework_keys import Edits
from lrsched_cli.analysis.rescale.plan import SCALE_RULES
from lrsched_cli.core.numbers import rate
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.sources.frameworks import framework
from lrsched_cli.sources.frameworks.contract import Aim, OwnClock
from lrsched_cli.sources.resolve import revised
from lrsched_cli.sources.source import Source
from lrsched_cli.sources.spec.lengths import Length, length
from lrsched_cli.spelling import option_name


def own_clock_of(source: Source) -> OwnClock | None:
    return framework(source.framework).own_clock if source.framework else None


def rekeyed(
    source: Source, clock: OwnClock, batch: Mapping[str, Any], total: Length | None, rule: str | None
) -> tuple[Schedule, Edits]:
    """The keys for a new batch or total, and the schedule that they read back as."""
    old, old_peak = source.schedule.batches.stages[-1], source.schedule.peak
    stage = replace(old, **batch)
    growth = (stage.examples or 1) / (old.examples or 1)
    _refuse_flagged_lengths(source, has_new_total=total is not None, has_new_batch=growth != 1)
    peak = old_peak * growth ** SCALE_RULES[rule] if rule else old_peak
    aim = Aim(batch=stage, old_batch=old, stretch=Fraction(1), peak=peak, old_peak=old_peak)
    after, keys = _read_back(source, clock, aim)
    if total:
        after, keys = _read_back(source, clock, aim._replace(stretch=_stretch(total, after)))
    if after.schedule.peak != aim.peak:
        raise LrschedError(
            f"{source.title}: the new keys would give a peak of {rate(after.schedule.peak)}, not {rate(aim.peak)}. "
            f"{clock.peak_fix}"
        )
    caveat = f"No spec states this curve, so these are the rates that {source.framework} gives the keys below. "
    return after.schedule, Edits(keys, as_flags=False, caveat=f"{caveat}Its lengths are whole {clock.unit}.")


def _refuse_flagged_lengths(source: Source, *, has_new_total: bool, has_new_batch: bool) -> None:
    """A length that a flag gives follows no key, and if it counts updates, no batch either."""
    for key in ("warmup", "total"):
        typed = source.overrides.flags.get(key)
        if typed is not None and (has_new_total or (has_new_batch and length(typed).unit == "updates")):
            raise LrschedError(f"{option_name(key)} hides the keys that would change. Set it in {source.name}.")


def _read_back(source: Source, clock: OwnClock, aim: Aim) -> tuple[Source, dict[str, Any]]:
    keys = {key: value for key, value in clock.keys(source.settings, aim).items() if value != source.settings.get(key)}
    # Flags would hide the new keys. Those for what stays as it was must still count.
    flags: dict[str, Any] = {}
    if aim.batch != aim.old_batch:
        flags |= {"batch_size": None, "accumulation": None}
    if aim.peak != aim.old_peak:
        flags["peak"] = None
    if "workers" in source.overrides.flags:
        flags["workers"] = aim.batch.workers
    try:
        return revised(source, flags, keys), keys
    except MissingFacts as error:
        if "peak" not in error.keys:
            raise
        raise LrschedError(f"{source.title}: no key gives a peak of {rate(aim.peak)}. {clock.peak_fix}") from None


def _stretch(total: Length, source: Source) -> Fraction:
    run = source.schedule
    if total.unit == "epochs" and source.at_epoch_ends:
        return total.amount / source.at_epoch_ends.total
    if total.lacks(run.batches):
        raise LrschedError(f"{source.title}: its updates in {total.unit} are not known. Give the total in updates.")
    return total.updates(run.batches, run.total) / run.total
