from pathlib import Path
from typing import Annotated, Any

import typer

from lrsched_cli.api.forecast import forecast
from lrsched_cli.api.plans import schedule_of
from lrsched_cli.cli.choosing import choose_each
from lrsched_cli.cli.log_options import LogEvery, LrKey, StepKey, StepUnit
from lrsched_cli.cli.options import Force, Given, Json, Plot, SpecOutput, with_schedule_flags
from lrsched_cli.cli.output import announce_figure, finish, write_spec
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.reports.forecast import print_report


@with_schedule_flags()
def command(
    given: Given,
    configs: Annotated[
        list[Path] | None, typer.Argument(metavar="CONFIG", show_default=False, help="The schedules to predict.")
    ] = None,
    run: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LOG",
            help="A finished run's log. LOG=CONFIG adds its plan, and LOG@NAME picks a tracker's run. Repeatable.",
        ),
    ] = None,
    loss_key: Annotated[
        str | None, typer.Option(metavar="NAME", help="The loss's column or tag. Default: a validation loss, if any.")
    ] = None,
    search: Annotated[bool, typer.Option("--search", help="Propose a cooldown for the first schedule.")] = False,
    output: SpecOutput = None,
    plot: Plot = None,
    step_key: StepKey = None,
    lr_key: LrKey = None,
    log_every: LogEvery = None,
    step_unit: StepUnit = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Predict the loss under untried schedules, from finished runs at the same peak and warmup.

    Example: lrsched forecast long.yaml --run cosine.csv --run cooldown.csv
    """
    if output and not search:
        raise LrschedError("--output writes the schedule that --search proposes. Pass --search too.")
    sources = choose_each(given, configs or [], needs_one=True)
    result = forecast(
        *map(schedule_of, sources),
        runs=[_parts(text) for text in run or []],
        loss_key=loss_key,
        search=search,
        step_key=step_key,
        lr_key=lr_key,
        log_every=log_every,
        step_unit=step_unit,
    )
    if plot:
        from lrsched_cli.render.forecast_figure import plot_forecast

        plot_forecast(plot, result.inputs, result.details)
        announce_figure(plot)
    if output:
        heading = f"The cooldown with the lowest forecast loss for {sources[0].name}. It has not been trained."
        write_spec(output, result.spec, heading, result.inputs, force=force)
    finish(result.as_dict, lambda: print_report(result.details), *sources, json=json)


def _parts(text: str) -> dict[str, Any]:
    """LOG[@NAME][=CONFIG]. Folders such as lr=3e-4 are common, so the log is the longest start that exists."""
    ends = [len(text), *(at for at in range(len(text) - 1, 0, -1) if text[at] in "@=")]
    end = next((at for at in ends if Path(text[:at]).exists()), len(text))
    name, _, plan = text[end:].partition("=")
    return {"log": text[:end], "run": name[1:] or None, "plan": plan or None}
