"""Recover the schedule that a log follows. What the log cannot determine is left out."""

from dataclasses import replace
from typing import Any

import numpy as np

from lrsched_cli.analysis.case import slack
from lrsched_cli.analysis.fit.cycles import cycles
from lrsched_cli.analysis.fit.models import Rows
from lrsched_cli.analysis.fit.result import Fit, Known
from lrsched_cli.analysis.fit.smooth import smooth, warmup_only
from lrsched_cli.analysis.fit.stairs import stairs
from lrsched_cli.analysis.step_conventions import (
    Logged,
    conventions,
    epoch_obstacle,
    rows_of,
    skips_at,
    without_last_row,
)
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.core.segments import SPANS
from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.records import Log
from lrsched_cli.sources.spec.read import plan_from
from lrsched_cli.sources.spec.write import spec_values
from lrsched_cli.spelling import flag_name

_MIN_ROWS = 4


def fit(log: Log, logged: Logged | None = None, total: int | None = None, warmup: int | None = None) -> Fit:
    """`total` and `warmup` are what the user knows; the log may state the total too."""
    if log.unit != "updates":
        by_samples = f"{log.name}: its rates are indexed by samples, not updates. Use audit, with the batch flags."
        raise LrschedError(epoch_obstacle(log) if log.unit == "epochs" else by_samples)
    series = max(log.groups, key=lambda series: series.rates.max())
    if len(series.steps) < _MIN_ROWS:
        raise LrschedError(f"{log.name}: has only {len(series.steps)} rates, and a fit needs {_MIN_ROWS}.")
    found = []
    for convention in conventions(log, logged):
        own = rows_of(series, convention)
        skipped = skips_at(log, own.steps - convention.offset)
        updates = np.maximum.accumulate(np.maximum(own.steps - (0 if skipped is None else skipped), 0))
        tolerance = own.precision + slack(float(np.abs(own.rates).max()) or 1, float32=own.float32)
        result = _fit_rows(Rows(updates.astype(np.float64), own.rates, tolerance), Known(total or log.total, warmup))
        found.append(replace(result, convention=convention, rows=len(updates)))
    best = min(found, key=_complexity)
    shorter = None if best.fits or len(series.steps) == _MIN_ROWS else without_last_row(log)
    return fit(shorter, logged, total, warmup) if shorter else best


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
    return not found.fits, 30 * unusual + digits, 0 if found.fits else found.residual


def spec_of(found: Fit, name: str) -> dict[str, Any]:
    """The fit as the keys of a spec, which needs the whole curve to be determined."""
    if not found.fits:
        raise LrschedError(f"{name}: no schedule fits its rates, so there is no spec to write.")
    needed = ["decay", "peak", "warmup", "total", *(["floor"] if found.values.get("decay") in SPANS else [])]
    if missing := [key for key in needed if key not in found.values]:
        flags = [flag_name(key) for key in missing if key in ("warmup", "total")]
        fix = f"Pass {' and '.join(flags)}" if flags and "decay" not in missing else "Use a longer log"
        raise LrschedError(f"{name}: does not determine {', '.join(missing)}. {fix}, or leave -o out.")
    if "warmup_start" in found.extras:
        raise LrschedError(f"{name}: its rows give no warmup that a spec can state. Leave -o out.")
    # A boundary between two updates, as OneCycleLR has, is kept there.
    lengths = {key: found.values.get(key, 0) for key in ("warmup", "decay_start", "decay_end")}
    uneven = {key: f"{length!r} updates" for key, length in lengths.items() if length % 1}
    values = found.values | uneven | {"round_lengths": not uneven}
    return spec_values(plan_from(f"the fit to {name}", values))
