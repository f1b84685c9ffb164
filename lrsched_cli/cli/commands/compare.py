from pathlib import Path
from typing import Annotated

import typer

from lrsched_cli.analysis.compare import compare
from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Given, Json, Plot, targets, with_schedule_flags
from lrsched_cli.cli.steps import update_number
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.reports import compare as report
from lrsched_cli.render.terminal import print_json, remark
from lrsched_cli.sources.resolve import revised
from lrsched_cli.sources.spec.keys import KEYS
from lrsched_cli.spelling import flag_name

_MAX_SCHEDULES = 26


@with_schedule_flags()
def command(
    given: Given,
    configs: Annotated[
        list[Path] | None, typer.Argument(metavar="A B...", show_default=False, help="Specs or configs, of any kinds.")
    ] = None,
    to: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Add the first one with this spec key changed.")
    ] = None,
    window: Annotated[
        str | None, typer.Option(metavar="N", help="Updates for the early area. Default: the longest warmup.")
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Compare schedules by update and by example. Schedule flags apply to all of them.

    Example: lrsched compare old.yaml new.yaml --plot both.png

    Example: lrsched compare config.yaml --to workers=32
    """
    changes = targets(to or [], KEYS)
    if not 2 <= max(1, len(configs or []) + (given.call is not None)) + bool(changes) <= _MAX_SCHEDULES:
        raise LrschedError(
            f"compare takes 2 to {_MAX_SCHEDULES} schedules. Pass two files, or one with --to key=value."
        )
    sources = [choose(given._replace(call=None), config) for config in configs or []]
    if given.call is not None or not sources:
        sources.append(choose(given, None))
    named = [(source.title, source.schedule) for source in sources]
    for key, value in given.overrides.flags.items():
        stating = [
            source.name for source in sources if source.document.has(key) and str(source.document.get(key)) != value
        ]
        if stating and len(sources) > 1:
            remark(f"{flag_name(key)} {value} also overrides {', '.join(stating)}.")
    if changes:
        what_if = ", ".join(f"{key}={value}" for key, value in changes.items())
        named.append((f"{sources[0].name} with {what_if}", revised(sources[0], changes).schedule))
    comparison = compare(named, None if window is None else update_number(window, "--window"))
    if plot:
        from lrsched_cli.render.figures import plot_comparison

        plot_comparison(
            plot, [path for source in sources for path in source.paths], comparison, report.summary(comparison)
        )
        remark(f"Wrote {plot}")
    if json:
        print_json(report.as_data(comparison))
    else:
        report.print_report(comparison)
