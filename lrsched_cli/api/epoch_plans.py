"""The plan for a log with one row an epoch, which may do without a count of updates."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.api.releases import as_releases
from lrsched_cli.core.schedule import one_update_an_epoch
from lrsched_cli.diagnosis.observations import slack
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.sources.resolve import OnlyInEpochs
from lrsched_cli.sources.source import Source

_LONG_RUN = 1_000_000  # updates, so that a length that counts them shows
_EPOCH_FACTS = {"dataset_size", "updates_per_epoch"}


class EpochPlan(NamedTuple):
    source: Source
    missing: MissingFacts | None = None  # set if only each epoch's first rate is known, so it cannot convict


def epoch_plan(read: Callable[[Mapping[str, Any]], Source]) -> EpochPlan:
    """`read` gives the plan with more keys. It is in epochs if that is all it says, or if its updates span epochs."""
    try:
        source = read({})
    except OnlyInEpochs as only:
        return EpochPlan(replace(only.source, schedule=one_update_an_epoch(only.source.schedule)))
    except MissingFacts as missing:
        if not _EPOCH_FACTS.isdisjoint(missing.keys):
            with suppress(LrschedError):
                if found := _at_any_size(read, missing):
                    return found
        raise
    return EpochPlan(at_epoch_ends(source))


def other_releases(source: Source) -> Iterator[Source]:
    """The plan as its framework's other releases read it, where the release is open and matters."""
    from lrsched_cli.sources.frameworks import framework

    if source.framework and any(finding.code == "version_dependent" for finding in source.findings):
        yield from map(at_epoch_ends, as_releases(source, framework(source.framework).versions))


def at_epoch_ends(source: Source) -> Source:
    return replace(source, schedule=source.at_epoch_ends, in_epochs=True) if source.at_epoch_ends else source


def _at_any_size(read: Callable[[Mapping[str, Any]], Source], missing: MissingFacts) -> EpochPlan | None:
    """The plan is read with epochs of one update and of many. What the two agree on does not depend on the size."""
    source = read({"updates_per_epoch": 1})
    short, length = source.schedule, max(2, _LONG_RUN // source.schedule.total)
    long, epochs = read({"updates_per_epoch": length}).schedule, np.arange(min(short.total, _LONG_RUN))

    def agree(within: int) -> bool:
        apart = np.abs(long.lr(epochs * length + within) - short.lr(epochs))
        return bool((apart <= slack(short.peak, float32=short.float32)).all())

    if long.total != short.total * length or not agree(0):
        return None
    in_epochs = replace(source, schedule=one_update_an_epoch(short), in_epochs=True)
    return EpochPlan(in_epochs, None if agree(length // 2) and agree(length - 1) else missing)
