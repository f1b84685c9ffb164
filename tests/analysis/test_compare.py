from pathlib import Path

import pytest
from helpers import SAMPLES, SPEC, write


@pytest.fixture
def compare(lrsched):
    return lambda a, b, *flags: lrsched("compare --json", write("a.yaml", a), write("b.yaml", b), *flags).json


def test_mixed_sources(lrsched):
    report = lrsched("compare --json", SAMPLES / "config.yaml", SAMPLES / "megatron.sh").json
    assert (report["same_by_update"], report["same_by_example"]) == (True, False)


def test_a_what_if(lrsched):
    write("config.yaml", SPEC)
    second = lrsched("compare --json --to workers=4").json["schedules"][1]
    assert second["by_update"]["same"]
    assert second["by_example"]["first_difference"] == {"at": 128, "first_lr": 1e-4, "other_lr": 5e-5}
    assert lrsched("compare config.yaml").refused("--to")
    assert lrsched("compare --to wokers=4").refused("did you mean workers")


def test_batches_that_do_not_divide_each_other(compare):
    report = compare("peak: 1\nW: 30\nT: 300\nbatch_size: 32", "peak: 1\nW: 20\nT: 200\nbatch_size: 48")
    assert (report["same_by_update"], report["same_by_example"]) == (False, True)


def test_sums_and_differences_by_hand(compare):
    # Rates 0, 0.5, 1, 0.5 against 1, 0.75, 0.5, 0.25.
    report = compare(
        "peak: 1\nW: 2\nT: 4", "peak: 1\nT: 4", "--decay", "linear", "--weight-decay", 0.5, "--batch-size", 8
    )
    a, b = report["schedules"]
    assert (a["area"], b["area"], a["early_area"], b["early_area"]) == (2, 2.5, 0.5, 1.75)
    assert a["weight_retained"] == pytest.approx(0.28125)
    assert (a["timescale_updates"], a["timescale_examples"]) == (2, 16)
    assert b["by_update"]["largest_difference"] == {"at": 0, "first_lr": 0, "other_lr": 1}


def test_one_odd_update_in_a_vast_run_is_found(compare):
    step = "peak: 1\nT: 1B\ndecay: step\ngamma: 0.5\nmilestones: "
    report = compare(step + "[123456789]", step + "[123456790]")
    assert report["schedules"][1]["by_update"]["first_difference"]["at"] == 123456789
    assert report["same_by_example"] is None


def test_a_shift_is_named(lrsched):
    trainer = "learning_rate: 1\nmax_steps: 100\nwarmup_steps: 10\nlr_scheduler_type: "
    write("a.yaml", trainer + "cosine")
    write("b.yaml", trainer + "cosine_warmup_with_min_lr\nlr_scheduler_kwargs: {min_lr: 0}")
    assert "pure shift: B runs one update early" in lrsched("compare a.yaml b.yaml --plot a.svg").out
    assert "cumulative area" in Path("a.svg").read_text()


def test_a_longer_run_is_not_the_same(compare):
    assert not compare("peak: 1\nT: 5\ndecay: constant", "peak: 1\nT: 6\ndecay: constant")["same_by_update"]
