"""What `audit` and `fit` share: the options for reading a log."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.logs import log_files
from lrsched_cli.evidence.records import Progress
from lrsched_cli.render.terminal import progress

_PANEL = "Log"
_LONG_READ = 20 * 10**6  # bytes
LogPath = Annotated[
    Path,
    typer.Argument(
        metavar="LOG",
        help="trainer_state.json, W&B, MLflow or TensorBoard files, CSV, JSON Lines or a console log; - for a pipe.",
    ),
]
RunName = Annotated[
    str | None,
    typer.Option(
        "--run", metavar="NAME", help="One of a tracker's runs: its name, id, or latest.", rich_help_panel=_PANEL
    ),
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
StepBase = Annotated[
    int | None,
    typer.Option(
        min=0, max=1, metavar="0|1", help="The step that the loop gives its first update.", rich_help_panel=_PANEL
    ),
]
StepUnit = Annotated[
    Literal["updates", "epochs"] | None,
    typer.Option(case_sensitive=False, help="What the step counts, if its name does not say.", rich_help_panel=_PANEL),
]
LogEvery = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="logging_steps, for a Trainer console log without bars.", rich_help_panel=_PANEL
    ),
]


def reading_progress(path: Path) -> AbstractContextManager[Progress]:
    size = 0  # which of a tracker's files will be read is not known yet, and the reader reports any error
    with suppress(LrschedError, OSError):
        size = sum(file.stat().st_size for file in log_files(path) if file.is_file())
    return progress("Reading", size, is_long=size > _LONG_READ)
