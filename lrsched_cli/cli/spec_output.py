"""Write a spec for `init`, `fit` and `rescale`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX
from lrsched_cli.render.outputs import written
from lrsched_cli.render.terminal import remark
from lrsched_cli.sources.spec.write import spec_text


def write_spec(
    path: Path, values: dict[str, Any], heading: str, inputs: Iterable[Path], *, force: bool, suggest: bool = False
) -> None:
    """In the syntax that the file's suffix promises."""
    syntax = SYNTAX_BY_SUFFIX.get(path.suffix.lower(), "yaml")
    if path.suffix.lower() in (".py", ".sh", ".bin", ".pt"):
        raise LrschedError(f"{path}: a spec is YAML, JSON or TOML. End the name in .yaml, .json or .toml.")
    with written(path, inputs, force=force, is_spec=True) as file:
        file.write(spec_text(values, heading, syntax, suggest=suggest).encode())
    remark(f"Wrote {path}")
