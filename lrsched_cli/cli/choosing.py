"""Decide which schedule a command is about."""

from collections.abc import Sequence
from pathlib import Path

from lrsched_cli.api.plans import default_file, is_named, or_its_runs_plan, with_shared_values
from lrsched_cli.cli.options import Given
from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.resolve import document_for, resolve, source_of_values
from lrsched_cli.sources.source import Source

EXAMPLE = {"peak": 3e-4, "floor": "10%", "warmup": 2000, "total": 100_000, "decay": "cosine"}
_EXAMPLE_BATCH = {"batch_size": 8, "accumulation": 4, "workers": 8}


def choose(given: Given, config: Path | None, *, example: bool = False, accept_epochs: bool = False) -> Source:
    """The named schedule, or a default file. With `example`, the built-in one stands in for nothing at all."""
    if is_named(config, given.keywords):
        return or_its_runs_plan(
            lambda: resolve(document_for(config, given.call), given.overrides, accept_epochs=accept_epochs),
            config,
            given.keywords,
        )
    if (default := default_file()) or given.overrides.flags:
        return resolve(document_for(default, None), given.overrides)
    if example and not given.keywords:
        return source_of_values("built-in example", EXAMPLE | _EXAMPLE_BATCH, given.overrides)
    raise LrschedError(
        "no schedule was given, and there is no lrsched.yaml or config.yaml here. "
        "Pass a CONFIG, or --call, or --peak and --total."
    )


def choose_each(given: Given, configs: Sequence[Path], *, needs_one: bool) -> list[Source]:
    """The named schedules, and then that of `--call`. With `needs_one`, a default file stands in for none."""
    has_unnamed = given.call is not None or (needs_one and not configs)

    def read(config: Path | None, takes_values: bool) -> Source:
        overrides = given.overrides if takes_values else given.overrides._replace(values={}, pick=None)
        return choose(Given(overrides, None if config else given.call), config)

    return with_shared_values(read, [*configs, None] if has_unnamed else configs)
