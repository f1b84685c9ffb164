"""NeMo, GPT-NeoX, OLMo, nanotron, torchtune, llm-foundry and fairseq, against rates worked out by hand."""

import json
import math

import pytest
from helpers import write

from lrsched_cli import load, rescale
from lrsched_cli.formats.overrides import with_value

SCHED, RATES = "model.optim.sched", "optimizer.learning_rate_scheduler"
BASES = {
    "nemo": {
        "trainer": {"max_steps": 104, "devices": 2},
        "model": {
            "train_ds": {"batch_size": 4},
            "optim": {"lr": 1, "sched": {"name": "CosineAnnealing", "warmup_steps": 4}},
        },
    },
    "neox": {
        "train-iters": 100,
        "train_micro_batch_size_per_gpu": 4,
        "optimizer": {"params": {"lr": 1}},
        "zero_optimization": {"stage": 1},
        "warmup": 0.2,
        "lr_decay_style": "cosine",
    },
    "olmo": {
        "optimizer": {"learning_rate": 1},
        "scheduler": {"t_warmup": 10},
        "max_duration": 110,
        "global_train_batch_size": 8,
        "device_train_microbatch_size": 4,
    },
    "nanotron": {
        "tokens": {"train_steps": 110, "micro_batch_size": 4, "batch_accumulation_per_replica": 1},
        "parallelism": {"dp": 2},
        "optimizer": {
            "learning_rate_scheduler": {
                "learning_rate": 1,
                "lr_warmup_steps": 10,
                "lr_warmup_style": "linear",
                "min_decay_lr": 0.2,
            }
        },
    },
    "torchtune": {
        "model": {"_component_": "torchtune.models.m"},
        "optimizer": {"_component_": "torch.optim.AdamW", "lr": 1},
        "lr_scheduler": {"_component_": "torchtune.modules.get_cosine_schedule_with_warmup", "num_warmup_steps": 20},
        "profiler": {"warmup_steps": 3},
        "batch_size": 4,
        "gradient_accumulation_steps": 1,
        "epochs": 1,
    },
    "llmfoundry": {
        "train_loader": {"name": "text", "drop_last": True},
        "optimizer": {"lr": 1},
        "scheduler": {"name": "cosine_with_warmup", "t_warmup": "10ba"},
        "max_duration": "110ba",
        "max_seq_len": 10,
        "global_train_batch_size": 8,
        "device_train_microbatch_size": 4,
    },
    "fairseq": {
        "optimization": {"lr": [1], "max_update": 110},
        "dataset": {"batch_size": 4},
        "lr_scheduler": {"_name": "polynomial_decay", "warmup_updates": 10},
    },
}
FACTS = {"workers": 2, "dataset_size": 963}
FLAGS = "--workers 2 --dataset-size 963"
NOAM = {f"{SCHED}.name": "NoamAnnealing", f"{SCHED}.d_model": "${width}", "width": 25}
ROOT = {"scheduler.name": "inv_sqrt_with_warmup", "scheduler.t_scale": "10ba", "scheduler.t_cooldown": "20ba"}
CYCLES = {"lr_scheduler._name": "cosine", "lr_scheduler.lr_period_updates": 50}


def config(name, changes=None):
    settings = BASES[name]
    for key, value in (changes or {}).items():
        settings = with_value(settings, key, value)
    return write(f"{name}.yaml", json.dumps(settings))


@pytest.mark.parametrize(
    ("name", "changes", "total", "rates"),
    [
        ("nemo", {}, 104, {0: 0.2, 3: 0.8, 4: 1, 54: 0.5, 104: 0}),
        ("nemo", {f"{SCHED}.constant_steps": 50, f"{SCHED}.min_lr": 0.2}, 104, {0: 0, 2: 0.5, 29: 0.6, 54: 0.2}),
        ("nemo", {f"{SCHED}.constant_steps": 500, f"{SCHED}.min_lr": 0.2}, 104, {4: 1, 5: 0.2}),
        ("nemo", {f"{SCHED}.name": "PolynomialDecayAnnealing", f"{SCHED}.power": 2}, 104, {54: 0.25}),
        ("nemo", {f"{SCHED}.name": "InverseSquareRootAnnealing"}, 104, {19: 0.5, 79: 0.25, 105: 0}),
        ("nemo", NOAM, 104, {0: 0.025, 1: 0.025, 4: 0.1, 16: 0.05}),
        ("nemo", {"trainer.max_steps": 404, "trainer.max_epochs": 2}, 242, {204: 0.5}),
        ("nemo", {"trainer.max_steps": -1, "trainer.max_epochs": 1, "model.train_ds.drop_last": True}, 120, {62: 0.5}),
        ("neox", {}, 100, {0: 0.05, 1: 0.05, 2: 0.1, 20: 1, 60: 0.5}),
        ("neox", {"lr_decay_fraction": 0.5}, 100, {10: 1, 30: 0.5, 50: 0, 70: 0.5}),
        ("neox", {"lr_decay_style": "exponential", "min_lr": 0.6}, 100, {60: math.exp(-0.3465), 99: 0.6}),
        ("neox", {"warmup": 0.005}, 100, {0: 2}),
        ("olmo", {}, 120, {0: 0.19, 9: 1, 59: 0.55, 109: 0.1, 119: 0.1}),
        ("olmo", {"max_duration": "2ep", "scheduler.t_warmup": 0}, 240, {119: 0.55}),
        ("olmo", {"max_duration": 115}, 120, {}),
        ("olmo", {"scheduler.name": "cosine_linear_envelope"}, 120, {9: 1, 59: 0.325, 115: 0.1}),
        ("olmo", {"scheduler.name": "inverse_sqrt_with_warmup"}, 120, {39: 0.5}),
        ("olmo", {"scheduler.name": "max_scheduler"}, 120, {10: 0.9997779522, 59: 0.55, 89: 1 / 3}),
        ("olmo", {"scheduler.name": "constant"}, 120, {0: 1, 119: 1}),
        ("nanotron", {}, 110, {0: 0, 10: 1, 60: 0.6, 110: 0.2}),
        ("nanotron", {f"{RATES}.lr_warmup_steps": 0}, 110, {0: 0, 11: 0.92}),
        ("nanotron", {f"{RATES}.lr_decay_starting_step": 0}, 110, {10: 1, 11: 0.912, 100: 0.2}),
        ("nanotron", {f"{RATES}.lr_decay_starting_step": 105}, 110, {104: 1, 105: 0.2}),
        ("torchtune", {}, 120, {0: 0, 20: 1, 70: 0.5}),
        ("torchtune", {"lr_scheduler.num_cycles": 1}, 120, {45: 0.5, 70: 0, 95: 0.5}),
        ("torchtune", {"lr_scheduler": None, "max_steps_per_epoch": 7, "epochs": 3}, 21, {0: 1, 20: 1}),
        ("llmfoundry", {}, 110, {0: 0, 1: 0, 2: 0.1, 11: 1, 61: 0.5}),
        ("llmfoundry", {"scheduler.t_warmup": "0ba"}, 110, {0: 1, 1: 1, 56: 0.5}),
        ("llmfoundry", {"max_duration": "8e3tok", "scheduler.t_warmup": "0.2dur"}, 100, {11: 0.5, 61: 0.5}),
        ("llmfoundry", {"max_duration": 1, "train_loader.drop_last": False}, 121, {}),
        ("llmfoundry", ROOT, 110, {41: 0.5, 91: 1 / 3, 101: 1 / 6}),
        ("llmfoundry", ROOT | {"scheduler.alpha_f_decay": 0.4}, 110, {41: 0.7, 91: 0.6, 101: 0.3}),
        ("fairseq", {"lr_scheduler.power": 2}, 110, {0: 0, 10: 1, 60: 0.25, 110: 0}),
        ("fairseq", {"lr_scheduler._name": "fixed"}, 110, {0: 0.1, 9: 1, 109: 1}),
        ("fairseq", {"lr_scheduler._name": "cosine", "lr_scheduler.min_lr": 0.2}, 110, {0: 0.2, 60: 0.6, 110: 0.1}),
        ("fairseq", CYCLES, 110, {35: 0.5, 60: 0.1, 85: 0.05}),
        ("fairseq", CYCLES | {"lr_scheduler.t_mult": 2, "lr_scheduler.lr_shrink": 1}, 110, {60: 1, 110: 0.5}),
    ],
)
def test_rates(name, changes, total, rates):
    plan = load(config(name, changes), **FACTS)
    assert (plan.source.framework, plan.total) == (name, total)
    assert {update: plan.lr(update) for update in rates} == pytest.approx(rates, rel=1e-9, abs=1e-15)


def test_neox_used_to_start_at_zero():
    assert load(config("neox"), framework="neox@2025.1").lr([0, 1]).tolist() == [0, 0.05]


@pytest.mark.parametrize(
    ("name", "changes", "codes"),
    [
        *((name, {}, []) for name in BASES),
        ("nemo", NOAM, []),
        ("nemo", NOAM | {"model.optim.lr": 1e-3}, ["peak_not_reached"]),
        ("nemo", {f"{SCHED}.max_steps": 50}, ["ignored_key"]),
        ("nemo", {f"{SCHED}.max_steps": -1, "trainer.max_steps": -1, "trainer.max_epochs": 1}, ["ignored_key"]),
        ("nemo", {f"{SCHED}.constant_steps": 500, f"{SCHED}.min_lr": 0.2}, ["early_floor"]),
        ("neox", {"warmup": 0.025, "lr_decay_style": "linear"}, []),
        ("neox", {"warmup": 0.005}, ["above_peak"]),
        ("neox", {"lr_decay_style": "linear", "min_lr": 0.1}, ["early_floor"]),
        ("neox", {"lr_decay_iters": 50}, ["rises_after_end"]),
        ("olmo", {"scheduler.units": "tokens"}, ["ignored_key"]),
        ("olmo", {"scheduler.name": "constant"}, ["ignored_key"]),
        ("olmo", {"scheduler.alpha_f": 0}, ["dead_updates"]),
        ("nanotron", {f"{RATES}.lr_decay_starting_step": 50}, ["early_floor"]),
        ("nanotron", {f"{RATES}.lr_decay_starting_step": 50, f"{RATES}.lr_decay_steps": 60}, []),
        ("nanotron", {f"{RATES}.min_decay_lr": None, f"{RATES}.lr_decay_style": "cosine"}, ["ignored_key"]),
        ("nanotron", {f"{RATES}.lr_warmup_steps": 0}, ["zero_first_update"]),
        ("nanotron", {f"{RATES}.lr_warmup_steps": 0, f"{RATES}.lr_warmup_style": "constant"}, []),
        ("torchtune", {"lr_scheduler.num_training_steps": 50}, ["ignored_key"]),
        ("torchtune", {"lr_scheduler": None}, []),
        ("fairseq", {"lr_scheduler._name": "cosine"}, []),
        ("fairseq", CYCLES, ["shrinking_restarts"]),
    ],
)
def test_findings(lrsched, name, changes, codes):
    flags = f"{FLAGS} --framework neox@2026.5.19" if name == "neox" else FLAGS
    assert [each["code"] for each in lrsched(f"show --json {flags}", config(name, changes)).json["findings"]] == codes
    assert lrsched(f"show {FLAGS}", config(name, changes)).code == 0


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("nemo", {f"{SCHED}.name": "T5InverseSquareRootAnnealing"}, ["T5InverseSquareRootAnnealing"]),
        ("nemo", {f"{SCHED}.warmup_ratio": 0.1}, ["warmup_ratio", "null"]),
        ("nemo", {f"{SCHED}.hold_steps": 5}, ["hold_steps"]),
        ("nemo", {"trainer.max_epochs": 3, "model.train_ds.use_lhotse": True}, ["--total"]),
        ("nemo", {"trainer.max_epochs": 3, "trainer.devices": -1}, ["--workers", "--dataset-size"]),
        ("nemo", {"trainer.max_steps": "${absent}"}, ["--total"]),
        ("nemo", {"model.optim.lr": "${oc.env:LR}"}, ["oc.env:LR", "--peak"]),
        ("nemo", {"model.optim.lr": "${model.optim.lr}"}, ["--peak"]),
        ("neox", {"optimizer.type": "OneBitAdam"}, ["OneBitAdam"]),
        ("olmo", {"reset_optimizer_state": True}, ["reset_optimizer_state"]),
        ("olmo", {"stop_after": 5, "load_path": "step100"}, ["stop_after", "--total"]),
        ("llmfoundry", {"max_duration": "800sp", "train_loader.drop_last": False}, ["short batch"]),
        ("olmo", {"max_duration": "1ep"}, ["--dataset-size"]),
        ("nanotron", {f"{RATES}.lr_warmup_style": None}, ["lr_warmup_style"]),
        ("torchtune", {"lr_scheduler._component_": "my.schedule"}, ["my.schedule"]),
        ("llmfoundry", {"max_duration": "1e6tok"}, ["t_warmup", "tok"]),
        ("llmfoundry", {"max_duration": "1e6tok", "train_loader.name": "finetuning"}, ["padding"]),
        ("llmfoundry", {"scheduler.t_max": "50ba"}, ["t_max"]),
        ("fairseq", {"optimization.max_epoch": 5}, ["max_epoch", "--total"]),
        ("fairseq", {"optimization.lr": [1, 0.1]}, ["epoch"]),
        ("fairseq", {"lr_scheduler._name": "reduce_lr_on_plateau"}, ["reduce_lr_on_plateau"]),
    ],
)
def test_refusals(lrsched, name, changes, words):
    assert lrsched("export", config(name, changes)).refused(*words)


@pytest.mark.parametrize(
    ("name", "command", "total", "peak"),
    [
        ("torchtune", "tune run --nproc_per_node 4 full --config torchtune.yaml epochs=2 optimizer.lr=0.5", 120, 0.5),
        ("torchtune", "tune download m\ntune run full_single_device --config torchtune.yaml", 240, 1),
        ("llmfoundry", "composer train.py llmfoundry.yaml 'optimizer.lr=${x}' x=0.5 max_duration=50ba", 50, 0.5),
        ("olmo", "torchrun scripts/train.py olmo.yaml --save_overwrite --optimizer.learning_rate=0.5", 120, 0.5),
        ("nemo", "python a.py --config-name nemo model.optim.lr=0.5 ++trainer.max_steps=60", 60, 0.5),
        ("fairseq", "fairseq-hydra-train --config-dir . --config-name fairseq 'optimization.lr=[0.5]'", 110, 0.5),
        ("neox", "python deepy.py train.py -d . neox.json local", 100, 1),
    ],
)
def test_commands(name, command, total, peak):
    write("neox.json", config(name).read_text())
    write("local.yml", '{"lr_decay_iters": 100}')
    plan = load(write("run.sh", command), dataset_size=963)
    assert (plan.source.framework, plan.total, plan.peak) == (name, total, peak)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("python deepy.py train.py a.yml a.yml", ["train_iters", "again"]),
        ("fairseq-train d --lr-scheduler inverse_sqrt --max-update 9 --warmup-update 5", ["warmup_update"]),
        ("tune run full --config llama3/8B", ["llama3/8B", "not found"]),
        ("tune run full --config torchtune.yaml optimizer.lr=$(cat lr)", ["--peak"]),
    ],
)
def test_commands_that_cannot_be_read(lrsched, command, words):
    write("a.yml", config("neox").read_text())
    config("torchtune")
    assert lrsched(f"export {FLAGS}", write("run.sh", command)).refused(*words)


@pytest.mark.parametrize(
    ("name", "changes", "keys"),
    [
        ("nemo", {}, {"trainer.max_steps": 52, f"{SCHED}.warmup_steps": 2}),
        ("nemo", NOAM, {"trainer.max_steps": 52, "model.optim.lr": pytest.approx(0.5**0.5)}),
        ("neox", {}, {"train_iters": 50, "train_micro_batch_size_per_gpu": 8}),
        ("olmo", {}, {"stop_at": 60, "global_train_batch_size": 16}),
        ("nanotron", {}, {"tokens.train_steps": 55, f"{RATES}.lr_warmup_steps": 5}),
        ("torchtune", {}, {"batch_size": 8, "lr_scheduler.num_warmup_steps": 10}),
        ("llmfoundry", {}, {"max_duration": "55ba", "scheduler.t_warmup": "5ba"}),
        ("fairseq", {}, {"optimization.max_update": 55, "lr_scheduler.warmup_updates": 5}),
    ],
)
def test_rescale_names_the_keys(name, changes, keys):
    found = rescale(load(config(name, changes), **FACTS), batch_size=8).framework_keys
    assert {key: found.get(key) for key in keys} == keys


@pytest.mark.parametrize(("name", "offset"), [(name, -1 if name == "olmo" else 0) for name in BASES])
def test_audit_knows_which_rate_is_logged(lrsched, name, offset):
    plan = load(config(name), **FACTS)
    for shift, is_ok in ((0, True), (1, False)):
        rows = "".join(f"{step},{plan.lr(step + offset + shift)!r}\n" for step in range(2, 90))
        result = lrsched(f"audit {FLAGS} --config", config(name), write("log.csv", f"step,lr\n{rows}"))
        assert (result.code == 0) == is_ok, result
