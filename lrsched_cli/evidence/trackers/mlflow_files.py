"""MLflow's file store: `mlruns/<experiment>/<run>/`, with `meta.yaml`, and a file for each metric, param and tag."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Title, Vocabulary
from lrsched_cli.evidence.records import Array, Progress
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.trackers.contract import Run, Settings, grown_size
from lrsched_cli.evidence.trackers.mlflow_values import (
    MAX_PARAM_LENGTH,
    POINT,
    Metrics,
    check_count,
    settings_of,
    table_of,
)
from lrsched_cli.formats.values import brief

_META = "meta.yaml"
_RUN_ID = "[0-9a-f]" * 32
_PIECE = 1 << 22
_DELETED = re.compile(r"^lifecycle_stage: *'?deleted", re.MULTILINE)
_STARTED = re.compile(r"^start_time: *([0-9]{1,15})\b", re.MULTILINE)


def runs(path: Path) -> list[Run]:
    """Those in a run's folder, an experiment's, or the store's. A deleted experiment lies deeper, in `.trash`."""
    if (path / _META).is_file() and (path / "metrics").is_dir():
        return [_run(path)]
    metas = [*path.glob(f"{_RUN_ID}/{_META}"), *path.glob(f"[!.]*/{_RUN_ID}/{_META}")]
    return [_run(meta.parent) for meta in sorted(metas)]


def _run(folder: Path) -> Run:
    meta = _short_text(folder / _META)
    started = _STARTED.search(meta)
    return Run(
        id=folder.resolve().name,
        name=_short_text(folder / "tags" / "mlflow.runName"),
        started=int(started[1]) / 1000 if started else 0,
        place=folder,
        reader=partial(_Reader, folder),
        is_deleted=bool(_DELETED.search(meta)),
    )


def _short_text(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(MAX_PARAM_LENGTH)


def _by_key(folder: Path) -> dict[str, Path]:
    """A key with a slash is a file in a subfolder. Hidden files are a file manager's or an editor's."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("[!.]*") if path.is_file()}
    check_count(len(files), folder)
    return files


class _Reader:
    call_count = None

    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        self._folder, self._vocabulary = folder, vocabulary
        self._bytes_read: dict[Path, int] = {}
        self._keys: set[str] = set()
        self.launches: Sequence[Settings] = ()

    def read(self, progress: Progress) -> Table | None:
        files = _by_key(self._folder / "metrics")
        wanted = {key: path for key, path in files.items() if self._vocabulary.wants(Title(key, key))}
        pieces = {key: list(self._new_points(path, progress)) for key, path in wanted.items()}
        points = {key: np.concatenate(found) for key, found in pieces.items() if found}
        if not points and files.keys() <= self._keys:
            return None
        self._keys |= files.keys()
        params = {key: _short_text(path) for key, path in _by_key(self._folder / "params").items()}
        self.launches = [settings_of(params)]
        return table_of(Metrics(self._keys, points), "MLflow run")

    def _new_points(self, path: Path, progress: Progress) -> Iterator[Array]:
        """Of whole lines only, since a running job may have written part of its last one."""
        size = grown_size(path, self._bytes_read.setdefault(path, 0))
        with path.open("rb") as file:
            while file.seek(self._bytes_read[path]) < size:
                piece = file.read(_PIECE)
                lines = piece[: piece.rfind(b"\n") + 1]
                if not lines and len(piece) < _PIECE:
                    return
                self._bytes_read[path] += len(lines)
                progress(len(lines))
                yield _points(lines or piece, path)
                if not lines:
                    raise LrschedError(f"{path}: a line is over the limit of {_PIECE // 10**6} MB.")

    @property
    def paths(self) -> Sequence[Path]:
        return list(self._bytes_read)


def _points(text: bytes, path: Path) -> Array:
    """Each line is `<milliseconds> <value> <step>`, and may go on to name a data set."""
    points = []
    for line in text.splitlines():
        try:
            if parts := line.split():
                points.append((int(parts[0]), float(parts[1]), int(parts[2])))
        except (ValueError, IndexError):
            found = brief(line.decode(errors="replace"))
            raise LrschedError(f"{path}: the line {found} is not a time, a value and a step. Repair it.") from None
    try:
        return np.array(points, dtype=POINT)
    except OverflowError:
        raise LrschedError(f"{path}: a time or a step is too large. Repair its line.") from None
