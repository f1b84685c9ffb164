"""Recognise a log by its content, and read it."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.columns import to_log
from lrsched_cli.evidence.console import read_console
from lrsched_cli.evidence.delimited import HEADER_LINES, find_header, read_delimited
from lrsched_cli.evidence.json_logs import parse_json, read_json, read_json_lines
from lrsched_cli.evidence.records import MAX_LOG_BYTES, Log, LogOptions, Progress, Table
from lrsched_cli.evidence.tensorboard import is_event_file, read_events
from lrsched_cli.formats.files import as_text, by_number, opened

_STATE, _ARGUMENTS = "trainer_state.json", "training_args.bin"


def log_files(path: Path) -> list[Path]:
    """The files that a path stands for: itself, or the log in a folder."""
    if not path.is_dir():
        return [path]
    checkpoints = sorted(path.glob(f"checkpoint-*/{_STATE}"), key=by_number)
    for candidate in (path / _STATE, path / "trainer_log.jsonl", path / "metrics.csv"):
        if candidate.is_file():
            return [candidate]
    events = [file for file in path.rglob("*tfevents*") if file.is_file() and file.stat().st_size]
    if not events and not checkpoints:
        raise LrschedError(
            f"{path}: the folder holds no {_STATE}, metrics.csv or TensorBoard files. Pass the log itself."
        )
    return checkpoints[-1:] or events


def read_log(path: Path, options: LogOptions, progress: Progress = lambda _: None) -> Log:
    files = log_files(path)
    name = str(files[0] if len(files) == 1 and "tfevents" not in files[0].name else path)
    table = _read_table(files, name, options, progress)
    log = replace(to_log(table, name, options), paths=tuple(files))
    arguments = files[0].with_name(_ARGUMENTS)
    return replace(log, config=arguments) if log.counting != "plain" and arguments.is_file() else log


def _read_table(files: list[Path], name: str, options: LogOptions, progress: Progress) -> Table:
    with opened(files[0], None if "tfevents" in files[0].name else MAX_LOG_BYTES) as file:
        head = file.peek(4096)[:4096]  # type: ignore[attr-defined]
        if "tfevents" in files[0].name or is_event_file(head):
            return read_events(files, name, options, progress)
        as_text(head, files[0])  # refuses what is not text
        # Universal newlines also split at the carriage returns of progress bars.
        with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
            return _read_text(_batches(text, progress), name, options)


def _read_text(batches: Iterator[list[str]], name: str, options: LogOptions) -> Table:
    first = next(batches, [])
    top, whole = first[:HEADER_LINES], chain([first], batches)
    filled = [line.strip() for line in top if not line.isspace()]
    is_record = [bool(re.fullmatch(r'\{\s*".*\}', line)) for line in filled]
    if re.match(r'\{\s*["}]|\[\s*[{\[\]]', "".join(filled[:2])) and not (is_record[0] and len(filled) > 1):
        return read_json(parse_json("".join(map("".join, whole)), name), options)
    lines = chain.from_iterable(whole)
    if any(is_record):
        return read_json_lines(lines, name, options)
    header = find_header(top, options)
    return read_delimited(lines, *header, name, options) if header else read_console(lines, name, options)


def _batches(text: io.TextIOWrapper, progress: Progress) -> Iterator[list[str]]:
    size = 1 << 20
    while batch := text.readlines(size):
        progress(size)
        yield batch
