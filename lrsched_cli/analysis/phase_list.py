"""The phases that a run goes through, as `show` lists them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.shapes import SPANS


class PhaseFacts(NamedTuple):
    """A phase applies to the updates from `start` to just before `until`, where it would give `to_lr`."""

    number: int
    name: str
    start: int
    until: int
    from_lr: float
    to_lr: float
    shape: str


def phase_list(schedule: Schedule) -> list[PhaseFacts]:
    """Each phase that has an update. Those of a spec's `phases` keep their numbers there."""
    listed = []
    for number, ((start, name), (until, _)) in enumerate(pairwise(schedule.phases), 1):
        segment = schedule.segment_at(until - 1)
        end = schedule.position(segment.unit, until)
        is_stepped = segment.period is not None or segment.table is not None
        if is_stepped:  # at `until` it would already have jumped
            end = schedule.position(segment.unit, until - 1)
        elif segment.shape in SPANS:  # its end may lie between two updates
            end = min(end, segment.end)
        to_lr = float(segment.rates(np.array([float(end)]))[0]) * schedule.batches.stage_at(until - 1).rate_scale
        place = schedule.segment_names.index(name) + 1 if schedule.is_phased else number
        listed.append(PhaseFacts(place, name, start, until, schedule.lr(start), to_lr, segment.shape))
    return listed
