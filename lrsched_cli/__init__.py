"""Inspect learning-rate schedules, verify resumes and audit logs, and train with the function that was inspected."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lrsched_cli.api.audit import audit
    from lrsched_cli.api.check_resume import check_resume
    from lrsched_cli.api.compare import compare
    from lrsched_cli.api.fit import fit
    from lrsched_cli.api.forecast import forecast
    from lrsched_cli.api.guard import guard
    from lrsched_cli.api.plans import load
    from lrsched_cli.api.rescale import rescale
    from lrsched_cli.api.training import Scheduler, attach, trace
    from lrsched_cli.core.schedule import Schedule
    from lrsched_cli.errors import LrschedError, MissingFacts, NoVerdict, ScheduleFault

__all__ = [
    "LrschedError",
    "MissingFacts",
    "NoVerdict",
    "Schedule",
    "ScheduleFault",
    "Scheduler",
    "attach",
    "audit",
    "check_resume",
    "compare",
    "fit",
    "forecast",
    "guard",
    "load",
    "rescale",
    "trace",
]

_HOMES = {
    **dict.fromkeys(("LrschedError", "MissingFacts", "NoVerdict", "ScheduleFault"), "errors"),
    **{name: f"api.{name}" for name in ("audit", "check_resume", "compare", "fit", "forecast", "guard", "rescale")},
    "load": "api.plans",
    "Schedule": "core.schedule",
    **dict.fromkeys(("Scheduler", "attach", "trace"), "api.training"),
}


def __getattr__(name: str) -> object:
    # Imported on first use: every command loads this module, and none needs all of these.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
