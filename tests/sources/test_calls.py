"""Pasted constructors of transformers, diffusers, timm, Keras and PyTorch."""

import math

import pytest

from lrsched_cli import load
from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.render.formulas import closed_form
from lrsched_cli.sources.resolve import load_source

TEN_UPDATES_AN_EPOCH = {"dataset_size": 80, "batch_size": 8, "workers": 1}


@pytest.mark.parametrize(
    ("call", "framework", "rate_at_30"),
    [
        ("get_scheduler('linear', opt, 10, 110)", "transformers", 0.8),
        ("get_scheduler(SchedulerType.LINEAR, opt, 10, 110)", "transformers", 0.8),
        ("get_scheduler('cosine', opt, 0, 60, {'num_cycles': 1})", "transformers", 0),
        ("get_scheduler('linear', opt, None, 10, 110)", "diffusers", 0.8),
        ("get_scheduler('cosine', opt, num_warmup_steps=0, num_training_steps=60, num_cycles=1)", "diffusers", 0.5),
        ("diffusers.optimization.get_scheduler('constant_with_warmup', opt, '', 60)", "diffusers", 0.5),
        ("get_scheduler('piecewise_constant', opt, '1:30,0.25')", "diffusers", 0.25),
        ("get_linear_schedule_with_warmup(opt, 0, 60, f_min=0.5)", "diffusers", 0.75),
    ],
)
def test_a_shared_name_goes_to_the_library_that_it_fits(call, framework, rate_at_30):
    source = load_source(call=call, peak=1, total=60)
    assert (source.framework, source.schedule.lr(30)) == (framework, pytest.approx(rate_at_30))


def test_the_call_gives_the_rate_and_the_length():
    schedule = load(call="opt = AdamW(p, lr=2.0)\nget_scheduler('linear', opt, 0.1 * 25, 25)")
    assert (schedule.total, schedule.warmup, schedule.lr([2, 16])) == (25, 3, pytest.approx([1.6, 0.8]))


def test_flags_supply_lengths_that_the_script_works_out():
    call = "get_linear_schedule_with_warmup(opt, args.warmup, len(loader))"
    with pytest.raises(MissingFacts) as error:
        load(call=call, peak=1)
    assert set(error.value.keys) == {"warmup", "total"}
    assert load(call=call, peak=1, warmup="10%", total=100).lr([5, 55]) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    "call",
    [
        "get_scheduler('constant', opt, 500, 1000)",
        "get_scheduler('cosine', opt, num_warmup_steps=0, num_training_steps=60, num_cycles=3)",
    ],
)
def test_an_argument_without_effect_is_reported(call):
    assert [finding.code for finding in load_source(call=call, peak=1).findings] == ["ignored_key"]


@pytest.mark.parametrize("flags", [{}, {"indexed_by": "epochs"}])
def test_timm_counts_epochs_unless_told_otherwise(flags):
    schedule = load(call="CosineLRScheduler(opt, 4)", peak=1, **TEN_UPDATES_AN_EPOCH, **flags)
    assert (schedule.total, schedule.lr([9, 20, 29])) == (40, pytest.approx([1, 0.5, 0.5]))
    assert load(call="CosineLRScheduler(opt, 4, t_in_epochs=False)", peak=1).lr(2) == pytest.approx(0.5)


def test_cyclic_halves_its_height_and_has_no_horizon():
    schedule = load(call="CyclicLR(opt, 1, 5, 2, 4, mode='triangular2')", total=100)
    assert schedule.lr([0, 1, 2, 4, 6, 8, 14]) == pytest.approx([1, 3, 5, 3, 1, 3, 2])
    assert (schedule.peak, schedule.floor, schedule.warmup, schedule.horizon) == (5, 1, 2, None)
    assert load(call="CyclicLR(opt, 1, args.lr, 2)", peak=3, total=9).lr([1, 2]) == pytest.approx([2, 3])


@pytest.mark.parametrize(
    "call",
    [
        "CyclicLR(opt, 0.1, 1, 7, 3)",
        "CyclicLR(opt, 0.1, 1, 7, 3, mode='exp_range', gamma=0.9)",
        "TanhLRScheduler(AdamW(p, lr=1), 30, lr_min=0.1, t_in_epochs=False)",
        "InverseTimeDecay(1, 4, 0.5)",
        "InverseTimeDecay(1, 4, 0.5, staircase=True)",
    ],
)
def test_the_printed_formula_gives_the_rate(call):
    schedule = load(call=call, total=30)
    names = {"tanh": math.tanh, "floor": math.floor, "frac": lambda number: number % 1}
    printed = [eval(closed_form(schedule, update).replace("^", "**"), names) for update in range(30)]
    assert printed == pytest.approx(schedule.lr(range(30)), rel=1e-7)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("CyclicLR(opt, 0.1, 1, scale_fn=lambda x: 1)", "scale_fn"),
        ("CyclicLR(opt, 0.1, 1, 5, 1e-300)", "too short"),
        ("SequentialLR(opt, [ConstantLR(opt), CyclicLR(opt, 0.1, 1)], [5])", "CyclicLR among"),
        ("CosineLRScheduler(opt, 10, noise_range_t=[1, 5])", "noise_range_t"),
        ("PlateauLRScheduler(opt)", "PlateauLRScheduler"),
        ("get_scheduler('reduce_lr_on_plateau', opt)", "reduce_lr_on_plateau"),
        ("get_scheduler('linear', opt, 1, 9, {'power': 2})", "fails on this option"),
        ("get_piecewise_constant_schedule(opt, '10,20')", "step where it ends"),
        ("paddle.optimizer.lr.ExponentialDecay(0.1, 10, 0.5)", "paddle"),
        ("PolynomialDecay(0.1, 2, cycle=True)", "10,000 unequal cycles"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(LrschedError, match=words):
        load(call=call, peak=1, total=100_000)


@pytest.mark.parametrize("other", ["opt", "other"])
def test_independent_schedules_are_listed(lrsched, other):
    call = f"a = ExponentialLR(opt, 0.9)\nb = MultiStepLR({other}, [30])"
    assert lrsched("show --peak 1 --total 50 --call", call).refused("ExponentialLR", "MultiStepLR", "ChainedScheduler")


def test_schedules_joined_through_names_are_one():
    call = "a = ExponentialLR(opt, 0.5)\nb = StepLR(opt, 2, 0.1)\nboth = ChainedScheduler([a, b])\nboth.step()"
    assert load(call=call, peak=1, total=5).lr(2) == pytest.approx(0.025)


def test_weight_decay_is_no_second_schedule():
    call = "optax.chain(optax.sgd(optax.linear_schedule(1.0, 0.0, 4)), optax.add_decayed_weights(0.1))"
    assert load(call=call).lr(1) == 0.75
