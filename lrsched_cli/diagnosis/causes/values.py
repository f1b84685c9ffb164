"""The scheduler is at the right place on a curve with another total, warmup, peak, floor or shape."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from lrsched_cli.core.batches import ceil_div
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis import variants
from lrsched_cli.diagnosis.cause import Cause, Explanation
from lrsched_cli.diagnosis.causes.mismatch import Mismatch
from lrsched_cli.diagnosis.causes.stepping import MAX_FACTOR, batch_factors
from lrsched_cli.diagnosis.phase_variants import planned_start, with_end
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.search import Search, Solving, candidates
from lrsched_cli.diagnosis.solvers import solve_length, solve_rate

Variants = Iterator[tuple[Mismatch, Rank, Schedule]]

_COMMON_DECAYS = ("linear", "cosine", "constant")
_CLEARLY_APART = 100  # tolerances; nearer than that, a very long decay looks constant
_MOST_PEAKS = 10**4
_WARMUP_ROUNDINGS = 3  # the share behind W is known only to within one update, so a new W may be a little shorter


@dataclass(frozen=True, kw_only=True)
class TotalMismatch(Mismatch):
    code = "total_mismatch"
    total_updates: int
    warmup_updates: int | None = None  # if that moved with it
    factor: float | None = None

    @classmethod
    def variants(cls, search: Search) -> Variants:
        schedule, stated = search.schedule, search.observed.total
        if schedule.last_span is None or not search.may_solve(Solving.VALUE):
            return
        if not schedule.is_phased:
            yield from cls._totals(search, stated)
        elif schedule.horizon == schedule.total:  # phases that end sooner do not follow the total
            last = schedule.segments.index(schedule.last_span)
            for found, rank, other in cls._totals(search, stated):
                yield found.in_phase(schedule, last), rank, other

    @classmethod
    def _totals(cls, search: Search, stated: int | None) -> Variants:
        schedule = search.schedule
        for keeps in _ways_to_move(schedule):
            variant = partial(variants.with_total, schedule, keeps=keeps)
            if stated and stated != schedule.total:
                yield cls(total_updates=stated), Rank.STATED_TOTAL, variant(stated)
            rank = Rank.TOTAL_AGAINST_THE_STATED if stated == schedule.total else Rank.TOTAL
            for total in solve_length(search, variant, schedule.warmup + 1):
                yield cls(total_updates=total), rank, variant(total)
        for other in _with_both_lengths(search):
            factor = other.total / schedule.total
            yield cls(total_updates=other.total, warmup_updates=other.warmup, factor=factor), Rank.BOTH_LENGTHS, other

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        for found in super().explain(search):
            cause = found.cause
            # Both lengths too long from the start is a mistake of units, which has a name of its own.
            if isinstance(cause, cls) and not cause.edit and cause.factor and cause.factor > 1:
                lengths = {"warmup_updates": cause.warmup_updates or 0, "total_updates": cause.total_updates}
                yield found._replace(cause=Stretched(factor=cause.factor, **lengths))
            yield found

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        longer = schedule.total * 11 // 10 + 1
        return [variants.with_total(schedule, longer).lr(updates)] if schedule.last_span else []

    def symptom(self) -> str:
        return f"The scheduler was built for a total of {self.total_updates:,} updates."

    def remedy(self) -> str:
        return "Give it the intended total, counted in updates. To change a run's length smoothly, use `rescale`."


def _may_vary_the_keys(search: Search) -> bool:
    """A plan of phases has no one warmup, floor or decay. `PhaseMismatch` varies each of its phases."""
    return search.may_solve(Solving.VALUE) and not search.schedule.is_phased


def _ways_to_move(schedule: Schedule) -> tuple[variants.Keeps, ...]:
    span = schedule.last_span
    has_plateau = span is not None and span.origin > schedule.warmup_end + 1
    if has_plateau and schedule.is_phased:  # a last phase that only starts elsewhere is the fault of the one before
        return "start", "share"
    return ("start", "length", "share") if has_plateau else ("start",)


def _with_both_lengths(search: Search) -> Iterator[Schedule]:
    """A warmup given as a share moves with the total."""
    schedule = search.schedule
    if not schedule.warmup or search.size < 3 or schedule.is_phased:
        return

    def variant(less: int, total: int) -> Schedule:
        warmup = max(0, ceil_div(schedule.warmup * total, schedule.total) - less)
        return variants.with_warmup(variants.with_total(schedule, total, _ways_to_move(schedule)[-1]), warmup)

    for less in range(_WARMUP_ROUNDINGS):
        yield from (variant(less, total) for total in solve_length(search, partial(variant, less), 1))


@dataclass(frozen=True, kw_only=True)
class Stretched(Cause):
    """Update t gets lr(t / factor)."""

    code = "stretched"
    factor: float
    warmup_updates: int
    total_updates: int

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        schedule = search.schedule
        if search.may_solve(Solving.VALUE) and (factor := search.solve(np.arange(2, MAX_FACTOR + 1), _slowed)):
            cause = cls(factor=factor, warmup_updates=schedule.warmup * factor, total_updates=schedule.total * factor)
            rank = Rank.STRETCHED_BY_THE_BATCH if factor in batch_factors(search) else Rank.STRETCHED
            yield from search.check_positions(cause, rank, _slowed, factor)

    def symptom(self) -> str:
        return f"Warmup and total are both {self.factor:.4g} times too long, so the schedule runs too slowly."

    def fix(self) -> str:
        return "Count them in updates, not in microbatches or once for each worker."


def _slowed(factor: Ints | int, t: Ints) -> object:
    return t / factor


@dataclass(frozen=True, kw_only=True)
class WarmupMismatch(Mismatch):
    code = "warmup_mismatch"
    warmup_updates: int

    @classmethod
    def variants(cls, search: Search) -> Variants:
        if not _may_vary_the_keys(search):
            return
        variant = partial(variants.with_warmup, search.schedule)
        for warmup in solve_length(search, variant, 0):
            yield cls(warmup_updates=warmup), Rank.WARMUP, variant(warmup)

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        warmup = math.ceil(planned_start(schedule, 1)) if schedule.is_phased else schedule.warmup
        longer = warmup * 5 // 4 + 2  # by a quarter, and by more than an off-by-one
        other = with_end(schedule, 0, 0, longer) if schedule.is_phased else variants.with_warmup(schedule, longer)
        return [other.lr(updates)]

    def symptom(self) -> str:
        return f"The scheduler warms up for {self.warmup_updates:,} updates."

    def remedy(self) -> str:
        return "Give it the intended warmup, counted in updates."


@dataclass(frozen=True, kw_only=True)
class PeakMismatch(Mismatch):
    code = "peak_mismatch"
    peak: float
    factor: float

    @classmethod
    def at(cls, peak: float, schedule: Schedule) -> "PeakMismatch":
        return cls(peak=peak, factor=float(f"{peak / schedule.peak:.12g}"))

    @classmethod
    def variants(cls, search: Search) -> Variants:
        schedule, stated = search.schedule, search.observed.peak
        if not search.may_solve(Solving.VALUE):
            return
        for change in variants.ways_to_move_the_peak(schedule):
            variant = partial(change, schedule)
            if stated:
                yield cls.at(stated, schedule), Rank.STATED_PEAK, variant(stated)
            for peak in filter(None, solve_rate(search, variant, _MOST_PEAKS)):
                yield cls.at(peak, schedule), Rank.PEAK_AGAINST_THE_STATED if stated else Rank.PEAK, variant(peak)

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        yield from super().explain(search)
        yield from RebuiltOnResume.explain(search)

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        return [schedule.lr(updates) * factor for factor in (0.9, 1.1)]

    def symptom(self) -> str:
        return f"The peak is {self.peak:.6g}, {self.factor:.6g} times the intended one."

    def remedy(self) -> str:
        return (
            "Check the optimizer's rate, and any code that scales it by the batch or the workers. "
            "A resume loads the saved rate, whatever the config now says."
        )


@dataclass(frozen=True, kw_only=True)
class RebuiltOnResume(Cause):
    """PyTorch derives each rate from the one before, so with a fresh optimizer the curve goes on from the peak."""

    code = PeakMismatch.code
    peak: float
    factor: float

    @classmethod
    def explain(cls, search: Search) -> Iterator[Explanation]:
        schedule, row = search.schedule, search.first_bad
        if not row or not search.may_solve(Solving.VALUE) or schedule.floor >= schedule.peak:
            return
        floor, height = schedule.floor, schedule.peak - schedule.floor
        # The first such rate is the base rate, or by some releases one step on from it.
        resumes = candidates(max(1, int(search.updates[row - 1])), search.onset)
        resumes = resumes[schedule.lr(resumes) > floor]
        if not len(resumes):
            return
        factors = height / (schedule.lr(resumes) - floor)
        best = int(np.abs(floor + factors * (schedule.lr(search.onset) - floor) - search.rates[row]).argmin())
        factor, start = float(factors[best]), max(int(resumes[best]), int(search.updates[row - 1]) + 1)

        def predict(updates: Ints) -> Floats:
            planned = schedule.lr(updates)
            return np.where(updates < start, planned, floor + factor * (planned - floor))

        cause = cls(at_update=start, peak=floor + factor * height, factor=(floor + factor * height) / schedule.peak)
        yield from search.check(cause, Rank.REBUILT_ON_RESUME, predict)

    def symptom(self) -> str:
        return (
            "The rate goes back to the base rate and decays from there, as it does when a scheduler is rebuilt with "
            "last_epoch on a fresh optimizer."
        )

    def fix(self) -> str:
        return "Leave last_epoch out. Build the optimizer and the scheduler anew, then load the saved state of both."


@dataclass(frozen=True, kw_only=True)
class FloorMismatch(Mismatch):
    code = "floor_mismatch"
    floor: float

    @classmethod
    def variants(cls, search: Search) -> Variants:
        if search.schedule.floor < search.schedule.peak and _may_vary_the_keys(search):
            variant = partial(variants.with_floor, search.schedule)
            for floor in solve_rate(search, variant, 1):
                rank = Rank.ROUND_FLOOR if significant_digits(floor) <= 1 else Rank.ODD_FLOOR
                yield cls(floor=float(floor)), rank, variant(floor)

    @classmethod
    def look_alikes(cls, schedule: Schedule, updates: Ints) -> list[Floats]:
        higher = schedule.floor + schedule.peak / 20
        return [variants.with_floor(schedule, higher).lr(updates)] if schedule.last_span else []

    def symptom(self) -> str:
        return f"The decay heads for a floor of {self.floor:.6g}."

    def remedy(self) -> str:
        if self.phase:
            return "Give that phase the intended rate."
        return "Give the scheduler the intended floor; in Trainer, that takes cosine_with_min_lr."


@dataclass(frozen=True, kw_only=True)
class DecayMismatch(Mismatch):
    """Rates show a change to one of the common shapes. Two configs show any other change of the curve."""

    code = "decay_mismatch"
    decay: str

    @classmethod
    def variants(cls, search: Search) -> Variants:
        schedule, rows = search.schedule, search.sample
        apart = np.abs(schedule.lr(search.updates[rows]) - search.rates[rows])
        if not _may_vary_the_keys(search) or (apart <= _CLEARLY_APART * search.tolerance[rows]).all():
            return
        for decay in _COMMON_DECAYS:
            if decay != schedule.decay:
                yield cls(decay=decay), Rank.DECAY, variants.with_decay(schedule, decay)

    def symptom(self) -> str:
        return f"After the warmup, the curve is {self.decay}."

    def remedy(self) -> str:
        return "Build the scheduler with the intended shape; in Trainer, that is lr_scheduler_type."
