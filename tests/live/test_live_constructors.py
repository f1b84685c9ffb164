"""Constructors against live torch and transformers. Run with `pytest -m frameworks`."""

import random

import pytest
from helpers import seeds
from random_calls import PEAK, STEPS, real_rates, torch_calls, transformers_calls

from lrsched_cli.formats.python.objects import Call
from lrsched_cli.sources.frameworks.constructors.curves import library_curve

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]


def assert_same(module, name, arguments, positions=None):
    curve = library_curve(Call(f"{module}.{name}", [], arguments), PEAK, "train.py:1")
    expected = real_rates(module, name, arguments, positions)
    assert curve.schedule.lr(positions or range(STEPS)) == pytest.approx(expected, rel=1e-9, abs=1e-14), arguments


@pytest.mark.parametrize("seed", seeds(60))
def test_transformers(seed):
    for name, arguments in transformers_calls(random.Random(seed)):
        assert_same("transformers.optimization", name, arguments)


@pytest.mark.parametrize("seed", seeds(15))
def test_torch_by_plain_steps_and_by_position(seed):
    for name, arguments in torch_calls(random.Random(seed)):
        assert_same("torch.optim.lr_scheduler", name, arguments)
        assert_same("torch.optim.lr_scheduler", name, arguments, [quarter / 4 for quarter in range(4 * STEPS + 1)])
