"""Whole JSON files in which a loop has kept its history, with or without a step."""

import json

import pytest
from helpers import write

from lrsched_cli.evidence.logs import read_log
from lrsched_cli.evidence.records import LogOptions

RATES = [0.1, 0.1, 0.1, 0.01, 0.01, 0.01]
LOSSES = [2.5, 2.1, 1.8, 1.4, 1.3, 1.2]
RECORDS = [{"epoch": epoch, "lr": rate} for epoch, rate in enumerate(RATES)]
HISTORIES = {
    "columns": {"loss": LOSSES, "lr": RATES},
    "rates alone": {"learning_rate": RATES},
    "beside the last epoch": {"epoch": 6, "train_loss": LOSSES, "lr": RATES},
    "under a key": {"params": {"epochs": 6, "lr": 0.1}, "history": {"loss": LOSSES, "lr": RATES}},
    "after records without rates": {"val": [{"epoch": 5, "loss": 1.5}], "train": RECORDS},
    "records under a key": {"run": {"name": "a", "history": RECORDS}},
}


@pytest.mark.parametrize("form", HISTORIES)
def test_the_rates_are_rows(form):
    log = read_log(write("history.json", json.dumps(HISTORIES[form])), LogOptions(may_number_rows=True))
    [series] = log.groups
    assert (series.steps.tolist(), series.rates.tolist()) == ([0, 1, 2, 3, 4, 5], RATES)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("comments", ["# run 7, lr 0.5\n", "\n// run 7\n\n# second try\n"])
def test_comments_may_stand_above(comments, indent):
    log = read_log(write("history.json", comments + json.dumps({"history": RECORDS}, indent=indent)), LogOptions())
    assert log.groups[0].rates.tolist() == RATES


def test_an_error_below_a_comment_names_its_line(lrsched):
    write("history.json", '# run 7\n[\n{"step": 1, "lr": 0.1},\n{"step": 2 "lr": 0.1}\n]\n')
    assert lrsched("fit history.json").refused("not valid JSON", "line 4")


@pytest.mark.parametrize("settings", [2, 500])
def test_console_output_may_start_with_a_banner_and_its_settings(settings):
    printed = json.dumps({f"key{number}": 1 for number in range(settings)}, indent=2)
    rows = "".join(f"step {step} lr {rate}\n" for step, rate in enumerate(RATES))
    assert read_log(write("out.log", f"########\n{printed}\n{rows}"), LogOptions()).groups[0].rates.tolist() == RATES


def test_a_list_beside_one_step_is_its_groups():
    log = read_log(write("last.json", json.dumps({"step": 7, "lr": [0.1, 0.01], "betas": [0.9, 0.99]})), LogOptions())
    assert [(each.steps.tolist(), each.rates.tolist()) for each in log.groups] == [([7], [0.1]), ([7], [0.01])]


@pytest.mark.parametrize("history", [[{"epoch": 1, "loss": 2.5}], {"loss": LOSSES}])
def test_a_setting_beside_a_history_is_no_rate(lrsched, history):
    write("run.json", json.dumps({"config": {"epochs": 6, "lr": 0.1}, "history": history}))
    assert lrsched("audit run.json --peak 0.1 --total 60").refused("found no learning rates")


def test_audit_asks_what_a_row_is(lrsched):
    write("history.json", json.dumps(HISTORIES["columns"]))
    write("plan.yaml", "peak: 0.1\ndecay: step\ngamma: 0.1\nevery: 3 epochs\ntotal: 6 epochs\nindexed_by: epochs\n")
    assert lrsched("audit history.json --config plan.yaml").refused("--step-key _row", "--step-unit epochs")
    assert lrsched("audit history.json --config plan.yaml --step-key _row --step-unit epochs --json").json["ok"]
