"""Read a checkpoint: a framework's folder, or one saved file."""

from dataclasses import replace
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.checkpoint_folders import newest_in, not_understood, only_file_in
from lrsched_cli.evidence.checkpoint_search import SavedFile, found_in
from lrsched_cli.evidence.producers import PRODUCERS
from lrsched_cli.evidence.producers.sharded import is_sharded
from lrsched_cli.evidence.records import Checkpoint
from lrsched_cli.formats.files import inside

_PARTS = ("*.distcp", ".metadata", "common.pt", "meta.pt")  # of a sharded checkpoint, which mean little alone
_SMALL = 10**6  # bytes
_MAX_DEPTH = 3  # of output folders inside each other


def read_checkpoint(path: Path) -> Checkpoint:
    if any(map(path.match, _PARTS)) and path.is_file() and is_sharded(path.parent):
        path = path.parent
    found = _read_folder(path) if path.is_dir() else _read_file(path)
    if found.step is None and not found.optimizers:
        raise LrschedError(
            f"{path}: found no step, scheduler state or optimizer state, so it may hold weights alone. "
            "Pass the checkpoint that the run resumes from."
        )
    return found


def _read_folder(folder: Path, depth: int = 0) -> Checkpoint:
    for producer in PRODUCERS:
        if found := producer.read_folder(folder):
            _refuse_unread_scheduler(found, folder)
            return found
    newest = newest_in(folder) if depth < _MAX_DEPTH else None
    if newest is None and (file := only_file_in(folder)):
        return _read_file(inside(folder, file))
    if newest is None:
        raise not_understood(folder)
    found = _read_folder(inside(folder, newest[0]), depth + 1)
    return replace(found, notes=(*newest[1], *found.notes))


def _refuse_unread_scheduler(found: Checkpoint, folder: Path) -> None:
    """A loop may save its scheduler beside the shards, and then it has not lost it."""
    if not is_sharded(folder) or any(optimizer.scheduler for optimizer in found.optimizers):
        return
    for path in sorted(folder.iterdir()):
        is_small_json = path.suffix == ".json" and not path.is_symlink() and path.stat().st_size < _SMALL
        if "sched" in path.name.lower() or (is_small_json and b"last_epoch" in path.read_bytes()):
            raise LrschedError(f"{folder}: the shards hold no scheduler, and {path.name} may. Pass that file.")


def _read_file(path: Path) -> Checkpoint:
    file = SavedFile(path)
    if file.is_json:
        found = found_in([file], str(path), "JSON state")
        return replace(found, epoch=None, total=file.count(file.root.get("max_steps")))
    found = replace(found_in([file], str(path), "torch.save file"), step_counts_updates=False)
    return next((known for producer in PRODUCERS if (known := producer.describe_file(found, file))), found)
