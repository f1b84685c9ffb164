"""The start-up cost that any such command pays: typer, numpy, rich and the YAML reader."""

import numpy  # noqa: F401
import rich.console  # noqa: F401
import ruamel.yaml  # noqa: F401
import typer

app = typer.Typer()


@app.command()
def table(steps: str = "0:20") -> None:
    print(steps)


@app.command()
def other() -> None: ...


app()
