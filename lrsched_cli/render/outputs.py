"""Write output files whole or not at all, and never over an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX
from lrsched_cli.spelling import option


@contextmanager
def written(
    path: Path, inputs: Iterable[Path] = (), *, force: bool = False, is_spec: bool = False
) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends. A config or spec is replaced only with `force`."""
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as device:  # such as /dev/stdout; a folder fails here
                yield device
            return
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise LrschedError(f"{path}: is an input of this command, and is never overwritten. Choose another name.")
        if path.exists() and not force and (is_spec or path.suffix.lower() in SYNTAX_BY_SUFFIX):
            raise LrschedError(
                f"{path}: exists already. Choose another name, or pass {option('force', True)} to replace it."
            )
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".lrsched-{os.urandom(6).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise LrschedError(f"{path}: cannot be written: {error.strerror or error}. Choose another place.") from error
