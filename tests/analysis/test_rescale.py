"""`rescale` keeps the rate at each example, and the rates already applied."""

import json
import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import CASES, SAMPLES, SPEC, random_spec, seeds, write

from lrsched_cli import Scheduler, load


def divisible_spec(rng):
    """A random spec whose lengths are all multiples of 12, with any kind of clock and change."""
    spec = random_spec(rng) | {"batch_size": 4, "accumulation": 2, "workers": 12}
    spec |= {key: 12 * max(1, spec[key] // 12) for key in ("total", "warmup", "every", "decay_start") if key in spec}
    spec |= rng.choice([{}, {}, {"warmup": 0}, {"update_zero": 1e-6}])
    middle = spec["total"] // 24 * 12
    if rng.random() < 0.3:
        spec["total_changes"] = [{"at": middle + 24, "total": 2 * spec["total"]}]
    if rng.random() < 0.4:
        spec |= {
            "batch_changes": [{"at": middle, "accumulation": 4}],
            "indexed_by": rng.choice(["updates", "examples"]),
        }
        if "every" in spec:
            spec["every"] = f"{spec['every'] * 96} examples"
    return write("a.json", json.dumps(spec))


def rates(path):
    schedule = load(path)
    return schedule.lr(np.arange(schedule.total + 1))


@pytest.mark.parametrize("seed", seeds(25))
def test_by_one_there_and_back_and_same_by_example(lrsched, seed):
    rng = random.Random(seed)
    original = divisible_spec(rng)
    at, workers = rng.choice([0, 0, 12, 96, 240]), rng.choice([3, 6, 18, 24, 48])
    assert lrsched(f"rescale --to workers=12 --at {at} -o same.yaml", original).code == 0
    assert rates("same.yaml").tolist() == rates(original).tolist()
    assert lrsched(f"rescale --json --to workers={workers} --at {at} -o there.yaml", original).json["rounded"] == []
    assert lrsched("compare --json there.yaml", original).json["same_by_example"]
    assert lrsched(f"rescale there.yaml --to workers=12 --at {at} -o back.yaml").code == 0
    assert rates("back.yaml") == pytest.approx(rates(original), rel=1e-11)


@pytest.mark.parametrize("seed", seeds(25))
def test_earlier_updates_keep_their_rates_and_examples_whatever_the_rounding(lrsched, seed):
    rng = random.Random(seed)
    path = divisible_spec(rng)
    for round_ in range(3):
        before = load(path)
        at = rng.randrange(1, before.total)
        target = rng.choice(
            ["workers=7", "batch_size=9 --scale-lr sqrt", "accumulation=5", f"total={at + rng.randint(5, 999)}"]
        )
        result = lrsched(f"rescale --at {at} --to {target} -o {round_}.yaml", path)
        assert result.code == 0, result.err
        after, earlier, path = load(f"{round_}.yaml"), np.arange(at), f"{round_}.yaml"
        assert after.lr(earlier) == pytest.approx(before.lr(earlier), rel=1e-13)
        assert after.batches.consumed(at) == before.batches.consumed(at)
        assert "scale" in target or after.lr(at) == pytest.approx(before.lr(at), rel=1e-13)


def test_rounding_and_the_accumulation_that_would_do(lrsched):
    write("config.yaml", SPEC)
    report = lrsched("rescale --json --to workers=6").json
    assert [(entry["key"], entry["updates"]) for entry in report["rounded"]] == [("total", 67), ("warmup", 7)]
    assert (report["spec"]["total"], report["same_batch_accumulation"]) == (67, None)
    assert lrsched("rescale --json --to workers=8").json["same_batch_accumulation"] == 1


def test_an_extension_has_no_jump_and_a_scheduler_adopts_it(lrsched):
    write("config.yaml", "peak: 1\ntotal: 100\ndecay: linear")
    assert "jump from 0.2 to 0.6" in lrsched("rescale --at 80 --to total=200 -o b.yaml").out
    old, new = (Scheduler(SimpleNamespace(param_groups=[{"lr": 1}]), load(name)) for name in ("config.yaml", "b.yaml"))
    for _ in range(80):
        old.step()
    new.load_state_dict(old.state_dict(), allow_change=True)
    assert (new.get_last_lr(), new.schedule.lr([140, 200]).tolist()) == ([0.2], [0.1, 0])


def test_scaling_the_rate(lrsched):
    write("config.yaml", SPEC)
    assert lrsched("rescale --json --to workers=8").json["spec"]["peak"] == 1e-3
    assert lrsched("rescale --json --to workers=8 --scale-lr sqrt").json["spec"]["peak"] == 2e-3
    assert "rule of thumb" in lrsched("rescale --to workers=8 --scale-lr linear --at 20 -o b.yaml").out
    assert load("b.yaml").lr([10, 20]).tolist() == [5e-4, 4e-3]


def test_a_framework_is_answered_in_its_own_keys(lrsched):
    write("a.yaml", "learning_rate: 1\nmax_steps: 100\nwarmup_ratio: 0.1\nlr_scheduler_type: cosine")
    keys = lrsched("rescale a.yaml --json --workers 2 --to workers=4").json["framework_keys"]
    assert keys.items() >= {"max_steps": 50, "warmup_steps": 5, "warmup_ratio": None}.items()
    write("c.py", "max_iters = 600000")
    keys = lrsched("rescale c.py --json --workers 8 --to workers=16").json["framework_keys"]
    assert keys.items() >= {"gradient_accumulation_steps": 80, "max_iters": 300_000, "warmup_iters": 1000}.items()
    assert "cannot express" in lrsched("rescale a.yaml --workers 2 --at 50 --to total=300").out
    assert "set --global-batch-size to 1024" in lrsched("rescale --to workers=16", SAMPLES / "megatron.sh").out
    keys = lrsched("rescale --json --at 50k --to workers=16", SAMPLES / "megatron.sh").json["framework_keys"]
    assert keys.items() >= {"lr_decay_samples": 51_200_000, "train_samples": 75_000 * 1024, "train_iters": None}.items()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--to", "workers=4", "--at", 201], ["--at"]),
        (["--to", "total=50", "--at", 50], ["above 50"]),
        (["--to", "workers=0"], ["workers"]),
        (["--to", "peak=2"], ["peak"]),
        ([], ["--to"]),
        (["--to", "workers=4", "--peak", 1, "-T", 9], ["--batch-size"]),
        (["--to", "workers=4", CASES / "frameworks/deepspeed-decay-linear-warmup/ds_config.json"], ["cannot express"]),
        (
            ["--to", "workers=4", "-T", 50, "--workers", 1, CASES / "frameworks/deepspeed-warmup-log/ds_config.json"],
            ["log warmup"],
        ),
    ],
)
def test_an_impossible_plan_writes_nothing(lrsched, arguments, words):
    write("config.yaml", SPEC)
    assert lrsched("rescale -o b.yaml", *arguments).refused(*words)
    assert not Path("b.yaml").exists()
