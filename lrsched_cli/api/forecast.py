"""`lrsched_cli.forecast`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from lrsched_cli.analysis.forecast.from_logs import run_of
from lrsched_cli.analysis.forecast.history import history_of
from lrsched_cli.analysis.forecast.predict import Curve, Forecast, predict
from lrsched_cli.analysis.forecast.refusals import Target, check_targets
from lrsched_cli.api.carried import readable_plan
from lrsched_cli.api.log_reading import log_options, read_finished
from lrsched_cli.api.plans import PathLike, PlanLike, load, source_of, sources_of
from lrsched_cli.api.results import Result
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.source import Source
from lrsched_cli.spelling import option, spelled

RunLike: TypeAlias = PathLike | tuple[PathLike, PlanLike] | Mapping[str, Any]
_MOST = 64  # schedules, and runs


@dataclass(frozen=True, repr=False)
class ForecastResult(Result):
    _summary_keys = ("best", "too_close_to_call")
    inputs: tuple[Path, ...]
    details: Forecast

    @property
    def spec(self) -> dict[str, Any]:
        """The cooldown that the search proposes, as the keys of a spec."""
        from lrsched_cli.sources.spec.write import spec_values

        if self.details.proposal is None:
            raise LrschedError(f"only a search proposes a schedule. Pass {option('search', True)}.")
        values = spec_values(self.details.proposal.plan)
        return {key: value for key, value in values.items() if key != "power" or values["decay"] == "polynomial"}

    @property
    def schedule(self) -> Schedule:
        return load(self.spec)

    def _data(self) -> dict[str, Any]:
        found = self.details
        runs = [
            {"name": run.name, "loss_key": run.loss_key, "rows": len(run.losses), "total_updates": run.history.total}
            for run in found.runs
        ]
        proposal = found.proposal
        search = proposal and {
            "spec": self.spec,
            **proposal.tried[0]._asdict(),
            "tried": len(proposal.tried),
            "share_range": proposal.share_range,
            "near_ties": [each._asdict() for each in proposal.near_ties],
        }
        return {
            "best": found.ranked[0].target.name,
            "too_close_to_call": bool(found.rivals(found.ranked[0])),
            "schedules": [self._curve_data(curve) for curve in found.curves],
            "runs": runs,
            "misfit": found.misfit,
            "search": search,
            "notes": found.notes,
        }

    def _curve_data(self, curve: Curve) -> dict[str, Any]:
        return {
            "name": curve.target.name,
            "rank": 1 + sum(each.final_loss < curve.final_loss for each in self.details.curves),
            "final_loss": curve.final_loss,
            "low": curve.low[-1],
            "high": curve.high[-1],
            "too_close_to": [each.target.name for each in self.details.rivals(curve)],
            "updates": curve.updates.tolist(),
            "loss": curve.losses.tolist(),
            "loss_low": curve.low.tolist(),
            "loss_high": curve.high.tolist(),
        }


def forecast(
    *plans: PlanLike,
    runs: Sequence[RunLike] = (),
    loss_key: str | None = None,
    search: bool = False,
    step_key: str | None = None,
    lr_key: str | None = None,
    log_every: int | None = None,
    step_unit: str | None = None,
    **keys: Any,
) -> ForecastResult:
    """Fit a loss law to finished runs of one model, data set, batch, peak and warmup, and predict each plan's loss.

    A run is a log, a pair of a log and its plan, or a mapping with `log` and perhaps `plan` and `run`, the name of
    one of a tracker's runs. `search` adds the best of a grid of cooldowns for the first plan, as `spec` and `schedule`.
    `keys` are those of `load`, and apply to every plan. What the law is not known to predict raises `LrschedError`.
    """
    runs = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    if not 1 <= len(runs) <= _MOST or len(plans) > _MOST:
        how = spelled(command="--run LOG for each", python="runs=[log, ...]")
        raise LrschedError(f"forecast takes 1 to {_MOST} finished runs, and as many schedules. Pass {how}.")
    sources = sources_of(plans or [None], keys)
    targets = [
        Target(name, source.schedule, history_of(source.schedule))
        for name, source in zip(_names(sources), sources, strict=True)
    ]
    check_targets(targets)
    finished, inputs = [], [path for source in sources for path in source.paths]
    for path, plan, name in map(_parts, runs):
        options = log_options(step_key, lr_key, log_every, name, step_unit)
        log = read_finished(path, options._replace(with_loss=True, prefers_validation=True, loss_key=loss_key))
        own = source_of(plan) if plan is not None else readable_plan(log.plan) if log.plan else None
        finished.append(run_of(log, own, targets[0], is_plan_stated=plan is not None))
        inputs += [*log.paths, *(own.paths if own else ())]
    base = _without_decay(sources[0], targets[0]) if search else None
    return ForecastResult(tuple(inputs), predict(finished, targets, base))


def _names(sources: Sequence[Source]) -> list[str]:
    names = [source.name for source in sources]
    return [name if names.count(name) == 1 else f"{name} #{number}" for number, name in enumerate(names, 1)]


def _parts(run: RunLike) -> tuple[Path, PlanLike, str | None]:
    if isinstance(run, tuple) and len(run) == 2:
        run = {"log": run[0], "plan": run[1]}
    parts: Mapping[str, Any] = run if isinstance(run, Mapping) else {"log": run}
    log = parts.get("log")
    if not isinstance(log, str | os.PathLike) or parts.keys() - {"log", "plan", "run"}:
        raise LrschedError("a run is a log's path, a pair (log, plan), or a mapping with log, plan and run.")
    return Path(log), parts.get("plan"), parts.get("run")


def _without_decay(source: Source, target: Target) -> Plan:
    schedule, history = source.schedule, target.history
    first, own = schedule.lr(0), source.plan
    is_spec = own is not None and own.warmup == schedule.warmup > 0
    return Plan(
        peak=float(f"{history.peak:.12g}"),
        total=schedule.total,
        warmup=schedule.warmup if is_spec else history.warmup,
        update_zero=own.update_zero if own and is_spec else first if first and history.warmup else "zero",
        warmup_shape=own.warmup_shape if own and is_spec else "linear",
        batches=schedule.batches,
        weight_decay=schedule.weight_decay,
    )
