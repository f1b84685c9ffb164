"""What the frameworks around a call are doing, where only the stack tells."""

import logging
import sys
from typing import Any

from lrsched_cli.training.probe.lrsched_tap import frames_in

LOGGER = logging.getLogger("lrsched")
ACCELERATE_WRAPPER = "accelerate.scheduler"


def steps_under_way(optimizer: Any) -> int:
    """More than one where a subclass's `step` calls its parent's: torch then fires each hook for both."""
    frames = [frame for frame in frames_in("torch.optim.optimizer") if frame.f_code.co_name.endswith("wrapper")]
    return sum(frame.f_locals.get("self") is optimizer for frame in frames)


def calls_per_update(wrapper: Any) -> int:
    """How often Accelerate's wrapper steps the scheduler inside it for each update."""
    if not wrapper.step_with_optimizer or wrapper.split_batches:
        return 1
    return int(sys.modules["accelerate.state"].AcceleratorState().num_processes)


def ask_lightning_for_every_update(scheduler: object) -> None:
    """Lightning steps a scheduler once an epoch by default, and a plan counts updates."""
    for frame in frames_in("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer"):
        for config in getattr(frame.f_locals.get("self"), "lr_scheduler_configs", ()):
            if config.scheduler is scheduler:
                config.interval, config.frequency = "step", 1
