"""A framework's defaults never stand in for what a file states in another way."""

import pytest
from helpers import write

from lrsched_cli import LrschedError, load
from lrsched_cli.errors import MissingFacts
from lrsched_cli.sources.resolve import load_source

TRAINER = {"learning_rate": 1e-3, "max_steps": 100, "lr_scheduler_type": "cosine"}
FACTS = {"workers": 1, "dataset_size": 10_000}


@pytest.mark.parametrize("framework", ["transformers", "trl", "llamafactory", "timm", "torchtitan", "nanogpt"])
@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.yaml", "fit:\n  args:\n    learning_rate: 0.1", "fit.args.learning_rate|peak="),
        ("a.yaml", "model: m\nbatch_size: 4\nweight_decay: 0.1", "no schedule key"),
        ("a.sh", "python a.py optim.warmup_steps=5", "optim.warmup_steps"),
        ("a.py", "learning_rate = 0.1\nargs = Config(warmup_steps=5)", "Python script"),
        ("a.ipynb", '{"cells": [], "nbformat": 4}', "notebook"),
    ],
)
def test_a_forced_framework_refuses_what_it_cannot_read(framework, name, text, words):
    with pytest.raises(LrschedError, match=words):
        load(write(name, text), framework=framework, **FACTS)


def test_a_recognised_file_with_a_nested_key_is_refused_too():
    with pytest.raises(LrschedError, match=r"more\.warmup_ratio"):
        load(TRAINER | {"more": {"warmup_ratio": 0.1}})


def test_a_foreign_key_is_a_finding_once_its_value_is_stated():
    config = TRAINER | {"num_warmup_steps": 5}
    with pytest.raises(LrschedError, match="Set warmup_steps instead, or pass warmup="):
        load(config, framework="transformers")
    source = load_source(config, framework="transformers", warmup=5)
    assert (source.schedule.lr(5), [finding.code for finding in source.findings]) == (1e-3, ["ignored_key"])


@pytest.mark.parametrize(
    "code", ["args = Arguments(learning_rate=1)", "def main():\n    pass", "cfg.lr = 1", "add('--warmup-iters', 5)"]
)
def test_a_script_with_nanogpts_names_is_not_its_config(code):
    with pytest.raises(LrschedError, match="Python script"):
        load(write("a.py", f"n_embd = 384\n{code}"))


def test_a_config_may_have_code_that_says_nothing_of_the_schedule():
    assert load(write("a.py", "max_iters = 9\nos.makedirs('out', exist_ok=True)")).total == 10


def test_plain_python_settings_are_read():
    assert load(write("a.py", "learning_rate = 1\nmax_steps = 10"), framework="transformers").lr(5) == 0.5


@pytest.mark.parametrize("words", ["--gradient_checkpointing $MORE", "--my_switch ${SCHED_ARGS[@]}"])
def test_unknown_words_after_a_switch_are_refused(words):
    script = f"source gone.sh\npython t.py --lr_scheduler_type linear --max_steps 10 {words}"
    with pytest.raises(LrschedError, match="may hold more flags"):
        load(write("a.sh", script))


def test_an_unknown_value_is_not_taken_for_flags():
    script = "source gone.sh\npython t.py --num_train_epochs 1 --max_steps 10 --train_file $TRAIN --bf16 $BF16"
    assert load(write("a.sh", script)).total == 10


def test_a_change_of_batch_needs_the_workers():
    changes = [{"at": 50, "workers": 16}]
    with pytest.raises(MissingFacts) as raised:
        load(TRAINER, batch_changes=changes)
    assert raised.value.keys == ("workers",)
    assert load(TRAINER, batch_changes=changes, workers=4).batches.consumed(60) == 50 * 32 + 10 * 128


@pytest.mark.parametrize(("framework", "needs_none"), [("nanogpt", True), ("transformers", False)])
def test_which_loops_need_no_scheduler_state(framework, needs_none):
    source = load_source({"learning_rate": 1e-3}, framework=framework, total=5000)
    assert source.needs_no_scheduler_state is needs_none
