"""Callbacks that end a Trainer's run at a fixed step or epoch. A stop on a metric or the clock is ignored."""

import ast
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import calls, imports
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Function, Instance
from lrsched_cli.formats.python.terms import LOST, Site, Term, Unknown, reachable
from lrsched_cli.formats.python.timeline import Timeline
from lrsched_cli.sources.projects import refusals
from lrsched_cli.sources.projects.trainer_hooks import callbacks_in, own_methods, site_of
from lrsched_cli.sources.projects.updates import events_in

_ENDS_RUN, _ENDS_EPOCH = "should_training_stop", "should_epoch_stop"
_OUTSIDE_THE_LOOP = ("on_init_end", "on_train_begin", "on_train_end", "on_predict")
_TIMED = ("on_step_end", "on_epoch_end")  # when the others are called depends on settings that are not modelled


class EpochLength(NamedTuple):
    """In one process."""

    updates: Any
    microbatches: Any
    accumulation: Any


class Stop(NamedTuple):
    """One callback, followed through a whole run."""

    site: Site
    steps: list[Any]  # a loop whose events tell, after each update, whether the callback ends the run
    epoch: EpochLength  # the facts that stand for it in that loop
    is_timed: bool  # the callback is surely there, and its hooks were called just when Trainer calls them

    def _parts(self, timeline: Timeline) -> list[Any]:
        return list(reachable([event.values[0] for event in events_in(self.steps)], timeline.inputs))

    @property
    def counts_epochs(self) -> bool:
        return self.epoch.updates in self._parts(Timeline({}))

    def updates(self, known: Mapping[Any, float], epoch: EpochLength) -> int | None:
        """How many are made before it ends the run; None if it never does."""
        events = list(events_in(self.steps))
        timeline = Timeline({**known, **dict(zip(self.epoch, epoch, strict=True))}, events)
        bursts = timeline.bursts(self.steps)
        ends = np.concatenate([[], *(np.broadcast_to(each.values[0], np.size(each.iterations)) for each in bursts)])
        found = np.flatnonzero(np.nan_to_num(ends))
        count = int(found[0]) + 1 if found.size else None
        varies = any(isinstance(each, Unknown) and each.varies and each.tag != LOST for each in self._parts(timeline))
        if np.isnan(ends[:count]).any() and not varies:
            raise refusals.undetermined(timeline, [events[0].values[0]], None, f"the stop at {self.site}")
        return count


@native("lrsched.planned_stops")
def _planned_stops(machine: Machine, trainer: Instance, callbacks: Any, total: Term) -> tuple[Stop, ...]:
    for method, text in own_methods(trainer.of).values():
        if (sites := _stopping_lines(method)) and re.search(r"global_step|\.epoch\b", text):
            raise LrschedError(f"{sites[0]}: {method.name} may end the run at some step. {refusals.after_the_run()}")
    stops = []
    keeps_all = machine.attribute(trainer, "_removes_callbacks") is False
    for callback, is_sure in callbacks_in(machine, [callbacks]):
        methods = own_methods(callback.of) if isinstance(callback, Instance) else {}
        sites = [site for method, _ in methods.values() for site in _stopping_lines(method)]
        if not sites or not isinstance(callback, Instance):
            continue
        hooks = [name for name in methods if name.startswith("on_") and name not in _OUTSIDE_THE_LOOP]
        others = [methods[name] for name in hooks if name not in _TIMED]
        is_timed = not any("self." in text or _ENDS_RUN in text for _, text in others)
        is_timed &= not any(_ENDS_EPOCH in text for _, text in methods.values())
        epoch = EpochLength(*(machine.fact(machine.unknown("the length of an epoch"), "") for _ in range(3)))
        steps = _rehearsed(machine, callback, machine.attribute(trainer, "args"), tuple(methods), total, *epoch)
        stops.append(Stop(sites[0], steps, epoch, is_timed and is_sure and keeps_all))
    return tuple(stops)


def _stopping_lines(method: Function) -> list[Site]:
    nodes = (node for node in ast.walk(method.node) if isinstance(node, ast.Attribute))
    return [site_of(method)._replace(line=node.lineno) for node in nodes if node.attr in (_ENDS_RUN, _ENDS_EPOCH)]


def _rehearsed(machine: Machine, callback: Instance, *arguments: Any) -> list[Any]:
    """The model's loop over the hooks, kept apart from the script's own steps."""
    before, count = dict(callback.attributes), len(machine.steps)
    rehearse = imports.external(machine, "lrsched_trainer_callbacks.rehearse")
    with imports.at_top_level(machine):
        calls.attempt(machine, lambda: machine.call(rehearse, callback, *arguments), None)
    steps = machine.steps[count:]
    del machine.steps[count:]
    callback.attributes.clear()
    callback.attributes.update(before)
    return steps
