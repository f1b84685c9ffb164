"""Judge a log's other optimizers and parameter groups, once one of them has been read as the lead."""

from dataclasses import replace

import numpy as np

from lrsched_cli.analysis.audit.reader import Reader, assumptions
from lrsched_cli.analysis.audit.result import Reading
from lrsched_cli.analysis.audit.undecided import only_if_rounded, past_the_warmup
from lrsched_cli.analysis.groups import fixed_ratio
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.cause import Unexplained
from lrsched_cli.diagnosis.causes.stepping import NeverStepped
from lrsched_cli.diagnosis.engine import Verdict, diagnose
from lrsched_cli.diagnosis.observations import Observations
from lrsched_cli.diagnosis.ranking import Rank
from lrsched_cli.diagnosis.variants import scaled
from lrsched_cli.errors import NoVerdict
from lrsched_cli.evidence.tables.precision import rounded_to
from lrsched_cli.spelling import option

_MOST_DIAGNOSES = 8  # of groups that each go wrong in a way of their own
_EARLY_ROWS = 3


def all_groups(reader: Reader, lead: Reading) -> list[tuple[Reading, float | None]]:
    """Every group with its ratio to the plan, the lead first. The others are read as the lead is."""
    judged: list[tuple[Reading, float | None]] = [(lead, 1.0 if lead.verdict.ok else None)]
    diagnoses = 0
    for series in lead.log.groups:
        if series is lead.series:
            continue
        other = reader.reading(lead.log, series, lead.convention)
        if lead.log.has_own_warmups:
            if not (later := past_the_warmup(reader, other)):
                continue
            other = reader.reading(lead.log, later, lead.convention)
        if lead.verdict.ok:
            ratio = fixed_ratio(reader.schedule, other.observed)
            moves_with_lead = ratio is not None or _is_copy(other, lead)
        else:
            ratio, moves_with_lead = None, _is_proportional(other, lead)
        if moves_with_lead:
            verdict = lead.verdict
        else:
            if lead.verdict.ok:
                _refuse_if_rounded(reader, other)
            diagnoses += 1
            verdict = _own_fault(reader.schedule, other, lead, may_search=diagnoses <= _MOST_DIAGNOSES)
        judged.append((replace(other, verdict=verdict), ratio))
    return judged


def _refuse_if_rounded(reader: Reader, other: Reading) -> None:
    for rounding in other.series.short_roundings:
        coarse = reader.reading(other.log, rounded_to(other.series, rounding), other.convention)
        if fixed_ratio(reader.schedule, coarse.observed):
            raise NoVerdict(f"{other.log.name}: {only_if_rounded(other.series, rounding)}")


def _own_fault(schedule: Schedule, other: Reading, lead: Reading, *, may_search: bool) -> Verdict:
    """The fault of a group that is not at a fixed ratio to the lead."""
    observed = other.observed
    first = int(observed.updates[0])
    if observed.rates.max() <= 0:
        return Verdict(NeverStepped(), first_bad_update=first, rank=Rank.NEVER_STEPPED)
    if not may_search:
        return Verdict(Unexplained(), first_bad_update=first, rank=Rank.UNEXPLAINED)
    verdicts = [diagnose(scaled(schedule, peak), observed) for peak in _likely_peaks(schedule, observed)]
    verdict = min(verdicts, key=assumptions)
    is_apart = verdict.rank == Rank.UNEXPLAINED and other.series.optimizer != lead.series.optimizer
    if lead.verdict.ok and is_apart:
        raise NoVerdict(
            f"{lead.log.name}: {lead.series.name} follows the plan, but {other.series.name} follows another curve, "
            f"which may be a plan of its own. Audit one at a time, as with {option('lr_key', lead.series.name)}."
        )
    return verdict


def _likely_peaks(schedule: Schedule, observed: Observations) -> list[float]:
    """A group's own peak is not stated. Its first rows give it if a fault shows only later, and so may its highest."""
    early = observed.first(_EARLY_ROWS)
    one_off = [replace(observed, updates=np.maximum(observed.updates + offset, 0)) for offset in (1, -1)]
    ratios = [fixed_ratio(schedule, rows) for rows in (early, *one_off)]
    peaks = [schedule.peak, *(schedule.peak * ratio for ratio in ratios if ratio), float(observed.rates.max())]
    return list(dict.fromkeys(peaks))


def _is_copy(other: Reading, lead: Reading) -> bool:
    ours, theirs = lead.series, other.series
    return np.array_equal(ours.steps, theirs.steps) and np.array_equal(ours.rates, theirs.rates)


def _is_proportional(other: Reading, lead: Reading) -> bool:
    ours, theirs = lead.observed, other.observed
    shared = slice(-len(theirs.updates), None)  # the other may lack its warmup
    rates = ours.rates[shared]
    if not np.array_equal(ours.updates[shared], theirs.updates) or not rates.any():
        return _is_copy(other, lead)
    ratio = np.abs(theirs.rates).max() / np.abs(rates).max()
    margin = 2 * (theirs.tolerance.max() + ratio * ours.tolerance.max())
    return bool(ratio and (np.abs(theirs.rates - ratio * rates) <= margin).all())
