"""What an audit finds."""

from dataclasses import dataclass

from lrsched_cli.analysis.groups import GroupVerdict
from lrsched_cli.diagnosis.engine import HEALTHY, Verdict
from lrsched_cli.diagnosis.observations import Observations
from lrsched_cli.evidence.records import Convention, Log, Series


@dataclass(frozen=True)
class Reading:
    """One parameter group's rates under one convention, and their verdict."""

    log: Log
    series: Series
    convention: Convention
    observed: Observations
    verdict: Verdict = HEALTHY


@dataclass(frozen=True)
class Audit:
    reading: Reading  # the one that decides
    groups: tuple[GroupVerdict, ...]
    not_checked: tuple[str, ...] = ()  # faults that healthy evidence would fit as well
    other_conventions: tuple[Convention, ...] = ()  # that the log allows
    notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self.reading.verdict
