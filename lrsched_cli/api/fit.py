"""`lrsched_cli.fit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrsched_cli.analysis.fit.as_spec import spec_of
from lrsched_cli.analysis.fit.log import fit_log
from lrsched_cli.analysis.fit.result import Fit
from lrsched_cli.api.counts import update_number
from lrsched_cli.api.log_reading import log_options, loop_habits, read_finished
from lrsched_cli.api.plans import PathLike, load
from lrsched_cli.api.results import Result
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.evidence.records import Log, Logged, Progress

_ALWAYS_REPORTED = ("decay", "peak", "floor", "warmup", "total")
_JSON_NAMES = {"warmup": "warmup_updates", "total": "total_updates"}
_EPOCH_NAMES = {key: f"{key}_epochs" for key in ("warmup", "total", "decay_start", "decay_end", "every")} | {
    "milestones": "milestone_epochs",
    "cycle_updates": "cycle_epochs",
}


@dataclass(frozen=True, repr=False)
class FitResult(Result):
    _summary_keys = ("fits", "decay", "peak", "floor", "warmup_updates", "total_updates")
    log: Log
    details: Fit

    @property
    def spec(self) -> dict[str, Any]:
        """The fit as the keys of a spec. It raises `LrschedError` unless the log determines the whole curve."""
        return spec_of(self.details, self.log.name)

    @property
    def schedule(self) -> Schedule:
        return load(self.spec)

    @property
    def stated(self) -> dict[str, Any]:
        """The values to report. Lengths in epochs have keys of their own, so that none is taken for updates."""
        found = self.details
        values = dict.fromkeys(_ALWAYS_REPORTED) | found.values | found.extras
        return {_EPOCH_NAMES.get(key, key): value for key, value in values.items()} if found.in_epochs else values

    def _data(self) -> dict[str, Any]:
        found = self.details
        values = dict.fromkeys((*_ALWAYS_REPORTED, "warmup_shape")) | self.stated
        return {_JSON_NAMES.get(key, key): value for key, value in values.items()} | {
            "residual": found.residual,
            "fits": found.fits,
            "rows": found.rows,
            "convention": str(found.convention),
            "notes": [*self.log.notes, *found.notes],
        }


def fit(
    log: PathLike,
    *,
    total: int | str | None = None,
    warmup: int | str | None = None,
    run: str | None = None,
    step_key: str | None = None,
    lr_key: str | None = None,
    logged: Logged | None = None,
    step_base: int | None = None,
    log_every: int | None = None,
    step_unit: str | None = None,
    progress: Progress = lambda _: None,
) -> FitResult:
    """Recover the schedule that a log follows. `total` and `warmup` supply what its rates leave open."""
    known = update_number(total, "total"), update_number(warmup, "warmup")
    habits = loop_habits(logged, step_base)
    options = log_options(step_key, lr_key, log_every, run, step_unit)._replace(may_number_rows=True)
    read = read_finished(Path(log), options, progress)
    return FitResult(read, fit_log(read, habits, *known))
