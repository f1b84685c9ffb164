"""Recognition, the words of errors in Python, and what a source remembers of its keys."""

import json
from enum import Enum
from types import SimpleNamespace

import pytest
from helpers import write

from lrsched_cli import LrschedError, load
from lrsched_cli.analysis.rescale.change import change_plan
from lrsched_cli.errors import MissingFacts, Unsupported
from lrsched_cli.sources.resolve import changed_keys, load_source, resolve_carried, revised, source_of_schedule
from lrsched_cli.sources.source import Overrides

TRAINER = {"learning_rate": 1e-3, "max_steps": 100, "warmup_steps": 10, "lr_scheduler_type": "cosine"}
SPEC = {"peak": 1.0, "warmup": 10, "total": 110, "decay": "linear"}
BATCH = {"batch_size": 8, "workers": 2}


def test_equal_claims_are_an_error(lrsched):
    both = TRAINER | {"sched": "cosine"}
    assert lrsched("show", write("c.json", json.dumps(both))).refused("--framework transformers", "--framework timm")
    with pytest.raises(LrschedError, match="framework='transformers' or framework='timm'"):
        load(both)
    assert load(both, framework="hf").total == 100


def test_a_wrapper_wins_over_what_it_wraps():
    assert load_source(TRAINER | {"finetuning_type": "lora"}).framework == "llamafactory"


def test_a_rate_and_a_length_do_not_make_a_foreign_file_trainers():
    common = {"learning_rate": 1e-3, "max_steps": 100}
    assert load_source(common).framework == "transformers"
    assert load_source(common | {"n_layers": 4, "save_strategy": "no"}).framework == "transformers"
    with pytest.raises(Unsupported, match="unknown kind"):
        load(common | {"n_layers": 4})


def test_a_file_without_peak_and_total_is_a_spec_if_all_its_keys_are_meant_for_one():
    assert load({"W": 10, "decay": "linear"}, peak=1, total=110).lr(60) == 0.5
    with pytest.raises(LrschedError, match="did you mean peak"):
        load({"lr": 1, "warmpu": 5})
    with pytest.raises(Unsupported, match="unknown kind of config with warmup = 5"):
        load({"warmup": 5, "n_layers": 4})


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ({"num_train_epochs": 2}, ("workers", "dataset_size")),
        ({"peak": 1, "total": "3 epochs"}, ("batch_size", "dataset_size")),
        (TRAINER | {"deepspeed": "ds.json"}, ("deepspeed",)),
        (None, ("peak", "total")),
    ],
)
def test_missing_facts_are_named_as_keywords(source, keys):
    with pytest.raises(MissingFacts) as raised:
        load(source)
    assert raised.value.keys == keys
    assert all(f"{key}=" in str(raised.value) for key in keys)
    assert "--" not in str(raised.value)


@pytest.mark.parametrize(
    "arguments",
    [
        {"peak": -1, "total": 5},
        {"source": TRAINER, "warmup": "x"},
        {"source": TRAINER, "framework": "hf@new"},
        {"source": TRAINER | {"num_warmup_steps": 5}},
        {"call": "StepLR(opt, size=5)", "peak": 1},
        {"call": "OneCycleLR(opt, 1, 100)", "total": 200},
        {"source": 5},
    ],
)
def test_python_errors_name_no_flags(arguments):
    with pytest.raises(LrschedError) as raised:
        load(**arguments)
    assert "--" not in str(raised.value)


def changes(old, new, **facts):
    return changed_keys(load_source(old, **facts), load_source(new, **facts))


def test_changed_keys_count_a_default_as_its_value():
    config = {"lr_scheduler_type": "cosine", "learning_rate": "2e-5", "logging_steps": 1}
    facts = {"workers": 1, "dataset_size": 80}
    assert changes(config, config | {"num_train_epochs": 5}, **facts) == {"num_train_epochs": (3, 5)}
    assert changes(config, config | {"num_train_epochs": 3, "learning_rate": 2e-5, "logging_steps": 9}, **facts) == {}
    assert changes(SPEC, SPEC | {"total": "1k", "floor": "10%", "cycles": 1}) == {
        "total": (110, 1000),
        "floor": (0, "10%"),
    }


def test_changed_keys_reach_into_sections():
    edited = TRAINER | {"lr_scheduler_kwargs": '{"num_cycles": 2}'}
    assert changes(TRAINER, edited) == {"lr_scheduler_kwargs.num_cycles": (0.5, 2)}


@pytest.mark.parametrize(
    "more",
    [
        {"finetuning_type": "lora", "lr_scheduler_type": "warmup_stable_decay"},
        {"deepspeed": {"scheduler": {"type": "WarmupCosineLR", "params": {"total_num_steps": "auto"}}}},
    ],
)
def test_values_that_follow_from_an_edit_are_not_edits(more):
    assert changes(TRAINER | more, TRAINER | more | {"max_steps": 200}) == {"max_steps": (100, 200)}


def test_a_runs_own_length_is_not_an_edit():
    saved = TRAINER | {"max_steps": -1, "num_train_epochs": 3.0}
    old = resolve_carried("run", saved, 30, Overrides())
    new = resolve_carried("run", saved | {"num_train_epochs": 5.0}, 50, Overrides())
    typed = load_source({**saved, "max_steps": None, "num_train_epochs": 5}, workers=1, dataset_size=80)
    assert (old.schedule.total, new.schedule.total, typed.schedule.total) == (30, 50, 50)
    assert changed_keys(old, new) == changed_keys(old, typed) == {"num_train_epochs": (3, 5)}


def test_live_arguments_are_known_by_their_base_class():
    class TrainingArguments(SimpleNamespace):
        pass

    class Config(TrainingArguments):
        pass

    kind = Enum("SchedulerType", {"COSINE": "cosine"}).COSINE
    state = SimpleNamespace(num_processes=4)
    state.itself = state
    schedule = load(Config(**TRAINER | {"lr_scheduler_type": kind, "distributed_state": state}))
    assert (schedule.lr(55), schedule.batches.first.global_batch) == (pytest.approx(5e-4), 32)


def test_a_bare_schedule_can_be_revised():
    assert revised(source_of_schedule("plan", load(SPEC)), {"total": 210}).schedule.lr(110) == 0.5


def test_a_bare_schedule_is_rescaled_as_its_spec_is():
    def after(source, targets, at):
        return change_plan(source, targets, at).after

    steps = [({"workers": 4}, 50), ({"total": 200}, 60), ({"batch_size": 16}, 100)]
    spec, bare = load_source(SPEC | BATCH), load(SPEC | BATCH)
    for targets, at in steps:
        spec = load_source(change_plan(spec, {key: str(value) for key, value in targets.items()}, at).spec)
        bare = after(source_of_schedule("plan", bare), targets, at)
        assert bare.total == spec.schedule.total
        assert bare.lr(range(bare.total)).tolist() == pytest.approx(spec.schedule.lr(range(bare.total)).tolist())


@pytest.mark.parametrize(
    ("targets", "options", "words"),
    [
        ({"workers": 4}, {}, r"Pass batch_size= to load\(\.\.\.\)"),
        ({"total": "2M examples"}, {}, r"^total counts examples\. Pass batch_size="),
        ({"total": 20}, {"at": 50}, r"^total=20: .* lower at\.$"),
        ({"total": 200}, {"at": -1}, "^at is -1"),
        ({"total": 200}, {"rule": "sqrt"}, "^scale_lr follows a change of batch. Add batch_size="),
        ({"workers": 4}, {"rule": "cubic"}, "^scale_lr is 'cubic'"),
        ({"workers": 0}, {}, "^workers is 0"),
        ({"gpus": 4}, {}, "did you mean workers"),
        ({}, {}, "say what changes"),
    ],
)
def test_rescale_speaks_of_keywords(targets, options, words):
    with pytest.raises(LrschedError, match=words):
        change_plan(load_source(SPEC), targets, **options)
