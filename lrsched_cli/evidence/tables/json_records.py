"""JSON Lines, and whole JSON files that hold a list of records or a list for each column."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Title, Vocabulary, loss_rank, plain_titles
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.pieces import lines_of
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.json_text import json_record

_MAX_KEYS = 5_000  # beyond these, only the wanted ones are listed
_PHASE_KEYS = ("mode", "phase", "split", "stage")
_VALIDATION = ("val", "eval", "test")


class _Collector:
    """Gathers the wanted keys of records into columns. One level of nesting is read, as `outer.inner`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.columns = Columns()
        self.names: dict[str, None] = {}
        self.has_training_rates = False

    def add(self, rows: Sequence[int], records: Sequence[Any], prefix: str = "") -> None:
        if set(map(type, records)) != {dict}:
            records = [record if type(record) is dict else {} for record in records]
        keys = _keys_of(records)
        if not prefix and (phase := next((key for key in _PHASE_KEYS if key in keys), None)):
            records = self._without_validation(records, phase)
        if len(keys) > _MAX_KEYS:
            keys = [key for key in keys if self._wants(prefix + key)][:_MAX_KEYS]
        for key in keys:
            name = prefix + key
            self.names[name] = None
            first = next((record[key] for record in records if key in record), None)
            if not prefix and type(first) is dict:
                self.add(rows, _values_of(key, records), f"{name}.")
            elif self._wants(name):
                self.columns.add(Title(name, name), rows, _values_of(key, records))

    def _without_validation(self, records: Sequence[dict[str, Any]], phase: str) -> Sequence[dict[str, Any]]:
        """Such rows count their own batches. They stay only in a log whose other rows have no rate."""
        training = [{} if str(record.get(phase)).lower().startswith(_VALIDATION) else record for record in records]
        self.has_training_rates |= any(map(self.vocabulary.is_rate, plain_titles(list(set().union(*training)))))
        return training if self.has_training_rates else records

    def table(self, kind: str, header: Mapping[str, Any] | None = None) -> Table:
        return Table(kind, self.columns.finished(), plain_titles(list(self.names)), header=header or {})

    def _wants(self, name: str) -> bool:
        return self.vocabulary.wants(Title(name, name))


def _keys_of(records: Sequence[dict[str, Any]]) -> list[str]:
    """In the order in which they first come. Mostly the first record has them all, which a set tells sooner."""
    if records and len(set().union(*records)) == len(records[0]):
        return list(records[0])
    return list(dict.fromkeys(chain.from_iterable(records)))


def _values_of(key: str, records: Sequence[dict[str, Any]]) -> list[Any]:
    return list(map(dict.get, records, repeat(key)))


class JsonLinesReader:
    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        self._name, self._vocabulary = name, vocabulary
        self._lines_read = 0
        self._collector = _Collector(vocabulary)

    def read(self, passages: Iterable[str]) -> Table:
        self._collector.columns = Columns()
        for passage in filter(None, passages):
            first = self._lines_read + 1
            if records := _all_at_once(passage):
                self._lines_read += len(records)
                self._collector.add(range(first, self._lines_read + 1), records)
            else:
                self._one_by_one(lines_of(passage))
        return self._collector.table("JSON Lines log")

    def _one_by_one(self, lines: Sequence[str]) -> None:
        numbers, records = [], []
        for number, line in enumerate(lines, self._lines_read + 1):
            if not line.lstrip().startswith("{"):
                continue
            try:
                records.append(json_record(line))
            except ValueError as error:
                records.append(self._after_tear(line, f"line {number} is not valid JSON: {error}"))
            numbers.append(number)
        self._lines_read += len(lines)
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


def _all_at_once(passage: str) -> list[Any] | None:
    """The usual case: each line is one value. As one list they parse in half the time."""
    lines = passage.removesuffix("\n")
    count = np.count_nonzero(np.frombuffer(lines.encode(), np.uint8) == ord("\n")) + 1  # sooner than str.count
    with suppress(ValueError):
        records = json_record("[" + lines.replace("\n", ",") + "]")
        return records if len(records) == count else None
    return None


def read_json(data: Any, vocabulary: Vocabulary) -> Table:
    """A list of records, a mapping that holds one, a mapping of columns, or a single record."""
    if not isinstance(data, dict):
        return records_table(data if isinstance(data, list) else [], vocabulary)
    first = None
    for table in _tables_in(data, vocabulary):
        if any(map(vocabulary.is_rate, table.titles)):
            return table
        first = first or table
    return first or records_table([data], vocabulary)  # beside a history without rates, a lone rate is a setting


def _tables_in(data: Mapping[str, Any], vocabulary: Vocabulary) -> Iterator[Table]:
    """Each list of records and each mapping of columns, at the top and then one level down, as under `history`."""
    for part in (data, *(value for value in data.values() if isinstance(value, dict))):
        lists = {key: value for key, value in part.items() if isinstance(value, list) and value}
        columns = {key: value for key, value in lists.items() if not isinstance(value[0], dict)}
        yield from (records_table(value, vocabulary) for key, value in lists.items() if key not in columns)
        if columns and not _is_one_record(data, columns, vocabulary):
            yield _columns_table(columns, vocabulary)


def _is_one_record(data: Mapping[str, Any], lists: Mapping[str, list[Any]], vocabulary: Vocabulary) -> bool:
    """Beside a single step, a list of rates is that step's groups, unless a step or a loss is listed with each."""
    has_one_step = any(type(data[title.text]) is int for title in filter(vocabulary.is_step, plain_titles(list(data))))
    is_history = any(vocabulary.is_step(each) or loss_rank(each.text) is not None for each in plain_titles(list(lists)))
    return has_one_step and not is_history


def _columns_table(lists: Mapping[str, list[Any]], vocabulary: Vocabulary) -> Table:
    titles, columns = plain_titles(list(lists)), Columns()
    for title in filter(vocabulary.wants, titles):
        columns.add(title, range(1, len(lists[title.text]) + 1), lists[title.text])
    return Table("JSON log", columns.finished(), titles)


def records_table(
    records: Sequence[Any], vocabulary: Vocabulary, kind: str = "JSON log", header: Mapping[str, Any] | None = None
) -> Table:
    collector = _Collector(vocabulary)
    collector.add(range(1, len(records) + 1), records)
    return collector.table(kind, header)
