"""A chart that Weights & Biases exports as CSV.

The first column is the chart's x axis. The others are titled `<run> - <metric>`, each followed by its `__MIN` and
`__MAX`. A run may be called anything, so only the metric is ever looked at.
"""

from collections.abc import Sequence

from lrsched_cli.evidence.names import Title
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import Log
from lrsched_cli.evidence.tables.table import Table

_SEPARATOR = " - "


def titles(header: Sequence[str]) -> list[Title] | None:
    if not any(_SEPARATOR in text for text in header[1:]):
        return None
    found = []
    for text in header:
        run, _, metric = text.rpartition(_SEPARATOR)
        found.append(Title(text, "band" if metric.endswith(("__MIN", "__MAX")) else metric, run))
    return found


def export_note(log: Log, table: Table) -> str | None:
    is_export = any(title.run for title in table.titles)
    if is_export and table.columns[log.step_key].title.metric.lower() in ("step", "_step"):
        return "W&B's Step counts log calls. Unless the loop sets it, export against the global step."
    return None


PRODUCER = Producer("W&B", titles=titles, export_note=export_note)
