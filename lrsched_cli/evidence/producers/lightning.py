"""PyTorch Lightning. Its row at step s holds lr(s), with s counted from 0.

`LearningRateMonitor` names a rate `lr-<optimizer>/<group>`, and a group may be called anything. `self.log` with
`on_epoch` adds `_step` to a name, and logs the epoch's mean under `_epoch`.
"""

from dataclasses import replace
from pathlib import Path

from lrsched_cli.evidence import names
from lrsched_cli.evidence.checkpoint_search import SavedFile
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import Checkpoint, Convention, Log
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.files import by_number

_MONITOR = "lr-"
_CONVENTION = Convention(0, "applied", "as Lightning logs it")


def log_in_folder(folder: Path) -> Path | None:
    paths = [place / "metrics.csv" for place in (folder, newest_run(folder)) if place]
    return next((path for path in paths if path.is_file()), None)


def newest_run(folder: Path) -> Path | None:
    """Each launch logs to a new `version_N`."""
    versions = [*folder.glob("version_[0-9]*"), *folder.glob("lightning_logs/version_[0-9]*")]
    return max(versions, key=by_number, default=None)


def recognises(table: Table) -> bool:
    metrics = table.metrics
    return any(metric.startswith(_MONITOR) for metric in metrics) or {"lr_step", "lr_epoch"} <= metrics


def is_rate(metric: str) -> bool:
    words = names.words_of(metric)
    if metric.lower().startswith(_MONITOR):
        return not words.endswith(("momentum", "weight_decay"))
    return not words.endswith("_epoch") and names.is_rate(words.removesuffix("_step"))


def optimizer_of(metric: str) -> str:
    return metric.partition("/")[0].lower() if metric.lower().startswith(_MONITOR) else names.optimizer_of(metric)


def describe(log: Log, table: Table) -> Log:
    return replace(log, conventions=(_CONVENTION,))


def describe_file(found: Checkpoint, file: SavedFile) -> Checkpoint | None:
    if "pytorch-lightning_version" not in file.root:
        return None
    found = replace(found, kind="Lightning checkpoint", step_counts_updates=True)
    count = len(found.optimizers)
    if count < 2 or found.step is None:
        return found
    # `global_step` adds up the steps of all optimizers.
    if all(optimizer.step is not None for optimizer in found.optimizers):
        return replace(found, step=None)
    return replace(found, step=found.step // count, step_key=f"{found.step_key} / {count} optimizers")


PRODUCER = Producer(
    "Lightning",
    log_in_folder=log_in_folder,
    newest_run=newest_run,
    recognises=recognises,
    is_rate=is_rate,
    optimizer_of=optimizer_of,
    may_fix_decimals=False,
    describe=describe,
    describe_file=describe_file,
)
