"""The report of `fit`."""

from typing import Any

from lrsched_cli.api.fit import FitResult
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.render.terminal import Page


def print_report(result: FitResult, page: Page | None = None) -> None:
    page, log, found = page or Page(), result.log, result.details
    page.heading(f"{log.name} ({log.kind})")
    rows = [["rates", f"{count(found.rows)} by {log.step_key}; {found.convention}"]]
    if found.fits:
        rows += [[key, _shown(value)] for key, value in result.stated.items()]
    nearest = "" if found.fits else ", for the nearest curve"
    page.facts([*rows, ["residual", f"{rate(found.residual, 2)} of the highest rate, at worst{nearest}"]])
    if not found.fits:
        page.say("Nothing fits.", "bold red")
    page.notes([*log.notes, *found.notes])


def _shown(value: Any) -> str:
    if value is None:
        return "not determined"
    if isinstance(value, list):
        return "[" + ", ".join(map(_shown, value[:12])) + (", ...]" if len(value) > 12 else "]")
    if isinstance(value, str):
        return value
    return count(value) if value >= 1 else rate(value)
