"""Assemble the commands, and turn errors into a message and an exit code."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from lrsched_cli.errors import ErrorWithList, LrschedError
from lrsched_cli.spelling import as_flags

COMMANDS = {
    "Before the run": ("show", "table", "export", "plot", "simulate", "forecast", "init"),
    "On a resume or a change of plan": ("check-resume", "compare", "rescale"),
    "During or after the run": ("watch", "audit", "fit"),
}


def _without_types(parameters: list[Any]) -> list[Any]:
    """Help shows no type beside a switch, which takes no value, and no Python type beside an argument."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = " "
        elif parameter.param_type_name == "argument":
            parameter.display_type_rich = lambda ctx: None
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"lrsched {version('lrsched-cli')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Show the exact rate of every update, verify resumes, and say why a run went wrong.

    Exit codes: 0 done or verified, 1 a fault was found, 2 unusable input.

    Example: lrsched plot config.yaml
    """


def build(only: str | None = None) -> typer.Typer:
    """The application. Building just the command that is about to run keeps start-up short."""
    names = [(panel, name) for panel, names in COMMANDS.items() for name in names]
    chosen = [(panel, name) for panel, name in names if name == only] or names
    settings = {"help_option_names": ["--help", "-h"]}
    app = typer.Typer(
        cls=_Group, no_args_is_help=True, pretty_exceptions_enable=False, context_settings=settings, callback=_root
    )
    for panel, name in chosen:
        app.command(name, cls=_Command, rich_help_panel=panel)(
            import_module(f"{__package__}.commands.{name.replace('-', '_')}").command
        )
    return app


def run(arguments: Sequence[str]) -> int:
    try:
        try:
            with as_flags():
                build(next(iter(arguments), None))(args=arguments, prog_name="lrsched")
        finally:
            sys.stdout.flush()
    except SystemExit as ended:
        return int(ended.code or 0)
    except (LrschedError, OSError) as error:
        from lrsched_cli.render.terminal import complain, remark

        message, items = (error.message, error.items) if isinstance(error, ErrorWithList) else (str(error), [])
        complain(message)
        for item in items:
            remark(item)
        return 2
    return 0
