"""Hugging Face Trainer and the trainers built on it: their logs, wherever they report to, and their folders.

Up to transformers 4.50 the row at step s holds lr(s), and from 4.51 it holds lr(s - 1). No log states its release.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrsched_cli.evidence.checkpoint_search import SavedFile, found_in, read_saved
from lrsched_cli.evidence.names import Vocabulary
from lrsched_cli.evidence.producers import accelerate, deepspeed
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import JUST_APPLIED, MAX_LOG_BYTES, NEXT_UPDATE, CarriedPlan, Checkpoint, Log
from lrsched_cli.evidence.tables.json_records import records_table
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.files import MAX_CONFIG_BYTES, as_text, by_number, inside, read_bytes
from lrsched_cli.formats.json_text import parse_json

_STATE, _ARGUMENTS, _SCHEDULER, _OPTIMIZER = "trainer_state.json", "training_args.bin", "scheduler.pt", "optimizer.pt"
_LLAMAFACTORY_LOG = "trainer_log.jsonl"
_ARGUMENTS_TAG = "args/text_summary"


def log_in_folder(folder: Path) -> Path | None:
    candidates = [folder / _STATE, folder / _LLAMAFACTORY_LOG, *(each / _STATE for each in _checkpoints(folder)[-1:])]
    return next((path for path in candidates if path.is_file()), None)


def _checkpoints(folder: Path) -> list[Path]:
    return [state.parent for state in sorted(folder.glob(f"checkpoint-*/{_STATE}"), key=by_number)]


def json_table(data: Any, vocabulary: Vocabulary) -> Table | None:
    history = data.get("log_history") if isinstance(data, dict) else None
    if not isinstance(history, list):
        return None
    header = {key: value for key, value in data.items() if key != "log_history"}
    return records_table(history, vocabulary, "Trainer state", header)


def recognises(table: Table) -> bool:
    metrics = table.metrics
    is_history = {"learning_rate", "epoch", "loss"} <= metrics and bool(metrics & {"grad_norm", "train_runtime"})
    return "train/learning_rate" in metrics or "current_steps" in metrics or is_history


def describe(log: Log, table: Table) -> Log:
    if log.groups[0].steps[0] == 0 and not table.header:
        return log  # Trainer logs no rate at step 0, so a loop has borrowed its names
    # `best_global_step` came in 4.50, one release before the change.
    is_old = table.header and "best_global_step" not in table.header
    total = _total(table.header) or log.total
    log = replace(log, conventions=(NEXT_UPDATE,) if is_old else (JUST_APPLIED, NEXT_UPDATE), total=total)
    if any(metric.rpartition("train/")[2].startswith("completion") for metric in table.metrics):
        # An online trainer's tokens are mostly generated ones, and grow with its answers.
        log = replace(log, counters={kind: track for kind, track in log.counters.items() if kind != "tokens"})
    if log.paths:  # a pipe has no files beside it
        folder = log.paths[0].parent
        if plan := _saved_plan(folder, total):
            return replace(log, plan=plan, earlier_plans=lambda: list(_earlier_plans(folder)))
        if own := _own_plan_beside_events(folder):
            return replace(log, plan=own)
    dumps = [parse_json(text, log.name) for tag, text in table.texts if tag == _ARGUMENTS_TAG]
    plans = [CarriedPlan(log.name, arguments, total) for arguments in dumps if isinstance(arguments, dict)]
    return replace(log, plan=plans[-1], earlier_plans=lambda: plans[:-1]) if plans else log


def _total(state: Mapping[str, Any]) -> int | None:
    total = state.get("max_steps")
    return total if type(total) is int and total > 0 else None


def _saved_plan(folder: Path, total: int | None, step: int | None = None) -> CarriedPlan | None:
    """The plan in a checkpoint's folder, or in an output folder, whose scheduler is in its newest checkpoint."""
    places = [folder, *_checkpoints(folder)[-1:]]
    arguments = next((path for place in places if (path := place / _ARGUMENTS).is_file()), None)
    scheduler = next((path for place in places if (path := place / _SCHEDULER).is_file()), None)
    saved = read_saved([scheduler], str(scheduler), "").plan if scheduler else None
    if saved:
        return replace(saved, saved_at=step)
    return CarriedPlan(str(arguments.parent), arguments, total, saved_at=step) if arguments else None


def _own_plan_beside_events(folder: Path) -> CarriedPlan | None:
    """Events go to runs/NAME in the output folder. Their arguments do not show that lrsched's Scheduler was used."""
    runs = folder.resolve().parent
    plan = _saved_plan(runs.parent, None) if runs.name == "runs" else None
    return plan if plan and plan.own_state else None


def _earlier_plans(folder: Path) -> Iterator[CarriedPlan]:
    """The plan of each launch, as its last checkpoint has it. One launch saves the same arguments every time."""
    output = folder.parent if folder.name.startswith("checkpoint-") else folder
    checkpoints = [each for each in _checkpoints(output) if (each / _ARGUMENTS).is_file()]
    last_of_launch = {read_bytes(each / _ARGUMENTS, MAX_CONFIG_BYTES): each for each in checkpoints}
    for checkpoint in last_of_launch.values():
        state = _read_state(checkpoint)
        if plan := _saved_plan(checkpoint, _total(state), _step(state)):
            yield plan


def _read_state(folder: Path) -> Mapping[str, Any]:
    path = folder / _STATE
    state = parse_json(as_text(read_bytes(path, MAX_LOG_BYTES), path), str(path))
    return state if isinstance(state, dict) else {}


def _step(state: Mapping[str, Any]) -> int | None:
    step = state.get("global_step")
    return step if type(step) is int and step >= 0 else None


def read_folder(folder: Path) -> Checkpoint | None:
    if not (folder / _STATE).is_file() or _checkpoints(folder):
        return None
    for name in (_STATE, _ARGUMENTS):
        inside(folder, folder / name)
    state, others = _read_state(folder), [*folder.glob(_SCHEDULER), *deepspeed.state_files(folder)]
    files = [*accelerate.optimizer_files(folder), *(SavedFile(inside(folder, path)) for path in others)]
    found = found_in(files, str(folder), "Trainer folder")
    plan = (
        replace(found.plan, saved_at=_step(state)) if found.plan else _saved_plan(folder, _total(state), _step(state))
    )
    found = replace(found, step=_step(state), step_key="global_step", total=_total(state), plan=plan)
    if found.optimizers and not any(folder.glob("*optimizer*")) and not any(folder.glob("global_step*")):
        note = f"The folder has no {_OPTIMIZER}, and Trainer loads {_SCHEDULER} only together with it."
        return replace(found, optimizers=(), notes=(note,))
    return found


PRODUCER = Producer(
    "Trainer",
    log_in_folder=log_in_folder,
    json_table=json_table,
    recognises=recognises,
    may_fix_decimals=False,
    describe=describe,
    read_folder=read_folder,
)
