"""A command does not ask for what the folder that it was given holds."""

import shutil

import pytest
from helpers import CASES, SAMPLES, SPEC, write

import lrsched_cli

# Trained for 3 epochs of 57 updates, and resumed at update 80 for 5. Only its state has those lengths.
OUT = CASES / "faults" / "cause-epochs-edited-on-resume" / "out"
LOOP = CASES / "logs" / "csv_restarted"


@pytest.mark.parametrize(
    ("place", "total"), [("", 285), ("checkpoint-80", 171), ("checkpoint-80/training_args.bin", 171)]
)
def test_a_trainers_folder_gives_its_length(lrsched, place, total):
    assert lrsched("show --json", OUT / place).json["total_updates"] == total
    assert lrsched_cli.load(OUT / place).total == total


@pytest.mark.parametrize("command", ["show --workers 4", "compare --to workers=4"])
def test_that_length_does_not_hold_at_another_batch(lrsched, command):
    assert lrsched(command, OUT).refused("--dataset-size")


def test_saved_arguments_alone_still_need_the_size(lrsched):
    shutil.copy(OUT / "checkpoint-80" / "training_args.bin", ".")
    assert lrsched("show training_args.bin").refused("--dataset-size")


def test_a_script_is_not_replaced_by_a_run_beside_it(lrsched):
    shutil.copytree(OUT, "project")
    shutil.copy(SAMPLES / "train.py", "project")
    assert lrsched("export project").refused("--dataset-size")


def test_a_checkpoints_folder_says_where_the_run_stands(lrsched):
    found = lrsched("check-resume --json", OUT / "checkpoint-80").json
    assert (found["ok"], found["updates_done"]) == (True, 80)
    assert lrsched("check-resume --json --lr 2e-4", OUT / "checkpoint-80").json["ok"] is False


def test_a_folder_with_a_config_and_one_log(lrsched):
    assert lrsched("audit --json", LOOP).json["cause"] == "restarted"
    assert lrsched("fit --json", LOOP).json["rows"] == 200
    assert lrsched("show --json", LOOP).json["source"] == str(LOOP / "config.yaml")


def test_the_working_folders_config_comes_first(lrsched):
    write("lrsched.yaml", SPEC)
    assert lrsched("audit --json", LOOP).json["source"] == "lrsched.yaml"


def test_one_of_several_logs_is_not_guessed(lrsched):
    shutil.copytree(LOOP, "run")
    write("run/other.log", "")
    assert lrsched("audit run").refused("Pass the log itself")


def test_a_checkpoint_with_a_config_beside_it(lrsched):
    assert lrsched("check-resume --json --checkpoint", CASES / "checkpoints" / "accelerate_ok").json["ok"]
