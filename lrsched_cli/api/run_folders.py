"""What a run's output folder holds, so that the user is not asked for it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrsched_cli.api.carried import source_of_carried
from lrsched_cli.api.plans import default_file, moves_epochs, source_of
from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.checkpoints import read_checkpoint
from lrsched_cli.evidence.logs import read_log
from lrsched_cli.evidence.records import CarriedPlan, Checkpoint, Log, LogOptions
from lrsched_cli.sources.documents import Folder, SavedArguments
from lrsched_cli.sources.picking import NoTraining
from lrsched_cli.sources.resolve import document_for
from lrsched_cli.sources.source import Source


def plan_of_run(path: Path, error: LrschedError, options: Mapping[str, Any]) -> Source | None:
    """The plan at a path that failed as a config with this error, if it is a run's folder or its saved arguments."""
    document = document_for(path, None)
    if isinstance(document, SavedArguments):  # the run's state, beside them, has the length that they lack
        carried, config = _carried_in(document.paths[0].parent), None
    elif isinstance(document, Folder) and isinstance(error, NoTraining):
        carried, config = _carried_in(path), default_file(path)
    else:
        return None
    if carried:
        return source_of_carried(replace(carried, total=None) if moves_epochs(options) else carried, options)
    return source_of(config, **options) if config else None


def _carried_in(folder: Path) -> CarriedPlan | None:
    readers: list[Callable[[Path], Checkpoint | Log]] = [read_checkpoint, lambda path: read_log(path, LogOptions())]
    for read in readers:
        with suppress(LrschedError, OSError):
            if carried := read(folder).plan:
                return carried
    return None
