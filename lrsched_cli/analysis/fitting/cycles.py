"""Fit a decay with hard restarts: fit the first cycle, and check that the rest repeat it."""

import math
from typing import Any

import numpy as np

from lrsched_cli.analysis.fitting.models import Rows
from lrsched_cli.analysis.fitting.result import Fit, Known
from lrsched_cli.analysis.fitting.search import thinned
from lrsched_cli.analysis.fitting.smooth import smooth
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.segments import SPANS


def cycles(rows: Rows, known: Known) -> Fit | None:
    highest = float(rows.rates.max())
    leaps = np.flatnonzero(np.diff(rows.rates) > 0.2 * highest) + 1
    leaps = leaps[(rows.rates[leaps - 1] < np.maximum.accumulate(rows.rates)[leaps - 1]) & (leaps > 5)]
    if not len(leaps):
        return None
    values = smooth(rows.take(slice(leaps[0])), Known(warmup=known.warmup)).values
    if not {"decay", "peak", "warmup", "floor", "total"} <= values.keys() or values["decay"] not in SPANS:
        return None
    start, last = values.get("decay_start", values["warmup"]), float(rows.updates[-1])
    period = values.pop("decay_end", values["total"]) - start
    count = (
        round((known.total - start) / period)
        if known.total
        else max(len(leaps) + 1, math.ceil((last - start) / period - 0.01))
    )
    # A cycle need not be a whole number of updates, so try the totals around the estimate.
    estimate, sample = round(start + period * count), thinned(rows)
    for total in (
        [known.total] if known.total else sorted(range(estimate - 32, estimate + 33), key=lambda t: abs(t - estimate))
    ):
        whole: dict[str, Any] = values | {"total": total, "cycles": count}
        schedule = Plan(**whole).schedule()
        if all((np.abs(schedule.lr(each.updates) - each.rates) <= each.tolerance).all() for each in (sample, rows)):
            if not known.total and total > last + 1.01 * rows.interval:
                del whole["total"], whole["cycles"]
            residual = float(np.abs(schedule.lr(rows.updates) - rows.rates).max()) / highest
            return Fit(True, residual, whole, {"cycle_updates": (total - start) / count})
    return None
