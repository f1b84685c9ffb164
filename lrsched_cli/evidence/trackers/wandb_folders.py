"""W&B's runs on disk. Each launch has a folder, `[offline-]run-<date>_<time>-<id>`, with one `.wandb` file.

A resume makes another folder with the same id.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import ROW, Vocabulary
from lrsched_cli.evidence.records import Progress
from lrsched_cli.evidence.tables.pieces import joined
from lrsched_cli.evidence.tables.protobuf import DAMAGE
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.trackers.contract import CallCount, Run, Settings, grown_size
from lrsched_cli.evidence.trackers.wandb_file import Framing
from lrsched_cli.evidence.trackers.wandb_records import History, Identity, identity
from lrsched_cli.formats.files import real

_PIECE = 1 << 22
_HEAD_PIECE, _HEAD_PIECES = 1 << 15, 64  # the run's record is one of the first, and holds its config
_LAUNCH_TIME = re.compile(r"run-(\d{8}_\d{6})-")


def runs(path: Path) -> list[Run]:
    """Those in a `.wandb` file, a launch's folder, or the folder that holds the launches."""
    launches: dict[str, list[Path]] = {}
    for file in _files(path):
        launches.setdefault(_id(file), []).append(file)
    return [_run(path, run_id, files) for run_id, files in launches.items()]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [*path.glob("*.wandb"), *path.glob("*run-*/*.wandb")]
    once = {real(file): file for file in found if file.is_file()}
    return sorted(once.values(), key=lambda file: (_LAUNCH_TIME.findall(real(file).parent.name), file))


def _id(file: Path) -> str:
    return file.stem.removeprefix("run-")


def _run(path: Path, run_id: str, files: Sequence[Path]) -> Run:
    stated = _identity(files[-1]) or Identity(run_id, "", 0)
    place = files[0].parent if len(files) == 1 and path.is_dir() else path

    def launches() -> list[Path]:
        return [file for file in _files(path) if _id(file) == run_id]

    started = stated.started or files[-1].stat().st_mtime  # a young run's file may still be empty
    return Run(run_id, stated.name, started, place, partial(_Reader, launches))


def _identity(path: Path) -> Identity | None:
    """Damage to one run should not hide the others, so it shows only when that run is read."""
    framing = Framing()
    with suppress(*DAMAGE), path.open("rb") as file:
        for _ in range(_HEAD_PIECES):
            for record in framing.records(file.read(_HEAD_PIECE)):
                if found := identity(record):
                    return found
    return None


@dataclass
class _Launch:
    framing: Framing = field(default_factory=Framing)
    bytes_read: int = 0
    config: dict[str, Any] = field(default_factory=dict)


class _Reader:
    def __init__(self, files: Callable[[], Sequence[Path]], vocabulary: Vocabulary) -> None:
        self._files, self._history = files, History(vocabulary)
        self._launches: dict[Path, _Launch] = {}

    def read(self, progress: Progress) -> Table | None:
        pieces = [table for path in self._files() for table in self._read_on(path, progress)]
        return reduce(joined, pieces) if pieces else None

    def _read_on(self, path: Path, progress: Progress) -> Iterator[Table]:
        launch = self._launches.setdefault(path, _Launch())
        size = grown_size(path, launch.bytes_read)
        with path.open("rb") as file:
            file.seek(launch.bytes_read)
            while piece := file.read(min(_PIECE, size - launch.bytes_read)):
                launch.bytes_read += len(piece)
                try:
                    for record in launch.framing.records(piece):
                        self._history.add(record, launch.config)
                    table = self._history.take()
                except DAMAGE as error:
                    why = error if type(error) is ValueError else "a record is malformed"
                    raise LrschedError(f"{path}: not a readable W&B run: {why}. Use an intact copy.") from None
                progress(len(piece))
                yield table

    @property
    def launches(self) -> Sequence[Settings]:
        return [dict(launch.config) for launch in self._launches.values()]

    @property
    def paths(self) -> Sequence[Path]:
        return list(self._launches)

    @property
    def call_count(self) -> CallCount | None:
        return None if self._history.sets_step else CallCount(ROW, self._history.has_finished)
