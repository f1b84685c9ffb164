"""Specs as people write them, and as they get them wrong."""

import pytest
from helpers import SAMPLES, write

from lrsched_cli import load

FACTS = {"peak": 1, "total": 100, "batch_size": 4, "accumulation": 2, "sequence_length": 10, "dataset_size": 50}


@pytest.mark.parametrize(
    ("length", "updates"),
    [
        ("7%", 7),
        ("0.5 %", 1),
        ("3 epochs", 21),
        ("1.5 Epochs", 11),
        ("81 examples", 11),
        ("0.8k tokens", 10),
        ("1e1", 10),
    ],
)
def test_units_round_up_exactly(length, updates):
    assert load(FACTS, warmup=length).warmup == updates


def test_units_follow_batch_changes():
    changes = [{"at": 7, "accumulation": 4}]  # epochs of 7 updates, then of 4
    assert load(FACTS, total="3 epochs", batch_changes=changes).total == 15
    assert load(FACTS, total="100 examples", batch_changes=changes).total == 10


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "\ufeffpeak: 3e-4\r\nwarmup: 1e3\r\ntotal: 100_000\r\n"),
        ("a.yml", 'PEAK: "0.0003"\nW: "1000"\nT: 100k\nUpdate-Zero: Zero\nfloor:\n'),
        ("a.yaml", "peak: 0,0003\nwarmup: 1%\ntotal: 100,000\n"),
        ("a.json", '{"peak": 3e-4, "warmup": 1000, "total": 1e5}'),
        ("a.toml", "peak = 3e-4\nwarmup = 1000\ntotal = 100_000\n"),
        ("no_suffix", "peak = 3e-4\nwarmup = 1000\ntotal = 100_000\n"),
    ],
)
def test_spellings(name, text):
    assert load(write(name, text)) == load(peak=0.0003, warmup=1000, total=100000)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["empty"]),
        ("# nothing\n", ["empty"]),
        ("- 1\n", ["key: value"]),
        ("peak: 1\ntotal: [1\n", ["YAML", "line"]),
        ("peak: 1\npeak: 2\ntotal: 9", ["duplicate", "peak"]),
        ("peak: 1\ntotal: 9\nT: 8", ["duplicate", "total"]),
        ("peak: 1\ntotal: 9\nwarmpu: 2", ["warmpu", "did you mean warmup"]),
        ("lr: 1\ntotal: 9", ["did you mean peak"]),
        ("warmup: 9", ["--peak --total"]),
        ("peak: .nan\ntotal: 9", ["peak", "nan", "finite"]),
        ("peak: -1\ntotal: 9", ["peak", "-1"]),
        ("peak: true\ntotal: 9", ["peak", "true", "number"]),
        ("peak: 1\nfloor: 2\ntotal: 9", ["floor", "above the peak"]),
        ("peak: 1\nwarmup: 10\ntotal: 9", ["warmup", "10", "9 updates"]),
        ("peak: 1\nwarmup: 0.1\ntotal: 90", ["warmup", "10%"]),
        ("peak: 1\ntotal: 3 epochs", ["--batch-size --dataset-size"]),
        ("peak: 1\ntotal: 3 fortnights", ["unit"]),
        ("peak: 1\ntotal: 50%", ["share"]),
        ("peak: 1\ntotal: 0", ["total"]),
        ("peak: 1\ntotal: 1000000001", ["1,000,000,000"]),
        ("peak: 1\ntotal: 1e999", ["total"]),
        ("peak: 1\ntotal: 9\ngamma: 0.5", ["gamma", "cosine does not use"]),
        ("peak: 1\ntotal: 9\ndecay: step\nevery: 2", ["gamma"]),
        ("peak: 1\ntotal: 9\ndecay: cosin", ["did you mean cosine"]),
        ("peak: 1\ntotal: 9\ndecay_end: 10", ["decay_end"]),
        ("peak: 1\ntotal: 9\nbatch_size: 1\nbatch_changes: [{at: 3, worker: 2}]", ["did you mean workers"]),
        ("peak: 1\ntotal: 9\ntotal_changes: [{at: 5, total: 5}]", ["must be above"]),
        ("peak: !!python/object/apply:os.getcwd []\ntotal: 9", ["peak", "number"]),
        ("peak: " + "[" * 5000, ["nested"]),
        ("#" * 10_000_001, ["10 MB"]),
        ("peak: 1".encode("utf-16"), ["UTF-16"]),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_input(lrsched, text, words):
    assert lrsched("show", write("my [red]$1.yaml", text)).refused("my [red]$1.yaml", *words)


def test_aliases_cannot_blow_up(lrsched):
    lists = "a0: &a0 [1]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 45))
    merges = "a0: &a0 {x: 1}\n" + "".join(f"a{i}: &a{i} {{<<: [*a{i - 1}, *a{i - 1}]}}\n" for i in range(1, 45))
    for text in (lists, merges):
        assert lrsched("show", write("a.yaml", text + "peak: *a44\ntotal: 9")).refused()


def test_a_missing_file(lrsched):
    assert lrsched("table nowhere.yaml").refused("nowhere.yaml")


def test_flags_override_the_file_and_take_the_old_decay_keys_along():
    schedule = load(SAMPLES / "step_decay.yaml", decay="linear", total=100, warmup=0)
    assert schedule.lr(50) == 0.05


@pytest.mark.parametrize(
    "path", sorted(set(SAMPLES.iterdir()) - {SAMPLES / "train.py", SAMPLES / "tutorial"}), ids=lambda path: path.name
)
def test_samples_load(lrsched, path):
    codes = [finding["code"] for finding in lrsched("show --json", path).json["findings"]]
    assert codes == ["ignored_key"] * (path.name == "trainer.yaml")
