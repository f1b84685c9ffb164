"""fairseq's console lines, in its simple and JSON styles. Update s holds lr(s), the next update's rate."""

from dataclasses import replace

from lrsched_cli.evidence.ordering import usual_gap
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import NEXT_UPDATE, Log, Series
from lrsched_cli.evidence.tables.table import Table

_EXACT_BELOW = 10**6  # it prints its step to six digits
_RECENT_STEPS = 200


def describe(log: Log, table: Table) -> Log:
    return replace(log, groups=tuple(map(_exact_rows, log.groups)), conventions=(NEXT_UPDATE,))


def _exact_rows(series: Series) -> Series:
    """Past a million, only the steps on its logging interval are exact."""
    steps = series.steps
    kept = (steps < _EXACT_BELOW) | (steps % max(1, usual_gap(steps[-_RECENT_STEPS:])) == 0)
    exact = series._replace(steps=steps[kept], rates=series.rates[kept], precision=series.precision[kept])
    return exact if kept.any() else series


PRODUCER = Producer(
    "fairseq",
    line_sign=r"\b(train_)?num_updates\W{1,4}[\d.e+]+\W{1,5}(train_)?lr\W",
    may_fix_decimals=False,
    describe=describe,
)
