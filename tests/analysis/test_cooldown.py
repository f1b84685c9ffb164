"""`rescale` on phases, and the cooldowns that it branches."""

import json
import random

import numpy as np
import pytest
from helpers import SAMPLES, random_phases, random_spec, seeds, write

from lrsched_cli import LrschedError, load, rescale

STABLE = {"peak": 1.0, "floor": 0.2, "warmup": 2, "total": 100, "decay": "linear", "decay_start": 80, "batch_size": 4}
CLOCKS = [
    {},
    {"total_changes": [{"at": 100, "total": 30_000}]},
    {"indexed_by": "examples", "batch_changes": [{"at": 150, "workers": 3, "rate_scale": 2}]},
    {"indexed_by": "epochs", "dataset_size": 40},
]


def test_off_a_plateau_it_is_an_ordinary_spec():
    result = rescale(STABLE, at=10, cooldown=4)
    assert result.schedule.lr(range(9, 15)).tolist() == pytest.approx([1, 1, 0.8, 0.6, 0.4, 0.2])
    assert (result.spec["decay_start"], result.spec["total"]) == (10, 14)
    assert result.cooldown == {"updates": 4, "shape": "linear", "from": 1, "to": 0.2}


def test_off_a_curve_without_end_it_is_linear():
    branch = rescale({"peak": 1.0, "warmup": 4, "total": 16, "decay": "inverse_sqrt"}, at="100%", cooldown=2).schedule
    assert (branch.total, branch.lr([16, 17, 18]).tolist()) == (18, [0.5, 0.25, 0])


def test_decay_shapes_only_the_cooldown(lrsched):
    write("plan.json", json.dumps(STABLE))
    assert lrsched("rescale plan.json --at 90 --cooldown 4 --decay one_minus_sqrt -o out.yaml").code == 0
    assert load("out.yaml").lr([85, 90, 91, 94]).tolist() == pytest.approx([0.8, 0.6, 0.4, 0.2])


def test_units_and_a_new_batch():
    result = rescale(STABLE | {"sequence_length": 10}, at="390 tokens", cooldown="400 tokens", workers=2)
    assert (result.at, result.schedule.total, result.schedule.lr(15)) == (10, 15, 0.2)


def test_off_phases_it_is_one_more():
    spec = rescale(SAMPLES / "phases.yaml", at=50_000, cooldown="2%").spec
    assert spec["phases"][3:] == [{"until": 50_000}, {"until": 52_000, "to": 0, "shape": "one_minus_sqrt"}]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"cooldown": 5}, "branches off a run"),
        ({"at": 101, "cooldown": 5}, "the run ends at update 100"),
        ({"at": 100, "cooldown": 5}, "must start above the floor"),
        ({"at": 5, "cooldown": 0}, "write 1 or more"),
        ({"at": 5, "cooldown": 5, "total": 50}, "both say where the run ends"),
        ({"at": 5, "cooldown": 5, "decay": "step"}, "choose from linear"),
        ({"at": 5, "total": 50, "decay": "cosine"}, "shape of a cooldown"),
        ({"at": "5 tokens", "cooldown": 5}, "sequence_length"),
    ],
)
def test_refusals(keywords, words):
    with pytest.raises(LrschedError, match=words):
        rescale(STABLE, **keywords)


def test_a_stretch_says_where_the_decay_now_starts(lrsched):
    write("plan.json", json.dumps(STABLE))
    assert "decay moves from update 80 to 110." in lrsched("rescale plan.json --at 50 --to total=150").out
    assert rescale(STABLE, at=90, total=150).moved_decays == []


@pytest.mark.parametrize("seed", seeds(60))
def test_a_branch_keeps_the_past_and_falls_to_its_end(seed):
    rng = random.Random(seed)
    spec = (random_phases if seed % 2 else random_spec)(rng) | {"batch_size": 8} | rng.choice(CLOCKS)
    trunk = load(spec)
    for _ in range(2):  # the second branches off the first
        at, length = rng.randint(1, trunk.total), rng.randint(10, 500)
        if trunk.unscaled_rate(at) <= max(trunk.floor, 0) + 1e-12:
            at = max(trunk.warmup, 10)
        branch = rescale(trunk, at=at, cooldown=length).schedule
        past = np.arange(at)
        assert branch.total == at + length
        assert np.array_equal(branch.lr(past), trunk.lr(past))
        rates = [branch.unscaled_rate(update) for update in range(at, at + length + 1)]
        assert rates[0] == pytest.approx(trunk.unscaled_rate(at), rel=1e-11)
        assert rates[-1] == pytest.approx(branch.floor, rel=1e-11, abs=1e-15)
        assert (np.diff(rates) <= 0).all()
        trunk = branch


@pytest.mark.parametrize("seed", seeds(20))
def test_a_new_batch_keeps_the_rate_at_each_example(seed):
    rng = random.Random(seed)
    before = load(random_phases(rng) | {"batch_size": 8, "workers": 3})
    if seed % 2:
        before = rescale(before, at=max(before.warmup, 1), cooldown=700, decay="cosine").schedule
    at = rng.choice([0, rng.randint(1, 600)])
    after = rescale(before, at=at, workers=1, scale_lr=None).schedule
    old = np.arange(before.total)
    assert after.total == at + 3 * (before.total - at)
    assert after.lr(np.where(old < at, old, at + 3 * (old - at))) == pytest.approx(before.lr(old), rel=1e-11)


def test_a_new_total_and_a_scaled_rate_reach_every_phase():
    after = rescale(SAMPLES / "phases.yaml", workers=16, scale_lr="linear", total=25_000).schedule
    assert [first for first, _ in after.phases] == [0, 75, 10_000, 10_250, 20_000, 25_000]
    assert after.lr([0, 75, 15_000]).tolist() == pytest.approx([2e-5, 2e-3, 1.05e-3])
