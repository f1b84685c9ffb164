"""The options of the commands that draw schedules."""

from typing import Annotated, Literal

import typer

from lrsched_cli.errors import LrschedError
from lrsched_cli.render.look import Look, size_of

_PANEL = "Figure"
View = Annotated[
    Literal["both", "updates", "examples", "tokens", "epochs"],
    typer.Option(
        case_sensitive=False,
        metavar="UNIT",
        help="Draw one view: updates, examples, tokens or epochs.",
        rich_help_panel=_PANEL,
    ),
]
Units = Annotated[
    Literal["examples", "tokens", "epochs"],
    typer.Option(
        case_sensitive=False,
        metavar="UNIT",
        help="The second view: examples, tokens or epochs.",
        rich_help_panel=_PANEL,
    ),
]
Title = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="In place of the name and summary; '' for none.", rich_help_panel=_PANEL),
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="TEXT", help="A curve's name. Repeat it for each.", rich_help_panel=_PANEL),
]
Size = Annotated[str | None, typer.Option(metavar="WxH", help="In inches, such as 5.5x3.", rich_help_panel=_PANEL)]


def look_of(
    view: str, units: str, title: str | None, labels: list[str] | None, size: str | None, *, is_drawn: bool = True
) -> Look:
    look = Look(view, units, title, tuple(labels or ()), size_of(size))
    if not is_drawn and look != Look():
        raise LrschedError("--view, --units, --title, --label and --size shape a figure. Pass --plot FILE too.")
    return look
