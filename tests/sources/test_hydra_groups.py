"""Config groups and defaults lists in NeMo, fairseq and verl, against values worked out by hand."""

import pytest
from helpers import write

from lrsched_cli import load
from lrsched_cli.errors import LrschedError

NEMO = "python train.py --config-path conf --config-name run exp_manager.name=x "
NEMO_CONFIG = "trainer: {max_steps: 100}\nmodel: {optim: {lr: 1, sched: {name: CosineAnnealing}}}\n"
FAIRSEQ = "fairseq-hydra-train --config-dir conf --config-name run "
FAIRSEQ_CONFIG = "# @package _group_\ncommon: {seed: 1}\noptimization: {lr: [1], max_update: 100}\n"
VERL = "python -m verl.trainer.main_ppo trainer.total_training_steps=25 actor_rollout_ref.actor.optim.lr=1 "
GROUPS = {
    "size/short": "# @package _global_\ntrainer: {max_steps: 10}\n",
    "model/optim/slow": "lr: 0.5\n",
    "run_config/short": "# @package _global_\noptimization: {max_update: 10}\n",
    "run_config/bare": "optimization: {max_update: 20}\n",
    "run_config/empty": "# nothing\n",
    "passes/two": "# @package _global_\nactor_rollout_ref: {actor: {ppo_epochs: 2}}\n",
}
OWN_VERL = f"{VERL}--config-path=$PWD/conf --config-name=run "


def schedule_of(command, config):
    for name, text in {**GROUPS, "run": config or "unused: 1"}.items():
        write(f"conf/{name}.yaml", text)
    return load(write("run.sh", command) if command else "conf/run.yaml")


@pytest.mark.parametrize(
    ("command", "config", "peak", "total"),
    [
        (f"{NEMO}+size=short", NEMO_CONFIG, 1, 10),
        (f"{NEMO}trainer.max_steps=7 +size=short", NEMO_CONFIG, 1, 7),
        (f"{NEMO}+model/optim=slow", NEMO_CONFIG, 0.5, 100),
        (f"{NEMO}+init_from_pretrained_model=stt_en +seed=$SEED hydra/launcher=basic", NEMO_CONFIG, 1, 100),
        (f"{NEMO}size=short", f"defaults: [_self_, size: null]\n{NEMO_CONFIG}", 1, 10),
        ("", f"defaults: [_self_, size: short]\n{NEMO_CONFIG}", 1, 10),
        ("", f"defaults: [size: short, _self_]\n{NEMO_CONFIG}", 1, 100),
        (f"{FAIRSEQ}+run_config=short", FAIRSEQ_CONFIG, 1, 10),
        (f"{FAIRSEQ}+run_config=bare", FAIRSEQ_CONFIG, 1, 20),
        (f"{FAIRSEQ}+run_config=empty +model=large", FAIRSEQ_CONFIG, 1, 100),
        ("", f"defaults: [model: null]\n{FAIRSEQ_CONFIG}", 1, 100),
        (f"{VERL}rollout@actor_rollout_ref.rollout=other", "", 1, 100),
        (f"{OWN_VERL}+passes=two", "defaults: [ppo_trainer, _self_]", 1, 200),
        (OWN_VERL, "defaults: [ppo_trainer, passes: two, _self_]", 1, 200),
    ],
)
def test_groups_are_loaded(command, config, peak, total):
    schedule = schedule_of(command, config)
    assert (schedule.peak, schedule.total) == (peak, total)


def test_a_copy_of_verls_config_is_read():
    write("conf/ppo_trainer.yaml", "actor_rollout_ref: {actor: {ppo_epochs: 3}}")
    assert schedule_of(f"{VERL}--config-path=$PWD/conf --config-name=ppo_trainer", "").total == 300


def test_fairseq_takes_its_scheduler_from_its_own_group():
    words = (
        "task=x lr_scheduler=inverse_sqrt lr_scheduler.warmup_updates=4 optimization.lr=[1] optimization.max_update=20"
    )
    assert schedule_of(f"fairseq-hydra-train {words}", "").lr([2, 16]).tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("command", "config", "reason"),
    [
        (f"{NEMO}+size=long", NEMO_CONFIG, "size/long"),
        (f"{NEMO}+size=$SIZE", NEMO_CONFIG, "does not say which"),
        (f"{NEMO}+experiment=long", NEMO_CONFIG, "no folder experiment"),
        (f"{NEMO}trainer=long", NEMO_CONFIG, "no folder trainer"),
        ("", f"defaults: [size: long]\n{NEMO_CONFIG}", "size/long"),
        (f"{FAIRSEQ}+cluster=slurm", FAIRSEQ_CONFIG, "no folder cluster"),
        (f"{FAIRSEQ}+lr_scheduler=cosine", FAIRSEQ_CONFIG, "lr_scheduler/cosine"),
        ("", f"defaults: [run_config: short]\n{FAIRSEQ_CONFIG}", "_self_"),
        (f"{VERL}actor@actor_rollout_ref.actor=megatron_actor", "", "no folder actor"),
    ],
)
def test_a_group_that_cannot_be_loaded_is_refused(command, config, reason):
    with pytest.raises(LrschedError, match=reason):
        schedule_of(command, config)
