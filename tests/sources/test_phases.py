"""The spec's `phases`: its rates, its errors, and every command that writes it back."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SAMPLES, random_phases, seeds, write

from lrsched_cli import LrschedError, Scheduler, load, rescale
from lrsched_cli.training.stored_state import from_state

FIVE = SAMPLES / "phases.yaml"


def phased(*phases, **keys):
    return load({"peak": 1.0, "total": 10, "phases": list(phases)} | keys)


def test_the_sample_by_hand():
    rates = {0: 1e-5, 150: 5.05e-4, 300: 1e-3, 40_000: 1e-3, 40_500: 7.625e-4, 41_000: 5.25e-4, 80_000: 5.25e-4}
    rates |= {85_000: 2.625e-4, 100_000: 0, 200_000: 0}
    assert load(FIVE).lr(list(rates)).tolist() == pytest.approx(list(rates.values()), rel=1e-14)


@pytest.mark.parametrize(
    ("keys", "falling", "rising"),
    [
        ({"shape": "linear"}, 0.765625, 0.296875),
        ({"shape": "cosine"}, 0.8627063, 0.1997937),
        ({"shape": "polynomial", "power": 2}, 0.58984375, 0.47265625),
        ({"shape": "one_minus_sqrt"}, 0.53125, 0.53125),
        ({"shape": "exponential"}, 0.5, 0.125),
    ],
)
def test_a_quarter_of_the_way_between_1_and_a_sixteenth(keys, falling, rising):
    schedule = phased({"length": 4, "from": 1, "to": 0.0625} | keys, {"length": 4, "to": 1} | keys)
    assert schedule.lr([0, 4, 8, 9]).tolist() == [1, 0.0625, 1, 1]
    assert schedule.lr([1, 5]).tolist() == pytest.approx([falling, rising], rel=1e-6)


def test_a_jump_an_empty_phase_and_a_tail():
    schedule = phased({"length": 0, "to": 1}, {"length": 2}, {"length": 2, "from": 0.5}, {"length": 2, "to": 0.25})
    assert schedule.lr(range(8)).tolist() == [1, 1, 0.5, 0.5, 0.5, 0.375, 0.25, 0.25]
    assert schedule.phases == [(0, "stable"), (2, "stable_2"), (4, "decay"), (6, "floor"), (10, "end")]


def test_shares_that_make_the_whole_end_at_the_total():
    schedule = phased({"length": "15%", "to": 1}, {"length": "50%"}, {"length": "35%", "to": 0})
    assert [first for first, _ in schedule.phases] == [0, 2, 7, 10]


def test_a_length_counts_at_the_batch_of_its_own_phase():
    changes = [{"at": 4, "workers": 2}]
    schedule = phased({"length": 4, "to": 1}, {"length": "8 examples"}, {"to": 0}, batch_size=2, batch_changes=changes)
    assert schedule.phases[2] == (6, "decay")


@pytest.mark.parametrize("shape", ["linear", "cosine", "polynomial", "one_minus_sqrt"])
def test_one_warmup_and_one_decay_is_a_case_of_it(shape):
    common = {"peak": 3e-4, "total": 1000}
    short = load(common | {"warmup": 37, "decay_start": "60%", "decay_end": 900, "floor": "10%", "decay": shape})
    phases = [{"length": 37, "to": "100%"}, {"until": "60%"}, {"until": 900, "to": "10%", "shape": shape}]
    long = load(common | {"phases": phases})
    assert (long.segments, long.phases, long.warmup) == (short.segments, short.phases, 37)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[{until: 50, to: 1}, {until: 40}]", "phase 2: it ends at update 40, so it overlaps phase 1"),
        ("[{until: 50, to: 1}, {length: 51}]", "phase 2: it ends at update 101, past the total of 100"),
        ("[{until: 50, to: 1}, {to: -1e-4}]", "phase 2: to is -0.0001: it cannot be negative"),
        ("[{until: 50, to: 1}, {to: -5%}]", "phase 2: to is '-5%': it cannot be negative"),
        ("[{until: 50, to: 50}]", "phase 1: `to` is 50, above the peak"),
        ("[{to: 1}, {to: 0}]", "phase 1: it needs a length"),
        ("[{until: 100%, to: 1}, {to: 0}]", "phase 2: the phases before it already fill"),
        ("[{until: 5, length: 5}]", "phase 1: it has both"),
        ("[{to: 1, shape: exponential}]", "phase 1: an exponential never leaves or reaches 0"),
        ("[{to: 1, power: 2}]", "phase 1: shape linear does not use power"),
        ("[{shape: cosine}]", "phase 1: it holds its rate"),
        ("[{lenght: 5}]", "phase 1: unknown key 'lenght'; did you mean length?"),
        ("[{length: 1 epoch}]", "dataset_size"),
        ("[5]", "phase 1: write a list"),
        ("[]", "write a list of 1 to 200 phases"),
        ("[{to: 1}]\nwarmup: 5", "warmup is 5: `phases` replaces it"),
    ],
)
def test_bad_phases(lrsched, text, words):
    write("bad.yaml", f"peak: 1\ntotal: 100\nphases: {text}\n")
    result = lrsched("show bad.yaml")
    assert result.code == 2
    assert words in " ".join(result.err.split())


def test_commands_name_each_phase(lrsched):
    names = ["warmup", "stable", "decay", "stable_2", "decay_2"]
    shown = json.loads(lrsched("show --json", str(FIVE)).out)
    assert [phase["name"] for phase in shown["phases"]] == names
    assert list(shown["phases"][2].values()) == [3, "decay", 40_000, 41_000, 1e-3, 5.25e-4, "linear"]
    table = lrsched("table", str(FIVE)).out
    assert "5 phases, peak 1e-3" in table
    assert set(names) <= set(table.split())
    assert set(names) <= set(load(FIVE).plot().axes[0].get_legend_handles_labels()[1])


@pytest.mark.parametrize("suffix", ["yaml", "json", "toml"])
def test_init_writes_them(lrsched, suffix):
    phases = "[{length: 2, to: 100%}, {until: 60%}, {to: 0}]"
    assert lrsched(f"init --peak 1 -T 10 -o plan.{suffix} --phases", phases).code == 0
    assert load(f"plan.{suffix}").lr([1, 6, 7]).tolist() == [0.5, 1, 0.75]


def test_decay_start_is_a_flag(lrsched):
    shown = json.loads(lrsched("show --peak 1 -T 10 --decay linear --decay-start 60% --json").out)
    assert (shown["decay_start"], shown["last_lr"]) == (6, 0.25)


@pytest.mark.parametrize("seed", seeds(20))
def test_a_stored_plan_is_the_same_plan(seed):
    schedule = load(random_phases(random.Random(seed)))
    optimizer = SimpleNamespace(param_groups=[{"lr": schedule.peak}])
    state = json.loads(json.dumps(Scheduler(optimizer, schedule).state_dict()))
    assert state["format_version"] == 1
    Scheduler(optimizer, schedule).load_state_dict(state)
    with pytest.raises(LrschedError, match="another schedule"):
        Scheduler(optimizer, load(FIVE)).load_state_dict(state)
    stored = from_state(state)[0]
    assert (stored, stored.phases) == (schedule, schedule.phases)
    updates = np.arange(schedule.total)
    assert rescale(stored, total=schedule.total).schedule.lr(updates) == pytest.approx(schedule.lr(updates), rel=1e-12)
