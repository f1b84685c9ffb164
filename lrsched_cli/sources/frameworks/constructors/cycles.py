"""Curves that cycle without end, where no two cycles are alike and so each has segments of its own."""

from collections.abc import Callable, Sequence

from lrsched_cli.core.schedule import MAX_TOTAL
from lrsched_cli.core.segments import Segment, fall, in_force
from lrsched_cli.errors import Unsupported
from lrsched_cli.sources.frameworks.clocks import MAX_CYCLES
from lrsched_cli.sources.frameworks.constructors.library import Curve, Limit
from lrsched_cli.sources.frameworks.key_reader import KeyReader

# For a boundary that belongs to the segment before it. It is not lost in the rounding of any position.
JUST_AFTER = 1e-6


def endless_cycles(reader: KeyReader, cycle: Callable[[int], Sequence[Segment]], floor: float) -> Curve:
    """Cycles 0, 1, 2 and so on, until they outlast any run or have faded to the floor."""
    segments: list[Segment] = []
    limit = None
    for index in range(MAX_CYCLES + 1):
        following = cycle(index)
        has_faded = following[0].first == following[0].last == floor
        if index and (has_faded or following[0].start > MAX_TOTAL):
            break
        segments += following
    else:
        error = Unsupported(reader.document.name, f"found a run of more than {MAX_CYCLES:,} unequal cycles")
        limit = Limit(int(following[0].start) - 1, error)
    # The last segment cycles too, which tells that the decay has no end.
    start = following[0].start
    rest = fall(start, start + MAX_TOTAL, floor, floor, "linear", cycles=1)
    return Curve(in_force([*segments, rest]), limit=limit)
