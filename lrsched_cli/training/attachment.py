"""A schedule that lives in a torch optimizer's hooks and state."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import MissingFacts
from lrsched_cli.training import optimizers
from lrsched_cli.training.attached_state import KEY, Place, from_entries, plan_text, to_entries
from lrsched_cli.training.callers import LOGGER, steps_under_way
from lrsched_cli.training.continuing import Continuing
from lrsched_cli.training.optimizers import Group, base_rate, ratio, reference_rate, set_rates, uncompiled
from lrsched_cli.training.probe.lrsched_tap import is_allocating_state, own_count

_HOOKS = "_lrsched_hooks"


class Attachment:
    """What `attach` returns. It need not be kept."""

    def __init__(self, given: Sequence[Any], continuing: Continuing) -> None:
        self.schedule = continuing.schedule
        self._optimizers = [optimizers.innermost(each) for each in given]
        for each in self._optimizers:
            if not optimizers.has_hooks(each):
                raise TypeError(
                    f"attach needs an optimizer of torch 2.1 or later, not {type(each).__name__}. Use Scheduler."
                )
        # Every refusal comes before the first hook changes.
        places = _first_places(self._optimizers, continuing)
        self._hooks = []
        for each, place in zip(self._optimizers, places, strict=True):
            if is_attached(each):
                getattr(each, _HOOKS).remove(each)
            self._hooks.append(_Hooks(each, continuing, place))

    def __repr__(self) -> str:
        return f"<Attachment: {self.updates_done:,} updates done, {self.schedule.summary()}>"

    @property
    def updates_done(self) -> int:
        """The real updates of the first optimizer."""
        return self._hooks[0].updates_done

    def get_last_lr(self) -> list[float]:
        """Each group's rate for the next update."""
        return [rate for hooks in self._hooks for rate in hooks.rates]

    def detach(self) -> None:
        """Leave the rates where they are, and take the hooks and the stored entries out."""
        for optimizer, hooks in zip(self._optimizers, self._hooks, strict=True):
            if getattr(optimizer, _HOOKS, None) is hooks:
                hooks.remove(optimizer)
                for group in optimizer.param_groups:
                    group.pop(KEY, None)


def is_attached(optimizer: Any) -> bool:
    return hasattr(optimizer, _HOOKS)


def _first_places(given: Sequence[Any], continuing: Continuing) -> list[Place]:
    """Where each optimizer stands as it is attached, which may be after its state was loaded."""
    stored = [_stored_place(each.param_groups, continuing) for each in given]
    counts = [
        (place.updates_done, place.count_offset)
        if place
        else _foreign_count(each.state, each.param_groups, continuing, is_loaded=False)
        for each, place in zip(given, stored, strict=True)
    ]
    bases = [[base_rate(group) for group in each.param_groups] for each in given]
    # A loop that set the rates itself has left no base rates, only those of the last update or of the next.
    schedule, done = continuing.schedule, counts[0][0]
    levels = [schedule.peak, *([schedule.lr(done), schedule.lr(done - 1)] if done else [])]
    reference = reference_rate([base for each in bases for base in each], *levels)
    return [
        place or Place(count, [ratio(base, reference) for base in own], reference, offset)
        for place, own, (count, offset) in zip(stored, bases, counts, strict=True)
    ]


def _stored_place(groups: Sequence[Group], continuing: Continuing) -> Place | None:
    """None if the groups were never attached. Its ratios stop short of any groups that were added since."""
    if KEY not in groups[0]:
        return None
    entries = [groups[0][KEY], *takewhile(_is_later_entry, (group.get(KEY) for group in groups[1:]))]
    saved, place = from_entries(entries)
    continuing.check(saved)
    return place


def _is_later_entry(entry: Any) -> bool:
    """A group that was added as a copy of the first has that one's entry, which says nothing of its own rate."""
    return entry is not None and not (isinstance(entry, Mapping) and "format" in entry)


def _foreign_count(
    states: Mapping[Any, Any], groups: Sequence[Group], continuing: Continuing, *, is_loaded: bool
) -> tuple[int, int]:
    """The updates done by an optimizer that was never attached, and by how many they exceed its own count."""
    own = own_count(states, groups)
    if continuing.updates_done is not None:
        return continuing.updates_done, continuing.updates_done - (own or 0)
    is_fresh = own is None and not is_loaded and not any(states.values())
    if own == 0 or is_fresh:
        return 0, 0
    if own is None:
        raise MissingFacts(
            "the optimizer's state was saved without attach, and has no count of its updates. "
            "Pass updates_done= to attach.",
            ["updates_done"],
        )
    continuing.require_leave(f"the optimizer has made {own:,} updates without attach, under an unknown schedule")
    return own, 0


class _Hooks:
    """Drives one optimizer. It holds no reference to it, so that dropping the optimizer frees its memory at once."""

    updates_done: int
    rates: list[float]  # of the next update
    _place: Place  # as it was last loaded
    _entry: dict[str, Any]  # what the first group holds, unless it was loaded since
    _rate_left: Any  # likewise its rate, unless something else has set it

    def __init__(self, optimizer: Any, continuing: Continuing, place: Place) -> None:
        self._continuing = continuing
        self._schedule: Schedule = continuing.schedule
        self._plan = plan_text(self._schedule)
        self._depth = 0  # of `step` calls under way
        self._is_allocating = self._has_warned = False
        self._settle(optimizer, place)
        self._handles = [
            optimizer.register_step_pre_hook(uncompiled(self._before_step)),
            optimizer.register_step_post_hook(uncompiled(self._after_step)),
            optimizer.register_state_dict_pre_hook(self._catch_up),
            optimizer.register_state_dict_post_hook(_copy_entries),
            optimizer.register_load_state_dict_pre_hook(self._before_load),
            optimizer.register_load_state_dict_post_hook(self._after_load),
        ]
        setattr(optimizer, _HOOKS, self)

    def remove(self, optimizer: Any) -> None:
        for handle in self._handles:
            handle.remove()
        vars(optimizer).pop(_HOOKS, None)

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        # A step that raised has left its depth behind, so only the stack can say whether this one is nested.
        self._depth = max(1, steps_under_way(optimizer)) if self._depth else 1
        if self._depth > 1:
            return
        groups = optimizer.param_groups
        is_overwritten = groups[0]["lr"] is not self._rate_left
        self._is_allocating = is_overwritten and not optimizer.state and is_allocating_state()
        if self._is_allocating:
            return
        if not self._catch_up(optimizer) and is_overwritten:
            self._warn_of_rival(groups[0]["lr"])
        set_rates(groups, self.rates)

    def _after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if self._depth != 1:
            self._depth = max(0, self._depth - 1)
            return
        self._depth = 0
        groups = optimizer.param_groups
        if self._is_allocating:
            self._entry = groups[0][KEY] = {**self._entry, "count_offset": self.updates_done - 1}
        # A loss scaler steps a fused optimizer even after an overflow, and tells it to change nothing.
        elif not getattr(optimizer, "found_inf", False):
            self.updates_done += 1
            # A new entry, since a state that was taken earlier may share the old one.
            self._entry = groups[0][KEY] = {**self._entry, "updates_done": self.updates_done}
            self._set_next_rates(groups)

    def _set_next_rates(self, groups: Sequence[Group]) -> None:
        rate = self._schedule.lr(self.updates_done)
        self.rates = [rate * each for each in self._place.ratios]
        set_rates(groups, self.rates)
        self._rate_left = groups[0]["lr"]

    def _catch_up(self, optimizer: Any) -> bool:
        """Take in groups that were added, or that a wrapper loaded past the hooks. Whether there were any."""
        groups = optimizer.param_groups
        if groups[0].get(KEY) is self._entry and len(groups) == len(self.rates):
            return False
        self._settle(optimizer, self._place_of(optimizer.state, groups))
        return True

    def _before_load(self, optimizer: Any, state: Mapping[str, Any]) -> None:
        """A refusal here leaves the optimizer as it was."""
        self._catch_up(optimizer)
        self._loading = self._place_of(state["state"], state["param_groups"])

    def _after_load(self, optimizer: Any) -> None:
        self._settle(optimizer, self._loading)

    def _place_of(self, states: Mapping[Any, Any], groups: Sequence[Group]) -> Place:
        if place := _stored_place(groups, self._continuing):
            return place
        done, offset = _foreign_count(states, groups, self._continuing, is_loaded=True)
        return self._place._replace(updates_done=done, count_offset=offset, ratios=self._place.ratios[: len(groups)])

    def _settle(self, optimizer: Any, place: Place) -> None:
        groups = optimizer.param_groups
        added = [ratio(base_rate(group), place.reference_rate) for group in groups[len(place.ratios) :]]
        self._place = place._replace(ratios=[*place.ratios, *added])
        self.updates_done = place.updates_done
        for group, entry in zip(groups, to_entries(self._plan, self._place), strict=True):
            group[KEY] = entry
        self._entry = groups[0][KEY]
        # Groups share the default's tensor, and one that is added later must not inherit a scheduled rate from it.
        if hasattr(default := optimizer.defaults.get("lr"), "clone"):
            optimizer.defaults["lr"] = default.clone()
        self._set_next_rates(groups)

    def _warn_of_rival(self, rate: Any) -> None:
        if isinstance(rate, float) and rate != self.rates[0] and not self._has_warned:
            self._has_warned = True
            LOGGER.warning(
                "lrsched: something else sets the optimizer's rate, and attach overrides it, so a log of the other "
                "scheduler's rates is not what is applied. Remove it; with Trainer, use lrsched_cli.Scheduler instead."
            )


def _copy_entries(optimizer: Any, state: Mapping[str, Any]) -> None:
    """torch.distributed.checkpoint loads into the state that it was given, which must not reach the live entries."""
    for group in state["param_groups"]:
        group[KEY] = dict(group[KEY])
