"""Parsed JSON as a table: a list of records, or a list for each column."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any

from lrsched_cli.evidence.names import Title, Vocabulary, loss_rank, plain_titles
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.table import Table

_MAX_KEYS = 5_000  # beyond these, only the wanted ones are listed
PHASE_KEYS = ("mode", "phase", "split", "stage")
_VALIDATION = ("val", "eval", "test")


class Collector:
    """Gathers the wanted keys of records into columns. One level of nesting is read, as `outer.inner`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.columns = Columns()
        self.names: dict[str, None] = {}
        self.outer_keys: dict[str, None] = {}
        self.has_training_rates = False

    def add(self, rows: Sequence[int], records: Sequence[Any], prefix: str = "") -> None:
        if set(map(type, records)) != {dict}:
            records = [record if type(record) is dict else {} for record in records]
        keys = _keys_of(records)
        if not prefix and (phase := next((key for key in PHASE_KEYS if key in keys), None)):
            records = self._without_validation(records, phase)
        if len(keys) > _MAX_KEYS:
            keys = [key for key in keys if self._wants(prefix + key)][:_MAX_KEYS]
        if not prefix:
            self.outer_keys |= dict.fromkeys(keys)
        self.add_keys(rows, keys, partial(_values_of, records), prefix)

    def add_keys(
        self, rows: Sequence[int], keys: Iterable[str], values_of: Callable[[str], Iterable[Any]], prefix: str = ""
    ) -> None:
        """`values_of` gives a key's value in each row, or None where it has none."""
        for key in keys:
            name = prefix + key
            self.names[name] = None
            first = next((value for value in values_of(key) if value is not None), None)
            if not prefix and type(first) is dict:
                self.add(rows, list(values_of(key)), f"{name}.")
            elif first is not None and self._wants(name):
                self.columns.add(Title(name, name), rows, list(values_of(key)))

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


def _values_of(records: Sequence[dict[str, Any]], key: str) -> Iterable[Any]:
    return map(dict.get, records, repeat(key))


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
    collector = Collector(vocabulary)
    collector.add(range(1, len(records) + 1), records)
    return collector.table(kind, header)
