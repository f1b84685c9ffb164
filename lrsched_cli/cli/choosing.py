"""Decide which schedule a command is about."""

from pathlib import Path

from lrsched_cli.api.plans import is_named
from lrsched_cli.cli.options import Given
from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.resolve import document_for, resolve, source_of_values
from lrsched_cli.sources.source import Source

DEFAULT_FILES = (Path("lrsched.yaml"), Path("config.yaml"))
EXAMPLE = {"peak": 3e-4, "floor": "10%", "warmup": 2000, "total": 100_000, "decay": "cosine"}
_EXAMPLE_BATCH = {"batch_size": 8, "accumulation": 4, "workers": 8}


def default_file() -> Path | None:
    return next((path for path in DEFAULT_FILES if path.exists()), None)


def choose(given: Given, config: Path | None, *, example: bool = False, accept_epochs: bool = False) -> Source:
    """The named schedule, or a default file. With `example`, the built-in one stands in for nothing at all."""
    if is_named(config, given.keywords):
        return resolve(document_for(config, given.call), given.overrides, accept_epochs=accept_epochs)
    if (default := default_file()) or given.overrides.flags:
        return resolve(document_for(default, None), given.overrides)
    if example and not given.keywords:
        return source_of_values("built-in example", EXAMPLE | _EXAMPLE_BATCH, given.overrides)
    raise LrschedError(
        "no schedule was given, and there is no lrsched.yaml or config.yaml here. "
        "Pass a CONFIG, or --call, or --peak and --total."
    )
