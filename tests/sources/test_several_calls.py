import pytest

from lrsched_cli import load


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
