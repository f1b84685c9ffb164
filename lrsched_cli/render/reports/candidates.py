"""What `show` says of a source with several schedules."""

from typing import Any

from lrsched_cli.analysis.findings import preflight
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.reports import show
from lrsched_cli.render.terminal import Page
from lrsched_cli.sources.picking import Candidate, SeveralSchedules, title_of
from lrsched_cli.sources.source import Source
from lrsched_cli.spelling import option


def print_report(several: SeveralSchedules) -> None:
    """Each schedule on a line, with the names of its findings, or why it cannot be read yet."""
    page = Page()
    page.heading(several.found)
    width = max(len(each.number) for each in several.candidates)
    indent = " " * (width + 4)
    for each in several.candidates:
        page.say(title_of(each), label=f"  {each.number:>{width}}  ")
        if each.outcome is not None:
            page.say(each.summary(), "dim", label=indent)
        if isinstance(each.outcome, Source) and (findings := preflight(each.outcome).findings):
            page.say(f"findings: {', '.join(finding.code for finding in findings)}", "yellow", label=indent)
    page.line()
    page.say(f"Pass {option('pick')} with a number or a name, as in {option('pick', several.candidates[0].number)}.")


def as_data(several: SeveralSchedules) -> dict[str, Any]:
    return {"candidates": [_candidate_data(each) for each in several.candidates]}


def _candidate_data(candidate: Candidate) -> dict[str, Any]:
    outcome = candidate.outcome
    return {
        "pick": candidate.number,
        "name": candidate.name,
        "place": candidate.place or None,
        "schedule": show.as_data(preflight(outcome)) if isinstance(outcome, Source) else None,
        "error": str(outcome) if isinstance(outcome, LrschedError) else None,
    }
