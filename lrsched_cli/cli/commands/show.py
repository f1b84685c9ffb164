from typing import Annotated

import typer

from lrsched_cli.analysis.findings import preflight
from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Config, Given, Json, with_schedule_flags
from lrsched_cli.cli.output import finish
from lrsched_cli.render.reports import candidates
from lrsched_cli.render.reports import show as report
from lrsched_cli.sources.picking import SeveralSchedules


@with_schedule_flags()
def command(
    given: Given,
    config: Config = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a finding.")] = False,
    json: Json = False,
) -> None:
    """Show each resolved value with its origin, and warn of what will go wrong.

    Example: lrsched show trainer.yaml --workers 8
    """
    try:
        found = preflight(choose(given, config, example=not (json or strict), accept_epochs=True))
    except SeveralSchedules as error:
        if error.is_bad_pick or strict:  # a list is no verdict
            raise
        several = error
        finish(lambda: candidates.as_data(several), lambda: candidates.print_report(several), json=json)
        return
    is_fault = strict and bool(found.findings)
    finish(
        lambda: report.as_data(found), lambda: report.print_report(found), found.source, json=json, is_fault=is_fault
    )
