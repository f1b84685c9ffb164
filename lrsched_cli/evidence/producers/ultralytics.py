"""Ultralytics's `results.csv` and events, and YOLOv5's. A row holds each group's rate as its epoch ends.

The biases warm up from a rate of their own. Which of the columns is theirs depends on the release and the optimizer.
"""

import re
from dataclasses import replace
from pathlib import Path

from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import CarriedPlan, Convention, Log
from lrsched_cli.evidence.tables.table import Table

_RATE = re.compile(r"lr/pg\d+|x/lr\d+")
_RESULTS, _ARGUMENTS = "results.csv", "args.yaml"
_CONVENTION = Convention(0, "applied", "as Ultralytics logs it")


def log_in_folder(folder: Path) -> Path | None:
    return folder / _RESULTS if (folder / _RESULTS).is_file() and (folder / _ARGUMENTS).is_file() else None


def recognises(table: Table) -> bool:
    metrics = table.metrics
    has_scores = any(metric.startswith("metrics/") for metric in metrics)
    return any(map(_RATE.fullmatch, metrics)) and ("epoch" in metrics or has_scores)


def describe(log: Log, table: Table) -> Log:
    if log.unit != "epochs" and not table.rows_are_steps:
        return replace(log, has_own_warmups=True)
    beside = [path.with_name(_ARGUMENTS) for path in log.paths[:1]]
    plan = next((CarriedPlan(str(path), path) for path in beside if path.is_file()), None)
    return replace(log, unit="epochs", conventions=(_CONVENTION,), has_own_warmups=True, plan=plan)


PRODUCER = Producer("Ultralytics", log_in_folder=log_in_folder, recognises=recognises, describe=describe)
