"""What the readings of any `train()` share: the arguments as plain data, and their places in the script."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.formats.python import containers, imports
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.objects import Cells, Data, Event
from lrsched_cli.formats.python.plain import to_plain
from lrsched_cli.formats.python.terms import Choice, Term, enclosing, is_open, reachable
from lrsched_cli.formats.python.timeline import Timeline
from lrsched_cli.sources.documents import Script
from lrsched_cli.sources.projects import refusals
from lrsched_cli.sources.projects.facts import known_values
from lrsched_cli.sources.projects.requirements import pinned
from lrsched_cli.sources.projects.trainer_intrinsics import Handover
from lrsched_cli.sources.projects.updates import assume_reached
from lrsched_cli.sources.source import Origin, Overrides, Source

_BATCH_ROLES = {"batch_size": "per_device_train_batch_size", "accumulation": "gradient_accumulation_steps"}


def reached_timeline(machine: Machine, event: Event, facts: Mapping[str, int]) -> Timeline | None:
    """What works out the call's open values. None if the script does not reach the call."""
    timeline = _timeline(machine, event, facts)
    conditions = (event.happens, *(loop.entered for loop in enclosing(event.loop)))
    if any(timeline.number(each) == 0 for each in conditions):
        return None
    if refusal := event.values[0].refusal:
        raise LrschedError(f"{refusal}, so the rates cannot be known. {refusals.after_the_run()}")
    return timeline


def _timeline(machine: Machine, event: Event, facts: Mapping[str, int]) -> Timeline:
    examples = event.values[0].examples
    timeline = Timeline(known_values(machine, None, facts), [event])
    assume_reached(timeline, [event])
    if "dataset_size" not in facts or examples is None:
        return timeline
    fixed, size = timeline.number(examples), facts["dataset_size"]
    # TRL drops the examples that are too long to train on, so there may be fewer than the script selects.
    if math.isnan(fixed) or size > fixed or not event.values[0].job:
        data = Data(examples if math.isnan(fixed) else int(fixed), None, None, event.site)
        timeline = Timeline(timeline.known | known_values(machine, data, facts), [event])
    return timeline


class Reading:
    def __init__(self, script: Script, overrides: Overrides, machine: Machine, event: Event, timeline: Timeline):
        self.script, self.overrides, self.machine, self.timeline = script, overrides, machine, timeline
        self.site = event.site
        self.run: Handover = event.values[0]
        self.data = Data(self.run.examples, None, None, event.site)
        self.open: dict[str, Any] = {}  # the arguments that have no value, by key
        self.values = {key: self._plain(value, key) for key, value in self.run.values.items()}
        self.values = {key: value for key, value in self.values.items() if value is not None} | dict(script.values)

    def _plain(self, value: Any, key: str) -> Any:
        timeline = self.timeline
        while isinstance(value, Choice) and not math.isnan(side := timeline.number(value.args[0])):
            value = value.args[1 if side else 2]
        if is_open(value) and not math.isnan(number := timeline.number(value)):
            return int(number) if number.is_integer() else number
        if isinstance(value, Cells) and self.machine.store.is_whole(value):
            entries = containers.entries(self.machine, value)
            return {name: self._plain(item, name if key == "lr_scheduler_kwargs" else key) for name, item in entries}
        if is_open(value):
            self.open[key] = value
        return to_plain(self.machine, value)

    def _settings_in(self, name: Any, syntax: str) -> dict[str, Any] | None:
        """A file that an argument names is looked for as the script's own are."""
        text = self.machine.call(imports.external(self.machine, "lrsched.read_text"), str(name))
        parse = imports.external(self.machine, "lrsched.parse_settings")
        settings = to_plain(self.machine, self.machine.call(parse, text, syntax))
        return settings if isinstance(settings, dict) else None

    def _as_the_scripts(self, source: Source) -> Source:
        # That another release would differ is no fault of the script's, so it goes with what was assumed.
        by_release = [each for each in source.findings if each.code == "version_dependent"]
        return replace(
            source,
            document=self.script,
            overrides=self.overrides,
            origins={role: self._placed(role, origin) for role, origin in source.origins.items()},
            paths=(*self.machine.paths, *source.paths),
            findings=tuple(each for each in source.findings if each not in by_release),
            assumptions=(
                *dict.fromkeys(self.machine.assumptions),
                *(f"{source.framework} {source.version}; {each.message}" for each in by_release),
            ),
        )

    def _pinned(self, package: str) -> str | None:
        pin = None if "@" in (self.overrides.framework or "") else pinned(self.machine, package, self.script.text)
        if pin:
            self.machine.assumptions.append(f"{package} {pin.release}, as in {pin.file}")
        return pin.release if pin else None

    def _explained(self, error: LrschedError) -> LrschedError:
        """If the framework has asked for an argument that the script leaves open, say what that depends on."""
        asked = error.keys if isinstance(error, MissingFacts) else ()
        named = {*re.findall(r"(\w+) (?:is|=|set,) ", str(error)), *map(_BATCH_ROLES.get, asked)}
        if gaps := {key: value for key, value in self.open.items() if key in named}:
            return self._undetermined(gaps)
        if "dataset_size" in asked and "dataset_size" in self.overrides.flags:
            return self._undetermined({"the length of an epoch": self.run.drawn})
        return error

    def _undetermined(self, gaps: Mapping[str, Any]) -> LrschedError:
        for part in reachable(list(gaps.values()), self.timeline.inputs):
            if isinstance(part, Term) and part.op in ("index", "carried") and part.loop:
                return LrschedError(
                    f"{part.loop.site}: this loop starts a run with another {next(iter(gaps))} each time, at "
                    f"{self.site}. Keep one of its values."
                )
        subject = next(iter(gaps)) if len(gaps) == 1 else "the schedule"
        return refusals.undetermined(self.timeline, list(gaps.values()), self.data, subject)

    def _placed(self, role: str, origin: Origin) -> Origin:
        if origin.kind == "option" and role not in self.overrides.flags:
            return Origin("rule", "the launcher" if role == "workers" else f"train_dataset, at {self.run.trainer.site}")
        place = self.run.places.get(origin.name.partition(".")[0]) if origin.kind == "key" else None
        if not place:
            return origin
        escaped = str(place).replace("{", "{{").replace("}", "}}")  # the wording is a template
        return origin._replace(wording=f"{escaped} {origin.wording}")
