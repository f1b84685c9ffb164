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


def fitted(lrsched, key, rows, printer=repr):
    return lrsched("fit --json", table(key, rows, printer)).json


@pytest.mark.parametrize(("text", "peak"), [("0.001", 1e-3), ("2e-6", 2e-6), ("7e-06", None), ("0.0010", None)])
def test_a_constant_rate_printed_short(lrsched, text, peak):
    log = write("log.txt", "".join(f"step {s} lr {text}\n" for s in range(100)))
    assert stated(lrsched("fit --json", log).json, peak=peak)


@pytest.mark.parametrize("lengths", [(16, 32), (10, 20, 40), (8, 24)])
def test_cycles_that_grow(lrsched, lengths):
    rates = [rate(t, floor=1e-5, total=length) for length in lengths for t in range(length)][:-5]
    found = fitted(lrsched, "step", enumerate(rates))
    assert stated(found, decay="cosine", peak=1e-3, floor=1e-5, total_updates=None), found
    assert found["cycle_growth"] == lengths[1] // lengths[0]
    assert "no spec can state" in lrsched("fit log.csv --total 70 -o a.yaml").err


@pytest.mark.parametrize("printer", [repr, "{:.6f}".format])
@pytest.mark.parametrize(("warmup", "last"), [(0, 45), (0, 150), (5, 50)])
def test_a_cosine_that_climbs_past_its_end(lrsched, printer, warmup, last):
    found = fitted(lrsched, "epoch", [(t, rate(t, warmup=warmup, total=30)) for t in range(last)], printer)
    assert stated(found, decay="cosine", peak=1e-3, floor=0, warmup_epochs=warmup, total_epochs=None), found
    assert any("ends at 30" in note for note in found["notes"])


@pytest.mark.parametrize("every", [1, 10])
def test_a_warmup_by_update_before_a_decay_by_epoch(lrsched, every):
    rows = [(t, rate(t / 47 if t < 94 else t // 47, warmup=2, total=20)) for t in range(0, 940, every)]
    found = fitted(lrsched, "step", rows)
    assert stated(found, decay="cosine", peak=1e-3, warmup_updates=94, total_updates=940), found
    assert "no spec can state" in lrsched("fit log.csv -o a.yaml").err


@pytest.mark.parametrize("warmup", [0, 3])
def test_drops_after_a_short_first_level(lrsched, warmup):
    rates = [0.05 * (t + 1) / warmup if t < warmup else 0.05 * 0.9 ** ((t - warmup + 1) // 2) for t in range(30)]
    found = fitted(lrsched, "epoch", enumerate(rates, 1), "{:.4f}".format)
    assert stated(found, decay="step", peak=0.05), found


def test_a_false_start_at_the_end(lrsched):
    found = fitted(lrsched, "step", [(t, rate(t, warmup=10)) for t in (*range(100), 0, 1)])
    assert stated(found, decay="cosine", warmup_updates=10, total_updates=100)
    assert any("the run before" in note for note in found["notes"])


def test_a_bar_may_not_count_updates(lrsched):
    lines = (f" 10%|#  | {t + 1}/100 [00:01<00:02, 8.0it/s, lr={rate(t)!r}]\n" for t in range(100))
    found = lrsched("fit --json", write("log.txt", "".join(lines))).json
    assert found["decay"] == "cosine"
    assert any("may count microbatches or epochs" in note for note in found["notes"])


def test_restarts_logged_after_the_scheduler_stepped(lrsched):
    found = fitted(lrsched, "step", [(s, rate(s % 16, total=16)) for s in range(1, 44)])
    assert stated(found, decay="cosine", peak=1e-3, floor=0, cycle_updates=16), found


def test_rows_count_batches_and_the_rate_moves_at_each_update(lrsched):
    def line(epoch, batch):
        stepped = 1819 * epoch + batch // 16 * 16
        return f"[{epoch}/30][{batch}/1819] lr {rate(stepped, warmup=9095, total=54570):.9f}\n"

    log = write("log.txt", "".join(line(epoch, batch) for epoch in range(30) for batch in range(0, 1819, 50)))
    found = lrsched("fit --json", log).json
    assert stated(found, decay="cosine", peak=1e-3), found
    assert [found["warmup_updates"], found["total_updates"]] == pytest.approx([9095, 54570], rel=0.005)


def test_a_later_launch_with_another_schedule(lrsched):
    first = [(t, 5e-3) for t in range(60)]
    found = fitted(lrsched, "step", first + [(t, rate(t, warmup=20, total=200)) for t in range(10, 200)])
    assert stated(found, decay="cosine", peak=1e-3, warmup_updates=20, total_updates=200), found
    assert any("last launch, from 10" in note for note in found["notes"])


@pytest.mark.parametrize(("total", "skips"), [(1000, [329]), (200_000, range(700, 200_000, 1900))])
def test_skips_under_a_floor_and_without_a_stated_total(lrsched, total, skips):
    steps = range(0, total, total // 1000)
    rows = [(s, rate(s - sum(at <= s for at in skips), "cosine", 6e-4, 6e-5, total // 25, total)) for s in steps]
    found = lrsched("fit --json", table("step", rows)).json
    assert stated(found, decay="cosine", peak=6e-4, floor=6e-5, total_updates=total, skipped=len(skips)), found
