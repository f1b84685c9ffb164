"""What a resume should apply next, and whether a typed rate agrees."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lrsched_cli.analysis.case import Evidence, slack
from lrsched_cli.analysis.diagnosis import Verdict, diagnose, not_ruled_out
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.evidence.precision import digits_of, half_step
from lrsched_cli.evidence.records import Checkpoint
from lrsched_cli.formats.values import checked, non_negative


@dataclass(frozen=True)
class Resume:
    updates_done: int
    expected_lr: float
    found_lr: float | None = None
    verdict: Verdict | None = None  # None without evidence
    notes: tuple[str, ...] = ()
    checkpoint: Checkpoint | None = None
    counted_by: str = "--step"


def lone_rate(schedule: Schedule, update: int, rate: float, precision: float) -> Evidence:
    tolerance = precision + slack(schedule.peak, float32=schedule.float32)
    return Evidence(np.array([update]), np.array([rate]), np.array([tolerance]))


def check_step(schedule: Schedule, updates_done: int, typed: str | None = None) -> Resume:
    """The next rate, and with a typed rate a verdict at the precision that it was typed in."""
    resume = Resume(updates_done, schedule.lr(updates_done))
    if typed is None:
        return resume
    rate = checked(non_negative, typed, "--lr")
    mantissa = "".join(c for c in typed.lower().partition("e")[0] if c in "0123456789")
    digits = max(3, digits_of(mantissa)[0])
    # A rate copied from TensorBoard has been through float32, however many digits it shows.
    is_float32 = digits > 7 and abs(float(np.float32(rate)) - rate) <= half_step(np.array(rate), min(digits, 15))
    precision = float(half_step(np.array(rate), digits)) * (1 + 1e-9) + rate * (2.0**-24 if is_float32 else 1e-13)
    evidence = lone_rate(schedule, updates_done, rate, precision)
    verdict, notes = diagnose(schedule, evidence, ["fixed"]), []
    if verdict.ok and "off_by_one" in not_ruled_out(schedule, evidence):
        neighbours = schedule.lr([max(0, updates_done - 1), updates_done + 1])
        gap = float(np.abs(neighbours - resume.expected_lr)[slice(int(updates_done == 0), None)].min())
        if gap > 2 * slack(schedule.peak) and rate:
            needed = max(digits + 1, math.floor(math.log10(rate)) - math.floor(math.log10(gap) + 1e-6) + 1)
            notes.append(f"{typed} has too few digits to rule out an off-by-one. Give at least {needed}.")
        elif updates_done or gap <= 2 * slack(schedule.peak):
            notes.append("The curve is too flat here for a rate to rule out an off-by-one.")
    return replace(resume, found_lr=rate, verdict=verdict, notes=tuple(notes))
