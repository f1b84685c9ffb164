"""The framing of a `.wandb` file: LevelDB's log, with a header of its own and a plain CRC-32.

The file is cut into blocks of 32 KiB. A record is one chunk, or several if it crosses the end of a block.
"""

import struct
from collections.abc import Iterator
from zlib import crc32

from lrsched_cli.formats.file_kinds import WANDB_MARK

MAX_RECORD_BYTES = 256 * 10**6
_BLOCK = 32_768
_FILE_HEADER = len(WANDB_MARK) + 1
_VERSIONS = (0, 1)  # 1 has typed values in place of JSON text
_CHUNK_HEADER = struct.Struct("<IHB")  # the checksum, the length and the kind
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_CHECKSUM_OF_KIND = [crc32(bytes([kind])) for kind in range(256)]


class Framing:
    """Takes a file's bytes in pieces of any size. A record that is cut short waits for its end.

    Damage raises ValueError.
    """

    def __init__(self) -> None:
        self._rest = b""
        self._offset = 0  # of `_rest` in the file
        self._record: bytearray | None = None  # one that has begun and not ended
        self._has_ended = False

    def records(self, piece: bytes) -> Iterator[bytes]:
        data, at = self._rest + piece, 0
        if self._has_ended:
            self._end(data)
            return
        if not self._offset and len(data) >= _FILE_HEADER:
            _check_header(data)
            at = _FILE_HEADER
        unpack, header, size, offset = _CHUNK_HEADER.unpack_from, _CHUNK_HEADER.size, len(data), self._offset
        while at + header <= size:
            room = _BLOCK - (offset + at) % _BLOCK
            if room < header:
                at += room
                continue
            checksum, length, kind = unpack(data, at)
            if not (kind or length or checksum):
                self._end(data[at:])
                return
            if header + length > room:
                raise ValueError(f"a record at byte {offset + at:,} runs over its block")
            if at + header + length > size:
                break
            chunk = data[at + header : at + header + length]
            if crc32(chunk, _CHECKSUM_OF_KIND[kind]) != checksum:
                raise ValueError(f"a record at byte {offset + at:,} fails its checksum")
            at += header + length
            if kind == _WHOLE and self._record is None:
                yield chunk
            elif (record := self._joined(kind, chunk)) is not None:
                yield record
        self._rest, self._offset = data[at:], offset + at

    def _joined(self, kind: int, chunk: bytes) -> bytes | None:
        """The record, if this chunk completes it."""
        if kind not in ((_FIRST,) if self._record is None else (_MIDDLE, _LAST)):
            raise ValueError("the parts of a record are out of order")
        record = self._record or bytearray()
        record += chunk
        if len(record) > MAX_RECORD_BYTES:
            raise ValueError(f"a record is over the limit of {MAX_RECORD_BYTES // 10**6} MB")
        self._record = None if kind == _LAST else record
        return bytes(record) if kind == _LAST else None

    def _end(self, tail: bytes) -> None:
        """A machine that loses power may leave zeros at the end of a file."""
        if tail.count(0) < len(tail):
            raise ValueError("records follow a stretch of zeros")
        self._rest, self._has_ended = b"", True


def _check_header(data: bytes) -> None:
    if not data.startswith(WANDB_MARK):
        raise ValueError("it does not start as one does")
    if (version := data[len(WANDB_MARK)]) not in _VERSIONS:
        raise ValueError(f"its format has version {version}, and lrsched knows 0 and 1")
