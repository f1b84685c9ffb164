"""What `attach` and `Scheduler` need of an optimizer. torch is used only if the caller has imported it."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias

from lrsched_cli.errors import LrschedError

Group: TypeAlias = dict[str, Any]

_FLOAT32_ROUNDING = 1e-6  # a rate that is held in a tensor has only this precision


class Optimizer(Protocol):
    """Anything with parameter groups, as torch's optimizers have."""

    @property
    def param_groups(self) -> list[Group]: ...


def listed(optimizers: Optimizer | Sequence[Optimizer]) -> list[Optimizer]:
    found: list[Any] = list(optimizers) if isinstance(optimizers, list | tuple) else [optimizers]
    for each in found:
        if not hasattr(each, "param_groups"):
            raise TypeError(f"expected an optimizer with param_groups, or a list of them, not {type(each).__name__}")
    if not found or not all(each.param_groups for each in found):
        raise LrschedError("there is no parameter group to set a rate in. Pass the optimizer that trains.")
    if len({id(innermost(each)) for each in found}) < len(found):
        raise LrschedError("one optimizer is listed twice. Pass each once.")
    return found


def innermost(optimizer: Any) -> Any:
    """The optimizer that makes the updates, inside any wrappers that share its parameters."""
    passed = {id(optimizer)}
    while inner := [each for each in _held(optimizer) if id(each) not in passed]:
        optimizer = inner[0]
        passed.add(id(optimizer))
    return optimizer


def _held(wrapper: Any) -> list[Any]:
    values = getattr(wrapper, "__dict__", {}).values()
    # Lightning's wrapper has groups of its own once a state is loaded into it, but never its own lists of parameters.
    parameters = wrapper.param_groups[0].get("params")
    return [each for each in values if has_hooks(each) and each.param_groups[0]["params"] is parameters]


def has_hooks(optimizer: Any) -> bool:
    return hasattr(type(optimizer), "register_load_state_dict_post_hook")


def uncompiled(hook: Callable[..., None]) -> Callable[..., None]:
    """The hook, hidden from `torch.compile`, which would otherwise compile the step anew for each count."""
    hidden: Callable[..., None] = sys.modules["torch"].compiler.disable(hook)
    return hidden


def base_rate(group: Group) -> float:
    """A group's rate at the peak. `initial_lr` outlives a warmup's zero, and is saved with the optimizer."""
    rate = group.get("initial_lr", group.get("lr"))
    if rate is None or not 0 <= float(rate) < math.inf:
        raise LrschedError(f"a parameter group's rate is {rate}. Build the optimizer with lr= set to the plan's peak.")
    group.setdefault("initial_lr", float(rate))
    return float(rate)


def reference_rate(bases: Sequence[float], *levels: float) -> float:
    """The base rate of the group that gets lr(t): one at any of `levels`, or else the first. 0 if all are 0."""
    at_level = [base for level in levels for base in bases if math.isclose(base, level, rel_tol=_FLOAT32_ROUNDING)]
    return next((base for base in (*at_level, *bases) if base), 0.0)


def ratio(base: float, reference: float) -> float:
    return base / reference if reference else 1.0


def set_rates(groups: Iterable[Group], rates: Iterable[float]) -> None:
    for group, rate in zip(groups, rates):  # noqa: B905, as a keyword would double the cost of this loop
        held = group["lr"]
        # Compiled and captured optimizers hold the rate in a tensor, which must be updated in place.
        if type(held) is not float and hasattr(held, "fill_"):
            held.fill_(rate)
        else:
            group["lr"] = rate
