"""The plans in a run's settings, where those are Trainer's arguments."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrsched_cli.evidence.records import CarriedPlan, Log
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.trackers.contract import Settings

# Scripts with loops of their own borrow a few of these names, and MLflow may be told to drop some params.
_ARGUMENTS = {
    *("learning_rate", "lr_scheduler_type", "warmup_steps", "max_steps", "num_train_epochs"),
    *("per_device_train_batch_size", "gradient_accumulation_steps", "logging_strategy", "deepspeed"),
}
_EXACT_EPOCHS = "eval_strategy"  # an argument of 4.41 and later, which log the epoch without rounding it
_ROUNDS_EPOCHS_UP = (4, 52)
_NOISE = 1e-6  # updates


def with_plans(log: Log, table: Table, launches: Sequence[Settings]) -> Log:
    """The log with the plan of each launch. Trainer's rows never start at step 0."""
    found = [settings for settings in launches if settings.keys() >= _ARGUMENTS]
    if not found or log.groups[0].steps[0] == 0:
        return log
    plans = [CarriedPlan(log.name, settings, _total(settings, log)) for settings in found]
    total = plans[-1].total or _total_at_end(found[-1], log, table)
    return replace(log, plan=replace(plans[-1], total=total), total=total, earlier_plans=lambda: plans[:-1])


def _total(settings: Settings, log: Log) -> int | None:
    """Trainer's own T. The arguments lack the dataset's size, but the logged epochs show an epoch's length."""
    if type(steps := settings["max_steps"]) is int and steps > 0:
        return steps
    epochs, length = _epochs(settings), _updates_per_epoch(settings, log)
    return math.ceil(epochs * length) if epochs and length else None


def _epochs(settings: Settings) -> float | None:
    epochs = settings["num_train_epochs"]
    return epochs if type(epochs) in (int, float) and 0 < epochs < 10**9 else None


def _updates_per_epoch(settings: Settings, log: Log) -> int | None:
    """With L microbatches an epoch and accumulation K, step / epoch lies between L / K and that rounded up.

    Trainer plans with L / K rounded up from 4.52, and down before. Without the release, it must be whole.
    """
    track = log.counters.get("epochs")
    if track is None or _EXACT_EPOCHS not in settings or not (track.values > _NOISE).all():
        return None
    ratios = track.steps / track.values
    lengths = np.ceil(ratios - _NOISE)
    if np.ptp(lengths) or lengths[0] < 1:
        return None  # the batch changed on the way
    release = tuple(map(int, re.findall(r"[0-9]{1,4}", str(settings.get("transformers_version")))[:2]))
    is_whole = (lengths - ratios < _NOISE).all() and (track.steps % lengths).any()
    return int(lengths[0]) if is_whole or release >= _ROUNDS_EPOCHS_UP else None


def _total_at_end(settings: Settings, log: Log, table: Table) -> int | None:
    """A run that has written its summary, with all its epochs done, has made all its updates."""
    track = log.counters.get("epochs")
    has_ended = any(metric.endswith("train_runtime") for metric in table.metrics)
    return int(track.steps[-1]) if has_ended and track and track.values[-1] == _epochs(settings) else None
