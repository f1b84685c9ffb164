"""The picture of one schedule, for the `plot` command and for `Schedule.plot`."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrsched_cli.core.numbers import count, rate
from lrsched_cli.core.phases import kind_of
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.chart_data import Axis, Curve, curve_of, log_range, usable_axis
from lrsched_cli.render.figure_style import COLOURS, DASHES, GREY, draw, logarithmic, prepare, sheet
from lrsched_cli.render.look import Look, size_of
from lrsched_cli.render.numbers import short
from lrsched_cli.spelling import option_name

_PHASE_COLOURS = {"warmup": "#E69F0030", "stable": "#009E731c", "decay": "#56B4E91c", "floor": "#00000012"}
_BACKING = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
_UNITS = ("updates", "examples", "tokens", "epochs")
_MAX_MARKS = 40  # more lines or bands than this would hide the curve
_CHANGE_DASHES = DASHES[1:]  # changes are named one by one only while each can have its own
_NAMED_BAND = 0.018  # of the panel's width, for each letter of a name written in its band
_CROWDED = 0.6  # past this share of the panel's width, W's label would run into T's


def schedule_figure(
    schedule: Schedule,
    ax: Axes | None,
    *,
    units: str,
    log_y: bool,
    title: str | None,
    size: Sequence[float] | None,
    style: dict[str, Any],
) -> Figure:
    """A figure of its own, or only the curve if the axes are the caller's. See `Schedule.plot`."""
    if units not in _UNITS:
        raise LrschedError(f"{option_name('units')} is {units!r}: choose from {', '.join(_UNITS)}")
    axis, curve = usable_axis(schedule, units), curve_of(schedule)
    look = Look(title=title, size=size_of(size))
    if ax is None:
        with sheet("", schedule.summary(), panels=1, look=look) as (figure, (panel,)):
            draw_schedule(panel, axis, curve, log_y=log_y, **style)
        return figure
    draw(ax, axis, curve, **style)
    if look.title is not None:
        ax.set_title(look.title, parse_math=False)
    ax.set(xlabel=ax.get_xlabel() or axis.label, ylabel=ax.get_ylabel() or "learning rate")
    if log_y:
        ax.set_yscale("log", nonpositive="mask")
    return ax.figure.figure  # the whole figure, even if the axes are in a subfigure


def draw_schedule(panel: Axes, axis: Axis, curve: Curve, *, log_y: bool, **style: Any) -> None:
    """Fill a panel with the curve, its phases and its landmarks."""
    prepare(panel, axis)
    draw(panel, axis, curve, color=COLOURS[0], linewidth=2, zorder=3).set(**style)
    start, stop = int(curve.updates[0]), int(curve.updates[-1])
    left, right = axis.at([start, stop])
    margin = (right - left or 1) * 0.015
    panel.set_xlim(left - margin, right + margin)
    if log_y:
        logarithmic(panel, log_range(curve.rates))
    elif start == 0 and curve.rates.max() > 0:
        panel.set_ylim(1.1 * min(0, curve.rates.min()), 1.12 * curve.rates.max())
    _shade_phases(panel, axis, start, stop)
    _mark_ends(panel, axis, start, stop)
    _mark_changes(panel, axis, start, stop)
    _mark_rates(panel, axis.schedule)


def _shade_phases(panel: Axes, axis: Axis, start: int, stop: int) -> None:
    named = set()
    for (first, phase), (end, _) in pairwise(axis.schedule.phases[:_MAX_MARKS]):
        if first < stop and end > start:
            label = None if phase in named else phase
            panel.axvspan(
                *axis.at([first, end]), color=_PHASE_COLOURS[kind_of(phase)], linewidth=0, label=label, zorder=0
            )
            named.add(phase)
            is_wide = min(end, stop) - max(first, start) > _NAMED_BAND * len(phase) * (stop - start)
            if axis.schedule.is_phased and is_wide:  # bands of one kind share a colour
                middle = (max(first, start) + min(end, stop)) // 2
                height = 0.12 if axis.schedule.lr(middle) > axis.schedule.peak / 2 else 0.7  # clear of the curve
                x, place = float(axis.at([middle])[0]), panel.get_xaxis_transform()
                panel.text(x, height, phase, ha="center", fontsize=9, color=GREY, transform=place)


def _mark_ends(panel: Axes, axis: Axis, start: int, stop: int) -> None:
    """Lines at W and T."""
    for name, update, side in (("W", axis.schedule.warmup, "left"), ("T", axis.schedule.total, "right")):
        if update == 0 or not start <= update <= stop:
            continue
        x, height = float(axis.at([update])[0]), 1.01
        if name == "W" and (update - start) / max(1, stop - start) > _CROWDED:
            side, height = "right", 0.03
        text = f"{name} = {count(x) if axis.unit == 'updates' else short(x)}"
        panel.axvline(x, color=GREY, linewidth=0.8, linestyle=":")
        panel.text(
            x, height, text, ha=side, va="bottom", fontsize="small", color=GREY, transform=panel.get_xaxis_transform()
        )


def _mark_changes(panel: Axes, axis: Axis, start: int, stop: int) -> None:
    """Lines at each change of batch or length."""
    batches = [
        (new.at, f"batch {count(old.examples)} to {count(new.examples)}")
        for old, new in pairwise(axis.schedule.batches.stages)
        if old.examples != new.examples
    ]
    totals = [(at, f"total becomes {count(math.ceil(total))}") for at, total in axis.schedule.clock.stretches]
    for kind, changes, colour in (("batch", batches, COLOURS[1]), ("total", totals, COLOURS[3])):
        shown = [(at, text) for at, text in changes if start <= at <= stop]
        for number, (at, text) in enumerate(shown[:: 1 + len(shown) // _MAX_MARKS]):
            line = panel.axvline(float(axis.at([at])[0]), color=colour, linewidth=1, linestyle=_CHANGE_DASHES[0])
            if len(shown) <= len(_CHANGE_DASHES):
                line.set(label=f"{text} at update {count(at)}", linestyle=_CHANGE_DASHES[number])
            elif number == 0:
                line.set_label(f"{len(shown)} {kind} changes")


def _mark_rates(panel: Axes, schedule: Schedule) -> None:
    """Lines at the peak and the floor."""
    low, high = panel.get_ylim()
    marks = [("peak", schedule.peak, 0.98, "right")]
    if schedule.floor < schedule.peak:
        marks.append(("floor", schedule.floor, 0.27, "center"))
    for name, value, x, side in marks:
        if low <= value <= high:
            panel.axhline(value, color=GREY, linewidth=0.8, linestyle=":")
            panel.annotate(
                f"{name} {rate(value, 6)}",
                xy=(x, value),
                xycoords=panel.get_yaxis_transform(),
                xytext=(0, 6),
                textcoords="offset points",
                ha=side,
                fontsize="small",
                color=GREY,
                bbox=_BACKING,
            )
    panel.set_ylim(low, high)
