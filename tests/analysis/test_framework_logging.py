"""A log that does not show its producer is read as the plan's framework writes it."""

from dataclasses import replace
from fractions import Fraction

import pytest

from lrsched_cli.analysis.audit.log import audit
from lrsched_cli.analysis.step_conventions import as_logged_by
from lrsched_cli.evidence.logs import read_log
from lrsched_cli.evidence.records import LogOptions
from lrsched_cli.sources.resolve import document_for, resolve
from lrsched_cli.sources.source import Logging, Overrides


def rate(update):
    """Trainer's linear type, with a peak of 1e-3, a warmup of 10 and 110 updates."""
    return update * 1e-4 if update < 10 else (110 - update) * 1e-5


def is_healthy(tmp_path, logging, rows, step_key="step"):
    config, path = tmp_path / "run.yaml", tmp_path / "log.csv"
    config.write_text("learning_rate: 1e-3\nwarmup_steps: 10\nmax_steps: 110\n")
    path.write_text(f"{step_key},lr\n" + "".join(f"{step},{value:.9e}\n" for step, value in rows))
    source = replace(resolve(document_for(config, None), Overrides()), logging=logging)
    return audit(source.schedule, as_logged_by(source, read_log(path, LogOptions()))).verdict.ok


@pytest.mark.parametrize(
    ("logging", "steps", "update_at"),
    [
        (Logging("next"), range(1, 100), lambda step: step),
        (Logging("applied"), range(1, 100), lambda step: step - 1),
        (Logging("applied", step_base=0), range(1, 100), lambda step: step),
        (Logging("next", updates_per_step=Fraction(4)), range(1, 26), lambda step: 4 * step),
        (Logging("applied", updates_per_step=Fraction(1, 3)), range(1, 300), lambda step: (step - 1) // 3),
    ],
)
def test_only_the_frameworks_convention_is_healthy(tmp_path, logging, steps, update_at):
    assert is_healthy(tmp_path, logging, [(step, rate(update_at(step))) for step in steps])
    assert not is_healthy(tmp_path, logging, [(step, rate(update_at(step) + 1)) for step in steps])


@pytest.mark.parametrize("step_key", ["update", "step"])
def test_a_log_of_updates_from_0_is_not_that_of_a_loop_that_counts_from_1(tmp_path, step_key):
    assert is_healthy(tmp_path, Logging("applied"), [(update, rate(update)) for update in range(100)], step_key)
