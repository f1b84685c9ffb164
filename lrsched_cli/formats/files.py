"""Open input files, with a size limit and errors that name the file."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from lrsched_cli.errors import LrschedError

MAX_CONFIG_BYTES = 10 * 10**6
_HEAD = 32  # binary and UTF-16 files have a zero byte within this many


def _too_large(path: Path, limit: int) -> LrschedError:
    return LrschedError(f"{path}: larger than the limit of {limit // 10**6:,} MB. Check that it is the right file.")


@contextmanager
def opened(path: Path, limit: int | None = None) -> Iterator[BufferedReader]:
    """A file open for reading, which is neither empty nor larger than `limit` bytes."""
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and not status.st_size:
            raise LrschedError(f"{path}: the file is empty. Check that it was saved.")
        if limit and status.st_size > limit:
            raise _too_large(path, limit)
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise LrschedError(f"{path}: {error.strerror or error}. Check the path.") from error


def read_bytes(path: Path, limit: int) -> bytes:
    """All of a file or a pipe, of at most `limit` bytes."""
    with opened(path, limit) as file:
        # A pipe has no size to check beforehand.
        data = file.read() if path.is_file() else file.read(limit + 1)
    if len(data) > limit:
        raise _too_large(path, limit)
    return data


def as_text(data: bytes, path: Path) -> str:
    """UTF-8 as text, with any style of line ending as a newline."""
    if b"\0" in data[:_HEAD]:
        raise LrschedError(f"{path}: not UTF-8 text; it is binary or UTF-16. Save it as UTF-8 (a sheet as CSV).")
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace").read()


def find_beside(name: str, referrer: Path | None) -> Path | None:
    """A file that another names. Launch directories vary, so look from the referrer upward, then from here."""
    candidates = [Path(name)]
    if referrer:
        folders = [referrer.parent, *referrer.resolve().parents[1:]]
        candidates = [*(folder / name for folder in folders), Path(name), referrer.parent / Path(name).name]
    return next((path for path in candidates if os.path.isfile(path)), None)  # noqa: PTH113 (never raises)


def by_number(path: Path) -> tuple[int, Path]:
    """A sort key under which checkpoint-1000 follows checkpoint-500."""
    return len(str(path)), path
