"""Read a log: find its files, tell its container by the content, and then the program that wrote it."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.columns import to_log
from lrsched_cli.evidence.names import Title, Vocabulary, plain_titles
from lrsched_cli.evidence.producers import PLAIN, PRODUCERS
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import MAX_LOG_BYTES, Log, LogOptions, Progress
from lrsched_cli.evidence.tables.console import read_console
from lrsched_cli.evidence.tables.delimited import HEADER_LINES, find_header, read_delimited
from lrsched_cli.evidence.tables.json_records import read_json, read_json_lines
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.tables.tensorboard import is_event_file, is_event_name, read_events
from lrsched_cli.formats.files import as_text, opened
from lrsched_cli.formats.json_text import parse_json

_HEAD_BYTES = 4096
_BATCH_BYTES = 1 << 20
_JSON_START = re.compile(r'\{\s*["}]|\[\s*[{\[\]]')
_JSON_RECORD = re.compile(r'\{\s*".*\}')


def log_files(path: Path) -> list[Path]:
    """The files that a path stands for: itself, or the log in a folder."""
    if not path.is_dir():
        return [path]
    for producer in PRODUCERS:
        if file := producer.log_in_folder(path):
            return [file]
    events = [file for file in path.rglob("*tfevents*") if file.is_file() and file.stat().st_size]
    if not events:
        raise LrschedError(f"{path}: the folder holds no trainer's log or TensorBoard files. Pass the log itself.")
    return events


def read_log(path: Path, options: LogOptions, progress: Progress = lambda _: None) -> Log:
    files = log_files(path)
    name = str(path if is_event_name(files[0]) else files[0])
    table, producer = _read_table(files, name, Vocabulary(options, _may_be_rate, _titles), progress)
    log = to_log(table, producer, name, options, files)
    notes = [note for each in PRODUCERS if (note := each.export_note(log, table))]
    return replace(log, notes=(*log.notes, *notes))


def _may_be_rate(metric: str) -> bool:
    """Columns are kept before the producer is known, so any producer's name for a rate will do."""
    return any(is_rate(metric) for is_rate in {producer.is_rate for producer in PRODUCERS})


def _titles(header: Sequence[str]) -> list[Title]:
    return next((titles for producer in PRODUCERS if (titles := producer.titles(header))), plain_titles(header))


def _with_producer(table: Table) -> tuple[Table, Producer]:
    return table, next((producer for producer in PRODUCERS if producer.recognises(table)), PLAIN)


def _read_table(files: list[Path], name: str, vocabulary: Vocabulary, progress: Progress) -> tuple[Table, Producer]:
    with opened(files[0], None if is_event_name(files[0]) else MAX_LOG_BYTES) as file:
        head = file.peek(_HEAD_BYTES)[:_HEAD_BYTES]
        if is_event_name(files[0]) or is_event_file(head):
            return _with_producer(read_events(files, name, vocabulary, progress))
        as_text(head, files[0])  # refuses what is not text
        # Universal newlines also split at the carriage returns of progress bars.
        with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
            return _read_text(_batches(text, progress), name, vocabulary)


def _read_text(batches: Iterator[list[str]], name: str, vocabulary: Vocabulary) -> tuple[Table, Producer]:
    first = next(batches, [])
    top, whole = first[:HEADER_LINES], chain([first], batches)
    filled = [line.strip() for line in top if not line.isspace()]
    starts_with_records = len(filled) > 1 and _JSON_RECORD.fullmatch(filled[0])
    if _JSON_START.match("".join(filled[:2])) and not starts_with_records:
        return _read_json(parse_json("".join(map("".join, whole)), name), vocabulary)
    lines = chain.from_iterable(whole)
    if any(map(_JSON_RECORD.fullmatch, filled)):
        return _with_producer(read_json_lines(lines, name, vocabulary))
    if header := find_header(top, vocabulary):
        return _with_producer(read_delimited(lines, header, name, vocabulary))
    return _read_console(lines, name, vocabulary)


def _read_json(data: Any, vocabulary: Vocabulary) -> tuple[Table, Producer]:
    for producer in PRODUCERS:
        if table := producer.json_table(data, vocabulary):
            return table, producer
    return _with_producer(read_json(data, vocabulary))


def _read_console(lines: Iterable[str], name: str, vocabulary: Vocabulary) -> tuple[Table, Producer]:
    producers = [producer for producer in PRODUCERS if producer.line_reader]
    readers = [producer.line_reader(vocabulary) for producer in producers if producer.line_reader]
    place = read_console(lines, readers)
    if place is None:
        known = ", ".join(producer.name for producer in producers[:-1])
        raise LrschedError(
            f"{name}: found no learning rates. lrsched reads TensorBoard files, CSV or TSV with a header, JSON, JSON "
            f"Lines, the console output of {known}, and lines like `step 10 lr 3e-4`."
        )
    return readers[place].table(name), producers[place]


def _batches(text: io.TextIOWrapper, progress: Progress) -> Iterator[list[str]]:
    while batch := text.readlines(_BATCH_BYTES):
        progress(_BATCH_BYTES)
        yield batch
