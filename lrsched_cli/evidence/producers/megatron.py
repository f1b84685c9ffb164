"""Megatron-LM: its console lines, its TensorBoard tags and the golden values of its tests.

Each logs after the scheduler's step, so iteration s holds lr(s), the next update's rate.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lrsched_cli.evidence import names
from lrsched_cli.evidence.names import Vocabulary, plain_titles
from lrsched_cli.evidence.producers import megatron_checkpoints
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import NEXT_UPDATE, Log
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.table import Table

_RATE_TAG = "learning-rate"
_BY_OTHER_AXIS = (" vs samples", " vs tokens")  # copies of a tag
_MAX_STEP = 10**9


def json_table(data: Any, vocabulary: Vocabulary) -> Table | None:
    entries = data.items() if isinstance(data, dict) else ()
    sampled = {key: found for key, entry in entries if (found := _steps_and_values(entry))}
    if not sampled:
        return None
    titles, columns = plain_titles(list(sampled)), Columns()
    for title in filter(vocabulary.wants, titles):
        columns.add(title, *sampled[title.text])
    return Table("table of Megatron values", columns.finished(), titles, rows_are_steps=True)


def _steps_and_values(entry: Any) -> tuple[Sequence[int], list[Any]] | None:
    """One of the golden values: a mapping from the step, or a list sampled at an interval."""
    match entry:
        case {"values": dict(values)}:
            if all(step.isdecimal() and len(step) <= len(str(_MAX_STEP)) for step in values):
                return [int(step) for step in values], list(values.values())
        case {"values": list(values), "start_step": int(start), "step_interval": int(every)}:
            if 0 <= start < _MAX_STEP and 0 < every < _MAX_STEP:
                return range(start, start + every * len(values), every), values
    return None


def recognises(table: Table) -> bool:
    return table.rows_are_steps and any(metric.startswith(_RATE_TAG) for metric in table.metrics)


def is_rate(metric: str) -> bool:
    return names.is_rate(metric) and not metric.endswith(_BY_OTHER_AXIS)


def describe(log: Log, table: Table) -> Log:
    totals = table.columns.get(names.total_of(log.step_key))
    if totals and len(totals.values) and 0 < totals.values[-1] < _MAX_STEP:
        log = replace(log, total=int(totals.values[-1]))
    is_by_samples = log.groups[0].name.endswith(" vs samples")
    return replace(log, conventions=(NEXT_UPDATE,), unit="examples" if is_by_samples else log.unit)


PRODUCER = Producer(
    "Megatron",
    line_sign=r"iteration +\d+/ *\d+ \|.{0,400}?learning rate:",
    json_table=json_table,
    recognises=recognises,
    is_rate=is_rate,
    describe=describe,
    read_folder=megatron_checkpoints.read_folder,
    describe_file=megatron_checkpoints.describe_file,
)
