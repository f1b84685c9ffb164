"""Findings, refusals and missing facts for other frameworks' configs."""

import json
from pathlib import Path

import pytest
from helpers import CASES, write

from lrsched_cli import load

TRAINER = {"learning_rate": 1e-3, "max_steps": 100, "warmup_steps": 10, "lr_scheduler_type": "cosine"}
DECAY = {"type": "WarmupDecayLR", "params": {"warmup_max_lr": 1e-3, "warmup_num_steps": 10, "total_num_steps": 50}}
MEGATRON = "torchrun --nproc_per_node 2 pretrain_gpt.py --micro-batch-size 2 --lr 1e-3 --lr-decay-style cosine"
TIMM = {"sched": "cosine", "lr": 0.1, "epochs": 10, "warmup_epochs": 2, "batch_size": 10}
AXOLOTL = {"base_model": "m", "datasets": [{"path": "d"}], "learning_rate": 1e-3}


def saved(config):
    if isinstance(config, dict):
        return [write("c.json", json.dumps(config))]
    return ["--call", config] if config.endswith(")") else [write("c.toml" if config[0] == "[" else "c.sh", config)]


@pytest.mark.parametrize(
    ("config", "flags", "codes"),
    [
        (TRAINER, "", []),
        (TRAINER | {"lr_scheduler_type": "constant"}, "", ["ignored_key"]),
        (TRAINER | {"lr_scheduler_type": "cosine_with_restarts"}, "", ["no_restart"]),
        (TRAINER | {"lr_scheduler_kwargs": {"num_cycles": 1}}, "", ["rises_after_end"]),
        (TRAINER | {"warmup_steps": 200}, "", ["warmup_covers_run", "peak_not_reached"]),
        (TRAINER | {"warmup_ratio": 0.5}, "", ["ignored_key", "version_dependent"]),
        (TRAINER | {"deepspeed": {"scheduler": DECAY}}, "-T 100", ["scheduler_overridden", "dead_updates"]),
        (TRAINER | {"deepspeed": {"zero_optimization": {}}}, "", []),
        (
            TRAINER | {"lr_scheduler_type": "inverse_sqrt", "lr_scheduler_kwargs": {"timescale": 5}},
            "",
            ["version_dependent"],
        ),
        (TRAINER | {"lr_scheduler_type": "cosine_warmup_with_min_lr", "lr_scheduler_kwargs": {"min_lr": 0}}, "", []),
        ({"scheduler": DECAY}, "", []),
        ({"scheduler": DECAY}, "-T 30", ["decay_unfinished"]),
        ("[training]\nseq_len = 8\nsteps = 500\n[lr_scheduler]\ntotal_steps = 400", "", ["negative_rate"]),
        (MEGATRON + " --train-iters 100 --lr-warmup-fraction 0.055", "", []),
        (MEGATRON + " --train-iters 100 --lr-decay-iters 200", "", ["decay_unfinished"]),
        (TIMM, "--workers 1 --dataset-size 100", ["peak_not_reached"]),
        (TIMM | {"warmup_prefix": True}, "--workers 1 --dataset-size 100", []),
        ("CosineAnnealingLR(opt, 50)", "--peak 1 -T 80", ["rises_after_end"]),
        ("CosineAnnealingLR(opt, 50)", "--peak 1", []),
        ("CosineAnnealingWarmRestarts(opt, 50)", "--peak 1 -T 40", ["no_restart"]),
        ("StepLR(opt, 50)", "--peak 1 -T 40", ["decay_unfinished"]),
        ("OneCycleLR(opt, 0.1, 105)", "", []),
        ("OneCycleLR(opt, 0.1, epochs=2, steps_per_epoch=len(loader))", "-T 100", []),
        ("tx = optax.adamw(optax.cosine_decay_schedule(1.0, 50))", "", []),
        ("CosineAnnealingLR(SGD(weights, 0.1), 50, eta_min=1)", "", ["above_peak"]),
        (TRAINER | {"lr_scheduler_type": "constant"}, "--decay cosine", []),
    ],
)
def test_findings(lrsched, config, flags, codes):
    result = lrsched(f"show --json --strict {flags}", *saved(config))
    assert ([finding["code"] for finding in result.json["findings"]], result.code) == (codes, int(bool(codes)))


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (TRAINER | {"lr_scheduler_type": "reduce_lr_on_plateau"}, ["reduce_lr_on_plateau", "spec"]),
        (TRAINER | {"lr_scheduler_kwargs": {"min_lr": 1e-5}}, ["min_lr", "cosine_with_min_lr"]),
        (TRAINER | {"num_warmup_steps": 5}, ["num_warmup_steps", "spec"]),
        (TRAINER | {"deepspeed": "ds.json"}, ["ds.json", "--deepspeed"]),
        (TRAINER | {"deepspeed": {"optimizer": {"params": {"lr": 0.5}}}}, ["mismatch"]),
        (TRAINER | {"deepspeed": {"scheduler": DECAY}}, ["total_num_steps", "mismatch"]),
        (TRAINER | {"learning_rate": "${oc.env:LR}"}, ["--peak"]),
        ({"num_train_epochs": 2}, ["--workers", "--dataset-size"]),
        ({"num_train_epochs": 2, "reward_funcs": ["format"]}, ["--peak", "--total"]),
        (AXOLOTL | {"sample_packing": True}, ["--total"]),
        (AXOLOTL | {"lr_scheduler": "rex", "max_steps": 9, "warmup_steps": 2}, ["rex"]),
        ({"scheduler": {"type": "OneCycle", "params": {}}}, ["OneCycle"]),
        ({"scheduler": {"type": "WarmupLR", "params": {"warmup_max_lr": "auto"}}}, ["--total", "--peak"]),
        ({"zero_optimization": {}}, ["no scheduler"]),
        (TIMM | {"lr_noise": [0.4, 0.9]}, ["lr_noise"]),
        (TIMM | {"workers": 8}, ["--workers", "--dataset-size"]),
        (
            {"pipe-parallel-size": 1, "train-iters": 9, "lr-decay-style": "cosine", "lr": 1},
            ["neox", "optimizer.params.lr"],
        ),
        (TRAINER | {"optimizer": {"_component_": "torch.optim.AdamW"}}, ["torchtune"]),
        (TRAINER | {"batch_size": 32}, ["batch_size", "spec"]),
        (TRAINER | {"exp_manager": {}}, ["NeMo"]),
        ({f"key{i}": i for i in range(9)} | {"lr": 1}, ["unknown kind", "lr = 1"]),
        (MEGATRON + " --train-iters 9 --lr-decay-tokens 5", ["lr_decay_tokens"]),
        (MEGATRON + " --train-iters 9 --lr-warmup-samples 5", ["lr_warmup_samples"]),
        (MEGATRON + " --train-iters 9 --step-batch-size-schedule 0:4", ["step_batch_size_schedule"]),
        ("ReduceLROnPlateau(opt)", ["ReduceLROnPlateau"]),
        ("SequentialLR(o, [ChainedScheduler([ExponentialLR(o, 0.9)]), StepLR(o, 5)], [9])", ["ExponentialLR"]),
        ("StepLR(opt, 5)", ["--peak", "--total"]),
        ("OneCycleLR(opt, 1, len(loader))", ["--total"]),
        ("optax.cosine_decay_schedule(1, decay_step=5)", ["decay_step"]),
    ],
)
def test_refusals(lrsched, config, words):
    assert lrsched("export", *saved(config)).refused(*words)


def test_older_releases():
    # Observed with real Trainers: 18 updates in 4.46.3, and 21 in 4.57.6.
    config = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4}
    totals = [
        load(config, dataset_size=100, workers=1, framework=name).total for name in ("hf@4.46.3", "hf@4.57", None)
    ]
    assert totals == [18, 21, 21]
    nanogpt = write("c.py", "learning_rate = 1\nmin_lr = 0\nwarmup_iters = 4")
    assert [load(nanogpt, framework=name).lr(1) for name in ("nanogpt@2024.06", None)] == [0.25, 0.4]


def test_total_moves_the_decay_only_where_no_horizon_is_stated():
    assert load(TRAINER, total=210).lr(110) == pytest.approx(5e-4)
    stated = write("c.sh", MEGATRON + " --train-iters 100 --lr-decay-iters 100")
    assert load(stated, total=200).lr([50, 150]).tolist() == pytest.approx([5e-4, 0])


def test_flags_without_a_key_in_the_framework():
    assert load(TRAINER, floor="10%", update_zero="increment").lr([0, 100]).tolist() == pytest.approx([1e-4, 1e-4])
    assert load(call="optax.cosine_decay_schedule(1.0, 110)", warmup=10).lr([5, 60]).tolist() == pytest.approx(
        [0.5, 0.5]
    )


def test_a_floor_flag_stands_in_for_the_frameworks_own_key():
    script = write("c.sh", MEGATRON + " --train-iters 100 --lr-decay-iters 200 --min-lr $(cat floor)")
    assert load(script, floor="20%").lr(100) == pytest.approx(6e-4)


def test_axolotl_variants():
    config = AXOLOTL | {"learning_rate": 1, "max_steps": 100, "warmup_steps": 10}
    assert load(config | {"lr_quadratic_warmup": True}).lr(5) == 0.25
    early = load(config | {"cosine_min_lr_ratio": 0.2, "cosine_constant_lr_ratio": 0.5})
    assert early.lr([30, 50, 99]).tolist() == pytest.approx([0.6, 0.2, 0.2])
    assert load(config | {"warmup_steps": 1}).warmup == 2


def test_llamafactory_caps_a_single_dataset():
    config = {"finetuning_type": "lora", "dataset": "a", "max_samples": 80, "num_train_epochs": 1}
    assert load(config, dataset_size=5000, workers=1).total == 10


def test_timm_cycles_and_milestones():
    config = TIMM | {"lr": 1, "warmup_epochs": 0}
    cyclic = load(config | {"lr_cycle_limit": 2, "lr_cycle_mul": 2}, dataset_size=10, workers=1)
    assert (cyclic.total, cyclic.lr([5, 10, 20]).tolist()) == (30, pytest.approx([0.5, 0.5, 0.25]))
    steps = load(config | {"sched": "multistep", "decay_milestones": [5]}, dataset_size=10, workers=1)
    assert steps.lr([3, 4]).tolist() == [1, 0.1]


def test_python_is_never_run():
    text = "import os\nos.mkdir('ran')\nname = open('ran2', 'w')\nmax_iters = 5 * 20\nlr_decay_iters = max_iters\n"
    schedule = load(write("c.py", text + "warmup_iters = 0\nmin_lr = learning_rate / 2"))
    assert (schedule.total, schedule.lr(100)) == (101, 3e-4)
    assert [path.name for path in Path().iterdir()] == ["c.py"]


def test_a_call_may_come_with_its_optimizer_and_names():
    text = "n = 10\nopt = AdamW(model.parameters(), lr=0.5)\nscheduler = CosineAnnealingLR(opt, T_max=2 * n)"
    assert load(call=text).lr(10) == pytest.approx(0.25)


def test_show_says_where_values_come_from(lrsched):
    out = lrsched("show --workers 2 --dataset-size 1003", CASES / "frameworks/hf-cosine-ratio-epochs/sft.yaml").out
    for text in ("transformers 4.57", "ceil(3 epochs x 32 updates)", "warmup_ratio: 0.1 x 96", "--workers"):
        assert text in out
    assert "hand-written" not in out


@pytest.mark.parametrize("text", ["max_iters = 5\nopt = torch.optim.AdamW(w)", "learning_rate = 1\nmax_steps = 5"])
def test_a_training_script_is_not_taken_for_a_config(lrsched, text):
    assert lrsched("export", write("train.py", text)).refused("spec")
