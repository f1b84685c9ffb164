"""The rates of a few lines of torch, which may use `opt`, its `group` and `update(rate)`."""

import pytest
from helpers import write

from lrsched_cli import LrschedError, load

HEADER = """\
import itertools, math, torch, unseen
from torch.optim.lr_scheduler import *
opt = torch.optim.SGD([], lr=1.0)
group = opt.param_groups[0]
def update(rate):
    group["lr"] = rate
    opt.step()
"""


def rates_of(code, header=HEADER):
    schedule = load(write("train.py", header + code))
    return pytest.approx(schedule.lr(range(schedule.total)).tolist(), rel=1e-9)


def assert_refused_or_right(code, rates, header=HEADER):
    try:
        found = rates_of(code, header)
    except LrschedError as error:
        assert "train.py:" in str(error), error
    else:
        assert found == rates, found
