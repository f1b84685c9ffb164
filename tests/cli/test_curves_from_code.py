"""Every command on the two kinds of schedule that only code gives: a table of rates, and one rate for each epoch."""

import json
import math
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import write

import lrsched_cli
from lrsched_cli.core.batches import Batches, Stage
from lrsched_cli.core.difference import first_difference
from lrsched_cli.core.from_rates import schedule_from_rates
from lrsched_cli.core.sampling import highest, landmarks
from lrsched_cli.core.sums import totals
from lrsched_cli.errors import MissingFacts
from lrsched_cli.sources import resolve

BATCHES = Batches((Stage(batch_size=8, accumulation=4, workers=2),))


def inverse_time(t):
    return 0.1 * t / 50 if t < 50 else 0.1 / (1 + (t - 50) / 100)


def by_epoch(epoch):
    return 0.1 * epoch / 5 if epoch < 5 else 0.05 * (1 + math.cos(math.pi * (epoch - 5) / 60))


def serve(monkeypatch, function, total, batches=BATCHES, **fields):
    """Make `plan.yaml` stand for a script with this function."""
    schedule = schedule_from_rates(np.array([function(t) for t in range(total)]), batches)
    source = replace(resolve.source_of_schedule("train.py", schedule), **fields)
    write("plan.yaml", "peak: 1\ntotal: 1\n")
    monkeypatch.setattr(resolve, "read_spec", lambda *_: source)
    return schedule


@pytest.fixture
def custom(monkeypatch):
    return serve(monkeypatch, inverse_time, 1000)


@pytest.fixture
def epochs(monkeypatch):
    return serve(monkeypatch, by_epoch, 90, Batches(), in_epochs=True)


def log(function, updates=range(1000)):
    return write("log.csv", "update,lr\n" + "".join(f"{t},{function(t)!r}\n" for t in updates))


def test_a_table_is_shown_listed_exported_and_drawn(lrsched, custom):
    shown = lrsched("show plan.yaml --json").json
    assert (shown["decay"], shown["warmup_updates"], shown["findings"]) == ("custom", 50, [])
    assert shown["area"] == pytest.approx(sum(map(inverse_time, range(1000))))
    assert "custom" in lrsched("show plan.yaml").out
    assert lrsched("table plan.yaml --steps 150 --json").json["rows"][0]["lr"] == 0.05
    assert lrsched("export plan.yaml").out.splitlines()[151].startswith("150,0.05,")
    for command in ("plot plan.yaml", "plot plan.yaml --terminal", "simulate plan.yaml", "compare plan.yaml plan.yaml"):
        assert lrsched(command).code == 0, command
    assert lrsched("rescale plan.yaml --to workers=4").refused("custom curve")


def test_a_rate_of_a_table_is_checked(lrsched, custom):
    result = lrsched("check-resume plan.yaml --step 150 --lr", "5.000000000e-2")
    assert (result.code, "table of rates" in " ".join(result.out.split())) == (0, True)


@pytest.mark.parametrize(
    ("applied", "cause"),
    [
        (inverse_time, "ok"),
        (lambda t: 3 * inverse_time(t), "peak_mismatch"),
        (lambda t: inverse_time(min(4 * t, 999)), "per_microbatch"),
        (lambda t: inverse_time(t + 1), "off_by_one"),
        (lambda t: inverse_time(t) if t < 50 else 0.1 / (1 + (t - 50) / 130), "unexplained"),
    ],
)
def test_a_log_is_audited_against_a_table(custom, applied, cause):
    assert lrsched_cli.audit(log(applied, range(990)), custom).cause == cause


def test_a_function_with_a_formula_gets_its_mismatches_named(monkeypatch):
    def function(t, warmup=50, total=1000):
        return (
            0.1 * (t + 1) / warmup if t < warmup else 0.05 * (1 + math.cos(math.pi * (t - warmup) / (total - warmup)))
        )

    schedule = serve(monkeypatch, function, 1000)
    assert lrsched_cli.audit(log(lambda t: function(t, total=1500)), schedule).cause == "total_mismatch"
    assert lrsched_cli.audit(log(lambda t: function(t, warmup=80)), schedule).cause == "warmup_mismatch"
    assert lrsched_cli.rescale(schedule, workers=4).after["total_updates"] == 500


def test_a_scheduler_follows_a_table_and_its_state_is_checked(lrsched, custom):
    optimizer = SimpleNamespace(param_groups=[{"lr": 0.1}])
    scheduler = lrsched_cli.Scheduler(optimizer, custom)
    for _ in range(150):
        scheduler.step()
    state = write("state.json", json.dumps(scheduler.state_dict()))
    resumed = lrsched_cli.Scheduler(SimpleNamespace(param_groups=[{"lr": 0.1}]), custom)
    resumed.load_state_dict(json.loads(state.read_text()))
    assert resumed.get_last_lr() == [0.05]
    assert lrsched("check-resume plan.yaml --checkpoint state.json").code == 0


def test_one_odd_rate_in_a_long_table_is_seen():
    plain = 0.1 / (1 + np.arange(4_300_000) / 1e6) + np.tile([0, 1e-9], 2_150_000)
    odd = plain.copy()
    odd[[1_234_567, 3_210_987]] = 1e-5, 0.09
    a, b = (schedule_from_rates(rates, BATCHES) for rates in (plain, odd))
    assert {1_234_566, 1_234_567, 1_234_568, 3_210_987} <= set(landmarks(b).tolist())
    assert (first_difference(a, b), highest(b)) == (1_234_567, 0)
    assert totals(b).area == pytest.approx(odd.sum(), rel=1e-12)


def test_show_answers_in_epochs(lrsched, epochs):
    shown = lrsched("show plan.yaml --json").json
    assert (shown["warmup_epochs"], shown["total_epochs"]) == (5, 90)
    assert (shown["warmup_updates"], shown["total_updates"], shown["area"]) == (None, None, None)
    assert "The decay ends at epoch 65" in shown["findings"][0]["message"]
    text = lrsched("show plan.yaml").out
    assert re.search("total +90 epochs", text)
    assert [line for line in text.splitlines() if "update" in line] == [
        "This counts epochs. Pass --dataset-size to count updates."
    ]


def test_table_and_plot_answer_in_epochs(lrsched, epochs):
    rows = lrsched("table plan.yaml --steps 5 --json").json["rows"]
    assert rows == [{"epoch": 5, "lr": 0.1, "examples": None, "phase": "decay"}]
    for command in ("table plan.yaml", "plot plan.yaml --terminal"):
        result = lrsched(command)
        assert ("epoch" in result.out, "update" in result.out, "--dataset-size" in result.err) == (True, False, True)
    assert lrsched("plot plan.yaml -o plot.svg").code == 0


@pytest.mark.parametrize(
    "command",
    [
        "export",
        "simulate",
        "compare plan.yaml",
        "rescale --to workers=2",
        "check-resume --step 1 --lr 0.02",
        "plot --units tokens",
    ],
)
def test_other_commands_ask_for_the_dataset(lrsched, epochs, command):
    assert lrsched(command, "plan.yaml").refused("90 epochs", "--dataset-size")


def test_load_asks_for_the_dataset(epochs):
    with pytest.raises(MissingFacts, match="dataset_size") as caught:
        lrsched_cli.load("plan.yaml")
    assert caught.value.keys == ("dataset_size",)


def test_any_source_gives_its_lengths_in_epochs(lrsched):
    shown = lrsched("show --peak 1 --warmup 5 --total 30 --batch-size 10 --dataset-size 100 --json").json
    assert (shown["warmup_epochs"], shown["total_epochs"]) == (0.5, 3)
    assert lrsched("show --peak 1 --total 30 --json").json["total_epochs"] is None
