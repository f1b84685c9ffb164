"""The part of a report that `check-resume` and `audit` share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lrsched_cli.core.numbers import rate
from lrsched_cli.render.terminal import Page

if TYPE_CHECKING:  # a plain `check-resume --step` has no verdict, and need not load the engine
    from lrsched_cli.analysis.groups import GroupVerdict
    from lrsched_cli.diagnosis.engine import Verdict

_MOST_GROUPS = 8


def print_verdict(page: Page, verdict: Verdict, groups: Sequence[GroupVerdict], healthy: str) -> None:
    if verdict.ok:
        page.say(healthy, "bold green", label="OK: ")
    else:
        page.say(f"{verdict.cause.code}. {verdict.cause.message()}", "bold red", label="FAULT: ")
        page.say(verdict.cause.fix(), "bold", label="Fix: ")
    for rival in verdict.rivals:
        page.say(f"{rival.code} would give the same numbers. If so: {rival.fix()}", "bold", label="Also: ")
    states = [(group.name, _state(group)) for group in groups]
    if len({state for _, state in states}) > 1:
        is_faulty = [bool(group.verdict and not group.verdict.ok) for group in groups]
        faulty_first = [states[place] for place in sorted(range(len(groups)), key=lambda place: not is_faulty[place])]
        listing = "; ".join(f"{name} {state}" for name, state in faulty_first[:_MOST_GROUPS])
        more = f"; and {len(groups) - _MOST_GROUPS} more" if len(groups) > _MOST_GROUPS else ""
        page.say(f"{listing}{more}.", "bold", label="Groups: ")


def _state(group: GroupVerdict) -> str:
    if group.verdict is None:
        return "was not checked"
    if not group.verdict.ok:
        return f"is at fault ({group.verdict.cause.code})"
    return "follows the plan" if group.ratio in (1, None) else f"is at {rate(group.ratio, 4)} times the plan"


def print_attempts(page: Page, verdict: Verdict) -> None:
    """For `--explain`: each hypothesis, and why it won or lost."""
    page.line()
    if not verdict.attempts:
        page.say("No cause had to be tried: the evidence speaks for itself.")
        return
    page.heading("Tried")
    rows = []
    for attempt in verdict.attempts:
        facts = ", ".join(
            f"{key} {_shown(value)}" for key, value in attempt.facts.items() if isinstance(value, int | float)
        )
        rows.append([attempt.cause, f"{facts}: {attempt.why}" if facts else attempt.why])
    page.facts(rows)


def _shown(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else rate(value, 6)
