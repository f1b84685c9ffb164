"""Find the step, the scheduler's state and the optimizer's rates in a checkpoint, leaving the weights on disk."""

import math
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.json_logs import parse_json
from lrsched_cli.evidence.records import HAND_SAVED, MAX_LOG_BYTES, Checkpoint
from lrsched_cli.formats.files import as_text, by_number, opened, read_bytes
from lrsched_cli.formats.torch_files import TorchFile, attributes

_STEP_KEYS = (
    *("global_step", "global_steps", "num_updates", "updates_done", "completed_steps", "optimizer_step"),
    *("step", "iter_num", "iteration", "steps", "iter"),
)
_KINDS = {"pytorch-lightning_version": "Lightning checkpoint", "ds_version": "DeepSpeed checkpoint"}
# Weights, and configs, which may describe a scheduler without holding its state.
_NOT_STATE = re.compile(r"state_dict|model(_state_dict)?|module|loops|.*(config|cfg|args|param(eter)?s)")
# The files of a checkpoint folder that hold more than weights. The last match of each pattern is read.
_PARTS = (
    *("scheduler.pt", "scheduler.bin", "optimizer.pt", "optimizer.bin"),
    *("*mp_rank_00_model_states.pt", "*mp_rank_00_optim_states.pt"),
    *("global_step*/*mp_rank_00_model_states.pt", "global_step*/*mp_rank_00_optim_states.pt"),
    *("pytorch_model/*mp_rank_00_model_states.pt", "checkpoint/*mp_rank_00_model_states.pt"),
)


def read_checkpoint(path: Path) -> Checkpoint:
    found = _read_folder(path) if path.is_dir() else _read_file(path, Checkpoint(str(path), HAND_SAVED))
    if found.step is None and not (found.has_scheduler or found.optimizer_rates):
        raise LrschedError(
            f"{path}: found no step, scheduler state or optimizer state, so it may hold weights alone. "
            "Pass the checkpoint that the run resumes from."
        )
    return found


def _read_folder(folder: Path) -> Checkpoint:
    found = Checkpoint(str(folder), "Accelerate folder")
    latest = folder / "latest"  # DeepSpeed's pointer
    if latest.is_file() and not (folder / "trainer_state.json").is_file():
        folder /= Path(as_text(read_bytes(latest, 4096), latest).strip()).name
    state = folder / "trainer_state.json"
    if state.is_file():
        found = replace(_read_file(state, found), kind="Trainer folder")
    parts = [max(files, key=by_number) for part in _PARTS if (files := list(folder.glob(part)))]
    if not parts and not state.is_file():
        inner = sorted([*folder.glob("checkpoint*"), *folder.glob("*.ckpt"), *folder.glob("*.pt*")], key=by_number)
        hint = f"Pass one checkpoint, such as {inner[-1]}." if inner else "Pass the checkpoint file itself."
        raise LrschedError(f"{folder}: not a Trainer, Accelerate or DeepSpeed checkpoint folder. {hint}")
    for part in parts:
        if not found.optimizer_rates or "optim" not in part.name:
            found = _read_file(part, found)
    if (
        state.is_file()
        and found.has_scheduler
        and not any(folder.glob("*optimizer*"))
        and not any(folder.glob("global_step*"))
    ):
        note = "The folder has no optimizer.pt, and Trainer loads scheduler.pt only together with it."
        found = replace(found, has_scheduler=False, notes=(note,))
    arguments = folder / "training_args.bin"
    return replace(found, config=arguments if arguments.is_file() else None)


def _read_file(path: Path, found: Checkpoint) -> Checkpoint:
    """Add what a file holds to what is known already."""
    with opened(path) as file:
        is_json = file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    if is_json:
        root = parse_json(as_text(read_bytes(path, MAX_LOG_BYTES), path), str(path))
        contents = _Contents(root, None)
        found = replace(found, kind="JSON state", total=contents.count(root.get("max_steps")))
    else:
        torch_file = TorchFile(path)
        contents = _Contents(torch_file.root, torch_file)
    root = contents.root
    facts: dict[str, Any] = {"skipped": contents.count(root.get("skipped_steps"))}
    if found.kind != "Trainer folder":
        facts["kind"] = next((kind for key, kind in _KINDS.items() if key in root), None)
    facts["epoch"] = None if is_json else contents.count(root.get("epoch"))
    facts |= contents.optimizer() | contents.scheduler(is_whole_file="scheduler" in path.stem)
    if found.step is None:
        facts |= contents.step()
    if contents.has_several_optimizers():
        facts["notes"] = ("Not checked: the checkpoint holds several optimizers, and only the first was read.",)
    return replace(found, **{key: value for key, value in facts.items() if value is not None})


class _Contents:
    def __init__(self, root: Any, file: TorchFile | None) -> None:
        # Some loops save a tuple of states.
        self.root = (
            {f"state{i}": item for i, item in enumerate(root[:9])} if type(root) in (list, tuple) else attributes(root)
        )
        self.file = file

    def number(self, value: Any) -> float | None:
        value = self.file.plain(value) if self.file else value
        return value if type(value) is float or (type(value) is int and abs(value) < 1e18) else None

    def count(self, value: Any) -> int | None:
        number = self.number(value)
        return int(number) if number is not None and 0 <= number < 1e18 and not number % 1 else None

    def rates(self, values: Any) -> list[float] | None:
        rates = [self.number(value) for value in values[:1000]] if isinstance(values, list | tuple) else []
        return (
            [math.nan if rate is None else float(rate) for rate in rates] if any(r is not None for r in rates) else None
        )

    def sections(self) -> Iterator[tuple[str, Mapping[Any, Any]]]:
        """The mappings near the top, the shallowest first, each with the key that leads to it."""
        queue: deque[tuple[str, Any, int]] = deque([("", self.root, 0)])
        for _ in range(5_000):
            if not queue:
                return
            key, value, depth = queue.popleft()
            section = attributes(value[0] if isinstance(value, list | tuple) and value else value)
            yield key, section
            if depth < 3 and len(section) < 200:
                queue += [
                    (k, v, depth + 1) for k, v in section.items() if isinstance(k, str) and not _NOT_STATE.fullmatch(k)
                ]

    def step(self) -> dict[str, Any]:
        for name, section in self.sections():
            if re.fullmatch(r"|meta|state|progress|train\w*", name) and section.get("format") != "lrsched":
                for key in _STEP_KEYS:
                    if (step := self.count(section.get(key))) is not None:
                        return {"step": step, "step_key": key}
        return {}

    def has_several_optimizers(self) -> bool:
        lists = [value for value in self.root.values() if isinstance(value, list | tuple)]
        states = [*self.root.values(), *(item for items in lists for item in items[:2])]
        return sum("param_groups" in attributes(state) for state in states) > 1

    def optimizer(self) -> dict[str, Any]:
        for _, section in self.sections():
            groups = section.get("param_groups")
            if isinstance(groups, list) and (rates := self.rates([attributes(group).get("lr") for group in groups])):
                # A parameter that gets no gradient in some updates counts fewer, so take the most among several.
                states = [*list(attributes(section.get("state")).values())[:8], groups[0]]
                steps = [step for state in states if (step := self.count(attributes(state).get("step"))) is not None]
                bases = self.rates([attributes(group).get("initial_lr") for group in groups])
                return {"optimizer_rates": rates, "base_rates": bases, "optimizer_step": max(steps, default=None)}
        return {}

    def scheduler(self, *, is_whole_file: bool) -> dict[str, Any]:
        is_named = is_whole_file and bool(self.root)
        for key, section in self.sections():
            if section.get("format") == "lrsched":
                return {
                    "has_scheduler": True,
                    "own_state": section,
                    "counter": self.count(section.get("updates_done")),
                    "counter_key": "updates_done",
                }
            facts = {"has_scheduler": True, "scheduler_rates": self.rates(section.get("_last_lr"))}
            if bases := self.rates(section.get("base_lrs")):
                facts["base_rates"] = bases
            # A loop's own `last_epoch`, beside its other states, is not a scheduler's.
            is_scheduler = (
                "sched" in key.lower() or is_whole_file or section.keys() & {"_step_count", "_last_lr", "base_lrs"}
            )
            if is_scheduler and (counter := self.count(section.get("last_epoch"))) is not None:
                return facts | {"counter": counter, "counter_key": "last_epoch"}
            # DeepSpeed's own schedulers start counting at -1.
            if (last := self.number(section.get("last_batch_iteration"))) is not None and abs(last) < 1e18:
                return facts | {"counter": max(0, int(last) + 1), "counter_key": "last_batch_iteration + 1"}
            is_named |= "sched" in key.lower() and any(type(value) in (int, float, list) for value in section.values())
        return {"has_scheduler": True} if is_named else {}
