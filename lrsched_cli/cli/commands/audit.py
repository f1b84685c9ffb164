from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from lrsched_cli.analysis.audit import audit
from lrsched_cli.cli.carried import choose_for_evidence
from lrsched_cli.cli.log_options import LogEvery, LoggedOption, LogPath, LrKey, StepKey, read_with_progress
from lrsched_cli.cli.options import Given, Json, Plot, with_schedule_flags
from lrsched_cli.evidence.records import LogOptions
from lrsched_cli.render.reports import audit as report
from lrsched_cli.render.terminal import print_json, remark


@with_schedule_flags()
def command(
    given: Given,
    path: LogPath,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="CONFIG", help="The intended schedule. Default: the log's own.")
    ] = None,
    plot: Plot = None,
    step_key: StepKey = None,
    lr_key: LrKey = None,
    logged: LoggedOption = None,
    log_every: LogEvery = None,
    json: Json = False,
) -> None:
    """Check a log's rates against the intended schedule, and name the cause if they differ.

    Example: lrsched audit out/trainer_state.json --config config.yaml --plot audit.png
    """
    log = read_with_progress(path, LogOptions(step_key, lr_key, log_every))
    source, notes = choose_for_evidence(given, config, log.name, log.config, log.total)
    found = audit(source.schedule, log, logged)
    found = replace(found, notes=(*found.notes, *notes))
    if plot:
        from lrsched_cli.render.figures import plot_audit

        plot_audit(plot, source, found)
        remark(f"Wrote {plot}")
    if json:
        print_json(report.as_data(source, found))
    else:
        report.print_report(source, found)
    if not found.verdict.ok:
        raise typer.Exit(1)
