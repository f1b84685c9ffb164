"""Console logs in layouts that no code was written for, and counters that start over in each epoch."""

import json
import random
from contextlib import suppress

import pytest
from helpers import SPEC, seeds, write

from lrsched_cli import LrschedError, load
from lrsched_cli.evidence.following import FollowedLog
from lrsched_cli.evidence.logs import read_log
from lrsched_cli.evidence.records import LogOptions

LR = load(peak=1e-3, floor=1e-4, warmup=20, total=200).lr
STEPS = list(range(5, 201, 5))
OPENING = """Namespace(lr=0.5, epochs=4, step=30)
Using lr schedule, with warmup
{"name": "run", "lr": 0.5}
the learning rate and step follow
lr: 0.5
max_lr 0.5, min lr 0.01, warmup steps 20
"""
# s counts updates from 1; e and i are the epoch and the update within it, from 1.
LAYOUTS = [
    "step{s} loss2.5 lr{lr:.4e}",
    "{s} steps, 2.5 loss, {lr:.4e} lr",
    "{s}it [00:01, 8.0it/s, loss={noise}.{s}, lr={lr:.4e}]\r",
    "lr {lr:.4e} | step {s} | 12 ms/step",
    "\x1b[31mstep: {s} \x1b[33mcurrent_lr: {lr:.4e}\x1b[39m",
    "[{e}/4][{i}/50]\tLoss 0.3 (0.4)\tLR {lr:.4e} (9.0e-01)",
    "Train: {e} [{i:4}/50 ( 10%)]  Time: 0.1s,  100/s  LR: {lr:.4e}",
    "Train: [{e}/4][{i}/50]\teta 0:01:02 lr {lr:.8f}\t mem 99MB",
    "01/02 16:23:03 - mmengine - INFO - Epoch(train) [{e}][{i:3}/50]  base_lr: {lr:.4e} lr: {lr:.4e}",
    "[01/02 16:23:03 d2.utils.events]:  eta: 0:01:00  iter: {s}  total_loss: 1.2  lr: {lr:.5g}  max_mem: 20M",
    "[epoch:{e:3}, iter:{s:8,}, lr:({lr:.4e},)] l_pix: 1.0e-02",
    "[4242] [{s}] acc {noise}/100 learning_rate={lr!r}",
    "Epoch {e}, batch {i}/50, global step {s}, best epoch 1, Learning Rate = {lr:.8f}.",
    "Epoch{e} Iter{s} lr=tensor({lr:.4e}, device='cuda:0')",
    "{{'loss': 1.5, 'learning_rate': {lr!r}, 'epoch': 0.5, 'step': {s}}}",
    "step {s} loss 2.5\n  tokens 4096\n  learning rate: {lr:.4e}",
    "Epoch {e}/4\n({i} of 50) lr {lr:.4e}",
    "Epoch [{e}][{i}/50] lr {lr:.4e}\nTest: [{e}][3/7] lr 0.5\nTest: [{e}][6/7] lr 0.5",
    "0: step {s} lr {lr:.4e}\n1: step {s} lr {lr:.4e}",
    "Epoch {e}: 10%|#  | {i}/50 [00:01<00:02, 8.0it/s, loss={noise}.{s}, lr={lr:.4e}]\r",
]


def printed(layout, steps=STEPS, length=50, rate=LR):
    rng = random.Random(0)
    fields = ({"s": s, "e": (s - 1) // length + 1, "i": (s - 1) % length + 1, "lr": rate(s - 1)} for s in steps)
    return "".join(layout.format(noise=rng.randrange(100), **each) + "\n" for each in fields)


def read(text, **options):
    return read_log(write("log.txt", text), LogOptions(**options))


def assert_rows(log, steps=STEPS):
    assert (log.unit, log.unplaced, log.groups[0].steps.tolist()) == ("updates", None, steps)
    assert log.groups[0].rates == pytest.approx([LR(s - 1) for s in steps], rel=1e-4, abs=1e-8)


@pytest.fixture
def audit(lrsched):
    write("config.yaml", SPEC)
    return lambda content, *flags: lrsched("audit --json", write("log.txt", content), *flags)


@pytest.mark.parametrize("count", [1, 500])
def test_settings_printed_as_json_come_first(count):
    settings = json.dumps({f"key{n}": n for n in range(count)}, indent=2)
    assert_rows(read(f"\n{settings}\n" + printed("step {s} lr {lr:.4e}")))


def test_a_rows_own_epoch_outranks_the_summary_before_it():
    rows = printed("Train: [{e}/4][{i}/50] lr {lr:.4e}").splitlines(keepends=True)
    assert_rows(read("".join("".join(rows[10 * e : 10 * e + 10]) + f"EPOCH {e + 1} took long\n" for e in range(4))))


def test_a_bar_without_a_total_in_each_epoch():
    steps = list(range(1, 201))
    assert_rows(read(printed("Epoch {e}: {i}it [00:01, 8.0it/s, loss=1.{s}, lr={lr:.4e}]", steps)), steps)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    assert_rows(read(OPENING + printed(layout)))


@pytest.mark.parametrize(
    "layout",
    [
        "Epoch {s}/9\n50/50 [====] - 2s 1ms/step - loss: 0.5 - val_loss: 0.6 - lr: {lr:.4e}",
        "Epoch {s:05}: LearningRateScheduler setting learning rate to {lr:.8f}.",
        "Learning rate for epoch {s} is {lr:.4e}",
        "Epoch {s} acc {noise}/100 lr {lr:.4e}",
        "==> Epoch {s}\nSaved, best epoch 1\nlr: {lr:.4e}",
        "Epochs: 10%|#  | {s}/9 [00:01<00:02, 8.0it/s, lr={lr:.4e}]",
    ],
)
def test_one_row_an_epoch(layout):
    log = read(printed(layout, range(2, 10)))
    assert (log.unit, log.groups[0].steps.tolist()) == ("epochs", list(range(2, 10)))
    assert log.groups[0].rates == pytest.approx([5e-5 * t for t in range(1, 9)])


def test_a_rate_under_another_name():
    assert_rows(read(printed("n {s} eta {lr:.4e}"), lr_key="eta", step_key="n"))
    assert_rows(read(printed("{s}: 2.5 loss, {lr:.4e} eta, 3 s"), lr_key="eta"))


@pytest.mark.parametrize(
    "layout",
    [
        "Epoch[{e}] Iter[{i}/50] loss 2.5, Base Lr: {lr:.4e}",
        "Epoch {e}\n({i}/50) base_lr={lr:.4e}",
        "step {s} base lr 0.{s}\nlr {lr:.4e}",
    ],
)
def test_a_base_rate_that_moves_is_the_rate_if_there_is_no_other(layout):
    assert_rows(read(OPENING + printed(layout)))


@pytest.mark.parametrize(
    "text", [printed("step {s} base_lr 0.001"), "epoch 1 base_lr 0.1\nepoch 2 base_lr 0.2\nepoch 3 base_lr 0.1\n"]
)
def test_any_other_base_rate_may_be_a_setting(audit, text):
    assert audit(text).refused("'base_lr'", "--lr-key")


def test_a_lone_rate_among_settings_proves_nothing(audit):
    assert audit("batch = 8\nLearning rate: 0.001, momentum: 0.9\nready\n").refused("setting", "--lr-key")
    assert not audit("batch = 8, learning rate: 0.001, momentum: 0.9\nready\n").json["ok"]


def test_a_comment_in_a_printed_config_is_no_position():
    log = read("solver:\n  # with this many images, one whole epoch is 50\n" + printed("iter {s} lr {lr:.4e}"))
    assert "epochs" not in log.counters
    assert_rows(read(printed("# Epoch {e}\n({i}/50) lr {lr:.4e}")))


def test_nodes_that_lag_behind():
    steps = [s for pair in zip(STEPS[::2], STEPS[1::2], strict=True) for s in pair * 3]
    log = read(printed("step {s} lr {lr:.4e}", steps))
    assert_rows(log)
    assert (log.start_over, log.notes) == (None, ())


@pytest.mark.parametrize("layout", ["2027-01-02 16:15:04 step {s} lr {lr:.4e} loss 2", '{{"step": {s}, "lr": {lr!r}}}'])
def test_a_line_torn_at_any_place(layout):
    torn = printed(layout, [105])
    for cut in range(1, len(torn) - 1):
        log = read(printed(layout, STEPS[:20]) + torn[:cut] + printed(layout, STEPS[17:]))
        series = log.groups[0]
        assert (len(log.groups), len(series.steps)) == (1, len(STEPS))
        assert series.rates == pytest.approx([LR(s - 1) for s in series.steps], rel=1e-4)


def test_tables_with_a_counter_within_epochs():
    every = list(range(1, 201))
    assert_rows(read("epoch,batch,lr\n" + printed("{e},{i},{lr!r}", every)), every)
    rows = [{"epoch": (s - 1) // 50, "iter": (s - 1) % 50 + 1, "lr": LR(s - 1)} for s in every]
    assert_rows(read(json.dumps(rows)), every)


def test_an_epoch_of_unknown_length_cannot_convict(audit):
    assert audit(printed("epoch {e} iter {i} lr {lr:.4e}")).json["ok"]
    steps = [s for s in range(1, 201) if (s - 1) % 53 % 5 == 4]
    assert audit(printed("epoch {e} iter {i} lr {lr:.4e}", steps, length=53)).refused("an epoch's length")


def test_a_first_epoch_that_may_count_from_either_cannot_convict(audit):
    assert audit(printed("Epoch [{e}][{i}/50] lr {lr:.4e}", STEPS[10:30])).json["ok"]
    from_zero = printed("Epoch [{e}][{i}/50] lr {lr:.4e}", STEPS[10:30], rate=lambda t: LR(t + 50))
    assert audit(from_zero).json["ok"]
    other = printed("Epoch [{e}][{i}/50] lr {lr:.4e}", STEPS[10:30], rate=lambda t: LR(t) / 2)
    assert audit(other).refused("from 0 or from 1")


@pytest.mark.parametrize("flags", [(), ("--accumulation", 4)])
@pytest.mark.parametrize("last", [300, 800])
def test_a_counter_of_microbatches_cannot_convict(audit, last, flags):
    log = printed("Epoch [{e}][{i}/200] lr {lr:.4e}", range(10, last, 10), 200, lambda t: LR(t // 4))
    assert audit(log, *flags).refused("microbatches")


def test_a_bar_whose_count_is_stale_cannot_convict(audit):
    """The postfix is set at every tenth update, and the count drawn at every seventh."""
    draws, postfix = [], ""
    for t in range(200):
        postfix = f", lr={LR(t):.4e}" if t % 10 == 0 else postfix
        bar = f"  1%|# | {t // 7 * 7}/200 [00:01<00:02, 70it/s"
        draws += [f"\r{bar}{draws[-1].partition('it/s')[2] if draws else ']'}"] * (t % 7 == 0)
        draws += [f"\r{bar}{postfix}]"] * (t % 10 == 0)
    assert audit("".join(draws)).refused("drawn too seldom")


@pytest.mark.parametrize("layout", [LAYOUTS[2], LAYOUTS[13], LAYOUTS[14], LAYOUTS[16]])
def test_a_long_log_in_pieces_is_thinned_and_stays_in_place(layout):
    text = OPENING + printed(layout.replace("50", "5000"), range(1, 20_001), 5000, lambda t: (t + 1) * 1e-8)
    path, rng, at = write("log.txt", ""), random.Random(0), 0
    followed = FollowedLog(path, LogOptions())
    while at < len(text):
        size = rng.choice([77, 900, 150_001])
        with path.open("a") as file:
            file.write(text[at : at + size])
        at += size
        followed.read()
        if at > 2000:
            followed.thin(followed.log())
    series = followed.log().groups[0]
    assert (series.steps[0], series.steps[-1]) == (1, 20_000)
    assert len(series.steps) < 10_000
    assert series.rates == pytest.approx(series.steps * 1e-8)


@pytest.mark.parametrize("seed", seeds(3))
def test_shuffled_words_give_rows_or_an_error(seed):
    rng = random.Random(seed)
    tokens = [
        *"[](),/:=%|\n\r ",
        "%|#| ",
        "lr ",
        "epoch ",
        "step ",
        "0",
        "1/0",
        "7/7 ",
        "9" * 25,
        "1e+99",
        "-1",
        "٣",
        "1,000",
    ]
    for _ in range(150):
        lines = [rng.choice(LAYOUTS) for _ in range(rng.randint(1, 2))]
        text = "\n".join(lines)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(tokens) + text[at + rng.choice([0, 0, 3]) :]
        try:
            log = printed(text, rng.choices(STEPS, k=rng.choice([1, 2, 30])) if rng.random() < 0.5 else STEPS)
        except (KeyError, ValueError, IndexError, TypeError, AttributeError):  # the mutation hit a field
            continue
        with suppress(LrschedError):
            series = read(log, with_loss=True).groups[0]
            assert (series.steps[1:] > series.steps[:-1]).all()


def test_false_starts_give_way_to_the_last_launch():
    assert_rows(read(printed("step {s} lr {lr:.4e}", STEPS[:3] + STEPS[:8] + STEPS)))


def test_an_unnamed_count_in_ones_is_not_taken_for_updates(lrsched):
    assert read(printed("[{s}/30] val_loss 0.5 lr {lr:.4e}", range(1, 31))).unit == "epochs"
    path = write("log.txt", printed("[{s}/200] loss 0.5 lr {lr:.4e}", range(1, 201)))
    assert lrsched("fit", path).refused("--step-key counter")
    assert lrsched("fit --json --step-key counter", path).json["total_updates"] == 200


def test_a_finished_trainer_run_gives_its_interval():
    lines = [f"{{'loss': 0.5, 'learning_rate': {LR(s)!r}, 'epoch': {s / 100:.2f}}}\n" for s in range(15, 200, 15)]
    bar, end = "  0%|  | 0/200 [00:00<?, ?it/s]\n", "{'train_runtime': 6.0, 'train_loss': 0.3, 'epoch': 2.0}\n"
    assert read(bar + "".join(lines) + end).groups[0].steps.tolist() == list(range(15, 200, 15))
    with pytest.raises(LrschedError, match="carry no step"):
        read(bar + "".join(lines[3:]) + end)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "layout", ["[{i}/50] lr {lr:.4e}", "10%|#  | {i}/50 [00:01<00:02, 8.0it/s, n={s}, lr={lr:.4e}]"]
)
def test_an_epoch_that_is_named_at_its_end(layout, first):
    epochs = [printed(layout, STEPS[10 * e : 10 * e + 10]) + f"Epoch {e + first} loss 0.5\n" for e in range(4)]
    assert_rows(read("".join(epochs)))


def test_a_line_printed_after_a_bar():
    assert_rows(read(printed("Batch:  0%|  | 0/98 [00:00<?, ?it/s, loss=1]step {s} lr {lr:.4e}")))


def test_a_pair_of_counts_is_no_fraction():
    assert "not by its total" in read(printed("Batch {e}/{i} lr {lr:.4e}")).unplaced


def test_the_settings_of_several_launches_cannot_convict(audit):
    epochs = [f"Epoch {epoch}/9\nloss 2.5\n" for epoch in range(1, 10)]
    launches = (f'settings:\n  "lr": 0.0{length}1234,\n' + "".join(epochs[:length]) for length in range(2, 9))
    result = audit("".join(launches), "--updates-per-epoch", "20")
    assert result.code == 2
    assert "one rate for each launch" in result.err
