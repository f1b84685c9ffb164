"""Compare the rates that the processes of one job apply."""

import math
from collections import OrderedDict
from collections.abc import Hashable

from lrsched_cli.diagnosis.causes.ranks import RanksDiffer

_KEPT = 100_000  # rows; the processes keep in step, but their records are read one process at a time
_SAME = 1e-6  # one may hold its rate in float32


class RankComparison:
    def __init__(self) -> None:
        self._first_heard: OrderedDict[tuple[Hashable, int], tuple[int, list[float]]] = OrderedDict()

    def add(self, optimizer: Hashable, update: int, rank: int, rates: list[float]) -> RanksDiffer | None:
        """`optimizer` is the same for all the ranks' copies of one. `update` counts from the launch's start."""
        other, theirs = self._first_heard.setdefault((optimizer, update), (rank, rates))
        if len(self._first_heard) > _KEPT:
            self._first_heard.popitem(last=False)
        if other == rank or theirs == rates:
            return None
        # With sharding, each rank may have other groups, and then only the highest rates are comparable.
        pairs = zip(rates, theirs, strict=True) if len(rates) == len(theirs) else [(max(rates), max(theirs))]
        for ours, its in pairs:
            if not math.isclose(ours, its, rel_tol=_SAME) and not math.isnan(ours + its):
                ranks, applied = zip(*sorted([(rank, ours), (other, its)]), strict=True)
                return RanksDiffer(ranks=list(ranks), rates=list(applied))
        return None
