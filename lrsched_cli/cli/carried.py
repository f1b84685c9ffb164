"""The schedule that a log or a checkpoint carries with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrsched_cli.cli.choosing import choose, is_named
from lrsched_cli.cli.options import Given
from lrsched_cli.sources.resolve import resolve_carried
from lrsched_cli.sources.source import Source

OWN_CONFIG_NOTE = (
    "This is the run's own config. A plan changed since then was not checked; pass the new config for that."
)


def choose_for_evidence(
    given: Given, config: Path | None, name: str, carried: Path | Mapping[str, Any] | None, total: int | None
) -> tuple[Source, list[str]]:
    """The named schedule, else the carried one, else a default file; and a note if it is the carried one."""
    if carried is None or is_named(given, config):
        return choose(given, config), []
    return resolve_carried(name, carried, total, given.overrides), [OWN_CONFIG_NOTE]
