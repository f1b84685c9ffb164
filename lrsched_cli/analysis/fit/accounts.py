"""The accounts that may be given of a log's rows, in the order in which they are tried."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from lrsched_cli.analysis.fit.cycles import climbing, cycles
from lrsched_cli.analysis.fit.epochs import in_updates, staircase
from lrsched_cli.analysis.fit.parts import above_a_limit, after_own_warmup
from lrsched_cli.analysis.fit.pinning import agrees
from lrsched_cli.analysis.fit.result import Fit, Known, digits_in
from lrsched_cli.analysis.fit.search import Search
from lrsched_cli.analysis.fit.skips import lags_of
from lrsched_cli.analysis.fit.smooth import shared, smooth, warmup_only
from lrsched_cli.analysis.fit.stairs import levels, stairs
from lrsched_cli.evidence.records import Convention

_DIGITS_FOR_A_KEY = 30  # needing one more key is worse than any lack of roundness
_NOTHING_FITS = "No warmup and decay that lrsched knows fits these rates. With a config, audit may name a fault."


def fit_by_update(searches: Mapping[Convention, Search], known: Known) -> Fit:
    """A curve as the rows stand; else one with skipped updates, or one that moves once an epoch."""
    found = fit_curve(searches, known)
    if found.fits and found.is_plain:
        return found
    if not found.fits:
        return _by_epoch(searches, known) or _with_skips(searches, known) or fit_in_part(searches, known) or found
    other = _with_skips(searches, known)
    # Rows that fit as they stand show skips only if those give a curve whose peak is pinned.
    return other if other and ("peak" in other.values or "peak" not in found.values) else found


def fit_curve(searches: Mapping[Convention, Search], known: Known) -> Fit:
    """A bare warmup, drops, a smooth decay or restarts, under the convention that suits it best."""
    rates = next(iter(searches.values())).sample.rates
    if rates.max() <= 0:
        return Fit(False, float(rates.any()), notes=("No logged rate is above 0.",))
    points = {convention: search for convention, search in searches.items() if search.within == "point"}
    if ramp := _simplest((each, warmup_only(search)) for each, search in points.items()):
        return ramp
    drops = [found for each, search in points.items() if (found := stairs(search, each, known))]
    stepped = _simplest((each.fit.convention, each.fit) for each in drops)
    if stepped and (warmup := stepped.values.get("warmup")):
        others = [each.fit.values.get("warmup") for each in drops]
        if not all(agrees("warmup", warmup, other, 0) for other in others):  # it depends on how the steps count
            stepped = replace(stepped, values={key: value for key, value in stepped.values.items() if key != "warmup"})
    if stepped and all(each.is_clear for each in drops):
        return stepped
    curve = smooth(searches, known)
    if curve.fits:
        return shared(curve, stepped) if stepped else curve
    repeating = stepped or _simplest((each, cycles(search.rows, known)) for each, search in points.items())
    repeating = repeating or _simplest((each, climbing(search.rows)) for each, search in points.items())
    return repeating or replace(curve, notes=(_NOTHING_FITS,))


def fit_in_part(searches: Mapping[Convention, Search], known: Known) -> Fit | None:
    """The last resort: what can be said of a run that no one curve describes."""
    uneven = _simplest((each, levels(search, each)) for each, search in searches.items() if search.within == "point")
    return uneven or above_a_limit(searches, known) or after_own_warmup(searches, known)


def _with_skips(searches: Mapping[Convention, Search], known: Known) -> Fit | None:
    """Under the first convention that allows it. Another would only move one skip to before the first row."""
    for convention, search in searches.items():
        if search.sample.rates.max() > 0 and (lags := lags_of(search.rows, search.sample, known)) is not None:
            waited = Search(search.rows._replace(updates=search.rows.updates - lags))
            found = fit_curve({convention: waited}, known)
            if found.fits:
                note = "The scheduler waited during skipped updates, as it does when fp16 overflows."
                return replace(found, extras=found.extras | {"skipped": int(lags[-1])}, notes=(*found.notes, note))
    return None


def _by_epoch(searches: Mapping[Convention, Search], known: Known) -> Fit | None:
    found = []
    for convention, search in searches.items():
        if steps := staircase(search.rows, known.total):
            length = steps.lengths[0]
            in_epochs = Known(*(None if each is None or each % length else each // length for each in known))
            curve = fit_curve({convention: Search(steps.by_epoch)}, in_epochs)
            found.append((convention, in_updates(curve, steps) if curve.fits else None))
    return _simplest(found)


def _simplest(fits: Iterable[tuple[Convention | None, Fit | None]]) -> Fit | None:
    found = [replace(fit, convention=convention) for convention, fit in fits if fit]
    return min(found, key=_complexity, default=None)


def _complexity(found: Fit) -> int:
    """A convention that is off by one still fits, but needs more values, and less round ones."""
    values = found.values | found.extras
    unusual = len(values.keys() & {"update_zero", "decay_start", "decay_end", "warmup_start"})
    return _DIGITS_FOR_A_KEY * unusual + digits_in((*values.values(), *values.get("milestones", ())))
