"""Recover the schedule that a log follows. What the log cannot determine is left out."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from lrsched_cli.analysis.fit.rereading import reconsidered
from lrsched_cli.analysis.fit.result import Fit, Known
from lrsched_cli.analysis.fit.series import fit_series
from lrsched_cli.analysis.step_conventions import LoopHabits, other_readings
from lrsched_cli.errors import LrschedError, NoVerdict
from lrsched_cli.evidence.columns import listed
from lrsched_cli.evidence.ordering import positions
from lrsched_cli.evidence.records import Log, Series
from lrsched_cli.formats.values import brief
from lrsched_cli.spelling import option, option_name

_MIN_ROWS = 4
_SHOW_THEIR_TOP = ("constant", "cosine", "step")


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
    best = fit_series(log, lead, habits, known)
    for other, series in () if best.fits else _second_choices(log):
        if len(series.steps) >= _MIN_ROWS and (found := fit_series(other, series, habits, known)).fits:
            return found
    return reconsidered(best, log, lead, habits, known)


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
