"""The schedules of a script, and the one that the user means."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.from_rates import schedule_from_rates
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python.imports import has_used_model
from lrsched_cli.formats.python.machine import Machine, Outside
from lrsched_cli.formats.python.objects import Event, Instance
from lrsched_cli.formats.python.terms import Site, enclosing
from lrsched_cli.formats.python.timeline import Timeline
from lrsched_cli.formats.values import checked, positive_count
from lrsched_cli.memory import keep_freed_memory
from lrsched_cli.sources.documents import Script
from lrsched_cli.sources.picking import Candidate, NoTraining, picked
from lrsched_cli.sources.projects import refusals
from lrsched_cli.sources.projects.facts import known_values
from lrsched_cli.sources.projects.following import follow
from lrsched_cli.sources.projects.loop_faults import loop_faults, scheduler_of
from lrsched_cli.sources.projects.trainer_intrinsics import Handover
from lrsched_cli.sources.projects.updates import Updates, events_in, updates_of
from lrsched_cli.sources.source import NotTaken, Origin, Overrides, Source
from lrsched_cli.sources.spec.keys import BATCH_KEYS
from lrsched_cli.sources.spec.overlay import with_spec_flags
from lrsched_cli.spelling import option, option_name

# The flags that tell a script's reader a fact. Any other changes the curve, as it would a spec's.
_FACTS = ("dataset_size", "total", "sequence_length", *BATCH_KEYS)
# The libraries whose models follow the release that the user names.
_DATED = ("keras", "timm", "deepspeed")


def read_project(script: Script, overrides: Overrides) -> Source:
    """The rates that a fresh run of the script would apply."""
    return picked(script.name, candidates(script, overrides), overrides.pick)


def candidates(script: Script, overrides: Overrides) -> list[Candidate]:
    """One for each optimizer that the script may step, and for each run of a Trainer."""
    keep_freed_memory()
    facts = _facts(overrides.flags)
    outside = Outside(script.arguments, script.environment, overrides.values, facts.get("workers") or script.workers)
    library, _, release = (overrides.framework or "").lower().partition("@")
    outside.releases = {library: release} if release else {}
    machine = follow(script, outside)
    is_used = library in _DATED and has_used_model(machine, library)
    if overrides.framework and not is_used and not any(map(_is_handover, events_in(machine.steps))):
        from lrsched_cli.sources.frameworks.unread import refuse_code

        refuse_code(script, overrides.framework.partition("@")[0])
    by_optimizer: dict[Instance, list[Event]] = {}
    for event in events_in(machine.steps):
        by_optimizer.setdefault(event.subject, []).append(event)
    found = []
    for optimizer in dict.fromkeys([*by_optimizer, *(escape.subject for escape in machine.escapes)]):
        for name, site, read in _readings(script, overrides, machine, optimizer, by_optimizer.get(optimizer, [])):
            try:
                with machine.bounded():
                    source = read()
            except LrschedError as error:
                found.append(Candidate(name, str(site), refusals.with_likely_causes(error, machine)))
            else:
                found += [Candidate(name, str(site), source)] if source else []
    known_values(machine, None, facts)  # which marks the lengths that `--set` gives as used
    if unused := [name for name in overrides.values if name not in {*outside.used, *script.used_values}]:
        raise NotTaken(
            f"{script.name} takes no value called {unused[0]} from outside. "
            f"Give {option_name('set')} an option's name in the code, or an expression as an error printed it."
        )
    if not found:
        raise refusals.with_likely_causes(_no_training(script, machine), machine)
    return found


def _facts(flags: Mapping[str, Any]) -> dict[str, int]:
    return {key: checked(positive_count, flags[key], option_name(key)) for key in _FACTS if key in flags}


def _is_handover(event: Event) -> bool:
    return isinstance(event.values[0], Handover)


def _readings(
    script: Script, overrides: Overrides, machine: Machine, optimizer: Instance, events: Sequence[Event]
) -> Iterator[tuple[str, Site, Callable[[], Source | None]]]:
    """The schedules of one optimizer, each with its name and place."""
    runs = list(filter(_is_handover, events))
    steps = [event for event in events if not _is_handover(event)]
    name = machine.names.get(optimizer) or optimizer.of.name
    if not runs:
        yield name, optimizer.site, partial(_source, script, overrides, machine, optimizer, events)
    elif steps:
        yield name, optimizer.site, partial(_stepped_by_trainer, script, overrides, machine, runs, steps)
    else:
        for run in runs:
            yield run.values[0].trainer.of.name, run.site, partial(_handed_over, script, overrides, machine, run)


def _handed_over(script: Script, overrides: Overrides, machine: Machine, event: Event) -> Source | None:
    from lrsched_cli.sources.projects.handover import read_run

    if own_reader := event.values[0].own_reader():
        source: Source | None = own_reader(script, overrides, machine, event, _facts(overrides.flags))
        return source
    run = read_run(script, overrides, machine, event, _facts(overrides.flags))
    return run and run.source


def _stepped_by_trainer(
    script: Script, overrides: Overrides, machine: Machine, calls: Sequence[Event], steps: Sequence[Event]
) -> Source | None:
    """A scheduler of the script's own, for as many updates as Trainer makes."""
    from lrsched_cli.sources.projects.handover import read_run

    facts = _facts(overrides.flags)
    runs = [run for call in calls if (run := read_run(script, overrides._replace(flags=facts), machine, call, facts))]
    if runs and any(call.values[0].builds_its_own != "scheduler" for call in calls):
        raise LrschedError(
            f"{steps[0].site}: Trainer's own scheduler and other code may both drive this optimizer. "
            f"If an option decides between them, pass {refusals.setting('NAME')}."
        )
    assumed = machine.store.assumed
    known: dict[Any, Any] = {term: value for run in runs for term, value in run.known.items()}
    machine.store.assumed = assumed | known
    try:
        source = _source(script, overrides._replace(flags={}), machine, steps[0].subject, steps)
    finally:
        machine.store.assumed = assumed
    if source and runs:
        trainers = runs[0].source
        clock = replace(source.schedule.clock, batches=trainers.schedule.batches)
        kept = {key: origin for key, origin in trainers.origins.items() if key in _FACTS}
        source = replace(source, schedule=replace(source.schedule, clock=clock), origins={**source.origins, **kept})
        source = replace(source, findings=(*source.findings, *trainers.findings), assumptions=trainers.assumptions)
    return source and _changed(replace(source, overrides=overrides))


def _changed(source: Source) -> Source:
    changes = {key: value for key, value in source.overrides.flags.items() if key not in _FACTS}
    return with_spec_flags(source, changes) if changes else source


def _source(
    script: Script, overrides: Overrides, machine: Machine, optimizer: Instance, events: Sequence[Event]
) -> Source | None:
    facts = _facts(overrides.flags)
    if not events:
        refusals.refuse_escapes(machine, Timeline(known_values(machine, None, facts)), optimizer, events)
        return None
    updates = updates_of(machine, events, facts)
    if updates is None:
        return None
    set_at = machine.last_written.get(optimizer, optimizer.site)
    if not updates.rates.any() and (fault := next(loop_faults(updates, None, set_at), None)):
        raise LrschedError(f"no update has a rate above 0: {fault.message}")
    try:
        schedule = schedule_from_rates(updates.rates, _with_facts(updates, facts))
    except LrschedError as error:
        raise LrschedError(f"{updates.event.site}: {error}") from None
    if machine.attribute(optimizer.of, "_is_float32") is True:
        schedule = replace(schedule, float32=True)
    source = Source(
        schedule,
        script,
        overrides,
        origins=_origins(updates, set_at, facts),
        findings=tuple(loop_faults(updates, schedule, set_at)),
        paths=tuple(machine.paths),
        needs_no_scheduler_state=scheduler_of(optimizer) is None,
        in_epochs=updates.in_epochs,
        assumptions=tuple(dict.fromkeys(machine.assumptions)),
    )
    return _changed(source)


def _with_facts(updates: Updates, facts: Mapping[str, int]) -> Batches:
    """The batch, completed by the user. What the script states is changed only through the script."""
    batches, stage = updates.batches, updates.batches.first
    for key in filter(facts.__contains__, BATCH_KEYS):
        if updates.data and getattr(stage, key) not in (None, facts[key]) and key != "workers":
            raise LrschedError(
                f"the script's own {key} is {getattr(stage, key)}. In place of {option(key)}, "
                f"change the value that it comes from: {refusals.setting('NAME')}."
            )
        if key == "workers" and stage.workers not in (None, 1, facts[key]):
            raise LrschedError(f"the script itself gives {stage.workers} workers. Remove {option(key)}.")
        stage = replace(stage, **{key: facts[key]})
    size = facts.get("dataset_size", batches.dataset_size)
    return replace(batches, stages=(stage,), dataset_size=size, sequence_length=facts.get("sequence_length"))


def _origins(updates: Updates, set_at: Site, facts: Mapping[str, int]) -> dict[str, Origin]:
    scheduler, loops = scheduler_of(updates.optimizer), list(enclosing(updates.event.loop))
    curve = scheduler.site if scheduler else set_at
    sites = {"peak": updates.optimizer.site if scheduler else set_at, "warmup": curve, "decay": curve, "floor": curve}
    sites |= {"total": loops[-1].site if loops else updates.event.site, "accumulation": updates.event.site}
    if updates.data:
        sites |= dict.fromkeys(("batch_size", "workers", "dataset_size"), updates.data.site or updates.event.site)
    origins = {key: Origin("rule", str(site)) for key, site in sites.items()}
    return origins | {key: Origin("option", key) for key in facts}


def _no_training(script: Script, machine: Machine) -> LrschedError:
    if machine.ended:
        found = f"{machine.ended.site}: the script ends here with {machine.ended.name}, before any update"
    elif optimizer := next(iter(machine.watched_cells), None):
        found = f"{optimizer.site}: found an optimizer, but no code that steps it"
    else:
        found = f"{script.name}: this Python script starts no training by a library that lrsched models"
    return NoTraining(
        f"{found}. If an option selects the training, pass {refusals.setting('NAME')}. "
        "Otherwise state the schedule as a spec."
    )
