"""A library of constructors: which calls are its own, and how the curve of one becomes a schedule."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lrsched_cli.core.batches import ceil_div
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Segment, on_clock
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python.objects import Call
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.constructors.binding import (
    Constructor,
    call_batches,
    counts_epochs,
    pasted,
    updates_per_step,
)
from lrsched_cli.sources.frameworks.contract import Framework
from lrsched_cli.sources.frameworks.key_reader import STAND_IN, KeyReader
from lrsched_cli.sources.source import Origin
from lrsched_cli.spelling import option, option_name

# Packages whose schedules share names. A pasted call may go through any alias, but not through another of these.
_PACKAGES = {
    *("torch", "transformers", "diffusers", "timm", "optax", "keras", "tensorflow", "tf", "tf_keras"),
    *("paddle", "mindspore", "oneflow", "mmengine", "mmcv", "detectron2", "fvcore", "fairseq", "torchtune"),
    *("torchtitan", "monai", "ignite", "mlx", "flax", "official"),
}


class Limit(NamedTuple):
    """The last position that a curve has, and the error for a run that goes past it."""

    position: int
    error: LrschedError


class Curve(NamedTuple):
    """The rate at each position of one scheduler, whatever run it is used in."""

    segments: Sequence[Segment]
    steps: int | None = None  # the run's length, if the call states one
    limit: Limit | None = None
    facts: Mapping[str, Any] = {}  # fields of `Schedule` that the call states and the segments do not show
    in_epochs: bool | None = None  # whether its positions are epochs, if the call says

    @property
    def own_length(self) -> int | None:
        """The length that the call states, or else where its decay ends."""
        if self.steps:
            return self.steps
        last = next((segment for segment in reversed(self.segments) if segment.phase != "floor"), self.segments[-1])
        factors = (last, *last.times)
        ends = [part.end for part in factors if part.shape in SPANS and part.phase == "decay" and not part.cycles]
        return math.ceil(max(ends)) if ends else None


class Library(NamedTuple):
    """A library's constructors, and the curve of a call of one."""

    packages: tuple[str, ...]  # the first word of a qualified name
    constructors: Mapping[str, Constructor]
    curve: Callable[[KeyReader], Curve]
    float32: bool = False
    # Whether a call whose name does not say which package it is from is this library's.
    takes_unqualified: Callable[[Call], bool] = lambda call: True

    def has(self, call: Call) -> bool:
        """Whether a call is of one of these constructors, and not of another library's by the same name."""
        if call.function not in self.constructors:
            return False
        package = call.name.partition(".")[0]
        return package in self.packages if package in _PACKAGES else self.takes_unqualified(call)

    def recognises(self, document: Document) -> bool:
        """Whether the document is a call of one of the constructors."""
        call = pasted(document)
        return call is not None and self.has(call)

    def added_to(self, framework: Framework) -> Framework:
        """A framework that reads these calls as well as its own files."""

        def read(reader: KeyReader) -> Schedule:
            call = pasted(reader.document)
            return self.read(reader) if call and call.function in self.constructors else framework.read(reader)

        return framework._replace(
            recognises=lambda document: self.recognises(document) or framework.recognises(document), read=read
        )

    def read(self, reader: KeyReader) -> Schedule:
        """The schedule of a pasted call. Its length is the user's, or else the curve's own."""
        curve = self.curve(reader)
        if curve.in_epochs and "indexed_by" not in reader.flags:
            reader = replace(reader, flags={**reader.flags, "indexed_by": "epochs"})
        elif curve.in_epochs and not counts_epochs(reader):
            raise LrschedError(f"{reader.document.name}: the call counts epochs. Remove {option_name('indexed_by')}.")
        total = reader.length("total", call_batches(reader))
        total = total or _default_length(reader, curve) * updates_per_step(reader)
        steps = ceil_div(total, updates_per_step(reader))
        if curve.limit and steps > curve.limit.position and not reader.notes.missing:
            raise curve.limit.error
        return self.schedule(reader, curve, total)

    def schedule(self, reader: KeyReader, curve: Curve, total: int) -> Schedule:
        """A curve as the schedule of a run of `total` updates."""
        segments = on_clock(curve.segments, "epochs") if counts_epochs(reader) else curve.segments
        if counts_epochs(reader) and "indexed_by" in reader.overrides.flags:
            reader.flag("indexed_by")  # counts as using it
        facts = described(segments) | dict(curve.facts)
        if not 0 < facts["peak"] < math.inf:
            raise LrschedError(f"{reader.document.name}: the rates are all 0, or overflow. Check the arguments.")
        for role in ("peak", "floor", "warmup", "decay"):
            reader.origins.setdefault(role, Origin("rule", reader.notes.calls[0]))
        schedule = reader.schedule(segments, total, call_batches(reader), **facts)
        return replace(schedule, float32=self.float32, weight_decay=reader.flag("weight_decay"))


def _default_length(reader: KeyReader, curve: Curve) -> int:
    if not curve.own_length:
        reader.need("total", "the schedule has no end of its own")
    if not curve.steps:
        reason = f"where the decay ends, as the call gives no run length; {option('total')} sets one"
        reader.origins["total"] = Origin("rule", reason)
    return curve.own_length or STAND_IN


def described(segments: Sequence[Segment]) -> dict[str, Any]:
    """The peak, floor, decay and warmup that the segments show."""
    falling = next((segment for segment in segments if segment.phase == "decay"), None)
    names = {"staircase": "step", "constant": "step", "inverse_staircase": "step"}
    after = next((segment for segment in segments if segment.phase != "warmup"), segments[-1])
    return {
        "peak": max((_highest(segment) for segment in segments if segment.phase != "floor"), default=0),
        "floor": segments[-1].first if segments[-1].shape == "constant" else segments[-1].last,
        "decay": names.get(falling.shape, falling.shape) if falling else "constant",
        "warmup_end": after.start,
    }


def _highest(segment: Segment) -> float:
    rises = segment.phase == "warmup" and segment.shape in SPANS
    return segment.last if rises else segment.first
