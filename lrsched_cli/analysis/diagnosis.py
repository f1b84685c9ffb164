"""The one diagnosis engine: every hypothesis is tried on the evidence, and the simplest that fits wins."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from lrsched_cli.analysis import edits, position_faults, value_faults
from lrsched_cli.analysis.case import Case, Evidence, Explanation
from lrsched_cli.core.schedule import Schedule

# A "fixed" hypothesis has no free parameter. The others solve for a position on the curve, or for one of its values.
Kind = Literal["fixed", "position", "value"]
HYPOTHESES: tuple[tuple[Kind, Callable[[Case], Iterator[Explanation]]], ...] = (
    ("fixed", position_faults.off_by_one),
    ("fixed", position_faults.too_often),
    ("fixed", position_faults.never_stepped),
    ("fixed", position_faults.restarted_just_now),
    ("position", position_faults.skipped_updates),
    ("position", position_faults.restarted),
    ("position", position_faults.per_epoch),
    ("position", position_faults.stopped),
    ("position", position_faults.too_often_from_some_update),
    ("position", position_faults.too_often_by_another_factor),
    ("position", position_faults.jumped),
    ("value", position_faults.too_slowly),
    ("value", value_faults.total_mismatch),
    ("value", value_faults.warmup_mismatch),
    ("value", value_faults.peak_mismatch),
    ("value", value_faults.floor_mismatch),
    ("value", value_faults.both_lengths),
)
ALL_KINDS: tuple[Kind, ...] = ("fixed", "position", "value")
_UNEXPLAINED = Explanation("unexplained", 100)
_WORTH_NAMING = 2  # a rival that assumes this much more than the winner is still mentioned


@dataclass(frozen=True)
class Verdict:
    cause: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    also_fits: tuple[str, ...] = ()
    first_bad_update: int | None = None
    cost: float = 0

    @property
    def ok(self) -> bool:
        return self.cause == "ok"


def diagnose(schedule: Schedule, evidence: Evidence, kinds: Sequence[Kind] = ALL_KINDS) -> Verdict:
    case = Case(schedule, evidence)
    if case.first_bad == case.size:
        return Verdict("ok")
    tried = [test for kind, test in HYPOTHESES if kind in kinds and (kind == "fixed" or case.can_solve)]
    best, *rest = sorted([_UNEXPLAINED, *(found for test in tried for found in test(case))], key=lambda e: e.cost)
    rivals = [found.cause for found in rest if found.cost <= best.cost + _WORTH_NAMING]
    if best.cause in ("off_by_one", "restarted", "skipped_updates") or case.size == 1:
        # A jump is the general form of every shift, and says nothing beside a named one.
        rivals = [cause for cause in rivals if cause != "jumped"]
    if best.cause == "never_stepped":
        # With an absurd enough value, almost any hypothesis gives a flat line.
        rivals = [cause for cause in rivals if cause in ("per_epoch", "restarted")]
    also_fits = tuple(cause for cause in dict.fromkeys(rivals) if cause != best.cause)
    return Verdict(best.cause, best.facts, also_fits, case.onset, best.cost)


def not_ruled_out(schedule: Schedule, evidence: Evidence) -> list[str]:
    """Faults of ordinary size that healthy evidence would fit as well."""
    updates, stage = evidence.updates, schedule.batches.first
    probes = {}
    if schedule.warmup or schedule.decay != "constant":  # a flat curve has no wrong place
        probes["off_by_one"] = [schedule.lr(updates + 1), schedule.lr(np.maximum(updates - 1, 0))]
        for cause, factor in (("per_microbatch", stage.accumulation), ("per_worker", stage.workers)):
            if factor and factor > 1:
                probes[cause] = [schedule.lr(updates * factor)]
        probes["never_stepped"] = [schedule.lr(updates * 0)]
    probes["peak_mismatch"] = [edits.scaled(schedule, factor * schedule.peak).lr(updates) for factor in (0.9, 1.1)]
    probes["warmup_mismatch"] = [edits.with_warmup(schedule, schedule.warmup * 5 // 4 + 2).lr(updates)]
    if schedule.last_span:
        probes["total_mismatch"] = [edits.with_total(schedule, schedule.total * 11 // 10 + 1).lr(updates)]
        probes["floor_mismatch"] = [edits.with_floor(schedule, schedule.floor + schedule.peak / 20).lr(updates)]
    return [cause for cause, predictions in probes.items() if any(evidence.agrees(each).all() for each in predictions)]
