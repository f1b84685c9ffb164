"""One scalar downloaded from TensorBoard's page, as CSV or JSON. It is not named, so it is taken for the rate."""

from collections.abc import Sequence
from typing import Any

from lrsched_cli.evidence.names import Title, Vocabulary, plain_titles
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.tables.json_records import records_table
from lrsched_cli.evidence.tables.table import Table

_COLUMNS = ["wall time", "step", "value"]


def titles(header: Sequence[str]) -> list[Title] | None:
    if [text.lower() for text in header[:3]] != _COLUMNS:
        return None
    return [*plain_titles(header[:2]), Title(header[2], "lr"), *plain_titles(header[3:])]


def json_table(data: Any, vocabulary: Vocabulary) -> Table | None:
    if not (isinstance(data, list) and data and all(type(row) is list and len(row) == len(_COLUMNS) for row in data)):
        return None
    return records_table([{"step": step, "lr": value} for _, step, value in data], vocabulary)


PRODUCER = Producer("TensorBoard's download", titles=titles, json_table=json_table)
