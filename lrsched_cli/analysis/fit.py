"""Recover the schedule that a log follows. What the log cannot determine stays None."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lrsched_cli.analysis.audit import epoch_obstacle
from lrsched_cli.analysis.case import slack
from lrsched_cli.analysis.conventions import Convention, Logged, conventions, rows_of, skips_at, without_last_row
from lrsched_cli.analysis.fit_models import Model, Rows, solved
from lrsched_cli.analysis.fit_search import candidates, outline, settled, thinned, warmups
from lrsched_cli.analysis.fit_stairs import stairs
from lrsched_cli.analysis.rounding import roundest, significant_digits
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.segments import SPANS
from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.records import Log
from lrsched_cli.sources.document import Document
from lrsched_cli.sources.source import Request, flag_name
from lrsched_cli.sources.spec import read_spec
from lrsched_cli.sources.spec_writer import spec_values

_MIN_ROWS = 3
_LENGTH_KEYS = ("warmup", "decay_start", "decay_end")
_DETERMINED = 0.03  # a value counts as determined if the rows pin it to this share of itself


@dataclass(frozen=True)
class Fit:
    fits: bool
    residual: float  # the largest error as a share of the highest rate; if nothing fits, the nearest curve's
    values: dict[str, Any] = field(default_factory=dict)  # under spec keys; a missing key is not determined
    extras: dict[str, Any] = field(default_factory=dict)  # what else the rows show
    notes: tuple[str, ...] = ()
    convention: Convention | None = None
    rows: int = 0


def fit(log: Log, logged: Logged | None = None, total: int | None = None, warmup: int | None = None) -> Fit:
    """`total` and `warmup` are what the user knows; the log may state the total too."""
    if log.unit != "updates":
        by_samples = f"{log.name}: its rates are indexed by samples, not updates. Use audit, with the batch flags."
        raise LrschedError(epoch_obstacle(log) if log.unit == "epochs" else by_samples)
    series = max(log.groups, key=lambda series: series.rates.max())
    if len(series.steps) < _MIN_ROWS + 1:
        raise LrschedError(f"{log.name}: has only {len(series.steps)} rates, and a fit needs {_MIN_ROWS + 1}.")
    found = []
    for convention in conventions(log, logged):
        own = rows_of(series, convention)
        skipped = skips_at(log, own.steps - convention.offset)
        updates = np.maximum.accumulate(np.maximum(own.steps - (0 if skipped is None else skipped), 0))
        tolerance = own.precision + slack(float(np.abs(own.rates).max()) or 1, float32=own.float32)
        fitter = _Fitter(Rows(updates.astype(np.float64), own.rates, tolerance), total or log.total, warmup)
        found.append(replace(fitter.fit(), convention=convention, rows=len(updates)))
    best = min(found, key=_complexity)
    shorter = None if best.fits else without_last_row(log)
    return fit(shorter, logged, total, warmup) if shorter and len(series.steps) > _MIN_ROWS + 1 else best


def spec_of(found: Fit, name: str) -> dict[str, Any]:
    """The fit as the keys of a spec, which needs the whole curve to be determined."""
    if not found.fits:
        raise LrschedError(f"{name}: no schedule fits its rates, so there is no spec to write.")
    needed = ["decay", "peak", "warmup", "total", *(["floor"] if found.values.get("decay") in SPANS else [])]
    if missing := [key for key in needed if key not in found.values]:
        flags = [flag_name(key) for key in missing if key in ("warmup", "total")]
        fix = f"Pass {' and '.join(flags)}" if flags and "decay" not in missing else "Use a longer log"
        raise LrschedError(
            f"{name}: does not determine {', '.join(missing)}, so no spec was written. {fix}, or drop -o."
        )
    # A boundary between two updates, as OneCycleLR has, is kept there.
    uneven = {key: f"{found.values[key]!r} updates" for key in _LENGTH_KEYS if found.values.get(key, 0) % 1}
    values = found.values | uneven | {"round_lengths": not uneven}
    plan = read_spec(Document(f"the fit to {name}", "yaml", values), Request()).plan
    assert plan is not None
    return spec_values(plan)


def _complexity(found: Fit) -> tuple[bool, int, float]:
    """A convention that is off by one still fits, but needs more values, and less round ones."""
    numbers = [value for value in (found.values | found.extras).values() if isinstance(value, int | float)]
    odd = sum(key in found.values for key in ("update_zero", "decay_start", "decay_end")) + (
        "warmup_start" in found.extras
    )
    return not found.fits, 10 * odd + sum(min(significant_digits(number), 8) for number in numbers), found.residual


class _Fitter:
    def __init__(self, rows: Rows, total: int | None, warmup: int | None) -> None:
        self.all_rows, self.total, self.warmup = rows, total, warmup
        self.highest = float(np.abs(rows.rates).max())
        self.interval = float(np.median(np.diff(rows.updates)))
        self.nearest = 1.0
        self.notes: list[str] = []

    def fit(self) -> Fit:
        known = {"total": self.total} if self.total else {}
        if not self.all_rows.rates.max() > 0:
            return Fit(not self.highest, float(bool(self.highest)), known, notes=("No logged rate is above 0.",))
        found = self._warmup_only() or self._smooth(self.all_rows) or self._stairs() or self._restarts()
        if found is None:
            note = "No warmup and decay that lrsched knows fits these rates. With a config, audit may name a fault."
            return Fit(False, self.nearest, known, notes=(note,))
        return replace(found, values=known | found.values, notes=(*self.notes, *found.notes))

    def _residual(self, model: Model, rows: Rows) -> float:
        return float(np.nan_to_num(np.abs(model.rates(rows.updates) - rows.rates), nan=math.inf).max()) / self.highest

    def _warmup_only(self) -> Fit | None:
        rows = self.all_rows
        if rows.rates[-1] - rows.rates[0] <= 2 * rows.tolerance.max() or outline(rows).last_top < len(rows.rates) - 1:
            return None
        sample, end = thinned(rows), 2 * float(rows.updates[-1])
        for shape in ("linear", "log", "cosine"):
            values = {"first": float(rows.rates[0]), "peak": 2 * self.highest, "warmup": end}
            ramp = solved(Model(shape, "constant", values, tuple(values)[: 2 + (shape == "cosine")]), sample)
            if ramp.values["warmup"] > rows.updates[-1] and ramp.worst(rows) <= 1.2:
                first, slope = ramp.values["first"], (ramp.values["peak"] - ramp.values["first"]) / end
                extras = {"warmup_slope": slope} if shape == "linear" else {}
                extras |= {"warmup_start": first} if abs(first) > 2 * rows.tolerance[0] else {}
                note = "The log ends within the warmup, so the peak, the warmup's length and the decay are open."
                return Fit(True, self._residual(ramp, rows), {"warmup_shape": shape}, extras, (note,))
        return None

    def _smooth(self, rows: Rows) -> Fit | None:
        sample = thinned(rows)
        for ramp in warmups(sample):
            for group in candidates(sample, *ramp):
                models = [solved(model, sample) for model in group if len(model.free) < len(sample.rates)]
                self.nearest = min([self.nearest, *(self._residual(model, self.all_rows) for model in models)])
                fitting = {
                    m.decay: m for m in reversed(models) if m.fits(sample) and m.worst(rows) < 1.5 and _is_sane(m)
                }
                if fitting:
                    return self._agreed([self._described(model, sample, rows) for model in fitting.values()])
        return None

    def _agreed(self, fits: list[Fit]) -> Fit:
        """Where several decays fit, only what they agree on is determined."""
        if len(fits) == 1:
            return fits[0]
        values = {key: value for key, value in fits[0].values.items() if all(f.values.get(key) == value for f in fits)}
        decays = " or ".join(str(found.values.get("decay")) for found in fits)
        return Fit(True, min(found.residual for found in fits), values, notes=(f"The decay could be {decays}.",))

    def _pinned(self, model: Model, rows: Rows) -> Model:
        """Use what is known besides the rates, where the rates allow it."""
        last = float(rows.updates[-1])
        facts: list[dict[str, float]] = [{"end": self.total}] if self.total else []
        if self.warmup is not None:
            facts.append({"warmup" if model.warmup_shape else "start": self.warmup})
        for fact in facts:
            if fact.keys() <= set(model.free):
                trial = solved(model.with_values(fact, fixed=True), rows)
                model = trial if trial.fits(rows) and _is_sane(trial) else model
        widths = model.uncertainty(rows)
        if widths.get("end") == math.inf:
            # A line does not show where it stops, unless it reaches zero just as the log ends.
            trial = solved(
                model.with_values({"floor": 0.0, "end": last + self.interval}).with_values({"floor": 0.0}, fixed=True),
                rows,
            )
            model = trial if trial.fits(rows) and trial.values["end"] <= last + 1.01 * self.interval else model
        if widths.get("start") == math.inf and not model.warmup_shape and rows.updates[0] <= max(1, self.interval):
            model = self._without_warmup(model, rows)
        return model

    def _without_warmup(self, model: Model, rows: Rows) -> Model:
        """A warmup may hide before the first row. It is ruled out if only W = 0 gives a round peak."""
        trial = solved(model.with_values({"start": 0.0}, fixed=True), rows)
        peaks = trial.rates(np.arange(min(rows.updates[0], 10**4) + 1))
        margin = 2 * trial.uncertainty(rows).get("peak", math.inf)
        is_round = [math.isfinite(margin) and significant_digits(roundest(p - margin, p + margin)) <= 3 for p in peaks]
        return trial if trial.fits(rows) and (len(peaks) == 1 or (is_round[0] and not any(is_round[1:]))) else model

    def _described(self, model: Model, sample: Rows, rows: Rows) -> Fit:
        model = self._pinned(model, sample)
        widths, peak = model.uncertainty(sample), model.values["peak"]
        # A rate near 0 or a length near 0 is judged against the peak or one update, not against itself.
        least = {"first": peak / 10, "floor": peak / 10, "warmup": 30, "start": 30}
        open_ = {
            name
            for name, width in widths.items()
            if width > _DETERMINED * max(abs(model.values[name]), least.get(name, 0))
        }
        order = ("power", "warmup", "peak", "start", "end", "floor", "first")
        model = settled(model, sample, tuple(name for name in order if name in model.free and name not in open_))
        known = {name: _tidy(value) for name, value in model.values.items() if name not in open_}
        values, notes = self._spec_values(model, known, rows)
        return Fit(
            True, self._residual(model, rows), {k: v for k, v in values.items() if v is not None}, notes=tuple(notes)
        )

    def _spec_values(self, model: Model, known: dict[str, Any], rows: Rows) -> tuple[dict[str, Any], list[str]]:
        peak, first, start, end = (known.get(name) for name in ("peak", "first", "start", "end"))
        warmup, notes = known.get("warmup", self.warmup), []
        begins_early = rows.updates[0] <= max(1, self.interval)
        if not model.warmup_shape and warmup is None:
            is_flat_first = model.decay == "constant" or (start is not None and start > rows.updates[0])
            warmup = 0 if not rows.updates[0] else start if begins_early and not is_flat_first else None
            if warmup is None:
                notes.append(f"The log starts at update {rows.updates[0]:,.0f}, after any warmup.")
        if (
            first
            and peak
            and warmup is not None
            and abs(first * (warmup + 1) - peak) <= 2 * (warmup + 1) * rows.tolerance[0]
        ):
            if model.warmup_shape == "linear" and (start == warmup + 1 or model.decay == "constant"):
                first, warmup = "increment", warmup + 1
        values = {"decay": model.decay, "peak": peak, "warmup": warmup, "update_zero": first or None}
        values |= {"warmup_shape": model.warmup_shape, "floor": known.get("floor"), "power": known.get("power")}
        values["decay_start"] = start if start != warmup else None
        if "half_life" in known:
            values |= {"gamma": float(f"{0.5 ** (1 / known['half_life']):.12g}"), "every": 1}
        if model.decay == "constant":
            is_unfinished = self.total and rows.updates[-1] + 2 * self.interval < self.total
            values |= {"decay": None} if is_unfinished else {"floor": peak}
            notes += (
                ["The rate is flat up to the last row. A decay may follow."] if is_unfinished or not self.total else []
            )
        elif model.decay in SPANS and end is None:
            notes.append("These rates fit many pairs of total and floor. Pass --total to settle both.")
        elif end is not None:
            # PyTorch's OneCycleLR, known by its warmup, reaches its floor at T - 1.
            total = max(self.total or end + (model.warmup_shape == "cosine" and bool(first)), end)
            values |= {"total": math.ceil(total), "decay_end": end if end < total else None}
            notes += (
                [f"The run stops at {self.total:,}, before its decay ends."]
                if self.total and total > self.total
                else []
            )
        return values, notes

    def _stairs(self) -> Fit | None:
        rows, (top, last_top, _) = self.all_rows, outline(self.all_rows)
        ramp = self._smooth(rows.take(slice(last_top + 1))) if top and last_top > 1 else None
        if top and ramp is None:
            return None
        warmup = ramp.values.get("warmup") if ramp else self.warmup if rows.updates[0] else 0
        found = stairs(rows.take(slice(top, None)), warmup or 0)
        if found is None:
            return None
        values, error = found
        peak = roundest(self.highest - rows.tolerance[top], self.highest + rows.tolerance[top])
        extras: dict[str, Any] = {key: values.pop(key) for key in ("every_range", "drop_ranges") if key in values}
        kept: dict[str, Any] = {
            key: ramp.values[key] for key in ("update_zero", "warmup_shape") if ramp and key in ramp.values
        }
        values = {**kept, **values, "decay": "step", "peak": peak, "warmup": warmup}
        ranges = extras.get("drop_ranges") or [extras["every_range"]]
        notes = ["The rows only bracket the drops; the values shown are the roundest that fit."] * any(
            a < b for a, b in ranges
        )
        return Fit(True, error / self.highest, {k: v for k, v in values.items() if v is not None}, extras, tuple(notes))

    def _restarts(self) -> Fit | None:
        """Fit the first cycle, and check that the rest repeat it."""
        rows = self.all_rows
        leaps = np.flatnonzero(np.diff(rows.rates) > 0.2 * self.highest) + 1
        leaps = leaps[(rows.rates[leaps - 1] < np.maximum.accumulate(rows.rates)[leaps - 1]) & (leaps > 5)]
        if not len(leaps):
            return None
        first = _Fitter(rows.take(slice(leaps[0])), None, self.warmup)._smooth(rows.take(slice(leaps[0])))
        values = first.values if first else {}
        if not {"decay", "peak", "warmup"} <= values.keys() or values["decay"] not in SPANS:
            return None
        start = values.get("decay_start", values["warmup"])
        period = values.get("total", float(rows.updates[leaps[0]])) - start
        cycles = (
            round((self.total - start) / period)
            if self.total
            else max(len(leaps) + 1, math.ceil((rows.updates[-1] - start) / period))
        )
        for total in (
            [self.total]
            if self.total
            else sorted(range(int(start + (period - 1) * cycles), int(start + period * cycles) + 1)[-64:], reverse=True)
        ):
            whole: dict[str, Any] = values | {"total": total, "cycles": cycles}
            error = np.abs(Plan(**whole).schedule().lr(rows.updates) - rows.rates)
            if (error <= rows.tolerance).all():
                is_complete = self.total or total <= rows.updates[-1] + 1.01 * self.interval
                kept = (
                    whole
                    if is_complete
                    else {key: value for key, value in whole.items() if key not in ("total", "cycles")}
                )
                return Fit(
                    True, float(error.max()) / self.highest, kept, {"cycle_updates": _tidy((total - start) / cycles)}
                )
        return None


def _is_sane(model: Model) -> bool:
    values = model.values
    peak, start = values["peak"], values.get("start", values.get("warmup", 0))
    is_ordered = start >= values.get("warmup", 0) - 0.5 or not model.warmup_shape
    return is_ordered and -1e-3 * peak <= values.get("first", 0) <= peak and values.get("floor", 0) <= peak


def _tidy(number: float) -> float:
    return int(number) if number >= 1 and number == int(number) else number if number else 0
