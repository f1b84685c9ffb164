"""Other ways to read a log's rows, where no curve fits them as they stand, or only an unlikely one."""

from dataclasses import replace

import numpy as np

from lrsched_cli.analysis.fit.result import Fit, Known
from lrsched_cli.analysis.fit.series import fit_series
from lrsched_cli.analysis.step_conventions import LoopHabits, conventions
from lrsched_cli.core.rounding import TYPED_RATE_DIGITS, significant_digits
from lrsched_cli.evidence.ordering import usual_gap
from lrsched_cli.evidence.records import Log, Series

_LAG_SHARE = 1e-3  # of the log: a rate that is no older than this moves no stated length
_LEAST_LAG = 2
_FEWEST_MOVES = 12  # of the rate; fewer may all fall on multiples of some number by chance
_HELD_SHARE = 0.01  # of the log: a rate that holds for longer is a staircase, and no sample of a curve
_ROWS_BEFORE_THE_END = 8
_LAUNCH_ROWS = 20  # some curve passes through any few rows


def reconsidered(found: Fit, log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit:
    """The fit of the rows as they stand, or that of a reading which explains them better."""
    if found.fits and found.in_epochs:
        return _in_whole_epochs(found, series, known)
    if found.fits:
        return _rounder(found, log, series, habits, known)
    others = (_other_habit, _before_the_end, _last_launch)
    return next(filter(None, (other(log, series, habits, known) for other in others)), found)


def _last_launch(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit | None:
    """A launch that writes over another's steps may have another schedule."""
    first = int(series.steps.searchsorted(series.resumed_at or 0))
    if not first or len(series.steps) - first < _LAUNCH_ROWS:
        return None
    found = fit_series(log, series.part(slice(first, None)), habits, known)
    note = f"No one schedule fits all the rows. This is that of the last launch, from {series.resumed_at:,} on."
    return replace(found, notes=(note, *found.notes)) if found.fits else None


def _before_the_end(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit | None:
    """A last row may hold the rate after the last update, where a cosine has begun to climb or restart."""
    if len(series.steps) <= _ROWS_BEFORE_THE_END or habits.logged == "applied":
        return None
    found = fit_series(log, series.part(slice(-1)), habits._replace(logged="next"), known)
    if found.values.get("total") != _done(found, series):
        return None
    return replace(found, notes=(*found.notes, "The last row holds the rate after the run's end, and was left out."))


def _done(found: Fit, series: Series) -> int:
    """The updates or epochs that are done at the last row."""
    assert found.convention is not None
    return int(series.steps[-1]) + found.convention.offset + (found.in_epochs or found.convention.holds == "applied")


def _in_whole_epochs(found: Fit, series: Series, known: Known) -> Fit:
    """OneCycleLR ends one update early. If rounding hides that fraction of an epoch, it is not a whole one."""
    values, done = dict(found.values), _done(found, series)
    if not known.total and (values.get("decay_end"), values.get("total")) == (done, done + 1):
        values["total"] = values.pop("decay_end")
    return replace(found, values=values)


def _rounder(found: Fit, log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit:
    """Rows that are placed an update or two off may still fit, but with rates that nobody would have typed."""
    if _is_round(found):
        return found
    # A rounded line moves at even intervals too, but then the curve passes through every row.
    is_strained = found.residual * series.rates.max() > series.precision.max()
    for reading in (_held_for_batches, _logged_next) if is_strained else (_logged_next,):
        other = reading(log, series, habits, known)
        if other and _is_round(other) and other.values.keys() >= found.values.keys() & {"decay", "peak"}:
            return other
    return found


def _is_round(found: Fit) -> bool:
    rates = (found.values.get(key) for key in ("peak", "floor", "update_zero"))
    return all(significant_digits(rate) <= TYPED_RATE_DIGITS for rate in rates if isinstance(rate, float))


def _logged_next(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit | None:
    if habits.logged is not None or log.conventions:
        return None
    found = fit_series(log, series, habits._replace(logged="next"), known)
    return found if found.fits else None


def _held_for_batches(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit | None:
    """Under accumulation, only the rows at which the scheduler has just stepped lie on its curve."""
    moved_at = series.steps[1:][np.diff(series.rates) != 0]
    held = int(np.gcd.reduce(np.diff(moved_at))) if len(moved_at) >= _FEWEST_MOVES else 0
    if not usual_gap(series.steps) < held <= _HELD_SHARE * np.ptp(series.steps):
        return None
    fresh = series.part(np.flatnonzero((series.steps - moved_at[0]) % held == 0))
    for own in (habits, habits._replace(logged=habits.logged or "next")):
        allowed = tuple(each for each in conventions(log, own) if (moved_at[0] + each.offset) % held == 0)
        if allowed and (found := fit_series(replace(log, conventions=allowed), fresh, own, known)).fits:
            note = f"The rate moves only every {held:,} steps, as under gradient accumulation. Only those were used."
            return replace(found, notes=(*found.notes, note), beyond_spec="its rows count batches")
    return None


def _other_habit(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit | None:
    """The loop may log after its scheduler has stepped, or step it only once in several batches."""
    if log.unit != "updates":
        return None
    if placed := _logged_next(log, series, habits, known) or _held_for_batches(log, series, habits, known):
        return placed
    lag = min(usual_gap(series.steps), int(_LAG_SHARE * np.ptp(series.steps)))
    if log.loop_length is None or lag < _LEAST_LAG:
        return None
    slopes = np.pad(np.abs(np.diff(series.rates) / np.diff(series.steps)), 1, mode="edge")
    blurred = series._replace(precision=series.precision + lag * np.maximum(slopes[:-1], slopes[1:]))
    found = fit_series(log, blurred, habits, known)
    note = f"The rates fit only if they may be up to {lag:,} batches old, as under gradient accumulation."
    return replace(found, notes=(*found.notes, note), beyond_spec="its rows count batches") if found.fits else None
