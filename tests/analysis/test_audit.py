"""Layouts and habits of hand-written logs that must neither hide a fault nor look like one."""

import math

import pytest
from helpers import write

from lrsched_cli import audit
from lrsched_cli.errors import LrschedError, NoVerdict

PLAN = {"peak": 1e-3, "warmup": 50, "total": 1000}
BY_EPOCH = {"peak": 0.1, "total": "30 epochs", "indexed_by": "epochs", "dataset_size": 100, "batch_size": 1}
STEPS = range(0, 1000, 5)


def cosine(t):
    return 1e-3 * t / 50 if t < 50 else 5e-4 * (1 + math.cos(math.pi * (t - 50) / 950))


def in_epoch(epoch):
    return 0.05 * (1 + math.cos(math.pi * epoch / 30))


def table(header, rows):
    return write("log.csv", header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))


LAYOUTS = {
    "camel case": lambda a, b: table("step,lrG,lrD", [(t, a(t), b(t)) for t in STEPS]),
    "a row each": lambda a, b: table("step,lr", [(t, rate(t)) for t in STEPS for rate in (a, b)]),
    "one line": lambda a, b: write("log", "".join(f"step {t} G lr: {a(t):.4e} D lr: {b(t):.4e}\n" for t in STEPS)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda t: cosine(t) / 10, "ok"),
        (lambda t: 1e-3, "never_stepped"),
        (lambda t: 0.3 * cosine(t + 1), "off_by_one"),
    ],
)
def test_either_of_two_rates_gets_a_verdict(layout, other, cause):
    assert audit(LAYOUTS[layout](cosine, other), PLAN).cause == cause
    assert audit(LAYOUTS[layout](other, cosine), PLAN).cause == cause


def test_a_history_on_one_line_is_not_taken_for_groups():
    history = [{"step": t, "lr": cosine(t)} for t in STEPS]
    with pytest.raises(LrschedError, match="no learning rates"):
        audit(write("log", f"history: {history}\n"), PLAN)


def test_a_setting_on_the_line_is_no_group():
    lines = (f"step {t} lr {cosine(t):.4e} max lr 1e-3 min_lr 0 lr_scale 1.0\n" for t in STEPS)
    assert [group["cause"] for group in audit(write("log", "".join(lines)), PLAN).groups] == ["ok"]


@pytest.mark.parametrize("short", [".3f", ".4f", ".5f", ".6f", ".1g"])
def test_a_format_that_changes_to_single_digits(short):
    def log(rate):
        return table("step,lr", [(t, format(rate(t), short if t > 400 else ".6e")) for t in STEPS])

    assert audit(log(cosine), PLAN).ok
    assert audit(log(lambda t: cosine(t % 600)), PLAN).cause == "restarted"


@pytest.mark.parametrize(
    ("decay", "rate"), [("linear", lambda t: 1e-3 * (1000 - t) / 950), ("constant", lambda t: 1e-3)]
)
def test_another_shape(decay, rate):
    def log(start):
        return table("step,lr", [(t, cosine(t) if t < start else rate(t)) for t in STEPS])

    for plan in (PLAN, PLAN | {"decay": decay}):
        result = audit(log(400), plan)
        assert (result.cause, result.facts["at_update"]) == ("decay_mismatch", 400)
        assert result.facts["changed_keys"] == {"decay": ["cosine", decay]}
    result = audit(log(50), PLAN)
    # A rate that stays at the peak is also a scheduler that stops there.
    assert [result.cause, *result.also_fits].index("decay_mismatch") == (1 if decay == "constant" else 0)


@pytest.mark.parametrize(
    ("rate", "cause"),
    [
        (in_epoch, "ok"),
        (lambda epoch: in_epoch(epoch + 1), "ok"),
        (lambda epoch: 0.1, "never_stepped"),
        (lambda epoch: in_epoch(epoch % 17), "restarted"),
        (lambda epoch: in_epoch(epoch) / 2, "peak_mismatch"),
    ],
)
def test_a_row_an_epoch_under_a_plan_that_moves_once_an_epoch(rate, cause):
    assert audit(table("epoch,lr", [(epoch + 1, rate(epoch)) for epoch in range(30)]), BY_EPOCH).cause == cause


def test_a_row_an_epoch_that_is_said_to_hold_the_applied_rate():
    log = table("epoch,lr", [(epoch, in_epoch(epoch + 1)) for epoch in range(30)])
    assert audit(log, BY_EPOCH, logged="applied").cause == "off_by_one"


def test_a_step_that_counts_within_epochs():
    def log(*epochs):
        return table("epoch,iter,lr", [(epoch, t, in_epoch(epoch)) for epoch in epochs for t in range(20, 100, 20)])

    assert audit(log(0, 1), BY_EPOCH).ok
    with pytest.raises(NoVerdict, match="within each epoch"):
        audit(log(15), BY_EPOCH)


def test_round_epochs_show_a_changed_batch_and_rounded_ones_show_none():
    def log(epoch):
        return table("step,lr,epoch", [(t, cosine(t), round(epoch(t), 1)) for t in range(0, 60, 2)])

    assert audit(log(lambda t: t / 20 if t <= 20 else t / 10), PLAN).cause == "batch_drift"
    assert all(audit(log(lambda t, length=length: t / length), PLAN).ok for length in range(5, 45))


def test_optimizers_that_each_count_their_own_skips():
    rows = [(t, skips, cosine(t - skips)) for t in range(10, 1000, 10) for skips in (4, 7)]
    result = audit(table("step,skipped,lr", rows), PLAN)
    assert [group["cause"] for group in result.groups] == ["skipped_updates", "skipped_updates"]


@pytest.mark.parametrize(
    ("peak", "printed"),
    [
        (8e-4, lambda lr: round(lr, 3)),
        (3e-4, lambda lr: round(lr, 3)),
        (1.2e-3, lambda lr: round(lr, 3)),
        (0.01, lambda lr: round(lr, 2)),
    ],
)
def test_a_healthy_log_that_was_rounded_hard_is_not_convicted(peak, printed):
    log = table("step,lr", [(t, printed(cosine(t) * peak / 1e-3)) for t in STEPS])
    with pytest.raises(NoVerdict, match="more digits"):
        audit(log, PLAN | {"peak": peak})


def test_a_second_group_that_was_rounded_hard_is_not_convicted():
    log = table("step,lr0,lr1", [(t, round(50 * cosine(t), 3), round(2 * cosine(t), 3)) for t in STEPS])
    with pytest.raises(NoVerdict, match=r"lr1 .* 3 decimals"):
        audit(log, PLAN | {"peak": 0.05})


@pytest.mark.parametrize(("text", "peak"), [("0.001", 1.04e-3), ("0.0001", 1.04e-4), ("0.0015", 1.54e-3)])
def test_a_short_constant_does_not_confirm_another(text, peak):
    with pytest.raises(NoVerdict, match="more digits"):
        audit(table("step,lr", [(t, text) for t in STEPS]), {"peak": peak, "total": 1000, "decay": "constant"})


@pytest.mark.parametrize(("text", "peak"), [("0.001", 2e-3), ("0.001000", 1.2e-3), ("0.01", 0.012), ("0.1", 0.12)])
def test_a_constant_that_no_ordinary_rounding_gives_is_a_fault(text, peak):
    log = table("step,lr", [(t, text) for t in STEPS])
    assert audit(log, {"peak": peak, "total": 1000, "decay": "constant"}).cause == "peak_mismatch"


@pytest.mark.parametrize("style", ["", ".2e", ".5f"])
def test_a_lag_of_a_few_updates_from_the_start_is_skips(style):
    result = audit(table("step,lr", [(t, format(cosine(max(t - 3, 0)), style)) for t in range(0, 1000, 10)]), PLAN)
    assert (result.cause, result.facts["skipped"]) == ("skipped_updates", 3)


@pytest.mark.parametrize("plan", [BY_EPOCH, {"peak": 0.1, "total": 3000}])
def test_a_step_that_may_count_epochs_is_asked_about(plan):
    log = table("step,lr", [(epoch, in_epoch(epoch)) for epoch in range(30)])
    with pytest.raises(NoVerdict, match="step_unit="):
        audit(log, plan)
    assert not audit(log, plan, step_unit="updates").ok
    assert audit(log, BY_EPOCH, step_unit="epochs").ok


@pytest.mark.parametrize("first", [0, 400, 430])
def test_a_fresh_torch_scheduler_on_a_restored_optimizer(first):
    def wave(t):
        return (1 + math.cos(math.pi * t / 1000)) / 2

    rows = [(t, 1e-3 * (wave(t) if t < 400 else wave(400) * wave(t - 400))) for t in range(first, 1000, 10)]
    result = audit(table("step,lr", rows), {"peak": 1e-3, "total": 1000}, step_base=0)
    assert (result.cause, result.facts["at_update"]) == ("restarted", 400)
