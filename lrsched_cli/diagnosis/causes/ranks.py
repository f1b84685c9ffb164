"""The processes of one job apply different rates. Only `watch` sees them all."""

from dataclasses import dataclass

from lrsched_cli.core.numbers import rate
from lrsched_cli.diagnosis.cause import Cause


@dataclass(frozen=True, kw_only=True)
class RanksDiffer(Cause):
    code = "ranks_differ"
    ranks: list[int]
    rates: list[float]

    def symptom(self) -> str:
        first, second = (
            f"rank {rank} applies {rate(each, 7)}" for rank, each in zip(self.ranks, self.rates, strict=True)
        )
        return f"The ranks' weights drift apart: {first} where {second}."

    def fix(self) -> str:
        return "Step the scheduler, and load its state, on every rank and not only on the main process."
