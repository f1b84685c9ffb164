"""Code that restores a checkpoint, which a fresh run does not take."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lrsched_cli.formats.python import calls
from lrsched_cli.formats.python.terms import has_unknown

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

CHECKPOINT = "checkpoint"  # the tag of an unknown that was read from one


def assume_fresh_run(machine: Machine) -> None:
    """The code being followed restores a run's progress, which a fresh run does not."""
    store = machine.store
    for subject, holds in reversed(store.guard):
        if store.loop is None and subject not in store.assumed and has_unknown(subject):
            store.assumed[subject] = not holds
            machine.assumptions.append(f"a fresh run, with no checkpoint to restore at {machine.site}")
            return
    handler = machine.handlers[-1] if machine.handlers else None
    is_surely_reached = handler and handler.loop is store.loop and not store.since(handler.guard)
    if handler and is_surely_reached and handler.catches("FileNotFoundError"):
        raise calls.Raised("FileNotFoundError", machine.site)


def note_restoring(machine: Machine) -> None:
    """The code being followed reads a checkpoint: to resume, if the run's length turns out to hang on that."""
    if machine.store.loop is None:
        handler = machine.handlers[-1] if machine.handlers else None
        expects_no_file = handler and handler.catches("FileNotFoundError") and not handler.catches("Exception")
        if handler and handler.loop is None and expects_no_file:
            machine.store.leave(handler.way_of("FileNotFoundError"), machine.unknown("whether the file is missing"))
        unsure = [each for each in machine.store.guard if has_unknown(each.subject)]
        machine.restoring.update({subject: (holds, machine.site) for subject, holds in unsure[-1:]})
