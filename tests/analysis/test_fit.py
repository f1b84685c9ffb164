"""`fit` recovers what a log determines, and nothing more."""

import random

import numpy as np
import pytest
from helpers import CASES, random_spec, seeds, write

from lrsched_cli import load

KEYS = ("decay", "peak", "floor", "warmup_updates", "total_updates")


def logged(schedule, updates, printer=repr):
    rows = zip(updates, schedule.lr(updates).tolist(), strict=True)
    return write("log.csv", "step,lr\n" + "".join(f"{t},{printer(rate)}\n" for t, rate in rows))


@pytest.mark.parametrize("seed", seeds(30))
def test_a_whole_run_is_recovered_and_written(lrsched, seed):
    rng = random.Random(seed)
    spec = random_spec(rng) | rng.choice(
        [{}, {}, {"update_zero": "increment"}, {"warmup": 0}, {"warmup_shape": "cosine"}]
    )
    schedule = load(spec)
    updates = range(0, schedule.total, rng.choice([1, 2]))
    found = lrsched(f"fit --json -o fitted.yaml -T {schedule.total}", logged(schedule, updates)).json
    assert (found["decay"], found["peak"]) == (spec["decay"], spec["peak"]), spec
    assert found["residual"] < 1e-7
    assert load("fitted.yaml").lr(updates) == pytest.approx(schedule.lr(updates), rel=1e-6, abs=1e-7 * spec["peak"])


@pytest.mark.parametrize("seed", seeds(30))
def test_a_partial_or_coarse_log_gives_no_wrong_value(lrsched, seed):
    rng = random.Random(seed)
    schedule = load(random_spec(rng, ("cosine", "cosine", "linear", "one_minus_sqrt", "polynomial")))
    start, stop = rng.choice([(0, 1), (0, 0.9), (0, 0.75), (0.7, 1), (0.2, 0.95), (0, 0.03)])
    updates = range(
        int(start * schedule.total), int(stop * schedule.total), max(1, schedule.total // rng.choice([150, 900]))
    )
    printer = rng.choice([repr, "{:.5e}".format, "{:.3e}".format, lambda rate: repr(float(np.float32(rate)))])
    found = lrsched("fit --json", logged(schedule, updates, printer)).json
    assert found["fits"], (schedule.segments, updates, printer(1 / 3))
    truth = schedule.decay, schedule.peak, schedule.floor, schedule.warmup, schedule.total
    for key, value in zip(KEYS, truth, strict=True):
        slack = {"floor": 3e-3 * schedule.peak, "warmup_updates": 1}.get(key, 0)
        assert found[key] in (None, value) or found[key] == pytest.approx(value, rel=0.02, abs=slack), (truth, found)


@pytest.mark.parametrize(
    ("spec", "updates", "expected"),
    [
        ({}, range(0, 500, 10), ("cosine", 1e-3, 1e-4, 50, 1000)),
        ({}, range(40), (None, None, None, None, None)),
        ({"decay": "linear"}, range(500), ("linear", 1e-3, None, 50, None)),
        ({"decay": "linear", "floor": 0}, range(1000), ("linear", 1e-3, 0, 50, 1000)),
        ({"decay": "linear", "floor": 0}, range(800, 1001, 5), ("linear", None, 0, None, 1000)),
        ({"decay": "constant"}, range(1000), ("constant", 1e-3, 1e-3, 50, None)),
        ({"decay": "step", "gamma": 0.5, "milestones": [300, 400]}, range(1000), ("step", 1e-3, None, 50, None)),
        ({"decay_start": 800}, range(100, 1000), ("cosine", 1e-3, 1e-4, None, 1000)),
        ({"cycles": 3}, range(1000), ("cosine", 1e-3, 1e-4, 50, 1000)),
        ({"cycles": 3}, range(0, 1001, 10), ("cosine", 1e-3, 1e-4, 50, 1000)),
        ({"cycles": 5, "decay": "linear"}, range(0, 1000, 7), ("linear", 1e-3, 1e-4, 50, 1000)),
        ({"warmup_shape": "log"}, range(1000), ("cosine", 1e-3, 1e-4, 50, 1000)),
    ],
)
def test_what_is_determined(lrsched, spec, updates, expected):
    found = lrsched(
        "fit --json", logged(load({"peak": 1e-3, "floor": 1e-4, "warmup": 50, "total": 1000} | spec), updates)
    ).json
    assert tuple(found[key] for key in KEYS) == expected


@pytest.mark.parametrize(
    "name", ["hf446_state_ok/trainer_state.json", "hf5_console_ok/train.log", "csv_ok_3_digits_from_1/train_log.csv"]
)
def test_real_logs_under_each_convention(lrsched, name):
    found = lrsched("fit --json", CASES / "logs" / name).json
    assert tuple(found[key] for key in KEYS) == ("cosine", 3e-4, 3e-5, 20, 200)


def test_one_cycle_keeps_its_fractional_boundary(lrsched):
    schedule = load(call="OneCycleLR(opt, 0.1, total_steps=505)")
    assert lrsched("fit --json -o a.yaml", logged(schedule, range(505))).json["warmup_updates"] == 150.5
    assert load("a.yaml").lr(range(505)) == pytest.approx(schedule.lr(range(505)))


def test_a_curve_that_nothing_fits(lrsched):
    log = CASES / "logs/csv_restarted/train_log.csv"
    assert "Nothing fits" in lrsched("fit", log).out
    assert lrsched("fit --json", log).json["decay"] is None
    assert lrsched("fit -o a.yaml", log).refused("no schedule fits")


def test_a_spec_is_not_written_from_a_guess(lrsched):
    assert lrsched("fit -o a.yaml", logged(load(peak=1, total=99, decay="linear"), range(50))).refused("--total")
