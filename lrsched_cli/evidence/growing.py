"""One file or pipe that is being written: its new bytes, and the table that they have made so far."""

from pathlib import Path
from typing import BinaryIO

from lrsched_cli.errors import LrschedError, NothingYet
from lrsched_cli.evidence.logs import (
    BLOCK_BYTES,
    HEAD_BYTES,
    TextReader,
    is_document,
    read_document,
    text_reader,
    with_producer,
)
from lrsched_cli.evidence.names import Vocabulary
from lrsched_cli.evidence.producers import PLAIN
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import MAX_LOG_BYTES
from lrsched_cli.evidence.tables.delimited import HEADER_LINES
from lrsched_cli.evidence.tables.pieces import LineCutter, joined, lines_of
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.tables.tensorboard import FRAME, EventReader, is_event_file, is_event_name
from lrsched_cli.formats.files import as_text


class Cursor:
    """A place in a file. The file is the same one for as long as its first bytes, and the last ones read, stay."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._first = self._last = b""

    def read(self) -> bytes | None:
        """The next block, or None if the file has been replaced or truncated."""
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._offset)
            block = file.read(BLOCK_BYTES)
            # Checked after the read, so that a rewrite in the middle of it is seen too.
            if not (_holds(file, 0, self._first) and _holds(file, self._offset - len(self._last), self._last)):
                return None
        self._offset += len(block)
        self._first = (self._first + block[:HEAD_BYTES])[:HEAD_BYTES]
        self._last = (self._last + block[-HEAD_BYTES:])[-HEAD_BYTES:]
        return block


def _holds(file: BinaryIO, offset: int, expected: bytes) -> bool:
    file.seek(offset)
    return file.read(len(expected)) == expected


class GrowingTable:
    """Takes a log's bytes in pieces of any size, and gives its container only whole lines or records."""

    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        self._name, self._vocabulary = name, vocabulary
        self.table: Table | None = None
        self.producer = PLAIN
        self.obstacle: str | None = None  # why the table lacks rows that have been written
        self._head: bytes | None = b""  # until there is enough to tell events from text
        self._events: EventReader | None = None
        self._cutter = LineCutter()
        self._text: TextReader | None = None
        self._lines: list[str] = []  # until the container is sure, and all those of a JSON document
        self._held = 0  # bytes since the container last took any

    def add(self, block: bytes, *, is_last: bool = False) -> None:
        if self._head is not None:
            self._head += block
            if len(self._head) < FRAME and not is_last:
                return
            block, self._head = self._head, None
            if is_event_file(block) or is_event_name(Path(self._name)):
                self._events = EventReader(self._name, self._vocabulary)
            else:
                as_text(block[:HEAD_BYTES], Path(self._name))  # refuses what is not text
        if self._events:
            self._join(*with_producer(self._events.read([block])))
            return
        try:
            self._add_text(block, is_last=is_last)
        except NothingYet as error:
            self.obstacle = str(error)

    def _add_text(self, block: bytes, *, is_last: bool) -> None:
        passage = self._cutter.passage(block, is_last=is_last)
        self._held = 0 if passage and self._text else self._held + len(block)
        if self._held > MAX_LOG_BYTES:
            raise LrschedError(
                f"{self._name}: a line or JSON value is over the limit of {MAX_LOG_BYTES // 10**6:,} MB."
            )
        if self._text:
            if passage:
                self._join(*self._text([passage]))
            return
        # The first lines tell the container, so it is chosen anew until they have all come.
        self._lines += lines_of(passage)
        top = self._lines[:HEADER_LINES]
        if is_document(top or [self._cutter.unfinished]):
            self._read_document(may_be_whole=len(block) < BLOCK_BYTES or block.rstrip().endswith((b"}", b"]")))
        elif passage:
            read, lines, self.table = text_reader(top, self._name, self._vocabulary), self._lines, None
            if len(top) == HEADER_LINES:
                self._text, self._lines = read, []
            self._join(*read(["".join(lines)]))

    def _read_document(self, *, may_be_whole: bool) -> None:
        if may_be_whole:
            text = "".join([*self._lines, self._cutter.unfinished])
            self.table, self.producer = read_document(text, self._name, self._vocabulary)
            self.obstacle = None

    def _join(self, piece: Table, producer: Producer) -> None:
        self.obstacle = None
        if self.table is None or self.table.kind != piece.kind:
            self.table, self.producer = piece, producer
            return
        self.table = joined(self.table, piece)
        # A piece may lack the columns by which its writer is known.
        self.producer = with_producer(self.table)[1] if producer is with_producer(piece)[1] else producer
