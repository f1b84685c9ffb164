"""TensorBoard's events, of which only scalars and text are decoded.

The field numbers are those of TensorBoard's event.proto, summary.proto and tensor.proto.
"""

import re
import struct
from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

from lrsched_cli.evidence.names import Title, Vocabulary, plain_titles
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.protobuf import fields, varint
from lrsched_cli.evidence.tables.table import Table

_EVENT_STEP, _EVENT_SUMMARY = 2, 5
_SUMMARY_VALUE = 1
_VALUE_TAG, _VALUE_SIMPLE, _VALUE_TENSOR = 1, 2, 8
_TENSOR_TYPE, _TENSOR_CONTENT, _TENSOR_FLOATS, _TENSOR_DOUBLES, _TENSOR_STRINGS = 1, 4, 5, 6, 8
_SIZE_BY_TYPE = {1: 4, 2: 8}  # DT_FLOAT and DT_DOUBLE

_KIND = "TensorBoard log"
_MAX_TEXTS = 20  # a trainer's arguments come first; later texts are samples of the model's output
_NUMBER_BY_SIZE = {4: struct.Struct("<f"), 8: struct.Struct("<d")}
# The usual event: a wall time, a step, and a summary that starts with a value's tag.
_USUAL = re.compile(
    rb"\x09.{8}(?:\x10([\x80-\xff]{0,8}[\x00-\x7f]))?(\x2a[\x00-\x7f]\x0a[\x00-\x7f]\x0a)", re.DOTALL
).match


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


class Scalars:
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
