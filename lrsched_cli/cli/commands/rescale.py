from typing import Annotated, Literal

import typer

from lrsched_cli.analysis.rescale.change import TARGETS
from lrsched_cli.api.plans import schedule_of
from lrsched_cli.api.rescale import rescale
from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Config, Force, Given, Json, SpecOutput, targets, with_schedule_flags
from lrsched_cli.cli.output import finish, write_spec
from lrsched_cli.render.reports.rescale import print_report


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
    source = choose(given, config)
    result = rescale(schedule_of(source), at=at, scale_lr=scale_lr, **changes)
    if output:
        what = ", ".join(f"{key}={value}" for key, value in changes.items())
        heading = f"{source.name}, rescaled to {what}" + (f" from update {result.at}." if result.at else ".")
        write_spec(output, result.spec, heading, source.paths, force=force)
    finish(result.as_dict, lambda: print_report(result.details), source, json=json)
