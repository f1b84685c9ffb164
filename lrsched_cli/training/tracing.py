"""The rates of a live scheduler or function, found by running it. A scheduler runs as a copy."""

import copy
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.core.segments import Floats
from lrsched_cli.errors import LrschedError
from lrsched_cli.training.callers import ACCELERATE_WRAPPER, calls_per_update
from lrsched_cli.training.optimizers import innermost

_REPLAY_NOISE = 1e-9  # torch's recursive formulas round differently after a resume
_REPLAY_NOISE_FLOAT32 = 1e-5


class Traced(NamedTuple):
    rates: Floats
    float32: bool


def inner_scheduler(source: Any) -> tuple[Any, int]:
    """The scheduler inside Accelerate's wrapper, and its steps for each of the wrapper's."""
    if type(source).__module__ == ACCELERATE_WRAPPER:
        return source.scheduler, calls_per_update(source)
    return source, 1


def check_group(group: int, count: int) -> None:
    if group >= count:
        raise LrschedError(f"group is {group}, and the last parameter group is {count - 1}.")


def traced(source: Any, ticks: int, group: int) -> Traced:
    """The rate after 0 to `ticks` - 1 steps."""
    source, stride = inner_scheduler(source)
    is_scheduler = hasattr(source, "optimizer") and any(hasattr(each, "last_epoch") for each in _family(source))
    if not (is_scheduler or callable(source)):
        raise LrschedError(
            f"trace takes a torch scheduler or a function of the step, not {type(source).__name__}. "
            "Pass a function that returns the rate of update t."
        )
    check_group(group, len(source.optimizer.param_groups) if is_scheduler else 1)
    if not is_scheduler:
        return _of_function(source, ticks)
    rates, float32 = _of_scheduler(source, (ticks - 1) * stride + 1, group)
    return Traced(rates[::stride], float32)


def _collected(rate_at: Callable[[int], Any], ticks: int) -> Traced:
    rates, float32 = np.empty(ticks), False
    for tick in range(ticks):
        try:
            rate = rate_at(tick)
            rates[tick] = float(rate)
        except Exception as error:
            raise LrschedError(f"there is no rate at step {tick:,} ({type(error).__name__}: {error})") from error
        float32 = float32 or (type(rate) is not float and _is_float32(rate))
    return Traced(rates, float32)


def _is_float32(value: Any) -> bool:
    return "float32" in str(getattr(value, "dtype", ""))


def _of_function(function: Callable[[Any], Any], ticks: int) -> Traced:
    if str(getattr(function, "__module__", "")).startswith("optax."):
        # One call for each update would take a thousand times as long. A part of the user's own may not allow this.
        jax = sys.modules["jax"]
        with suppress(Exception):
            rates = jax.vmap(function)(jax.numpy.arange(ticks))
            if rates.shape == (ticks,):
                return Traced(np.asarray(rates, dtype=np.float64), _is_float32(rates))
    return _collected(function, ticks)


def _of_scheduler(scheduler: Any, ticks: int, group: int) -> Traced:
    name, position = type(scheduler).__name__, _position(scheduler)
    if any(hasattr(each, "patience") for each in _family(scheduler)):
        raise LrschedError(f"the rates of {name} depend on a metric, so there is no curve. Record a run with `watch`.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's, that the optimizer was not stepped first
        ahead = _stepped(_copy_of(scheduler), max(1, ticks - position), group)
        if position == 0:
            return ahead
        try:
            rewound = _rewound(_copy_of(scheduler))
        except Exception as error:
            raise _not_rewound(name, position) from error
        whole = _stepped(rewound, max(ticks, position + 1), group)
    noise = _REPLAY_NOISE_FLOAT32 if whole.float32 else _REPLAY_NOISE
    if not np.allclose(whole.rates[position:], ahead.rates, rtol=noise, atol=noise**2 * whole.rates.max()):
        raise _not_rewound(name, position)
    return Traced(whole.rates[:ticks], whole.float32)


def _not_rewound(name: str, position: int) -> LrschedError:
    return LrschedError(
        f"this {name} has taken {position:,} steps, and a replay from 0 does not reach its present rates. "
        "Trace a newly built one."
    )


def _family(scheduler: Any) -> list[Any]:
    return [scheduler, *(each for part in getattr(scheduler, "_schedulers", ()) for each in _family(part))]


def _position(scheduler: Any) -> int:
    """A ChainedScheduler has no count of its own."""
    return max(0, next(int(each.last_epoch) for each in _family(scheduler) if hasattr(each, "last_epoch")))


def _stepped(scheduler: Any, ticks: int, group: int) -> Traced:
    def rate_at(tick: int) -> Any:
        if tick:
            scheduler.step()
        return scheduler.optimizer.param_groups[group]["lr"]

    return _collected(rate_at, ticks)


class _StandIn:
    """An optimizer's settings, without its parameters or its state."""

    def __init__(self, optimizer: Any) -> None:
        self.defaults = copy.deepcopy(getattr(optimizer, "defaults", {}))
        self.param_groups: list[dict[str, Any]] = [
            {key: [] if key == "params" else copy.deepcopy(value) for key, value in group.items()}
            for group in optimizer.param_groups
        ]

    def step(self) -> None:
        """torch's schedulers look at this, and never call it."""


def _copy_of(scheduler: Any) -> Any:
    stand_in = _StandIn(scheduler.optimizer)
    known: dict[int, Any] = {id(each): stand_in for each in (scheduler.optimizer, innermost(scheduler.optimizer))}
    # A rate's function may be a method of the model, which is too large to copy.
    for function in (each for part in _family(scheduler) for each in getattr(part, "lr_lambdas", ())):
        if hasattr(getattr(function, "__self__", None), "parameters"):
            known[id(function)] = function
    try:
        return copy.deepcopy(scheduler, known)
    except Exception as error:
        raise LrschedError(
            f"this {type(scheduler).__name__} cannot be copied ({error}). Pass a function of the step instead."
        ) from error


def _rewound(scheduler: Any) -> Any:
    """The scheduler as its constructor left it, if it keeps its place as torch's own do."""
    for group in scheduler.optimizer.param_groups:
        group["lr"] = copy.copy(group["initial_lr"])
    for each in _family(scheduler):
        if hasattr(each, "last_epoch"):
            each.last_epoch = -1
        if hasattr(each, "T_cur"):
            each.T_cur, each.T_i = -1, each.T_0
    _start(scheduler)
    return scheduler


def _start(scheduler: Any) -> None:
    if not hasattr(scheduler, "_schedulers"):
        scheduler._initial_step()
    elif hasattr(scheduler, "_milestones"):  # its parts take turns
        scheduler.last_epoch = 0
        _start(scheduler._schedulers[0])
    else:
        for part in scheduler._schedulers:
            _start(part)
