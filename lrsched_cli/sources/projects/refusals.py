"""Why a script's rates cannot be known: the line, and what would supply the missing value."""

import ast
import math
import re
from collections.abc import Sequence
from typing import Any

from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.objects import Data, Event, Instance
from lrsched_cli.formats.python.terms import Carried, Choice, Fact, Site, Term, Unknown, enclosing, reachable
from lrsched_cli.formats.python.timeline import Timeline, Undetermined
from lrsched_cli.formats.python.unseen import REPLACED
from lrsched_cli.sources.picking import NoTraining
from lrsched_cli.sources.projects.intrinsics import REFUSED
from lrsched_cli.sources.projects.library_curves import LibraryCall
from lrsched_cli.spelling import option, spelled

_MAX_ASKED = 3
_NAMES_SETTINGS = re.compile(r"(cfgs?|conf|configs?|yaml|hparams|opt)(_?(file|path))?|exp_file")


def after_the_run() -> str:
    how = spelled(
        command="`lrsched watch -- COMMAND` records them, and `trace` in Python reads a live scheduler",
        python="trace(scheduler) reads a live scheduler, and `lrsched watch -- COMMAND` records a job",
    )
    return f"Only a run shows such rates: {how}."


def setting(name: str, value: str = "VALUE") -> str:
    """How the user supplies a value by its name."""
    in_shell = name.replace("'", '"')
    return spelled(command=option("set", f"{in_shell}={value}"), python=f"set={{{name!r}: {value}}}")


def with_likely_causes(error: LrschedError, machine: Machine) -> LrschedError:
    """A refusal, with what may lie behind it: a settings file that was not named, or a module that does not parse."""
    files = [name for name in machine.empty_options if _NAMES_SETTINGS.fullmatch(name)]
    causes = [f"If the run has a file of settings, first pass {setting(name, 'FILE')}." for name in files[:1]]
    causes += [f"A module was not followed: {why}" for why in machine.unparsed[:1]]
    message = " ".join([str(error), *causes])
    if causes and type(error) is MissingFacts and "set" in error.keys:
        return MissingFacts(message, error.keys)
    return type(error)(message) if causes and type(error) in (LrschedError, NoTraining) else error


def subject_of(gap: Undetermined) -> str:
    is_length = gap.loop is not None and (gap.term is gap.loop.count or gap.term in gap.loop.stops)
    return f"the length of the loop at {gap.loop.site}" if gap.loop and is_length else "whether an update is made"


def undetermined(timeline: Timeline, terms: Sequence[Any], data: Data | None, subject: str) -> LrschedError:
    """The error for terms that have no value. `subject` says what they stand for."""

    def open_inputs(value: Any) -> tuple[Any, ...]:
        if isinstance(value, Fact) and (value.option or _is_bare(value) or (data and value is data.examples)):
            return ()
        is_open_choice = isinstance(value, Choice) and value not in timeline.known
        if is_open_choice and not math.isnan(side := _outer(timeline, value.args[0])):
            return (value.args[1 if side else 2],)
        return tuple(each for each in timeline.inputs(value) if math.isnan(_outer(timeline, each)))

    parts = [part for part in reachable(list(terms), open_inputs) if part not in timeline.known]
    calls = (part.args[0] for part in parts if isinstance(part, Term) and part.op == "apply")
    if overrun := next(filter(None, (call.overrun() for call in calls if isinstance(call, LibraryCall))), None):
        return overrun
    unknowns = [root for part in parts if isinstance(part, Unknown) for root in part.roots]
    if refused := next((each for each in unknowns if each.tag == REFUSED), None):
        return LrschedError(f"{refused.site}: {subject} depends on {refused.source}. {after_the_run()}")
    facts = [part for part in parts if isinstance(part, Fact) and not open_inputs(part)]
    varying = next((each for each in unknowns if each.varies), None)
    nameable = (each for part in parts if isinstance(part, Unknown) and not varying for each in _nameable(part))
    settable: list[Fact | Unknown] = [*facts, *filter(_is_expression, nameable)]
    site = next(iter(timeline.events)).site if timeline.events else None
    if settable:
        return _ask_for(settable[:_MAX_ASKED], data, subject, site)
    if varying:
        why = f"{subject} depends on {varying.text}, which changes as the run goes on"
        return LrschedError(f"{varying.site}: {why}. {after_the_run()}")
    if unknowns:
        why = f"{subject} depends on {unknowns[0].text}, which cannot be followed"
        return LrschedError(f"{unknowns[0].site}: {why}. {after_the_run()}")
    return LrschedError(f"{site}: {subject} is not a number. Check the schedule's formula for that update.")


def _nameable(unknown: Unknown) -> Sequence[Unknown]:
    """What to ask for: the settings that it comes from, or else the variable that holds it."""

    def is_setting(root: Unknown) -> bool:
        is_named = isinstance(root.source, str) and " " not in root.source
        return is_named or isinstance(root.source, ast.Name | ast.Attribute | ast.Subscript)

    if unknown.first_read is None or all(map(is_setting, unknown.roots)):
        return unknown.roots
    return [Unknown(unknown.first_read, unknown.site)]


def _is_expression(unknown: Unknown) -> bool:
    """Whether `--set` can name it, as it cannot a description such as "a value"."""
    return not isinstance(unknown.source, str) or not unknown.source.startswith(("a ", "an ", "the ", "whether "))


def _outer(timeline: Timeline, value: Any) -> float:
    """NaN if it is unknown, or changes with a loop."""
    return math.nan if isinstance(value, Term) and value.loop else timeline.number(value)


def _is_bare(fact: Fact) -> bool:
    """Whether nothing is known of how the number comes about, so that it is best asked for by its own name."""
    return isinstance(fact.args[0], Unknown) and any(fact.names)


def _ask_for(gaps: Sequence[Fact | Unknown], data: Data | None, subject: str, site: Site | None) -> MissingFacts:
    sizes = {data.examples} if data else set()
    asked = {}  # each option, with what it supplies
    keys = []
    for gap in gaps:
        if gap in sizes:
            key, meaning = "dataset_size", "the number of training examples"
        elif isinstance(gap, Fact) and gap.option:
            key, meaning = gap.option, gap.args[0].text
        else:
            key, meaning = "set", gap.text if isinstance(gap, Unknown) else next(filter(None, gap.names))
        keys.append(key)
        asked[setting(meaning) if key == "set" else option(key)] = meaning
    place = gaps[0].site if gaps[0].site.file else site
    return MissingFacts(
        f"{place}: {subject} depends on {' and '.join(asked.values())}, which the code does not give. "
        f"Pass {' and '.join(asked)}.",
        keys,
    )


def refuse_escapes(machine: Machine, timeline: Timeline, optimizer: Instance, events: Sequence[Event]) -> None:
    """Refuse an optimizer that unseen code may step or change before its last update."""
    last = [events[-1], *enclosing(events[-1].loop)][-1] if events else None
    end = machine.steps.index(last) if last in machine.steps else math.inf
    for escape in machine.escapes:
        # One that a loop builds stands for all that the same line builds, in any iteration.
        is_ours = escape.subject is optimizer or (escape.how == REPLACED and escape.subject.site == optimizer.site)
        if is_ours and escape.steps_before <= end and _outer(timeline, escape.reached) != 0:
            name = machine.names.get(optimizer, "the optimizer")
            raise LrschedError(f"{escape.site}: {name} {escape.how}, so its rate may change there. {after_the_run()}")


def refuse_sweeps(timeline: Timeline, optimizer: Instance) -> None:
    """Refuse a loop that starts a run with other settings each time."""
    shapes = [event.values[0] for event in timeline.events]
    shapes += [loop.count for event in timeline.events for loop in enclosing(event.loop) if loop not in timeline.once]
    for part in reachable(shapes, timeline.inputs) if timeline.once else ():
        is_counter = isinstance(part, Carried) or (isinstance(part, Term) and part.op == "index")
        if is_counter and part.loop in timeline.once:
            raise LrschedError(
                f"{part.loop.site}: this loop starts a run with other settings each time, at {optimizer.site}. "
                "Keep one of its values."
            )
