"""Find the smooth curves that pass through a log's rows, from first guesses read off its outline."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.fit.least_squares import Values
from lrsched_cli.analysis.fit.models import Model, Overlap, Rows, Within, solved
from lrsched_cli.core.plan import WARMUP_SHAPES
from lrsched_cli.core.sampling import distinct, grid
from lrsched_cli.core.segments import Ints
from lrsched_cli.core.shapes import SPANS

_PART_ROWS = 150  # of each part of the outline, for the solver
_CURVED_ROWS = 3  # a curve can be drawn through fewer rows than this, whatever their shape
_OFF_THE_ROW = 0.25  # in updates; a corner that starts on a row would give the solver a one-sided slope
_JUST_PAST = 0.02  # a decay without a flat tail is first guessed to end this share of its length after the log
_STILL_HIGH = 0.3  # a log that ends above this share of its peak may have stopped early in a long decay
_ROUGHLY = 4  # in tolerances: a first, rough solution that misses by more is given up
_FIRST_TICK = 0.01
_DECAYS = ("linear", "cosine", "one_minus_sqrt", "inverse_sqrt", "exponential", "polynomial")
_USUAL_WARMUPS = ("linear", "increment")


class Outline(NamedTuple):
    """Row numbers: the first and last at the highest rate, and the first of a flat tail."""

    top: int
    last_top: int
    tail: int


def outline(rows: Rows) -> Outline:
    """Where the rows reach their top, leave it, and go flat."""
    at_top = np.flatnonzero(rows.rates >= rows.rates.max() - rows.tolerance / 2)
    last, reach = rows.rates[-1], rows.tolerance[-1] / 2
    is_moving = (rows.rates > last + reach) | (rows.rates < last - reach)
    tail = len(is_moving) - int(is_moving[::-1].argmax()) if is_moving.any() else 0
    return Outline(int(at_top[0]), int(at_top[-1]), tail)


def thinned(rows: Rows, shape: Outline | None = None) -> Rows:
    """A few hundred rows that cover each part of the outline."""
    edges = [0, *(shape or outline(rows)), len(rows.updates) - 1]
    parts = [grid(low, high, _PART_ROWS) for low, high in pairwise(edges)]
    near = np.clip(np.add.outer(edges, np.arange(-3, 4)), 0, edges[-1])
    return rows.take(distinct(np.concatenate([*parts, near.ravel()])))


class Ramp(NamedTuple):
    """A warmup's shape, with first guesses and the free values."""

    shape: str | None
    values: Values
    free: tuple[str, ...]


def warmups(rows: Rows, within: Within = "point", *, usual: bool = True) -> Iterator[Ramp]:
    """The usual warmups, or the others, that the rows before the top allow."""
    top = outline(rows).top
    if top == 0 and usual:
        yield Ramp(None, {}, ())
    shapes: list[tuple[str, tuple[str, ...]]]
    if usual:
        shapes = [(shape, ("warmup",)) for shape in _USUAL_WARMUPS if within == "point" or shape == "linear"]
    else:
        shapes = [(shape, ("warmup",)) for shape in ("cosine", "log") if top]
        shapes += [
            (shape, ("warmup", "first")) for shape in WARMUP_SHAPES if top >= (1 if shape == "linear" else _CURVED_ROWS)
        ]
    rising, peak, top_update = rows.take(slice(top)), float(rows.rates.max()), float(rows.updates[top])
    for shape, free in shapes:
        first = float(rows.rates[0]) if "first" in free else 0.0
        ends = [top_update - _OFF_THE_ROW] if top else []
        if top:
            values = {"first": first, "warmup": top_update, "peak": peak}
            ramp = sampled(Model(shape, "constant", values, (*free, "peak")), within)
            if not solved(ramp, rising).fits(rising):
                continue
            if shape in _USUAL_WARMUPS and not first and rising.rates[-1] > 0:
                # Between sparse rows, the slope places the warmup's end more closely than the highest row does.
                reached = float((rising.updates[-1] + (shape == "increment")) * peak / rising.rates[-1])
                ends = [min(ends[0], max(reached, float(rising.updates[-1]) + _OFF_THE_ROW))]
        yield from (Ramp(shape, {"first": first, "warmup": end}, free) for end in ends)
        if top_update > 0 and top + 1 < len(rows.updates):  # the highest row may still be part of the warmup
            end = top_update + (float(rows.updates[top + 1]) - top_update) / 4
            yield Ramp(shape, {"first": first, "warmup": end, "peak": peak * end / top_update}, free)


def sampled(model: Model, within: Within) -> Model:
    """The model as rows that stand for whole epochs would show it."""
    if within == "point":
        return model
    return replace(model, values={**model.values, "tick": _FIRST_TICK}, free=(*model.free, "tick"), within=within)


class Search:
    """The curves through one reading of a log. Warmups and decays are screened apart, and only then paired."""

    def __init__(self, rows: Rows, within: Within = "point", *, by_epoch: bool = False) -> None:
        self.rows, self.within, self.by_epoch = rows, within, by_epoch
        self.outline = outline(rows)
        self.sample = thinned(rows, self.outline)
        self.nearest = 1.0  # the least residual of any whole curve that was tried

    def part(self, rows: slice | Ints) -> "Search":
        return Search(self.rows.take(rows), self.within, by_epoch=self.by_epoch)

    def models(self, *, usual: bool) -> Iterator[Model]:
        """The curves of the usual kinds, or of the others, that fit the sample."""
        loose, found, first = self.sample.loosened(), set(), float(self.sample.updates[0])
        guesses = [sampled(guess, self.within) for guess in (self._usual() if usual else self._unusual())]
        while guesses:
            guess = guesses.pop(0)
            if len(guess.free) > len(loose.rates):
                continue
            rough = solved(guess, loose)
            self.nearest = min(self.nearest, rough.residual(loose))
            if rough.worst(loose) > _ROUGHLY:
                continue
            model = solved(rough, self.sample)
            kind = (model.warmup_shape, model.decay, model.free, model.overlap)
            end = max(model.values.get("end", 1), 1)
            place = (*kind, round(model.values.get("warmup", 0)), model.start < first + 0.5, round(math.log2(end)))
            if place in found or not (model.fits(self.sample) and model.is_sane):
                continue
            found.add(place)
            yield model
            if first > 0 and not model.warmup_shape and model.decay != "constant" and "start" not in model.free:
                # That no warmup came before the first row is only assumed, so the same curve is tried after one.
                later = {"start": first / 2, "peak": model.rates(np.array([first / 2]))[0]}
                guesses.append(replace(model.with_values(later), free=(*model.free, "start")))

    def _usual(self) -> Iterator[Model]:
        for ramp in warmups(self.sample, self.within):
            yield from self._paired(ramp)

    def _unusual(self) -> Iterator[Model]:
        others = list(warmups(self.sample, self.within, usual=False))
        for ramp in others:
            yield from self._paired(ramp)
        spans = [decay for decay in self.decays if decay.decay in ("linear", "cosine", "polynomial")]
        top, _, _ = outline(self.sample)
        for decay in spans if top else ():
            yield from self._overlapped(decay, float(self.sample.updates[top]))
        if (
            self.sample.rates[:2].argmax()
            and self.by_epoch
            and self.within == "point"
            and self.sample.updates[:2].tolist() == [0, 1]
        ):
            yield from self._warmed_within_epochs()

    def _paired(self, ramp: Ramp) -> Iterator[Model]:
        base, free = {"peak": float(self.sample.rates.max()), **ramp.values}, (*ramp.free, "peak")
        first = float(self.sample.updates[0])
        if outline(self.sample).last_top == len(self.sample.rates) - 1:
            yield Model(ramp.shape, "constant", base, free)
        for decay in self.decays:
            own = {name: value for name, value in decay.values.items() if name not in ("start", "peak", "tick")}
            if ramp.shape or first <= max(1, self.rows.interval):
                yield Model(ramp.shape, decay.decay, base | own, (*free, *own))
            starts = [max(decay.start, ramp.values.get("warmup", 0) + _OFF_THE_ROW)]
            if not ramp.shape and first > 0:  # the decay may be under way at the first row
                starts.insert(0, first - min(first, self.sample.interval) / 2)
            for start in starts:
                yield Model(ramp.shape, decay.decay, base | own | {"start": start}, (*free, *own, "start"))

    def _overlapped(self, decay: Model, top: float) -> Iterator[Model]:
        """The decay from 0, under a warmup that ends near the highest row."""
        own = {name: value for name, value in decay.values.items() if name not in ("start", "tick")}
        values = own | {"start": 0.0, "first": 0.0, "warmup": top - _OFF_THE_ROW}
        linear = Model("linear", decay.decay, values, (*own, "warmup"))
        from_a_rate = replace(linear.with_values({"first": self.sample.rates[0]}), free=(*linear.free, "first"))
        overlaps: tuple[Overlap, ...] = ("replaces", "scales") if self.within == "point" else ("replaces",)
        for model in (linear, from_a_rate):
            for end in (top - _OFF_THE_ROW, top + _OFF_THE_ROW):
                yield from (replace(model.with_values({"warmup": end}), overlap=overlap) for overlap in overlaps)

    def _warmed_within_epochs(self) -> Iterator[Model]:
        """A decay that moves once an epoch, times a warmup that moves at each update and may outlast the top."""
        rates, last = self.sample.rates, float(self.sample.updates[-1])
        overlaps: tuple[Overlap, ...] = ("scales", "scales_then_lags")
        top = float(self.sample.updates[outline(self.sample).top])
        for decay, overlap, end in product(("linear", "cosine"), overlaps, (top + 1, top + 2, 2 * top + 1)):
            peak = float(rates[1] - rates[0]) * end
            values = {"peak": peak, "warmup": end, "floor": peak / 100, "end": last + 1, "tick": _FIRST_TICK}
            yield Model("increment", decay, values | {"start": 0.0, "first": 0.0}, tuple(values), overlap=overlap)

    @cached_property
    def decays(self) -> list[Model]:
        """The decays that the rows after the top allow."""
        sample, last_top = self.sample, outline(self.sample).last_top
        if last_top == len(sample.rates) - 1:
            return []
        falling = sample.take(slice(last_top + 1, None)).loosened()
        found: list[Model] = []
        is_long = len(falling.rates) > _CURVED_ROWS
        base = {"peak": float(sample.rates.max()), "start": float(sample.updates[last_top]) + _OFF_THE_ROW}
        for decay in _DECAYS:
            if decay == "polynomial" and found and found[0].decay == "linear" and found[0].fits(falling) and is_long:
                break  # it would only be that line again
            for guess in _guesses(sample, decay):
                # A row that only prints as the peak may lie well into the decay, so the start must be free too.
                model = solved(sampled(Model(None, decay, base | guess, (*base, *guess)), self.within), falling)
                self.nearest = min(self.nearest, model.residual(sample))
                if model.worst(falling) <= _ROUGHLY:
                    found.append(model)
        return found


def _guesses(rows: Rows, decay: str) -> Iterator[Values]:
    """Starting values for one decay. There are several where the solver could stall on the way from the first."""
    _, last_top, tail = outline(rows)
    start, last = float(rows.updates[last_top]), float(rows.updates[-1])
    peak, lowest, has_tail = float(rows.rates.max()), float(rows.rates[-1]), tail < len(rows.updates) - 1
    # Coarse printing gives a slow decay a flat tail too, but not one that is most of the log.
    may_go_on = last - rows.updates[tail] <= (last - start) / 2
    if decay not in SPANS:
        middle = (last_top + tail + 1) // 2
        halvings = max(-math.log2(max(rows.rates[middle] / peak, 1e-300)), 1e-9)
        pace = {"half_life": float(rows.updates[middle] - start) / halvings} if decay == "exponential" else {}
        if may_go_on:
            yield pace
        if has_tail:
            yield pace | {"floor": lowest}
        return
    end = float(rows.updates[tail]) if has_tail else last + max(0.5, (last - start) * _JUST_PAST)
    guess = {"floor": lowest, "end": end} | ({"power": 2.0} if decay == "polynomial" else {})
    yield guess
    if decay == "polynomial":
        yield {"floor": 0.0, "end": end + (not has_tail) * rows.interval, "power": 1.0}
        yield from (guess | {"power": 0.5}, guess | {"end": last + (last - start) / 4})
        if not has_tail and 0 < lowest < peak and last > start:
            # A finished run's last row is one update from the end, where the curve is too steep for the solver.
            yield {"floor": 0.0, "end": last + 1, "power": math.log(peak / lowest) / math.log(last + 1 - start)}
    if may_go_on and decay in ("linear", "one_minus_sqrt"):
        # These fit with the end anywhere past the last row, so keep it clear of that corner.
        yield {"floor": peak - (peak - lowest) * (4 if decay == "linear" else 2), "end": start + 4 * (last - start)}
    elif may_go_on and lowest > _STILL_HIGH * peak:
        share = lowest / peak
        reach = math.acos(2 * share - 1) / math.pi if decay == "cosine" else 1 - math.sqrt(share)
        yield guess | {"floor": 0.0, "end": start + (last - start) / max(reach, 1e-6)}
