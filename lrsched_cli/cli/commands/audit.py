from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from lrsched_cli.api.audit import audit
from lrsched_cli.api.plans import default_file
from lrsched_cli.cli.figure_options import Labels, Size, Title, Units, View, look_of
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
from lrsched_cli.cli.options import Explain, Given, Json, Plot, with_schedule_flags
from lrsched_cli.cli.output import announce_figure, finish
from lrsched_cli.evidence.records import Progress
from lrsched_cli.render.reports.audit import print_report
from lrsched_cli.render.terminal import remark, tell

_INTERRUPTED = 130


@with_schedule_flags()
def command(
    given: Given,
    path: LogPath,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="CONFIG", help="The intended schedule. Default: the log's own.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for new rows, until the first fault or the plan's end.")
    ] = False,
    plot: Plot = None,
    run: RunName = None,
    step_key: StepKey = None,
    lr_key: LrKey = None,
    logged: LoggedOption = None,
    step_base: StepBase = None,
    log_every: LogEvery = None,
    step_unit: StepUnit = None,
    view: View = "both",
    units: Units = "examples",
    title: Title = None,
    labels: Labels = None,
    size: Size = None,
    explain: Explain = False,
    json: Json = False,
) -> None:
    """Check a log's rates against the intended schedule, and name the cause if they differ.

    Example: lrsched audit train.log --config config.yaml --plot audit.png
    """
    look = look_of(view, units, title, labels, size, is_drawn=plot is not None)
    with _until_interrupted() if follow else reading_progress(path) as advance:
        result = audit(
            path,
            config,
            run=run,
            step_key=step_key,
            lr_key=lr_key,
            logged=logged,
            step_base=step_base,
            log_every=log_every,
            step_unit=step_unit,
            fallback=default_file(),
            follow=follow,
            progress=advance,
            remark=tell,
            **given.keywords,
        )
    if plot:
        from lrsched_cli.render.figures import plot_audit

        left_out = plot_audit(plot, result.plan_source, result.details, look)
        announce_figure(plot, left_out)
    finish(
        result.as_dict,
        lambda: print_report(result, explain=explain),
        result.plan_source,
        json=json,
        is_fault=not result and not result.is_interrupted,
    )
    if result.is_interrupted:
        raise typer.Exit(_INTERRUPTED)


@contextmanager
def _until_interrupted() -> Iterator[Progress]:
    try:
        yield lambda _: None
    except KeyboardInterrupt:
        remark("Stopped before there was a verdict.")
        raise typer.Exit(_INTERRUPTED) from None
