"""What the frameworks around a call are doing, where only the stack tells."""

import logging
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

LOGGER = logging.getLogger("lrsched")
ACCELERATE_WRAPPER = "accelerate.scheduler"


def _frames_in(*packages: str) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if str(frame.f_globals.get("__name__")).startswith(packages):
            yield frame
        frame = frame.f_back


def steps_under_way(optimizer: Any) -> int:
    """More than one where a subclass's `step` calls its parent's: torch then fires each hook for both."""
    frames = [frame for frame in _frames_in("torch.optim.optimizer") if frame.f_code.co_name.endswith("wrapper")]
    return sum(frame.f_locals.get("self") is optimizer for frame in frames)


def is_allocating_state() -> bool:
    """Whether this step is the one at rate 0 by which torch.distributed.checkpoint fills an empty optimizer."""
    return any(_frames_in("torch.distributed.checkpoint."))


def calls_per_update(wrapper: Any) -> int:
    """How often Accelerate's wrapper steps the scheduler inside it for each update."""
    if not wrapper.step_with_optimizer or wrapper.split_batches:
        return 1
    return int(sys.modules["accelerate.state"].AcceleratorState().num_processes)


def ask_lightning_for_every_update(scheduler: object) -> None:
    """Lightning steps a scheduler once an epoch by default, and a plan counts updates."""
    for frame in _frames_in("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer"):
        for config in getattr(frame.f_locals.get("self"), "lr_scheduler_configs", ()):
            if config.scheduler is scheduler:
                config.interval, config.frequency = "step", 1
