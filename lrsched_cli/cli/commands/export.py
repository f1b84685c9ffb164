import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from lrsched_cli.cli.choosing import choose
from lrsched_cli.cli.options import Config, Force, Given, Steps, with_schedule_flags
from lrsched_cli.cli.output import add_notes, name_sources
from lrsched_cli.cli.steps import step_ranges
from lrsched_cli.render.outputs import written
from lrsched_cli.render.rows import write_csv
from lrsched_cli.render.terminal import progress, remark


@with_schedule_flags()
def command(
    given: Given,
    config: Config = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: stdout.")] = None,
    steps: Steps = None,
    force: Force = False,
) -> None:
    """Write the rate of every update, 0 to T, as CSV that reads back exactly.

    Example: lrsched export config.yaml -o rates.csv
    """
    source = choose(given, config)
    ranges = step_ranges(":" if steps is None else steps, source.schedule.total)
    size = sum(map(len, ranges))
    # A bar would tangle with rows on the same terminal, or outlive a pipe that closes.
    is_long = (
        size > 2 * 10**6 and bool(output or sys.stdout.seekable()) and not (output is None and sys.stdout.isatty())
    )
    destination = written(output, source.paths, force=force) if output else nullcontext(sys.stdout.buffer)
    with destination as file, progress("Exporting", size, is_long=is_long) as advance:
        write_csv(source.schedule, ranges, file, advance)
    if output:
        remark(f"Wrote {size:,} rows of {source.name} to {output}")
        add_notes(source)
    else:
        name_sources(source)
