"""Fit one group's rates, under each way of counting that the log allows."""

from dataclasses import replace
from typing import Any

import numpy as np

from lrsched_cli.analysis.fit.accounts import fit_by_update, fit_curve, fit_in_part
from lrsched_cli.analysis.fit.epochs import epoch_readings
from lrsched_cli.analysis.fit.models import Rows
from lrsched_cli.analysis.fit.pinning import margin
from lrsched_cli.analysis.fit.result import Fit, Known
from lrsched_cli.analysis.fit.search import Search
from lrsched_cli.analysis.step_conventions import LoopHabits, conventions, rows_of, skips_at
from lrsched_cli.diagnosis.observations import slack
from lrsched_cli.evidence.records import Array, Log, Series
from lrsched_cli.evidence.tables.precision import FEWEST_DIGITS, half_step
from lrsched_cli.formats.values import brief


@np.errstate(all="ignore")  # the solver tries curves that overflow, and rejects them
def fit_series(log: Log, series: Series, habits: LoopHabits, known: Known) -> Fit:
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
