"""Recover the schedule that a log follows. What the log cannot determine is left out."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from lrsched_cli.analysis.fit.accounts import fit_by_update, fit_curve, fit_in_part
from lrsched_cli.analysis.fit.epochs import epoch_readings
from lrsched_cli.analysis.fit.models import Rows
from lrsched_cli.analysis.fit.pinning import margin
from lrsched_cli.analysis.fit.result import Fit, Known
from lrsched_cli.analysis.fit.search import Search
from lrsched_cli.analysis.step_conventions import LoopHabits, conventions, other_readings, rows_of, skips_at
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.diagnosis.observations import slack
from lrsched_cli.errors import LrschedError, NoVerdict
from lrsched_cli.evidence.columns import listed
from lrsched_cli.evidence.ordering import positions, usual_gap
from lrsched_cli.evidence.records import Array, Log, Series
from lrsched_cli.evidence.tables.precision import FEWEST_DIGITS, half_step
from lrsched_cli.formats.values import brief
from lrsched_cli.sources.spec.read import plan_from
from lrsched_cli.sources.spec.write import spec_values
from lrsched_cli.spelling import option, option_name, spelled

_MIN_ROWS = 4
_LAG_SHARE = 1e-3  # of the log: a rate that is no older than this moves no stated length
_LEAST_LAG = 2
_SHOW_THEIR_TOP = ("constant", "cosine", "step")
_TYPED_DIGITS = 3  # people write a rate with no more than these
_FEWEST_MOVES = 12  # of the rate; fewer may all fall on multiples of some number by chance
_HELD_SHARE = 0.01  # of the log: a rate that holds for longer is a staircase, and no sample of a curve
_ROWS_BEFORE_THE_END = 8
_LAUNCH_ROWS = 20  # some curve passes through any few rows


def fit_log(log: Log, habits: LoopHabits, total: int | None = None, warmup: int | None = None) -> Fit:
    """`total` and `warmup` are what the user knows; the log may state the total too."""
    if log.unit == "examples":
        raise LrschedError(f"{log.name}: its rates are indexed by samples, not updates. Use audit, with the batch.")
    if doubt := log.unplaced or log.one_row_an_update:
        return _without_lengths(log, habits, doubt, Known(total, warmup))
    lead = _leading_group(log)
    if len(lead.steps) < _MIN_ROWS and lead.before_start_over:
        earlier = tuple(series.before_start_over or series for series in log.groups)
        found = fit_log(replace(log, groups=earlier), habits, total, warmup)
        return replace(found, notes=("The later rows are too few, so this is the run before them.", *found.notes))
    if (count := len(lead.steps)) < _MIN_ROWS:
        raise LrschedError(
            f"{log.name}: has only {count} rates, and a fit needs {_MIN_ROWS}. "
            f"If {brief(lead.name)} is not its rate, name that with {option('lr_key')}."
        )
    known = Known(total or (log.total if log.unit == "updates" else None), warmup)
    best = _fit_series(log, lead, habits, known)
    for other, series in () if best.fits else _second_choices(log):
        if len(series.steps) >= _MIN_ROWS and (found := _fit_series(other, series, habits, known)).fits:
            return found
    if best.fits:
        return _in_whole_epochs(best, lead, known) if best.in_epochs else _rounder(best, log, lead, habits, known)
    others = (_other_habit, _before_the_end, _last_launch)
    return next(filter(None, (other(log, lead, habits, known) for other in others)), best)


def _without_lengths(log: Log, habits: LoopHabits, doubt: str, known: Known) -> Fit:
    """Evenly spaced rows show a curve's shape and height, whatever lies between them."""
    is_to_scale = log.is_to_scale or not log.unplaced
    found = fit_log(replace(log, unplaced=None, one_row_an_update=None, total=None), habits) if is_to_scale else None
    if found is None or "decay" not in found.values or "skipped" in found.extras:
        raise NoVerdict(f"{log.name}: {doubt}.")
    values = {key: value for key, value in found.values.items() if key in ("decay", "peak", "floor", "power")}
    if _leading_group(log).rates.argmax() == 0 and values["decay"] not in _SHOW_THEIR_TOP:
        values.pop("peak", None)  # the rows may begin anywhere in the decay
    unused = " and ".join(option_name(key) for key, value in known._asdict().items() if value is not None)
    outcome = f"No length is stated, and {unused} cannot be used" if unused else "No length is stated"
    note = f"{outcome}, since {doubt}."
    return Fit(True, found.residual, values, {}, (note,), found.convention, found.rows, beyond_spec="it has no lengths")


def _last_launch(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit | None:
    """A launch that writes over another's steps may have another schedule."""
    first = int(series.steps.searchsorted(series.resumed_at or 0))
    if not first or len(series.steps) - first < _LAUNCH_ROWS:
        return None
    found = _fit_series(log, series.part(slice(first, None)), habits, known)
    note = f"No one schedule fits all the rows. This is that of the last launch, from {series.resumed_at:,} on."
    return replace(found, notes=(note, *found.notes)) if found.fits else None


def _before_the_end(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit | None:
    """A last row may hold the rate after the last update, where a cosine has begun to climb or restart."""
    if len(series.steps) <= _ROWS_BEFORE_THE_END or habits.logged == "applied":
        return None
    found = _fit_series(log, series.part(slice(-1)), habits._replace(logged="next"), known)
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
    return all(significant_digits(rate) <= _TYPED_DIGITS for rate in rates if isinstance(rate, float))


def _logged_next(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit | None:
    if habits.logged is not None or log.conventions:
        return None
    found = _fit_series(log, series, habits._replace(logged="next"), known)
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
        if allowed and (found := _fit_series(replace(log, conventions=allowed), fresh, own, known)).fits:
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
    found = _fit_series(log, blurred, habits, known)
    note = f"The rates fit only if they may be up to {lag:,} batches old, as under gradient accumulation."
    return replace(found, notes=(*found.notes, note), beyond_spec="its rows count batches") if found.fits else None


def _second_choices(log: Log) -> Iterator[tuple[Log, Series]]:
    """Another group, if the highest differs only at first, as biases that warm up from above do; other readings."""
    lead = _leading_group(log)
    if lead.settings():  # they may have been rounded after all
        yield log, lead._replace(settings=tuple)
    alike = (each for each in log.groups if each.rates[-1] == lead.rates[-1] and each.rates[0] < lead.rates[0])
    yield from ((log, series) for series in islice(alike, 1))
    yield from ((other, _leading_group(other)) for other in other_readings(log))


def _leading_group(log: Log) -> Series:
    """The group with the highest rate. Several optimizers must say the same, or the user must choose."""
    by_height = sorted(log.groups, key=lambda series: series.rates.max())
    leads = sorted({series.optimizer: series for series in by_height}.values(), key=lambda series: -len(series.steps))
    if not all(_repeats(other, leads[0]) for other in leads[1:]):
        choices = listed(sorted(series.name for series in leads))
        raise LrschedError(f"{log.name}: the rate could be {choices}. Choose one with {option('lr_key')}.")
    return leads[0]


def _repeats(a: Series, b: Series) -> bool:
    """Whether `a` only says again what `b` says."""
    beside = b.part(positions(a.steps, b.steps)[1])
    if len(beside.steps) < len(a.steps):
        return False
    return bool((np.abs(beside.rates - a.rates) <= a.precision + beside.precision).all())


@np.errstate(all="ignore")  # the solver tries curves that overflow, and rejects them
def _fit_series(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit:
    if log.unit == "epochs":
        readings = epoch_readings(_rows(series, series.steps), habits)
        searches = {each: Search(rows, part, by_epoch=True) for each, (rows, part) in readings.items()}
        whole = fit_curve(searches, known)
        found = replace(whole if whole.fits else fit_in_part(searches, known) or whole, in_epochs=True)
    else:
        searches = {}
        for convention in conventions(log, habits):
            own = rows_of(series, convention)
            skipped = skips_at(log, own.steps - convention.offset)
            searches[convention] = Search(_rows(own, own.steps - (0 if skipped is None else skipped)))
        found = fit_by_update(searches, known)
        if skipped is not None and skipped[-1] and found.fits:
            found = replace(found, extras=found.extras | {"skipped": int(skipped[-1]) + found.extras.get("skipped", 0)})
    convention = found.convention or next(iter(searches))
    notes = found.notes
    if found.fits and log.loop_length is not None and not found.in_epochs and not log.is_unit_stated:
        notes += (f"Lengths are in the unit of {brief(log.step_key)}, which may count microbatches or epochs.",)
    values = _with_total(found.values, known.total, log.counted_to)
    return replace(found, values=values, notes=notes, convention=convention, rows=len(searches[convention].rows.rates))


def _with_total(values: dict[str, Any], stated: int | None, counted_to: int | None) -> dict[str, Any]:
    """A loop's counters give the total only where they go clearly past the decay's end."""
    if stated:
        return {"total": stated} | values
    end = values.get("total", values.get("decay_end"))
    if end and counted_to and end + margin("end", end, 0) < counted_to:
        return {"decay_end": end} | values | {"total": counted_to}
    return values


def _rows(series: Series, positions: Array) -> Rows:
    precision = series.precision
    if settings := series.settings():
        finer = np.minimum(precision, half_step(series.rates, FEWEST_DIGITS))
        precision = np.where(np.isin(series.rates, settings), finer, precision)
    tolerance = precision + slack(float(np.abs(series.rates).max()) or 1, float32=series.float32)
    return Rows(np.maximum.accumulate(np.maximum(positions, 0)).astype(np.float64), series.rates, tolerance)


def spec_of(found: Fit, name: str) -> dict[str, Any]:
    """The fit as the keys of a spec, which needs the whole curve to be determined."""
    if not found.fits:
        raise LrschedError(f"{name}: no schedule fits its rates, so there is no spec to write.")
    if found.beyond_spec:
        raise LrschedError(f"{name}: {found.beyond_spec}, which no spec can state{_or_no_file(', so')}.")
    needed = ["decay", "peak", "warmup", "total", *(["floor"] if found.values.get("decay") in SPANS else [])]
    if found.in_epochs:
        raise LrschedError(f"{name}: its rows count epochs, and a spec counts updates{_or_no_file(', so')}.")
    if found.values.get("decay") == "step":
        needed += ["gamma", "every" if "every_range" in found.extras else "milestones"]
    needed += ["power"] if found.values.get("decay") == "polynomial" else []
    needed += ["decay_start"] if found.extras.get("decay_start", 0) is None else []
    if missing := [key for key in needed if key not in found.values]:
        flags = [option(key) for key in missing if key in ("warmup", "total")]
        fix = f"Pass {' and '.join(flags)}" if flags and "decay" not in missing else "Use a longer log"
        raise LrschedError(f"{name}: does not determine {', '.join(missing)}. {fix}{_or_no_file()}.")
    if found.extras.keys() & {"warmup_start", "decay_start"}:
        raise LrschedError(f"{name}: its rows give no warmup that a spec can state.")
    # A boundary between two updates, as OneCycleLR has, is kept there.
    lengths = {key: found.values.get(key, 0) for key in ("warmup", "decay_start", "decay_end")}
    uneven = {key: f"{length!r} updates" for key, length in lengths.items() if length % 1}
    values = found.values | uneven | {"round_lengths": not uneven}
    values["total"] = max(values["total"], math.ceil(lengths["decay_end"]))
    return spec_values(plan_from(f"the fit to {name}", values))


def _or_no_file(link: str = ", or") -> str:
    return spelled(command=f"{link} leave -o out", python="")
