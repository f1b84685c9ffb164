"""The report of `audit`."""

from lrsched_cli.api.audit import AuditResult
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.diagnosis.causes.batch_drift import BatchDrift
from lrsched_cli.render.reports.verdict import print_attempts, print_verdict
from lrsched_cli.render.terminal import Page


def print_report(result: AuditResult, *, explain: bool = False) -> None:
    page, found, schedule = Page(), result.details, result.plan_source.schedule
    reading, updates = found.reading, found.reading.observed.updates
    span = f"{result.plan_source.tick}s {count(updates[0])} to {count(updates[-1])} of {count(schedule.total)}"
    page.heading(f"{reading.log.name} ({reading.log.kind}) against {result.plan_source.title}")
    if explain or not result:
        rates = f"{count(result.rows)} from {reading.series.name} by {reading.log.step_key}, {span}"
        page.facts([["rates", rates], ["convention", str(reading.convention)], *_first_bad_row(result)])
        page.line()
    if result and not found.verdict.ok:
        page.say(f"all {count(result.rows)} rates follow the plan but for skips, {span}.", "bold green", label="OK: ")
        page.notes([f"{result.cause}. {result.message} {result.fix}"])
    else:
        print_verdict(page, found.verdict, found.groups, f"all {count(result.rows)} rates follow the plan, {span}.")
    for finding in result.plan_findings:
        page.say(finding.message, "bold yellow", label=f"{finding.code}: ")
    page.notes(found.notes)
    if result.plan_source.in_epochs and not result:
        page.notes(["The plan is read with one rate for each epoch, so its updates here count epochs, from 0."])
    if explain and found.verdict.ok:
        _print_what_is_open(page, result)
    elif explain:
        print_attempts(page, found.verdict)


def _first_bad_row(result: AuditResult) -> list[list[str]]:
    verdict, observed = result.details.verdict, result.details.reading.observed
    update = verdict.first_bad_update
    if update is None:
        return []
    row = min(int(observed.updates.searchsorted(update)), len(observed.rates) - 1)
    logged, intended = float(observed.rates[row]), result.plan_source.schedule.lr(update)
    has_rates = observed.updates[row] == update and not isinstance(verdict.cause, BatchDrift) and logged != intended
    detail = f": logged {rate(logged, 7)}, intended {rate(intended, 7)}" if has_rates else ""
    return [[f"first bad {result.plan_source.tick}", count(update) + detail]]


def _print_what_is_open(page: Page, result: AuditResult) -> None:
    found = result.details
    gaps = []
    if rate_faults := [cause for cause in found.not_checked if cause != BatchDrift.code]:
        gaps.append(f"{', '.join(rate_faults)}; the log is too short or coarse for that.")
    if BatchDrift.code in found.not_checked:
        gaps.append(f"{BatchDrift.code}; the log has too few counts of examples, tokens or epochs.")
    for other in found.other_conventions:
        direction = "early" if other.offset < found.reading.convention.offset else "late"
        gaps.append(f"if {other}, these numbers are a run one update {direction}.")
    for gap in gaps:
        page.say(gap, "yellow", label="Not checked: ")
