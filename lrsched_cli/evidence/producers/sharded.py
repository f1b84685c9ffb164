"""torch.distributed.checkpoint, as FSDP loops, torchtitan and Lightning's sharded strategies write it.

A checkpoint is one such folder, or several side by side, like `model/` and `optim/`. What is the same on all ranks may
be in an ordinary file beside them, as Lightning's `meta.pt` is.
"""

import re
from dataclasses import replace
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.checkpoint_search import SavedFile, found_in
from lrsched_cli.evidence.producers import lightning, megatron_checkpoints
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import Checkpoint
from lrsched_cli.formats.files import by_number, inside

_PART = re.compile(r"(model|weights|optim|(lr_)?sched|(train|trainer|training|extra)_state)[a-z_]*")
_SAVED_FILES = ("*.pt", "*.pth", "*.bin", "train/rank*.pt")
_NO_STATE = re.compile(r"rng|random|data")
_RANK = re.compile(r"rank[-_]?\d+")
_MAX_FILES = 32


def is_sharded(folder: Path) -> bool:
    """Finished or not."""
    return (folder / ".metadata").is_file() or any(folder.glob("*.distcp"))


def of_one_rank(paths: list[Path]) -> list[Path]:
    """Each rank may save its own copy of a state."""
    ordered = sorted(paths, key=by_number, reverse=True)
    return sorted({path.with_name(_RANK.sub("rank", path.name)): path for path in ordered}.values(), key=by_number)


def read_folder(folder: Path) -> Checkpoint | None:
    parts = [folder] if is_sharded(folder) else _parts(folder)
    if not parts:
        return None
    beside = [path for place in {folder, *parts} for pattern in _SAVED_FILES for path in place.glob(pattern)]
    beside = of_one_rank([path for path in beside if not _NO_STATE.match(path.name)])
    if len(parts) + len(beside) > _MAX_FILES:
        raise LrschedError(f"{folder}: passes the limit of {_MAX_FILES} saved states. Pass the scheduler's own file.")
    files = [SavedFile(inside(folder, path)) for path in (*parts, *beside)]
    found = replace(found_in(files, str(folder), "sharded checkpoint"), step_counts_updates=False)
    for file in files:
        if known := lightning.describe_file(found, file) or megatron_checkpoints.describe_file(found, file):
            return known
    if isinstance(state := files[0].root.get("train_state"), dict) and "step" in state and "ntokens_seen" in state:
        return replace(found, kind="torchtitan checkpoint", step_counts_updates=True)
    is_part = parts == [folder] and _PART.match(folder.name)
    if is_part and found.optimizers and not any(optimizer.scheduler for optimizer in found.optimizers):
        raise LrschedError(f"{folder}: seems to be one part of a checkpoint. Pass the folder above it.")
    return found


def _parts(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*")) if _PART.fullmatch(path.name) and is_sharded(path)]


PRODUCER = Producer("torch.distributed.checkpoint", read_folder=read_folder)
