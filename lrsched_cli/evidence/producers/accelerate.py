"""The folder of Accelerate's `save_state`. It holds no count of updates but the optimizer's own.

Further optimizers and schedulers are numbered, and an object given to `register_for_checkpointing`, as lrsched's
Scheduler may be, is a `custom_checkpoint`.
"""

from dataclasses import replace
from pathlib import Path

from lrsched_cli.evidence.checkpoint_search import SavedFile, found_in
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.producers.sharded import of_one_rank
from lrsched_cli.evidence.records import Checkpoint
from lrsched_cli.formats.files import by_number, inside

_OPTIMIZERS, _SCHEDULERS = ("optimizer*.bin", "optimizer.pt"), ("scheduler*.bin", "scheduler.pt")


def optimizer_files(folder: Path) -> list[SavedFile]:
    """FSDP's sharded state is a folder for each optimizer, or else a file for each rank."""
    sharded = [path for path in sorted(folder.glob("optimizer_[0-9]*"), key=by_number) if path.is_dir()]
    files = [SavedFile(inside(folder, path)) for path in sharded]
    for file in files:  # all have the same key, so they go by their folders' names
        if isinstance(state := file.root.get("optimizer"), dict):
            file.root = state
    return files or _files(folder, *_OPTIMIZERS)


def _files(folder: Path, *patterns: str) -> list[SavedFile]:
    return [SavedFile(inside(folder, path)) for each in patterns for path in of_one_rank(list(folder.glob(each)))]


def read_folder(folder: Path) -> Checkpoint | None:
    files = [*optimizer_files(folder), *_files(folder, *_SCHEDULERS)]
    if not files:
        return None
    registered = _files(folder, "custom_checkpoint_*.pkl")
    # A registered object's `step` may count anything.
    return replace(found_in([*files, *registered], str(folder), "Accelerate folder"), step=None)


PRODUCER = Producer("Accelerate", read_folder=read_folder)
