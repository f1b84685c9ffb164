"""Cut a list of rates into segments that give them back: formulas where there are any, and tables elsewhere."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lrsched_cli.core.forms import Window, misses, tidy
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.segments import Floats, Mask, Segment, hold, in_force, tabulated
from lrsched_cli.core.shapes import FACTORS, SPANS
from lrsched_cli.memory import CHUNK

_MAX_PIECES = 64  # more of them explain nothing, and a table is quicker
_FIRST_CHUNK = 1 << 10  # most pieces that end early end at once
_LEAST_RATES = 3  # a line passes through any two
_LEAST_STAIRS = 3  # fewer drops are milestones
_CORNER = 1000  # a miss this many times the rounding error is no slow drift


class _Piece(NamedTuple):
    segment: Segment
    stop: int  # the first tick whose rate it does not give


def pieces_of(rates: Floats, scale: float) -> tuple[Segment, ...]:
    """Segments for these rates, of which `scale` is the largest. Each that is not flat has its phase."""
    return _Cutter(rates, scale).segments()


class _Cutter:
    def __init__(self, rates: Floats, scale: float) -> None:
        self.rates, self.scale, self.total = rates, scale, len(rates)

    def segments(self) -> tuple[Segment, ...]:
        """From the left, take the formula that reaches furthest, again and again."""
        segments: list[Segment] = []
        start = 0
        while start < self.total:
            if len(segments) == _MAX_PIECES:
                return self._tables()
            segment, start = self._formula(start) or self._without_formula(start)
            segments.append(segment)
        joined = [self._joined(before, after) for before, after in pairwise(segments)]
        return in_force([segments[0], *joined])

    def _formula(self, start: int) -> _Piece | None:
        stop = self._turn(start)
        if stop == start + 1 or self.rates[start + 1] == self.rates[start]:
            return self._stairs(start, stop) or _Piece(hold(start, float(self.rates[start])), stop)
        piece = self._slope(start, stop)
        if piece is None or piece.stop == self.total or piece.segment.phase == "warmup":
            return piece
        longer = (_Piece(each, self._reach(each, start)) for each in self._continuations(piece.segment))
        # A single further rate may fit by chance, as the first of a restart always does.
        return next((each for each in longer if each.stop > min(piece.stop + 1, self.total - 1)), piece)

    def _continuations(self, decay: Segment) -> Iterator[Segment]:
        if decay.shape in SPANS:
            yield replace(decay, cycles=1)
        if decay.shape in FACTORS:
            yield replace(decay, last=float(self.rates[-1]))

    def _without_formula(self, start: int) -> _Piece:
        """A lone rate before a jump, or else a table up to where the curve turns."""
        stop = self._turn(start)
        if stop - start < _LEAST_RATES or self._slope(start + 1, stop):
            return _Piece(hold(start, float(self.rates[start])), start + 1)
        return _Piece(self._table(start, stop), stop)

    def _slope(self, start: int, turn: int) -> _Piece | None:
        """The formula with which a rise or fall begins, sought in ever shorter windows."""
        is_first_rise = start == 0 and self.rates[1] > self.rates[0]
        least = 2 if is_first_rise and turn == 2 else _LEAST_RATES
        for size in _shrinking(turn - start, least):
            if piece := self._fitted(start, start + size, turn):
                stop = min(piece.stop, turn)
                if stop != start + size and stop - start >= least:
                    # Now that the piece's end is known, its values can be solved from all of it.
                    again = self._fitted(start, stop, turn)
                    piece = again if again and again.stop >= piece.stop else piece
                return piece if piece.stop - start >= least and self._ends_clearly(piece, turn) else None
        return None

    def _fitted(self, start: int, stop: int, turn: int) -> _Piece | None:
        segment = Window(self.rates, start, stop, self.scale).formula()
        if segment is None:
            return None
        # A decay may run past its end and climb again. What follows a warmup or a polynomial is another phase.
        ends_at_turn = segment.phase == "warmup" or segment.shape == "polynomial"
        return _Piece(segment, self._reach(segment, start, turn if ends_at_turn else None))

    def _ends_clearly(self, piece: _Piece, turn: int) -> bool:
        """Any smooth curve looks like a formula for a while, and then drifts off. A real piece ends at a corner."""
        if piece.stop >= turn:
            return True
        around = self.rates[piece.stop - _LEAST_RATES : piece.stop + 2]
        smooth = around[3:] - np.diff(around, 3)  # each rate as the three before it foretell
        missed = self._misses(piece.segment, piece.stop, min(piece.stop + 2, self.total))
        return bool(min(missed.max(), misses(smooth, around[3:], self.scale).max()) > _CORNER)

    def _stairs(self, start: int, edge: int) -> _Piece | None:
        """Even drops by one factor, of which the first is at `edge`."""
        if edge == self.total or not 0 < self.rates[edge] < self.rates[start]:
            return None
        top, length = float(self.rates[start]), self._turn(edge) - edge
        gamma = tidy(float(self.rates[edge]) / top)
        stairs = Segment(start, "decay", "staircase", first=top, origin=edge - length, length=length, parameter=gamma)
        last_needed = edge + (_LEAST_STAIRS - 1) * length
        if self._reach(stairs, start, min(last_needed + 1, self.total)) <= last_needed:
            return None
        for each in (stairs, replace(stairs, last=float(self.rates[-1]))):
            if self._reach(each, start) == self.total:
                return _Piece(each, self.total)
        return _Piece(stairs, self._reach(stairs, start))

    def _joined(self, before: Segment, after: Segment) -> Segment:
        """`after`, from the tick that its author would name. Near a boundary, both formulas give the same rates."""
        found = int(after.start)
        wanted = [] if after.shape in ("constant", "staircase") else [after.origin]
        if before.shape in SPANS:
            # A warmup of (t + 1) / W reaches the peak at W - 1.
            counts_from_one = before.mirrored and before.origin == -1
            is_next_rounder = significant_digits(before.end + 1) <= significant_digits(before.end)
            wanted.append(before.end + 1 if counts_from_one and is_next_rounder else before.end)
        if before.shape == "table" or after.shape == "staircase":
            wanted.append(found - 1)
        for position in wanted:
            start = int(np.ceil(position))
            gains, first, stop = (after, start, found) if start < found else (before, found, start)
            if before.start < start < self.total and self._reach(gains, first, stop) == stop:
                return replace(after, start=start)
        return after

    def _tables(self) -> tuple[Segment, ...]:
        """The whole curve as a rise to its highest rate, a plateau, what follows, and a flat tail."""
        top = int(self.rates.argmax())
        leaves = self._first(top, self.total, lambda low, high: self.rates[low:high] != self.rates[top])
        backwards = self.rates[::-1]
        rests = self.total - self._first(0, self.total, lambda low, high: backwards[low:high] != backwards[0])
        segments = [replace(self._table(0, top + 1), phase="warmup"), hold(top, float(self.rates[top]))]
        if leaves < self.total:
            segments.append(replace(self._table(leaves - 1, self.total), phase="decay"))
            if rests < self.total - 1:
                segments.append(hold(rests, float(self.rates[-1])))
        return in_force(segments)

    def _table(self, start: int, stop: int) -> Segment:
        """It begins with the rate before, if the curve comes from there in the same direction."""
        rises = self.rates[stop - 1] > self.rates[start]
        origin = start - 1 if start and not rises and self.rates[start - 1] > self.rates[start] else start
        table = tabulated(origin, self.rates[origin:stop], "warmup" if rises else "decay")
        return replace(table, start=start)

    def _turn(self, start: int) -> int:
        """The tick at which the rates stop moving as they do from `start`: up, down or not at all."""
        if start + 1 == self.total:
            return self.total
        here, following = self.rates[start : start + 2]
        turns = np.not_equal if following == here else np.less_equal if following > here else np.greater_equal
        rates = self.rates
        return self._first(start + 1, self.total, lambda low, high: turns(rates[low:high], rates[low - 1 : high - 1]))

    def _reach(self, segment: Segment, start: int, stop: int | None = None) -> int:
        """The first tick from `start` on whose rate a segment does not give."""
        stop = self.total if stop is None else stop
        return self._first(start, stop, lambda low, high: ~(self._misses(segment, low, high) <= 1))

    def _misses(self, segment: Segment, start: int, stop: int) -> Floats:
        return misses(segment.rates(np.arange(start, stop, dtype=np.float64)), self.rates[start:stop], self.scale)

    @staticmethod
    def _first(start: int, stop: int, holds: Callable[[int, int], Mask]) -> int:
        """The first tick at which a condition holds, or else `stop`."""
        size = _FIRST_CHUNK
        while start < stop:
            hits = holds(start, min(start + size, stop))
            if hits.any():
                return start + int(hits.argmax())
            start, size = start + size, min(2 * size, CHUNK // 4)
        return stop


def _shrinking(size: int, least: int) -> Iterator[int]:
    """All of a run; all but its last rate, which may be a jump; then ever less."""
    sizes = [size, size - 1]
    while sizes[-1] > least:
        sizes.append(max(sizes[-1] // 3, least))
    return (each for each in sizes if each >= least)
