"""The report of `fit`."""

from typing import Any

from lrsched_cli.analysis.fit.result import Fit
from lrsched_cli.evidence.records import Log
from lrsched_cli.render.numbers import count, rate
from lrsched_cli.render.terminal import Page

_ALWAYS = ("decay", "peak", "floor", "warmup", "total")


def print_report(log: Log, found: Fit) -> None:
    page = Page()
    page.heading(f"{log.name} ({log.kind})")
    rows = [["rates", f"{count(found.rows)} by {log.step_key}; {found.convention}"]]
    if found.fits:
        rows += [[key, _shown(value)] for key, value in (dict.fromkeys(_ALWAYS) | found.values | found.extras).items()]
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
    return value if isinstance(value, str) else count(value) if value >= 1 else rate(value)


def as_data(log: Log, found: Fit) -> dict[str, Any]:
    names = {"warmup": "warmup_updates", "total": "total_updates"}
    values = dict.fromkeys((*_ALWAYS, "warmup_shape")) | found.values | found.extras
    return {names.get(key, key): value for key, value in values.items()} | {
        "residual": found.residual,
        "fits": found.fits,
        "rows": found.rows,
        "convention": str(found.convention),
        "notes": [*log.notes, *found.notes],
    }
