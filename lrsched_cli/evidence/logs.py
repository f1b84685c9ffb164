"""Read a log: find its files, tell its container by the content, and then the program that wrote it."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeAlias

from lrsched_cli.errors import LrschedError, NothingYet
from lrsched_cli.evidence.columns import to_log
from lrsched_cli.evidence.names import Title, Vocabulary, plain_titles
from lrsched_cli.evidence.producers import PLAIN, PRODUCERS
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import MAX_LOG_BYTES, Log, LogOptions, Progress
from lrsched_cli.evidence.tables.delimited import HEADER_LINES, DelimitedReader, Header, find_header
from lrsched_cli.evidence.tables.json_records import read_json
from lrsched_cli.evidence.tables.pieces import LineCutter, lines_of
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.tables.tensorboard import EventReader, is_event_file, is_event_name, one_run, read_events
from lrsched_cli.evidence.trackers.reading import TrackedRun
from lrsched_cli.evidence.trackers.runs import chosen, runs_at, runs_below
from lrsched_cli.formats.files import as_text, naming_errors, opened, too_large
from lrsched_cli.formats.json_text import parse_json
from lrsched_cli.memory import keep_freed_memory
from lrsched_cli.spelling import option_name

# All that a container of text must do: given the next passages, each of whole lines, return their rows.
TextReader: TypeAlias = Callable[[Iterable[str]], tuple[Table, Producer]]

STANDARD_INPUT = Path("-")
HEAD_BYTES = 4096
BLOCK_BYTES = 1 << 20
_JSON_START = re.compile(r'\{\s*["}]|\[\s*[{\[\]]')
_COMMENTS = re.compile(r"(?:\s*(?:#|//).*\n)+")
_NUMERIC_CELL = re.compile(r"""[\s"'\[]*-?[\d.][\d.,eE+-]*[\s"\]]*""")
_FEW_LINES = 3
_LONGEST_SETTINGS = 200_000  # characters
_JSON_RECORD = re.compile(r'\{\s*".*\}')


class NoLogInFolder(NothingYet):
    """A folder holds none of the logs that are known by their names."""


def log_files(path: Path) -> list[Path]:
    """The files that a path stands for: itself, or the log in a folder."""
    if path == STANDARD_INPUT or not path.is_dir():
        return [path]
    for producer in PRODUCERS:
        if file := producer.log_in_folder(path):
            return [file]
    if events := event_files(path):
        return events
    raise NoLogInFolder(
        f"{path}: the folder holds no trainer's log, tracker's run or TensorBoard files. Pass the log itself."
    )


def tracked_run(path: Path, options: LogOptions) -> TrackedRun | None:
    """The tracker's run that a path stands for. A job's working folder does so only if it has no other log."""
    runs = None if path == STANDARD_INPUT else runs_at(path)
    if runs is None and path.is_dir() and (options.run is not None or not _holds_a_log(path)):
        runs = runs_below(path)
    if runs is not None:
        return TrackedRun(chosen(runs, options.run, path), vocabulary_of(options))
    if options.run is None:
        return None
    message = f"{path}: holds no runs of W&B or MLflow for {option_name('run')} to choose from."
    raise LrschedError(message) if path == STANDARD_INPUT or path.is_file() else NothingYet(message)


def _holds_a_log(folder: Path) -> bool:
    """W&B keeps links to a run's event files, which are no log of the folder's own."""
    if any(producer.log_in_folder(folder) for producer in PRODUCERS):
        return True
    return any(not file.is_relative_to(folder / "wandb") for file in event_files(folder))


def tracked_log(run: TrackedRun, options: LogOptions) -> Log:
    # No files are named, since those beside a store belong to no run in particular.
    return run.log(options, lambda table, name, options: as_log(*with_producer(table), name, options, ()))


def event_files(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("*tfevents*") if file.is_file() and file.stat().st_size]


def log_name(path: Path, files: Sequence[Path]) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path if is_event_name(files[0]) else files[0])


def vocabulary_of(options: LogOptions) -> Vocabulary:
    return Vocabulary(options, _may_be_rate, _titles)


def read_log(path: Path, options: LogOptions, progress: Progress = lambda _: None) -> Log:
    with naming_errors(path):
        if run := tracked_run(path, options):
            run.read(progress)
            return tracked_log(run, options)
    files = log_files(path)
    name, vocabulary = log_name(path, files), vocabulary_of(options)
    if is_event_name(files[0]):
        tables = {file: read_events(file, vocabulary, progress) for file in files}
        table, producer = with_producer(one_run(tables, name, vocabulary))
    else:
        with nullcontext(standard_input()) if path == STANDARD_INPUT else opened(files[0], MAX_LOG_BYTES) as file:
            table, producer = _read_stream(_blocks(file, name, progress), name, vocabulary)
    return as_log(table, producer, name, options, files)


def as_log(table: Table, producer: Producer, name: str, options: LogOptions, files: Sequence[Path]) -> Log:
    log = to_log(table, producer, name, options, [file for file in files if file != STANDARD_INPUT])
    notes = [note for each in PRODUCERS if (note := each.export_note(log, table))]
    return replace(log, notes=(*log.notes, *notes))


def standard_input() -> BinaryIO:
    if sys.stdin is None or sys.stdin.isatty():
        raise LrschedError("- reads a log from standard input, and nothing is piped in. Pipe one, or name its file.")
    return sys.stdin.buffer


def _may_be_rate(metric: str) -> bool:
    """Columns are kept before the producer is known, so any producer's name for a rate will do."""
    return any(is_rate(metric) for is_rate in {producer.is_rate for producer in PRODUCERS})


def _titles(header: Sequence[str]) -> list[Title]:
    return next((titles for producer in PRODUCERS if (titles := producer.titles(header))), plain_titles(header))


def with_producer(table: Table) -> tuple[Table, Producer]:
    return table, next((producer for producer in PRODUCERS if producer.recognises(table)), PLAIN)


def _blocks(file: BinaryIO, name: str, progress: Progress) -> Iterator[bytes]:
    keep_freed_memory()
    size = 0
    while block := file.read(BLOCK_BYTES):
        size += len(block)
        if size > MAX_LOG_BYTES:
            raise too_large(name, MAX_LOG_BYTES)
        progress(len(block))
        yield block


def _read_stream(blocks: Iterator[bytes], name: str, vocabulary: Vocabulary) -> tuple[Table, Producer]:
    head = next(blocks, b"")
    if not head:
        raise LrschedError(f"{name}: is empty. Check the command that writes it.")
    blocks = chain([head], blocks)
    if is_event_file(head):
        return with_producer(EventReader(name, vocabulary).read(blocks))
    as_text(head[:HEAD_BYTES], Path(name))  # refuses what is not text
    table, producer = _read_text(LineCutter().passages(blocks), name, vocabulary)
    return replace(table, head=head), producer


def _read_text(passages: Iterator[str], name: str, vocabulary: Vocabulary) -> tuple[Table, Producer]:
    first: list[str] = []
    top: list[str] = []
    while len(top) < HEADER_LINES and (passage := next(passages, None)) is not None:
        first.append(passage)
        top += lines_of(passage, HEADER_LINES - len(top))
    if not is_document(top):
        return text_reader(top, name, vocabulary)(chain(first, passages))
    if _goes_on_after_json(_without_comments("".join(first))):
        return _console_reader(name, vocabulary)(chain(first, passages))
    return read_document("".join(chain(first, passages)), name, vocabulary)


def is_document(top: Sequence[str]) -> bool:
    """Whether text that starts with these lines is one JSON value, which can only be read whole."""
    text = _without_comments("".join(top))
    filled = [line.strip() for line in lines_of(text) if not line.isspace()]
    starts_with_records = len(filled) > 1 and _JSON_RECORD.fullmatch(filled[0])
    return bool(_JSON_START.match("".join(filled[:2]))) and not starts_with_records and not _goes_on_after_json(text)


def _without_comments(text: str) -> str:
    """Comment lines at the top become empty ones, so that an error still names the right line."""
    comments = _COMMENTS.match(text)
    return "\n" * comments[0].count("\n") + text[comments.end() :] if comments else text


def _goes_on_after_json(text: str) -> bool:
    """Whether plain text follows the first value, as when a job starts by printing its settings."""
    start = text[:_LONGEST_SETTINGS].lstrip()
    try:
        _, end = json.JSONDecoder().raw_decode(start)
    except (ValueError, RecursionError):
        return False
    rest = start[end:].strip()
    return "\n" in rest and not _JSON_START.match(rest)


def read_document(text: str, name: str, vocabulary: Vocabulary) -> tuple[Table, Producer]:
    try:
        data = parse_json(_without_comments(text), name)
    except LrschedError as error:
        raise NothingYet(str(error)) from None
    for producer in PRODUCERS:
        if table := producer.json_table(data, vocabulary):
            return table, producer
    return with_producer(read_json(data, vocabulary))


def text_reader(top: Sequence[str], name: str, vocabulary: Vocabulary) -> TextReader:
    """The container of text that starts with these lines."""
    if _holds_records(top):
        from lrsched_cli.evidence.tables.json_lines import JsonLinesReader  # which loads msgspec

        read = JsonLinesReader(name, vocabulary).read
    elif (header := find_header(top, vocabulary)) and _heads_numbers(header, top):
        read = DelimitedReader(header, name, vocabulary).read
    else:
        return _console_reader(name, vocabulary)
    return lambda passages: with_producer(read(passages))


def _console_reader(name: str, vocabulary: Vocabulary) -> TextReader:
    from lrsched_cli.evidence.console_log import ConsoleLog  # whose many patterns no table needs

    return ConsoleLog(name, vocabulary).read


def _holds_records(top: Sequence[str]) -> bool:
    """One record among many other lines is a job printing its settings."""
    filled = [line.strip() for line in top if not line.isspace()]
    count = sum(bool(_JSON_RECORD.fullmatch(line)) for line in filled)
    return count > 1 or (count == 1 and len(filled) <= _FEW_LINES)


def _heads_numbers(header: Header, top: Sequence[str]) -> bool:
    """A sentence of console output may name a step or a rate too, but no row of numbers follows it."""
    below = [line for line in top[header.line + 1 :] if any(map(str.isalnum, line))]
    for line in below:
        cells = line.split(header.delimiter.strip() or None)
        numbers = sum(bool(_NUMERIC_CELL.fullmatch(cell)) for cell in cells)
        if numbers and (header.delimiter != " " or 2 * numbers > len(cells)):
            return True
    return not below and len(top) < HEADER_LINES
