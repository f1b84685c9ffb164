"""The report of `audit`."""

from typing import Any

from lrsched_cli.analysis.audit import Audit
from lrsched_cli.render.numbers import count, rate
from lrsched_cli.render.reports.verdict import print_verdict, verdict_data
from lrsched_cli.render.terminal import Page
from lrsched_cli.sources.source import Source


def print_report(source: Source, found: Audit) -> None:
    page, schedule, evidence, verdict = Page(), source.schedule, found.evidence, found.verdict
    page.heading(f"{found.log.name} ({found.log.kind}) against {source.title}")
    span = f"updates {count(evidence.updates[0])} to {count(evidence.updates[-1])} of {count(schedule.total)}"
    rows = [
        ["rates", f"{count(len(evidence.updates))} from {found.series.name} by {found.log.step_key}, {span}"],
        ["convention", str(found.convention)],
    ]
    if (update := verdict.first_bad_update) is not None:
        logged = float(evidence.rates[min(int(evidence.updates.searchsorted(update)), len(evidence.rates) - 1)])
        detail = f": logged {rate(logged, 7)}, intended {rate(schedule.lr(update), 7)}"
        rows.append(["first bad update", count(update) + detail * (verdict.cause != "batch_drift")])
    page.facts(rows)
    print_verdict(page, verdict, "every logged rate is the intended one, within the log's precision.")
    rate_faults = [cause for cause in found.not_checked if cause != "batch_drift"]
    if rate_faults:
        page.say(f"{', '.join(rate_faults)}; the log is too short or coarse for that.", "yellow", label="Not checked: ")
    if "batch_drift" in found.not_checked:
        page.say(
            "batch_drift; the log has too few counts of examples, tokens or epochs.", "yellow", label="Not checked: "
        )
    page.notes(found.notes)


def as_data(source: Source, found: Audit) -> dict[str, Any]:
    return verdict_data(found.verdict) | {
        "first_bad_update": found.verdict.first_bad_update,
        "rows": len(found.evidence.updates),
        "convention": str(found.convention),
        "not_checked": found.not_checked,
        "source": source.name,
        "notes": found.notes,
    }
