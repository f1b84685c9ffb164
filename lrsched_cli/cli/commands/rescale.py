from typing import Annotated, Literal

import typer

from lrsched_cli.analysis.rescale.change import TARGETS
from lrsched_cli.api.plans import schedule_of
from lrsched_cli.api.rescale import rescale
from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Config, Force, Given, Json, SpecOutput, targets, with_schedule_flags
from lrsched_cli.cli.output import finish, write_spec
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.reports.rescale import print_report


@with_schedule_flags()
def command(
    given: Given,
    config: Config = None,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A new batch_size, accumulation, workers or total. Repeatable."),
    ] = None,
    at: Annotated[
        str, typer.Option(metavar="LENGTH", help="Change the plan from here on: an update, 80%, '30B tokens'.")
    ] = "0",
    cooldown: Annotated[
        str | None,
        typer.Option(metavar="LENGTH", help="From --at, fall to the floor over this length. --decay gives the shape."),
    ] = None,
    scale_lr: Annotated[
        Literal["linear", "sqrt"] | None,
        typer.Option(case_sensitive=False, help="Scale the rate with the batch: SGD's or Adam's rule of thumb."),
    ] = None,
    output: SpecOutput = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Re-plan a run for another batch or length, keeping the schedule over examples, or branch a cooldown.

    Example: lrsched rescale config.yaml --at 40000 --to workers=32 -o moved.yaml
    """
    changes = targets(to or [], TARGETS)
    # With a cooldown, --decay is its shape, and must not change the run that it branches off.
    flags = dict(given.overrides.flags)
    decay = None if cooldown is None else flags.pop("decay", None)
    source = choose(given._replace(overrides=given.overrides._replace(flags=flags)), config)
    result = rescale(schedule_of(source), at=at, scale_lr=scale_lr, cooldown=cooldown, decay=decay, **changes)
    if output and result.spec is None:
        raise LrschedError(f"{source.title}: no spec can state this curve. Leave -o out, to see the keys to change.")
    if output:
        parts = [f"{key}={value}" for key, value in changes.items()]
        what = ", ".join([*parts, f"a cooldown of {cooldown}"] if cooldown else parts)
        heading = f"{source.name}, rescaled to {what}" + (f" from update {result.at}." if result.at else ".")
        write_spec(output, result.spec, heading, source.paths, force=force)
    finish(result.as_dict, lambda: print_report(result.details), source, json=json)
