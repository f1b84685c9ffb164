"""The figures of `plot`, `audit`, `compare` and `simulate`."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.compare import Comparison
from lrsched_cli.analysis.simulate import Descent
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.sampling import distinct, grid
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis.causes.batch_drift import BatchDrift
from lrsched_cli.render.chart_data import Axis, Curve, curve_of
from lrsched_cli.render.figure_style import COLOURS, DASHES, GREY, draw, figure, legend_label, prepare, round_ticks
from lrsched_cli.render.look import Look, short_names
from lrsched_cli.render.schedule_figure import draw_schedule
from lrsched_cli.sources.source import Source

_MAX_DOTS = 60  # a longer descent is drawn as a plain line
_LIMIT_IN_VIEW = 5  # a stability limit further above the rates than this factor would flatten them


def plot_schedule(path: Path, source: Source, axes: Sequence[Axis], curve: Curve, look: Look, *, log_y: bool) -> None:
    """Write a schedule's figure, with a panel for each axis."""
    title = source.title.replace(source.name, short_names([source.name])[0], 1)
    style = {"label": legend_label(*look.labelled([""]))} if look.labels else {}
    with figure(path, source.paths, title, source.summary(), len(axes), look) as panels:
        for panel, axis in zip(panels, axes, strict=True):
            draw_schedule(panel, axis, curve, log_y=log_y, **style)


def _outline(values: Floats, buckets: int = 1500) -> Ints:
    """The rows that keep a long series' shape: each bucket's lowest and highest."""
    size = len(values) // buckets
    if size < 2:
        return np.arange(len(values))
    whole = values[: len(values) // size * size].reshape(-1, size)
    starts = np.arange(len(whole)) * size
    return distinct(
        np.concatenate([starts + whole.argmin(axis=1), starts + whole.argmax(axis=1), [0, len(values) - 1]])
    )


def plot_audit(path: Path, source: Source, found: Audit, look: Look) -> str:
    """Write the logged rates over the plan, which ends at its total. Returns any remark on a view left out."""
    schedule, evidence, verdict, log = source.schedule, found.reading.observed, found.verdict, found.reading.log
    intended, rows = curve_of(schedule), _outline(evidence.rates)
    (units, remark), labels = look.units_for(schedule), list(map(legend_label, look.labelled(["intended", "logged"])))
    log_name, plan_name = short_names([log.name, source.name])
    title, subtitle = f"{log_name}: {verdict.cause.code}", f"{plan_name}: {schedule.summary()}"
    with figure(path, (*source.paths, *log.paths), title, subtitle, len(units), look) as panels:
        for panel, unit in zip(panels, units, strict=True):
            axis = Axis(schedule, unit)
            prepare(panel, axis)
            draw(panel, axis, intended, color=COLOURS[0], linewidth=2, label=labels[0])
            x, parted = axis.at(evidence.updates[rows]), verdict.first_bad_update
            if isinstance(verdict.cause, BatchDrift) and axis.unit != "updates":
                # The logged rates belong at the examples that were really consumed.
                x += np.maximum(x - axis.at([parted or 0]), 0) * (verdict.cause.factor - 1)
            panel.plot(
                x,
                evidence.rates[rows],
                "o",
                markersize=3 if len(rows) < 400 else 1.5,
                color=COLOURS[1],
                label=labels[1],
            )
            if parted is not None:
                label = f"they part at update {count(parted)}"
                panel.axvline(float(axis.at([parted])[0]), color=GREY, linestyle="--", linewidth=1, label=label)
    return remark


def plot_comparison(path: Path, inputs: Iterable[Path], comparison: Comparison, subtitle: str, look: Look) -> str:
    """Write the schedules, and beside both views the area under each. Returns any remark on a view left out."""
    schedules = [entry.schedule for entry in comparison.entries]
    labels = look.labelled(short_names([entry.name for entry in comparison.entries]))
    (units, remark), has_area = look.units_for(*schedules), look.view == "both"
    with figure(path, inputs, "Comparison of schedules", subtitle, len(units) + has_area, look) as panels:
        for schedule, label, colour, dashes in zip(schedules, labels, cycle(COLOURS), cycle(DASHES)):
            curve, style = curve_of(schedule), {"color": colour, "linestyle": dashes, "linewidth": 2}
            for panel, unit in zip(panels, units, strict=False):
                prepare(panel, Axis(schedule, unit))
                draw(panel, Axis(schedule, unit), curve, label=legend_label(label), **style)
            if has_area:
                prepare(panels[-1], Axis(schedule, "updates"))
                draw(panels[-1], Axis(schedule, "updates"), _area_under(curve), **style)
                panels[-1].set_ylabel("cumulative area")
    return remark


def _area_under(curve: Curve) -> Curve:
    """Between landmarks the curve is all but straight: the sum is a trapezoid less half of each end."""
    first, last, gaps = curve.rates[:-1], curve.rates[1:], np.diff(curve.updates)
    return Curve(curve.updates, np.cumsum([0, *(first * (gaps + 1) / 2 + last * (gaps - 1) / 2)]), False)


def plot_descents(path: Path, inputs: Iterable[Path], descents: Sequence[Descent], subtitle: str) -> None:
    """Write the rates and the losses of simulated runs."""
    with figure(path, inputs, "Gradient descent on a quadratic", subtitle) as (rates, losses):
        names = short_names([descent.name for descent in descents])
        for number, (descent, colour) in enumerate(zip(descents, COLOURS, strict=False)):
            # Earlier runs are drawn wider, so that they show where later ones cover them.
            width = 1.2 * (len(descents) - number) + 0.3
            style: dict[str, Any] = {
                "color": colour,
                "linewidth": width,
                "marker": "o" if len(descent.x) <= _MAX_DOTS else "",
                "markersize": width + 2,
            }
            rows = _outline(descent.rates)
            rates.plot(rows, descent.rates[rows], drawstyle="steps-post", label=legend_label(names[number]), **style)
            rows = grid(0, len(descent.x) - 1, 5000)
            losses.plot(rows, descent.log10_loss[rows], **style)
        limit = descents[0].limit
        if limit < _LIMIT_IN_VIEW * max(descent.rates.max() for descent in descents):
            rates.axhline(limit, color=GREY, linestyle="--", linewidth=1, label=f"stability limit {rate(limit, 4)}")
        rates.set(xlabel="updates", ylabel="learning rate")
        losses.set(xlabel="updates", ylabel="log10 loss")
        for panel in (rates, losses):
            round_ticks(panel, 7)
