"""Recover the schedule that a log follows. What the log cannot determine is left out."""

from dataclasses import replace
from typing import Any

import numpy as np

from lrsched_cli.analysis.fit.cycles import cycles
from lrsched_cli.analysis.fit.models import Rows
from lrsched_cli.analysis.fit.result import Fit, Known
from lrsched_cli.analysis.fit.smooth import smooth, warmup_only
from lrsched_cli.analysis.fit.stairs import stairs
from lrsched_cli.analysis.step_conventions import (
    LoopHabits,
    conventions,
    epoch_obstacle,
    other_readings,
    rows_of,
    skips_at,
)
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.diagnosis.observations import slack
from lrsched_cli.errors import LrschedError, NoVerdict
from lrsched_cli.evidence.columns import listed
from lrsched_cli.evidence.ordering import positions
from lrsched_cli.evidence.records import Log, Series
from lrsched_cli.sources.spec.read import plan_from
from lrsched_cli.sources.spec.write import spec_values
from lrsched_cli.spelling import option, spelled

_MIN_ROWS = 4
_DIGITS_FOR_A_KEY = 30  # needing one more key is worse than any lack of roundness


def fit_log(log: Log, habits: LoopHabits, total: int | None = None, warmup: int | None = None) -> Fit:
    """`total` and `warmup` are what the user knows; the log may state the total too."""
    if log.unit != "updates":
        by_samples = f"{log.name}: its rates are indexed by samples, not updates. Use audit, with the batch."
        raise LrschedError(epoch_obstacle(log) if log.unit == "epochs" else by_samples)
    if log.unplaced:
        raise NoVerdict(f"{log.name}: {log.unplaced}.")
    if (count := len(_leading_group(log).steps)) < _MIN_ROWS:
        raise LrschedError(f"{log.name}: has only {count} rates, and a fit needs {_MIN_ROWS}.")
    known = Known(total or log.total, warmup)
    best = _fit_reading(log, habits, known)
    for other in () if best.fits else other_readings(log):
        if len(_leading_group(other).steps) >= _MIN_ROWS and (found := _fit_reading(other, habits, known)).fits:
            return found
    return best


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
    found, at = positions(a.steps, b.steps)
    return len(found) == len(a.steps) and bool((np.abs(b.rates[at] - a.rates) <= a.precision + b.precision[at]).all())


def _fit_reading(log: Log, habits: LoopHabits, known: Known) -> Fit:
    series, found = _leading_group(log), []
    for convention in conventions(log, habits):
        own = rows_of(series, convention)
        skipped = skips_at(log, own.steps - convention.offset)
        updates = np.maximum.accumulate(np.maximum(own.steps - (0 if skipped is None else skipped), 0))
        tolerance = own.precision + slack(float(np.abs(own.rates).max()) or 1, float32=own.float32)
        result = _fit_rows(Rows(updates.astype(np.float64), own.rates, tolerance), known)
        found.append(replace(result, convention=convention, rows=len(updates)))
    return min(found, key=_complexity)


def _fit_rows(rows: Rows, known: Known) -> Fit:
    if rows.rates.max() <= 0:
        found = Fit(False, float(rows.rates.any()), notes=("No logged rate is above 0.",))
    else:
        found = warmup_only(rows) or stairs(rows, known) or smooth(rows, known)
        note = "No warmup and decay that lrsched knows fits these rates. With a config, audit may name a fault."
        found = found if found.fits else cycles(rows, known) or replace(found, notes=(note,))
    return replace(found, values={"total": known.total} | found.values) if known.total else found


def _complexity(found: Fit) -> tuple[bool, int, float]:
    """A convention that is off by one still fits, but needs more values, and less round ones."""
    values = found.values | found.extras
    unusual = len(values.keys() & {"update_zero", "decay_start", "decay_end", "warmup_start"})
    numbers = [value for value in (*values.values(), *values.get("milestones", ())) if isinstance(value, int | float)]
    digits = sum(min(significant_digits(number), 8) for number in numbers)
    return not found.fits, _DIGITS_FOR_A_KEY * unusual + digits, 0 if found.fits else found.residual


def spec_of(found: Fit, name: str) -> dict[str, Any]:
    """The fit as the keys of a spec, which needs the whole curve to be determined."""
    if not found.fits:
        raise LrschedError(f"{name}: no schedule fits its rates, so there is no spec to write.")
    needed = ["decay", "peak", "warmup", "total", *(["floor"] if found.values.get("decay") in SPANS else [])]
    if missing := [key for key in needed if key not in found.values]:
        flags = [option(key) for key in missing if key in ("warmup", "total")]
        fix = f"Pass {' and '.join(flags)}" if flags and "decay" not in missing else "Use a longer log"
        raise LrschedError(f"{name}: does not determine {', '.join(missing)}. {fix}{_or_no_file()}.")
    if "warmup_start" in found.extras:
        raise LrschedError(f"{name}: its rows give no warmup that a spec can state.")
    # A boundary between two updates, as OneCycleLR has, is kept there.
    lengths = {key: found.values.get(key, 0) for key in ("warmup", "decay_start", "decay_end")}
    uneven = {key: f"{length!r} updates" for key, length in lengths.items() if length % 1}
    values = found.values | uneven | {"round_lengths": not uneven}
    return spec_values(plan_from(f"the fit to {name}", values))


def _or_no_file() -> str:
    return spelled(command=", or leave -o out", python="")
