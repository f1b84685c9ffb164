"""JSON Lines, a passage at a time, each in the fastest of three ways that can read it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Vocabulary
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.json_records import PHASE_KEYS, Collector
from lrsched_cli.evidence.tables.pieces import lines_of
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.json_text import json_record

_MAX_FIELDS = 100  # a struct has room for each, however few its line holds


class JsonLinesReader:
    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        self._name = name
        self._lines_read = 0
        self._collector = Collector(vocabulary)

    def read(self, passages: Iterable[str]) -> Table:
        self._collector.columns = Columns()
        for passage in filter(None, passages):
            rows = range(self._lines_read + 1, self._lines_read + 1 + _line_count(passage))
            self._lines_read += len(rows)
            if not (self._add_as_structs(rows, passage) or self._add_as_list(rows, passage)):
                self._add_one_by_one(rows, lines_of(passage))
        return self._collector.table("JSON Lines log")

    def _add_as_structs(self, rows: range, passage: str) -> bool:
        """The usual case: each line is a record with no new key. Structs are far cheaper to make than dicts."""
        keys = self._collector.outer_keys
        if not 0 < len(keys) <= _MAX_FIELDS or any(key in keys for key in PHASE_KEYS):
            return False
        try:
            records = _decoder(tuple(keys)).decode_lines(passage)
        except (msgspec.DecodeError, ValueError, RecursionError):  # a ValueError for a key with a quote in it
            return False
        if len(records) != len(rows):
            return False
        self._collector.add_keys(rows, list(keys), partial(_field_values, records, list(keys)))
        return True

    def _add_as_list(self, rows: range, passage: str) -> bool:
        """Each line is one value. As one list they parse in half the time."""
        try:
            records = json_record("[" + passage.removesuffix("\n").replace("\n", ",") + "]")
        except ValueError:
            return False
        if len(records) != len(rows):
            return False
        self._collector.add(rows, records)
        return True

    def _add_one_by_one(self, rows: range, lines: Sequence[str]) -> None:
        numbers, records = [], []
        for number, line in zip(rows, lines, strict=True):
            if not line.lstrip().startswith("{"):
                continue
            try:
                records.append(json_record(line))
            except ValueError as error:
                records.append(self._after_tear(line, f"line {number} is not valid JSON: {error}"))
            numbers.append(number)
        self._collector.add(numbers, records)

    def _after_tear(self, line: str, problem: str) -> Any:
        """A killed job leaves half a record, and the next launch may append to that very line."""
        if not line.rstrip().endswith("}"):
            return None
        opening = line.lstrip().partition(":")[0]
        starts = [at for at in (line.rfind(opening), line.rfind('{"')) if at > line.find("{")]
        for start in starts:
            with suppress(ValueError):
                return json_record(line[start:])
        if line.count("{") > line.count("}"):
            return None
        raise LrschedError(f"{self._name}: {problem}. Repair or delete it.")


def _line_count(passage: str) -> int:
    ends = np.count_nonzero(np.frombuffer(passage.encode(), np.uint8) == ord("\n"))  # sooner than str.count
    return int(ends) + (not passage.endswith("\n"))


@lru_cache(maxsize=1)
def _decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Of records that have only these keys. A key need not be a Python name, so its field is named by its place."""
    fields = [(f"field{place}", Any, msgspec.field(default=None, name=key)) for place, key in enumerate(keys)]
    return msgspec.json.Decoder(msgspec.defstruct("Record", fields, forbid_unknown_fields=True, gc=False))


def _field_values(records: Sequence[Any], keys: Sequence[str], key: str) -> Iterable[Any]:
    return map(attrgetter(f"field{keys.index(key)}"), records)
