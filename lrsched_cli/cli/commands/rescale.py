from typing import Annotated, Literal

import typer

from lrsched_cli.analysis.rescale.change import TARGETS, change_plan
from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Config, Force, Given, Json, SpecOutput, targets, with_schedule_flags
from lrsched_cli.cli.spec_output import write_spec
from lrsched_cli.cli.steps import update_number
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.reports import rescale as report
from lrsched_cli.render.terminal import print_json


@with_schedule_flags()
def command(
    given: Given,
    config: Config = None,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A new batch_size, accumulation, workers or total. Repeatable."),
    ] = None,
    at: Annotated[str, typer.Option(metavar="N", help="Change the plan from this update on.")] = "0",
    scale_lr: Annotated[
        Literal["linear", "sqrt"] | None,
        typer.Option(case_sensitive=False, help="Scale the rate with the batch: SGD's or Adam's rule of thumb."),
    ] = None,
    output: SpecOutput = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Re-plan a run for another batch or length, keeping the schedule over examples.

    Example: lrsched rescale config.yaml --at 40000 --to workers=32 -o moved.yaml
    """
    changes = targets(to or [], TARGETS)
    if not changes:
        raise LrschedError("say what changes. Pass --to with batch_size=, accumulation=, workers= or total=.")
    source = choose(given, config)
    change = change_plan(source, changes, update_number(at, "--at"), scale_lr)
    if output:
        what = ", ".join(f"{key}={value}" for key, value in changes.items())
        heading = f"{source.name}, rescaled to {what}" + (f" from update {change.at}." if change.at else ".")
        write_spec(output, dict(change.spec), heading, source.paths, force=force)
    if json:
        print_json(report.as_data(change))
    else:
        report.print_report(change)
