"""Read a checkpoint: a framework's folder, or one saved file."""

from dataclasses import replace
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.checkpoint_search import SavedFile, found_in
from lrsched_cli.evidence.producers import PRODUCERS
from lrsched_cli.evidence.records import Checkpoint
from lrsched_cli.formats.files import by_number


def read_checkpoint(path: Path) -> Checkpoint:
    found = _read_folder(path) if path.is_dir() else _read_file(path)
    if found.step is None and not found.optimizers:
        raise LrschedError(
            f"{path}: found no step, scheduler state or optimizer state, so it may hold weights alone. "
            "Pass the checkpoint that the run resumes from."
        )
    return found


def _read_folder(folder: Path) -> Checkpoint:
    for producer in PRODUCERS:
        if found := producer.read_folder(folder):
            return found
    numbered = [path for path in folder.glob("checkpoint[-_]*") if path.is_dir() and path.name[11:].isdecimal()]
    if numbered:  # an output folder: a resume takes its newest
        return _read_folder(max(numbered, key=by_number))
    inner = sorted([*folder.glob("checkpoint*"), *folder.glob("*.ckpt"), *folder.glob("*.pt*")], key=by_number)
    hint = f"Pass one checkpoint, such as {inner[-1]}." if inner else "Pass the checkpoint file itself."
    raise LrschedError(f"{folder}: not a checkpoint folder that lrsched knows. {hint}")


def _read_file(path: Path) -> Checkpoint:
    file = SavedFile(path)
    if file.is_json:
        found = found_in([file], str(path), "JSON state")
        return replace(found, epoch=None, total=file.count(file.root.get("max_steps")))
    found = replace(found_in([file], str(path), "torch.save file"), step_counts_updates=False)
    return next((known for producer in PRODUCERS if (known := producer.describe_file(found, file.root))), found)
