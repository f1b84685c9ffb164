"""MLflow's SQLite store. It is opened read-only and only briefly, so that a job can go on writing."""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lrsched_cli.errors import LrschedError, NothingYet
from lrsched_cli.evidence.columns import listed
from lrsched_cli.evidence.names import Title, Vocabulary
from lrsched_cli.evidence.records import Array, Progress
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.trackers.contract import Run, Settings
from lrsched_cli.evidence.trackers.mlflow_values import MAX_POINTS, POINT, Metrics, check_count, settings_of, table_of
from lrsched_cli.formats.files import real

LOCK_WAIT = 5.0  # seconds
_TABLES = {"runs", "metrics", "params"}
_JOURNAL_MODE_AT, _WRITE_AHEAD = 18, b"\x02"  # in the file's header
_POINT_COLUMNS = "rowid, timestamp, CASE WHEN is_nan THEN NULL ELSE value END, step"  # NaN is stored as 0
_STORED_POINT = np.dtype([("row", np.int64), *POINT.descr])


def runs(path: Path) -> list[Run]:
    with _opened(path) as database:
        # Views are left out, since a query of one may never end.
        tables = [str(name) for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        if not set(tables) >= _TABLES:
            has = f"Its tables are {listed(tables)}" if tables else "It has no tables"
            # MLflow makes its tables one by one when a job first starts.
            raise (NothingYet if not tables or set(tables) & {"experiments", "runs"} else LrschedError)(
                f"{path}: it seems to be an SQLite database, but not MLflow's. {has}. Export the rates as CSV."
            )
        rows = database.execute("SELECT run_uuid, name, start_time, lifecycle_stage FROM runs").fetchall()
        return [
            Run(str(key), str(name or ""), (started or 0) / 1000, path, partial(_Reader, path, key), stage == "deleted")
            for key, name, started, stage in rows
        ]


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    before = _state(path)
    try:
        with ExitStack() as stack:
            address = _address(real(path), stack)
            database = stack.enter_context(closing(sqlite3.connect(address, LOCK_WAIT, uri=True)))
            database.text_factory = partial(bytes.decode, errors="replace")
            database.execute("PRAGMA trusted_schema = OFF")
            database.execute("BEGIN")
            yield database
    except LrschedError:
        raise
    except (sqlite3.Error, ValueError, TypeError, OverflowError, MemoryError) as error:
        if "locked" in str(error) or _state(path) != before:
            raise NothingYet(f"{path}: another process is writing to the database. Try again.") from None
        if "readonly" in str(error):
            raise LrschedError(f"{path}: a write was cut short. Open the store with MLflow once, to undo it.") from None
        raise LrschedError(f"{path}: an SQLite database, but not a readable MLflow store: {error}.") from None
    if "immutable" in address and _state(path) != before:  # it was read without a lock
        raise NothingYet(f"{path}: another process is writing to the database. Try again.")


def _address(path: Path, stack: ExitStack) -> str:
    """Even a reader of a write-ahead database would create `-wal` and `-shm` files beside it, and leave them."""
    with path.open("rb") as file:
        is_write_ahead = file.read(_JOURNAL_MODE_AT + 1)[_JOURNAL_MODE_AT:] == _WRITE_AHEAD
    log, index = _beside(path, "-wal"), _beside(path, "-shm")
    if is_write_ahead and not log.exists():
        return f"{path.as_uri()}?mode=ro&immutable=1"
    if log.exists() and not index.exists():
        folder = Path(stack.enter_context(TemporaryDirectory()))
        for each in (path, log):
            shutil.copyfile(each, folder / each.name)
        path = folder / path.name
    return f"{path.as_uri()}?mode=ro"


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


def _state(path: Path) -> list[tuple[int, int]]:
    found = (file.stat() for file in (path, _beside(real(path), "-wal")) if file.exists())
    return [(status.st_size, status.st_mtime_ns) for status in found]


class _Reader:
    call_count = None

    def __init__(self, path: Path, run_id: str, vocabulary: Vocabulary) -> None:
        self._path, self._run_id, self._vocabulary = path, run_id, vocabulary
        self._last_row = 0
        self._keys: set[str] = set()
        self.launches: Sequence[Settings] = ()
        self.paths: Sequence[Path] = (path,)

    def read(self, progress: Progress) -> Table | None:
        # The first read goes by the index on runs. Later ones go by the row, so their cost does not grow with the run.
        rows = "metrics NOT INDEXED WHERE rowid > :after AND" if self._last_row else "metrics WHERE"
        rows += " run_uuid = :run"
        given = {"after": self._last_row, "run": self._run_id}
        with _opened(self._path) as database:
            last_row = database.execute("SELECT max(rowid) FROM metrics").fetchone()[0] or 0
            keys = [str(key) for (key,) in database.execute(f"SELECT DISTINCT key FROM {rows}", given)]
            check_count(len(keys), self._path)
            query = f"SELECT {_POINT_COLUMNS} FROM {rows} AND key = :key LIMIT {MAX_POINTS + 1}"
            wanted = [key for key in keys if self._vocabulary.wants(Title(key, key))]
            points = {key: self._points(database.execute(query, given | {"key": key})) for key in wanted}
            params = database.execute("SELECT key, value FROM params WHERE run_uuid = :run", given).fetchall()
        self._last_row = last_row
        if not keys:
            return None
        self._keys.update(keys)
        self.launches = [settings_of({str(key): str(value) for key, value in params})]
        return table_of(Metrics(self._keys, points), "MLflow run")

    def _points(self, rows: sqlite3.Cursor) -> Array:
        points = np.fromiter(rows, _STORED_POINT)
        if len(points) > MAX_POINTS:
            raise LrschedError(f"{self._path}: a metric has more than the limit of {MAX_POINTS:,} values.")
        return points[points["row"].argsort()]
