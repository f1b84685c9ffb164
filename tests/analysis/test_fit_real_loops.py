"""`fit` on logs as real loops write them: with skipped updates, by epochs, and with too little to pin a value."""

import json
import math

import pytest
from helpers import write

from lrsched_cli import load


def table(key, rows, printer=repr):
    return write("log.csv", f"{key},lr\n" + "".join(f"{step},{printer(rate)}\n" for step, rate in rows))


def rate(t, decay="cosine", peak=1e-3, floor=0.0, warmup=0, total=100):
    if t < warmup:
        return peak * t / warmup
    done = (t - warmup) / (total - warmup)
    return floor + (peak - floor) * (1 - done if decay == "linear" else (1 + math.cos(math.pi * done)) / 2)


def stated(found, **expected):
    near = {key: pytest.approx(value, rel=1e-9) for key, value in expected.items() if isinstance(value, float)}
    return {key: found.get(key) for key in expected} == expected | near


@pytest.mark.parametrize("decay", ["linear", "cosine"])
@pytest.mark.parametrize(("warmup", "every"), [(0, 10), (0, 500), (300, 1), (300, 25)])
@pytest.mark.parametrize("skips", [(0, 1, 2), (3, 40, 2100, 4200)])
def test_skipped_updates(lrsched, decay, warmup, every, skips):
    history = [
        {"step": s, "learning_rate": rate(s - sum(at < s for at in skips), decay, 2e-5, warmup=warmup, total=5237)}
        for s in range(every, 5238, every)
    ]
    log = write("trainer_state.json", json.dumps({"max_steps": 5237, "log_history": history}))
    found = lrsched("fit --json", log).json
    assert stated(found, decay=decay, peak=2e-5, floor=0, warmup_updates=warmup, total_updates=5237), found
    assert found["skipped"] == len(skips)


def test_a_bare_warmup_is_not_taken_for_a_shorter_one_with_skips(lrsched):
    found = lrsched(
        "fit --json", table("step", [(s, 0.01 * s / 500) for s in range(20, 201, 20)], "{:.8e}".format)
    ).json
    assert stated(found, peak=None, warmup_updates=None, skipped=None, warmup_slope=2e-5)


def test_a_staircase_by_epoch_is_written_as_one(lrsched):
    rows = [(t, rate(t // 45, floor=1e-5, total=12)) for t in range(9, 540, 10)]
    found = lrsched("fit --json -o a.yaml", table("step", rows)).json
    assert stated(found, decay="cosine", floor=1e-5, indexed_by="epochs", updates_per_epoch=45, total_updates=540)
    assert load("a.yaml").lr([t for t, _ in rows]) == pytest.approx([each for _, each in rows])


@pytest.mark.parametrize(
    ("held", "updates"),
    [("first", [0]), ("last", [49]), ("next", [50]), ("mean", range(50))],
)
@pytest.mark.parametrize("base", [0, 1])
def test_one_row_an_epoch(lrsched, held, updates, base):
    def row(epoch):
        return sum(rate(50 * epoch + t, floor=1e-5, warmup=250, total=2000) for t in updates) / len(updates)

    log = table("epoch", [(epoch + base, row(epoch)) for epoch in range(40)])
    found = lrsched("fit --json", log).json
    assert stated(found, decay="cosine", peak=1e-3, floor=1e-5, warmup_epochs=5, total_epochs=40, total_updates=None)
    assert held in found["convention"]
    assert lrsched("fit -o a.yaml", log).refused("count epochs")


def test_a_warmup_that_replaces_the_start_of_the_decay(lrsched):
    rows = [(e, 1e-6 + e * (1e-3 - 1e-6) / 5 if e < 5 else rate(e, floor=1e-5)) for e in range(100)]
    found = lrsched("fit --json", table("epoch", rows)).json
    assert stated(found, peak=1e-3, warmup_epochs=5, total_epochs=100, decay_start_epochs=0, update_zero=1e-6)


@pytest.mark.parametrize("lag", [0, 1])
def test_a_warmup_by_update_under_a_decay_by_epoch(lrsched, lag):
    lines = ["epoch,lr/pg0,lr/pg1"]
    for epoch in range(30):
        target, warmed = 0.01 * (1 - 0.99 * (epoch - lag * (epoch > 3)) / 30), min(1, (60 * epoch + 59) / 180)
        lines.append(f"{epoch + 1},{0.1 + (target - 0.1) * warmed:.6g},{target * warmed:.6g}")
    found = lrsched("fit --json", write("results.csv", "\n".join(lines) + "\n")).json
    assert stated(found, decay="linear", peak=0.01, floor=1e-4, warmup_epochs=3, total_epochs=30), found


def test_three_digits_give_a_long_cosine(lrsched):
    rows = [(t, rate(t, peak=2.5e-4, total=200_000)) for t in range(0, 200_001, 200)]
    found = lrsched("fit --json", table("step", rows, "{:.3g}".format)).json
    assert stated(found, decay="cosine", peak=2.5e-4, floor=0, warmup_updates=0, total_updates=200_000)


def test_the_start_of_a_cosine_pins_no_end(lrsched):
    rows = [(t, rate(t, floor=1e-4, warmup=30, total=3000)) for t in range(38)]
    found = lrsched("fit --json", table("step", rows, "{:.6e}".format)).json
    assert stated(found, peak=1e-3, warmup_updates=30, floor=None, total_updates=None)


def test_two_round_peaks_before_the_first_row_leave_both_open(lrsched):
    # 2e-5 after a warmup of 500 gives the same rows as 3e-5 without one.
    rows = [(t, rate(t, "linear", 2e-5, warmup=500, total=1500)) for t in range(600, 1501, 300)]
    assert stated(lrsched("fit --json", table("step", rows)).json, peak=None, warmup_updates=None)


def test_drops_between_sparse_rows_are_only_bracketed(lrsched):
    log = table("step", [(t, 0.1 * 0.5 ** ((t >= 330) + (t >= 420))) for t in range(0, 1000, 50)])
    assert stated(lrsched("fit --json", log).json, decay="step", gamma=0.5, milestones=None)
    assert lrsched("fit --json", log).json["drop_ranges"] == [[301, 350], [401, 450]]
    assert lrsched("fit -T 1000 -o a.yaml", log).refused("milestones")
