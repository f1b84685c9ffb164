"""JSON Lines, and whole JSON files that hold a list of records or a list for each column."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Title, Vocabulary, plain_titles
from lrsched_cli.evidence.tables.cells import BATCH, Columns
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.json_text import json_record

_MAX_KEYS = 5_000  # beyond these, only the wanted ones are listed


class _Collector:
    """Gathers the wanted keys of records into columns. One level of nesting is read, as `outer.inner`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.columns = Columns()
        self.names: dict[str, None] = {}

    def add(self, rows: Sequence[int], records: Sequence[Any], prefix: str = "") -> None:
        records = [record if type(record) is dict else {} for record in records]
        keys = list(dict.fromkeys(chain.from_iterable(records)))
        if len(keys) > _MAX_KEYS:
            keys = [key for key in keys if self._wants(prefix + key)][:_MAX_KEYS]
        for key in keys:
            name = prefix + key
            self.names[name] = None
            first = next(record[key] for record in records if key in record)
            if not prefix and type(first) is dict:
                self.add(rows, [record.get(key) for record in records], f"{name}.")
            elif self._wants(name):
                self.columns.add(Title(name, name), rows, [record.get(key) for record in records])

    def table(self, kind: str, header: Mapping[str, Any] | None = None) -> Table:
        return Table(kind, self.columns.finished(), plain_titles(list(self.names)), header=header or {})

    def _wants(self, name: str) -> bool:
        return self.vocabulary.wants(Title(name, name))


class JsonLinesReader:
    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        self._name, self._vocabulary = name, vocabulary
        self._lines_read = 0
        self._broken: LrschedError | None = None

    def read(self, lines: Iterable[str]) -> Table:
        collector, rest = _Collector(self._vocabulary), iter(lines)
        while batch := list(islice(rest, BATCH)):
            numbers, records = [], []
            for number, line in enumerate(batch, self._lines_read + 1):
                if not line.lstrip().startswith("{"):
                    continue
                if self._broken:
                    raise self._broken
                try:
                    records.append(json_record(line))
                    numbers.append(number)
                except ValueError as error:
                    # A running job may have written only part of its last line, so it is an error once another comes.
                    message = f"{self._name}: line {number} is not valid JSON: {error}. Repair or delete it."
                    self._broken = LrschedError(message)
                    if line.endswith("}\n"):
                        raise self._broken from None
            self._lines_read += len(batch)
            collector.add(numbers, records)
        return collector.table("JSON Lines log")


def read_json(data: Any, vocabulary: Vocabulary) -> Table:
    """A list of records, a mapping that holds one, a mapping of columns, or a single record."""
    if not isinstance(data, dict):
        return records_table(data if isinstance(data, list) else [], vocabulary)
    lists = {key: value for key, value in data.items() if isinstance(value, list) and value}
    if records := next((value for value in lists.values() if isinstance(value[0], dict)), None):
        return records_table(records, vocabulary)
    titles = plain_titles(list(lists))
    wanted = list(filter(vocabulary.wants, titles))
    if len(wanted) < 2:
        return records_table([data], vocabulary)
    columns = Columns()
    for title in wanted:
        columns.add(title, range(1, len(lists[title.text]) + 1), lists[title.text])
    return Table("JSON log", columns.finished(), titles)


def records_table(
    records: Sequence[Any], vocabulary: Vocabulary, kind: str = "JSON log", header: Mapping[str, Any] | None = None
) -> Table:
    collector = _Collector(vocabulary)
    collector.add(range(1, len(records) + 1), records)
    return collector.table(kind, header)
