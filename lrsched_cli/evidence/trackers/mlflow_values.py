"""What MLflow's two stores share: metrics as points in time, and params as Python's `str` of each value."""

import ast
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.names import Title, plain_titles
from lrsched_cli.evidence.records import Array
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.evidence.trackers.contract import MAX_METRICS

MAX_POINTS = 50 * 10**6  # of one metric
MAX_PARAM_LENGTH = 8_000  # MLflow's own limit is lower
POINT = np.dtype([("time", np.int64), ("value", np.float64), ("step", np.int64)])
_MAX_NESTING = 8


class Metrics(NamedTuple):
    keys: Iterable[str]  # all, also those that were not read
    points: Mapping[str, Array]  # of dtype POINT, in the order of writing


def table_of(metrics: Metrics, kind: str) -> Table:
    columns = Columns()
    for key, points in sorted(metrics.points.items()):
        # Points that are logged in the background may be written out of turn.
        in_time = points[points["time"].argsort(kind="stable")]
        columns.add(Title(key, key), in_time["step"].tolist(), in_time["value"].tolist())
    return Table(kind, columns.finished(), plain_titles(sorted(metrics.keys)), rows_are_steps=True)


def check_count(keys: int, name: object) -> None:
    if keys > MAX_METRICS:
        raise LrschedError(f"{name}: the run has more than the limit of {MAX_METRICS:,} metrics or params.")


def settings_of(params: Mapping[str, str]) -> dict[str, Any]:
    """The values that the params stand for. A dotted key is one of a mapping that was flattened.

    >>> settings_of({"optim": "adamw", "kwargs.min_lr": "2e-05", "deepspeed": "None"})
    {'deepspeed': None, 'kwargs': {'min_lr': 2e-05}, 'optim': 'adamw'}
    """
    settings: dict[str, Any] = {}
    for key, text in sorted(params.items()):
        *outer, last = key.split(".", _MAX_NESTING)
        holder = settings
        for part in outer:
            if not isinstance(holder.get(part), dict):
                holder[part] = {}
            holder = holder[part]
        holder[last] = _value(text)
    return settings


def _value(text: str) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the parser remarks on text such as 1if
            value = ast.literal_eval(text[:MAX_PARAM_LENGTH])
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
        return text
    return value if value is None or isinstance(value, int | float | list | dict) else text
