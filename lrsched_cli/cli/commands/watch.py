import gc
import os
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from lrsched_cli.api.counts import update_number
from lrsched_cli.api.plans import source_of
from lrsched_cli.cli.options import Given, with_schedule_flags
from lrsched_cli.cli.watching.inbox import Inbox
from lrsched_cli.cli.watching.observer import Observer, RateLog
from lrsched_cli.cli.watching.process import Job
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX
from lrsched_cli.render.reports import watch as report
from lrsched_cli.render.terminal import Page, complain, remark
from lrsched_cli.sources.source import Source

_PAUSE = 0.02  # seconds between looks at a job that has written nothing new
_NO_UPDATE = (
    "saw no update. watch sees the optimizers of torch 2.0 or later, in processes on this machine that keep "
    "PYTHONPATH. For any other job, use `lrsched audit LOG --follow`."
)


@with_schedule_flags()
def command(
    given: Given,
    words: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The job, as you would start it.")],
    config: Annotated[
        Path | None, typer.Option("--config", metavar="CONFIG", help="The intended schedule. Without one, it records.")
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the job at a fault.")] = False,
    updates: Annotated[
        int | None, typer.Option("--updates", metavar="N", min=1, help="End the job after N updates.")
    ] = None,
    step: Annotated[
        str | None, typer.Option("--step", metavar="N", help="The updates done before, if the optimizer cannot tell.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="LOG", help="Write the rates as CSV.")
    ] = None,
) -> None:
    """Run an unchanged PyTorch job, and check the rate of each update as it trains.

    Example: lrsched watch --config config.yaml --stop -- python train.py
    """
    plan = source_of(config, **given.keywords) if config or given.keywords else None
    _check_output(output, plan, words)
    gc.enable()  # this command may run for weeks
    with tempfile.TemporaryDirectory(prefix="lrsched-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, "records")
        folder.mkdir()
        log = RateLog(output or Path(scratch, "rates.csv")) if output or plan is None else None
        on_fault = partial(report.print_fault, plan=plan)
        observer = Observer(plan.schedule if plan else None, update_number(step, "step"), updates, log, on_fault)
        job = Job(words, folder)
        is_whole = _observe(job, Inbox(folder), observer, stop=stop)
        status = job.wait()
        verdict = _conclude(observer, plan) if is_whole else 1 if observer.has_fault else 2
    raise typer.Exit(status if status and not job.was_stopped else verdict)


def _check_output(path: Path | None, plan: Source | None, words: list[str]) -> None:
    """Before the job starts, since nothing may go wrong after."""
    if path is None:
        return
    inputs = [*(plan.paths if plan else ()), *map(Path, words)]
    is_input = path.exists() and any(os.path.exists(each) and path.samefile(each) for each in inputs)  # noqa: PTH110
    if is_input or path.suffix.lower() in (*SYNTAX_BY_SUFFIX, ".py", ".sh"):
        raise LrschedError(f"{path}: the log is a CSV, and never replaces a script or a config. Choose another name.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise LrschedError(f"{path}: cannot be written. Choose another place.")


def _observe(job: Job, inbox: Inbox, observer: Observer, *, stop: bool) -> bool:
    """Until the job ends. False if we failed on the way, which leaves the job running."""
    try:
        while True:
            is_running, records = job.is_running(), inbox.new_records()
            for record in records:
                observer.add(record)
            if observer.log:
                observer.log.flush()
            if observer.has_reached_limit() or (stop and observer.has_fault):
                job.stop()
                break
            if not records and not is_running:
                break
            time.sleep(0 if records and not is_running else _PAUSE)
        observer.job.finish()
        if observer.log:
            observer.log.close()
    except Exception as error:
        complain(f"lrsched has stopped watching, and the job goes on: {error}")
        return False
    return True


def _conclude(observer: Observer, plan: Source | None) -> int:
    if observer.has_fault:
        status = 1
    elif obstacle := _NO_UPDATE if not observer.updates else plan and observer.job.obstacle():
        complain(f"lrsched: {obstacle}")
        status = 2
    else:
        status = 0
        if plan:
            report.print_health(observer.job, plan, len(observer.ranks))
        elif observer.log:
            _print_fit(observer.log.path)
    report.print_notes(observer.job)
    return status


def _print_fit(path: Path) -> None:
    from lrsched_cli.api.fit import fit
    from lrsched_cli.render.reports.fit import print_report

    try:
        result = fit(path, step_base=0)
    except LrschedError as error:
        remark(str(error).replace(str(path), "lrsched: the job"))
        return
    print_report(
        replace(result, log=replace(result.log, name="lrsched: the job", kind="as recorded")), Page(stderr=True)
    )
