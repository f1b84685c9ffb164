"""Fit a curve to most of the rows, where the loop does something of its own before or after them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lrsched_cli.analysis.fit.result import Fit, Known
from lrsched_cli.analysis.fit.search import Search
from lrsched_cli.analysis.fit.smooth import smooth
from lrsched_cli.core.rounding import significant_digits
from lrsched_cli.evidence.records import Convention

_FEWEST_ROWS = 10  # of the decay; some curve passes through any few
_FEWEST_AT_LIMIT, _TYPED_DIGITS = 3, 2  # two rows on either side of a cosine's trough are alike too
_OF_THE_DECAY = ("decay", "peak", "floor", "power", "gamma", "every", "total", "decay_end")


def after_own_warmup(searches: Mapping[Convention, Search], known: Known) -> Fit | None:
    """The decay alone, after a warmup that only rises, as YOLOX's square does."""
    first = next(iter(searches.values()))
    rows, top = first.rows, first.outline.top
    if not top or len(rows.rates) - top < max(top, _FEWEST_ROWS) or (np.diff(rows.rates[: top + 1]) < 0).any():
        return None
    # The highest row may still be part of the warmup.
    later = {each: search.part(slice(search.outline.top + 1, None)) for each, search in searches.items()}
    found = smooth(later, Known(known.total))
    if "decay" not in found.values:
        return None
    values = {key: value for key, value in found.values.items() if key in _OF_THE_DECAY}
    if values.get("total", rows.updates[-1]) < rows.updates[-1] - rows.interval:  # the run goes on at the floor
        values["decay_end"] = values.pop("total")
    habit = "its warmup has a shape of its own"
    note = f"The warmup has a shape of its own, and ends near {rows.updates[top]:,.0f}. This is the curve after it."
    return replace(found, values=values, extras={}, notes=(note,), beyond_spec=habit)


def above_a_limit(searches: Mapping[Convention, Search], known: Known) -> Fit | None:
    """A decay that `max(min_lr, ...)` cuts off before its end."""
    first = next(iter(searches.values()))
    rates, (_, last_top, tail) = first.rows.rates, first.outline
    limit = float(rates[tail])  # it may hold up the warmup's first rows too
    is_typed = len(rates) - tail >= _FEWEST_AT_LIMIT and significant_digits(limit) <= _TYPED_DIGITS
    if not is_typed or tail - last_top < _FEWEST_ROWS or limit > rates[last_top:].min():
        return None
    free = {each: search.part(np.flatnonzero(search.rows.rates != limit)) for each, search in searches.items()}
    found = smooth(free, known)
    if "decay" not in found.values or found.values.get("floor", 0) >= limit:
        return None
    values = {key: value for key, value in found.values.items() if key not in ("total", "decay_end")}
    note = f"The decay heads below its floor, and is cut off there from about {first.rows.updates[tail]:,.0f} on."
    habit = "its decay is cut off at the floor"
    return replace(found, values=values | {"floor": limit}, notes=(note,), beyond_spec=habit)
