"""Keras's TensorBoard callback, which writes `epoch_learning_rate` once an epoch, with the epoch as its step."""

from dataclasses import replace

from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import Log
from lrsched_cli.evidence.tables.table import Table

_RATE_TAGS = {"epoch_learning_rate", "epoch_lr"}  # the second is Keras 2's


def recognises(table: Table) -> bool:
    return table.rows_are_steps and not _RATE_TAGS.isdisjoint(table.metrics)


def describe(log: Log, table: Table) -> Log:
    """A callback of the user's may log the rate by update beside it, and that says more."""
    by_update = tuple(series for series in log.groups if series.name.lower() not in _RATE_TAGS)
    return replace(log, groups=by_update) if by_update else replace(log, unit="epochs")


PRODUCER = Producer("Keras", recognises=recognises, describe=describe)
