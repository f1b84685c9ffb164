"""A schedule: frozen segments over a clock, evaluated at any update in constant time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.clock import Clock
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.phases import PHASED, phase_names
from lrsched_cli.core.segments import Floats, Ints, Segment, Unit, on_clock
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.errors import LrschedError
from lrsched_cli.memory import in_chunks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_TOTAL = 10**9
_BLOCK = 256  # the rates computed ahead for a loop that asks for one at a time


@dataclass(frozen=True)
class Schedule:
    """The rate of every update of a run.

    Update t counts from 0 and equals the number of updates already done. A run applies lr(0) to lr(total - 1).
    """

    segments: tuple[Segment, ...]
    total: int
    peak: float
    floor: float = 0.0
    decay: str = "constant"
    warmup_end: float = 0  # on the first segment's clock
    clock: Clock = field(default_factory=Clock)
    holds_end: bool = False  # past the total, stay at lr(total) rather than let the last segment run on
    weight_decay: float | None = None
    float32: bool = False  # the framework computes this curve in single precision
    # What this was read from, if anything. A changed copy is no longer what the file says, so `replace` drops it.
    source: Any = field(default=None, init=False, compare=False)

    def __repr__(self) -> str:
        return f"<Schedule: {self.summary()}>"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the curve alone, without the source or any cached value."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}

    def with_source(self, source: Any) -> "Schedule":
        """An equal schedule that remembers what it was read from."""
        copy = replace(self)
        object.__setattr__(copy, "source", source)
        return copy

    def summary(self, length_unit: str = "") -> str:
        """The decay, the peak and floor, the warmup W, the total T and the batch, on one line."""
        parts = [self.decay, f"peak {rate(self.peak, 6)}"]
        if self.is_phased:
            number = len(self.phases) - 1
            parts = [f"{number} phase{'s' * (number > 1)}", parts[1], f"ends at {rate(self.floor, 6)}"]
        elif self.decay != "constant":
            parts.append(f"floor {rate(self.floor, 6)}")
        parts += [f"W = {count(self.warmup)}{length_unit}", f"T = {count(self.total)}{length_unit}"]
        if self.batches.known:
            batch = f"batch {count(self.batches.first.examples)}"
            if self.batches.varies:
                batch += f" to {count(self.batches.stages[-1].examples)}"
            if self.batches.per_worker:
                batch += " per worker"
            parts.append(batch)
        if self.indexed_by == "epochs":
            parts.append("stepped once an epoch")
        return ", ".join(parts)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        units: str = "updates",
        log_y: bool = False,
        title: str | None = None,
        size: tuple[float, float] | None = None,
        **style: Any,
    ) -> "Figure":
        """Draw the rate against `units` (updates, examples, tokens or epochs), and return the matplotlib figure.

        A new figure also marks the phases, and shows in a notebook. Into your own `ax` goes only the curve,
        so that several can share it. `style`, such as `label` or `color`, is the line's. `size` is in inches.
        """
        from lrsched_cli.render.schedule_figure import schedule_figure

        return schedule_figure(self, ax, units=units, log_y=log_y, title=title, size=size, style=style)

    @overload
    def lr(self, update: int | np.integer[Any]) -> float: ...
    @overload
    def lr(self, update: Sequence[int] | Ints | Floats) -> Floats: ...
    def lr(self, update: Any) -> float | Floats:
        """The rate that `update` applies. An int gives a float, and an array an array of the same shape."""
        if type(update) is int:
            # Loops ask for one update after another, so keep a block of the array's answers.
            first, rates = self._recent[0]
            return rates[update - first] if 0 <= update - first < len(rates) else self._compute_ahead(update)
        updates = np.arange(update.start, update.stop, update.step) if type(update) is range else np.asarray(update)
        if updates.dtype.kind not in "iuf":
            raise LrschedError(f"an update is a number or an array of numbers, not {type(update).__name__}")
        flat = updates.reshape(-1)
        result = np.empty(flat.shape)

        def fill(chunk: slice) -> None:
            result[chunk] = self._evaluate(flat[chunk].astype(np.float64))

        in_chunks(fill, flat.size)
        return result.reshape(updates.shape) if updates.ndim else float(result[0])

    @property
    def batches(self) -> Batches:
        """The batch of each stage of the run."""
        return self.clock.batches

    @property
    def indexed_by(self) -> Unit:
        """What the curve's clock counts."""
        return self.segments[-1].unit

    @property
    def is_phased(self) -> bool:
        """Whether each segment is a phase of a plan, rather than a part of one warmup and one decay."""
        return self.decay == PHASED

    @property
    def has_table(self) -> bool:
        """Whether some of its rates follow no formula."""
        return any(segment.table for segment in self.segments)

    @cached_property
    def warmup(self) -> int:
        """W, in updates."""
        return self.first_update(self.segments[0].unit, self.warmup_end)

    @cached_property
    def last_span(self) -> Segment | None:
        """The last decay that has an end of its own. Among phases, only the last slope may be it."""
        segments = [s for s in self.segments if s.shape != "constant"][-1:] if self.is_phased else self.segments
        return next((s for s in reversed(segments) if s.shape in SPANS and s.phase == "decay"), None)

    @property
    def horizon(self) -> int | None:
        """The update at which the decay ends, if it has an end."""
        span = self.last_span
        if span is None or (span.cycles and span is self.segments[-1]):
            return None
        return self.first_update(span.unit, span.end)

    @property
    def decay_start(self) -> int | None:
        """Where the decay starts, if there is one: the update of a first drop, or the last before a slope."""
        first = next((index for index, segment in enumerate(self.segments) if segment.phase == "decay"), None)
        if first is None:
            return None
        start = float(self.starts[first])
        return math.ceil(start) if self.segments[first].shape == "constant" else max(self.warmup, math.floor(start))

    @property
    def decay_end(self) -> int | None:
        """The update from which the curve rests after its decay, or else the horizon."""
        if self.decay_start is None:
            return None
        last = max(index for index, segment in enumerate(self.segments) if segment.phase == "decay")
        if last + 1 < len(self.segments):
            return math.ceil(float(self.starts[last + 1]))
        return self.horizon if self.segments[last].shape in SPANS else None

    @cached_property
    def starts(self) -> Floats:
        """The update from which each segment applies; not whole if a boundary falls between two."""
        starts = np.array([segment.start for segment in self.segments], dtype=np.float64)
        for unit in {segment.unit for segment in self.segments}:
            own = np.array([segment.unit == unit for segment in self.segments])
            starts[own] = self.clock.updates_at(unit, starts[own])
        starts[0] = 0
        return np.maximum.accumulate(starts)

    def first_update(self, unit: Unit, position: float) -> int:
        """The first update at or past a position on the curve."""
        return math.ceil(float(self.clock.updates_at(unit, np.array([position], dtype=np.float64))[0]))

    def position(self, unit: Unit, update: float) -> float:
        """What the clock reads at an update."""
        return float(self.clock.position(unit, np.array([update], dtype=np.float64))[0])

    def segment_at(self, update: float) -> Segment:
        """The segment that gives an update its rate."""
        update = min(update, self.total) if self.holds_end else update
        return self.segments[int(np.searchsorted(self.starts, update, side="right")) - 1]

    def unscaled_rate(self, update: float) -> float:
        """The curve's own rate at an update up to the total, before any `rate_scale`."""
        segment = self.segment_at(update)
        return float(segment.rates(np.array([self.position(segment.unit, update)]))[0])

    @cached_property
    def segment_names(self) -> list[str]:
        """The name of each segment's phase."""
        return list(phase_names(self.segments)) if self.is_phased else [segment.phase for segment in self.segments]

    @cached_property
    def phases(self) -> list[tuple[int, str]]:
        """The first update and name of each phase. The last is `end`, at the total."""
        firsts = [*(math.ceil(min(start, self.total)) for start in self.starts.tolist()), self.total]
        phases: list[tuple[int, str]] = []
        for name, (first, stop) in zip(self.segment_names, pairwise(firsts), strict=True):
            continues_last = bool(phases) and phases[-1][1] == name
            if first < stop and not continues_last:
                phases.append((first, name))
        return [*phases, (self.total, "end")]

    def phase_index(self, updates: Ints | int) -> Any:
        """Where in `phases` each update falls."""
        return np.searchsorted([first for first, _ in self.phases], updates, side="right") - 1

    @cached_property
    def _recent(self) -> list[tuple[int, list[float]]]:
        return [(0, [])]

    @cached_property
    def _scales(self) -> Floats | None:
        scales = np.array([stage.rate_scale for stage in self.batches.stages])
        return scales if (scales != 1).any() else None

    def _compute_ahead(self, update: int) -> float:
        """One rate. If it follows the last that was computed, a block of later ones is kept too."""
        first, rates = self._recent[0]
        size = _BLOCK if update == first + len(rates) else 1
        rates = self._evaluate(np.arange(size, dtype=np.float64) + update).tolist()
        self._recent[0] = update, rates
        return float(rates[0])

    def _evaluate(self, updates: Floats) -> Floats:
        low, high = updates.min(), updates.max()
        if low < 0 or not math.isfinite(high):
            raise LrschedError(f"updates count from 0, so there is no update {low if low < 0 else high:g}")
        if self.holds_end and high > self.total:
            updates = np.minimum(updates, self.total)
            low, high = min(low, self.total), self.total
        first, last = self.starts.searchsorted((low, high), side="right").tolist()
        rates = self._apply(first - 1, last - 1, updates)
        if self._scales is not None:
            rates *= self._scales[self.batches.starts.searchsorted(updates, side="right") - 1]
        return rates

    def _apply(self, first: int, last: int, updates: Floats) -> Floats:
        """The rates of updates that lie in the segments from `first` to `last`, found by halving that range."""
        if first == last:
            segment = self.segments[first]
            return segment.rates(self.clock.position(segment.unit, updates))
        middle = (first + last + 1) // 2
        is_early, rates = updates < self.starts[middle], np.empty(updates.shape)
        for rows, low, high in ((is_early, first, middle - 1), (~is_early, middle, last)):
            if (part := updates[rows]).size:
                rates[rows] = self._apply(low, high, part)
        return rates


def one_update_an_epoch(schedule: Schedule) -> Schedule:
    """A schedule that has one rate for each epoch, on their clock."""
    segments = tuple(on_clock(schedule.segments, "epochs"))
    return replace(schedule, segments=segments, clock=Clock(Batches(stated_epoch=1)))
