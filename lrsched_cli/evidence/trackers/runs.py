"""Find the trackers' runs at a path, and choose one."""

import time
from collections.abc import Sequence
from pathlib import Path

from lrsched_cli.errors import ErrorWithList, NothingYet
from lrsched_cli.evidence.trackers import mlflow_files, wandb_folders
from lrsched_cli.evidence.trackers.contract import Run
from lrsched_cli.formats.file_kinds import SQLITE_MARK, WANDB_MARK
from lrsched_cli.formats.values import brief
from lrsched_cli.spelling import option, option_name

LATEST = "latest"
_USUAL_STORES = ("wandb", "mlruns", "mlflow.db")  # where the trackers write, in a job's working folder
_LISTED = 20
_LAST_DATE = 2**33  # seconds; beyond this a time is damaged


class _NoSuchRun(ErrorWithList, NothingYet):
    """A job that is about to start may yet make it."""


def runs_at(path: Path) -> list[Run] | None:
    """The runs in a store, or in a part of one. None if the path is no such thing."""
    if path.is_dir():
        return [*wandb_folders.runs(path), *mlflow_files.runs(path)] or None
    if not path.is_file():
        return None  # a pipe must keep its first bytes
    with path.open("rb") as file:
        head = file.read(len(SQLITE_MARK))
    if head == SQLITE_MARK:
        from lrsched_cli.evidence.trackers import mlflow_database

        return mlflow_database.runs(path)
    return wandb_folders.runs(path) if head.startswith(WANDB_MARK) or path.suffix == ".wandb" else None


def runs_below(folder: Path) -> list[Run] | None:
    return [run for name in _USUAL_STORES for run in runs_at(folder / name) or ()] or None


def chosen(runs: Sequence[Run], wanted: str | None, path: Path) -> Run:
    """The only run, or the one that has this id or name, whose id starts so, or that is the latest."""
    kept = sorted((run for run in runs if not run.is_deleted), key=lambda run: -run.started)
    if wanted is None:
        fitting = kept
    else:
        fitting = (
            [run for run in runs if run.id == wanted]
            or [run for run in kept if run.name == wanted]
            or (kept[:1] if wanted == LATEST else [run for run in kept if wanted and run.id.startswith(wanted)])
        )
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        holds = f"holds {len(fitting):,} runs" + ("" if wanted is None else f" that fit {brief(wanted)}")
        how = f"{option('run')} and its {'name or ' if wanted is None else ''}id, or {option('run', LATEST)}"
        raise ErrorWithList(f"{path}: {holds}. Choose one with {how}.", _lines(fitting))
    if not kept:
        raise NothingYet(f"{path}: holds no runs{', but for deleted ones' if runs else ' yet'}.")
    raise _NoSuchRun(f"{option_name('run')} is {brief(wanted)}: {path} has only these runs.", _lines(kept))


def _lines(runs: Sequence[Run]) -> list[str]:
    lines = [f"{_printable(run.id)}  {_date(run.started)}  {_printable(run.name)}".rstrip() for run in runs[:_LISTED]]
    return [*lines, f"and {len(runs) - _LISTED:,} older ones"] if len(runs) > _LISTED else lines


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)) if 0 < seconds < _LAST_DATE else "no date"


def _printable(text: str) -> str:
    return text if text.isprintable() and len(text) <= 250 else brief(text)
