"""`indexed_by: epochs`, with rates worked out by hand."""

import json
import math
import random
from fractions import Fraction
from types import SimpleNamespace

import pytest
from helpers import SAMPLES, seeds, write

from lrsched_cli import LrschedError, Scheduler, load

# Four epochs of four updates, at the rates 1, 0.75, 0.5 and 0.25.
LINE = {"peak": 1, "total": "4 epochs", "decay": "linear", "indexed_by": "epochs", "batch_size": 2, "dataset_size": 7}
TIMM = "sched: cosine\nlr: 0.1\nepochs: 10\nwarmup_epochs: 2\nwarmup_prefix: true\nbatch_size: 8\n"


def rates_of(schedule):
    return schedule.lr(range(schedule.total)).tolist()


def held(*pairs):
    return pytest.approx([rate for rate, updates in pairs for _ in range(updates)])


def spec(**keys):
    return write("spec.json", json.dumps(LINE | keys))


def test_the_rate_moves_once_an_epoch():
    assert rates_of(load(LINE)) == held((1, 4), (0.75, 4), (0.5, 4), (0.25, 4))
    late = load(LINE, warmup="1 epoch", decay_start="2 epochs")
    assert rates_of(late) == held((0, 4), (1, 8), (0.5, 4))


def test_a_stated_epoch_needs_no_dataset():
    keys = {"peak": 1, "total": "2 epochs", "indexed_by": "epochs", "updates_per_epoch": 3}
    assert rates_of(load(keys)) == held((1, 3), (0.5, 3))
    assert rates_of(load(call="StepLR(opt, 1, 0.5)", **keys)) == held((1, 3), (0.5, 3))
    with pytest.raises(LrschedError, match="updates_per_epoch"):
        load(LINE, updates_per_epoch=3, batch_changes=[{"at": 4, "workers": 2}])


def test_a_batch_change_within_an_epoch():
    schedule = load(LINE, batch_changes=[{"at": 6, "workers": 2}])
    assert rates_of(schedule) == held((1, 4), (0.75, 3), (0.5, 2), (0.25, 2))


@pytest.mark.parametrize("seed", seeds(20))
def test_epochs_under_many_batches_against_counting(seed):
    rng = random.Random(seed)
    changes = {at: rng.randint(1, 30) for at in sorted(rng.sample(range(1, 60), 4))}
    entries = [{"at": at, "batch_size": size} for at, size in changes.items()]
    schedule = load(LINE, dataset_size=29, total=80, decay="exponential", gamma=0.5, batch_changes=entries)
    done, size, expected = Fraction(0), 2, []
    for update in range(80):
        size = changes.get(update, size)
        expected.append(0.5 ** math.floor(done))
        done += Fraction(1, math.ceil(29 / size))
    assert rates_of(schedule) == pytest.approx(expected, abs=0)
    assert schedule.first_update("epochs", 2) == expected.index(0.25)


@pytest.mark.parametrize("at", [8, 9, 11])
def test_a_longer_run_keeps_the_epoch_under_way(lrsched, at):
    longer = lrsched("rescale --json --at", at, spec(), "--to", "total=6 epochs").json["spec"]
    assert rates_of(load(longer)) == held((1, 4), (0.75, 4), (0.5, 4), (0.375, 4), (0.25, 4), (0.125, 4))


def test_a_new_total_from_the_start(lrsched):
    for keys, expected in [({}, (1, 0.5)), ({"decay": "exponential", "gamma": 0.5}, (1, 0.25))]:
        shorter = lrsched("rescale --json", spec(**keys), "--to", "total=2 epochs").json["spec"]
        assert rates_of(load(shorter)) == held(*((rate, 4) for rate in expected))


def test_a_new_batch_keeps_each_epochs_rate(lrsched):
    assert "rate in each epoch is unchanged" in lrsched("rescale --to batch_size=3 -o new.yaml", spec()).out
    assert rates_of(load("new.yaml")) == held((1, 3), (0.75, 3), (0.5, 3), (0.25, 3))
    lrsched("rescale --to batch_size=3 --at 5 -o moved.yaml", spec())
    assert rates_of(load("moved.yaml")) == held((1, 4), (0.75, 4), (0.5, 3), (0.25, 3))
    assert lrsched("rescale --to batch_size=3", spec(updates_per_epoch=3)).refused("updates_per_epoch")


def test_timm_is_rescaled_by_its_own_epochs(lrsched):
    # timm drops the last batch: 100 examples make 12 updates of 8, or 6 of 16.
    command = "rescale --json --dataset-size 100 --workers 1 --to batch_size=16"
    report = lrsched(command, write("args.yaml", TIMM)).json
    assert (report["before"]["total_updates"], report["after"]["total_updates"]) == (144, 72)
    assert report["framework_keys"]["batch_size"] == 16


def test_the_flag_may_only_agree_with_a_framework(lrsched):
    timm = ["--dataset-size", 100, "--workers", 1, write("args.yaml", TIMM)]
    assert lrsched("show --json --indexed-by epochs", *timm).json["updates_per_epoch"] == 12
    assert lrsched("show --indexed-by updates", *timm).refused("once an epoch", "--indexed-by")
    assert lrsched("show --indexed-by epochs", SAMPLES / "trainer.yaml").refused("every update", "--indexed-by")


@pytest.mark.parametrize("source", [["--total", "100"], ["--call", "CosineAnnealingLR(opt, 10)"]])
def test_the_dataset_is_asked_for(lrsched, source):
    assert lrsched("show --peak 1 --indexed-by epochs", *source).refused("--dataset-size", "--batch-size")


def test_init_and_show(lrsched):
    lrsched("init -o a.yaml --peak 1 -W 4 -T 16 --indexed-by epochs --batch-size 2 --dataset-size 7")
    shown = " ".join(lrsched("show a.yaml").out.split())
    assert "once per epoch 1 4" in shown
    assert "No findings" in shown
    assert lrsched("show --json", spec(total=14, warmup=2)).json["findings"] == []
    assert "first epoch" in lrsched("show --json", spec(total=4)).json["findings"][0]["message"]


def test_a_scheduler_is_stepped_on_each_update_and_resumes():
    schedule, optimizer = load(LINE), SimpleNamespace(param_groups=[{"lr": 1.0}])
    scheduler = Scheduler(optimizer, schedule)
    for _ in range(7):
        scheduler.step()
    state, resumed = json.loads(json.dumps(scheduler.state_dict())), Scheduler(optimizer, schedule)
    resumed.load_state_dict(state)
    assert resumed.get_last_lr() == [0.75]
    resumed.step()
    assert resumed.get_last_lr() == [0.5]
    with pytest.raises(LrschedError, match="another schedule"):
        Scheduler(optimizer, load(LINE, indexed_by="updates")).load_state_dict(state)


def test_epochs_that_end_between_updates_are_not_rounded(lrsched):
    # The last 3/4 of epoch 1 takes 2.25 updates at the new batch.
    assert rates_of(load(LINE, batch_changes=[{"at": 5, "batch_size": 3}])) == held(
        (1, 4), (0.75, 4), (0.5, 3), (0.25, 3)
    )
    lrsched("rescale --at 5 --to batch_size=3 -o new.yaml", spec(), "--to", "total=7 epochs")
    assert rates_of(load("new.yaml")) == held((1, 4), (0.75, 4), *((eighths / 8, 3) for eighths in (5, 4, 3, 2, 1)))
    assert lrsched("show --json new.yaml").json["decay_end"] == 23
