"""`lrsched_cli.rescale`."""

from dataclasses import dataclass
from typing import Any, Literal

from lrsched_cli.analysis.rescale.change import Change, change_plan
from lrsched_cli.api.plans import PlanLike, load, source_of
from lrsched_cli.api.results import Result
from lrsched_cli.core.difference import headline
from lrsched_cli.core.schedule import Schedule


@dataclass(frozen=True, repr=False)
class RescaleResult(Result):
    _summary_keys = ("at", "after")
    details: Change

    @property
    def schedule(self) -> Schedule:
        """The new plan, for `Scheduler` or any other function."""
        change = self.details
        return change.after if change.spec is None else load(change.spec)

    def _data(self) -> dict[str, Any]:
        change = self.details
        accumulation, cooldown = change.same_batch_accumulation, change.cooldown
        return {
            "at": change.at,
            "before": headline(change.source.schedule),
            "after": headline(change.after) | {"global_batch": change.batch_of(change.after).global_batch},
            "spec": None if change.spec is None else dict(change.spec),
            "rounded": [rounded._asdict() for rounded in change.rounded],
            "same_batch_accumulation": int(accumulation) if accumulation and accumulation.denominator == 1 else None,
            "lr_if_total_edited": change.edited_lr,
            "framework_keys": change.keys,
            "moved_decays": [{"phase": name, "before": old, "after": new} for name, old, new in change.moved_decays],
            "cooldown": None
            if cooldown is None
            else {
                "updates": change.after.total - change.at,
                "shape": cooldown.shape,
                "from": change.after.lr(change.at),
                "to": change.after.lr(change.after.total),
            },
        }


def rescale(
    plan: PlanLike,
    *,
    at: int | str = 0,
    batch_size: int | str | None = None,
    accumulation: int | str | None = None,
    workers: int | str | None = None,
    total: int | str | None = None,
    scale_lr: Literal["linear", "sqrt"] | None = None,
    cooldown: int | str | None = None,
    decay: str | None = None,
) -> RescaleResult:
    """Re-plan a run for another batch or total from update `at` on, keeping the rate at each example count.

    With `cooldown`, a length, the run instead falls from its rate at `at` to the floor, in the plan's own shape or
    `decay`, and ends there. `at` is a length too, such as "30B tokens".

    The keywords give the new values. To supply facts about the present plan, pass it through `load` first.
    """
    given = {"batch_size": batch_size, "accumulation": accumulation, "workers": workers, "total": total}
    targets: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    return RescaleResult(
        change_plan(source_of(plan), targets, 0 if at is None else at, scale_lr, cooldown=cooldown, decay=decay)
    )
