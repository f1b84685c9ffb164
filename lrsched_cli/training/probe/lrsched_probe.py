"""Write every optimizer's updates into files that `watch` reads. Whatever fails here, the job goes on.

Files never block the job, as a pipe would if `watch` fell behind. A record is `HEADER` and that many float64 values.
"""

from __future__ import annotations

import contextlib
import os
import struct
import sys
import weakref
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING or __package__:
    from lrsched_cli.training.probe.lrsched_tap import SCALER_MODULES, Start, Tap, notice_skips
else:
    from lrsched_tap import SCALER_MODULES, Start, Tap, notice_skips

FOLDER_VARIABLE = "LRSCHED_WATCH_FOLDER"
HEADER = struct.Struct("<BII")  # the kind, the optimizer's number, and how many values follow
START, UPDATE, SKIP = range(3)
_FILE_BYTES = 1 << 23  # after which the next file begins, so that `watch` can delete this one


class _Outbox:
    """One process's files: LAUNCHER_RANK_IS-FIRST_PROCESS.PART"""

    def __init__(self) -> None:
        self.taps: weakref.WeakKeyDictionary[Any, Tap | None] = weakref.WeakKeyDictionary()
        self.optimizers = 0
        self._name, self._part, self._file, self._room = "", 0, -1, 0

    def send(self, record: bytes) -> None:
        if self._room <= 0:
            self._open_next()
        self._room -= len(record)
        if os.write(self._file, record) < len(record):
            raise OSError("the disk is full")

    def _open_next(self) -> None:
        if self._file >= 0:
            os.close(self._file)
            self._file = -1
        rank = _rank()
        is_first = int(os.environ.get("LOCAL_RANK", rank)) <= 0  # on its machine
        self._name = self._name or f"{os.getppid()}_{rank}_{is_first:d}_{os.getpid()}"
        path = os.path.join(os.environ[FOLDER_VARIABLE], f"{self._name}.{self._part}")
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
        self._part, self._room = self._part + 1, _FILE_BYTES


def _rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return max(0, int(os.environ.get("RANK", 0)))


_outbox = _Outbox()


class _Writer:
    """The sink of one optimizer. It gets its number when it first has something to say."""

    def __init__(self) -> None:
        self._number = -1
        self._layout, self._size = HEADER, 0

    def _send(self, kind: int, values: list[float]) -> None:
        if len(values) != self._size:
            self._size, self._layout = len(values), struct.Struct(f"{HEADER.format}{len(values)}d")
            if self._number < 0:
                self._number, _outbox.optimizers = _outbox.optimizers, _outbox.optimizers + 1
        _outbox.send(self._layout.pack(kind, self._number, self._size, *values))

    def start(self, start: Start) -> None:
        done = -1 if start.updates_done is None else start.updates_done
        self._send(START, [done, start.has_count, start.is_float32, start.has_scaler, *start.base_rates])

    def update(self, rates: list[float]) -> None:
        self._send(UPDATE, rates)

    def skip(self, rates: list[float]) -> None:
        self._send(SKIP, rates)


def _harmless(method: Callable[..., None]) -> Callable[..., None]:
    def guarded(tap: _HarmlessTap, *args: Any) -> None:
        try:
            if not tap.has_failed:
                method(tap, *args)
        except Exception as error:
            tap.has_failed = True
            _complain(error)

    return guarded


class _HarmlessTap(Tap):
    has_failed = False
    before, after = _harmless(Tap.before), _harmless(Tap.after)
    loaded, skipped, finish = _harmless(Tap.loaded), _harmless(Tap.skipped), _harmless(Tap.flush)


def _complain(error: Exception) -> None:
    with contextlib.suppress(Exception):
        print(f"lrsched: the probe has stopped, and the job goes on: {error!r}", file=sys.stderr)


def _tap_of(optimizer: Any) -> Tap | None:
    try:
        return _outbox.taps[optimizer]
    except KeyError:
        _outbox.taps[optimizer] = None
    except TypeError:  # it cannot be hashed
        return None
    try:
        tap = _outbox.taps[optimizer] = _HarmlessTap(optimizer, _Writer())
        weakref.finalize(optimizer, tap.finish)
    except Exception as error:
        _complain(error)
    return _outbox.taps[optimizer]


def _on_any_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    # The hooks that a new tap adds run after this one, and after the optimizer's others, within the same step.
    _tap_of(optimizer)


_AFTER_IMPORT: dict[str, Callable[[Any], Any]] = {
    "torch.optim.optimizer": lambda module: module.register_optimizer_step_pre_hook(_on_any_step),
    **dict.fromkeys(SCALER_MODULES, lambda module: notice_skips(module, _tap_of)),
}


class _ImportWatcher:
    """Hooks torch once the job imports it. Importing it here would slow every Python that the job starts."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _AFTER_IMPORT:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = _then_hooked(spec.loader.exec_module)  # type: ignore[method-assign,assignment]
        return spec


def _then_hooked(execute: Callable[[Any], None]) -> Callable[[Any], None]:
    def execute_and_hook(module: Any) -> None:
        execute(module)
        try:
            if hook := _AFTER_IMPORT.get(module.__name__):  # one loader may serve other modules too
                hook(module)
        except Exception as error:
            _complain(error)

    return execute_and_hook


def _start_afresh() -> None:
    """A forked worker writes files of its own."""
    global _outbox
    inherited, _outbox = _outbox, _Outbox()
    for tap in filter(None, inherited.taps.values()):
        tap.remove()


def install() -> None:
    sys.meta_path.insert(0, _ImportWatcher())
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_start_afresh)
