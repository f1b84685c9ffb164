"""The records of a W&B run that bear on its rates: history, config and telemetry.

The field numbers are those of wandb_internal.proto and wandb_telemetry.proto, in wandb 0.17 and 0.32.
"""

import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from lrsched_cli.evidence.names import ROW, Title, Vocabulary, plain_titles
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.protobuf import fields, varint
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.trackers.contract import MAX_METRICS
from lrsched_cli.formats.json_text import json_record

OWN_STEP = "_step"

_HISTORY, _CONFIG, _TELEMETRY, _RUN, _EXIT = 2, 5, 11, 17, 18
_EXIT_CODE = 1
_RUN_ID, _RUN_CONFIG, _RUN_NAME, _RUN_START, _RUN_RESUMED = 1, 4, 8, 17, 18
_CONFIG_UPDATE, _CONFIG_REMOVE = 1, 2
_FEATURES, _SETS_STEP = 3, 61
_KEY, _NESTED_KEY, _INTEGER, _DOUBLE, _TEXT, _JSON, _VALUE_JSON = 1, 2, 5, 6, 7, 8, 16
_HISTORY_ITEM, _HISTORY_STEP = 1, 2
# Nearly every record is a number, and then a row of history or a summary.
_USUAL = re.compile(rb"(?:\x08[\x80-\xff]{0,9}[\x00-\x7f])?(?:(?P<history>\x12)|\x1a)").match
# As bytes in the file: the tags of an item, of its JSON value, and of its keys.
_ITEM_TAG, _VALUE_JSON_TAG = 0x0A, b"\x82\x01"
_KEY_TAGS = (0x0A, 0x12)
_SHORT = 0x80  # a length under this takes one byte
_MEDIA_MARK = "_type"  # a key of every image, table and histogram


class Identity(NamedTuple):
    id: str
    name: str
    started: int


def identity(record: bytes) -> Identity | None:
    """That of the run, if this is the record that states it."""
    if (message := dict(fields(record)).get(_RUN)) is None:
        return None
    run = dict(fields(message))
    seconds = dict(fields(run.get(_RUN_START, b""))).get(1, 0)
    return Identity(_text(run.get(_RUN_ID, b"")), _text(run.get(_RUN_NAME, b"")), seconds + 0)


class History:
    """The wanted metrics of a run, over all its launches. Nested keys are joined by dots, as W&B shows them."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._is_wanted: dict[str, bool] = {}
        self._names: dict[bytes, str] = {}  # by the bytes that spell an item's key
        self._media: set[str] = set()
        self._cells: dict[str, tuple[list[int], list[Any]]] = {}
        self._rows = self._rate_rows = 0
        self._first_rate: str | None = None
        self._next_step: int | None = 0  # if the step counts calls; None at a resume, where any may come
        self.sets_step = False  # the loop passes step= to log()
        self.has_finished = False

    def add(self, record: bytes, config: dict[str, Any]) -> None:
        """Take in a record. `config` is that of its launch."""
        if usual := _USUAL(record):
            if usual["history"]:  # else it is a summary, which only repeats the history
                length, start = varint(record, usual.end())
                self._add_row(record[start : start + length])
            return
        for field, message in fields(record):
            if field == _HISTORY:
                self._add_row(message)
            elif field == _CONFIG:
                _apply(message, config)
            elif field == _TELEMETRY:
                self.sets_step |= bool(dict(fields(dict(fields(message)).get(_FEATURES, b""))).get(_SETS_STEP))
            elif field == _EXIT:
                self.has_finished = not dict(fields(message)).get(_EXIT_CODE)
            elif field == _RUN:
                self.has_finished = False
                run = dict(fields(message))
                _apply(run.get(_RUN_CONFIG, b""), config)
                if run.get(_RUN_RESUMED):
                    self._next_step = None

    def _add_row(self, message: bytes) -> None:
        """The hot loop: it looks up each item's key by its bytes, and decodes only the values that are wanted."""
        row: dict[str, Any] = {}
        names, is_wanted, at, size = self._names, self._is_wanted, 0, len(message)
        while at < size and message[at] == _ITEM_TAG:
            length, start = (message[at + 1], at + 2) if message[at + 1] < _SHORT else varint(message, at + 1)
            at, key_end = start + length, start
            while key_end < at and message[key_end] in _KEY_TAGS and message[key_end + 1] < _SHORT:
                key_end += 2 + message[key_end + 1]
            name = names.get(message[start:key_end])
            if name is None or not message.startswith(_VALUE_JSON_TAG, key_end) or message[key_end + 2] >= _SHORT:
                self._add_item(message[start:at], message[start:key_end], row)
            elif message[key_end + 3 : key_end + 4] == b"{":
                self._put(name, json_record(message[key_end + 3 : at]), row)
            elif is_wanted[name]:
                row[name] = json_record(message[key_end + 3 : at])
        for field, content in fields(message[at:]):
            if field == _HISTORY_STEP:
                if OWN_STEP not in row:
                    row[OWN_STEP] = dict(fields(content)).get(1, 0)
            elif field == _HISTORY_ITEM:
                self._add_item(content, b"", row)
        self._keep(row)

    def _add_item(self, item: bytes, spelling: bytes, row: dict[str, Any]) -> None:
        path, value = _item(item)
        name = ".".join(path)
        self._put(name, value, row)
        if spelling not in self._names and name in self._is_wanted and spelling and _item(spelling)[0] == path:
            self._names[spelling] = name

    def _put(self, name: str, value: Any, row: dict[str, Any]) -> None:
        if type(value) is dict:
            for key, inner in () if _MEDIA_MARK in value else value.items():
                self._put(f"{name}.{key}", inner, row)
        elif self._wants(name):
            row[name] = value

    def _wants(self, name: str) -> bool:
        if name not in self._is_wanted:
            if len(self._is_wanted) >= MAX_METRICS:
                raise ValueError(f"it has more than the limit of {MAX_METRICS:,} metrics")
            if name.endswith(f".{_MEDIA_MARK}"):
                self._media.add(name.removesuffix(_MEDIA_MARK))
            self._is_wanted[name] = self._vocabulary.wants(Title(name, name))
        return self._is_wanted[name]

    def _is_media(self, name: str) -> bool:
        return any(name[: end + 1] in self._media for end, letter in enumerate(name) if letter == ".")

    def _keep(self, row: dict[str, Any]) -> None:
        self._rows += 1
        if type(step := row.get(OWN_STEP)) is int:
            # Older releases do not record that step= was passed, but calls are counted without gaps.
            self.sets_step |= self._next_step is not None and step not in (0, self._next_step)
            self._next_step = step + 1
        if self._first_rate is None:
            self._first_rate = min(filter(self._is_rate, row), default=None)
        if self._first_rate in row:
            row[ROW] = self._rate_rows
            self._rate_rows += 1
        for name, value in row.items():
            rows, values = self._cells.get(name) or self._cells.setdefault(name, ([], []))
            rows.append(self._rows)
            values.append(value)

    def _is_rate(self, name: str) -> bool:
        return self._vocabulary.is_rate(Title(name, name)) and not self._is_media(name)

    def take(self) -> Table:
        """What has been added since the last call."""
        columns = Columns()
        for name in sorted(self._cells):  # items come in no fixed order
            if not self._is_media(name):
                columns.add(Title(name, name), *self._cells[name])
        self._cells = {name: ([], []) for name in self._cells}
        names = [name for name in self._is_wanted if not self._is_media(name)]
        return Table(
            "W&B run", columns.finished(), plain_titles(sorted(names, key=lambda name: (name[:1] == "_", name)))
        )


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _item(item: bytes) -> tuple[list[str], Any]:
    """The key and the value of an item of the history or the config."""
    path, value = [], None
    for field, content in fields(item):
        if field in (_KEY, _NESTED_KEY) and content:
            path.append(_text(content))
        elif field in (_JSON, _VALUE_JSON) and content:
            value = json_record(_text(content))
        elif field == _INTEGER:
            value = (content >> 1) ^ -(content & 1)
        elif field == _DOUBLE:
            (value,) = struct.unpack("<d", content)
        elif field == _TEXT:
            value = _text(content)
    return path, value


def _changes(message: bytes) -> Iterator[tuple[bool, list[str], Any]]:
    for field, item in fields(message):
        if field in (_CONFIG_UPDATE, _CONFIG_REMOVE):
            yield field == _CONFIG_REMOVE, *_item(item)


def _apply(message: bytes, config: dict[str, Any]) -> None:
    for is_removal, path, value in _changes(message):
        if not path:
            continue
        holder = config
        for key in path[:-1]:
            # A copy, since a plan that was made of the earlier settings may still hold them.
            holder[key] = dict(holder[key]) if isinstance(holder.get(key), dict) else {}
            holder = holder[key]
        if is_removal:
            holder.pop(path[-1], None)
        else:
            holder[path[-1]] = value
