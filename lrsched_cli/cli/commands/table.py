import sys

from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Config, Given, Json, Steps, with_schedule_flags
from lrsched_cli.cli.output import add_notes, name_sources
from lrsched_cli.cli.steps import step_ranges
from lrsched_cli.render import rows
from lrsched_cli.render.terminal import Page


@with_schedule_flags()
def command(given: Given, config: Config = None, steps: Steps = None, json: Json = False) -> None:
    """Print the rate of chosen updates; by default, those around each phase boundary.

    Example: lrsched table config.yaml --steps 0:20
    """
    source = choose(given, config, example=not json, accept_epochs=True)
    schedule = source.schedule
    ranges = rows.around_boundaries(schedule) if steps is None else step_ranges(steps, schedule.total, source.tick)
    if json:
        rows.write_json(schedule, ranges, sys.stdout.buffer, in_epochs=source.in_epochs)
        name_sources(source)
        return
    page = Page()
    page.heading(source.title)
    page.say(source.summary())
    page.line()
    rows.print_table(page, schedule, ranges, mark_gaps=steps is None, in_epochs=source.in_epochs)
    add_notes(source)
