from pathlib import Path
from typing import Annotated

import typer

from lrsched_cli.api.compare import compare
from lrsched_cli.api.plans import schedule_of
from lrsched_cli.cli.choosing import choose_each
from lrsched_cli.cli.figure_options import Labels, Size, Title, Units, View, look_of
from lrsched_cli.cli.options import Given, Json, Plot, named_values, targets, with_schedule_flags
from lrsched_cli.cli.output import announce_figure, finish
from lrsched_cli.render.reports import compare as report
from lrsched_cli.render.terminal import remark
from lrsched_cli.sources.spec.keys import KEYS
from lrsched_cli.spelling import flag_name


@with_schedule_flags()
def command(
    given: Given,
    configs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="CONFIG", show_default=False, help="Two or more schedules, of any kinds."),
    ] = None,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Add the first one with a spec key, or a script's value, changed."),
    ] = None,
    window: Annotated[
        str | None, typer.Option(metavar="N", help="Updates for the early area. Default: the longest warmup.")
    ] = None,
    plot: Plot = None,
    view: View = "both",
    units: Units = "examples",
    title: Title = None,
    labels: Labels = None,
    size: Size = None,
    json: Json = False,
) -> None:
    """Compare schedules by update and by example. Schedule flags apply to all of them.

    Example: lrsched compare old.yaml new.yaml --plot both.png

    Example: lrsched compare config.yaml --to workers=32
    """
    look = look_of(view, units, title, labels, size, is_drawn=plot is not None)
    sources = choose_each(given, configs or [], needs_one=bool(to))
    changes = named_values(to or [], "--to") if sources and sources[0].is_code else targets(to or [], KEYS)
    result = compare(*map(schedule_of, sources), to=changes, window=window)
    for key, value in given.overrides.flags.items() if len(sources) > 1 else ():
        stating = [source.name for source in sources if str(source.document.get(key) or value) != value]
        if stating:
            remark(f"{flag_name(key)} {value} also overrides {', '.join(stating)}.")
    if plot:
        from lrsched_cli.render.figures import plot_comparison

        inputs = [path for source in sources for path in source.paths]
        left_out = plot_comparison(plot, inputs, result.details, report.summary(result.details), look)
        announce_figure(plot, left_out)
    finish(result.as_dict, lambda: report.print_report(result.details), *sources, json=json)
