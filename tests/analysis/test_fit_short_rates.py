"""`fit` on logs whose rates are short or few, where the rest of the log must say how it prints."""

import json
import math

import pytest
from helpers import write

LOSSES = [3 / (1.1 + step / 7) for step in range(40)]


def fitted(lrsched, lines, name="log.txt"):
    return lrsched("fit --json", write(name, "".join(f"{line}\n" for line in lines))).json


@pytest.mark.parametrize(
    ("printer", "peak"),
    [(repr, None), ("{:.4g}".format, 1e-4), ("{:.4f}".format, None), (lambda loss: round(loss, 4), None)],
)
@pytest.mark.parametrize(
    ("header", "line"), [("Training", "step {} lr 0.0001 loss {}"), ("step,lr,loss", "{},0.0001,{}")]
)
def test_the_loss_shows_how_a_log_prints(lrsched, printer, peak, header, line):
    lines = [line.format(step, printer(loss)) for step, loss in enumerate(LOSSES)]
    assert fitted(lrsched, [header, *lines])["peak"] == peak


def test_an_unrounded_time_does_not_speak_for_a_rounded_loss(lrsched):
    lines = [f"step {s} lr 0.0001 loss {round(loss, 4)} time {loss / 3}" for s, loss in enumerate(LOSSES)]
    assert fitted(lrsched, lines)["peak"] is None


@pytest.mark.parametrize("text", [f"{1.25e-5:.5f}", f"{1.25e-3:.4f}"])
def test_a_rate_with_a_format_of_its_own(lrsched, text):
    lines = [f"step {step} lr {text} loss {loss}" for step, loss in enumerate(LOSSES)]
    assert fitted(lrsched, lines)["peak"] is None


def test_a_rounded_curve_is_not_taken_for_settings(lrsched):
    rates = [round(2.4e-4 * (1 - step / 60), 4) for step in range(40)]
    lines = [f"step {step} lr {rates[step]} loss {loss}" for step, loss in enumerate(LOSSES)]
    assert fitted(lrsched, lines)["peak"] is None


@pytest.mark.parametrize(("first", "later", "peak"), [("0.001", "0.0001", 1e-3), ("0.0010", "0.0001", None)])
def test_levels_of_differing_lengths(lrsched, first, later, peak):
    found = fitted(lrsched, [f"epoch {epoch} lr {first if epoch < 20 else later}" for epoch in range(40)])
    assert found["peak"] == peak
    assert found.get("gamma") is None  # 0.000125 would print alike


def test_keras_rounds_nothing_up_to_its_default_rate(lrsched):
    rates = ["0.0010"] * 10 + ["5.0000e-04"] * 10 + ["2.5000e-04"] * 10
    lines = [f"Epoch {n}/30\n8/8 [=====] - 1s 23ms/step - loss: 0.4100 - lr: {lr}" for n, lr in enumerate(rates, 1)]
    found = fitted(lrsched, lines)
    assert (found["decay"], found["peak"], found["gamma"]) == ("step", 1e-3, 0.5)


@pytest.mark.parametrize(("top", "peak"), [("2.0000e-03", 2e-3), ("1.9500e-03", None)])
def test_one_row_at_the_top_is_a_level_if_it_falls_like_the_next(lrsched, top, peak):
    rates = ["1.9001e-03", top, "2.0000e-04", "2.0000e-04", "2.0000e-05"]
    assert fitted(lrsched, [f"iter: {19 + 20 * n} lr: {lr}" for n, lr in enumerate(rates)])["peak"] == peak


def cosine(epoch):
    return 0.03 * (1 + math.cos(math.pi * epoch / 50))


def test_a_notebook_keeps_only_the_last_draw_of_each_bar(lrsched):
    bar = "100%|#####| 97/97 [00:22<00:00,  4.34it/s]"
    found = fitted(lrsched, [f"Train Epoch: [{e}/50], lr: {cosine(e - 1):.6f}, Loss: 6.9: {bar}" for e in range(1, 51)])
    assert (found["decay"], found["peak"], found["total_epochs"]) == ("cosine", 0.06, 50)


def test_merge_markers(lrsched):
    rows = [f"{epoch},{cosine(epoch)}" for epoch in range(50)]
    lines = ["epoch,lr", rows[0], "<<<<<<< HEAD", rows[1], "=======", *rows[1:], ">>>>>>> 41feda3"]
    found = fitted(lrsched, lines, "log.csv")
    assert (found["decay"], found["peak"], found["total_epochs"]) == ("cosine", 0.06, 50)


def test_the_likelier_convention_wins_where_none_gives_whole_lengths(lrsched):
    # The scheduler stepped twice an update, so the row at step s holds its rate at 2s - 1.
    rates = {s: 5e-5 * max(0, min((2 * s - 1) / 24, (241 - 2 * s) / 216)) for s in range(10, 241, 10)}
    history = [{"step": step, "learning_rate": rate} for step, rate in rates.items()]
    state = {"best_global_step": None, "max_steps": 240, "log_history": history}
    assert fitted(lrsched, [json.dumps(state)], "trainer_state.json")["decay_end"] == 119.5


def test_a_short_peak_is_not_bent_to_suit_an_open_floor(lrsched):
    peak, floor, total = 1e-4, 1e-7, 132_704

    def rate(update):
        if update < 1000:
            return peak * update / 1000
        return floor + (peak - floor) * (1 + math.cos(math.pi * (update - 1000) / (total - 1000))) / 2

    lines = [json.dumps({"step": step, "lr": round(rate(step - 1), 8)}) for step in range(50, 32_901, 50)]
    found = fitted(lrsched, lines, "log.jsonl")
    assert (found["peak"], found["warmup_updates"]) == (peak, 1000)
