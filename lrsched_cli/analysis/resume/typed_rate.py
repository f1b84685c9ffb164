"""Whether a rate that the user gives is the one that a resume should apply next."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.resume.result import Resume
from lrsched_cli.core.numbers import rate as shown
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.diagnosis.causes.stepping import OffByOne
from lrsched_cli.diagnosis.engine import diagnose, gross_faults_that_fit, not_ruled_out
from lrsched_cli.diagnosis.observations import Observations, slack
from lrsched_cli.diagnosis.search import Solving
from lrsched_cli.errors import NoVerdict
from lrsched_cli.evidence.tables.precision import FEWEST_DECIMALS, FEWEST_DIGITS, digits_of, half_step, is_padded
from lrsched_cli.formats.values import checked, non_negative
from lrsched_cli.spelling import option_name

_FLOAT32_DIGITS, _FLOAT64_DIGITS = 7, 15
_USUAL_DIGITS = 4  # of a format that drops trailing zeros, such as %.4g
_FLOAT32_ROUNDING, _FLOAT64_NOISE = 2.0**-24, 1e-13  # of a rate


class _Typed(NamedTuple):
    """A rate as it was copied from somewhere."""

    text: str
    rate: float
    digits: int
    precision: float  # the most that rounding may have moved it
    may_be_exact: bool  # it may also be a round number, shown without its trailing zeros


def _typed(given: str | float) -> _Typed:
    rate = checked(non_negative, given, option_name("lr"))
    text = given.strip().lower().replace(",", ".").replace("_", "") if isinstance(given, str) else repr(rate)
    if not text[-1].isdigit():  # a suffix, as in 1k
        text = repr(rate)
    digits, decimals = digits_of(text)
    precision = 0.5 * 10.0**-decimals
    if is_padded(text):
        precision = 0.0 if "e" in text and not rate else precision
    elif not rate:
        precision = 0.0
    elif "e" in text and decimals <= FEWEST_DECIMALS:  # such as 3e-4, as people type a round number
        precision = float(half_step(np.array(rate), max(digits, FEWEST_DIGITS)))
    else:
        precision = min(precision, max(0.5 * 10.0**-FEWEST_DECIMALS, float(half_step(np.array(rate), FEWEST_DIGITS))))
    # A rate copied from TensorBoard has been through float32, however many digits it shows.
    is_float32 = abs(float(np.float32(rate)) - rate) <= half_step(np.array(rate), min(digits, _FLOAT64_DIGITS))
    noise = rate * (_FLOAT32_ROUNDING if is_float32 and digits > _FLOAT32_DIGITS else _FLOAT64_NOISE)
    return _Typed(text, rate, digits, precision * (1 + 1e-9) + noise, not is_padded(text))


def check_rate(schedule: Schedule, updates_done: int, given: str | float) -> Resume:
    """A verdict on a rate, at the precision that it was written in."""
    resume = Resume(updates_done, schedule.lr(updates_done))
    typed = _typed(given)
    observed = Observations.lone(schedule, updates_done, typed.rate, typed.precision)
    # One rate would fit any cause that has a free number.
    verdict = diagnose(schedule, observed, Solving.NOTHING)
    if not verdict.ok:
        return replace(resume, found_lr=typed.rate, verdict=verdict)
    if faults := gross_faults_that_fit(schedule, observed) or _exactly_a_fault(schedule, updates_done, typed):
        raise NoVerdict(
            f"{option_name('lr')} is {typed.text}: that may be a rounded lr({updates_done}) = "
            f"{shown(resume.expected_lr, 7)}, but it fits {' and '.join(faults)} as well. Give more digits."
        )
    may_be_one_off = OffByOne.code in not_ruled_out(schedule, observed)
    notes = _off_by_one_note(schedule, updates_done, typed) if may_be_one_off else ()
    return replace(resume, found_lr=typed.rate, verdict=verdict, notes=notes)


def _exactly_a_fault(schedule: Schedule, updates_done: int, typed: _Typed) -> list[str]:
    """The fault whose rate this is if it is not rounded, or hardly."""
    if not typed.may_be_exact:
        return []
    hardly = float(half_step(np.array(typed.rate), max(typed.digits, _USUAL_DIGITS)))
    for precision in (typed.rate * _FLOAT64_NOISE, hardly):
        verdict = diagnose(schedule, Observations.lone(schedule, updates_done, typed.rate, precision), Solving.NOTHING)
        if verdict.ok:
            break
        if verdict.rank.is_suggested:
            return [verdict.cause.code]
    return []


def _off_by_one_note(schedule: Schedule, updates_done: int, typed: _Typed) -> tuple[str, ...]:
    neighbours = [update for update in (updates_done - 1, updates_done + 1) if update >= 0]
    gap = float(np.abs(schedule.lr(neighbours) - schedule.lr(updates_done)).min())
    if gap <= 2 * slack(schedule.peak):
        return ("The curve is too flat here for a rate to rule out an off-by-one.",)
    if not typed.rate or gap > 2 * typed.precision:
        return ()
    needed = max(typed.digits + 1, math.floor(math.log10(typed.rate)) - math.floor(math.log10(gap) + 1e-6) + 1)
    return (f"{typed.text} has too few digits to rule out an off-by-one. Give at least {needed}.",)
