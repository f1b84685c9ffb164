"""TensorBoard event files: length-framed, checksummed records, and the files that make one run."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import BinaryIO

from google_crc32c import value as crc32c

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Vocabulary
from lrsched_cli.evidence.records import MAX_LOG_BYTES, Progress
from lrsched_cli.evidence.tables.events import Scalars
from lrsched_cli.evidence.tables.pieces import joined
from lrsched_cli.evidence.tables.protobuf import DAMAGE
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.files import opened

_BLOCK = 1 << 22
_MAX_SCALAR_RECORD = 1 << 20  # longer records hold images or graphs, and are passed over
FRAME, _TRAILER = 12, 4  # a length and its checksum come before each record, and a checksum after it
_LENGTH = struct.Struct("<Q").unpack_from
_CHECKSUM = struct.Struct("<I").unpack_from


def _masked(data: bytes) -> int:
    checksum: int = crc32c(data)
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_event_file(head: bytes) -> bool:
    return len(head) >= FRAME and _masked(head[:8]) == _CHECKSUM(head, 8)[0]


def is_event_name(path: Path) -> bool:
    return "tfevents" in path.name


class EventReader:
    """Takes a file's bytes in pieces of any size. A record that is cut short waits for its end."""

    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        self._name, self._run = name, Scalars(vocabulary)
        self._rest = b""
        self.unwanted_bytes = 0  # the rest of a long record. A caller that seeks past them sets this to 0

    def read(self, blocks: Iterable[bytes]) -> Table:
        try:
            for block in blocks:
                self._add(block)
        except LrschedError:
            raise
        except DAMAGE as error:
            raise LrschedError(f"{self._name}: the event file is corrupt: {error}. Use an intact copy.") from None
        return self._run.take()

    def _add(self, block: bytes) -> None:
        data, add = self._rest + block, self._run.add
        at, size = min(self.unwanted_bytes, len(data)), len(data)
        self.unwanted_bytes -= at
        while at + FRAME <= size:
            (length,) = _LENGTH(data, at)
            end = at + FRAME + length
            if end + _TRAILER > size:
                if not is_event_file(data[at : at + FRAME]):
                    raise ValueError("a record's length fails its checksum")
                if length > _MAX_SCALAR_RECORD:
                    self.unwanted_bytes, at = min(end + _TRAILER - size, MAX_LOG_BYTES), size
                break
            event = data[at + FRAME : end]
            if _masked(event) != _CHECKSUM(data, end)[0]:
                raise ValueError("a record fails its checksum")
            add(event)
            at = end + _TRAILER
        self._rest = data[at:]


def read_events(path: Path, vocabulary: Vocabulary, progress: Progress) -> Table:
    reader = EventReader(str(path), vocabulary)

    def blocks(file: BinaryIO) -> Iterator[bytes]:
        while block := file.read(_BLOCK):
            progress(len(block))
            yield block
            if reader.unwanted_bytes:
                file.seek(reader.unwanted_bytes, 1)
                progress(reader.unwanted_bytes)
                reader.unwanted_bytes = 0

    with opened(path) as file:
        return reader.read(blocks(file))


def one_run(tables: Mapping[Path, Table], name: str, vocabulary: Vocabulary) -> Table:
    """The tables of event files as one. Each folder is a run of its own, unless it continues the one before."""
    folders: dict[Path, list[Table]] = {}
    for path in sorted(tables, key=lambda path: [int(part) for part in re.findall(r"[0-9]+", path.name)]):
        folders.setdefault(path.parent, []).append(tables[path])
    runs = {folder: reduce(joined, files) for folder, files in folders.items()}
    starts = {folder: step for folder, run in runs.items() if (step := _first_step(run, vocabulary)) is not None}
    if sorted(set(starts.values())) != list(starts.values()):
        raise LrschedError(f"{name} holds several runs: {', '.join(map(str, list(starts)[:8]))}. Pass one of them.")
    chosen = [table for folder in starts or runs for table in folders[folder]]
    return replace(reduce(joined, chosen), texts=[text for table in chosen for text in table.texts])


def _first_step(run: Table, vocabulary: Vocabulary) -> int | None:
    """That of its first rate."""
    rates = (column for column in run.columns.values() if vocabulary.is_rate(column.title))
    return min((int(column.rows[0]) for column in rates if len(column.rows)), default=None)
