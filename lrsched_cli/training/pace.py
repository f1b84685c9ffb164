"""Whether a scheduler is stepped more often than its optimizers update.

An idle step is one with no update since the last. A preview makes only those, a loss scaler a few now and then, and
a loop that steps on every microbatch some before every update.
"""

import weakref
from collections.abc import Sequence
from typing import Any, Literal

from lrsched_cli.errors import ScheduleFault
from lrsched_cli.training.callers import ask_lightning_for_every_update
from lrsched_cli.training.optimizers import has_hooks, uncompiled

# How many updates in a row must follow idle steps, where the gradients do not show an overflow:
_EVENLY = 4  # after equally many, as accumulation gives
_UNEVENLY = 8  # after any number, as short epochs give
_WITH_CLEARED_GRADIENTS = 32  # which may have overflowed, but no loss scale halves so often


class Pace:
    """It sees the updates of torch's optimizers only, and says nothing of others."""

    def __init__(self, scheduler: object, optimizers: Sequence[Any]) -> None:
        self._scheduler = weakref.ref(scheduler)
        self._has_updated = False
        self._is_first_update = True
        self._idle_steps = 0  # since the last update
        self._idle_gradients = "none"  # at the first of them
        self._trains_on_gradients = False
        self._streak: list[tuple[int, bool]] = []  # the steps for each update, and whether they may have been skips
        for optimizer in filter(has_hooks, optimizers):
            handle = optimizer.register_step_post_hook(uncompiled(self._after_update))
            weakref.finalize(scheduler, handle.remove)

    def _after_update(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._has_updated = True
        if self._idle_steps and not self._trains_on_gradients:
            self._trains_on_gradients = _gradients([optimizer]) != "none"
        if self._is_first_update:
            self._is_first_update = False
            ask_lightning_for_every_update(self._scheduler())

    def note_step(self, optimizers: Sequence[Any]) -> None:
        """Raises `ScheduleFault`, and then notes nothing."""
        if not self._has_updated:
            if not self._idle_steps:
                self._idle_gradients = _gradients(optimizers)
            self._idle_steps += 1
            return
        if self._idle_steps and self._idle_gradients != "overflowed":
            # A loop that accumulates keeps its gradients until the update.
            may_be_skips = self._trains_on_gradients and self._idle_gradients == "none"
            streak = [*self._streak, (self._idle_steps + 1, may_be_skips)]
            _convict(streak)
            self._streak = streak
        elif self._streak:
            self._streak = []
        self._has_updated, self._idle_steps = False, 0


def _convict(streak: list[tuple[int, bool]]) -> None:
    steps = [count for count, _ in streak]
    # The latest updates whose idle steps cannot have been skips.
    sure = next((index for index, (_, may_be_skips) in enumerate(reversed(streak)) if may_be_skips), len(streak))
    is_even = sure >= _EVENLY and len(set(steps[-_EVENLY:])) == 1
    if is_even or sure >= _UNEVENLY or len(streak) >= _WITH_CLEARED_GRADIENTS:
        from lrsched_cli.diagnosis.causes.stepping import PerMicrobatch

        cause = PerMicrobatch(factor=max(steps[-_EVENLY:]))
        raise ScheduleFault(cause.code, cause.symptom(), cause.fix(), cause.facts())


def _gradients(optimizers: Sequence[Any]) -> Literal["none", "finite", "overflowed"]:
    """This waits for the device, so it is asked only around idle steps."""
    groups = [group for each in filter(has_hooks, optimizers) for group in each.param_groups]
    gradients = [each.grad for group in groups for each in group["params"] if each.grad is not None]
    values = [each._values() if each.is_sparse else each for each in gradients]
    # Each rank reads its own shard, since the others may not be asking.
    values = [each.to_local() if hasattr(each, "to_local") else each for each in values]
    if not all(each.isfinite().all() for each in values):
        return "overflowed"
    return "finite" if any(each.any() for each in values) else "none"
