"""The folder of Accelerate's `save_state`. It holds no count of updates but the optimizer's own.

Further optimizers and schedulers are numbered, and an object given to `register_for_checkpointing`, as lrsched's
Scheduler may be, is a `custom_checkpoint`.
"""

from dataclasses import replace
from pathlib import Path

from lrsched_cli.evidence.checkpoint_search import read_saved
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import Checkpoint
from lrsched_cli.formats.files import by_number

_STATES = ("optimizer*.bin", "optimizer.pt", "scheduler*.bin", "scheduler.pt")


def read_folder(folder: Path) -> Checkpoint | None:
    files = [file for pattern in _STATES for file in sorted(folder.glob(pattern), key=by_number)]
    if not files:
        return None
    registered = sorted(folder.glob("custom_checkpoint_*.pkl"), key=by_number)
    # A registered object's `step` may count anything.
    return replace(read_saved([*files, *registered], str(folder), "Accelerate folder"), step=None)


PRODUCER = Producer("Accelerate", read_folder=read_folder)
