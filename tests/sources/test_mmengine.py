"""mmengine's configs, against rates worked out by hand."""

import pytest
from helpers import write

from lrsched_cli import load

BASE = """
max_iters = 4
train_cfg = dict(type='IterBasedTrainLoop', max_iters=max_iters)
train_dataloader = dict(batch_size=2)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=1.0))
param_scheduler = [dict(type='ExponentialLR', gamma=0.5, by_epoch=False)]
auto_scale_lr = dict(enable=False, base_batch_size=4)
"""
EPOCHS = "train_cfg = dict(_delete_=True, by_epoch=True, max_epochs=3)\n"
STARTER = 'torchrun --nnodes=${NNODES:-1} --nproc_per_node=$2 $(dirname "$0")/train.py $1 --launcher pytorch ${@:3}'
FACTS = {"dataset_size": 4, "workers": 1}


def config(text):
    write("configs/base.py", BASE)
    return write("configs/run.py", f"_base_ = ['./base.py']\n{text}\n")


def rates(path, **flags):
    schedule = load(path, **flags)
    return pytest.approx(schedule.lr(range(schedule.total)).tolist(), rel=1e-9, abs=1e-15)


def entries(*texts):
    return f"param_scheduler = [{', '.join(f'dict({text})' for text in texts)}]"


@pytest.mark.parametrize(
    ("text", "expected", "findings"),
    [
        ("", [1, 0.5, 0.25, 0.125], []),
        ("max_iters = 9", [1, 0.5, 0.25, 0.125], ["ignored_key"]),
        ("train_cfg = dict(max_iters=_base_.max_iters - 2)", [1, 0.5], []),
        ("optim_wrapper = dict(optimizer=dict(lr={{_base_.max_iters}}))", [4, 2, 1, 0.5], []),
        ("optim_wrapper = dict(optimizer=dict(lr={{$RATE:2}}))", [2, 1, 0.5, 0.25], []),
        ("_base_.optim_wrapper.optimizer.lr = 2\n_base_.train_cfg.update(max_iters=2)", [2, 1], []),
        ("del _base_.param_scheduler", [1, 1, 1, 1], []),
        ("optim_wrapper = dict(accumulative_counts=3)", [0.25, 0.125], None),
        (entries("type='ConstantLR', factor=0.5, end=3, by_epoch=False"), [0.5, 0.5, 1, 1], []),
        (entries("type='PolyLR', power=2, eta_min=0.1, by_epoch=False"), [1, 0.5, 0.2, 0.1], []),
        (entries("type='PolyLR', eta_min=1, by_epoch=False"), [1, 1, 1, 1], ["decay_unfinished"]),
        (entries("type='CosineAnnealingLR', T_max=2, by_epoch=False"), [1, 0.5, 0, 0.5], ["rises_after_end"]),
        (entries("type='CosineAnnealingLR', T_max=4"), [1, 1, 1, 1], ["never_stepped"]),
        (entries("type='CosineAnnealingMomentum', by_epoch=False"), [1, 1, 1, 1], []),
        (EPOCHS + entries("type='MultiStepLR', begin=1, milestones=[1]"), [1, 1, 1, 1, 0.1, 0.1], []),
        (EPOCHS + entries("type='MultiStepLR', begin=1, milestones=[2]"), [1] * 6, ["decay_unfinished"]),
        (EPOCHS + entries("type='LinearLR', start_factor=0.1, end=10"), [0.1, 0.1, 0.2, 0.2, 0.3, 0.3], ["per_epoch"]),
        (
            EPOCHS + entries("type='ExponentialLR', gamma=0.5, end=2, convert_to_iter_based=True"),
            [1, 0.5, 0.25, 0.125, 0.125, 0.125],
            ["per_microbatch"],
        ),
        (
            EPOCHS + entries("type='LinearLR', start_factor=0.2, end=5, by_epoch=False", "type='StepLR', step_size=1"),
            [0.2, 0.4, 0.06, 0.08, 0.01, 0.01],
            ["peak_not_reached"],
        ),
    ],
)
def test_rates(lrsched, text, expected, findings):
    assert rates(config(text), **FACTS) == expected
    found = lrsched("show --json configs/run.py --dataset-size=4 --workers=1").json["findings"]
    assert findings is None or [each["code"] for each in found if each["code"] != "warmup_covers_run"] == findings


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("CUDA_VISIBLE_DEVICES=0,1 python tools/train.py configs/run.py --auto-scale-lr", [0.5, 0.25, 0.125, 0.0625]),
        ("bash tools/dist_train.sh configs/run.py 4 --auto-scale-lr", [2, 1, 0.5, 0.25]),
        ("NNODES=2 ./tools/dist_train.sh configs/run.py 4 --cfg-options auto_scale_lr.enable=True", [4, 2, 1, 0.5]),
        ("GPUS=2 tools/slurm_train.sh queue job configs/run.py out --auto-scale-lr", [1, 0.5, 0.25, 0.125]),
        (
            "python tools/train.py configs/run.py --cfg-options train_cfg.max_iters=2 param_scheduler.0.gamma=.1",
            [1, 0.1],
        ),
        ("python tools/train.py configs/run.py\npython tools/test.py configs/run.py a.pth", [1, 0.5, 0.25, 0.125]),
    ],
)
@pytest.mark.parametrize("has_tools", [False, True])
def test_commands(command, expected, has_tools):
    config("")
    if has_tools:
        write(
            "tools/train.py",
            "import sys\nfrom mmengine.config import Config\nfrom mmengine.runner import Runner\n"
            "Runner.from_cfg(Config.fromfile(sys.argv[1])).train()\n",
        )
        write("tools/dist_train.sh", STARTER)
    assert rates(write("run.sh", command)) == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (EPOCHS, "--dataset-size"),
        (EPOCHS + "train_dataloader = dict(sampler=dict(type='ClassAwareSampler'))", "--updates-per-epoch"),
        (entries("type='OneCycleLR', eta_max=1"), "does not model"),
        ("default_hooks = dict(param_scheduler=dict(type='YOLOv5ParamSchedulerHook'))", "does not model"),
        ("import os\noptim_wrapper = dict(optimizer=dict(lr=os.cpu_count()))", "--peak"),
        ("_base_.optim_wrapper.update(optimizer=dict(lr=3))", "optim"),
        ("param_scheduler = make_them()", "write it out"),
        ("with read_base():\n    from .base import *", "read_base"),
    ],
)
def test_refused(lrsched, text, reason):
    assert lrsched("show", config(text)).refused(reason)


def test_the_flag_that_a_custom_sampler_asks_for_is_taken(lrsched):
    path = config(EPOCHS + "train_dataloader = dict(sampler=dict(type='ClassAwareSampler'))")
    assert lrsched("show --json --updates-per-epoch 7", path).json["total_updates"] == 21


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("_base_ = 'run.py'", "circle"),
        ("_base_ = 'absent.py'", "not found"),
        ("_base_ = 'mmabsent::a.py'", "not found"),
        ("_base_ = ['base.py', 'base.py']", "two of its bases"),
        ("_base_ = 3", "write out"),
        ("lr_config = dict(policy='step', step=[8])\noptimizer = dict(lr=0.1)", "mmcv 1.x"),
    ],
)
def test_files_that_cannot_be_read(lrsched, text, reason):
    write("base.py", BASE)
    assert lrsched("show", write("run.py", text)).refused(reason)


def test_rescale_names_the_keys(lrsched):
    warmup = "type='LinearLR', start_factor=0.1, end=21, by_epoch=False"
    decay = "type='PolyLR', power=0.9, begin=20, end=201, by_epoch=False"
    path = config(f"train_cfg = dict(max_iters=200)\n{entries(warmup, decay)}")
    report = lrsched("rescale --workers=1 --to batch_size=4", path).out
    for edit in ("max_iters to 100", "0.end to 11", "1.begin to 10", "1.end to 101"):
        assert edit in report


CONSTANT, DECAY = "type='ConstantLR', factor=0.1", "type='ExponentialLR', gamma=0.99"


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        ([f"{CONSTANT}, end=5", f"{DECAY}, begin=5"], "at epoch 4, one before"),
        ([f"{CONSTANT}, end=6", f"{DECAY}, begin=5"], None),
        ([f"{CONSTANT}, begin=90, end=100"], "at epoch 99, one before"),
        ([f"{CONSTANT}, begin=90, end=101"], None),
        ([f"{CONSTANT}, end=1"], "never undoes"),
        (["type='ConstantLR', factor=1, begin=90, end=100"], None),
        ([f"{CONSTANT}, by_epoch=False, end=500", f"{DECAY}, begin=5"], None),
        (
            ["type='MultiStepLR', begin=5, milestones=[30, 60]"],
            "35, 65. For drops at the numbers written, set milestones=[25, 55]",
        ),
        (["type='MultiStepLR', begin=5, milestones=[25, 55]"], None),
        (["type='MultiStepLR', by_epoch=False, begin=125, milestones=[7500, 9000]"], None),
    ],
)
def test_boundaries_that_are_not_where_they_seem(texts, said):
    path = config(EPOCHS.replace("=3", "=100") + entries(*texts))
    findings = load(path, dataset_size=200, workers=1).source.findings
    assert [said in each.message for each in findings if each.code == "shifted_boundary"] == [True] * bool(said)
