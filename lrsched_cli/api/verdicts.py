"""The part of a result that `audit` and `check_resume` share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # a plain step has no verdict, and need not load the engine
    from lrsched_cli.analysis.groups import GroupVerdict
    from lrsched_cli.diagnosis.engine import Verdict


def verdict_data(verdict: Verdict | None, groups: Sequence[GroupVerdict]) -> dict[str, Any]:
    if verdict is None:
        nothing = dict.fromkeys(("ok", "cause", "message", "fix"))
        return nothing | {"facts": {}, "also_fits": [], "fixes": {}, "groups": []}
    return {
        "ok": verdict.ok,
        "cause": verdict.cause.code,
        "facts": verdict.cause.facts(),
        "also_fits": [cause.code for cause in verdict.rivals],
        "message": verdict.cause.message(),
        "fix": verdict.cause.fix() or None,
        "fixes": {cause.code: cause.fix() for cause in (verdict.cause, *verdict.rivals) if cause.fix()},
        "groups": [_group_data(group) for group in groups],
    }


def attempts_data(verdict: Verdict | None) -> list[dict[str, Any]]:
    return [attempt._asdict() for attempt in verdict.attempts] if verdict else []


def _group_data(group: GroupVerdict) -> dict[str, Any]:
    verdict = group.verdict
    judged = {"ok": verdict.ok, "cause": verdict.cause.code} if verdict else {"ok": None, "cause": None}
    return {"name": group.name, **judged, "ratio": group.ratio}
