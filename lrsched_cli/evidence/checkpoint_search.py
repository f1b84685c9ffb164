"""Find the step, the optimizers and the schedulers in saved dicts, whatever their keys. The weights stay on disk."""

import math
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lrsched_cli.evidence.pairing import paired
from lrsched_cli.evidence.records import (
    MAX_GROUPS,
    MAX_LOG_BYTES,
    CarriedPlan,
    Checkpoint,
    OptimizerState,
    SchedulerState,
)
from lrsched_cli.formats.files import as_text, opened, read_bytes
from lrsched_cli.formats.json_text import parse_json

_STEP_KEYS = (
    *("global_step", "global_steps", "num_updates", "updates_done", "completed_steps", "optimizer_step"),
    *("step", "iter_num", "iteration", "steps", "iter"),
)
_HOLDS_STEP = re.compile(r"|app|meta|state|progress|train\w*")
# Weights, and configs, which may describe a scheduler without holding its state.
_NOT_STATE = re.compile(r"state_dict|model(_state_dict)?|module|loops|.*(config|cfg|args|param(eter)?s)")
_OF_A_SCHEDULER = {"_last_lr", "_schedulers", "format_version"}
# Bounds on the search, far above what a checkpoint has outside its weights.
_MAX_SECTIONS, _MAX_DEPTH, _MAX_KEYS, _MAX_ITEMS = 5_000, 3, 200, 64
_PARAMETERS_ASKED = 8
_LARGEST_COUNT = 1e18


class _Section(NamedTuple):
    """A mapping near the top of a saved object."""

    path: str  # as Python would reach it, such as optimizers[1]
    key: str  # the last key on that path
    items: Mapping[Any, Any]


class SavedFile:
    """A `torch.save` or JSON file, or a torch.distributed.checkpoint folder, of which `only` may pick some keys."""

    def __init__(self, path: Path, only: re.Pattern[str] | None = None) -> None:
        # Imported late: a log needs none of the pickle readers.
        from lrsched_cli.formats.sharded_files import ShardedFolder
        from lrsched_cli.formats.torch_files import TorchFile, attributes

        self.path, self._attributes = path, attributes
        self.is_json = not path.is_dir() and _is_json(path)
        self._file = None if self.is_json else ShardedFolder(path, only) if path.is_dir() else TorchFile(path)
        root = self._file.root if self._file else parse_json(as_text(read_bytes(path, MAX_LOG_BYTES), path), str(path))
        if type(root) in (list, tuple):  # some loops save a tuple of states
            root = {f"state{index}": item for index, item in enumerate(root[:_MAX_ITEMS])}
        self.root = attributes(root)

    def count(self, value: Any) -> int | None:
        number = self._number(value)
        return int(number) if number is not None and 0 <= number < _LARGEST_COUNT and number % 1 == 0 else None

    def settings(self, value: Any) -> dict[str, Any]:
        """The numbers, words and short lists of them in a saved dict or object."""

        def is_plain(item: Any) -> bool:
            return item is None or type(item) in (bool, float, str) or self._number(item) is not None

        items = {key: item for key, item in self._attributes(value).items() if isinstance(key, str)}
        items = {key: self._file.plain(item) for key, item in items.items()} if self._file else items
        return {
            key: item
            for key, item in items.items()
            if is_plain(item) or (type(item) is list and len(item) <= _MAX_ITEMS and all(map(is_plain, item)))
        }

    def step(self) -> tuple[int, str] | None:
        """The loop's own count, and its key."""
        for section in self._sections:
            if _HOLDS_STEP.fullmatch(section.key) and section.items.get("format") != "lrsched":
                for key in _STEP_KEYS:
                    if (step := self.count(section.items.get(key))) is not None:
                        return step, key
        return None

    def optimizers(self) -> Iterator[OptimizerState]:
        for section in self._sections:
            groups = section.items.get("param_groups")
            groups = [self._attributes(group) for group in groups[:MAX_GROUPS]] if isinstance(groups, list) else []
            if rates := self._rates([group.get("lr") for group in groups]):
                bases = self._rates([group.get("initial_lr") for group in groups])
                # Layer-wise decay keeps each group's share apart from its base rate.
                scales = [self._number(group.get("lr_scale")) or 1 for group in groups]
                bases = [base * scale for base, scale in zip(bases, scales, strict=False)]
                found = OptimizerState(self._name(section), rates, bases, self._own_count(section.items, groups[0]))
                yield (
                    self._attached(found, [group.get("lrsched") for group in groups])
                    if "lrsched" in groups[0]
                    else found
                )

    def schedulers(self) -> list[SchedulerState]:
        found = [state for section in self._sections if (state := self._scheduler(section))]
        # One that is only known by its name may be a container of the others.
        return [state for state in found if state.counter is not None] or found

    def _attached(self, optimizer: OptimizerState, entries: list[Any]) -> OptimizerState:
        """An optimizer under lrsched's `attach` is its own scheduler."""
        first, step = self._attributes(entries[0]), optimizer.step
        if step is not None:  # the plan may have been taken up at another count than the optimizer's
            step = max(0, step + offset) if type(offset := first.get("count_offset")) is int else step
        counter = self.count(first.get("updates_done"))
        scheduler = SchedulerState(optimizer.name, counter, "updates_done", own_state={"attached": entries})
        return replace(optimizer, step=step, scheduler=scheduler)

    def _name(self, section: _Section) -> str:
        return section.path or self.path.stem

    def _own_count(self, optimizer: Mapping[Any, Any], group: Mapping[Any, Any]) -> int | None:
        """A parameter that gets no gradient in some updates counts fewer, so take the most among several."""
        states = [*list(self._attributes(optimizer.get("state")).values())[:_PARAMETERS_ASKED], group]
        counts = [self.count(self._attributes(state).get("step")) for state in states]
        return max((count for count in counts if count is not None), default=None)

    def _scheduler(self, section: _Section) -> SchedulerState | None:
        name, items = self._name(section), section.items
        if items.get("format") == "lrsched":
            return SchedulerState(name, self.count(items.get("updates_done")), "updates_done", own_state=items)
        found = SchedulerState(
            name, rates=self._rates(items.get("_last_lr")), base_rates=self._rates(items.get("base_lrs"))
        )
        is_named = "sched" in name.lower() if section.path else self.path.stem.startswith("scheduler")
        # A loop's own `last_epoch`, beside its other states, is not a scheduler's.
        is_scheduler = is_named or items.keys() & {"_step_count", "_last_lr", "base_lrs"}
        if is_scheduler and (counter := self.count(items.get("last_epoch"))) is not None:
            return replace(found, counter=counter, counter_key="last_epoch")
        last = self._number(items.get("last_batch_iteration"))
        if last is not None and abs(last) < _LARGEST_COUNT:
            return replace(found, counter=max(0, int(last) + 1), counter_key="last_batch_iteration + 1")
        has_numbers = any(type(value) in (int, float, list) for value in items.values())
        return SchedulerState(name) if is_named and has_numbers else None

    def _number(self, value: Any) -> float | None:
        value = self._file.plain(value) if self._file else value
        return value if type(value) is float or (type(value) is int and abs(value) < _LARGEST_COUNT) else None

    def _rates(self, values: Any) -> list[float]:
        rates = [self._number(value) for value in values[:MAX_GROUPS]] if isinstance(values, list | tuple) else []
        if all(rate is None for rate in rates):
            return []
        return [math.nan if rate is None else float(rate) for rate in rates]

    @cached_property
    def _sections(self) -> list[_Section]:
        """The shallowest first. What lies inside an optimizer or a scheduler is part of it, and is left out."""
        found: list[_Section] = []
        queue = deque([(_Section("", "", self.root), 0)])
        while queue and len(found) < _MAX_SECTIONS:
            section, depth = queue.popleft()
            found.append(section)
            is_whole = "param_groups" in section.items or section.items.keys() & _OF_A_SCHEDULER
            if depth < _MAX_DEPTH and len(section.items) < _MAX_KEYS and not is_whole:
                queue += [(inner, depth + 1) for inner in self._inside(section)]
        return found

    def _inside(self, section: _Section) -> Iterator[_Section]:
        for key, value in section.items.items():
            if type(key) is int and abs(key) < _MAX_KEYS:  # optimizers may be kept by their number
                key = str(key)
            if not isinstance(key, str) or _NOT_STATE.fullmatch(key):
                continue
            path = f"{section.path}.{key}" if section.path else key
            if isinstance(value, list | tuple):
                inner = [(f"{path}[{index}]", item) for index, item in enumerate(value[:_MAX_ITEMS])]
            else:
                inner = [(path, value)]
            yield from (_Section(place, key, items) for place, item in inner if (items := self._attributes(item)))


def _is_json(path: Path) -> bool:
    with opened(path) as file:
        return file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def read_saved(paths: Sequence[Path], name: str, kind: str) -> Checkpoint:
    return found_in([SavedFile(path) for path in paths], name, kind)


def found_in(files: Sequence[SavedFile], name: str, kind: str) -> Checkpoint:
    """What some files hold together. Where several give a count, the first wins."""

    def count(key: str) -> int | None:
        return next((number for file in files if (number := file.count(file.root.get(key))) is not None), None)

    step, step_key = next((found for file in files if (found := file.step())), (None, ""))
    schedulers = [scheduler for file in files for scheduler in file.schedulers()]
    optimizers = paired([optimizer for file in files for optimizer in file.optimizers()], schedulers)
    in_charge = [optimizer.scheduler for optimizer in optimizers if optimizer.scheduler]
    own_state = next((scheduler.own_state for scheduler in (*in_charge, *schedulers) if scheduler.own_state), None)
    return Checkpoint(
        name,
        kind,
        optimizers,
        step=step,
        step_key=step_key,
        epoch=count("epoch"),
        skipped=count("skipped_steps"),
        plan=CarriedPlan(name, own_state=own_state) if own_state else None,
    )
