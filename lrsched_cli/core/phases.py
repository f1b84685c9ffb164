"""A phase: the rate goes from one level to another, or holds. A plan's curve is a list of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lrsched_cli.core.batches import Exact
from lrsched_cli.core.segments import Segment, hold

PHASED = "phases"  # the `decay` of a schedule in which each segment is a phase with a name of its own
PHASE_SHAPES = ("linear", "cosine", "polynomial", "one_minus_sqrt", "exponential")
# A rise of these shapes is measured from its start, where its rates are smallest. The curve is the same.
_MEASURED_FROM_THE_START = ("linear", "cosine", "log")


@dataclass(frozen=True)
class Phase:
    """It starts where the one before ends, at the rate `first`, and reaches `last` at update `until`."""

    until: Exact
    first: float
    last: float
    shape: str = "linear"
    power: float = 1.0
    cycles: int = 1
    role: str = ""  # warmup or decay, where the plan calls it so even if its two rates are equal

    @property
    def kind(self) -> str:
        """warmup for a rise, decay for a fall, and stable for a hold."""
        if self.role or self.first == self.last:
            return self.role or "stable"
        return "warmup" if self.last > self.first else "decay"

    def segment(self, start: float, end: float) -> Segment:
        """Its formula between two positions on a clock.

        >>> Phase(4, 1.0, 0.25, "exponential").segment(0, 4).parameter
        0.25
        """
        kind, first, last, length = self.kind, self.first, self.last, (end - start) or 1
        if kind == "stable":
            return hold(start, first, kind)
        is_ratio = self.shape == "exponential"
        return Segment(
            start,
            kind,
            self.shape,
            first=first,
            last=min(first, last) if is_ratio else last,  # a factor's `last` is its lower clip
            origin=start,
            length=length,
            parameter=last / first if is_ratio else self.power,
            mirrored=kind == "warmup" and self.shape in _MEASURED_FROM_THE_START,
            cycles=self.cycles if self.cycles > 1 else None,
        )


class Cooldown(NamedTuple):
    """At update `at` the run leaves its curve, goes from the rate there to `last`, and ends at update `total`."""

    at: Exact
    total: Exact
    last: float
    shape: str = "linear"
    power: float = 1.0


def last_rate(segment: Segment) -> float:
    """The rate for which a phase's segment heads."""
    if segment.shape == "constant":
        return segment.first
    if segment.shape == "exponential" and segment.parameter > 1:
        return float(f"{segment.first * segment.parameter:.15g}")
    return segment.last


def phase_names(segments: Sequence[Segment]) -> Iterator[str]:
    """A name for each: its kind, numbered from the second on. A rise after the warmup is a `rewarm`.

    >>> list(phase_names([hold(0, 1.0, "stable"), hold(5, 0.5, "stable")]))
    ['stable', 'stable_2']
    """
    seen: Counter[str] = Counter()
    for segment in segments:
        is_rewarm = segment.phase == "warmup" and seen.total() > seen["warmup"]
        kind = "rewarm" if is_rewarm else segment.phase
        seen[kind] += 1
        yield kind if seen[kind] == 1 else f"{kind}_{seen[kind]}"


def kind_of(name: str) -> str:
    """The `Segment.phase` of a phase with this name.

    >>> kind_of("decay_2"), kind_of("rewarm")
    ('decay', 'warmup')
    """
    return name.partition("_")[0].replace("rewarm", "warmup")
