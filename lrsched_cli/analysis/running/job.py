"""The verdict on a live job, over all its optimizers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.groups import fixed_ratio
from lrsched_cli.analysis.running.applied import ROWS_TO_JUDGE, AppliedRates
from lrsched_cli.analysis.running.optimizer import LiveOptimizer
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.resuming import Jumped
from lrsched_cli.diagnosis.causes.values import PeakMismatch
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.variants import scaled
from lrsched_cli.spelling import option


class LiveJob:
    def __init__(self, schedule: Schedule | None, step: int | None, on_fault: Callable[[Audit], None]) -> None:
        """`step` is the updates done before this launch, if the user says so. `on_fault` is called once at most."""
        self.schedule, self.step = schedule, step
        self.optimizers: list[LiveOptimizer] = []
        self.fault: Audit | None = None
        self._on_fault = on_fault
        self._launches: dict[int, list[LiveOptimizer]] = {}

    def add_optimizer(self, launch: int = 0) -> LiveOptimizer:
        """A job that is restarted has several launches, each with optimizers of its own."""
        siblings = self._launches.setdefault(launch, [])
        step = self.step if len(self._launches) == 1 else None
        siblings.append(
            LiveOptimizer(f"optimizer {len(siblings) + 1}", self.schedule, step, partial(self._judge, siblings))
        )
        self.optimizers.append(siblings[-1])
        return siblings[-1]

    def finish(self) -> None:
        for optimizer in self.optimizers:
            optimizer.finish()

    def _judge(self, siblings: list[LiveOptimizer], optimizer: LiveOptimizer, found: Audit) -> None:
        """What looks like one optimizer's fault may be none, given the others."""
        suspect, verdict = optimizer.check, found.verdict
        assert suspect is not None
        optimizer.check = None
        never_fitted = optimizer.updates == suspect.doubts
        starts_far_on = never_fitted and verdict.may_be(Jumped) and not verdict.rank.is_suggested
        if optimizer.may_have_resumed and starts_far_on:
            optimizer.is_placed = False
            return
        if any(other.check and other.check.is_confirmed for other in siblings):
            if ratio := fixed_ratio(suspect.schedule, found.reading.observed):
                own_plan = scaled(suspect.schedule, ratio * suspect.schedule.peak)
                optimizer.check = AppliedRates(own_plan, optimizer.name, is_float32=suspect.is_float32)
                return
            if verdict.rank == Rank.UNEXPLAINED or optimizer.updates < ROWS_TO_JUDGE:
                return  # it may have a plan of its own
        if self.fault is None:
            self.fault = _without_a_refuted_peak(found, optimizer.base_rates, suspect.schedule.peak)
            self._on_fault(self.fault)

    def obstacle(self) -> str | None:
        """Why a job without a fault cannot be called healthy."""
        stepped = [optimizer for optimizer in self.optimizers if optimizer.updates]
        if not all(optimizer.is_placed for optimizer in stepped):
            return (
                "the job seems to be resumed, and its optimizer keeps no count of updates. "
                f"Pass {option('step')} with the updates done before this launch."
            )
        if stepped and not any(optimizer.check for optimizer in stepped):
            return "the optimizer has no rate in its parameter groups: it works out its own."
        return None

    def notes(self) -> Iterator[str]:
        has_several = any(len(siblings) > 1 for siblings in self._launches.values())
        for optimizer in self.optimizers:
            whose = f" of {optimizer.name}" if has_several else ""
            if optimizer.skipped:
                yield f"The loss scaler skipped {optimizer.skipped:,} updates{whose}, as is usual with fp16."
            if self.schedule and not self.fault and optimizer.updates and optimizer.check is None and has_several:
                yield f"The rates{whose} follow another curve, which may be a plan of its own, and were not checked."
            if self.schedule and optimizer.position > self.schedule.total:
                yield f"The updates{whose} went past the plan's total of {self.schedule.total:,}."


def _without_a_refuted_peak(found: Audit, base_rates: list[float], peak: float) -> Audit:
    """Early in a warmup, another peak gives the same rates as another length. The optimizer's base rate tells."""
    others = [cause for cause in found.verdict.causes if not isinstance(cause, PeakMismatch)]
    if not others or not any(math.isclose(base, peak, rel_tol=1e-6) for base in base_rates):
        return found
    return replace(found, reading=replace(found.reading, verdict=found.verdict.with_causes(others)))
