"""TensorBoard event files: length-framed, checksummed protobuf records, of which only scalars and text are decoded.

The field numbers are those of TensorBoard's event.proto, summary.proto and tensor.proto.
"""

import re
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from google_crc32c import value as crc32c

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Title, Vocabulary, plain_titles
from lrsched_cli.evidence.records import MAX_LOG_BYTES, Progress
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.pieces import joined
from lrsched_cli.evidence.tables.protobuf import fields, varint
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.files import opened

_EVENT_STEP, _EVENT_SUMMARY = 2, 5
_SUMMARY_VALUE = 1
_VALUE_TAG, _VALUE_SIMPLE, _VALUE_TENSOR = 1, 2, 8
_TENSOR_TYPE, _TENSOR_CONTENT, _TENSOR_FLOATS, _TENSOR_DOUBLES, _TENSOR_STRINGS = 1, 4, 5, 6, 8
_SIZE_BY_TYPE = {1: 4, 2: 8}  # DT_FLOAT and DT_DOUBLE

_KIND = "TensorBoard log"
_BLOCK = 1 << 22
_MAX_SCALAR_RECORD = 1 << 20  # longer records hold images or graphs, and are passed over
_MAX_TEXTS = 20  # a trainer's arguments come first; later texts are samples of the model's output
FRAME, _TRAILER = 12, 4  # a length and its checksum come before each record, and a checksum after it
_LENGTH = struct.Struct("<Q").unpack_from
_CHECKSUM = struct.Struct("<I").unpack_from
_NUMBER_BY_SIZE = {4: struct.Struct("<f"), 8: struct.Struct("<d")}
# The usual event: a wall time, a step, and a summary that starts with a value's tag.
_USUAL = re.compile(
    rb"\x09.{8}(?:\x10([\x80-\xff]{0,8}[\x00-\x7f]))?(\x2a[\x00-\x7f]\x0a[\x00-\x7f]\x0a)", re.DOTALL
).match


def _masked(data: bytes) -> int:
    checksum: int = crc32c(data)
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_event_file(head: bytes) -> bool:
    return len(head) >= FRAME and _masked(head[:8]) == _CHECKSUM(head, 8)[0]


def is_event_name(path: Path) -> bool:
    return "tfevents" in path.name


def _scalar_bytes(value: dict[int, Any]) -> bytes | None:
    """The old `simple_value`, or a float or double tensor of one element."""
    raw, size = value.get(_VALUE_SIMPLE), _SIZE_BY_TYPE.get(1)
    if raw is None:
        tensor = dict(fields(value.get(_VALUE_TENSOR, b"")))
        raw = tensor.get(_TENSOR_CONTENT) or tensor.get(_TENSOR_FLOATS) or tensor.get(_TENSOR_DOUBLES)
        size = _SIZE_BY_TYPE.get(tensor.get(_TENSOR_TYPE, 0))
    return raw if isinstance(raw, bytes) and len(raw) == size else None


class _Shortcut(NamedTuple):
    """Where the events of one tag go, and where in them the value lies."""

    add_step: Callable[[int], None]
    add_value: Callable[[float], None]
    unpack: Callable[[bytes, int], tuple[Any, ...]]
    offset: int


class _Run:
    """The wanted scalars of one run.

    Events of one tag differ only in time, step and value. So the first is decoded in full, and for the rest, the
    bytes up to the end of the tag lead straight to the column and the place of the value.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.columns: dict[str, tuple[array[int], array[float]]] = {}
        self.tags: dict[str, None] = {}
        self.texts: list[tuple[str, bytes]] = []
        self._shortcuts: dict[bytes, _Shortcut] = {}
        self._unwanted: set[bytes] = set()

    def add(self, event: bytes) -> None:
        usual = _USUAL(event)
        if not usual:
            self._decode(event)
            return
        start, end = usual.span(2)
        key = event[start : end + 1 + event[end]]
        if shortcut := self._shortcuts.get(key):
            add_step, add_value, unpack, offset = shortcut
            add_step(varint(usual[1])[0] if usual[1] else 0)
            add_value(unpack(event, start + offset)[0])
        elif key not in self._unwanted:
            self._learn(key, event, start)

    def _learn(self, key: bytes, event: bytes, start: int) -> None:
        values = self._decode(event)
        if len(values) != 1:
            return
        tag, raw = values[0]
        if raw is None or tag not in self.columns:
            self._unwanted.add(key)
            return
        # A value such as zero may also occur elsewhere in the event; then a later event gives the place.
        place = event.find(raw, start)
        if place == event.rfind(raw):
            steps, numbers = self.columns[tag]
            unpack = _NUMBER_BY_SIZE[len(raw)].unpack_from
            self._shortcuts[key] = _Shortcut(steps.append, numbers.append, unpack, place - start)

    def _decode(self, event: bytes) -> list[tuple[str, bytes | None]]:
        """Keep what is wanted of an event. Return each value's tag, with its bytes if it is a scalar."""
        message, found = dict(fields(event)), []
        for field, content in fields(message.get(_EVENT_SUMMARY, b"")):
            if field == _SUMMARY_VALUE:
                value = dict(fields(content))
                tag, raw = value.get(_VALUE_TAG, b"").decode(errors="replace"), _scalar_bytes(value)
                found.append((tag, raw))
                if raw:
                    self._keep_scalar(tag, message.get(_EVENT_STEP, 0), raw)
                elif len(self.texts) < _MAX_TEXTS:
                    self._keep_text(tag, value)
        return found

    def _keep_scalar(self, tag: str, step: int, raw: bytes) -> None:
        if tag not in self.tags and self.vocabulary.wants(Title(tag, tag)):
            self.columns[tag] = array("q"), array("d")
        self.tags[tag] = None
        if tag in self.columns:
            steps, numbers = self.columns[tag]
            steps.append(step)
            numbers.append(_NUMBER_BY_SIZE[len(raw)].unpack(raw)[0])

    def _keep_text(self, tag: str, value: dict[int, Any]) -> None:
        text = dict(fields(value.get(_VALUE_TENSOR, b""))).get(_TENSOR_STRINGS)
        if isinstance(text, bytes):
            self.texts.append((tag, text))

    def take(self) -> Table:
        """What has been added since the last call."""
        columns = Columns()
        for tag, (steps, numbers) in self.columns.items():
            columns.add(Title(tag, tag), steps, numbers)
            del steps[:], numbers[:]  # in place, since the shortcuts append to them
        titles = plain_titles(list(self.tags))
        return Table(_KIND, columns.finished(), titles, rows_are_steps=True, is_binary=True, texts=tuple(self.texts))


class EventReader:
    """Takes a file's bytes in pieces of any size. A record that is cut short waits for its end."""

    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        self._name, self._run = name, _Run(vocabulary)
        self._rest = b""
        self.unwanted_bytes = 0  # the rest of a long record. A caller that seeks past them sets this to 0

    def read(self, blocks: Iterable[bytes]) -> Table:
        try:
            for block in blocks:
                self._add(block)
        except LrschedError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, struct.error) as error:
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
