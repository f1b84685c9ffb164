"""`trace` of plain functions. Live schedulers are in tests/live."""

from types import SimpleNamespace

import pytest

from lrsched_cli import LrschedError, Scheduler, compare, load, trace


def test_a_function_is_recognised_as_its_formula():
    traced = trace(lambda t: min(t / 4, (14 - t) / 10), total=14)
    assert compare(traced, load(peak=1, warmup=4, total=14, decay="linear")).same_by_update


def test_a_function_of_the_epoch():
    assert trace(lambda epoch: 0.5**epoch, 5, updates_per_epoch=2).lr(range(5)).tolist() == [1, 1, 0.5, 0.5, 0.25]


def test_our_own_scheduler_has_its_plan():
    plan = load(peak=1, total=4, decay="linear")
    scheduler = Scheduler(SimpleNamespace(param_groups=[{"lr": 1}, {"lr": 0.5}]), plan)
    assert trace(scheduler) is plan
    assert trace(scheduler, group=1).lr(2) == 0.25


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (abs, {}, "Pass total="),
        (abs, {"total": 0}, "total is 0"),
        (abs, {"total": 10**9}, "from 1 to"),
        (abs, {"total": 5, "group": 1}, "group is 1"),
        (abs, {"total": 5, "updates_per_epoch": 0}, "at least 1"),
        ("cosine", {"total": 5}, "not str"),
        (lambda t: 1 / (3 - t), {"total": 5}, "at step 3 .ZeroDivisionError"),
        (lambda t: None, {"total": 5}, "at step 0"),
        (lambda t: float("nan"), {"total": 5}, "update 0 is nan"),
    ],
)
def test_what_has_no_curve(source, options, words):
    with pytest.raises(LrschedError, match=words):
        trace(source, **options)
