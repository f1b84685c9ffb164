from typing import Annotated

import typer

from lrsched_cli.analysis.simulate import demonstration, descend
from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Config, Given, Json, Plot, with_schedule_flags
from lrsched_cli.cli.output import announce_figure, finish
from lrsched_cli.formats.values import checked, positive, signed
from lrsched_cli.render.reports import simulate as report


@with_schedule_flags()
def command(
    given: Given,
    config: Config = None,
    x0: Annotated[str, typer.Option("--x0", metavar="X", help="Where the descent starts.")] = "10",
    curvature: Annotated[str, typer.Option(metavar="C", help="The second derivative: f(x) = C/2 x^2.")] = "2",
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Run gradient descent on f(x) = x^2 under a schedule. Without one, compare three.

    Example: lrsched simulate --plot descent.png
    """
    start, second_derivative = checked(signed, x0, "--x0"), checked(positive, curvature, "--curvature")
    source = choose(given, config) if config or given.keywords else None
    schedules = {source.title: source.schedule} if source else demonstration()
    descents = [descend(name, schedule, start, second_derivative) for name, schedule in schedules.items()]
    subtitle = report.problem(start, second_derivative)
    if plot:
        from lrsched_cli.render.figures import plot_descents

        plot_descents(plot, source.paths if source else (), descents, subtitle)
        announce_figure(plot)
    sources = [source] if source else []
    finish(lambda: report.as_data(descents), lambda: report.print_report(descents, subtitle), *sources, json=json)
