"""Fit a decay that repeats: with hard restarts, from where its rates leap, or as a cosine that climbs again."""

import math
from dataclasses import replace

import numpy as np

from lrsched_cli.analysis.fit.models import NEXT_ROW, RESTART_MARGIN, Model, Rows, solved
from lrsched_cli.analysis.fit.result import Fit, Known
from lrsched_cli.analysis.fit.rivals import Rival
from lrsched_cli.analysis.fit.search import thinned, warmups
from lrsched_cli.analysis.fit.smooth import described
from lrsched_cli.core.segments import Ints

_LEAP = 0.2  # a restart rises by more than this share of the rates' range, from one row to the next
_FEWEST_ROWS = 3  # before each restart, to show a decay
_RESTART_TRIES = 5
_LONG_CYCLE = 10_000  # in updates; the fraction of a longer one is the solver's noise
_GROWTHS = (2, 3, 4)  # CosineAnnealingWarmRestarts' T_mult
_BARELY_BEGUN = 0.01  # a log that goes no further than this share into a cycle ended with the one before


def cycles(all_rows: Rows, known: Known) -> Fit | None:
    """The fit of a repeating decay, or None if the rows show no restarts that one explains."""
    rises = np.diff(all_rows.rates)
    is_leap_after_fall = (rises[1:] > _LEAP * np.ptp(all_rows.rates)) & (rises[:-1] <= 0)
    leaps = np.flatnonzero(is_leap_after_fall) + 2  # the first row of each later cycle
    if len(leaps) == 0 or np.diff(leaps, prepend=0).min() < _FEWEST_ROWS:
        return None
    # A row at T itself holds the floor, not the start of one more cycle.
    for rows in (all_rows, all_rows.take(slice(-1))):
        if model := _search(rows, leaps, known):
            return _counted(model, rows, all_rows, known)
    for growth in _GROWTHS if len(all_rows.rates) - leaps[0] >= _FEWEST_ROWS else ():
        if model := _search(all_rows, leaps, known, growth):
            found = _endless(model, all_rows, f"each cycle is {growth} times as long as the one before")
            return replace(found, extras=found.extras | {"cycle_growth": growth})
    return None


def climbing(rows: Rows) -> Fit | None:
    """A cosine that is stepped past its end, as CosineAnnealingLR may be."""
    moves = np.diff(rows.rates)
    first_fall = int((moves < 0).argmax())
    trough = first_fall + int((moves[first_fall:] > 0).argmax())
    if moves[first_fall] >= 0 or min(trough - first_fall, len(moves) - trough) < _FEWEST_ROWS:
        return None
    first_cycle, sample = rows.take(slice(trough + 1)), thinned(rows)
    lowest = first_cycle.updates[first_fall:][first_cycle.rates[first_fall:] == rows.rates[trough]]
    levels = {"peak": float(rows.rates.max()), "floor": float(rows.rates[trough]), "end": float(lowest.mean())}
    for shape, ramp, free in (*warmups(first_cycle), *warmups(first_cycle, usual=False)):
        guess = Model(shape, "cosine", ramp | levels, (*free, *levels), climbs=True)
        model = solved(solved(guess, sample.loosened()), sample)
        if model.explains(sample, rows):
            return _endless(model, rows, "the cosine climbs again after its end")
    return None


def _endless(model: Model, rows: Rows, habit: str) -> Fit:
    """The first decay's end is not the run's total."""
    found = described([Rival(model, rows, thinned(rows))], Known())
    values = {key: value for key, value in found.values.items() if key not in ("total", "decay_end")}
    end = found.values.get("decay_end", found.values.get("total"))
    note = f"{habit.capitalize()}." + (f" The first decay ends at {end:,.0f}." if end else "")
    return replace(found, values=values, notes=(*found.notes, note), beyond_spec=habit)


def _search(rows: Rows, leaps: Ints, known: Known, growth: int = 1) -> Model | None:
    if leaps[-1] >= len(rows.rates):
        return None
    first_cycle, sample = rows.take(slice(leaps[0])), thinned(rows)
    levels = {"peak": float(rows.rates.max()), "floor": float(rows.rates[leaps - 1].min())}
    for shape, ramp, free in (*warmups(first_cycle), *warmups(first_cycle, usual=False)):
        start = known.warmup or ramp.get("warmup", 0.0)
        # The solver cannot move a restart past a row, so try several places between the rows around the last one.
        places = np.linspace(rows.updates[leaps[-1] - 1], rows.updates[leaps[-1]], _RESTART_TRIES + 1)[1:]
        for restart in reversed(places.tolist()):
            period = (restart - RESTART_MARGIN - start) / sum(float(growth) ** np.arange(len(leaps)))
            lengths = {"warmup" if shape else "start": start, "end": start + period}
            for decay in ("cosine", "linear", "one_minus_sqrt", "polynomial") if growth == 1 else ("cosine",):
                values = ramp | levels | lengths | ({"power": 2.0} if decay == "polynomial" else {})
                names = (*free, *(name for name in values if name not in ramp))
                model = solved(Model(shape, decay, values, names, repeats=True, growth=growth), sample)
                if model.explains(sample, rows):
                    return model
    return None


def _counted(model: Model, rows: Rows, all_rows: Rows, known: Known) -> Fit:
    """The fit of one cycle, with the count of cycles and the total if the log reaches or states that."""
    start = model.values.get("start", model.values.get("warmup", 0))
    period, last = model.values["end"] - start, float(all_rows.updates[-1])
    count = round((known.total - start) / period) if known.total else math.ceil((last - start) / period - _BARELY_BEGUN)
    total = known.total or round(start + count * period)
    start = round(start)
    whole = model.held_at(
        {"warmup" if model.warmup_shape else "start": start, "end": start + (total - start) / max(count, 1)}, rows
    )
    found = described([Rival(whole or model, rows, thinned(rows))], Known())
    values = {key: value for key, value in found.values.items() if key not in ("total", "decay_end")}
    if whole and (known.total or total <= last + NEXT_ROW * rows.interval):
        values |= {"total": total, "cycles": count}
    return replace(
        found,
        values=values,
        extras=found.extras | {"cycle_updates": round(period, 3 if period < _LONG_CYCLE else None)},
    )
