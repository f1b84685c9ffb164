"""fairseq's console lines, in its simple and JSON styles. Update s holds lr(s), the next update's rate."""

import re
from dataclasses import replace

import numpy as np

from lrsched_cli.evidence.names import Vocabulary
from lrsched_cli.evidence.ordering import usual_gap
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.records import NEXT_UPDATE
from lrsched_cli.evidence.tables.console import NUMBER, PatternReader
from lrsched_cli.evidence.tables.table import Table

_EXACT_BELOW = 10**6  # it prints its step to six digits
_RECENT_STEPS = 1000
_LINE = re.compile(
    rf"\b(?:train_)?num_updates\W{{1,4}}(?P<num_updates>{NUMBER})\W{{1,5}}(?:train_)?lr\W{{1,4}}(?P<lr>{NUMBER})[\"\s,]"
)


class _Reader(PatternReader):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary, "fairseq console log", _LINE, sign="num_updates")
        self._recent = np.empty(0)

    def table(self, name: str) -> Table:
        """Past a million, only the steps on its logging interval are exact."""
        table = super().table(name)
        steps = table.columns.get("num_updates")
        if steps is None:
            return table
        self._recent = np.concatenate([self._recent[-_RECENT_STEPS:], steps.values])
        is_exact = (steps.values < _EXACT_BELOW) | (steps.values % max(1, usual_gap(self._recent)) == 0)
        exact = steps._replace(rows=steps.rows[is_exact], values=steps.values[is_exact])
        return replace(table, columns={**table.columns, "num_updates": exact})


PRODUCER = Producer(
    "fairseq",
    line_reader=_Reader,
    may_fix_decimals=False,
    describe=lambda log, table: replace(log, conventions=(NEXT_UPDATE,)),
)
