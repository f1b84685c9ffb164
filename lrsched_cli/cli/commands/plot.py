from pathlib import Path
from typing import Annotated

import typer

from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.figure_options import Labels, Size, Title, Units, View, look_of
from lrsched_cli.cli.options import Config, Given, Steps, with_schedule_flags
from lrsched_cli.cli.output import add_notes
from lrsched_cli.cli.steps import step_ranges
from lrsched_cli.core.schedule import one_update_an_epoch
from lrsched_cli.render.chart_data import Axis, curve_of
from lrsched_cli.render.terminal import Page, remark


@with_schedule_flags()
def command(
    given: Given,
    config: Config = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help=".png, .svg or .pdf. Default: <stem>-lr.png.")
    ] = None,
    terminal: Annotated[bool, typer.Option("--terminal", help="Draw in the terminal.")] = False,
    log_y: Annotated[bool, typer.Option("--log-y", help="Use a logarithmic axis for the rate.")] = False,
    steps: Steps = None,
    view: View = "both",
    units: Units = "examples",
    title: Title = None,
    labels: Labels = None,
    size: Size = None,
) -> None:
    """Draw the rate against updates and against examples, side by side.

    Example: lrsched plot config.yaml -o schedule.svg
    """
    look = look_of(view, units, title, labels, size)
    source = choose(given, config, example=True, accept_epochs=units != "tokens" and view in ("both", "epochs"))
    ranges = step_ranges(":" if steps is None else steps, source.schedule.total, source.tick)
    schedule = one_update_an_epoch(source.schedule) if source.in_epochs else source.schedule
    curve = curve_of(schedule, min(span[0] for span in ranges), max(span[-1] for span in ranges))
    drawn, left_out = (["epochs"], "") if source.in_epochs else look.units_for(schedule)
    axes = [Axis(schedule, unit) for unit in drawn]
    if terminal:
        from lrsched_cli.render.terminal_plot import print_plot

        print_plot(Page(), source, axes, curve, log_y=log_y)
    if output or not terminal:
        from lrsched_cli.render.figures import plot_schedule

        path = output or Path(f"{source.paths[0].stem if source.paths else 'schedule'}-lr.png")
        plot_schedule(path, source, axes, curve, look, log_y=log_y)
        remark(f"Wrote {path} from {source.title}")
    if left_out and terminal:
        Page().say(left_out)
    elif left_out:
        remark(left_out)
    add_notes(source)
