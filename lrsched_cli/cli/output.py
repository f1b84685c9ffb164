"""How a command ends: with JSON or a report, an exit code, and perhaps a spec."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import typer

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX
from lrsched_cli.render.outputs import written
from lrsched_cli.render.terminal import print_json, remark, tell
from lrsched_cli.sources.source import Source
from lrsched_cli.spelling import option


def finish(
    data: Callable[[], Any], print_report: Callable[[], None], *sources: Source, json: bool, is_fault: bool = False
) -> None:
    if json:
        print_json(data())
        name_sources(*sources)
    else:
        print_report()
    if is_fault:
        raise typer.Exit(1)


def name_sources(*sources: Source) -> None:
    """CSV and JSON have no heading, and a default file is easily forgotten."""
    for source in sources:
        remark(f"From {source.title}")
        add_notes(source)


def add_notes(source: Source) -> None:
    """What `show` would say of code, and how to turn an answer in epochs into one in updates."""
    for finding in source.findings if source.is_code else ():
        tell(finding.message, label=f"{finding.code}: ")
    if source.in_epochs:
        remark(f"This counts epochs. Pass {option('dataset_size')} to count updates.")


def announce_figure(path: Path, left_out: str = "") -> None:
    """`left_out` is a remark on a view that could not be drawn."""
    remark(f"Wrote {path}" + (f". {left_out}" if left_out else ""))


def write_spec(
    path: Path, values: dict[str, Any], heading: str, inputs: Iterable[Path], *, force: bool, suggest: bool = False
) -> None:
    """In the syntax that the file's suffix promises."""
    from lrsched_cli.sources.spec.write import spec_text

    syntax = SYNTAX_BY_SUFFIX.get(path.suffix.lower(), "yaml")
    if path.suffix.lower() in (".py", ".sh", ".bin", ".pt"):
        raise LrschedError(f"{path}: a spec is YAML, JSON or TOML. End the name in .yaml, .json or .toml.")
    with written(path, inputs, force=force, is_spec=True) as file:
        file.write(spec_text(values, heading, syntax, suggest=suggest).encode())
    remark(f"Wrote {path}")
