"""GPT-NeoX's update 0, which depends on its release."""

import pytest
from helpers import write

from lrsched_cli import audit, check_resume, load
from lrsched_cli.errors import LrschedError

CONFIG = "{train_iters: 20, pipe_parallel_size: 1, optimizer: {params: {lr: 1}}, warmup: 0.2}"
RATES = [0.25, 0.25, 0.5, 0.75, *(left / 16 for left in range(16, 0, -1))]
SCRIPT = """
from megatron import print_rank_0

class AnnealingLR(object):
    def __init__(self, optimizer, start_lr, warmup_iter, total_iters, decay_style, last_iter, min_lr=0.0):
        self.optimizer, t = optimizer, last_iter
        rate = {first} / warmup_iter if t <= warmup_iter else (total_iters - t) / ({span})
        optimizer.param_groups[0]["lr"] = start_lr * rate
        print_rank_0(decay_style)
"""


def config(first=None, span="total_iters - warmup_iter"):
    if first:
        write("megatron/learning_rates.py", SCRIPT.format(first=first, span=span))
    return write("configs/run.yml", CONFIG)


def log(rates):
    return write("log.csv", "update,lr\n" + "".join(f"{update},{rate:.8e}\n" for update, rate in enumerate(rates)))


@pytest.mark.parametrize(("first", "rate"), [("t", 0), ("max(1, t)", 0.25)])
def test_the_projects_scheduler_tells_the_release(first, rate):
    schedule = load(config(first))
    assert schedule.lr([0, 1]).tolist() == [rate, 0.25]
    assert not schedule.source.assumptions
    assert not check_resume(config(first), step=0, lr=f"{0.25 - rate:.6f}")


@pytest.mark.parametrize(("span", "reason"), [("total_iters", "old or edited"), ("elsewhere()", "worked out")])
def test_another_scheduler_is_refused_until_a_release_is_named(span, reason):
    with pytest.raises(LrschedError, match=reason):
        load(config("t", span))
    assert load(config("t", span), framework="neox@2026.5.19").lr(0) == 0.25


def test_the_oldest_decays_are_refused():
    with pytest.raises(LrschedError, match="other formulas"):
        load(config(), framework="neox@2.0")


def test_without_the_scheduler_the_release_is_assumed(lrsched):
    assert "2026-05-19" in load(config()).source.assumptions[0]
    assert [each["code"] for each in lrsched("show --json", config()).json["findings"]] == ["version_dependent"]
    assert lrsched("show --json --framework neox@2026.5.19", config()).json["findings"] == []


@pytest.mark.parametrize("first", [0, 0.25])
@pytest.mark.parametrize("follow", [False, True])
def test_either_release_is_healthy(first, follow):
    assert audit(log([first, *RATES[1:]]), config(), follow=follow)
    assert check_resume(config(), step=0, lr=f"{first:.6f}")


def test_other_faults_stand():
    assert audit(log([0, *RATES[1:10], *[0.01] * 10]), config()).details.verdict.first_bad_update == 10
    assert not audit(log([0, *RATES[1:]]), config(), framework="neox@2026.5.19")
    assert not check_resume(config(), step=1, lr="0.000000")
