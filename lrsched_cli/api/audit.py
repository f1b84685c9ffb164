"""`lrsched_cli.audit`."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from lrsched_cli.analysis.audit.log import audit as audit_log
from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.findings import preflight
from lrsched_cli.analysis.step_conventions import step_base as base_of
from lrsched_cli.api.carried import edit_between, intended_plan, readable_plan
from lrsched_cli.api.log_reading import log_options, loop_habits
from lrsched_cli.api.plans import PathLike, PlanLike
from lrsched_cli.api.results import Result
from lrsched_cli.api.verdicts import attempts_data, verdict_data
from lrsched_cli.core.difference import first_difference
from lrsched_cli.diagnosis.observations import StatedEdit
from lrsched_cli.evidence.logs import read_log
from lrsched_cli.evidence.records import Log, Logged, Progress
from lrsched_cli.sources.source import Finding, Source


@dataclass(frozen=True, repr=False)
class AuditResult(Result):
    """True if the run is healthy."""

    _summary_keys = ("ok", "cause", "rows")
    plan_source: Source
    details: Audit

    def __bool__(self) -> bool:
        return self.details.verdict.ok

    @cached_property
    def plan_findings(self) -> list[Finding]:
        """What `show` reports of the plan. A healthy log has settled which release ran."""
        findings = preflight(self.plan_source).findings
        return [finding for finding in findings if not (self and finding.code == "version_dependent")]

    def _data(self) -> dict[str, Any]:
        found, reading = self.details, self.details.reading
        data = verdict_data(found.verdict, found.groups)
        if not reading.log.conventions and reading.log.unit == "updates" and base_of(reading.convention):
            data["facts"]["step_base"] = 1
        return data | {
            "first_bad_update": found.verdict.first_bad_update,
            "rows": len(reading.observed.updates),
            "convention": str(reading.convention),
            "not_checked": found.not_checked,
            "source": self.plan_source.name,
            "findings": [finding._asdict() for finding in self.plan_findings],
            "notes": found.notes,
            "tried": attempts_data(found.verdict),
        }


def audit(
    log: PathLike,
    plan: PlanLike = None,
    *,
    step_key: str | None = None,
    lr_key: str | None = None,
    logged: Logged | None = None,
    step_base: int | None = None,
    log_every: int | None = None,
    fallback: PlanLike = None,
    progress: Progress = lambda _: None,
    **keys: Any,
) -> AuditResult:
    """Check a log's rates against a plan, and name the cause if they differ.

    Without `plan`, the config that the log carries is used, or else `fallback`. `keys` are those of `load`.
    `progress` is told how many more bytes have been read. Evidence that cannot decide raises `NoVerdict`.
    """
    path, options, habits = Path(log), log_options(step_key, lr_key, log_every), loop_habits(logged, step_base)
    read = read_log(path, options, progress)
    if read.start_over and (path.is_file() or path.is_dir()):  # only the loss tells a new run from a restart
        read = read_log(path, options._replace(with_loss=True))
    source = intended_plan(plan, keys, read.plan, fallback, read.name)
    return AuditResult(source, audit_log(source.schedule, read, habits, lambda: _stated_edits(read)))


def _stated_edits(log: Log) -> list[StatedEdit]:
    """The changes of rates from each launch of the run to the next."""
    carried = [*log.earlier_plans(), log.plan] if log.plan else []
    launches = [(each.saved_at, source) for each in carried if (source := readable_plan(each))]
    return [
        edit_between(old, new, saved_at)
        for (saved_at, old), (_, new) in pairwise(launches)
        if first_difference(old.schedule, new.schedule) is not None
    ]
