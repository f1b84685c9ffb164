"""`lrsched_cli.audit`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from lrsched_cli.analysis.audit.log import audit as audit_log
from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.findings import preflight
from lrsched_cli.analysis.running.follow import Follower
from lrsched_cli.analysis.running.patience import only_skips
from lrsched_cli.analysis.step_conventions import LoopHabits, as_logged_by, conventions, rows_of
from lrsched_cli.analysis.step_conventions import step_base as base_of
from lrsched_cli.api.carried import edit_between, intended_plan, readable_plan
from lrsched_cli.api.epoch_plans import EpochPlan, at_epoch_ends, epoch_plan, other_releases
from lrsched_cli.api.log_reading import log_options, loop_habits, read_finished
from lrsched_cli.api.plans import PathLike, PlanLike, default_file, is_named
from lrsched_cli.api.releases import as_releases
from lrsched_cli.api.results import Result
from lrsched_cli.api.verdicts import attempts_data, verdict_data
from lrsched_cli.core.difference import first_difference
from lrsched_cli.diagnosis.observations import StatedEdit
from lrsched_cli.evidence.following import FollowedLog
from lrsched_cli.evidence.logs import STANDARD_INPUT
from lrsched_cli.evidence.records import CarriedPlan, Log, Logged, Progress
from lrsched_cli.sources.source import Finding, Source


@dataclass(frozen=True, repr=False)
class AuditResult(Result):
    """True if the run is healthy."""

    _summary_keys = ("ok", "cause", "rows")
    plan_source: Source
    details: Audit
    is_followed: bool = False  # then skipped updates are no fault
    is_interrupted: bool = False

    def __bool__(self) -> bool:
        return self.details.verdict.ok or (self.is_followed and only_skips(self.details))

    @cached_property
    def plan_findings(self) -> list[Finding]:
        """What `show` reports of the plan. A healthy log has settled which release ran."""
        source = self.plan_source
        findings = source.findings if source.in_epochs else preflight(source).findings
        return [finding for finding in findings if not (self and finding.code == "version_dependent")]

    def _data(self) -> dict[str, Any]:
        found, reading = self.details, self.details.reading
        data = verdict_data(found.verdict, found.groups)
        if not reading.log.conventions and reading.log.unit == "updates" and base_of(reading.convention):
            data["facts"]["step_base"] = 1
        return data | {
            "ok": bool(self),
            "unit": f"{self.plan_source.tick}s",
            "first_bad_update": found.verdict.first_bad_update,
            "rows": len(reading.observed.updates) + reading.log.thinned_out.get(reading.series.name, 0),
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
    run: str | None = None,
    step_key: str | None = None,
    lr_key: str | None = None,
    logged: Logged | None = None,
    step_base: int | None = None,
    log_every: int | None = None,
    step_unit: str | None = None,
    fallback: PlanLike = None,
    follow: bool = False,
    progress: Progress = lambda _: None,
    remark: Callable[[str], None] = lambda _: None,
    **keys: Any,
) -> AuditResult:
    """Check a log's rates against a plan, and name the cause if they differ.

    Without `plan`, the config that the log carries is used, or else `fallback`, or else a default file in the
    log's folder, if that is what was given. `keys` are those of `load`.
    `run` picks one of a tracker's runs, by its name, its id or "latest".
    `progress` is told how many more bytes have been read. Evidence that cannot decide raises `NoVerdict`.

    `follow` waits for new rows, until the first fault or the plan's end, and tells `remark` what it waits for and of
    skipped updates. On Ctrl-C it returns the verdict so far, if there is one, with `is_interrupted` set.
    """
    path, habits = Path(log), loop_habits(logged, step_base)
    options = log_options(step_key, lr_key, log_every, run, step_unit)
    fallback = default_file(path) if fallback is None else fallback
    if follow:
        return _followed(FollowedLog(path, options), _Plans(plan, keys, fallback, habits), habits, remark)
    # Only the loss tells a new run from a restart. A file is read again for it, and a pipe cannot be.
    is_pipe = path == STANDARD_INPUT or not (path.is_file() or path.is_dir())
    read = read_finished(path, options._replace(with_loss=is_pipe), progress)
    if read.start_over and not is_pipe:
        read = read_finished(path, options._replace(with_loss=True))
    if read.unit == "epochs":
        found = epoch_plan(lambda more: intended_plan(plan, {**keys, **more}, read.plan, fallback, read.name))
        return _by_epoch(found, read, habits)
    source = _as_it_started(intended_plan(plan, keys, read.plan, fallback, read.name), read, habits)
    return AuditResult(
        source, audit_log(source.schedule, as_logged_by(source, read), habits, lambda: _stated_edits(read))
    )


def _as_it_started(source: Source, log: Log, habits: LoopHabits) -> Source:
    """Of the releases that may have run, the one nearest to the log's rate for update 0."""
    if not source.open_releases:
        return source
    log = as_logged_by(source, log)
    rows = rows_of(log.groups[0], conventions(log, habits)[0])
    if rows.steps[:1].tolist() != [0]:
        return source
    releases = [source, *as_releases(source, source.open_releases)]
    return min(releases, key=lambda each: abs(each.schedule.lr(0) - rows.rates[0]))


def _by_epoch(plan: EpochPlan, log: Log, habits: LoopHabits) -> AuditResult:
    """A fault stands only if the plan is known within its epochs, and no other release would clear the run."""

    def result(source: Source) -> AuditResult:
        return AuditResult(source, audit_log(source.schedule, log, habits))

    if found := result(plan.source):
        return found
    if plan.missing:
        raise plan.missing
    return next(filter(None, map(result, other_releases(plan.source))), found)


class _Plans:
    """The intended plan of a log that grows. It is read again only when the one that the log carries changes."""

    def __init__(self, plan: PlanLike, keys: dict[str, Any], fallback: PlanLike, habits: LoopHabits) -> None:
        self._plan, self._keys, self._fallback, self._habits = plan, keys, fallback, habits
        self._is_named = is_named(plan, keys)
        self._carried: CarriedPlan | None = None
        # A mistake in a named plan should show now, not when the first row comes.
        self._source = intended_plan(plan, keys, None, None, "") if self._is_named else None

    def source(self, log: Log) -> Source:
        if self._source is None or (not self._is_named and log.plan != self._carried):
            self._source = intended_plan(self._plan, self._keys, log.plan, self._fallback, log.name)
            self._carried = log.plan
        if log.unit == "epochs":
            return at_epoch_ends(self._source)
        self._source = _as_it_started(self._source, log, self._habits)
        return self._source


def _followed(log: FollowedLog, plans: _Plans, habits: LoopHabits, remark: Callable[[str], None]) -> AuditResult:
    follower = Follower(log, plans.source, habits, _stated_edits, remark)
    try:
        found, is_interrupted = follower.run(), False
    except KeyboardInterrupt:
        if follower.so_far is None:
            raise
        found, is_interrupted = follower.so_far, True
    return AuditResult(plans.source(found.reading.log), found, is_followed=True, is_interrupted=is_interrupted)


def _stated_edits(log: Log) -> list[StatedEdit]:
    """The changes of rates from each launch of the run to the next."""
    carried = [*log.earlier_plans(), log.plan] if log.plan else []
    launches = [(each.saved_at, source) for each in carried if (source := readable_plan(each))]
    return [
        edit_between(old, new, saved_at)
        for (saved_at, old), (_, new) in pairwise(launches)
        if first_difference(old.schedule, new.schedule) is not None
    ]
