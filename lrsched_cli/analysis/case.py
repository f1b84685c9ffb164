"""Evidence set against an intended schedule, and the means by which hypotheses test themselves on it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.analysis.edits import past_the_end
from lrsched_cli.analysis.step_conventions import Logged
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.sampling import distinct, grid
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Floats, Ints, Mask

Positions = Callable[[Any, Any], Any]  # from candidate values and updates to positions on the curve
_SAMPLE = 400
_ROUNDS = 30
_WORK = 1 << 24


def slack(peak: float, *, float32: bool = False) -> float:
    """Tolerance beyond the evidence's precision. PyTorch's LinearLR cannot start at 0, and float32 math drifts."""
    return peak * (4e-7 if float32 else 2e-8)


@dataclass(frozen=True)
class Evidence:
    """Rates that should be lr(updates), and what else the source states about the run."""

    updates: Ints
    rates: Floats
    tolerance: Floats
    holds: Logged = "next"  # read as the update ran, or after the one before it
    total: int | None = None
    peak: float | None = None
    updates_per_epoch: Ints | None = None  # the values that the source allows
    skipped: Ints | None = None  # skips so far, for each rate

    def agrees(self, predicted: Floats, rows: Ints | slice = slice(None)) -> Mask:
        return np.abs(predicted - self.rates[rows]) <= self.tolerance[rows]

    def follows(self, schedule: Schedule) -> bool:
        return bool(self.agrees(schedule.lr(self.updates)).all())


class Explanation(NamedTuple):
    cause: str
    cost: float  # how much it has to assume; the lowest wins
    facts: Mapping[str, Any] = {}


class Case:
    def __init__(self, schedule: Schedule, evidence: Evidence) -> None:
        self.schedule, self.evidence = schedule, evidence
        self.updates, self.rates, self.tolerance = evidence.updates, evidence.rates, evidence.tolerance
        self.agrees, self.size = evidence.agrees, len(self.updates)
        self.good = self.agrees(schedule.lr(self.updates))
        self.first_bad = self.size if self.good.all() else int(self.good.argmin())

    @property
    def onset(self) -> int:
        """The first update that is known to have gone wrong."""
        return int(self.updates[self.first_bad])

    @cached_property
    def interval(self) -> int:
        """The usual number of updates between rates; 0 for a lone one."""
        return int(np.sort(np.diff(self.updates, prepend=self.updates[0]))[self.size // 2])

    @cached_property
    def curves(self) -> list[Schedule]:
        return past_the_end(self.schedule)

    @cached_property
    def sample(self) -> Ints:
        """Rows from the first bad one on, dense near it. Searches use these; only a winner meets all rows."""
        last = self.size - 1
        near = self.first_bad + np.geomspace(1, last - self.first_bad + 1, _SAMPLE // 4).astype(np.int64) - 1
        return distinct(np.concatenate([near, grid(self.first_bad, last, _SAMPLE)]))

    @property
    def can_solve(self) -> bool:
        """Whether a free parameter would be tested rather than merely fitted: a lone coarse rate fits anything."""
        is_precise = self.tolerance[self.first_bad] <= 1e-7 * self.schedule.peak
        return self.size - self.first_bad >= 3 or bool(is_precise)

    def explain(
        self, predict: Callable[[Ints], Floats], cause: str, cost: float, **facts: Any
    ) -> Iterator[Explanation]:
        """The explanation, if it predicts every rate from the start, or every one from the first bad one on."""
        if not self.agrees(predict(self.updates[self.sample]), self.sample).all():
            return
        agrees = self.agrees(predict(self.updates))
        if agrees.all():
            yield Explanation(cause, cost, facts)
        elif agrees[self.first_bad :].all():
            yield Explanation(cause, cost + 1, {"at_update": self.onset, **facts})

    def explain_positions(
        self, positions: Callable[[Ints], Any], cause: str, cost: float, **facts: Any
    ) -> Iterator[Explanation]:
        """`explain` for a scheduler that has the right curve and is at the wrong place on it."""
        for curve in self.curves:
            yield from self.explain(lambda t, curve=curve: curve.lr(np.maximum(positions(t), 0)), cause, cost, **facts)  # type: ignore[misc]

    def longest_lasting(self, candidates: Ints, positions: Positions, rows: Ints, curve: Schedule) -> tuple[Ints, int]:
        """The candidates that predict the longest run of `rows`, and the length of that run."""
        done, width, work = 0, 1, 0
        while done < len(rows) and len(candidates):
            if work > _WORK and len(candidates) > 64:
                candidates = candidates[grid(0, len(candidates) - 1, 64)]  # so many tie that any will do
            block = rows[done : done + max(1, min(width, (1 << 18) // len(candidates)))]
            places: Floats = np.maximum(positions(candidates[:, None], self.updates[block]), 0)
            predicted = curve.lr(places)
            lasted = self.agrees(predicted, block).cumprod(axis=1, dtype=bool).sum(axis=1)
            longest = int(lasted.max())
            candidates, done = candidates[lasted == longest], done + longest
            if longest < len(block):
                break
            width, work = 4 * width, work + predicted.size
        return candidates, done

    def solve(self, candidates: Ints, positions: Positions) -> int | None:
        """The roundest candidate that predicts every rate from the first bad one on, however the curve ends."""
        for curve in self.curves:
            kept = candidates
            rows = np.roll(self.sample, len(self.sample) // 2)  # the middle of a run tells candidates apart soonest
            for _ in range(_ROUNDS):
                kept, lasted = self.longest_lasting(kept, positions, rows, curve)
                if lasted < len(rows):
                    break
                value: int = min(kept[:1000].tolist(), key=significant_digits)
                places: Floats = np.maximum(positions(value, self.updates), 0)
                missed = np.flatnonzero(~self.agrees(curve.lr(places))[self.first_bad :]) + self.first_bad
                if not len(missed):
                    return value
                rows = missed[grid(0, len(missed) - 1, _SAMPLE)]
        return None
