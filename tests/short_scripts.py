"""The rates of a few lines of torch, which may use `opt`, its `group` and `update(rate)`."""

import pytest
from helpers import write

from lrsched_cli import load

HEADER = """\
import itertools, math, torch, unseen
from torch.optim.lr_scheduler import *
opt = torch.optim.SGD([], lr=1.0)
group = opt.param_groups[0]
def update(rate):
    group["lr"] = rate
    opt.step()
"""


def rates_of(code):
    schedule = load(write("train.py", HEADER + code))
    return pytest.approx(schedule.lr(range(schedule.total)).tolist(), rel=1e-9)
