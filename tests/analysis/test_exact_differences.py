"""The first and the largest difference, against a look at every update."""

import random
import time

import numpy as np
import pytest
from helpers import random_spec, seeds

from lrsched_cli import load
from lrsched_cli.analysis.compare import by_example, by_update
from lrsched_cli.core import search
from lrsched_cli.core.difference import apart, first_difference


def near_pair(rng):
    """A spec with stairs, restarts or neither, and a copy with one small change."""
    spec = random_spec(rng) | {"total": rng.randint(30_000, 200_000), "batch_size": 2, "dataset_size": 700}
    if "every" in spec:
        spec |= {"every": rng.randint(3, 400), "gamma": rng.choice([0.99, 0.999])}
    elif spec["decay"] != "inverse_sqrt":
        spec["cycles"] = rng.choice([1, 7, 300, 3000])
    if rng.random() < 0.2:
        spec["indexed_by"] = "epochs"
    changes = [
        {"warmup": spec["warmup"] + 1},
        {"total": spec["total"] + 1},
        {"peak": spec["peak"] * (1 + 1e-6)},
        {"total_changes": [{"at": rng.randint(1, 29_000), "total": spec["total"] + 3}]},
        *({key: spec[key] + 1} for key in ("every", "cycles") if key in spec),
    ]
    return spec, spec | rng.choice(changes)


def assert_true_gaps(view, ours, theirs, peak, examples=1):
    differing = np.flatnonzero(apart(ours, theirs, peak))
    if not differing.size:
        assert view.first is None
        return
    assert view.first.at == differing[0] * examples
    gaps = np.abs(ours - theirs)
    assert gaps[view.largest.at // examples] == pytest.approx(gaps.max(), rel=1e-12, abs=peak * 1e-15)


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("seed", seeds(30))
def test_against_every_update(monkeypatch, seed, is_long):
    if is_long:  # search these runs as those of many millions are searched
        monkeypatch.setattr(search, "EVERY_UPDATE", 64)
        monkeypatch.setattr(search, "_POINTS", 512)
    first, second = near_pair(random.Random(seed))
    a, b = load(first), load(second)
    updates = np.arange(min(a.total, b.total))
    assert_true_gaps(by_update(a, b), a.lr(updates), b.lr(updates), a.peak)
    tripled = load(second, batch_size=6)
    updates = np.arange(min(tripled.total, (a.total + 2) // 3))
    assert_true_gaps(by_example(tripled, a), tripled.lr(updates), a.lr(3 * updates), a.peak, examples=6)


def test_stairs_in_a_billion_updates():
    stairs = {"peak": 1, "total": "1B", "warmup": 13_268, "decay": "step", "gamma": 0.99}
    a, b, started = load(stairs, every=100), load(stairs, every=101), time.process_time()
    assert first_difference(a, b) == 13_368
    assert first_difference(a, load(stairs, every=100)) is None
    assert time.process_time() - started < 10  # visiting each update would take minutes
