"""What a tracker's module provides: the runs at a path, and for each a reader that can be asked again and again."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Vocabulary
from lrsched_cli.evidence.records import MAX_LOG_BYTES, Progress
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.files import too_large

Settings: TypeAlias = Mapping[str, Any]

MAX_METRICS = 100_000  # a gradient histogram for each tensor of a large model makes some thousands


class CallCount(NamedTuple):
    """A run whose own step says nothing of updates."""

    row_key: str  # the column that numbers the rows with a rate
    has_finished: bool


class RunReader(Protocol):
    def read(self, progress: Progress) -> Table | None:
        """The rows that have come since the last call, or None if nothing has."""

    @property
    def launches(self) -> Sequence[Settings]:
        """The settings of each launch, in order."""

    @property
    def paths(self) -> Sequence[Path]:
        """The files that have been read."""

    @property
    def call_count(self) -> CallCount | None:
        """None unless the tracker's own step only counts calls."""


class Run(NamedTuple):
    id: str
    name: str  # empty if it has none
    started: float  # seconds since 1970; 0 if unknown
    place: Path  # what messages call the run
    reader: Callable[[Vocabulary], RunReader]
    is_deleted: bool = False


def grown_size(path: Path, bytes_read: int) -> int:
    """The size of a file that may only grow."""
    size = path.stat().st_size
    if size > MAX_LOG_BYTES:
        raise too_large(path, MAX_LOG_BYTES)
    if size < bytes_read:
        raise LrschedError(f"{path}: was replaced while it was being read. Run the command again.")
    return size
