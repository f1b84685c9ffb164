"""Recover the updates that a loss scaler skipped, during which the scheduler waited while the step went on.

Skips leave every rate on the curve, at a whole position. So round curves near the rows are tried, until one has each
row's rate at a position that falls behind the step and never catches up.
"""

import math
from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from lrsched_cli.analysis.fit.models import Model, Rows, solved
from lrsched_cli.analysis.fit.result import Known
from lrsched_cli.analysis.fit.search import outline
from lrsched_cli.core.rounding import round_numbers
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis.causes.skips import most_skips

_MOST_SKIPS = 2000
_LENGTHS = 80  # tried for the warmup, and for the total, nearest to the rough curve's first
_PEAKS = 3
_DECAYS = (("linear", 0.0), ("cosine", 0.0), ("linear", 0.1), ("cosine", 0.1))  # with the floor's share of the peak
_ROUND_LENGTHS = 4
_PEAK_RANGE = 0.04  # as a share of the rough curve's peak
_PROBES = 4  # rows that a curve must meet before all are tried
_MOST_CURVES = 6000
_MOST_TRIALS = 30  # on all the rows
_ROUGH_MISS = 0.05  # as a share of the highest rate: how far skips may take the typical row from a smooth curve
_STEADY_SKIPS = 0.005  # of the updates; a scaler that has settled tries a larger scale once in 1,000 or 2,000
_SURE = 12  # in nats: by how much the rows' agreement must outweigh the freedom to place skips


def lags_of(rows: Rows, sample: Rows, known: Known) -> Ints | None:
    """The skips before each row, or None if no curve with skips gives the rows."""
    top = outline(sample).top
    rises = np.diff(sample.rates) / (sample.tolerance[1:] + sample.tolerance[:-1])
    if (rises[:top] < -1).any() or (rises[top:] > 1).any():  # waiting never turns a curve round
        return None
    most = min(most_skips(int(rows.updates[-1])), _MOST_SKIPS)
    probes = _Probes(sample, most)
    best = None
    for curves in _families(sample, known, most, probes):
        for model in islice(filter(probes.allow, islice(curves, _MOST_CURVES)), _MOST_TRIALS):
            if (lags := _least_lags(model, rows, most)) is not None:
                best = lags if best is None or lags[-1] < best[-1] else best
                break
    if best is None or not best[-1]:
        return None
    # Skips before the first row only move the curve, which shows against a warmup or a stated total.
    return best if top or known.total or best[0] < best[-1] else None


class _Probes:
    """A few rows, each with all the positions at which it might stand."""

    def __init__(self, sample: Rows, most: int) -> None:
        top, last_top, tail = outline(sample)
        self.rising = self._spread(sample.take(slice(top)), most)
        self.falling = self._spread(sample.take(slice(last_top + 1, max(tail, last_top + 2))), most)

    @staticmethod
    def _spread(rows: Rows, most: int) -> list[tuple[Floats, float, float]]:
        count = len(rows.rates)
        chosen = dict.fromkeys(count * (_PROBES - part) // (_PROBES + 1) for part in range(_PROBES if count else 0))
        updates = rows.updates
        return [
            (np.arange(max(updates[i] - most, 0), updates[i] + 1), rows.rates[i], rows.tolerance[i]) for i in chosen
        ]

    def allow(self, model: Model, *, only_rising: bool = False) -> bool:
        probes = self.rising if only_rising else self.falling
        return all(np.abs(model.rates(at) - rate).min() <= tolerance for at, rate, tolerance in probes)


def _families(sample: Rows, known: Known, most: int, probes: _Probes) -> Iterator[Iterator[Model]]:
    """For each pair of shapes that comes near the rows, the round curves around it."""
    top, last_top, _ = outline(sample)
    highest, last = float(sample.rates.max()), float(sample.updates[-1])
    is_flat = last_top == len(sample.rates) - 1
    steepest = np.abs(np.diff(sample.rates) / np.maximum(np.diff(sample.updates), 1))
    if is_flat and top:  # the warmup may go on, at the slope of its stretches without a skip
        ramp = {"first": 0.0, "warmup": 2 * last, "peak": 2 * last * float(steepest.max())}
        yield iter([Model("linear", "constant", ramp, ())])
    decays = (("constant", 0.0),) if is_flat else _DECAYS
    for shape, (decay, share) in product(("linear", "log") if top > 1 else ("linear",), decays):
        values = {"first": 0.0, "peak": highest, "warmup": max(float(sample.updates[top]) - 0.25, 0.25)}
        values |= {} if is_flat else {"floor": share * highest, "end": float(max(known.total or 0, last + 1))}
        free = tuple(name for name in values if name not in ("first", "floor"))
        loose = sample.loosened(highest)
        rough = solved(Model(shape, decay, values, free), loose)
        is_near = rough.is_sane and np.median(np.abs(rough.misses(loose))) < _ROUGH_MISS
        if is_near and _evidence(rough, sample.updates, sample.tolerance) > _SURE:
            yield _round_curves(rough, share, sample, known, most, probes)


def _round_curves(
    rough: Model, floor_share: float, sample: Rows, known: Known, most: int, probes: _Probes
) -> Iterator[Model]:
    highest, top = float(sample.rates.max()), outline(sample).top
    # Without a row in the warmup, the peak lies anywhere on the way back to update 0.
    unwarmed = solved(rough.with_values({"warmup": 0}, fixed=True), sample.loosened(highest)) if top == 0 else rough
    reach = max(highest, rough.values["peak"], unwarmed.values["peak"]) * (1 + _PEAK_RANGE)
    peaks = islice(round_numbers(highest - float(sample.tolerance.max()), reach), _PEAKS)
    warmups = _nearest(rough.values["warmup"], most)
    if top == 0:
        warmups = list(dict.fromkeys([0, *map(int, round_numbers(1, sample.updates[0] + 1, whole=True)), *warmups]))
    ends = [known.total] if known.total else _nearest(rough.values.get("end", 0), most if "end" in rough.free else 0)
    for peak in peaks:
        for warmup in warmups if known.warmup is None else [known.warmup]:
            model = rough.with_values({"peak": peak, "warmup": warmup})
            if probes.allow(model, only_rising=True):
                # DeepSpeed's logarithmic warmup is one update ahead of its decay.
                for late, end in product((1, 0) if rough.warmup_shape == "log" else (0,), ends):
                    yield model.with_values({"start": warmup + late, "end": end + late, "floor": floor_share * peak})


def _nearest(length: float, most: int) -> list[int]:
    """Whole lengths around one that skips have stretched: the roundest few, and the nearest."""
    lengths = range(max(round(length) - most, 0), round(length) + most // 4 + 1)
    if not lengths:
        return []
    roundest = map(int, islice(round_numbers(lengths[0], lengths[-1], whole=True), _ROUND_LENGTHS))
    return list(dict.fromkeys([*roundest, *sorted(lengths, key=lambda each: abs(each - length))[:_LENGTHS]]))


def _least_lags(model: Model, rows: Rows, most: int) -> Ints | None:
    """The slowest-growing lag that gives every row, if the rows are fine enough to show it."""
    lags, row, lag = np.zeros(len(rows.rates), np.int64), 0, 0
    for bursts in range(most + 1):
        row = _first_miss(model, rows, row, lag)
        if row == len(lags):
            lags = np.maximum.accumulate(lags)
            evidence = _evidence(model, rows.updates - lags, rows.tolerance)
            is_sure = evidence > _SURE + bursts * math.log(len(lags))
            return lags if is_sure and not _is_steady(rows, lags) else None
        earliest = max(rows.updates[row] - most, rows.updates[row - 1] - lag if row else 0)
        positions = np.arange(earliest, rows.updates[row] - lag)
        matches = np.flatnonzero(np.abs(model.rates(positions) - rows.rates[row]) <= rows.tolerance[row])
        if len(matches) == 0:
            return None
        lag = lags[row] = int(rows.updates[row] - positions[matches[-1]])
    return None


def _is_steady(rows: Rows, lags: Ints) -> bool:
    """Whether the lag grows at most rows and faster than a loss scaler skips. That is only a slower curve."""
    is_usual = 2 * np.count_nonzero(np.diff(lags)) >= len(lags) - 1
    return bool(is_usual and lags[-1] - lags[0] > _STEADY_SKIPS * (rows.updates[-1] - rows.updates[0]))


def _first_miss(model: Model, rows: Rows, row: int, lag: int) -> int:
    size = 256
    while row < len(rows.rates):
        part = rows.take(slice(row, row + size))
        missed = np.abs(model.misses(part._replace(updates=part.updates - lag))) > 1
        if missed.any():
            return row + int(missed.argmax())
        row, size = row + size, 2 * size
    return len(rows.rates)


def _evidence(model: Model, positions: Floats, tolerance: Floats) -> float:
    """How unlikely it is, in nats, that the rates fall on whole positions by chance."""
    moves = np.abs(model.rates(positions + 1) - model.rates(positions))
    return float(np.log(np.maximum(moves / (2 * tolerance), 1)).sum())
