"""A call of `Trainer.train()`, read by the framework's own module with the values that the script gives it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Batches
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.objects import Event
from lrsched_cli.formats.python.terms import Choice, Fact, Unknown
from lrsched_cli.formats.python.timeline import Timeline
from lrsched_cli.formats.values import Unresolved
from lrsched_cli.sources.documents import Script
from lrsched_cli.sources.frameworks import registered_name
from lrsched_cli.sources.frameworks.huggingface.handed import HandedArguments
from lrsched_cli.sources.frameworks.key_reader import version_numbers
from lrsched_cli.sources.frameworks.translate import read_framework
from lrsched_cli.sources.frameworks.unread import refuse_code
from lrsched_cli.sources.projects import refusals
from lrsched_cli.sources.projects.early_stops import stopped_early
from lrsched_cli.sources.projects.train_calls import Reading, reached_timeline
from lrsched_cli.sources.projects.trainer_intrinsics import Handover
from lrsched_cli.sources.source import Origin, Overrides, Source

# For what a script may use, the last modelled release that has it.
_LAST_WITH = {"TRL 0.12": "4.51", "evaluation_strategy": "4.51", "create_optimizer_and_scheduler": "4.57"}
_NOT_CALLED_FROM = (5, 1)  # the first transformers that never calls create_optimizer_and_scheduler
_TRL_DROPS_FROM = (1, 9)  # the first TRL that drops examples
_SCHEDULER_KEYS = ("lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "warmup_ratio")
_PROBE_SIZE = 1_000_003  # any size would do


class Run(NamedTuple):
    """What Trainer makes of one call."""

    source: Source
    known: dict[Any, float]  # the terms that the script leaves open, the run's length among them


def read_run(
    script: Script, overrides: Overrides, machine: Machine, event: Event, facts: Mapping[str, int]
) -> Run | None:
    """None if the script does not reach the call."""
    run: Handover = event.values[0]
    timeline = reached_timeline(machine, event, facts)
    if timeline is None:
        return None
    if run.builds_its_own != "scheduler":
        refusals.refuse_escapes(machine, timeline, event.subject, [event])
    reading = _TrainerReading(script, overrides, machine, event, timeline)
    size = reading.dataset_size(facts)
    try:
        source = reading.source(size)
    except MissingFacts as error:
        if error.keys != ("dataset_size",) or not (by_epoch := reading.in_epochs()):
            raise
        return Run(by_epoch, timeline.known)
    stopped = stopped_early(source, run, timeline.known, partial(reading.microbatches, size))
    return Run(stopped, timeline.known | {run.total: source.schedule.total, run.made: stopped.schedule.total})


class _TrainerReading(Reading):
    def __init__(self, script: Script, overrides: Overrides, machine: Machine, event: Event, timeline: Timeline):
        super().__init__(script, overrides, machine, event, timeline)
        for key in ("deepspeed", "accelerator_config"):
            if isinstance(name := self.values.get(key), str) and name and not name.lstrip().startswith("{"):
                self.values[key] = self._settings_in(name, "json") or Unresolved(name)

    def _may_drop(self) -> bool:
        """Whether the release of TRL may drop examples. The code then gives only an upper bound."""
        if not (self.run.may_drop and self.timeline.count(self.run.examples)) or self.run.dated_by:
            return False
        name, _, release = self._framework().partition("@")
        return name == "trl" and (not release or version_numbers(release) >= _TRL_DROPS_FROM)

    def microbatches(self, size: int | None) -> int | None:
        """Those of an epoch, in one process."""
        if self.run.job in ("grpo", "rloo"):  # their number depends on the accumulation
            return None
        return self.source(size, accumulation=1).schedule.batches.stated_epoch

    def dataset_size(self, facts: Mapping[str, int]) -> int | None:
        """The examples in an epoch."""
        size = facts.get("dataset_size") or (None if self._may_drop() else self.timeline.count(self.run.examples))

        def counted(drawn: Any) -> int | None:
            if drawn is None or self.timeline.count(drawn):
                return self.timeline.count(drawn) or size
            if isinstance(drawn, Fact):
                return counted(drawn.args[0])
            if isinstance(drawn, Choice):
                condition = self.timeline.number(drawn.args[0])
                sides = drawn.args[1:] if math.isnan(condition) else [drawn.args[1 if condition else 2]]
                counts = set(map(counted, sides))
                return counts.pop() if len(counts) == 1 else None
            # Of a sampler that cannot be seen into, the user says how many examples it draws.
            return facts.get("dataset_size") if isinstance(drawn, Unknown) else None

        return counted(self.run.drawn)

    def source(self, size: int | None, accumulation: int | None = None) -> Source:
        run, overrides = self.run, self.overrides
        values = self.values
        if run.builds_its_own == "scheduler":
            # Only the length and the batch are Trainer's.
            values = {key: value for key, value in values.items() if key not in _SCHEDULER_KEYS}
            values |= {"lr_scheduler_type": "constant", "learning_rate": 1.0}
        microbatches, (release, is_pinned) = self.timeline.count(run.microbatches), self._release()
        named = (overrides.framework or "").partition("@")[2] or release
        if run.keeps_ratio and "warmup_ratio" in values and version_numbers(named or "0") >= (5,):
            values = dict(values)
            ratio = values.pop("warmup_ratio")
            values["warmup_steps"] = values.get("warmup_steps") or ratio
        document = HandedArguments(
            str(self.site), values, (), "", run.job, microbatches, run.builds_its_own, release, is_pinned
        )
        stated = {"workers": self.machine.outside.workers, "dataset_size": size, "accumulation": accumulation}
        flags = {**overrides.flags, **{key: value for key, value in stated.items() if value}}
        if size is None:
            flags.pop("dataset_size", None)
        try:
            source = read_framework(document, overrides._replace(flags=flags, framework=self._framework()))
        except LrschedError as error:
            raise self._explained(error) from None
        assert source is not None
        if run.microbatches is not None and microbatches is None:
            if "num_train_epochs" in source.settings:
                raise self._undetermined({"the length of an epoch": run.microbatches})
            clock = source.schedule.clock
            batches = replace(clock.batches, stated_epoch=None, dataset_size=None)
            source = replace(source, schedule=replace(source.schedule, clock=replace(clock, batches=batches)))
        return self._as_the_scripts(source)

    def _release(self) -> tuple[str | None, bool]:
        """The release of transformers, where the project or the code points to one, and whether it is pinned."""
        last = _LAST_WITH.get(self.run.dated_by) or ("4.57" if "warmup_ratio" in self.values else None)
        pin = self._pinned("transformers")
        if last and not pin and "@" not in (self.overrides.framework or ""):
            feature = self.run.dated_by or "warmup_ratio"
            self.machine.assumptions.append(f"an older transformers, since the script is written for {feature}")
        return (pin, True) if pin else (last, False)

    def _framework(self) -> str:
        own = "trl" if self.run.job else "transformers"
        typed, at, version = (self.overrides.framework or own).partition("@")
        name = registered_name(typed)
        if name not in ("transformers", own):
            refuse_code(self.script, name)
        is_later = name == "transformers" and at and version_numbers(version) >= _NOT_CALLED_FROM
        if is_later and self.run.dated_by == "create_optimizer_and_scheduler":
            raise LrschedError(
                f"{self.site}: transformers {version} never calls the script's create_optimizer_and_scheduler. "
                "Move its code to create_optimizer and create_scheduler, or name an older release."
            )
        version = version if at else (own == "trl" and self._pinned("trl")) or ""
        return f"{own}@{version}" if at or version else own

    def _explained(self, error: LrschedError) -> LrschedError:
        explained = super()._explained(error)
        asked = error.keys if isinstance(error, MissingFacts) else ()
        if explained is error and "dataset_size" in asked and self._may_drop():
            examples, why = (
                self.timeline.count(self.run.examples),
                "TRL drops those whose prompt alone fills max_length",
            )
            return MissingFacts(f"{error} The code gives {examples:,} examples, but {why}.", asked)
        return explained

    def in_epochs(self) -> Source | None:
        """One rate for each epoch. Trainer moves the rate with every update, so only a constant one allows that."""
        epochs = self.values.get("num_train_epochs", 3)
        if self.run.builds_its_own == "scheduler" or not isinstance(epochs, int | float) or epochs % 1:
            return None
        source = self.source(_PROBE_SIZE)
        if source.schedule.decay != "constant" or source.schedule.warmup or "warmup" in self.overrides.flags:
            return None
        if stopped_early(source, self.run, self.timeline.known, partial(self.microbatches, _PROBE_SIZE)) is not source:
            return None

        schedule = replace(source.schedule, total=int(epochs), clock=replace(source.schedule.clock, batches=Batches()))
        total = self._placed(
            "total", Origin("key" if "num_train_epochs" in self.values else "default", "num_train_epochs")
        )
        return replace(source, schedule=schedule, origins={**source.origins, "total": total}, in_epochs=True)
