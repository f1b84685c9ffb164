"""The curve of a constructor that a script calls, as a function of the scheduler's own position."""

from importlib import import_module
from typing import NamedTuple

from lrsched_cli.core.schedule import MAX_TOTAL, Schedule
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats.python.objects import Call
from lrsched_cli.sources import frameworks
from lrsched_cli.sources.frameworks.constructors.binding import ScriptCall
from lrsched_cli.sources.frameworks.constructors.library import Library
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Finding, Overrides

# The frameworks that have constructors. Each has a module of its name in this package, with a `LIBRARY`.
_FRAMEWORKS = ("pytorch", "optax", "keras", "transformers", "diffusers", "timm")
# The total of a curve that has no end of its own. The rates do not depend on it.
_NOMINAL_TOTAL = 1000


class LibraryCurve(NamedTuple):
    """What one scheduler gives at each of its positions, which may be fractions."""

    schedule: Schedule  # `lr(position)`; its total is nominal
    last_position: int | None  # past this there is no rate
    findings: tuple[Finding, ...]
    framework: str  # its name in the registry
    error_past_last: LrschedError | None = None  # what to raise for a run that goes past `last_position`
    # For timm, whether `step(t)` sets the rate (true) or `step_update(t)` does. The other of the two does nothing.
    in_epochs: bool | None = None


def framework_of(call: Call) -> str | None:
    """The framework whose constructor a call is, if any. Its name is either bare or qualified from its package on."""
    package, dot, _ = call.name.partition(".")
    for name in _FRAMEWORKS:
        library = _library(name)
        if library.has(call) and (not dot or package in library.packages):
            return name
    return None


def library_curve(call: Call, base_rate: float | None, where: str) -> LibraryCurve:
    """The curve of a call with concrete arguments. `base_rate` is its optimizer's, and errors name `where`.

    >>> curve = library_curve(Call("torch.optim.lr_scheduler.StepLR", [None, 10, 0.5], {}), 0.1, "train.py:7")
    >>> curve.schedule.lr([0, 9.5, 10, 20]).tolist()
    [0.1, 0.1, 0.05, 0.025]
    """
    name = framework_of(call)
    if name is None:
        raise Unsupported(where, f"found a call of {call!r}")
    library, version = _library(name), frameworks.framework(name).versions[-1]
    reader = KeyReader.start(ScriptCall(where, call=call, base_rate=base_rate), Overrides(), name, version)
    try:
        curve = library.curve(reader)
        schedule = library.schedule(reader, curve, min(curve.own_length or _NOMINAL_TOTAL, MAX_TOTAL))
    except ArithmeticError as error:
        raise LrschedError(f"{where}: {name} cannot compute these rates: {error}") from None
    if reader.notes.missing:
        reasons = "; ".join(gap.reason for gap in reader.notes.missing.values())
        raise LrschedError(f"{where}: {call.function} cannot be worked out: {reasons}.")
    last_position, past_last = curve.limit or (None, None)
    return LibraryCurve(schedule, last_position, tuple(reader.notes.findings), name, past_last, curve.in_epochs)


def _library(name: str) -> Library:
    library: Library = import_module(f"{__package__}.{name}").LIBRARY
    return library
