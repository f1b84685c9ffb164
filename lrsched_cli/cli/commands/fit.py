from typing import Annotated

import typer

from lrsched_cli.api.fit import fit
from lrsched_cli.cli.log_options import (
    LogEvery,
    LoggedOption,
    LogPath,
    LrKey,
    RunName,
    StepBase,
    StepKey,
    StepUnit,
    reading_progress,
)
from lrsched_cli.cli.options import Force, Json, SpecOutput
from lrsched_cli.cli.output import finish, write_spec
from lrsched_cli.render.reports.fit import print_report


def command(
    path: LogPath,
    output: SpecOutput = None,
    total: Annotated[
        str | None, typer.Option("--total", "-T", metavar="N", help="The run's updates, if known.")
    ] = None,
    warmup: Annotated[str | None, typer.Option("--warmup", "-W", metavar="N", help="Its warmup, if known.")] = None,
    run: RunName = None,
    step_key: StepKey = None,
    lr_key: LrKey = None,
    logged: LoggedOption = None,
    step_base: StepBase = None,
    log_every: LogEvery = None,
    step_unit: StepUnit = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Recover the schedule that a log follows, with no config.

    Example: lrsched fit out/trainer_state.json -o recovered.yaml
    """
    with reading_progress(path) as advance:
        result = fit(
            path,
            total=total,
            warmup=warmup,
            run=run,
            step_key=step_key,
            lr_key=lr_key,
            logged=logged,
            step_base=step_base,
            log_every=log_every,
            step_unit=step_unit,
            progress=advance,
        )
    if output:
        heading = "\n".join([f"Fitted to {result.log.name}.", *result.details.notes])
        write_spec(output, result.spec, heading, result.log.paths, force=force)
    finish(result.as_dict, lambda: print_report(result), json=json)
