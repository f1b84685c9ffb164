"""Open input files, with a size limit and errors that name the file."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import BufferedReader
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.file_kinds import why_not_text

MAX_CONFIG_BYTES = 10 * 10**6
_ROOT_MARKS = (".git", "pyproject.toml", "setup.py")
_boundary: ContextVar[Path | None] = ContextVar("boundary", default=None)


def too_large(path: Path | str, limit: int) -> LrschedError:
    return LrschedError(f"{path}: larger than the limit of {limit // 10**6:,} MB. Check that it is the right file.")


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Within this block, the system's errors are the user's input, and name the path."""
    try:
        yield
    except OSError as error:
        raise LrschedError(f"{path}: {error.strerror or error}. Check the path.") from error


@contextmanager
def opened(path: Path, limit: int | None = None) -> Iterator[BufferedReader]:
    """A file open for reading, which is neither empty nor larger than `limit` bytes."""
    with naming_errors(path):
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and not status.st_size:
            raise LrschedError(f"{path}: the file is empty. Check that it was saved.")
        if limit and status.st_size > limit:
            raise too_large(path, limit)
        with path.open("rb") as file:
            yield file


def read_bytes(path: Path, limit: int) -> bytes:
    """All of a file or a pipe, of at most `limit` bytes."""
    with opened(path, limit) as file:
        # A pipe has no size to check beforehand.
        data = file.read() if path.is_file() else file.read(limit + 1)
    if len(data) > limit:
        raise too_large(path, limit)
    return data


def as_text(data: bytes, path: Path) -> str:
    """UTF-8 as text, with any style of line ending as a newline."""
    if reason := why_not_text(data):
        raise LrschedError(f"{path}: cannot be read here; {reason}")
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace").read()


def find_beside(name: str, referrer: Path | None) -> Path | None:
    """A file that another names. Launch directories vary, so look from the referrer upward, then from here."""
    candidates = [Path(name)]
    if referrer:
        folders = [referrer.parent, *referrer.resolve().parents[1:]]
        candidates = [*(folder / name for folder in folders), Path(name), referrer.parent / Path(name).name]
    return next((path for path in candidates if is_file_in(path, _boundary.get())), None)


def is_file_in(path: Path, folder: Path | None) -> bool:
    """Whether it is a file that, with all links followed, lies in the folder. None stands for any folder."""
    is_file = os.path.isfile(path)  # noqa: PTH113 (never raises)
    return is_file and (folder is None or real(path).is_relative_to(folder))


def inside(folder: Path, path: Path) -> Path:
    """A part of a checkpoint, which with all links followed must lie in the checkpoint's folder."""
    if not real(path).is_relative_to(real(folder)):
        raise LrschedError(
            f"{path}: leads out of {folder}, and lrsched reads nothing outside a checkpoint's folder. "
            "If it is a link to a whole checkpoint, pass that. Otherwise, put the file itself there."
        )
    if os.path.lexists(path) and not (path.is_file() or path.is_dir()):  # reading a pipe would never end
        raise LrschedError(f"{path}: a broken link, or no ordinary file. Use a complete checkpoint.")
    return path


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def project_folder(start: Path) -> Path:
    """The root of the project that a folder is in. No file outside it is opened for the project's code."""
    start, home, here = real(start), Path.home(), real(Path())
    if (boundary := _boundary.get()) and start.is_relative_to(boundary):
        return boundary
    folders = [each for each in (start, *start.parents) if each not in (home, *home.parents, Path(each.anchor))]
    is_there = os.path.exists  # never raises
    marked = next((each for each in folders if any(is_there(each / mark) for mark in _ROOT_MARKS)), None)
    return marked or (here if here in folders else start)


@contextmanager
def confined_to(folder: Path | None) -> Iterator[None]:
    """Within this block, that folder is the project, and `find_beside` finds nothing outside it."""
    token = _boundary.set(folder or _boundary.get())
    try:
        yield
    finally:
        _boundary.reset(token)


def by_number(path: Path) -> tuple[int, Path]:
    """A sort key under which checkpoint-1000 follows checkpoint-500."""
    return len(str(path)), path
