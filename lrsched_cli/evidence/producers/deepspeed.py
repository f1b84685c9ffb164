"""DeepSpeed: its console lines, its TensorBoard tags and its checkpoint folders.

It logs after the scheduler's step, so step s holds lr(s). Its tags are indexed by samples. Under ZeRO, the model's
file has the counters, and any one optimizer shard has the rates.
"""

from dataclasses import replace
from pathlib import Path

from lrsched_cli.evidence.checkpoint_search import SavedFile, read_saved
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import NEXT_UPDATE, Checkpoint, Log
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.files import as_text, by_number, inside, read_bytes

_KIND = "DeepSpeed checkpoint"
_RATE_TAG = "train/samples/lr"
_SUBFOLDERS = ("", "global_step*/", "pytorch_model/", "checkpoint/")  # its own, Accelerate's and Lightning's
_LONGEST_POINTER = 4096


def describe(log: Log, table: Table) -> Log:
    is_by_samples = _RATE_TAG in table.metrics
    return replace(log, conventions=(NEXT_UPDATE,), unit="examples" if is_by_samples else log.unit)


def state_files(folder: Path) -> list[Path]:
    """The model's file and one optimizer shard, of the newest checkpoint in a folder."""
    for subfolder in _SUBFOLDERS:
        if models := list(folder.glob(f"{subfolder}*mp_rank_00_model_states.pt")):
            model = max(models, key=by_number)
            return [model, *sorted(model.parent.glob("*mp_rank_00_optim_states.pt"), key=by_number)[-1:]]
    return []


def read_folder(folder: Path) -> Checkpoint | None:
    pointer = folder / "latest"
    newest = folder
    if pointer.is_file():
        newest = folder / Path(as_text(read_bytes(inside(folder, pointer), _LONGEST_POINTER), pointer).strip()).name
    files = state_files(newest)
    # Accelerate saves a scheduler that DeepSpeed was not given beside DeepSpeed's files.
    paths = [inside(folder, path) for path in (*files, *folder.glob("scheduler.bin"))] if files else []
    return read_saved(paths, str(folder), _KIND) if paths else None


def describe_file(found: Checkpoint, file: SavedFile) -> Checkpoint | None:
    return replace(found, kind=_KIND, step_counts_updates=True) if "ds_version" in file.root else None


PRODUCER = Producer(
    "DeepSpeed",
    line_sign=r"step=\d+, skipped=\d+, lr=\[",
    recognises=lambda table: _RATE_TAG in table.metrics,
    may_fix_decimals=False,
    describe=describe,
    read_folder=read_folder,
    describe_file=describe_file,
)
