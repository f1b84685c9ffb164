"""What a module in `producers/` provides. It sets only the parts that its program has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrsched_cli.evidence import names
from lrsched_cli.evidence.checkpoint_search import SavedFile
from lrsched_cli.evidence.names import Title, Vocabulary
from lrsched_cli.evidence.records import Checkpoint, Log
from lrsched_cli.evidence.tables.table import Table


@dataclass(frozen=True)
class Producer:
    """A program that writes logs or checkpoints."""

    name: str

    # Finding and reading its logs.
    log_in_folder: Callable[[Path], Path | None] = lambda folder: None
    newest_run: Callable[[Path], Path | None] = lambda folder: None  # if each launch has a numbered folder
    line_sign: str = ""  # a pattern that only its console lines hold
    json_table: Callable[[Any, Vocabulary], Table | None] = lambda data, vocabulary: None  # for a layout of its own
    recognises: Callable[[Table], bool] = lambda table: False  # by the metrics of a CSV, JSON or event file

    # What its columns mean.
    is_rate: Callable[[str], bool] = names.is_rate
    optimizer_of: Callable[[str], str] = names.optimizer_of
    may_fix_decimals: bool = True  # False if it prints significant digits, so that 0.0001 cannot stand for 1.4e-4
    describe: Callable[[Log, Table], Log] = lambda log, table: log  # adds its conventions, unit and plan

    # For a dashboard that exports other programs' metrics: a header's titles, if it is such an export.
    titles: Callable[[Sequence[str]], list[Title] | None] = lambda header: None
    export_note: Callable[[Log, Table], str | None] = lambda log, table: None

    # Its checkpoints.
    read_folder: Callable[[Path], Checkpoint | None] = lambda folder: None
    describe_file: Callable[[Checkpoint, SavedFile], Checkpoint | None] = lambda found, file: None
