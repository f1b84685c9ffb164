"""JSON Lines, `trainer_state.json` and other whole-file JSON logs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.cells import BATCH, Cells, column_of
from lrsched_cli.evidence.names import is_wanted
from lrsched_cli.evidence.records import MAX_GROUPS, Column, LogOptions, Table

_MAX_KEYS = 5_000


def parse_json(text: str | bytes, name: str) -> Any:
    """Unlike strict parsers, this one reads the NaN that Python writes for a diverged loss."""
    try:
        return from_json(text)
    except ValueError as error:
        raise LrschedError(
            f"{name}: not valid JSON: {error}. If it was still being written, use a complete copy."
        ) from None


class Collector:
    """Gathers the wanted keys of records into columns."""

    def __init__(self, options: LogOptions) -> None:
        self.options = options
        self.columns: dict[str, Cells] = defaultdict(Cells)
        self.names: dict[str, None] = {}

    def add(self, rows: Sequence[int], records: Sequence[Any], prefix: str = "") -> None:
        records = [record if type(record) is dict else {} for record in records]
        keys = dict.fromkeys(chain.from_iterable(records))
        if len(keys) > _MAX_KEYS:
            keys = {key: None for key in keys if is_wanted(prefix + key, self.options)}
        for key in islice(keys, _MAX_KEYS):
            name = prefix + key
            is_nested = not prefix and type(next(record[key] for record in records if key in record)) is dict
            self.names[name] = None
            if is_nested or is_wanted(name, self.options):
                cells = [record.get(key) for record in records]
                if is_nested:
                    self.add(rows, cells, f"{name}.")
                else:
                    self._extend(name, rows, cells)

    def _extend(self, name: str, rows: Sequence[int], cells: list[Any]) -> None:
        first = next((cell for cell in cells if cell is not None), None)
        if type(first) is list and "[" not in name:  # one rate for each parameter group
            for group in range(min(len(first), MAX_GROUPS)):
                items = [cell[group] if type(cell) is list and len(cell) > group else None for cell in cells]
                self._extend(
                    f"{name}[{group}]" if group else name, rows, [None if type(i) is list else i for i in items]
                )
            return
        self.columns[name].add(rows, cells)

    def table(self, kind: str, **facts: Any) -> Table:
        return Table(kind, {name: cells.column() for name, cells in self.columns.items()}, list(self.names), **facts)


def read_json_lines(lines: Iterable[str], name: str, options: LogOptions) -> Table:
    collector = Collector(options)
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.lstrip().startswith("{"))
    while batch := list(islice(numbered, BATCH)):
        records = []
        for number, line in batch:
            try:
                records.append(from_json(line))
            except ValueError as error:
                # A running job may have written only part of its last line.
                if line.endswith("}\n") or number != batch[-1][0] or next(numbered, None):
                    raise LrschedError(
                        f"{name}: line {number} is not valid JSON: {error}. Repair or delete it."
                    ) from None
        collector.add([number for number, _ in batch[: len(records)]], records)
    return collector.table("JSON Lines log")


def read_json(data: Any, options: LogOptions) -> Table:
    collector = Collector(options)
    if isinstance(data, dict) and isinstance(history := data.get("log_history"), list):
        collector.add(range(1, len(history) + 1), history)
        total = data.get("max_steps")
        # The key came in transformers 4.50, and the logged rate changed in 4.51.
        counting = "trainer" if "best_global_step" in data else "next"
        return collector.table(
            "Trainer state", counting=counting, total=total if type(total) is int and total > 0 else None
        )
    if isinstance(data, dict):
        if sampled := {key: column for key, value in data.items() if (column := _sampled(value))}:
            kept = {key: column for key, column in sampled.items() if is_wanted(key, options)}
            return Table("table of Megatron values", kept, list(sampled), rows_are_steps=True)
        lists = {key: value for key, value in data.items() if isinstance(value, list) and value}
        nested = [value for value in lists.values() if isinstance(value[0], dict)]
        if lists and not nested and sum(is_wanted(key, options) for key in lists) > 1:
            return Table("JSON log", {key: column_of(range(1, len(cells) + 1), cells) for key, cells in lists.items()})
        data = nested[0] if nested else [data]
    records = data if isinstance(data, list) else []
    # TensorBoard's JSON download is a list of [wall time, step, value].
    records = [{"step": row[1], "lr": row[2]} if type(row) is list and len(row) == 3 else row for row in records]
    collector.add(range(1, len(records) + 1), records)
    return collector.table("JSON log")


def _sampled(entry: Any) -> Column | None:
    """One of Megatron's golden values: a list sampled at an interval, or a mapping from the step."""
    match entry:
        case {"values": dict(values)} if all(step.isdecimal() and len(step) < 15 for step in values):
            return column_of([int(step) for step in values], list(values.values()))
        case {"values": list(values), "start_step": int(start), "step_interval": int(every)} if (
            0 <= start < 1e9 > every > 0
        ):
            return column_of(range(start, start + every * len(values), every), values)
    return None
