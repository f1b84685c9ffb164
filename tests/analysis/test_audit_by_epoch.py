"""Logs with one row for each epoch."""

import math
from statistics import fmean

import pytest
from helpers import write

from lrsched_cli import audit
from lrsched_cli.errors import MissingFacts, NoVerdict

LENGTH = 50
PLAN = {"peak": 1e-3, "warmup": 120, "total": 1500, "dataset_size": 400, "batch_size": 8}
STAIRS = {"peak": 0.1, "total": "30 epochs", "indexed_by": "epochs"}
ROWS = {
    "first": lambda rate, start: rate(start),
    "last": lambda rate, start: rate(start + LENGTH - 1),
    "next": lambda rate, start: rate(start + LENGTH),
    "mean": lambda rate, start: fmean(rate(start + t) for t in range(LENGTH)),
    "mean of next": lambda rate, start: fmean(rate(start + t + 1) for t in range(LENGTH)),
}


def cosine(t, total=1500, warmup=120, peak=1e-3):
    return peak * t / warmup if t < warmup else peak / 2 * (1 + math.cos(math.pi * (t - warmup) / (total - warmup)))


def stair(epoch, total=30):
    return cosine(epoch, total, 0, 0.1)


def log(rows):
    return write("log.csv", "epoch,lr\n" + "".join(f"{epoch},{rate}\n" for epoch, rate in rows))


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize(
    ("rate", "cause", "facts"),
    [
        (cosine, "ok", {}),
        (lambda t: cosine(t, total=3000), "total_mismatch", {"total_updates": 3000}),
        (lambda t: cosine(t, peak=2e-3), "peak_mismatch", {"factor": 2}),
        (lambda t: cosine(t % 1000), "restarted", {"at_update": 1000}),
        (lambda t: 1e-3, "never_stepped", {}),
    ],
)
def test_any_rate_of_the_epoch(row, rate, cause, facts):
    result = audit(log((epoch + 1, ROWS[row](rate, epoch * LENGTH)) for epoch in range(30)), PLAN)
    assert (result.cause, {key: result.facts[key] for key in facts}) == (cause, pytest.approx(facts, rel=2e-3))


@pytest.mark.parametrize("base", [0, 1])
@pytest.mark.parametrize("row", ROWS)
def test_a_log_that_starts_at_a_later_epoch(row, base):
    assert audit(log((epoch + base, ROWS[row](cosine, epoch * LENGTH)) for epoch in range(9, 30)), PLAN).ok


def test_a_scheduler_that_steps_once_an_epoch():
    result = audit(log((epoch, cosine(epoch)) for epoch in range(30)), PLAN)
    assert (result.cause, result.facts) == ("per_epoch", {"updates_per_epoch": LENGTH})


def test_several_rows_an_epoch_cannot_convict():
    with pytest.raises(NoVerdict, match="several rows"):
        audit(log((t // LENGTH, cosine(t)) for t in range(0, 1500, 20)), PLAN)


@pytest.mark.parametrize(
    ("rate", "cause"),
    [
        (stair, "ok"),
        (lambda epoch: stair(epoch + 1), "ok"),
        (lambda epoch: stair(epoch, 60), "total_mismatch"),
        (lambda epoch: stair(7 * epoch), "per_update"),
    ],
)
def test_a_plan_in_epochs_needs_no_dataset_size(rate, cause):
    result = audit(log((epoch, rate(epoch)) for epoch in range(30)), STAIRS)
    assert (result.cause, result.unit) == (cause, "epochs")


def test_without_the_size_a_plan_that_moves_within_epochs_can_only_be_confirmed():
    smooth = {"peak": 0.1, "total": "30 epochs"}
    assert audit(log((epoch, stair(epoch + 1)) for epoch in range(30)), smooth).ok
    with pytest.raises(MissingFacts, match="dataset_size"):
        audit(log((epoch, stair(epoch + 0.98)) for epoch in range(30)), smooth)


def test_a_length_in_updates_needs_the_size():
    with pytest.raises(MissingFacts, match="dataset_size"):
        audit(log((epoch, stair(epoch)) for epoch in range(30)), {"peak": 0.1, "total": "30 epochs", "warmup": 10})


def ultralytics_run(weights, biases):
    """5 epochs of 101 microbatches, 2 of them warmup. The accumulation grows to 4."""
    settings = "optimizer: SGD\nlr0: 0.01\nlrf: 0.5\nnbs: 64\nbatch: 16\nepochs: 5\nwarmup_epochs: 2\n"
    write("run/args.yaml", settings)
    rows = (f"{e},0.5,{b:.6g},{w:.6g},{w:.6g}\n" for e, (w, b) in enumerate(zip(weights, biases, strict=True), 1))
    write("run/results.csv", "epoch,train/box_loss,lr/pg0,lr/pg1,lr/pg2\n" + "".join(rows))
    return "audit run --json --dataset-size 1616"


WARMING = [0.01 * 100 / 202, 0.009 * 201 / 202]
BIASES = [0.1 - 0.09 * 100 / 202, 0.1 - 0.091 * 201 / 202]


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ([0.008, 0.007, 0.006], "ok"),
        ([0.008, 0.008, 0.007], "off_by_one"),
        ([0.008, 0.008, 0.008], "never_stepped"),
    ],
)
def test_an_ultralytics_run_folder(lrsched, later, cause):
    command = ultralytics_run([*WARMING, *later], [*BIASES, *later])
    assert [group["cause"] for group in lrsched(command).json["groups"]] == [cause] * 3
    assert lrsched("audit run").refused("--dataset-size")


def test_the_biases_are_judged_after_their_warmup(lrsched):
    assert lrsched(ultralytics_run([*WARMING, 0.008, 0.007, 0.006], [*BIASES, 0.008, 0.008, 0.008])).code == 1


def test_the_log_settles_the_release(lrsched):
    """Up to 8.4.102 a warmup takes 100 microbatches at least. Here an epoch has 10."""
    rates = [0.01 * (1 - epoch / 10) * (10 * epoch + 9) / 100 for epoch in range(5)]
    command = ultralytics_run(rates, rates).replace("1616", "160")
    assert lrsched(command).json["ok"]
    assert lrsched(f"{command} --framework ultralytics@8.4.190").code == 1


def test_a_warmup_that_ends_within_the_first_mean():
    rows = ((epoch, ROWS["mean"](lambda t: cosine(t, warmup=20), epoch * LENGTH)) for epoch in range(30))
    assert audit(log(rows), PLAN | {"warmup": 20}).ok


def test_a_script_that_steps_once_an_epoch_needs_no_dataset_size():
    script = """
import torch
optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
for epoch in range(9):
    for batch in torch.utils.data.DataLoader(load(), batch_size=8):
        optimizer.step()
    scheduler.step()
"""
    path = write("train.py", script)
    assert audit(log(enumerate([0.1] * 3 + [0.05] * 3 + [0.025] * 3)), path).ok
    assert audit(log(enumerate([0.1] * 9)), path).cause == "never_stepped"
