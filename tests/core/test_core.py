"""Rates, against values worked out by hand."""

import math
import random

import numpy as np
import pytest
from helpers import random_spec, seeds

from lrsched_cli import LrschedError, load
from lrsched_cli.core.sums import totals

BASE = {"peak": 1.0, "floor": 0.2, "warmup": 10, "total": 110}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {0: 0, 1: 0.1, 9: 0.9, 10: 1, 35: 0.2 + 0.4 * (1 + 0.5**0.5), 60: 0.6, 110: 0.2, 500: 0.2}),
        ({"decay": "linear"}, {10: 1, 11: 0.992, 60: 0.6, 109: 0.208, 110: 0.2, 111: 0.2}),
        ({"decay": "polynomial", "power": 2}, {60: 0.4, 110: 0.2}),
        ({"decay": "one_minus_sqrt"}, {11: 0.92, 35: 0.6, 110: 0.2}),
        ({"decay": "constant"}, {5: 0.5, 110: 1}),
        ({"decay": "step", "gamma": 0.5, "every": 30}, {39: 1, 40: 0.5, 70: 0.25, 100: 0.2}),
        ({"decay": "step", "gamma": 0.5, "milestones": [5, 50]}, {5: 0.5, 10: 0.5, 49: 0.5, 50: 0.25}),
        ({"decay": "exponential", "gamma": 0.25, "every": 40}, {30: 0.5, 50: 0.25, 90: 0.2}),
        ({"decay": "exponential", "gamma": 0.25, "every": 40, "decay_end": 30}, {30: 0.5, 100: 0.5}),
        ({"decay": "inverse_sqrt"}, {10: 1, 40: 0.5, 90: 1 / 3, 1000: (1 / 11) ** 0.5}),
        ({"decay": "inverse_sqrt", "warmup": 0}, {0: 1, 1: 1, 4: 0.5, 100: 0.2}),
        ({"update_zero": "increment"}, {0: 0.1, 8: 0.9, 9: 1, 10: 1, 60: 0.6}),
        ({"update_zero": 0.5}, {0: 0.5, 5: 0.75, 10: 1, 60: 0.6}),
        ({"warmup_shape": "cosine"}, {0: 0, 5: 0.5, 10: 1}),
        ({"warmup_shape": "log", "warmup": 100}, {0: 0, 1: 0, 10: 0.5, 100: 1}),
        ({"decay": "linear", "decay_start": 50, "decay_end": 90}, {49: 1, 50: 1, 70: 0.6, 90: 0.2, 100: 0.2}),
        ({"decay": "linear", "cycles": 4}, {34: 0.232, 35: 1, 60: 1, 109: 0.232, 110: 0.2}),
        ({"warmup": 0}, {0: 1, 55: 0.6}),
        ({"warmup": 110}, {55: 0.5, 110: 1, 111: 1}),
        ({"warmup": 0, "total": 1}, {0: 1, 1: 0.2}),
        ({"warmup": 1, "total": 1}, {0: 0, 1: 1}),
        ({"warmup": 1, "update_zero": "increment"}, {0: 1, 1: 1}),
        ({"decay": "linear", "total_changes": [{"at": 60, "total": 160}]}, {60: 0.6, 110: 0.4, 160: 0.2}),
        (
            {"decay": "linear", "total_changes": [{"at": 60, "total": 160}, {"at": 110, "total": 120}]},
            {110: 0.4, 115: 0.3, 120: 0.2, 150: 0.2},
        ),
    ],
)
def test_hand_values(keys, expected):
    schedule = load(BASE | keys)
    assert {t: schedule.lr(t) for t in expected} == pytest.approx(expected, rel=1e-14)


def test_the_clocks_differ_only_when_the_batch_changes():
    # 60 updates of 1 example and 20 of 2 make 100 examples; update 70 starts at example 80.
    spec = {"peak": 1, "total": 80, "decay": "linear", "batch_size": 1, "batch_changes": [{"at": 60, "workers": 2}]}
    assert load(spec).lr(70) == 0.125
    assert load(spec, indexed_by="examples").lr(70) == pytest.approx(0.2, rel=1e-15)
    assert load(spec).batches.consumed(70) == 80


def test_every_counts_real_updates_on_the_examples_clock():
    spec = {"peak": 1, "total": 40, "decay": "step", "gamma": 0.5, "batch_size": 1, "indexed_by": "examples"}
    spec["batch_changes"] = [{"at": 10, "workers": 2}]
    assert load(spec, every=10).lr([15, 20]).tolist() == [0.5, 0.25]
    assert load(spec, every="10 examples").lr([15, 20]).tolist() == [0.25, 0.125]


@pytest.mark.parametrize("seed", seeds(3))
def test_endpoints_are_exact_to_the_bit(seed):
    rng = random.Random(seed)
    for _ in range(100):
        peak, total = 10 ** rng.uniform(-6, 0), rng.randint(2, 10**9)
        floor, warmup = peak * rng.random(), rng.randrange(total)
        decay = rng.choice(["cosine", "linear", "polynomial", "one_minus_sqrt"])
        schedule = load(peak=peak, floor=floor, warmup=warmup, total=total, decay=decay)
        assert schedule.lr([warmup, total]).tolist() == [peak, floor]


def test_the_cosine_keeps_its_digits_near_the_end():
    # sin(x)^2 is x^2 to 17 digits at x = pi / 2e9.
    assert load(peak=1, total=10**9).lr(10**9 - 1) == pytest.approx((math.pi / 2e9) ** 2, rel=1e-14, abs=0)


@pytest.mark.parametrize("seed", seeds(10))
def test_ints_and_arrays_in_any_order_give_the_same_bits(seed):
    schedule = load(random_spec(random.Random(seed)))
    updates = np.random.default_rng(seed).permutation(600)
    one_by_one = [schedule.lr(t) for t in range(600)]
    assert type(one_by_one[0]) is float
    assert schedule.lr(updates.reshape(20, 30)).ravel().tolist() == [one_by_one[t] for t in updates]


@pytest.mark.parametrize("update", [-1, [3, -2], float("nan"), "5", True])
def test_what_is_not_an_update_is_refused(update):
    with pytest.raises(LrschedError):
        load(BASE).lr(update)


def test_numpy_numbers_are_numbers():
    assert load(peak=np.float32(0.5), total=np.int64(10), decay="linear").lr(np.int64(5)) == 0.25


def test_area_and_retained_weight():
    schedule = load(peak=1, warmup=2, total=4, decay="linear", weight_decay=0.5)  # rates 0, 0.5, 1, 0.5
    assert totals(schedule) == pytest.approx((2, 0.75 * 0.5 * 0.75), rel=1e-15)
    assert totals(load(peak=3, total=3, decay="constant", weight_decay=1)).weight_retained == pytest.approx(-8)


def test_the_area_of_a_very_long_cosine():
    # Opposite terms of a cosine sum to the peak, which leaves (T + 1) / 2.
    assert totals(load(peak=1, total=10**9)).area == pytest.approx((10**9 + 1) / 2, rel=1e-13)


@pytest.mark.parametrize("keys", [{"decay": "one_minus_sqrt"}, {"decay": "inverse_sqrt", "floor": 0.01}, {"cycles": 7}])
def test_long_sums_equal_the_sum_of_every_term(keys):
    schedule = load(peak=1, warmup=100, total=5_000_003, weight_decay=1e-6, **keys)
    rates = schedule.lr(np.arange(schedule.total))
    assert totals(schedule) == pytest.approx((rates.sum(), np.exp(np.log1p(-1e-6 * rates).sum())), rel=1e-10)
