"""What `audit` and `fit` share: the options for reading a log, and the reading."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from lrsched_cli.evidence.logs import log_files, read_log
from lrsched_cli.evidence.records import Log, LogOptions
from lrsched_cli.render.terminal import progress

_PANEL = "Log"
LogPath = Annotated[
    Path,
    typer.Argument(metavar="LOG", help="trainer_state.json, TensorBoard files, CSV, TSV, JSON Lines or a console log."),
]
StepKey = Annotated[str | None, typer.Option(metavar="NAME", help="The step's column.", rich_help_panel=_PANEL)]
LrKey = Annotated[str | None, typer.Option(metavar="NAME", help="The rate's column or tag.", rich_help_panel=_PANEL)]
LoggedOption = Annotated[
    Literal["applied", "next"] | None,
    typer.Option(
        case_sensitive=False,
        help="Whether a hand-written loop logs the rate it applied (the default) or the next one.",
        rich_help_panel=_PANEL,
    ),
]
LogEvery = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="logging_steps, for a Trainer console log without bars.", rich_help_panel=_PANEL
    ),
]


def read_with_progress(path: Path, options: LogOptions) -> Log:
    size = sum(file.stat().st_size for file in log_files(path) if file.is_file())
    with progress("Reading", size, is_long=size > 20 * 10**6) as advance:
        return read_log(path, options, advance)
