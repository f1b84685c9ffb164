from typing import Annotated

import typer

from lrsched_cli.analysis.findings import preflight
from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Config, Given, Json, with_schedule_flags
from lrsched_cli.render.reports import show as report
from lrsched_cli.render.terminal import print_json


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
    found = preflight(choose(given, config, example=not (json or strict)))
    if json:
        print_json(report.as_data(found))
    else:
        report.print_report(found)
    if strict and found.findings:
        raise typer.Exit(1)
