"""One phase of the plan has another length, level or shape.

The first phase's length is the warmup, and the last one's end and level are the total and the floor. Those keep their
own causes, so a plan gets one verdict whether or not it is written as phases.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lrsched_cli.core.numbers import rate
from lrsched_cli.core.phases import last_rate
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis.cause import Explanation
from lrsched_cli.diagnosis.causes.mismatch import Mismatch
from lrsched_cli.diagnosis.causes.values import FloorMismatch, TotalMismatch, Variants, WarmupMismatch
from lrsched_cli.diagnosis.phase_ends import MovedEnd
from lrsched_cli.diagnosis.phase_variants import End, is_whole, planned_start, with_end, with_level, with_shape
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Search, Solving
from lrsched_cli.diagnosis.solvers import solve_rate

_MOST_SUSPECTS = 6
_MOST_FOLLOWERS = 4  # of the phases that may keep their lengths, only so few, or all, are tried
_MOST_PEAKS = 100
_MOST_ALTERNATIVES = 3
_COMMON_SHAPES = ("linear", "cosine", "one_minus_sqrt")
_ENDS: tuple[End, ...] = ("to", "from")


@dataclass(frozen=True, kw_only=True)
class PhaseMismatch(Mismatch):
    code = "phase_mismatch"
    key: str  # length, from, to or shape
    value: float | str
    planned: float | str

    @classmethod
    def variants(cls, search: Search) -> Variants:
        if not (search.schedule.is_phased and search.may_solve(Solving.VALUE)):
            return
        for index in _suspects(search):
            for cause, rank, other in (*_shapes(search, index), *_lengths(search, index), *_levels(search, index)):
                yield cause.in_phase(search.schedule, index), rank, other

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        """Where the rates cannot tell which phase it is, each explanation says so."""
        found = sorted(super().explain(search), key=lambda each: (each.rank, each.tie_break))
        causes = [each.cause for each in found if isinstance(each.cause, Mismatch)]
        for each, cause in zip(found, causes, strict=True):
            peers = (other for other in causes if other.at_update == cause.at_update)
            others = {_subject(other): other.described() for other in peers if _subject(other) != _subject(cause)}
            yield each._replace(cause=replace(cause, also_fits=list(others.values())[:_MOST_ALTERNATIVES] or None))

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        """A last phase that starts a quarter of its length late."""
        if not schedule.is_phased or len(schedule.segments) < 3:
            return []
        last = len(schedule.segments) - 2
        until = (3 * _start(schedule, last) + _start(schedule, last + 1) + 3) // 4
        return [with_end(schedule, last - 1, 0, until).lr(updates)]

    def symptom(self) -> str:
        if self.key == "length":
            return f"It lasts {self.value:,} updates, not {self.planned:,}."
        value, planned = (each if isinstance(each, str) else rate(each, 6) for each in (self.value, self.planned))
        verb = {"from": "starts at", "to": "goes to", "shape": "is"}[self.key]
        return f"It {verb} {value}, not {planned}."

    def remedy(self) -> str:
        if self.key == "length":
            return "Give that phase the intended length, in updates. Check whether its end counts from update 0."
        return f"Give that phase the intended {'shape' if self.key == 'shape' else 'rate'}."


def first_changed_phase(intended: Schedule, other: Schedule) -> Mismatch | None:
    """How `other` first departs from a plan of phases, if it has phases too."""
    if not (intended.is_phased and other.is_phased):
        return None
    for index in range(min(len(intended.segments), len(other.segments)) - 1):
        planned, found = (_facts(schedule, index) for schedule in (intended, other))
        for key in planned:
            if planned[key] != found[key]:
                if key == "length":
                    return _length_cause(intended, index, _start(other, index + 1)).in_phase(intended, index)
                return _value_cause(intended, index, key, found[key]).in_phase(intended, index)
    return None


def _subject(cause: Mismatch) -> tuple[int | None, str]:
    return cause.phase, cause.key if isinstance(cause, PhaseMismatch) else cause.code


def _start(schedule: Schedule, index: int) -> int:
    return math.ceil(planned_start(schedule, index))


def _facts(schedule: Schedule, index: int) -> dict[str, float | str]:
    segment, length = schedule.segments[index], _start(schedule, index + 1) - _start(schedule, index)
    shape = segment.shape
    if shape == "polynomial":
        shape = f"{shape} with power {segment.parameter:g}"
    return {"length": length, "from": segment.first, "to": last_rate(segment), "shape": shape}


def _is_last(schedule: Schedule, index: int) -> bool:
    return index == len(schedule.segments) - 2 and schedule.segments[index].phase == "decay"


def _length_cause(schedule: Schedule, index: int, until: int) -> Mismatch:
    if index == 0 and schedule.segments[1].start == schedule.warmup_end > 0:
        return WarmupMismatch(warmup_updates=until)
    if _is_last(schedule, index) and _start(schedule, index + 1) == schedule.total:
        return TotalMismatch(total_updates=until)
    return PhaseMismatch(key="length", value=until - _start(schedule, index), planned=_facts(schedule, index)["length"])


def _value_cause(schedule: Schedule, index: int, key: str, value: float | str) -> Mismatch:
    if key == "to" and _is_last(schedule, index):
        return FloorMismatch(floor=float(value))
    return PhaseMismatch(key=key, value=value, planned=_facts(schedule, index)[key])


def _suspects(search: Search) -> range:
    """The phases that may hold the fault, the latest first. A hold that lasts too long shows only in the next."""
    starts = search.schedule.starts
    last_good = int(search.updates[search.first_bad - 1]) if search.first_bad else 0
    first, last = (int(np.searchsorted(starts, update, side="right")) - 1 for update in (last_good, search.onset))
    last = min(last, len(starts) - 2)
    while first > 1 and search.schedule.segments[first - 1].shape == "constant":
        first -= 1
    return range(last, max(first - 2, last - _MOST_SUSPECTS, -1), -1)


def _lengths(search: Search, index: int) -> Variants:
    schedule = search.schedule
    later = len(schedule.segments) - 2 - index
    for followers in dict.fromkeys([*range(min(later, _MOST_FOLLOWERS)), max(later - 1, 0), later]):
        moved = MovedEnd(search, index, followers)
        for until in moved.solve():
            cause = _length_cause(schedule, index, until)
            rank = Rank.WARMUP
            if isinstance(cause, TotalMismatch):
                rank = Rank.TOTAL_AGAINST_THE_STATED if search.observed.total == schedule.total else Rank.TOTAL
            yield cause, rank, moved.at(until)


def _levels(search: Search, index: int) -> Variants:
    schedule = search.schedule
    if not is_whole(schedule, index):
        return
    for end in _ENDS:
        for carries in (True, False):
            variant = partial(with_level, schedule, index, end, carries=carries)
            for level in solve_rate(search, variant, _MOST_PEAKS):
                # A level is written as a rate or as a share of the peak.
                digits = min(significant_digits(level), significant_digits(level / schedule.peak))
                rank = Rank.ROUND_FLOOR if digits <= 1 else Rank.ODD_FLOOR
                yield _value_cause(schedule, index, end, float(level)), rank, variant(level)


def _shapes(search: Search, index: int) -> Variants:
    schedule = search.schedule
    own = schedule.segments[index].shape
    if own == "constant" or not is_whole(schedule, index):
        return
    for shape in _COMMON_SHAPES:
        if shape != own:
            yield _value_cause(schedule, index, "shape", shape), Rank.DECAY, with_shape(schedule, index, shape)
