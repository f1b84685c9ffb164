"""Read a framework's keys with flags over them, and keep account of origins, findings and missing facts."""

import copy
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.clock import Clock
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import MAX_TOTAL, Schedule
from lrsched_cli.core.segments import Segment, in_force
from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats import values
from lrsched_cli.formats.values import Unresolved, brief, checked
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.source import Finding, Overrides
from lrsched_cli.sources.spec.keys import KEYS, floor_rate
from lrsched_cli.spelling import flag_name

T = TypeVar("T")

# How Accelerate is told to split a model over processes.
LAUNCHER_SPLITS = tuple(f"parallelism_config_{kind}_size" for kind in ("tp", "cp", "sp"))

# Keys that sound as if they shape the schedule. One that a framework does not have points to another trainer.
_SHAPES_RATES = re.compile(
    r"warm_?up|schedul|cooldown|anneal|^(sched|decay|lr)$|^lr_(?!mult)|^(min|max|end|final|peak|base)_(lr|learning)"
    r"|^(lr_)?decay_(steps|iters|ratio|rate|style|type)|^(max|num|total)_(train|training)_steps$|^(max_|num_)?epochs$"
)


@dataclass(frozen=True)
class Framework:
    """What a module in `frameworks/` provides."""

    versions: tuple[str, ...]  # one release for each behaviour that is modelled; the last is the default
    recognises: Callable[[Document], bool]
    read: Callable[["KeyReader"], Schedule]
    dated: Callable[[Document], str | None] = lambda _: None  # the release that a file's keys point to
    restate: Callable[[Document, Plan], dict[str, Any]] | None = None  # keys for a new plan; None removes one
    warmup_caveat: str = ""  # what to tell the user, if no keys can keep the first rate of a new warmup


class KeyReader:
    """A document being read as one release of one framework. A `role` is the spec key that a value plays."""

    def __init__(self, document: Document, overrides: Overrides, version: str) -> None:
        self.document = document
        self.overrides = overrides
        # "4" and "4.51" stand for the last release of that series.
        self.version = (*map(int, re.findall(r"\d+", version)[:3]), 999)
        self.flags = {key: checked(KEYS[key], value, flag_name(key)) for key, value in overrides.flags.items()}
        self.used_flags: set[str] = set()
        self.origins: dict[str, str] = {}
        self.settings: dict[str, Any] = {}
        self.findings: list[Finding] = []
        self.missing: dict[str, str] = {}
        self.paths: list[Path] = list(document.paths)
        self.calls: list[str] = []  # the constructors met, the outermost first

    def within(self, document: Document, *, keep_flags: bool = True) -> "KeyReader":
        """Read another document into the same accounts."""
        inner = copy.copy(self)
        inner.document, inner.flags = document, self.flags if keep_flags else {}
        self.paths += document.paths
        return inner

    def flag(self, role: str) -> Any:
        if role in self.flags:
            self.used_flags.add(role)
            self.origins[role] = flag_name(role)
        return self.flags.get(role)

    def optional(self, key: str, parse: Callable[[object], T], default: T | None = None, role: str = "") -> T | None:
        """A value from a flag, the file or the default; None if it is unset or cannot be resolved."""
        if role in self.flags:
            flagged: T = self.flag(role)
            return flagged
        value = self.document.get(key)
        if isinstance(value, Unresolved) or (value is None and default is None):
            return None
        self.origins[role or key] = f"default of {key}" if value is None else key
        parsed = default if value is None else checked(parse, value, f"{self.document.name}: {key}")
        self.settings[key] = parsed
        return parsed

    def read(self, key: str, parse: Callable[[object], T], default: T | None = None, role: str = "") -> T:
        """A value that the schedule depends on. If it is missing, a stand-in lets the other gaps be found too."""
        value = self.optional(key, parse, default, role)
        if value is not None:
            return value
        written = self.document.get(key)
        if not role:
            self.refuse(key, "the schedule depends on it, so write its value out")
        self.need(role, f"{key} is {'not set' if written is None else brief(written)}")
        return parse(1)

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
            self.need(fact, f"{flag_name(role)} counts {length.unit}")
        typed = self.overrides.flags[role]
        if length.unit != "updates":
            self.origins[role] = f"{flag_name(role)}: {typed}, rounded up to whole updates"
        updates: Fraction = checked(lambda _: length.updates(batches, total), typed, flag_name(role))
        return math.ceil(updates)

    def updates(self, key: str, role: str, batches: Batches, total: int | None, default: int | None = None) -> int:
        """A length that the framework counts in updates, or its flag."""
        flagged = self.length(role, batches, total)
        return self.read(key, values.count, default, role) if flagged is None else flagged

    def workers(self, model_parallel: Sequence[str] = ()) -> int | None:
        """Data-parallel workers: the processes, over the model-parallel sizes."""
        processes: int | None = self.flag("workers")
        if processes is None and self.document.processes:
            processes, self.origins["workers"] = self.document.processes
        sizes = [self.optional(key, values.positive_count, 1) for key in model_parallel if self.document.has(key)]
        if processes is None or None in sizes:
            return None
        split = math.prod(size or 1 for size in sizes)
        if processes % split:
            raise LrschedError(
                f"{self.document.name}: {processes} processes cannot hold a model split {split} ways. "
                "Pass --workers with the number of processes."
            )
        if split > 1:
            self.origins["workers"] += f": {processes} processes / {split} model-parallel"
        return processes // split

    def stage(self, global_batch: int | None, key: str, size: int | None, workers: int | None) -> Stage:
        """The batch of a framework that states its global batch under `key`, and derives the accumulation."""
        accumulation = self.flag("accumulation")
        if accumulation or not global_batch:
            if not accumulation and isinstance(self.document.get(key), Unresolved):
                return Stage(0, size, None, workers)
            return Stage(0, size, accumulation or 1, workers)
        if not (size and workers):
            return Stage(0, size, None, workers, global_batch)
        if global_batch % (size * workers):
            self.refuse(key, f"{workers} workers x microbatches of {size} do not divide a batch of {global_batch}")
        self.origins["accumulation"] = f"{key}: {global_batch} examples / ({size} x {workers} workers)"
        return Stage(0, size, global_batch // (size * workers), workers)

    def batches(self, *stages: Stage, sequence_key: str = "", sequence_default: int | None = None) -> Batches:
        sequence_length = self.optional(sequence_key, values.integer, sequence_default, "sequence_length")
        return Batches(stages, max(sequence_length or 0, 0) or None, self.flag("dataset_size"))

    def need(self, role: str, reason: str) -> None:
        self.missing.setdefault(role, reason)
        self.origins.setdefault(role, "missing")

    def need_batch(self, batches: Batches, reason: str, *, dataset: bool = False) -> None:
        """Ask for whatever the global batch, and perhaps the dataset's size, still lacks."""
        if not batches.first.stated_batch:
            for role in ("batch_size", "accumulation", "workers"):
                if getattr(batches.first, role) is None:
                    self.need(role, reason)
        if dataset and not batches.dataset_size:
            self.need("dataset_size", reason)

    def refuse(self, key: str, reason: str) -> NoReturn:
        value = self.document.get(key)
        raise LrschedError(f"{self.document.name}: {key} is {'not set' if value is None else brief(value)}: {reason}")

    def unsupported(self, key: str) -> NoReturn:
        raise Unsupported(self.document.name, f"found {key} = {brief(self.document.get(key))}")

    def choice(self, key: str, choices: Sequence[str] | Mapping[str, Any], default: str | None = None) -> str:
        """A schedule type. One that is not among the choices is not modelled."""
        name = self.read(key, values.word, default)
        if name not in choices:
            self.unsupported(key)
        return name

    def ignored(self, key: str, by: str, fix: str) -> None:
        """Report a key that is set to something and has no effect."""
        value = self.document.get(key)
        if value and str(value) not in ("0", "0.0", "0."):
            self.findings.append(Finding("ignored_key", f"{by} ignores {key} = {brief(value)}. {fix}"))

    def expect_only(self, known: Sequence[str], framework: str) -> None:
        """Refuse schedule keys that the framework does not have: the file is for a look-alike, or a fork."""
        for key, value in self.document.values.items():
            if key not in known and value not in (None, False, 0) and _SHAPES_RATES.search(key):
                if self.overrides.framework is None:
                    found = f"resembles {framework} but sets {key} = {brief(value)}"
                    raise Unsupported(
                        self.document.name, found, f"If that key does nothing, pass --framework {framework}."
                    )
                self.ignored(key, framework, "Remove it, or check that your script does not read it.")

    def schedule(self, segments: Sequence[Segment], total: int, batches: Batches, **facts: Any) -> Schedule:
        if not 0 < total <= MAX_TOTAL:
            origin = self.origins.get("total", "the total")
            raise LrschedError(
                f"{self.document.name}: {origin} gives {total:,} updates; the range is 1 to {MAX_TOTAL:,}"
            )
        return Schedule(in_force(segments), total, clock=Clock(batches), **facts)
