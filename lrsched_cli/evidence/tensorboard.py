"""TensorBoard event files: length-framed, checksummed protobuf records, of which only scalars are decoded."""

import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from google_crc32c import value as crc32c

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.cells import column_of
from lrsched_cli.evidence.json_logs import parse_json
from lrsched_cli.evidence.names import is_rate, is_wanted
from lrsched_cli.evidence.records import MAX_LOG_BYTES, LogOptions, Progress, Table
from lrsched_cli.formats.files import opened

_BLOCK = 1 << 22
_MAX_SCALAR_RECORD = 1 << 20  # longer records hold images or graphs, and are passed over
_ARGUMENTS_TAG = "args/text_summary"
_LENGTH = struct.Struct("<Q").unpack_from
_CHECKSUM = struct.Struct("<I").unpack_from
_FLOAT, _DOUBLE = struct.Struct("<f"), struct.Struct("<d")
# The usual event: a wall time, a step, and a summary that starts with a value's tag.
_USUAL = re.compile(
    rb"\x09.{8}(?:\x10([\x80-\xff]{0,8}[\x00-\x7f]))?(\x2a[\x00-\x7f]\x0a[\x00-\x7f]\x0a)", re.DOTALL
).match


def _masked(data: bytes) -> int:
    checksum: int = crc32c(data)
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_event_file(head: bytes) -> bool:
    return len(head) >= 12 and _masked(head[:8]) == _CHECKSUM(head, 8)[0]


def _varint(data: bytes, at: int = 0) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("a number runs on")


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field of a protobuf message: its number, and an int or its bytes."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 0:
            number, at = _varint(message, at)
            yield key >> 3, number
        else:
            size, at = _varint(message, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
            yield key >> 3, message[at : at + size]
            at += size


def _payload(value: dict[int, Any]) -> bytes | None:
    """The bytes of a scalar: the old `simple_value`, or a float or double tensor of one element."""
    if 2 in value:
        return bytes(value[2]) if isinstance(value[2], bytes) and len(value[2]) == 4 else None
    tensor = dict(_fields(value.get(8, b"")))
    size = {1: 4, 2: 8}.get(tensor.get(1, 0))
    raw = tensor.get(4) or tensor.get(5) or tensor.get(6)
    return raw if isinstance(raw, bytes) and len(raw) == size else None


class _Scalars:
    """The wanted scalars of one run."""

    def __init__(self, options: LogOptions) -> None:
        self.options = options
        self.columns: dict[str, tuple[array[int], array[float]]] = {}
        self.names: dict[str, None] = {}
        self.arguments: Any = None
        # Events of one tag differ only in time, step and value. So the first is decoded in full, and for the
        # rest, the bytes up to the end of the tag lead straight to the column and the place of the value.
        self._layouts: dict[bytes, tuple[Any, ...]] = {}

    def add(self, event: bytes) -> None:
        if usual := _USUAL(event):
            start, end = usual.span(2)
            key = event[start : end + 1 + event[end]]
            layout = self._layouts.get(key)
            if layout:
                add_step, add_value, unpack, offset = layout
                add_step(_varint(usual[1])[0] if usual[1] else 0)
                add_value(unpack(event, start + offset)[0])
            if layout is not None:
                return
        message = dict(_fields(event))
        values = [dict(_fields(value)) for number, value in _fields(message.get(5, b"")) if number == 1]
        for value in values:
            tag, raw = value.get(1, b"").decode(errors="replace"), _payload(value)
            layout = ()
            if tag == _ARGUMENTS_TAG and self.arguments is None:
                self.arguments = parse_json(dict(_fields(value[8]))[8], tag)
            if raw and self.names.setdefault(tag) is None and is_wanted(tag, self.options):
                steps, numbers = self.columns.setdefault(tag, (array("q"), array("d")))
                number = _FLOAT if len(raw) == 4 else _DOUBLE
                steps.append(message.get(2, 0))
                numbers.append(number.unpack(raw)[0])
                # A value such as zero may also occur elsewhere in the event; then a later event gives the place.
                place = event.find(raw, start) if usual else -1
                is_unique = place >= 0 and place == event.rfind(raw)
                layout = (steps.append, numbers.append, number.unpack_from, place - start) if is_unique else None
            if usual and len(values) == 1 and layout is not None:
                self._layouts[key] = layout


def _records(file: BinaryIO, progress: Progress) -> Iterator[bytes]:
    """The checked records. A last one that is cut short belongs to a job still running, and is left out."""
    data, at = b"", 0
    while block := file.read(_BLOCK):
        progress(len(block))
        data, at = data[at:] + block, 0
        size = len(data)
        while at + 12 <= size:
            (length,) = _LENGTH(data, at)
            end = at + 12 + length
            if end + 4 > size:
                if not is_event_file(data[at : at + 12]):
                    raise ValueError("a record's length fails its checksum")
                if length > _MAX_SCALAR_RECORD:
                    file.seek(min(end + 4 - size, MAX_LOG_BYTES), 1)
                    progress(end + 4 - size)
                    at = size
                break
            event = data[at + 12 : end]
            if _masked(event) != _CHECKSUM(data, end)[0]:
                raise ValueError("a record fails its checksum")
            yield event
            at = end + 4


def _read_run(paths: Sequence[Path], options: LogOptions, progress: Progress) -> _Scalars:
    scalars = _Scalars(options)
    for path in paths:
        with opened(path) as file:
            try:
                for event in _records(file, progress):
                    scalars.add(event)
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError, struct.error) as error:
                raise LrschedError(f"{path}: the event file is corrupt: {error}. Use an intact copy.") from None
    return scalars


def read_events(paths: Sequence[Path], name: str, options: LogOptions, progress: Progress) -> Table:
    """Each folder is a run of its own, unless it continues the one before, as a resume's does."""
    folders: dict[Path, list[Path]] = {}
    for path in sorted(paths, key=lambda path: [int(part) for part in re.findall(r"[0-9]+", path.name)]):
        folders.setdefault(path.parent, []).append(path)
    runs = {folder: _read_run(files, options, progress) for folder, files in folders.items()}
    starts = {
        folder: min(firsts)
        for folder, run in runs.items()
        if (firsts := [steps[0] for tag, (steps, _) in run.columns.items() if is_rate(tag) or tag == options.lr_key])
    }
    if sorted(set(starts.values())) != list(starts.values()):
        raise LrschedError(f"{name} holds several runs: {', '.join(map(str, list(starts)[:8]))}. Pass one of them.")
    columns: dict[str, tuple[array[int], array[float]]] = {}
    chosen = [runs[folder] for folder in starts or runs]
    for run in chosen:
        for tag, (steps, numbers) in run.columns.items():
            columns.setdefault(tag, (array("q"), array("d")))[0].extend(steps)
            columns[tag][1].extend(numbers)
    return Table(
        "TensorBoard log",
        {tag: column_of(*column) for tag, column in columns.items()},
        list({tag: None for run in chosen for tag in run.names}),
        rows_are_steps=True,
        arguments=next((run.arguments for run in chosen if isinstance(run.arguments, dict)), None),
    )
