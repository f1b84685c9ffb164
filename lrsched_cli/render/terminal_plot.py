"""A schedule drawn in characters, for a terminal without graphics."""

import math
import sys
from collections.abc import Sequence

import numpy as np
import plotext

from lrsched_cli.core.numbers import rate
from lrsched_cli.render.chart_data import Axis, Curve, log_range
from lrsched_cli.render.numbers import tick_labels
from lrsched_cli.render.terminal import Page
from lrsched_cli.sources.source import Source

_HEIGHT = 16
_SIDE_BY_SIDE = 110  # columns


def print_plot(page: Page, source: Source, axes: Sequence[Axis], curve: Curve, *, log_y: bool) -> None:
    """A panel for each axis: side by side if the terminal is wide enough, else one above the other."""
    page.heading(source.title)
    page.say(source.summary())
    across = len(axes) if page.width >= _SIDE_BY_SIDE else 1
    panels = [_panel(axis, curve, max(30, page.width // across - 1), page.has_colour, log_y) for axis in axes]
    lines = map(" ".join, zip(*panels, strict=True)) if across > 1 else (line for panel in panels for line in panel)
    sys.stdout.write("".join(f"{line.rstrip()}\n" for line in lines))


def _panel(axis: Axis, curve: Curve, width: int, has_colour: bool, log_y: bool) -> list[str]:
    x, y = axis.at(curve.updates), curve.rates
    if curve.is_stepped:
        x, y = x.repeat(2)[1:], y.repeat(2)[:-1]
    # plotext gets values from 0 to 1 and finished labels, since its own would round a small rate to 0.
    if log_y:
        low, high = map(math.log10, log_range(y))
        y = np.log10(np.maximum(y, 10**low))
    else:
        low = float(y.min()) if curve.updates[0] and np.ptp(y) else min(0.0, float(y.min()))
        high = float(y.max()) if y.max() > low else low + 1
    heights, ticks = np.linspace(0, 1, 5), _round_ticks(float(x[0]), float(x[-1]), width // 12)
    levels = low + heights * (high - low)
    digits = 3 if log_y else 3 + max(0, int(math.log10(max(abs(high), abs(low)) / (high - low))))
    picture = plotext.figure
    picture.clear()
    plotext.terminal.limit(False, False)
    picture.plot_size(width, _HEIGHT)
    picture.theme("simple" if has_colour else "colorless")
    line = picture.signal(((x - x[0]) / (x[-1] - x[0] or 1)).tolist(), ((y - low) / (high - low)).tolist())
    picture.draw(line.lines())
    picture.ruler("x").lim(0, 1).ticks(
        [float((tick - x[0]) / (x[-1] - x[0] or 1)) for tick in ticks], tick_labels(ticks)
    )
    picture.ruler("y").lim(0, 1).ticks(heights.tolist(), [rate(10**v if log_y else v, digits) for v in levels.tolist()])
    picture.label(axis.label)
    return str(picture.build().string(colorless=not has_colour)).splitlines()


def _round_ticks(low: float, high: float, most: int) -> list[float]:
    least = (high - low or 1) / most
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(leading * decade for leading in (1, 2, 5, 10) if leading * decade >= least)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)] or [low]
