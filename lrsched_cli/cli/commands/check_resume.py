from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from lrsched_cli.analysis.resume.typed_rate import Resume, check_step
from lrsched_cli.cli.choosing import choose, is_named
from lrsched_cli.cli.options import Config, Given, Json, with_schedule_flags
from lrsched_cli.cli.steps import update_number
from lrsched_cli.errors import LrschedError
from lrsched_cli.render.reports import resume as report
from lrsched_cli.render.terminal import print_json
from lrsched_cli.sources.resolve import source_of_schedule
from lrsched_cli.sources.source import Source


@with_schedule_flags()
def command(
    given: Given,
    config: Config = None,
    step: Annotated[str | None, typer.Option(metavar="N", help="Updates done; the next rate is lr(N).")] = None,
    lr: Annotated[str | None, typer.Option("--lr", metavar="RATE", help="The rate that the resumed run shows.")] = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A Trainer, Accelerate or DeepSpeed folder, or a .ckpt, .pt or .json state."),
    ] = None,
    rate_from_step: Annotated[
        bool, typer.Option("--rate-from-step", help="The loop computes the rate from the step, and has no scheduler.")
    ] = False,
    json: Json = False,
) -> None:
    """Work out the rate that a resume must continue with, and check a rate or a checkpoint against it.

    Example: lrsched check-resume config.yaml --step 1234 --lr 1.851e-4

    Example: lrsched check-resume --checkpoint out/checkpoint-500
    """
    done = None if step is None else update_number(step, "--step")
    if checkpoint and lr is not None:
        raise LrschedError("--lr and --checkpoint both give the rate to check. Pass one of them.")
    if checkpoint:
        source, resume = _from_checkpoint(given, config, checkpoint, done, rate_from_step)
    elif done is not None:
        source = choose(given, config, example=lr is None and not json)
        resume = check_step(source.schedule, done, lr)
    else:
        raise LrschedError("say where the run stands. Pass --step N with the updates done, or --checkpoint PATH.")
    if json:
        print_json(report.as_data(source, resume))
    else:
        report.print_report(source, resume)
    if resume.verdict and not resume.verdict.ok:
        raise typer.Exit(1)


def _from_checkpoint(
    given: Given, config: Path | None, path: Path, done: int | None, rate_from_step: bool
) -> tuple[Source, Resume]:
    # Imported late: --step needs none of the readers.
    from lrsched_cli.analysis.resume.checkpoint import check_checkpoint, own_schedule
    from lrsched_cli.cli.carried import OWN_CONFIG_NOTE, choose_for_evidence
    from lrsched_cli.evidence.checkpoints import read_checkpoint

    saved = read_checkpoint(path)
    if saved.own_state is None or is_named(given, config):
        source, notes = choose_for_evidence(given, config, saved.name, saved.config, saved.total)
    elif any(given.overrides):
        raise LrschedError(f"{path}: flags cannot change the schedule that it carries. Pass the CONFIG as well.")
    else:
        source, notes = source_of_schedule(f"the schedule in {path}", own_schedule(saved)[0]), [OWN_CONFIG_NOTE]
    resume = check_checkpoint(source.schedule, saved, done, rate_from_step=rate_from_step)
    return source, replace(resume, notes=(*resume.notes, *notes))
