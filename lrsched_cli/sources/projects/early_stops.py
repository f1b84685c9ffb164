"""A Trainer's schedule, cut where a callback ends the run. The curve stays that of the planned length."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lrsched_cli.core.batches import Batches, ceil_div
from lrsched_cli.core.from_rates import schedule_from_rates
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.sources.projects import refusals
from lrsched_cli.sources.projects.trainer_intrinsics import Handover
from lrsched_cli.sources.projects.trainer_stops import EpochLength
from lrsched_cli.sources.source import Origin, Source
from lrsched_cli.spelling import option

_SHORTEST_EPOCH = EpochLength(1, 1, 1)  # a stop that is not reached with this one is not reached with a longer one


def stopped_early(
    source: Source, run: Handover, known: Mapping[Any, float], microbatches: Callable[[], int | None]
) -> Source:
    """The same source if no callback ends the run. `microbatches` gives those of an epoch."""
    schedule, ends = source.schedule, []
    for stop in run.stops:
        epoch = _epoch(schedule.batches, microbatches) if stop.counts_epochs else _SHORTEST_EPOCH
        count = stop.updates({**known, run.total: schedule.total}, epoch or _SHORTEST_EPOCH)
        if count is None or count >= schedule.total:
            continue
        if not stop.is_timed or (epoch is None and schedule.batches.stated_epoch):
            raise LrschedError(
                f"{stop.site}: this callback may end the run early, at an update that cannot be worked out. "
                f"{refusals.after_the_run()}"
            )
        if epoch is None:
            keys = ["dataset_size", *([] if schedule.batches.first.workers else ["workers"])]
            asked = " and ".join(map(option, keys))
            raise MissingFacts(f"{stop.site}: this callback ends the run by its epochs. Pass {asked}.", keys)
        ends.append((count, stop.site))
    if not ends:
        return source
    count, site = min(ends)
    cut = schedule_from_rates(schedule.lr(range(count)), schedule.batches)
    origin = Origin("rule", f"the callback at {site}, of {schedule.total:,} planned")
    return replace(
        source, schedule=replace(cut, weight_decay=schedule.weight_decay), origins={**source.origins, "total": origin}
    )


def _epoch(batches: Batches, microbatches: Callable[[], int | None]) -> EpochLength | None:
    """None if it is unknown, or if the release counts other epochs than it runs, as those before 4.52 may."""
    updates, accumulation = batches.stated_epoch, batches.first.accumulation
    if not (updates and accumulation):
        return None
    count = updates if accumulation == 1 else microbatches()
    return EpochLength(updates, count, accumulation) if count and ceil_div(count, accumulation) == updates else None
