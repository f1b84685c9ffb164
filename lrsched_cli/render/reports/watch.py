"""What `watch` says. All of it goes to standard error, since standard output is the job's."""

from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.running.job import LiveJob
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.diagnosis.engine import HEALTHY, Verdict
from lrsched_cli.render.reports.verdict import print_verdict
from lrsched_cli.render.terminal import Page
from lrsched_cli.sources.source import Source


def print_fault(verdict: Verdict, found: Audit | None, plan: Source | None) -> None:
    page = Page(stderr=True)
    page.line()  # the job may have left a progress bar on this line
    heading = f"lrsched: update {count(verdict.first_bad_update or 0)}"
    if found and plan:
        observed, update = found.reading.observed, verdict.first_bad_update or 0
        applied = float(observed.rates[observed.updates.searchsorted(update)])
        heading += f" applied {rate(applied, 7)}, where {plan.title} has {rate(plan.schedule.lr(update), 7)}"
    page.heading(heading)
    print_verdict(page, verdict, found.groups if found else (), "")


def print_health(job: LiveJob, plan: Source, ranks: int) -> None:
    page, checked = Page(stderr=True), [optimizer for optimizer in job.optimizers if optimizer.check]
    first, last = min(each.first_position for each in checked), max(each.position for each in checked) - 1
    where = f", on all {ranks} ranks" if ranks > 1 else ""
    page.heading(f"lrsched: the job against {plan.title}")
    span = f"updates {count(first)} to {count(last)} of {count(plan.schedule.total)}"
    print_verdict(page, HEALTHY, (), f"every rate follows the plan, {span}{where}.")


def print_notes(job: LiveJob) -> None:
    Page(stderr=True).notes(list(dict.fromkeys(job.notes())))
