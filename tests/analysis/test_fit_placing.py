"""`fit` where the rows lie a little off the curve's own updates, and the digits that it then states."""

import math

import pytest
from helpers import write


def cosine(done, first, last):
    return last + (first - last) * (1 + math.cos(math.pi * done)) / 2


def one_cycle(update, total):
    """From 0.01 up to 0.1 at 30% of the run less one update, and down to 1e-4 at the last. Past that it climbs."""
    top = 0.3 * total - 1
    return cosine(update / top, 0.01, 0.1) if update <= top else cosine((update - top) / (total - 1 - top), 0.1, 1e-4)


@pytest.fixture
def fit(lrsched):
    def call(key, rates, form="{!r}"):
        rows = "".join(f"{step},{form.format(rate)}\n" for step, rate in enumerate(rates, 1))
        return lrsched("fit --json", write("log.csv", f"{key},lr\n{rows}")).json

    return call


def values(found, *keys):
    return tuple(found[key] for key in keys)


@pytest.mark.parametrize(("length", "form"), [(1, "{!r}"), (50, "{!r}"), (700, "{!r}"), (700, "{:.4f}")])
@pytest.mark.parametrize("ahead", [0, 1])
def test_one_cycle_has_as_many_epochs_as_the_run(fit, length, form, ahead):
    found = fit("epoch", [one_cycle((epoch + ahead) * length, 30 * length) for epoch in range(30)], form)
    assert values(found, "decay", "total_epochs", "update_zero") == ("cosine", 30, 0.01)


def test_a_last_row_that_jumps_before_the_end_is_not_left_out(fit):
    assert not fit("epoch", [cosine(epoch / 40, 0.1, 0) for epoch in range(1, 30)] + [0.09])["fits"]


def test_a_round_first_rate_shows_that_the_loop_logs_the_next(fit):
    rates = [1e-4 + 9e-4 * t / 7 if t < 7 else cosine((t - 7) / 73, 1e-3, 0) for t in range(1, 61)]
    assert values(fit("step", rates), "warmup_updates", "total_updates", "update_zero") == (7, 80, 1e-4)


@pytest.mark.parametrize("ahead", [0, 1])
def test_coarse_rates_that_move_at_every_second_batch(fit, ahead):
    found = fit("step", [cosine((batch + ahead) // 2 / 300, 1e-3, 1e-4) for batch in range(600)], "{:.5f}")
    assert values(found, "peak", "total_updates") == (1e-3, 600)
    assert "every 2 steps" in found["notes"][-1]


def test_a_rounded_line_is_not_taken_for_accumulation(fit):
    found = fit("step", [3.125e-4 * (1 - t / 6250) for t in range(6250)], "{:.6f}")
    assert found["decay"] == "linear"
    assert not any("accumulation" in note for note in found["notes"])


def test_a_bare_warmup_has_round_values(fit):
    found = fit("step", [2e-6 + 7.25e-10 * t for t in range(900)], "{:.4g}")
    assert values(found, "warmup_start", "warmup_slope") == (2e-6, 7.25e-10)


def test_a_warmup_that_covers_the_decay_ends_at_a_whole_epoch(fit):
    rates = [5e-5 + 495e-5 * e / 5 if e < 5 else cosine(e / 150, 5e-3, 1e-5) for e in range(1, 151)]
    assert values(fit("epoch", rates, "{:.2e}"), "peak", "warmup_epochs", "total_epochs") == (5e-3, 5, 150)
