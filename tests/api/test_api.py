"""The package's functions, as a notebook or a training script calls them."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import CASES, SAMPLES, SPEC, write

import lrsched_cli
from lrsched_cli import LrschedError, MissingFacts, NoVerdict, load

RESTARTED = CASES / "logs/csv_restarted"
CHECKPOINT = CASES / "checkpoints/hf5_ok/checkpoint-80"
CONFIG = SAMPLES / "config.yaml"

CALLS = {
    "audit": (
        lambda: lrsched_cli.audit(RESTARTED / "train_log.csv", CASES / "logs/hf5_state_ok/config.yaml"),
        ["audit", RESTARTED / "train_log.csv", "--config", CASES / "logs/hf5_state_ok/config.yaml"],
    ),
    "a typed rate": (
        lambda: lrsched_cli.check_resume(CONFIG, step=1234, lr=2.99e-4),
        ["check-resume", CONFIG, "--step", 1234, "--lr", "2.99e-4"],
    ),
    "a checkpoint": (
        lambda: lrsched_cli.check_resume(checkpoint=CHECKPOINT),
        ["check-resume", "--checkpoint", CHECKPOINT],
    ),
    "compare": (lambda: lrsched_cli.compare(CONFIG, to={"workers": 32}), ["compare", CONFIG, "--to", "workers=32"]),
    "fit": (lambda: lrsched_cli.fit(CASES / "logs/hf5_state_ok"), ["fit", CASES / "logs/hf5_state_ok"]),
    "rescale": (
        lambda: lrsched_cli.rescale(load(SAMPLES / "megatron.sh"), workers=16),
        ["rescale", SAMPLES / "megatron.sh", "--to", "workers=16"],
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_result_has_its_commands_json(lrsched, name):
    call, arguments = CALLS[name]
    result, printed = call(), lrsched("", *arguments, "--json").json
    assert result.as_dict() == printed
    assert {key: getattr(result, key) for key in printed} == printed
    assert set(printed) <= set(dir(result))
    assert len(repr(result)) < 200


def test_numbers_paths_and_schedules():
    plan = load(CONFIG)
    assert lrsched_cli.check_resume(plan, step=1234, lr=1.851e-4).ok
    assert not lrsched_cli.check_resume(plan, step=np.int64(1234), lr=np.float32(2.99e-4))
    assert lrsched_cli.check_resume(peak=1.0, warmup=10, total=100, step=5).expected_lr == 0.5
    assert lrsched_cli.audit(str(RESTARTED / "train_log.csv"), load(RESTARTED / "config.yaml")).facts == {
        "at_update": 120
    }
    moved = lrsched_cli.rescale(plan, at=40_000, workers=32).schedule
    assert (moved.total, moved.lr(40_000)) == (55_000, plan.lr(40_000))
    assert lrsched_cli.compare(plan, moved).same_by_example
    assert lrsched_cli.rescale(moved, at=50_000, total=60_000).schedule.lr(50_000) == pytest.approx(moved.lr(50_000))
    assert lrsched_cli.fit(CASES / "logs/hf5_state_ok").schedule.lr(20) == 3e-4


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: load({"num_train_epochs": 2}), MissingFacts, "workers="),
        (lambda: lrsched_cli.audit(write("a.csv", "step,loss\n1,2\n"), CONFIG), LrschedError, "lr_key="),
        (lambda: lrsched_cli.audit(RESTARTED / "train_log.csv"), MissingFacts, "Pass the plan"),
        (
            lambda: lrsched_cli.audit(RESTARTED / "train_log.csv", CONFIG, logged="late"),
            LrschedError,
            "logged is 'late'",
        ),
        (lambda: lrsched_cli.check_resume(CONFIG), MissingFacts, "step="),
        (lambda: lrsched_cli.check_resume(CONFIG, step=-1), LrschedError, "step is -1"),
        (lambda: lrsched_cli.check_resume(CONFIG, step=9, lr="0.0000"), NoVerdict, "more digits"),
        (lambda: lrsched_cli.compare(CONFIG), LrschedError, "to="),
        (lambda: lrsched_cli.rescale(CONFIG), LrschedError, "workers="),
        (lambda: lrsched_cli.rescale(CONFIG, at=10**6, workers=2), LrschedError, "at is"),
    ],
)
def test_errors_name_keywords_and_no_flag(call, kind, words):
    with pytest.raises(kind, match=words) as raised:
        call()
    assert " --" not in str(raised.value)


def test_the_library_loads_nothing_of_the_terminal():
    write("config.yaml", SPEC)
    code = (
        "import sys, lrsched_cli as l; [getattr(l, name) for name in dir(l)];"
        f"l.audit({str(RESTARTED / 'train_log.csv')!r}, 'config.yaml').as_dict();"
        f"l.check_resume(checkpoint={str(CHECKPOINT)!r}).as_dict(); l.rescale('config.yaml', workers=4).as_dict();"
        "print([name for name in ('typer', 'rich', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
