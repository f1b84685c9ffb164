"""Megatron-LM's checkpoints, which carry their arguments and a scheduler that counts samples.

With `--ckpt-format torch` the saved dict is in each rank's `model_optim_rng.pt`, and with `torch_dist` in `common.pt`.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.checkpoint_search import SavedFile
from lrsched_cli.evidence.records import MAX_GROUPS, CarriedPlan, Checkpoint, OptimizerState, SchedulerState
from lrsched_cli.formats.files import as_text, by_number, inside, read_bytes

_POINTER, _COMMON = "latest_checkpointed_iteration.txt", "common.pt"
_LONGEST_POINTER = 4096
_ITERATION = re.compile(r"iter_\d{7,}")
_ARGUMENT = re.compile(
    r"lr|min_lr|lr_(decay|warmup|wsd)_\w+|train_(iters|samples|tokens)|seq_length|weight_decay"
    r"|(micro|global|rampup)_batch_size|step_batch_size_schedule"
)
# The distributed optimizer may keep its groups among the shards, as an object under such a name.
_SHARDED_GROUPS = re.compile(r".*\.dp_group_idx_0\.optimizer/shard_0_1")
_MAX_NESTING, _MAX_CHAINED = 4, 8

Settings = Mapping[Any, Any]


def read_folder(folder: Path) -> Checkpoint | None:
    iterations = sorted((path for path in folder.glob("iter_*") if _ITERATION.fullmatch(path.name)), key=by_number)
    pointer = inside(folder, folder / _POINTER)
    if not pointer.is_file():
        found = _read_iteration(inside(folder, iterations[-1]) if iterations else folder)
        note = f"The folder has no {_POINTER}, so Megatron's --load would start afresh."
        return _noted(found, note) if found and iterations else found
    if not iterations and any(folder.glob("global_step*")):  # Megatron-DeepSpeed saves in DeepSpeed's layout
        return None
    chosen = inside(folder, folder / _pointed_to(pointer))
    found = _read_iteration(chosen)
    if found is None:
        state = "is not as Megatron-LM saves it" if chosen.is_dir() else "is missing"
        raise LrschedError(f"{pointer}: names {chosen.name}, which {state}. Pass one of the iter_ folders.")
    if iterations and iterations[-1] != chosen:
        return _noted(found, f"{_POINTER} names {chosen.name}, so a resume ignores {iterations[-1].name}.")
    return found


def _noted(found: Checkpoint, note: str) -> Checkpoint:
    return replace(found, notes=(*found.notes, note))


def _pointed_to(pointer: Path) -> str:
    text = as_text(read_bytes(pointer, _LONGEST_POINTER), pointer).strip()
    if text == "release":
        raise LrschedError(
            f"{pointer.parent}: a release checkpoint, which holds weights alone: Megatron starts the schedule afresh "
            "from it. Pass the checkpoint that the run resumes from."
        )
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise LrschedError(f"{pointer}: holds no iteration's number. Pass one of the iter_ folders.")
    return f"iter_{int(text):07d}"


def _read_iteration(folder: Path) -> Checkpoint | None:
    """None if another program has saved its own dict in this layout."""
    path = _main_file(folder)
    file = SavedFile(inside(folder, path)) if path else None
    if file is None or not _is_megatrons(file.root):
        return None
    optimizer = file.root.get("optimizer")
    if path == folder / _COMMON and _has_index(folder) and _scheduler_key(file.root) and not any(_groups(optimizer)):
        objects = SavedFile(folder, only=_SHARDED_GROUPS)
        return _described(str(folder), file, objects, list(objects.root.values()))
    return _described(str(folder), file, file, optimizer)


def _main_file(folder: Path) -> Path | None:
    if ranks := sorted(folder.glob("mp_rank_00*/model_optim_rng.pt")):
        return ranks[0]
    if (folder / _COMMON).is_file():
        if not (folder / "metadata.json").is_file() or (any(folder.glob("*.distcp")) and not _has_index(folder)):
            raise LrschedError(
                f"{folder}: an unfinished Megatron checkpoint. It lacks .metadata or metadata.json, which are written "
                "last, so nothing can load it. Use an earlier one, or if this is a copy, copy those files too."
            )
        return folder / _COMMON
    if any(path.is_dir() for path in folder.glob("mp_rank_*")):
        raise LrschedError(
            f"{folder}: an unfinished Megatron checkpoint, without mp_rank_00/model_optim_rng.pt. Use an earlier one."
        )
    return folder if _ITERATION.fullmatch(folder.name) and _has_index(folder) else None  # the dict is in the shards


def _has_index(folder: Path) -> bool:
    return (folder / ".metadata").is_file()


def describe_file(found: Checkpoint, file: SavedFile) -> Checkpoint | None:
    return _described(found.name, file, file, file.root.get("optimizer")) if _is_megatrons(file.root) else None


def _is_megatrons(root: Settings) -> bool:
    return "checkpoint_version" in root and "iteration" in root and "args" in root and "ds_version" not in root


def _scheduler_key(root: Settings) -> str | None:
    return next((key for key in ("opt_param_scheduler", "lr_scheduler") if isinstance(root.get(key), dict)), None)


def _described(name: str, file: SavedFile, groups_file: SavedFile, optimizer: Any) -> Checkpoint:
    done = file.count(file.root.get("iteration"))
    found = Checkpoint(name, "Megatron checkpoint", step=done, step_key="iteration")
    arguments, key = file.settings(file.root.get("args")), _scheduler_key(file.root)
    state = file.settings(file.root[key]) if key else {}
    if not done and not key:  # a converted model, or a release
        return replace(found, step=None)
    samples, consumed = file.count(state.get("num_steps")), file.count(arguments.get("consumed_train_samples"))
    batch = file.count(arguments.get("global_batch_size"))
    counter, notes = None, []
    if done is not None and samples is not None and consumed is not None and batch:
        counter = max(0, done + (samples - consumed) // batch)
        if samples != consumed:
            notes.append(f"The scheduler has counted {samples:,} samples, and the run has consumed {consumed:,}.")
    scheduler = SchedulerState(key, counter, "num_steps, in updates") if key else None
    saved = _optimizer(groups_file, list(_groups(optimizer)), state, scheduler)
    if done and batch and consumed == done * batch:  # newer releases take the flag, and ignore it
        arguments.pop("rampup_batch_size", None)
    plan = CarriedPlan(name, _curve(arguments, state, batch), saved_at=done) if batch else None
    if done and batch and consumed not in (None, done * batch) and not arguments.get("rampup_batch_size"):
        plan = None
        notes.append("Its batch has changed during the run, so its own arguments do not give its schedule.")
    if not key:
        notes.append("It holds no scheduler, as after --no-save-optim.")
    elif not saved.rates:
        plan = None  # with no rate to compare, another plan would seem to continue it
    return replace(found, optimizers=(saved,), plan=plan, notes=tuple(notes))


def _groups(optimizer: Any, depth: int = 0) -> Iterator[Settings]:
    """Megatron's wrappers nest the real optimizer, and chain several. One scheduler sets all their groups."""
    if depth > _MAX_NESTING or not isinstance(optimizer, dict | list):
        return
    if isinstance(optimizer, list):
        inner = optimizer
    elif isinstance(groups := optimizer.get("param_groups"), list):
        # With torch_dist, all parameters share one count.
        shared = optimizer.get("state")
        states = list(shared.values())[:1] if isinstance(shared, dict) else []
        step = next((each.get("step") if type(each) is dict else each for each in states), None)
        yield from ({"step": step, **group} for group in groups[:MAX_GROUPS] if isinstance(group, dict))
        return
    else:
        inner = [value for key, value in optimizer.items() if key == "optimizer" or type(key) is int]
    for each in inner[:_MAX_CHAINED]:
        yield from _groups(each, depth + 1)


def _optimizer(
    file: SavedFile, groups: list[Settings], state: Settings, scheduler: SchedulerState | None
) -> OptimizerState:
    settings = [file.settings(group) for group in groups[:MAX_GROUPS]]
    rates = [_number(group.get("lr")) for group in settings]
    counts = [count for group in settings if (count := file.count(group.get("step"))) is not None]
    bases = [_base_rate(group, state) for group in settings]
    return OptimizerState("optimizer", rates, bases, max(counts, default=None), scheduler)


def _base_rate(group: Settings, state: Settings) -> float:
    """NaN for a group with a floor of its own, as --decoupled-min-lr gives, since no ratio describes its curve."""
    peak, floor = _number(state.get("max_lr")), _number(state.get("min_lr"))
    own_peak, own_floor = _number(group.get("max_lr", peak)), _number(group.get("min_lr", floor))
    scale = _number(group.get("lr_mult", 1.0))
    is_at_ratio = math.isclose(own_floor * peak, floor * own_peak) or (own_floor == floor and scale == 1)
    return own_peak * scale if is_at_ratio else math.nan


def _number(value: Any) -> float:
    return float(value) if type(value) in (int, float) else math.nan


def _curve(arguments: Settings, state: Settings, batch: int) -> dict[str, Any]:
    """The arguments that give the curve which the run was following."""
    kept = {key: value for key, value in arguments.items() if _ARGUMENT.fullmatch(key) and value is not None}
    if kept.get("train_samples"):  # Megatron fills in the iterations
        kept.pop("train_iters", None)
    warmup, end = state.get("lr_warmup_steps"), state.get("lr_decay_steps")
    if not (arguments.get("use_checkpoint_opt_param_scheduler") and _number(warmup) < _number(end) and end):
        return kept
    # An earlier checkpoint's curve has overruled the arguments.
    for length in ("train", "lr_wsd_decay"):
        if type(iterations := kept.get(f"{length}_iters")) is int:
            kept[f"{length}_samples"] = iterations * batch
    kept = {key: value for key, value in kept.items() if not key.endswith(("_iters", "_fraction", "warmup_samples"))}
    kept |= {"lr": state.get("max_lr"), "min_lr": state.get("min_lr"), "lr_decay_style": state.get("lr_decay_style")}
    whole = {"lr_warmup_samples": warmup} if type(warmup) is int else {"lr_warmup_fraction": _number(warmup) / end}
    return kept | whole | {"lr_decay_samples": end}
