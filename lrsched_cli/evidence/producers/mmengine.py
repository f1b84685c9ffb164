"""mmengine's log and its `scalars.json`. Everything counts from 1, and the row at s holds lr(s - 1).

Where groups have rates of their own, `lr` is the first group's, and `base_lr` the scheduled rate itself.
"""

from dataclasses import replace

from lrsched_cli.evidence import names
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import JUST_APPLIED

PRODUCER = Producer(
    "mmengine",
    line_sign=r"(Epoch|Iter)\(train\)",
    recognises=lambda table: not table.rows_are_steps and {"lr", "data_time", "time", "iter", "step"} <= table.metrics,
    is_rate=lambda metric: metric == "base_lr" or names.is_rate(metric),
    optimizer_of=lambda metric: names.optimizer_of(metric.removeprefix("base_")),
    describe=lambda log, table: replace(log, conventions=(JUST_APPLIED,)),
)
