"""Read the records that the probe writes, as they come."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lrsched_cli.training.probe.lrsched_probe import HEADER

_BYTES_AT_ONCE = 1 << 20  # from each process, so that none is read far ahead of the others


class Process(NamedTuple):
    launcher: int  # its parent, which the ranks of one launch share
    rank: int
    is_first: int  # of those on this machine
    pid: int


class Record(NamedTuple):
    process: Process
    kind: int
    optimizer: int
    values: list[float]


class Inbox:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._places: dict[str, tuple[int, int]] = {}  # for each process: the part being read, and how far

    def new_records(self) -> list[Record]:
        names = sorted({path.stem for path in self._folder.iterdir()})
        return [record for name in names for record in self._from_process(name)]

    def _from_process(self, name: str) -> Iterator[Record]:
        process, (part, offset) = Process(*map(int, name.split("_"))), self._places.get(name, (0, 0))
        path = self._folder / f"{name}.{part}"
        if (self._folder / f"{name}.{part + 1}").exists() and offset == path.stat().st_size:
            path.unlink()
            path, part, offset = self._folder / f"{name}.{part + 1}", part + 1, 0
        with path.open("rb") as file:
            file.seek(offset)
            data, used = file.read(_BYTES_AT_ONCE), 0
        while used + HEADER.size <= len(data):
            kind, optimizer, count = HEADER.unpack_from(data, used)
            end = used + HEADER.size + 8 * count
            if end > len(data):
                break
            yield Record(process, kind, optimizer, list(struct.unpack_from(f"<{count}d", data, used + HEADER.size)))
            used = end
        self._places[name] = part, offset + used
