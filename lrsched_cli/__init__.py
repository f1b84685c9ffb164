"""Inspect learning-rate schedules, and train with the very function that was inspected."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lrsched_cli.core.schedule import Schedule
    from lrsched_cli.errors import LrschedError
    from lrsched_cli.sources.resolve import load
    from lrsched_cli.training.scheduler import Scheduler

__all__ = ["LrschedError", "Schedule", "Scheduler", "load"]

_HOMES = {
    "LrschedError": "errors",
    "Schedule": "core.schedule",
    "Scheduler": "training.scheduler",
    "load": "sources.resolve",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command can set numpy up before it loads.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]
