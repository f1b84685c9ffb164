"""Rates of hand-written functions come back exactly, and under the names that their authors would use."""

import math
import pickle
import random

import numpy as np
import pytest

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.from_rates import schedule_from_rates
from lrsched_cli.core.plan import Plan
from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.spec.from_schedule import plan_of


def read(rates, **batches):
    rates = np.array(rates, dtype=float)
    schedule = schedule_from_rates(rates, Batches(**batches))
    # The absolute part allows for 1 + cos(x), which cancels near the floor.
    np.testing.assert_allclose(schedule.lr(np.arange(len(rates))), rates, rtol=1.1e-12, atol=1.1e-15 * rates.max())
    return schedule


def wave(share):
    return 0.5 * (1 + math.cos(math.pi * share))


def nano(t):
    if t < 100:
        return 6e-4 * (t + 1) / 101
    return 6e-5 if t > 900 else 6e-5 + wave((t - 100) / 800) * (6e-4 - 6e-5)


def trapezoid(t):
    if t < 50:
        return 3e-3 * (t + 1) / 50
    return 3e-3 if t < 800 else 3e-3 * (1000 - t) / 200


# A function, then its decay, peak, floor, warmup, and whether a spec gives the same rates.
FUNCTIONS = {
    "constant": (lambda t: 3e-4, "constant", 3e-4, 3e-4, 0, True),
    "nano": (nano, "cosine", 6e-4, 6e-5, 100, True),
    "trapezoid": (trapezoid, "linear", 3e-3, 0, 50, True),
    "warmup only": (lambda t: 1e-3 * min(1, t / 200), "constant", 1e-3, 1e-3, 200, True),
    "warmup from one": (lambda t: 1e-3 * min(1, (t + 1) / 200), "constant", 1e-3, 1e-3, 200, True),
    "from a rate": (lambda t: min(1e-3, 1e-6 + t * (1e-3 - 1e-6) / 40), "constant", 1e-3, 1e-3, 40, True),
    "triangle": (lambda t: 1.5e-3 * min(t / 500, (1000 - t) / 500), "linear", 1.5e-3, 0, 500, True),
    "cosine warmup": (lambda t: 0.1 * (1 - wave(t / 500)), "cosine", 0.1, 0, 500, True),
    "squared warmup": (lambda t: 0.1 * min(1, t / 100) ** 2, "constant", 0.1, 0.1, 100, False),
    "unfinished": (lambda t: 0.1 * wave(t / 3000), "cosine", 0.1, 0, 0, False),
    "unfinished line": (lambda t: 0.1 * (1 - t / 7000), "linear", 0.1, 0, 0, False),
    "line to a half": (lambda t: 0.1 - 0.05 * t / 1000, "linear", 0.1, 0.05, 0, True),
    "clipped": (lambda t: max(0.01, 0.1 * wave(t / 1000)), "cosine", 0.1, 0.01, 0, False),
    "past its end": (lambda t: 0.1 * wave(t / 600), "cosine", 0.1, 0, 0, False),
    "laid over": (lambda t: 0.1 * (t / 50 if t < 50 else wave(t / 1000)), "cosine", 0.1, 0, 50, False),
    "poly": (lambda t: 0.01 * (1 - t / 1000) ** 0.9, "polynomial", 0.01, 0, 0, True),
    "poly, cut short": (lambda t: 0.01 * (1 - t / 4000) ** 0.9, "polynomial", 0.01, 0, 0, False),
    "1-sqrt": (lambda t: 0.02 * (1 - math.sqrt(max(0, t - 800) / 200)), "one_minus_sqrt", 0.02, 0, 0, True),
    "exponential": (lambda t: max(1e-3, 0.1 * 0.99**t), "exponential", 0.1, 1e-3, 0, True),
    "slow exponential": (lambda t: 0.1 * 0.1 ** (t / 250_000), "exponential", 0.1, 0, 0, True),
    "inverse sqrt": (lambda t: 0.1 * (t / 100 if t < 100 else (100 / t) ** 0.5), "inverse_sqrt", 0.1, 0, 100, True),
    "noam": (lambda t: min((t + 1) ** -0.5, (t + 1) * 100**-1.5), "inverse_sqrt", 0.1, 0, 99, False),
    "stairs": (lambda t: 0.1 * 0.5 ** (t // 70), "step", 0.1, 0, 0, True),
    "milestones": (lambda t: 0.1 * 0.1 ** ((t >= 500) + (t >= 750)), "step", 0.1, 0, 0, True),
    "stairs from 0": (lambda t: 0.1 * (t / 20 if t < 20 else 0.5 ** (t // 200)), "step", 0.1, 0, 20, True),
    "restarts": (lambda t: 0.1 * wave(t % 250 / 250), "cosine", 0.1, 0, 0, True),
    "set after the update": (lambda t: nano(t - 1) if t else 6e-4, "cosine", 6e-4, 6e-5, 101, False),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_hand_written_functions_get_their_names(name):
    function, decay, peak, floor, warmup, has_spec = FUNCTIONS[name]
    schedule = read([function(t) for t in range(1000)])
    assert (schedule.decay, schedule.peak, schedule.floor, schedule.warmup) == (decay, peak, floor, warmup)
    assert not any(segment.table for segment in schedule.segments)
    assert (plan_of(schedule) is not None) == has_spec


def test_three_epochs_are_enough_for_a_cosine():
    assert read([0.1, 0.075, 0.025]).decay == "cosine"


def test_phases_start_where_the_function_says():
    assert read([trapezoid(t) for t in range(1000)]).phases == [
        (0, "warmup"),
        (50, "stable"),
        (800, "decay"),
        (1000, "end"),
    ]
    assert read([nano(t) for t in range(1000)]).phases == [(0, "warmup"), (100, "decay"), (900, "floor"), (1000, "end")]


def test_a_rate_that_moves_between_epochs_is_on_their_clock():
    by_epoch = [0.1 * (e + 1) / 5 if e < 5 else 0.1 * wave((e - 5) / 85) for e in range(90)]
    schedule = read(np.repeat(by_epoch, 391), stated_epoch=391)
    assert (schedule.indexed_by, schedule.decay, schedule.warmup) == ("epochs", "cosine", 5 * 391)
    assert plan_of(schedule).indexed_by == "epochs"
    assert read([nano(t) for t in range(1000)], stated_epoch=100).indexed_by == "updates"


@pytest.mark.parametrize("total", [300, 200_000])
def test_only_the_piece_without_a_formula_is_a_table(total):
    t = np.arange(total)
    schedule = read(np.where(t < 20, t / 20, 1 / (1 + (t - 20) / total)) * 0.1)
    assert [segment.shape for segment in schedule.segments] == ["linear", "table"]
    assert (schedule.decay, schedule.phases) == ("custom", [(0, "warmup"), (20, "decay"), (total, "end")])
    assert schedule.lr(total + 5) == schedule.lr(total - 1)
    copy = pickle.loads(pickle.dumps(schedule))
    assert copy == schedule
    assert hash(copy) == hash(schedule)


@pytest.mark.parametrize("seed", range(60))
def test_the_values_of_a_spec_come_back(seed):
    pick = random.Random(seed).choice
    total = pick([60, 1000, 4321, 100_000])
    peak = pick([1.0, 3e-4, 2.5e-5, 1e-3 * math.sqrt(2)])
    decay = pick(["cosine", "linear", "polynomial", "one_minus_sqrt"])
    plan = Plan(
        peak=peak,
        total=total,
        floor=pick([0, peak / 10, 1e-6]),
        warmup=pick([0, 10, total // 100 * 10]),
        update_zero=pick(["zero", "increment", peak / 70]),
        warmup_shape=pick(["linear", "cosine"]),
        decay=decay,
        power=pick([0.5, 0.9, 2]) if decay == "polynomial" else 1,
        decay_start=pick([None, total // 2]),
        decay_end=pick([None, total - 10]),
    )
    found = plan_of(read(plan.schedule().lr(range(total))))
    assert (found.decay, found.warmup, found.decay_span) == (decay, plan.warmup, plan.decay_span)
    assert (found.peak, found.floor, found.power) == pytest.approx((peak, plan.floor, plan.power), rel=1e-9, abs=0)


@pytest.mark.parametrize("seed", range(40))
def test_any_rates_come_back(seed):
    generator = np.random.default_rng(seed)
    size = generator.choice([1, 2, 3, 5, 9, 40, 3000])
    noise = generator.random(size) + 0.01
    for rates in (noise, np.sort(noise), np.sort(noise)[::-1], np.ceil(noise * 3), np.repeat(noise, 3)):
        schedule = read(rates)
        assert schedule.peak >= rates.max() * (1 - 1e-12)
        assert size < 3000 or rates is not noise or schedule.decay == "custom"


@pytest.mark.parametrize(
    ("rates", "words"), [([], "no update"), ([1, math.nan], "update 1 is nan"), ([0, 0], "above 0")]
)
def test_rates_that_are_no_schedule_are_refused(rates, words):
    with pytest.raises(LrschedError, match=words):
        schedule_from_rates(np.array(rates, dtype=float), Batches())
