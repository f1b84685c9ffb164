from pathlib import Path
from typing import Annotated

import typer

from lrsched_cli.api.check_resume import check_resume
from lrsched_cli.api.plans import PlanLike, default_file, schedule_of
from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Config, Explain, Given, Json, with_schedule_flags
from lrsched_cli.cli.output import finish
from lrsched_cli.render.reports.resume import print_report


@with_schedule_flags()
def command(
    given: Given,
    config: Config = None,
    step: Annotated[str | None, typer.Option(metavar="N", help="Updates done; the next rate is lr(N).")] = None,
    lr: Annotated[str | None, typer.Option("--lr", metavar="RATE", help="The rate that the resumed run shows.")] = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A checkpoint or output folder, or a .ckpt, .pt or .json state."),
    ] = None,
    optimizer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Check only this one of the checkpoint's optimizers.")
    ] = None,
    rate_from_step: Annotated[
        bool, typer.Option("--rate-from-step", help="The loop computes the rate from the step, and has no scheduler.")
    ] = False,
    explain: Explain = False,
    json: Json = False,
) -> None:
    """Work out the rate that a resume must continue with, and check a rate or a checkpoint against it.

    Example: lrsched check-resume config.yaml --step 1234 --lr 1.851e-4

    Example: lrsched check-resume --checkpoint out/checkpoint-500
    """
    if checkpoint or step is None:
        plan: PlanLike = config
        keywords = given.keywords
    else:
        plan, keywords = schedule_of(choose(given, config, example=lr is None and not json)), {}
    result = check_resume(
        plan,
        step=step,
        lr=lr,
        checkpoint=checkpoint,
        optimizer=optimizer,
        rate_from_step=rate_from_step,
        fallback=default_file(),
        **keywords,
    )
    finish(
        result.as_dict,
        lambda: print_report(result, explain=explain),
        result.plan_source,
        json=json,
        is_fault=not result,
    )
