"""`lrsched_cli.guard`."""

import sys
import warnings
import weakref
from typing import Any, Literal

from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.running.job import LiveJob
from lrsched_cli.analysis.running.optimizer import LiveOptimizer
from lrsched_cli.api.counts import update_number
from lrsched_cli.api.plans import PlanLike, source_of
from lrsched_cli.errors import LrschedError, MissingFacts, ScheduleFault
from lrsched_cli.training.callers import LOGGER
from lrsched_cli.training.probe.lrsched_tap import OWN_COUNT, SCALER_MODULES, Start, Tap, notice_skips, unwrapped

_TAPS: "weakref.WeakKeyDictionary[Any, Tap]" = weakref.WeakKeyDictionary()
_HOOKED_MODULES: set[str] = set()


class Guard:
    """The check of a run in progress. It stays on its optimizers until `remove()`, whether or not it is kept."""

    def __init__(self, optimizers: list[Any], job: LiveJob, on_fault: str) -> None:
        self._job = job
        self._taps = [Tap(each, _Sink(each, job.add_optimizer(), job, on_fault)) for each in optimizers]
        for optimizer, tap in zip(optimizers, self._taps, strict=True):
            if earlier := _TAPS.get(optimizer):  # a notebook's cell is run again
                earlier.remove()
            _TAPS[optimizer] = tap

    @property
    def updates(self) -> int:
        """The real updates that have been checked."""
        return max(optimizer.updates for optimizer in self._job.optimizers)

    @property
    def skipped(self) -> int:
        """The updates that a loss scaler has skipped."""
        return max(optimizer.skipped for optimizer in self._job.optimizers)

    def remove(self) -> None:
        """Stop checking, after judging the last updates."""
        for tap in self._taps:
            tap.remove()
        for tap in self._taps:
            tap.flush()
        self._job.finish()

    def __repr__(self) -> str:
        cause = self._job.fault.verdict.cause.code if self._job.fault else "ok"
        return f"<Guard cause={cause!r} updates={self.updates} skipped={self.skipped}>"


class _Sink:
    """Hands one optimizer's updates to the check. An optimizer that keeps no count gets one, for the next resume."""

    def __init__(self, optimizer: Any, live: LiveOptimizer, job: LiveJob, on_fault: str) -> None:
        self._optimizer, self._live, self._job, self._on_fault = weakref.ref(optimizer), live, job, on_fault
        self._needs_count = self._has_asked = False

    def start(self, start: Start) -> None:
        self._live.start(start)
        self._needs_count = not start.has_count

    def update(self, rates: list[float]) -> None:
        live = self._live
        live.update(rates)
        if live.is_placed:
            if self._needs_count and (optimizer := self._optimizer()):
                optimizer.param_groups[0][OWN_COUNT] = live.position
        elif not self._has_asked:
            self._has_asked = True
            _report(MissingFacts(f"guard: {self._job.obstacle()}", ["step"]), self._on_fault)

    def skip(self, rates: list[float]) -> None:
        if not self._live.skipped:
            LOGGER.warning("The loss scaler skipped an update, as is usual with fp16.")
        self._live.skip(rates)


def guard(
    optimizer: Any,
    plan: PlanLike = None,
    *,
    on_fault: Literal["raise", "warn"] = "raise",
    step: int | None = None,
    **keys: Any,
) -> Guard:
    """Check each rate that a torch optimizer applies, and raise `ScheduleFault` within a few updates of a fault.

    Your scheduler stays in charge. `optimizer` may be a list. A resumed run is placed by the optimizer's own count,
    or by `step`, the updates done before. `keys` are those of `load`.
    """
    if on_fault not in ("raise", "warn"):
        raise LrschedError(f"on_fault is {on_fault!r}: write 'raise' or 'warn'")
    optimizers = [unwrapped(each) for each in (optimizer if isinstance(optimizer, list | tuple) else [optimizer])]
    if not optimizers or not all(hasattr(each, "register_step_pre_hook") for each in optimizers):
        raise LrschedError("guard takes optimizers of torch 2.0 or later. For any other loop, use audit(follow=True).")

    def report(found: Audit) -> None:
        cause = found.verdict.cause
        others = "".join(f" Or it is {rival.code}: {rival.fix()}" for rival in found.verdict.rivals)
        _report(ScheduleFault(cause.code, cause.message(), cause.fix() + others, cause.facts()), on_fault)

    _hook_scalers()
    job = LiveJob(source_of(plan, **keys).schedule, update_number(step, "step"), report)
    return Guard(optimizers, job, on_fault)


def _report(error: Exception, on_fault: str) -> None:
    if on_fault == "raise":
        raise error
    warnings.warn(str(error), RuntimeWarning, stacklevel=1)


def _hook_scalers() -> None:
    for name in SCALER_MODULES:
        if name in sys.modules and name not in _HOOKED_MODULES:
            _HOOKED_MODULES.add(name)
            notice_skips(sys.modules[name], _TAPS.get)
