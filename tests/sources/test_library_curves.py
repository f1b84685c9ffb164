"""The curve of a constructor by its own position, as a script's reader asks for it."""

import json

import pytest
from random_calls import PEAK, RECORDED, STEPS

from lrsched_cli.errors import LrschedError, Unsupported
from lrsched_cli.formats.python.objects import Call
from lrsched_cli.formats.values import Unresolved
from lrsched_cli.sources.frameworks.constructors.curves import library_curve

OPTIMIZER = object()


def call(name, /, *args, **kwargs):
    return Call(name, list(args), kwargs)


def curve_of(constructor, base_rate=1.0):
    return library_curve(constructor, base_rate, "train.py:7")


def test_a_cosine_holds_at_fractions_and_past_its_end():
    curve = curve_of(call("torch.optim.lr_scheduler.CosineAnnealingLR", OPTIMIZER, 3, eta_min=0.2))
    assert curve.schedule.lr([0, 1.5, 3, 6]) == pytest.approx([1, 0.6, 0.2, 1])
    assert (curve.schedule.peak, curve.schedule.floor, curve.schedule.horizon) == (1, 0.2, 3)
    assert (curve.framework, curve.last_position) == ("pytorch", None)


def test_nested_calls_share_the_base_rate():
    parts = [call("LinearLR", OPTIMIZER, 0.5, total_iters=4), call("ExponentialLR", OPTIMIZER, 0.5)]
    schedule = curve_of(call("SequentialLR", OPTIMIZER, parts, [4]), 2.0).schedule
    assert schedule.lr([0, 4, 6]) == pytest.approx([1, 2, 0.5])
    assert (schedule.warmup, schedule.decay, schedule.horizon) == (4, "exponential", None)


def test_one_cycle_needs_no_base_rate_and_has_a_last_position():
    curve = curve_of(call("OneCycleLR", OPTIMIZER, 0.1, total_steps=100), None)
    assert (curve.last_position, curve.schedule.lr(29)) == (100, 0.1)
    assert str(curve.error_past_last).startswith("train.py:7: OneCycleLR fails")


@pytest.mark.parametrize(
    ("constructor", "base_rate", "words"),
    [
        (call("StepLR", OPTIMIZER, 10), None, "the optimizer's lr is not set"),
        (call("StepLR", OPTIMIZER, Unresolved("args.n")), 1, "step_size is args.n"),
        (call("StepLR", OPTIMIZER, 10, gama=1), 1, "cannot take the argument gama"),
        (call("SequentialLR", OPTIMIZER, [call("OneCycleLR", OPTIMIZER, 1, 9)], []), 1, "OneCycleLR in"),
    ],
)
def test_errors_name_the_line(constructor, base_rate, words):
    with pytest.raises(LrschedError, match=f"^train.py:7: .*{words}"):
        curve_of(constructor, base_rate)


@pytest.mark.parametrize("name", ["mmengine.optim.CosineAnnealingLR", "utils.StepLR", "paddle.lr.CosineDecay"])
def test_a_name_from_another_package_is_refused(name):
    with pytest.raises(Unsupported, match=name):
        curve_of(call(name, OPTIMIZER, 10))


@pytest.mark.parametrize("case", json.loads(RECORDED.read_text()), ids=lambda case: case["name"])
def test_rates_recorded_from_the_library(case):
    schedule = curve_of(call(case["name"], **case["arguments"]), PEAK).schedule
    tolerance = {"rel": 1e-5, "abs": 2e-8} if schedule.float32 else {"rel": 1e-9, "abs": 1e-14}
    assert schedule.lr(range(0, STEPS, case["every"])) == pytest.approx(case["rates"], **tolerance)


def test_timm_says_which_method_moves_it():
    assert curve_of(call("CosineLRScheduler", OPTIMIZER, 10)).in_epochs is True
    assert curve_of(call("CosineLRScheduler", OPTIMIZER, 10, t_in_epochs=False)).in_epochs is False
    assert curve_of(call("StepLR", OPTIMIZER, 10)).in_epochs is None


def test_shrinking_timm_cycles_run_out():
    # 10 + 5 + 2.5 + ... is 20, after a warmup of 3.
    shrinking = call("CosineLRScheduler", OPTIMIZER, 10, cycle_mul=0.5, warmup_t=3, warmup_prefix=True)
    assert curve_of(shrinking).last_position == 22
