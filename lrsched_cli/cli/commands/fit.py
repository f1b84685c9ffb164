from typing import Annotated

import typer

from lrsched_cli.analysis.fit.log import fit, spec_of
from lrsched_cli.cli.log_options import LogEvery, LoggedOption, LogPath, LrKey, StepKey, read_with_progress
from lrsched_cli.cli.options import Force, Json, SpecOutput
from lrsched_cli.cli.spec_output import write_spec
from lrsched_cli.cli.steps import update_number
from lrsched_cli.evidence.records import LogOptions
from lrsched_cli.render.reports import fit as report
from lrsched_cli.render.terminal import print_json


def command(
    path: LogPath,
    output: SpecOutput = None,
    total: Annotated[
        str | None, typer.Option("--total", "-T", metavar="N", help="The run's updates, if known.")
    ] = None,
    warmup: Annotated[str | None, typer.Option("--warmup", "-W", metavar="N", help="Its warmup, if known.")] = None,
    step_key: StepKey = None,
    lr_key: LrKey = None,
    logged: LoggedOption = None,
    log_every: LogEvery = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Recover the schedule that a log follows, with no config.

    Example: lrsched fit out/trainer_state.json -o recovered.yaml
    """
    known = [
        text if text is None else update_number(text, flag) for text, flag in ((total, "--total"), (warmup, "--warmup"))
    ]
    log = read_with_progress(path, LogOptions(step_key, lr_key, log_every))
    found = fit(log, logged, *known)
    if output:
        write_spec(
            output,
            spec_of(found, log.name),
            "\n".join([f"Fitted to {log.name}.", *found.notes]),
            log.paths,
            force=force,
        )
    if json:
        print_json(report.as_data(log, found))
    else:
        report.print_report(log, found)
