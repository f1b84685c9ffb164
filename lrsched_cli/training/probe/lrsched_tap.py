"""Read the rates of a torch optimizer's real updates, for `guard` and for the probe of `watch`.

The probe can import nothing else of the package, so what it shares with `attach` and `Scheduler` is here too.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType
from typing import Any, Callable, NamedTuple, Protocol

# A rate in a tensor is copied, and read with the next few, since each reading waits for the GPU.
# Most faults show at a launch's start, so there the wait is short.
_EARLY_UPDATES, _EARLY_BATCH, _LATER_BATCH = 100, 4, 32
OWN_COUNT = "lrsched_updates"  # the key under which `guard` counts for an optimizer that does not
SCALER_MODULES = ("torch.amp.grad_scaler", "torch.cuda.amp.grad_scaler")
_is_float = float.__instancecheck__  # for `map`, which is quicker than a generator in the hook of each update


class Start(NamedTuple):
    """What is known at an optimizer's first update, and again after it has loaded a state."""

    updates_done: int | None  # None if it has a state, and that holds no count
    has_count: bool  # whether it counts its updates at all, as Adam does
    is_float32: bool
    has_scaler: bool
    base_rates: list[float]  # that a torch scheduler has noted for each group; NaN where none has


class Sink(Protocol):
    def start(self, start: Start) -> None: ...
    def update(self, rates: list[float]) -> None: ...
    def skip(self, rates: list[float]) -> None: ...


class Tap:
    """Tells a sink of each update that an optimizer completes, and of each that a loss scaler skips."""

    # An optimizer that wraps another fires the hooks twice. The one that began last is the one that applies the rate.
    _innermost: Tap | None = None

    def __init__(self, optimizer: Any, sink: Sink) -> None:
        self.sink = sink
        self.calls = 0
        self.has_scaler = False
        self._rates: list[Any] = []
        self._unread: list[tuple[list[Any], Any]] = []
        self._is_started = self._has_dummy_step = False
        self._done_before: int | None = None
        self._handles = [optimizer.register_step_pre_hook(self.before), optimizer.register_step_post_hook(self.after)]
        if hasattr(optimizer, "register_load_state_dict_post_hook"):  # from torch 2.1
            self._handles.append(optimizer.register_load_state_dict_post_hook(self.loaded))

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()

    def before(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if not self._is_started:
            if is_allocating_state():
                self._has_dummy_step = True
                return
            self._done_before = _updates_done(optimizer)
        Tap._innermost = self
        self.calls += 1
        self._rates = [group.get("lr") for group in optimizer.param_groups]

    def after(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if Tap._innermost is not self:
            return
        Tap._innermost, rates = None, self._rates
        if not self._is_started:
            self._start(optimizer)
        # A fused optimizer is called even for an update that overflows, and is told so in a tensor.
        overflow = getattr(optimizer, "found_inf", None)
        if overflow is None and not self._unread and all(map(_is_float, rates)):
            self.sink.update(rates)
        else:
            self._defer(rates, overflow)

    def loaded(self, optimizer: Any) -> None:
        self.flush()
        self._is_started = self._has_dummy_step = False

    def skipped(self, optimizer: Any) -> None:
        self.flush()
        self.sink.skip([_number(group.get("lr")) for group in optimizer.param_groups])

    def flush(self) -> None:
        unread, self._unread = self._unread, []
        for rates, overflow in unread:
            report = self.sink.skip if overflow is not None and float(overflow) else self.sink.update
            report([_number(rate) for rate in rates])

    def _start(self, optimizer: Any) -> None:
        self._is_started = True
        done = 0 if self._has_dummy_step and self._done_before in (1, None) else self._done_before
        is_float32 = any(hasattr(rate, "dtype") for rate in self._rates)
        base_rates = [_number(group.get("initial_lr")) for group in optimizer.param_groups]
        has_count = own_count(optimizer.state, optimizer.param_groups) is not None
        self.sink.start(Start(done, has_count, is_float32, self.has_scaler, base_rates))

    def _defer(self, rates: list[Any], overflow: Any) -> None:
        values = [each.clone() if hasattr(each, "clone") else each for each in (*rates, overflow)]
        self._unread.append((values[:-1], values[-1]))
        batch = _EARLY_BATCH if self.calls <= _EARLY_UPDATES else _LATER_BATCH
        if len(self._unread) >= batch or not any(hasattr(each, "clone") for each in values):
            self.flush()


def _number(rate: Any) -> float:
    return float("nan") if rate is None else float(rate)


def frames_in(*packages: str) -> Iterator[FrameType]:
    """The calls under way in these packages, the innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if str(frame.f_globals.get("__name__")).startswith(packages):
            yield frame
        frame = frame.f_back


def is_allocating_state() -> bool:
    """Whether this step is the one at rate 0 by which torch.distributed.checkpoint fills an empty optimizer."""
    return any(frames_in("torch.distributed.checkpoint."))


def _updates_done(optimizer: Any) -> int | None:
    """By the optimizer's own state. None if it has one without a count, as SGD with momentum does."""
    first = optimizer.param_groups[0]
    by_attach, by_guard = first.get("lrsched", {}).get("updates_done"), first.get(OWN_COUNT)
    for count in (by_attach, by_guard, own_count(optimizer.state, optimizer.param_groups)):
        if count is not None:
            return int(count)
    return None if any(optimizer.state.values()) else 0


def own_count(states: Mapping[Any, Any], groups: Iterable[Mapping[str, Any]]) -> int | None:
    """The updates that an optimizer such as Adam has counted. A parameter that missed some counts fewer."""
    holders = [each for each in (*states.values(), *groups) if isinstance(each, Mapping)]
    return max((int(each["step"]) for each in holders if each.get("step") is not None), default=None)


def unwrapped(optimizer: Any) -> Any:
    """The optimizer within those of Accelerate and Lightning. Unlike `innermost`, it is cheap enough for each step."""
    while hasattr(getattr(optimizer, "optimizer", None), "param_groups"):
        optimizer = optimizer.optimizer
    return optimizer


def notice_skips(scaler_module: Any, tap_of: Callable[[Any], Tap | None]) -> None:
    """Have `GradScaler.step` tell an optimizer's tap when it does not call that optimizer. It has no hook for that."""
    scaler_class = scaler_module.GradScaler
    if "step" not in vars(scaler_class):  # in later releases, the class in torch.cuda only inherits it
        return
    plain_step = scaler_class.step

    @functools.wraps(plain_step)
    def step(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        inner = unwrapped(optimizer)
        tap = tap_of(inner) if scaler.is_enabled() else None
        if tap is None:
            return plain_step(scaler, optimizer, *args, **kwargs)
        tap.has_scaler, calls = True, tap.calls
        result = plain_step(scaler, optimizer, *args, **kwargs)
        if tap.calls == calls:
            tap.skipped(inner)
        return result

    scaler_class.step = step
