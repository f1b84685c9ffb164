"""Read a framework's keys with flags over them, and keep account of origins, findings and missing facts."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.clock import Clock
from lrsched_cli.core.schedule import MAX_TOTAL, Schedule
from lrsched_cli.core.segments import Segment, in_force
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats import values
from lrsched_cli.formats.values import Unresolved, brief, checked
from lrsched_cli.sources.composing import interpolating
from lrsched_cli.sources.documents import Document, LaunchCommand
from lrsched_cli.sources.source import Finding, Origin, Overrides, setting_value
from lrsched_cli.sources.spec.keys import BATCH_KEYS, KEYS, SPEC_KEYS, floor_rate
from lrsched_cli.spelling import option, option_name

T = TypeVar("T")

# Takes the place of a missing number, so that the reading goes on and all the gaps are asked for at once.
STAND_IN = 1
# Ends each version, so that "4" and "4.51" stand for the last release of that series.
_LAST_OF_SERIES = 999

# Keys that sound as if they shape the schedule. One that a framework does not have points to another trainer.
_SHAPES_RATES = re.compile(
    r"warm_?up|schedul|cooldown|anneal|^(sched|decay|lr)$|^lr_(?!mult)|^(min|max|end|final|peak|base)_(lr|learning)"
    r"|^(lr_)?decay_(steps|iters|ratio|rate|style|type)|^(max|num|total)_(train|training)_steps$|^(max_|num_)?epochs$"
)


class Gap(NamedTuple):
    """A missing fact: why the schedule needs it, and what the user is to give."""

    reason: str
    meaning: str


@dataclass
class Notes:
    """What one reading has learnt. The readers of a document and of its parts all write here."""

    paths: list[Path]
    origins: dict[str, Origin] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    missing: dict[str, Gap] = field(default_factory=dict)  # by the option that supplies each
    used_flags: set[str] = field(default_factory=set)
    settings: dict[str, Any] = field(default_factory=dict)
    unwritten: set[str] = field(default_factory=set)
    at_epoch_ends: Schedule | None = None  # see `Source`
    open_releases: tuple[str, ...] = ()  # see `Source`
    calls: list[str] = field(default_factory=list)  # the constructors met, the outermost first
    consulted: set[str] = field(default_factory=set)  # the keys and sections that the framework has, set or not
    stated: dict[str, str] = field(default_factory=dict)  # those that the user set, each with its role
    foreign: list[str] = field(default_factory=list)  # schedule keys that are set, and that the framework lacks


@dataclass(frozen=True)
class KeyReader:
    """A document being read as one release of one framework. A `role` is the spec key that a value plays."""

    document: Document
    overrides: Overrides
    framework: str  # its name in the registry
    version: tuple[int, ...]
    flags: Mapping[str, Any]  # parsed, by role
    notes: Notes
    section: str = ""  # what its keys start with among the settings, if the document is part of another
    supplied: Collection[str] = ()  # keys of the document that a program filled in, and the user did not write

    @classmethod
    def start(cls, document: Document, overrides: Overrides, framework: str, version: str) -> "KeyReader":
        """A reader with nothing noted yet."""
        flags = {key: checked(KEYS[key], value, option_name(key)) for key, value in overrides.flags.items()}
        return cls(document, overrides, framework, version_numbers(version), flags, Notes(list(document.paths)))

    def within(
        self, document: Document, *, section: str = "", supplied: Collection[str] = (), keep_flags: bool = True
    ) -> "KeyReader":
        """Read another document into the same notes."""
        self.notes.paths += [path for path in document.paths if path not in self.notes.paths]
        flags = self.flags if keep_flags else {}
        return replace(self, document=document, flags=flags, section=section, supplied=supplied)

    def interpolating(self) -> "KeyReader":
        """Read on with ${...} resolved, after any overrides."""
        return replace(self, document=interpolating(self.document))

    def as_release(self, version: str) -> "KeyReader":
        """Read on as another release, such as that of the framework under a wrapper."""
        return replace(self, version=version_numbers(version))

    @property
    def origins(self) -> dict[str, Origin]:
        """Where each value so far came from: by its role, or by its key if it has no role."""
        return self.notes.origins

    @property
    def is_release_named(self) -> bool:
        """Whether the user gave the framework as NAME@VERSION."""
        return "@" in (self.overrides.framework or "")

    def explain(self, role: str, working: str) -> None:
        """Say how a value was worked out from the key that it came from."""
        self.origins[role] = self.origins[role].explained(working)

    def derive(self, role: str, key: str, working: str = "") -> None:
        """Say that a value comes from a key that has been read, and how."""
        origin = self.origins.get(key, Origin("key", key))
        self.origins[role] = origin.explained(working) if working else origin

    def report(self, code: str, message: str) -> None:
        """Add a finding."""
        self.notes.findings.append(Finding(code, message))

    def assume(self, assumption: str) -> None:
        """Say what the reading takes for granted."""
        self.notes.assumptions.append(assumption)

    def flag(self, role: str) -> Any:
        """The parsed value of a flag, or None. Asking for it counts as using it."""
        if role in self.flags:
            self.notes.used_flags.add(role)
            self.origins[role] = Origin("option", role)
        return self.flags.get(role)

    def optional(self, key: str, parse: Callable[[object], T], default: T | None = None, role: str = "") -> T | None:
        """A value from a flag, the file or the default; None if it is unset or cannot be resolved."""
        self._consult(key, role)
        if role in self.flags:
            flagged: T = self.flag(role)
            return flagged
        written = self.document.get(key)
        if isinstance(written, Unresolved) or (written is None and default is None):
            return None
        value = default if written is None else checked(parse, written, f"{self.document.name}: {key}")
        self.origins[role or key] = Origin("default" if written is None else "key", key)
        self.notes.settings[self.section + key] = setting_value(value)
        if written is None or key in self.supplied:
            self.notes.unwritten.add(self.section + key)
        return value

    def _consult(self, key: str, role: str = "") -> None:
        self.notes.consulted.add(self.section + key)
        if self.document.has(key) and key not in self.supplied:
            self.notes.stated[self.section + key] = role

    def read(self, key: str, parse: Callable[[object], T], default: T | None = None, role: str = "") -> T:
        """A value that the schedule depends on. If it is missing, a stand-in lets the other gaps be found too."""
        value = self.optional(key, parse, default, role)
        if value is not None:
            return value
        written = self.document.get(key)
        if not role:
            self.refuse(key, "the schedule depends on it, so write its value out")
        self.need(role, f"{key} is {'not set' if written is None else brief(written)}")
        return parse(STAND_IN)

    def given(self, key: str, parse: Callable[[object], T]) -> T | None:
        """None if the key is unset; otherwise the schedule depends on it."""
        return self.read(key, parse) if self.document.has(key) else None

    def floor(self, key: str, peak: float, default: float) -> float:
        """A floor that the framework states as a rate, or its flag, which may be a share."""
        return floor_rate(self.read(key, values.non_negative, default, "floor"), peak)

    def length(self, role: str, batches: Batches, total: int | None = None) -> int | None:
        """The flag for `warmup` or `total`, in updates."""
        length = self.flag(role)
        if length is None:
            return None
        for fact in length.lacks(batches):
            self.need(fact, f"{option_name(role)} counts {length.unit}")
        typed = self.overrides.flags[role]
        if length.unit != "updates":
            self.explain(role, f"{typed}, rounded up to whole updates")
        updates: Fraction = checked(lambda _: length.updates(batches, total), typed, option_name(role))
        return math.ceil(updates)

    def updates(self, key: str, role: str, batches: Batches, total: int | None, default: int | None = None) -> int:
        """A length that the framework counts in updates, or its flag."""
        self._consult(key, role)
        flagged = self.length(role, batches, total)
        return self.read(key, values.count, default, role) if flagged is None else flagged

    def workers(self, model_parallel: Sequence[str] = ()) -> int | None:
        """Data-parallel workers: the processes, over the model-parallel sizes."""
        processes: int | None = self.flag("workers")
        if processes is None and isinstance(self.document, LaunchCommand) and self.document.processes:
            processes = self.document.processes.number
            self.origins["workers"] = Origin("rule", self.document.processes.evidence)
        sizes = [self.optional(key, values.positive_count, 1) for key in model_parallel if self.document.has(key)]
        if processes is None or None in sizes:
            return None
        split = math.prod(size or 1 for size in sizes)
        if processes % split:
            raise LrschedError(
                f"{self.document.name}: {processes} processes cannot hold a model split {split} ways. "
                f"Pass {option('workers')} with the number of processes."
            )
        if split > 1:
            self.explain("workers", f"{processes} processes / {split} model-parallel")
        return processes // split

    def stage(self, global_batch: int | None, key: str, size: int | None, workers: int | None) -> Stage:
        """The batch of a framework that states its global batch under `key`, and derives the accumulation."""
        stage = Stage(batch_size=size, accumulation=None, workers=workers)
        if accumulation := self.flag("accumulation"):
            return replace(stage, accumulation=accumulation)
        if not global_batch:
            return stage if isinstance(self.document.get(key), Unresolved) else replace(stage, accumulation=1)
        if not (size and workers):
            return replace(stage, stated_batch=global_batch)
        if global_batch % (size * workers):
            self.refuse(key, f"{workers} workers x microbatches of {size} do not divide a batch of {global_batch}")
        working = f"{global_batch} examples / ({size} x {workers} workers)"
        self.origins["accumulation"] = Origin("key", key).explained(working)
        return replace(stage, accumulation=global_batch // (size * workers))

    def batches(self, *stages: Stage, sequence_key: str = "", sequence_default: int | None = None) -> Batches:
        """The stages, with the sequence length and the dataset's size where those are known."""
        sequence_length = self.optional(sequence_key, values.integer, sequence_default, "sequence_length")
        if sequence_length is not None and sequence_length <= 0:
            sequence_length = None  # a way to say that there is no limit
        return Batches(stages, sequence_length, self.flag("dataset_size"))

    def need(self, role: str, reason: str, meaning: str = "") -> None:
        """Ask for an option, once the reading is over. One that is no spec key comes with its `meaning`."""
        self.notes.missing.setdefault(role, Gap(reason, meaning or SPEC_KEYS[role].meaning))
        self.origins.setdefault(role, Origin("rule", "missing"))

    def need_batch(self, batches: Batches, reason: str, *, dataset: bool = False) -> None:
        """Ask for whatever the global batch, and perhaps the dataset's size, still lacks."""
        if not batches.first.stated_batch:
            for role in BATCH_KEYS:
                if getattr(batches.first, role) is None:
                    self.need(role, reason)
        if dataset and not batches.dataset_size:
            self.need("dataset_size", reason)

    def tokens_per_update(self, batches: Batches, reason: str) -> int:
        """The global batch times the sequence length. Whatever that lacks is asked for."""
        self.need_batch(batches, reason)
        if not batches.sequence_length:
            self.need("sequence_length", reason)
        return (batches.first.global_batch or STAND_IN) * (batches.sequence_length or STAND_IN)

    def refuse(self, key: str, reason: str) -> NoReturn:
        """Fail on a key's value."""
        value = self.document.get(key)
        raise LrschedError(f"{self.document.name}: {key} is {'not set' if value is None else brief(value)}: {reason}")

    def unsupported(self, key: str) -> NoReturn:
        """Fail on a key that asks for something that is not modelled."""
        raise Unsupported(self.document.name, f"found {key} = {brief(self.document.get(key))}")

    def choice(self, key: str, choices: Sequence[str] | Mapping[str, Any], default: str | None = None) -> str:
        """A schedule type. One that is not among the choices is not modelled."""
        name = self.read(key, values.word, default)
        if name not in choices:
            self.unsupported(key)
        return name

    def ignored(self, key: str, by: str, fix: str) -> None:
        """Report a key that is set to something and has no effect."""
        self.notes.consulted.add(self.section + key)
        value = self.document.get(key)
        if value and str(value) not in ("0", "0.0", "0."):
            self.report("ignored_key", f"{by} ignores {key} = {brief(value)}. {fix}")

    def expect_in(self, section: str, known: Sequence[str]) -> None:
        """Refuse any other key in a scheduler's own section: it would shape the rates, or fail the run."""
        for key in known:
            self._consult(key)
        for key in (f"{section}.{name}" for name in self.document.keys_under(section)):
            if key not in known and self.document.has(key):
                self.unsupported(key)

    def expect_only(self, known: Sequence[str], framework: str) -> None:
        """Refuse schedule keys that the framework does not have: the file is for a look-alike, or a fork."""
        for key in known:
            self._consult(key)
        for key, value in self.document.values.items():
            if key in known or value in (None, False, 0) or not _SHAPES_RATES.search(key):
                continue
            if self.overrides.framework is None:
                found = f"resembles {framework} but sets {key} = {brief(value)}"
                otherwise = f"If that key does nothing, remove it, or pass {option('framework', framework)}."
                raise Unsupported(self.document.name, found, otherwise)
            self.notes.foreign.append(key)
            self.ignored(key, framework, "Remove it, or check that your script does not read it.")

    def schedule(self, segments: Sequence[Segment], total: int, batches: Batches, **facts: Any) -> Schedule:
        """Finish a reading. The `facts` are further fields of `Schedule`."""
        if not 0 < total <= MAX_TOTAL:
            origin = self.origins.get("total", "the total")
            raise LrschedError(
                f"{self.document.name}: {origin} gives {total:,} updates; the range is 1 to {MAX_TOTAL:,}"
            )
        return Schedule(in_force(segments), total, clock=Clock(batches), **facts)


def version_numbers(version: str) -> tuple[int, ...]:
    """A version in the form that compares with (4, 52)."""
    major_minor_patch = re.findall(r"\d+", version)[:3]
    return (*map(int, major_minor_patch), _LAST_OF_SERIES)
