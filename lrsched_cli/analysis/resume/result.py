"""What a resume check finds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a plain step has no verdict, and need not load the engine
    from lrsched_cli.analysis.groups import GroupVerdict
    from lrsched_cli.diagnosis.engine import Verdict
    from lrsched_cli.evidence.records import Checkpoint, OptimizerState


@dataclass(frozen=True)
class Resume:
    updates_done: int
    expected_lr: float
    found_lr: float | None = None
    verdict: Verdict | None = None  # None without evidence
    notes: tuple[str, ...] = ()
    checkpoint: Checkpoint | None = None
    optimizer: OptimizerState | None = None  # the one that decides
    groups: tuple[GroupVerdict, ...] = ()
    counted_by: str = ""  # where `updates_done` comes from
