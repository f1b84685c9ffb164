"""The figures of `plot`, `audit`, `compare` and `simulate`."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator

from lrsched_cli.analysis.audit.result import Audit
from lrsched_cli.analysis.compare import Comparison
from lrsched_cli.analysis.simulate import Descent
from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.sampling import distinct, grid
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.diagnosis.causes.batch_drift import BatchDrift
from lrsched_cli.render.chart_data import Axis, Curve, both_axes, curve_of
from lrsched_cli.render.figure_style import COLOURS, DASHES, GREY, draw, figure, legend_label, prepare
from lrsched_cli.render.schedule_figure import draw_schedule
from lrsched_cli.sources.source import Source
from lrsched_cli.spelling import option

_MAX_DOTS = 60  # a longer descent is drawn as a plain line
_LIMIT_IN_VIEW = 5  # a stability limit further above the rates than this factor would flatten them


def plot_schedule(path: Path, source: Source, axes: Sequence[Axis], curve: Curve, *, log_y: bool) -> None:
    """Write a schedule's figure, with a panel for each axis."""
    with figure(path, source.paths, source.title, source.summary(), panels=len(axes)) as panels:
        for panel, axis in zip(panels, axes, strict=True):
            draw_schedule(panel, axis, curve, log_y=log_y)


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


def plot_audit(path: Path, source: Source, found: Audit) -> None:
    schedule, evidence, verdict = source.schedule, found.reading.observed, found.verdict
    intended = curve_of(schedule, 0, max(schedule.total, int(evidence.updates[-1])))
    rows = _outline(evidence.rates)
    title = f"{found.reading.log.name}: {verdict.cause.code}"
    with figure(
        path, (*source.paths, *found.reading.log.paths), title, f"{source.name}: {schedule.summary()}"
    ) as panels:
        for panel, axis in zip(panels, both_axes(schedule), strict=True):
            if not prepare(panel, axis):
                continue
            draw(panel, axis, intended, color=COLOURS[0], linewidth=2, label="intended")
            x, parted = axis.at(evidence.updates[rows]), verdict.first_bad_update
            if isinstance(verdict.cause, BatchDrift) and axis.unit != "updates":
                # The logged rates belong at the examples that were really consumed.
                x += np.maximum(x - axis.at([parted or 0]), 0) * (verdict.cause.factor - 1)
            panel.plot(
                x, evidence.rates[rows], "o", markersize=3 if len(rows) < 400 else 1.5, color=COLOURS[1], label="logged"
            )
            if parted is not None:
                label = f"they part at update {count(parted)}"
                panel.axvline(float(axis.at([parted])[0]), color=GREY, linestyle="--", linewidth=1, label=label)


def plot_comparison(path: Path, inputs: Iterable[Path], comparison: Comparison, subtitle: str) -> None:
    """Write the schedules against updates and examples, and the area under each."""
    entries = comparison.entries
    views = [Axis(entry.schedule, "examples") for entry in entries]
    lacking = next((axis for axis in views if axis.lacks), None)
    # Counts per worker cannot be laid over counts for all workers.
    is_mixed = len({entry.schedule.batches.per_worker for entry in entries}) > 1
    with figure(path, inputs, "Comparison of schedules", subtitle, panels=3) as (by_update, by_example, area):
        for entry, colour, dashes in zip(entries, cycle(COLOURS), cycle(DASHES)):
            curve, (updates, examples) = curve_of(entry.schedule), both_axes(entry.schedule)
            style = {"color": colour, "linestyle": dashes, "linewidth": 2}
            prepare(by_update, updates)
            draw(by_update, updates, curve, label=legend_label(entry.name), **style)
            if not (lacking or is_mixed) and prepare(by_example, examples):
                draw(by_example, examples, curve, **style)
            # Between landmarks the curve is all but straight: the sum is a trapezoid less half of each end.
            first, last, gaps = curve.rates[:-1], curve.rates[1:], np.diff(curve.updates)
            sums = np.cumsum([0, *(first * (gaps + 1) / 2 + last * (gaps - 1) / 2)])
            prepare(area, updates)
            draw(area, updates, Curve(curve.updates, sums, False), **style)
        area.set_ylabel("cumulative area")
        if lacking:
            prepare(by_example, lacking)
        elif is_mixed:
            by_example.set_axis_off()
            by_example.text(0.5, 0.5, f"The view against examples needs {option('workers')}", ha="center", color=GREY)


def plot_descents(path: Path, inputs: Iterable[Path], descents: Sequence[Descent], subtitle: str) -> None:
    """Write the rates and the losses of simulated runs."""
    with figure(path, inputs, "Gradient descent on a quadratic", subtitle) as (rates, losses):
        for number, (descent, colour) in enumerate(zip(descents, COLOURS, strict=False)):
            # Earlier runs are drawn wider, so that they show where later ones cover them.
            width = 1.2 * (len(descents) - number) + 0.3
            style = {
                "color": colour,
                "linewidth": width,
                "marker": "o" if len(descent.x) <= _MAX_DOTS else "",
                "markersize": width + 2,
            }
            rows = _outline(descent.rates)
            rates.plot(rows, descent.rates[rows], drawstyle="steps-post", label=legend_label(descent.name), **style)  # type: ignore[arg-type]
            rows = grid(0, len(descent.x) - 1, 5000)
            losses.plot(rows, descent.log10_loss[rows], **style)  # type: ignore[arg-type]
        limit = descents[0].limit
        if limit < _LIMIT_IN_VIEW * max(descent.rates.max() for descent in descents):
            rates.axhline(limit, color=GREY, linestyle="--", linewidth=1, label=f"stability limit {rate(limit, 4)}")
        rates.set(xlabel="updates", ylabel="learning rate")
        losses.set(xlabel="updates", ylabel="log10 loss")
        for panel in (rates, losses):
            panel.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10], integer=True))
