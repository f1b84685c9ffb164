"""An audit that takes its rows as they come, and keeps only a sample of them."""

from dataclasses import replace

import numpy as np

from lrsched_cli.analysis.audit.log import audit
from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.evidence.ordering import sample
from lrsched_cli.evidence.records import Log, Series


class RunningCheck:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._kept: dict[str, Series] = {}

    def add(self, rows: Log) -> Audit:
        """Judge all the new rows, with the sample of earlier ones. `NoVerdict` means that more rows are needed."""
        groups = self._kept | {series.name: _continued(self._kept.get(series.name), series) for series in rows.groups}
        self._kept = {name: _sampled(series) for name, series in groups.items()}
        return audit(self._schedule, replace(rows, groups=tuple(groups.values())))


def _continued(earlier: Series | None, later: Series) -> Series:
    """Where both have some steps, the later rows take their place."""
    if earlier is None:
        return later
    before = earlier.part(slice(int(earlier.steps.searchsorted(later.steps[0]))))
    return later._replace(
        steps=np.concatenate([before.steps, later.steps]),
        rates=np.concatenate([before.rates, later.rates]),
        precision=np.concatenate([before.precision, later.precision]),
    )


def _sampled(series: Series) -> Series:
    rows = sample(series.steps)
    return series._replace(steps=series.steps[rows], rates=series.rates[rows], precision=series.precision[rows])
