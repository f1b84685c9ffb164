"""The figures of `plot`, `audit`, `compare` and `simulate`."""

from collections.abc import Iterable, Sequence
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lrsched_cli.analysis.audit import Audit
from lrsched_cli.analysis.compare import Comparison
from lrsched_cli.analysis.simulate import Descent
from lrsched_cli.core.sampling import distinct, grid
from lrsched_cli.core.segments import Floats, Ints
from lrsched_cli.render.chart_data import Axis, Curve, both_axes, curve_of, log_range, summary
from lrsched_cli.render.figure_style import COLOURS, GREY, draw, figure, legend_label, logarithmic, prepare
from lrsched_cli.render.numbers import count, rate, short
from lrsched_cli.sources.source import Source

_PHASES = {"warmup": "#E69F0030", "stable": "#009E731c", "decay": "#56B4E91c", "floor": "#00000012"}
_DASHES = ("-", "--", "-.", ":")
_BACKING = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
_MAX_MARKS = 40


def plot_schedule(path: Path, source: Source, axes: Sequence[Axis], curve: Curve, *, log_y: bool) -> None:
    with figure(path, source.paths, source.title, summary(source.schedule)) as panels:
        for panel, axis in zip(panels, axes, strict=True):
            if prepare(panel, axis):
                draw(panel, axis, curve, color=COLOURS[0], linewidth=2, zorder=3)
                left, right = axis.at(curve.updates[[0, -1]])
                margin = (right - left or 1) * 0.015
                panel.set_xlim(left - margin, right + margin)
                if log_y:
                    logarithmic(panel, log_range(curve.rates))
                elif not curve.updates[0] and curve.rates.max() > 0:
                    panel.set_ylim(1.1 * min(0, curve.rates.min()), 1.12 * curve.rates.max())
                _mark_updates(panel, axis, int(curve.updates[0]), int(curve.updates[-1]))
                _mark_rates(panel, axis)


def _mark_updates(panel: Axes, axis: Axis, start: int, stop: int) -> None:
    """Shade the phases, and draw lines at W, T and each change of batch or length."""
    schedule, named = axis.schedule, set()
    for (first, phase), (end, _) in pairwise(schedule.phases[:_MAX_MARKS]):
        if first < stop and end > start:
            label = None if phase in named else phase
            panel.axvspan(*axis.at([first, end]), color=_PHASES[phase], linewidth=0, label=label, zorder=0)
            named.add(phase)
    for name, update, side in (("W", schedule.warmup, "left"), ("T", schedule.total, "right")):
        if update and start <= update <= stop:
            x, place = float(axis.at([update])[0]), (update - start) / max(1, stop - start)
            text = f"{name} = {count(x) if axis.unit == 'updates' else short(x)}"
            # A warmup that ends near T gets its label inside the panel, clear of T's.
            is_crowded = name == "W" and place > 0.6
            side, height = ("right", 0.03) if is_crowded else (side, 1.01)
            panel.axvline(x, color=GREY, linewidth=0.8, linestyle=":")
            panel.text(
                x, height, text, ha=side, va="bottom", fontsize=9, color=GREY, transform=panel.get_xaxis_transform()
            )
    steps = [
        (new.at, f"batch {count(old.examples)} to {count(new.examples)}")
        for old, new in pairwise(schedule.batches.stages)
        if old.examples != new.examples
    ]
    stretches = [(stretch.at, f"total becomes {count(np.ceil(stretch.total))}") for stretch in schedule.clock.stretches]
    for kind, changes, colour in (("batch", steps, COLOURS[1]), ("total", stretches, COLOURS[3])):
        shown = [(at, text) for at, text in changes if start <= at <= stop]
        for number, (at, text) in enumerate(shown[:: 1 + len(shown) // _MAX_MARKS]):
            label = (
                f"{text} at update {count(at)}"
                if len(shown) <= 3
                else None
                if number
                else f"{len(shown)} {kind} changes"
            )
            dashes = _DASHES[1 + number * (len(shown) <= 3)]
            panel.axvline(float(axis.at([at])[0]), color=colour, linewidth=1, linestyle=dashes, label=label)


def _mark_rates(panel: Axes, axis: Axis) -> None:
    schedule, (low, high) = axis.schedule, panel.get_ylim()
    marks = [("peak", schedule.peak, 0.98, "right"), ("floor", schedule.floor, 0.27, "center")]
    for name, value, x, side in marks[: 1 + (schedule.floor < schedule.peak)]:
        if low <= value <= high:
            panel.axhline(value, color=GREY, linewidth=0.8, linestyle=":")
            where = {
                "xy": (x, value),
                "xycoords": panel.get_yaxis_transform(),
                "xytext": (0, 6),
                "textcoords": "offset points",
            }
            panel.annotate(f"{name} {rate(value, 6)}", ha=side, fontsize=9, color=GREY, bbox=_BACKING, **where)  # type: ignore[arg-type]
    panel.set_ylim(low, high)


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
    schedule, evidence, verdict = source.schedule, found.evidence, found.verdict
    intended = curve_of(schedule, 0, max(schedule.total, int(evidence.updates[-1])))
    rows = _outline(evidence.rates)
    title = f"{found.log.name}: {verdict.cause}"
    with figure(path, (*source.paths, *found.log.paths), title, f"{source.name}: {summary(schedule)}") as panels:
        for panel, axis in zip(panels, both_axes(schedule), strict=True):
            if not prepare(panel, axis):
                continue
            draw(panel, axis, intended, color=COLOURS[0], linewidth=2, label="intended")
            x, parted = axis.at(evidence.updates[rows]), verdict.first_bad_update
            if verdict.cause == "batch_drift" and axis.unit != "updates":
                # The logged rates belong at the examples that were really consumed.
                x += np.maximum(x - axis.at([parted or 0]), 0) * (verdict.facts["factor"] - 1)
            panel.plot(
                x, evidence.rates[rows], "o", markersize=3 if len(rows) < 400 else 1.5, color=COLOURS[1], label="logged"
            )
            if parted is not None:
                label = f"they part at update {count(parted)}"
                panel.axvline(float(axis.at([parted])[0]), color=GREY, linestyle="--", linewidth=1, label=label)


def plot_comparison(path: Path, inputs: Iterable[Path], comparison: Comparison, subtitle: str) -> None:
    entries = comparison.entries
    # Counts per worker cannot be laid over counts for all workers.
    second = next((axis for entry in entries if (axis := Axis(entry.schedule, "examples")).lacks), None)
    is_mixed = len({entry.schedule.batches.per_worker for entry in entries}) > 1
    with figure(path, inputs, "Comparison of schedules", subtitle, panels=3) as (by_update, by_example, area):
        for entry, colour, dashes in zip(entries, cycle(COLOURS), cycle(_DASHES)):
            curve, (updates, examples) = curve_of(entry.schedule), both_axes(entry.schedule)
            style = {"color": colour, "linestyle": dashes, "linewidth": 2}
            prepare(by_update, updates)
            draw(by_update, updates, curve, label=legend_label(entry.name), **style)
            if not (second or is_mixed) and prepare(by_example, examples):
                draw(by_example, examples, curve, **style)
            # Between landmarks the curve is all but straight: the sum is a trapezoid less half of each end.
            first, last, gaps = curve.rates[:-1], curve.rates[1:], np.diff(curve.updates)
            sums = np.cumsum([0, *(first * (gaps + 1) / 2 + last * (gaps - 1) / 2)])
            prepare(area, updates)
            draw(area, updates, Curve(curve.updates, sums, False), **style)
        area.set_ylabel("cumulative area")
        if second:
            prepare(by_example, second)
        elif is_mixed:
            by_example.set_axis_off()
            by_example.text(0.5, 0.5, "The view against examples needs --workers", ha="center", color=GREY)


def plot_descents(path: Path, inputs: Iterable[Path], descents: Sequence[Descent], subtitle: str) -> None:
    with figure(path, inputs, "Gradient descent on a quadratic", subtitle) as (rates, losses):
        for number, (descent, colour) in enumerate(zip(descents, COLOURS, strict=False)):
            # Earlier runs are drawn wider, so that they show where later ones cover them.
            width = 1.2 * (len(descents) - number) + 0.3
            style = {
                "color": colour,
                "linewidth": width,
                "marker": "o" * (len(descent.x) <= 60),
                "markersize": width + 2,
            }
            rows = _outline(descent.rates)
            rates.plot(rows, descent.rates[rows], drawstyle="steps-post", label=legend_label(descent.name), **style)  # type: ignore[arg-type]
            rows = grid(0, len(descent.x) - 1, 5000)
            losses.plot(rows, descent.log10_loss[rows], **style)  # type: ignore[arg-type]
        limit = descents[0].limit
        if limit < 5 * max(descent.rates.max() for descent in descents):
            rates.axhline(limit, color=GREY, linestyle="--", linewidth=1, label=f"stability limit {rate(limit, 4)}")
        rates.set(xlabel="updates", ylabel="learning rate")
        losses.set(xlabel="updates", ylabel="log10 loss")
        for panel in (rates, losses):
            panel.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10], integer=True))
