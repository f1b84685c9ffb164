"""Re-plan a curve that no spec states, where its framework counts in epochs or rollouts and so follows a new batch."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from lrsched_cli.analysis.rescale.framework_keys import Edits
from lrsched_cli.analysis.rescale.plan import SCALE_RULES
from lrsched_cli.core.numbers import rate
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.frameworks import framework
from lrsched_cli.sources.frameworks.contract import Aim, OwnClock
from lrsched_cli.sources.resolve import revised
from lrsched_cli.sources.source import Source
from lrsched_cli.sources.spec.lengths import Length
from lrsched_cli.spelling import option_name


def own_clock_of(source: Source) -> OwnClock | None:
    return framework(source.framework).own_clock if source.framework else None


def rekeyed(
    source: Source, clock: OwnClock, batch: Mapping[str, Any], total: Length | None, rule: str | None
) -> tuple[Schedule, Edits]:
    """The keys for a new batch or total, and the schedule that they read back as."""
    if flagged := next((key for key in ("warmup", "total") if key in source.overrides.flags and total), None):
        raise LrschedError(f"{option_name(flagged)} hides the keys that would change. Set it in {source.name}.")
    old = source.schedule.batches.stages[-1]
    stage = replace(old, **batch)
    factor = ((stage.examples or 1) / (old.examples or 1)) ** SCALE_RULES[rule] if rule else 1
    aim = Aim(stage, old, Fraction(1), source.schedule.peak * factor)
    after, keys = _read_back(source, clock, aim)
    if total:
        after, keys = _read_back(source, clock, aim._replace(stretch=_stretch(total, after)))
    if after.schedule.peak != aim.peak:
        raise LrschedError(
            f"{source.title}: the new keys would give a peak of {rate(after.schedule.peak)}, not {rate(aim.peak)}. "
            f"{clock.peak_fix}"
        )
    caveat = f"No spec states this curve, so these are the rates that {source.framework} gives the keys below. "
    return after.schedule, Edits(keys, False, f"{caveat}Its lengths are whole {clock.unit}.")


def _read_back(source: Source, clock: OwnClock, aim: Aim) -> tuple[Source, dict[str, Any]]:
    keys = {key: value for key, value in clock.keys(source.settings, aim).items() if value != source.settings.get(key)}
    flags: dict[str, Any] = {"batch_size": None, "accumulation": None}
    wanted = {"workers": aim.batch.workers, "peak": aim.peak}
    flags |= {key: value for key, value in wanted.items() if key in source.overrides.flags}
    return revised(source, flags, keys), keys


def _stretch(total: Length, source: Source) -> Fraction:
    run = source.schedule
    if total.unit == "epochs" and source.at_epoch_ends:
        return total.amount / source.at_epoch_ends.total
    if total.lacks(run.batches):
        raise LrschedError(f"{source.title}: its updates in {total.unit} are not known. Give the total in updates.")
    return total.updates(run.batches, run.total) / run.total
