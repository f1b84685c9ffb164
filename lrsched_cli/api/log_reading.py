"""How `audit`, `fit` and `forecast` read a log."""

from pathlib import Path

from lrsched_cli.analysis.step_conventions import LoopHabits
from lrsched_cli.evidence.logs import NoLogInFolder, read_log
from lrsched_cli.evidence.records import Log, Logged, LogOptions, Progress, StepUnit
from lrsched_cli.formats.values import checked, one_of, positive_count
from lrsched_cli.spelling import option_name

_LOGGED: dict[str, Logged] = {"applied": "applied", "next": "next"}
_UNITS: dict[str, StepUnit] = {"updates": "updates", "epochs": "epochs"}
_TEXT_LOGS = ("*.log", "*.out", "*.csv", "*.tsv", "*.jsonl")


def log_options(
    step_key: str | None, lr_key: str | None, log_every: int | None, run: str | None, step_unit: str | None
) -> LogOptions:
    every = None if log_every is None else checked(positive_count, log_every, option_name("log_every"))
    unit = None if step_unit is None else _UNITS[checked(one_of(_UNITS), step_unit, option_name("step_unit"))]
    return LogOptions(step_key, lr_key, every, run=None if run is None else str(run), step_unit=unit)


def loop_habits(logged: str | None, step_base: int | None) -> LoopHabits:
    holds = None if logged is None else _LOGGED[checked(one_of(_LOGGED), logged, option_name("logged"))]
    base = None if step_base is None else int(checked(one_of(("0", "1")), step_base, option_name("step_base")))
    return LoopHabits(holds, base)


def read_finished(path: Path, options: LogOptions, progress: Progress = lambda _: None) -> Log:
    """A log that is not waited for. So a folder with no framework's log may stand for the only text log in it."""
    try:
        return read_log(path, options, progress)
    except NoLogInFolder:
        files = [file for pattern in _TEXT_LOGS for file in path.glob(pattern) if file.is_file()]
        if len(files) != 1:
            raise
        return read_log(files[0], options, progress)
