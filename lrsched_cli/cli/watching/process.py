"""The job's process. It shares our terminal and streams, and gets our signals."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType

import psutil

from lrsched_cli.errors import LrschedError
from lrsched_cli.training.probe import lrsched_probe

_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_GRACE = 10  # seconds in which a stopped job may save its work
_KILLED_BY_SIGNAL = 128  # plus the signal's number, as a shell reports it


class Job:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self._folder, self.was_stopped = str(folder), False
        paths = [str(Path(lrsched_probe.__file__).parent), os.environ.get("PYTHONPATH", "")]
        added = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), lrsched_probe.FOLDER_VARIABLE: self._folder}
        try:
            self._process = subprocess.Popen(command, env=os.environ | added, close_fds=False)
        except OSError as error:
            raise LrschedError(f"{command[0]}: cannot be started: {error.strerror}.") from None
        # One that is ignored, as under nohup, stays so.
        numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        self._handlers = {number: signal.signal(number, self._pass_on) for number in heeded}
        if hasattr(signal, "SIGPIPE"):  # a closed stderr must not end us before the job
            self._handlers[signal.SIGPIPE] = signal.signal(signal.SIGPIPE, signal.SIG_IGN)

    def _pass_on(self, number: int, frame: FrameType | None) -> None:
        # The terminal has sent a key's signal to the job too, and a second one would cut short its clean exit.
        if signal.Signals(number).name not in _FROM_THE_KEYBOARD or not _is_in_foreground():
            self._process.send_signal(number)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait(self) -> int:
        """Its exit status."""
        status = self._process.wait()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        return status if status >= 0 else _KILLED_BY_SIGNAL - status

    def stop(self) -> None:
        """End it and all that it has started. Launchers put their workers in groups of their own."""
        self.was_stopped = self.is_running()
        members = self._members()
        for process in members:
            with suppress(psutil.Error):
                process.terminate()
        others = [process for process in members if process.pid != self._process.pid]
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE)
            psutil.wait_procs([process for process in others if not _has_ended(process)], _GRACE)
        for process in {*members, *self._members()}:
            with suppress(psutil.Error):
                process.kill()

    def _members(self) -> list[psutil.Process]:
        """Its descendants, and those that have lost their parent but still have our variable."""
        found = set()
        with suppress(psutil.Error):
            if self.is_running():
                root = psutil.Process(self._process.pid)
                found = {root, *root.children(recursive=True)}
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.environ().get(lrsched_probe.FOLDER_VARIABLE) == self._folder:
                    found.add(process)
        return list(found)


def _has_ended(process: psutil.Process) -> bool:
    try:
        return bool(process.status() == psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return True


def _is_in_foreground() -> bool:
    if os.name == "nt":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
