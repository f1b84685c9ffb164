"""Run one of the tests' own scripts under torch, and read the same script with lrsched."""

import contextlib
import importlib
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

from lrsched_cli import LrschedError, load


class LateImport:
    """A module that is imported when a test first uses it, so that collecting the tests needs no framework."""

    def __init__(self, name):
        self.name = name

    def __getattr__(self, key):
        if key.startswith(("_", "pytest")):  # pytest asks each global whether it is a fixture or has marks
            raise AttributeError(key)
        return getattr(importlib.import_module(self.name), key)


def applied_rates(path):
    """The first group's rate at each update."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    rates = []
    hook = register_optimizer_step_post_hook(lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"]))
    try:
        with contextlib.suppress(SystemExit):
            runpy.run_path(str(path), run_name="__main__")
    finally:
        hook.remove()
    return [float(rate) for rate in rates]


def read_rates(path):
    """None if lrsched refuses the script."""
    try:
        schedule = load(path)
    except LrschedError:
        return None
    return schedule.lr(range(schedule.total)).tolist()


def launch(script, arguments, ranks):
    """Run a script of this folder on one or two CPU workers."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    places = [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)] if ranks > 1 else [{}]
    command = [sys.executable, Path(__file__).with_name(script), *arguments]
    workers = [subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"} | place) for place in places]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0] * ranks
    finally:
        for worker in workers:
            worker.kill()
