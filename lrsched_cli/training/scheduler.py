"""Drive an optimizer with a schedule."""

import math
from collections.abc import Mapping
from typing import Any, Protocol

from lrsched_cli.core.difference import differences
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.training.stored_state import from_state, to_state

_FLOAT32_ROUNDING = 1e-6  # a rate that is held in a tensor has only this precision


class Optimizer(Protocol):
    """Anything with parameter groups, as torch's optimizers have."""

    @property
    def param_groups(self) -> list[dict[str, Any]]: ...


class Scheduler:
    """Sets each parameter group's rate to lr(t) times the group's ratio.

    The ratio is to the group whose own rate is the schedule's peak, or else to the first.
    Building one sets lr(0). Call `step()` once after each optimizer update, not after each microbatch.
    """

    def __init__(self, optimizer: Optimizer, schedule: Schedule) -> None:
        if not isinstance(schedule, Schedule):
            raise TypeError(f"Scheduler takes a Schedule, not {type(schedule).__name__}: pass lrsched_cli.load(...)")
        self.optimizer = optimizer
        self.schedule = schedule
        self.updates_done = 0
        # `initial_lr` outlives a warmup's zero and is saved with the optimizer, so the ratios survive a resume.
        bases = [group.setdefault("initial_lr", float(group["lr"])) for group in optimizer.param_groups]
        self._ratios = _ratios(bases, schedule.peak)
        self._apply()

    def step(self) -> None:
        """Count one finished update, and set the rate of the next."""
        self.updates_done += 1
        self._apply()

    def get_last_lr(self) -> list[float]:
        """Each group's rate for the next update."""
        rate = self.schedule.lr(self.updates_done)
        return [rate * ratio for ratio in self._ratios]

    def state_dict(self) -> dict[str, Any]:
        """Plain data: the format version, the update count, the group ratios and the schedule."""
        return to_state(self.schedule, self.updates_done, self._ratios)

    def load_state_dict(self, state: Mapping[str, Any], *, allow_change: bool = False) -> None:
        """Continue from a saved state, and set the optimizer's rate at once.

        A state saved under another schedule is refused. With `allow_change`, its update count is taken
        and this scheduler's schedule applies from there.
        """
        saved, updates_done, ratios = from_state(state)
        changes = [] if allow_change else differences(saved, self.schedule)
        if changes:
            raise LrschedError(
                f"the state was saved under another schedule: {'; '.join(changes)}. "
                "Pass allow_change=True to continue under the new one."
            )
        self._check_groups(len(ratios))
        self.updates_done, self._ratios = updates_done, ratios
        self._apply()

    def _check_groups(self, count: int) -> None:
        if count != len(self.optimizer.param_groups):
            raise LrschedError(
                f"the scheduler knows {count} parameter groups and the optimizer has "
                f"{len(self.optimizer.param_groups)}. Give the optimizer all its groups before building the Scheduler."
            )

    def _apply(self) -> None:
        self._check_groups(len(self._ratios))
        rate = self.schedule.lr(self.updates_done)
        for group, ratio in zip(self.optimizer.param_groups, self._ratios, strict=False):
            # Compiled and captured optimizers hold the rate in a tensor, which must be updated in place.
            if hasattr(group["lr"], "fill_"):
                group["lr"].fill_(rate * ratio)
            else:
                group["lr"] = rate * ratio


def _ratios(bases: list[float], peak: float) -> list[float]:
    """Each group's rate over that of the group that follows the schedule. With layer decay, that is not the first."""
    at_peak = [base for base in bases if math.isclose(base, peak, rel_tol=_FLOAT32_ROUNDING)]
    reference = next((base for base in (*at_peak, *bases) if base), None)
    return [float(base / reference) if reference else 1.0 for base in bases]
