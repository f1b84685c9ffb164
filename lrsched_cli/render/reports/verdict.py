"""The part of a report that `check-resume` and `audit` share."""

from typing import Any

from lrsched_cli.analysis.causes import in_words
from lrsched_cli.analysis.diagnosis import Verdict
from lrsched_cli.render.terminal import Page


def print_verdict(page: Page, verdict: Verdict, healthy: str) -> None:
    page.line()
    if verdict.ok:
        page.say(healthy, "bold green", label="OK: ")
        return
    happened, fix = in_words(verdict)
    page.say(f"{verdict.cause}. {happened}", "bold red", label="FAULT: ")
    if verdict.also_fits:
        page.say(f"{', '.join(verdict.also_fits)} would give the same numbers.", "bold", label="Also: ")
    page.say(fix, "bold", label="Fix: ")


def verdict_data(verdict: Verdict | None) -> dict[str, Any]:
    if verdict is None:
        return {"ok": None, "cause": None}
    happened, fix = in_words(verdict)
    data = {"ok": verdict.ok, "cause": verdict.cause, "facts": dict(verdict.facts), "also_fits": verdict.also_fits}
    return data | {"message": happened, "fix": fix or None}
