"""The figure of `forecast`: the rates, the runs with their fit, and the forecasts with their bands."""

from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

from lrsched_cli.analysis.forecast.predict import Forecast
from lrsched_cli.render.figure_style import COLOURS, figure, legend_label, round_ticks

_SKIPPED_SHARE = 0.25  # of the forecasts' updates: their steep start would flatten the ends, which are compared


def plot_forecast(path: Path, inputs: Iterable[Path], found: Forecast) -> None:
    names = [*(run.name for run in found.runs), *(curve.target.name for curve in found.curves)]
    short = [Path(name).name for name in names]
    labels, colours = iter(short if len(set(short)) == len(set(names)) else names), cycle(COLOURS)
    subtitle = f"misfit {found.misfit:.2%}; on public runs the band held 8 or 9 final losses in 10"
    with figure(path, inputs, "Forecast of the loss", subtitle, panels=3) as (rates, fits, forecasts):
        for run, points, fitted in zip(found.runs, found.points, found.fitted, strict=True):
            colour, history = next(colours), run.history
            within = history.knots <= history.total
            label = legend_label(f"{next(labels)} (run)")
            rates.plot(history.knots[within], history.rates[within], color=colour, linewidth=1.2, label=label)
            fits.plot(points.updates, points.losses, "o", markersize=2.5, alpha=0.6, color=colour)
            fits.plot(points.updates, fitted, color=colour, linewidth=1.2)
        for curve in found.curves:
            colour, history = next(colours), curve.target.history
            label = legend_label(f"{next(labels)}: {curve.final_loss:#.4g}")
            rates.plot(history.knots, history.rates, "--", color=colour, linewidth=1.8, label=label)
            late = curve.updates >= _SKIPPED_SHARE * history.total
            forecasts.plot(curve.updates[late], curve.losses[late], "--", color=colour, linewidth=1.8)
            forecasts.fill_between(
                curve.updates[late], curve.low[late], curve.high[late], color=colour, alpha=0.15, lw=0
            )
        loss = found.runs[0].loss_key
        panels = ((rates, "rates", "learning rate"), (fits, "runs and fit", loss), (forecasts, "forecasts", loss))
        for panel, title, quantity in panels:
            panel.set(xlabel="updates", ylabel=quantity)
            panel.set_title(title, fontsize=10, loc="left")
            round_ticks(panel, 6)
