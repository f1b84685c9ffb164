"""`fit` on runs that no one curve describes, and on rows that are not fully placed."""

import json
import math

import pytest
from helpers import write

from lrsched_cli import audit, fit
from lrsched_cli.errors import LrschedError


def cosine(done):
    return (1 + math.cos(math.pi * done)) / 2


def by_step(rates):
    return write("log.csv", "step,lr\n" + "".join(f"{t},{rate!r}\n" for t, rate in enumerate(rates)))


def test_drops_by_unequal_factors():
    found = fit(by_step([1e-3] * 50 + [5e-4] * 30 + [1e-4] * 20))
    assert (found.decay, found.peak, found.warmup_updates) == ("step", 1e-3, 0)
    assert (found.levels, found.drop_ranges) == ([1e-3, 5e-4, 1e-4], [[50, 50], [80, 80]])
    with pytest.raises(LrschedError, match="unequal factors"):
        _ = found.spec


def test_a_decay_that_is_cut_off_at_its_floor():
    found = fit(by_step([max(2e-5, 2e-4 * min(t / 20, cosine(max(t - 20, 0) / 180))) for t in range(200)]))
    assert (found.decay, found.peak, found.floor, found.warmup_updates) == ("cosine", 2e-4, 2e-5, 20)
    assert found.total_updates is None


def test_a_warmup_of_its_own_before_a_decay_and_a_flat_tail():
    rates = [(t / 50) ** 2 if t < 50 else 0.05 + 0.95 * cosine(min((t - 50) / 900, 1)) for t in range(1000)]
    found = fit(by_step([0.01 * rate for rate in rates]))
    assert (found.decay, found.peak, found.floor, found.decay_end) == ("cosine", 0.01, 5e-4, 950)
    assert (found.warmup_updates, found.total_updates) == (None, None)


def test_a_table_without_a_step_gives_no_lengths_until_its_rows_are_counted():
    rates = [3e-4 * min(t / 10, (100 - t) / 90) for t in range(100)]
    log = write("log.txt", "Learning Rate\tLoss\n" + "".join(f"{rate!r}\t1.5\n" for rate in rates))
    found = fit(log)
    assert (found.decay, found.peak, found.warmup_updates, found.total_updates) == ("linear", 3e-4, None, None)
    assert "step_key='_row'" in found.notes[-1]
    assert fit(log, step_key="_row").warmup_updates == 10
    plan = {"peak": 3e-4, "warmup": 10, "total": 100, "decay": "linear"}
    assert audit(log, plan, step_key="_row").ok
    with pytest.raises(LrschedError, match="no step beside them"):
        audit(log, plan)


def test_a_line_without_steps_does_not_show_its_top():
    log = write("log.csv", "lr,loss\n" + "".join(f"{3e-4 * (1 - t / 100)!r},1\n" for t in range(40, 100)))
    assert (fit(log).decay, fit(log).peak) == ("linear", None)


def test_a_counter_that_may_count_examples_gives_no_lengths():
    lines = [f"Epoch {e}[{n}/5000]: lr:{0.01 * 0.1 ** (e // 4):.2e}" for e in range(1, 12) for n in (16, 1616, 3216)]
    found = fit(write("train.log", "\n".join(lines) + "\n"))
    assert (found.decay, found.peak, found.warmup_updates) == ("step", 0.01, None)


def test_the_last_of_several_runs_counts_even_with_another_batch():
    lines = [
        f"epoch: {epoch + 1}/20, iter: {i}/{length}, lr: {peak * cosine((epoch * length + i) / (20 * length)):.6e}"
        for peak, length, epochs in ((0.1, 90, 15), (0.2, 90, 12), (0.05, 70, 20))
        for epoch in range(epochs)
        for i in range(0, length, 10)
    ]
    found = fit(write("train.log", "\n".join(lines) + "\n"))
    assert (found.decay, found.peak, found.total_updates) == ("cosine", 0.05, 1400)
    assert any("3 starts" in note for note in found.notes)


def short_steps(steps):
    shown = (f"{step / 1000:.0f}K" if step >= 1000 else step for step in steps)
    rates = (1e-4 * cosine(step / 20_000) for step in steps)
    lines = (f"INFO step:{step} smpl:1M loss:0.1 lr:{rate:.3e}\n" for step, rate in zip(shown, rates, strict=True))
    return write("train.log", "".join(lines))


def test_steps_that_are_printed_short():
    plan = {"peak": 1e-4, "total": 20_000, "decay": "cosine"}
    log = short_steps(range(200, 20_001, 200))
    assert (fit(log).total_updates, audit(log, plan).ok) == (20_000, True)
    assert audit(log, plan | {"total": 30_000}).cause == "total_mismatch"
    with pytest.raises(LrschedError, match="rounded, as in 7K"):
        audit(short_steps(range(5000, 20_001, 200)), plan)


def test_two_like_rows_around_a_trough_are_no_limit():
    rows = "".join(f"{epoch},{2e-5 * cosine((epoch - 1.5) / 18):.2e}\n" for epoch in range(2, 21))
    assert fit(write("log.csv", f"epoch,lr\n1,1.52e-05\n{rows}")).floor in (None, 0)


@pytest.mark.parametrize(
    "line", ["pas {t} | perte 0.5 | lr {rate}", "iter {t} lr(Cosine): {rate}, loss: 0.5", "s:{t} trl:3.2 lr:{rate}"]
)
def test_words_of_its_own_around_the_step_and_the_rate(line):
    lines = (line.format(t=t, rate=f"{4e-3 * cosine(t / 2000):.3e}") for t in range(0, 2000, 20))
    found = fit(write("train.log", "\n".join(lines) + "\n"))
    assert (found.decay, found.peak, found.total_updates) == ("cosine", 4e-3, 2000)


def test_settings_at_each_start_are_no_schedule():
    starts = [f"learning_rate : 0.001\nEpoch {epoch} loss 0.5\n" for epoch in (1, 2, 3, 4, 5)]
    log = write("train.log", "".join([*starts, *(f"Epoch {epoch} loss 0.5\n" for epoch in range(6, 300))]))
    with pytest.raises(LrschedError, match="may be settings"):
        fit(log)


def test_trainer_lines_without_a_step_give_no_lengths():
    rates = (2e-4 * min(step / 50, (1000 - step) / 950) for step in range(10, 1001, 10))
    found = fit(
        write("train.log", "".join(f"{{'loss': 1.0, 'learning_rate': {rate}, 'epoch': 0.1}}\n" for rate in rates))
    )
    assert (found.decay, found.peak, found.warmup_updates, "log_every" in found.notes[-1]) == (
        "linear",
        2e-4,
        None,
        True,
    )


def test_a_line_to_zero_tells_how_trainer_counts():
    history = [{"step": step, "learning_rate": 5e-5 * (126 - step) / 125} for step in range(10, 121, 10)]
    state = {"max_steps": 125, "best_global_step": None, "log_history": history}
    found = fit(write("trainer_state.json", json.dumps(state)))
    assert (found.peak, found.floor, found.warmup_updates) == (5e-5, 0, 0)


def test_counters_that_go_past_the_decay_give_the_total():
    lines = [
        f"epoch: {epoch + 1}/20, iter: {i}/100, lr: {0.01 * cosine((epoch * 100 + i) / 1500):.6e}"
        for epoch in range(10)
        for i in range(0, 100, 10)
    ]
    found = fit(write("train.log", "\n".join(lines) + "\n"))
    assert (found.total_updates, found.decay_end) == (2000, 1500)


def test_runs_of_unlike_lengths_are_no_epochs_and_a_duration_is_no_step():
    rows = (f"{t},0.37,{1e-3 * cosine(t / 400)!r}\n" for end in (100, 900, 400) for t in range(end))
    assert fit(write("log.csv", "step,time/step,lr\n" + "".join(rows))).total_updates == 400


def test_a_first_record_of_settings_is_passed_over():
    records = [{"lr": 1e-3}, *({"step": t, "train/lr": 1e-3 * cosine(t / 50)} for t in range(50))]
    assert fit(write("log.jsonl", "".join(json.dumps(record) + "\n" for record in records))).total_updates == 50


def test_rows_without_a_step_say_that_a_given_length_is_of_no_use():
    log = write("log.csv", "loss,lr\n" + "".join(f"2.5,{1e-3 * cosine(t / 100)!r}\n" for t in range(100)))
    found = fit(log, total=5000)
    assert (found.decay, found.peak, found.total_updates) == ("cosine", 1e-3, None)
    assert found.notes[-1].startswith("No length is stated, and total cannot be used, since no column is named")
