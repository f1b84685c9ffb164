"""A plan as other releases of its framework read it, where nothing says which one ran."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.resolve import resolve
from lrsched_cli.sources.source import Source


def as_releases(source: Source, versions: Sequence[str]) -> Iterator[Source]:
    """The plan under each of these that reads it."""
    for version in versions:
        with suppress(LrschedError):
            yield resolve(source.document, source.overrides._replace(framework=f"{source.framework}@{version}"))
