"""Drive optimizers with a schedule, through an object that the loop steps."""

import sys
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from lrsched_cli.diagnosis.causes.skips import most_skips
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.training.attached_state import KEY
from lrsched_cli.training.attachment import is_attached
from lrsched_cli.training.callers import ACCELERATE_WRAPPER, calls_per_update
from lrsched_cli.training.continuing import Continuing
from lrsched_cli.training.optimizers import (
    Group,
    Optimizer,
    base_rate,
    has_hooks,
    innermost,
    ratio,
    reference_rate,
    set_rates,
)
from lrsched_cli.training.pace import Pace
from lrsched_cli.training.probe.lrsched_tap import own_count
from lrsched_cli.training.stored_state import from_state, to_state


class SteppedSchedule:
    """`Scheduler`, once its plan is read."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # Lightning and Accelerate know a scheduler by its class, and torch must not be imported for that.
        torch_class = getattr(sys.modules.get("torch.optim.lr_scheduler"), "LRScheduler", None)
        own_class: type = cls
        is_plain = torch_class is None or issubclass(cls, torch_class)
        return object.__new__(own_class if is_plain else _with_base(own_class, torch_class))

    def __init__(self, optimizers: Sequence[Optimizer], continuing: Continuing) -> None:
        if any(is_attached(innermost(each)) for each in optimizers):
            raise LrschedError("attach already sets this optimizer's rate. Use attach or Scheduler, not both.")
        self.optimizers, self.optimizer = list(optimizers), optimizers[0]
        self.schedule = continuing.schedule
        self._continuing = continuing
        self._step_count = 0  # Accelerate's wrapper adds its microbatches to this
        self._repeats_due = 0
        bases = [base_rate(group) for group in self._groups()]
        reference = reference_rate(bases, self.schedule.peak)
        self._move_to(continuing.updates_done or 0, [ratio(base, reference) for base in bases])
        self._register_hooks()

    def __reduce__(self) -> tuple[Any, ...]:
        own_class = vars(type(self)).get("_own_class", type(self))
        return _unbuilt, (own_class,), {key: value for key, value in vars(self).items() if key != "_pace"}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        self._register_hooks()  # a copy of an optimizer has none

    def step(self) -> None:
        """Count one finished update, and set the rate of the next. If this raises, it has counted nothing."""
        repeats, caller = 0, sys._getframe(1)
        if caller.f_globals.get("__name__") == ACCELERATE_WRAPPER:
            if self._repeats_due:
                self._repeats_due -= 1
                return
            repeats = calls_per_update(caller.f_locals["self"]) - 1
        groups = self._groups()
        if len(groups) != len(self.group_ratios):
            raise _other_groups(len(self.group_ratios), len(groups))
        rate = self.schedule.lr(self.updates_done + 1)
        self._pace.note_step(self.optimizers)
        set_rates(groups, [rate * each for each in self.group_ratios])
        self.updates_done += 1
        self._repeats_due = repeats

    def get_last_lr(self) -> list[float]:
        """Each group's rate for the next update."""
        rate = self.schedule.lr(self.updates_done)
        return [rate * each for each in self.group_ratios]

    # torch's names for the same things, which callbacks read.
    get_lr = get_last_lr
    _last_lr = property(get_last_lr)

    @property
    def last_epoch(self) -> int:
        return self.updates_done

    @property
    def base_lrs(self) -> list[float]:
        return [self.schedule.peak * each for each in self.group_ratios]

    def state_dict(self) -> dict[str, Any]:
        """Plain data: the format version, the update count, the group ratios and the schedule."""
        return to_state(self.schedule, self.updates_done, self.group_ratios)

    def load_state_dict(self, state: Mapping[str, Any], *, allow_change: bool = False) -> None:
        """Continue from a saved state, and set the optimizer's rate at once.

        A state saved under another schedule, or by a torch scheduler, is refused. With `allow_change`, here or when
        this was built, its update count is taken and this scheduler's schedule applies from there.
        """
        continuing = replace(self._continuing, allow_change=True) if allow_change else self._continuing
        if isinstance(state, Mapping) and "format" not in state:
            self._move_to(_foreign_count(state, self.optimizer, continuing), self.group_ratios)
        else:
            saved, updates_done, ratios = from_state(state)
            continuing.check(saved)
            self._move_to(updates_done, ratios)

    def _groups(self) -> list[Group]:
        if len(self.optimizers) == 1:
            return self.optimizer.param_groups
        return [group for each in self.optimizers for group in each.param_groups]

    def _move_to(self, updates_done: int, ratios: list[float]) -> None:
        groups = self._groups()
        if len(groups) != len(ratios):
            raise _other_groups(len(ratios), len(groups))
        self.updates_done: int = updates_done
        self.group_ratios: list[float] = ratios
        set_rates(groups, self.get_last_lr())
        _forget_attach(groups)

    def _register_hooks(self) -> None:
        inner = [innermost(each) for each in self.optimizers]
        self._pace = Pace(self, inner)
        reference = weakref.ref(self)

        def after_load(optimizer: Any) -> None:
            """An optimizer that is loaded last brings back the rate of the plan that it was saved under."""
            scheduler = reference()
            if scheduler is None or optimizer._lrsched_scheduler is not reference or is_attached(optimizer):
                return
            _forget_attach(optimizer.param_groups)
            if scheduler.updates_done:
                set_rates(scheduler._groups(), scheduler.get_last_lr())

        for optimizer in filter(has_hooks, inner):
            optimizer._lrsched_scheduler = reference
            weakref.finalize(self, optimizer.register_load_state_dict_post_hook(after_load).remove)


@cache
def _with_base(own_class: type, torch_class: type) -> type:
    names = {"__module__": own_class.__module__, "__doc__": own_class.__doc__, "_own_class": own_class}
    return type(own_class.__name__, (own_class, torch_class), names)


def _unbuilt(own_class: type[SteppedSchedule]) -> Any:
    return own_class.__new__(own_class)


def _forget_attach(groups: Sequence[Group]) -> None:
    """A count that `attach` left in them would go stale."""
    for group in groups:
        group.pop(KEY, None)


def _other_groups(known: int, found: int) -> LrschedError:
    return LrschedError(
        f"the scheduler knows {known} parameter groups and the optimizer has {found}. "
        "Give the optimizer all its groups before building the Scheduler, or use attach."
    )


def _foreign_count(state: Mapping[str, Any], optimizer: Optimizer, continuing: Continuing) -> int:
    """The updates done, by the state of a torch scheduler."""
    if continuing.updates_done is not None:
        return continuing.updates_done
    counter, ask = state.get("last_epoch"), "Pass updates_done= to Scheduler."
    if type(counter) is not int or counter < 0:
        message = f"this state was not saved by lrsched's Scheduler.state_dict(), and has no last_epoch. {ask}"
        raise MissingFacts(message, ["updates_done"])
    continuing.require_leave("the state was saved by a torch scheduler, under an unknown schedule")
    # A scheduler that stepped for each epoch, microbatch or worker has counted something else.
    own = own_count(getattr(optimizer, "state", {}), optimizer.param_groups)
    if own and not _may_lead_by_skips(counter, own):
        message = f"the state's last_epoch is {counter:,}, but the optimizer has made {own:,} updates. {ask}"
        raise MissingFacts(message, ["updates_done"])
    return counter


def _may_lead_by_skips(counter: int, updates: int) -> bool:
    """Early in a run, skips could double the count. Two steps for each update are likelier."""
    return updates <= counter <= updates + most_skips(updates) and counter < 2 * updates
