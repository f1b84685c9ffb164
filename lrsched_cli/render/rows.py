"""A schedule's rows, as a table, as JSON and as CSV, made in chunks."""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from typing import Any, BinaryIO

import numpy as np

from lrsched_cli.core.sampling import corners, distinct, grid, jumps
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.core.segments import Ints
from lrsched_cli.memory import keep_freed_memory
from lrsched_cli.render.table_layout import Column, lay_out
from lrsched_cli.render.terminal import Page

_CHUNK = 1 << 13
_MAX_BOUNDARIES = 12  # with three rows each, about one screen
_MAX_JUMPS = 4096
_SAMPLE_ROWS = 200  # of each range, to measure the columns by
_MAX_DECIMALS = 9
_EXAMPLES, _PHASE = 2, 3  # their places among the columns


def around_boundaries(schedule: Schedule) -> list[range]:
    """The rows before, at and after each phase boundary, and the first few other corners and jumps."""
    others = distinct(np.concatenate([corners(schedule), jumps(schedule, 0, schedule.total, _MAX_JUMPS)[0]]))
    edges = [*(first for first, _ in schedule.phases[:_MAX_BOUNDARIES]), *others[:_MAX_BOUNDARIES], schedule.total]
    updates = distinct(np.add.outer(edges, [-1, 0, 1]))
    return [range(update, update + 1) for update in updates.tolist() if 0 <= update <= schedule.total]


def header(schedule: Schedule, *, in_epochs: bool = False) -> list[str]:
    """The names of the columns that this schedule has."""
    if in_epochs:
        return ["epoch", "lr", "examples", "phase"]
    batches = schedule.batches
    names = ["update", "lr", batches.label("examples"), "phase"]
    if batches.known and batches.sequence_length:
        names.append(batches.label("tokens"))
    if batches.updates_per_epoch:
        names.append("epoch")
    return names


def _columns(schedule: Schedule, updates: Ints) -> list[Any]:
    """In the order of `header`. The phase is an index into the schedule's phases; unknown examples are None."""
    batches = schedule.batches
    examples = batches.examples(updates) if batches.known else None
    columns = [updates, schedule.lr(updates), examples, schedule.phase_index(updates)]
    if examples is not None and batches.sequence_length:
        columns.append(examples * batches.sequence_length)
    return [*columns, batches.progress(updates, "epochs")] if batches.updates_per_epoch else columns


def _chunks(ranges: Sequence[range]) -> Iterator[Ints]:
    pending: list[Ints] = []
    size = 0
    for span in ranges:
        for start in range(0, len(span), _CHUNK):
            part = span[start : start + _CHUNK]
            pending.append(np.arange(part.start, part.stop, part.step))
            size += len(part)
            if size >= _CHUNK:
                yield np.concatenate(pending)
                pending, size = [], 0
    if pending:
        yield np.concatenate(pending)


def _rows(schedule: Schedule, updates: Ints) -> Iterator[tuple[Any, ...]]:
    columns: list[Any] = [
        [None] * len(updates) if column is None else column.tolist() for column in _columns(schedule, updates)
    ]
    columns[_PHASE] = [schedule.phases[index][1] for index in columns[_PHASE]]
    return zip(*columns, strict=True)


def write_csv(schedule: Schedule, ranges: Sequence[range], file: BinaryIO, advance: Callable[[int], None]) -> None:
    """Every float reads back exactly."""
    from lrsched_cli.render.csv_text import lines, number_cells, word_cells

    names, phases = header(schedule), [name for _, name in schedule.phases]

    def cells(place: int, column: Any, count: int) -> Any:
        end = b"\n" if place == len(names) - 1 else b","
        if column is None:
            return np.full(count, end)
        return word_cells(phases, column, end) if place == _PHASE else number_cells(column, end)

    keep_freed_memory()
    file.write(",".join(names).encode() + b"\n")
    for updates in _chunks(ranges):
        columns = enumerate(_columns(schedule, updates))
        file.write(lines([cells(place, column, len(updates)) for place, column in columns]))
        advance(len(updates))


def write_json(schedule: Schedule, ranges: Sequence[range], file: BinaryIO, *, in_epochs: bool = False) -> None:
    """One object, whose `rows` are keyed by the names in `header`."""
    import orjson

    names = header(schedule, in_epochs=in_epochs)
    file.write(b'{"rows":[')
    for number, updates in enumerate(_chunks(ranges)):
        rows = [dict(zip(names, row, strict=False)) for row in _rows(schedule, updates)]
        if schedule.batches.per_worker:
            rows = [{**row, "examples": None} for row in rows]
        if number > 0:
            file.write(b",")
        file.write(orjson.dumps(rows)[1:-1])
    file.write(b"]}\n")


def print_table(
    page: Page, schedule: Schedule, ranges: Sequence[range], *, mark_gaps: bool = False, in_epochs: bool = False
) -> None:
    """Aligned rows. With `mark_gaps`, a line of dots stands where updates are left out."""
    sample = np.concatenate([span.start + span.step * grid(0, len(span) - 1, _SAMPLE_ROWS) for span in ranges])
    is_every_row = len(sample) == sum(map(len, ranges))
    decimals = max(map(_decimals, schedule.lr(sample).tolist())) if is_every_row else _MAX_DECIMALS
    formats = {"lr": f".{decimals}e", "phase": "", "epoch": "," if in_epochs else ".4f"}
    columns = [
        Column(name, cell, formats.get(name, ","), is_left=cell == _PHASE)
        for cell, name in enumerate(header(schedule, in_epochs=in_epochs))
        if cell != _EXAMPLES or schedule.batches.known
    ]
    layout = lay_out(columns, list(_rows(schedule, sample)))
    page.line(layout.header, "bold")
    for updates in _chunks(ranges):
        lines = list(map(str.rstrip, starmap(layout.row.format, _rows(schedule, updates))))
        if mark_gaps:
            for gap in reversed(np.flatnonzero(np.diff(updates) > 1)):
                lines.insert(gap + 1, "  " + "...".rjust(layout.widths[0]))
        sys.stdout.write("\n".join(lines) + "\n")


def _decimals(rate: float) -> int:
    """The digits that a rate needs after the point, in scientific notation."""
    mantissa = f"{rate:.{_MAX_DECIMALS}e}".partition("e")[0]
    return max(1, len(mantissa.partition(".")[2].rstrip("0")))
