"""verl, Lightning CLI and litgpt, against rates worked out by hand."""

import pytest
from helpers import write

from lrsched_cli import load

OPTIM = "actor_rollout_ref.actor.optim."
VERL = (
    f"python3 -m verl.trainer.main_ppo data.train_batch_size=8 {OPTIM}lr=1 critic.optim.lr=5 "
    "actor_rollout_ref.actor.ppo_mini_batch_size=4 trainer.total_training_steps=4 "
)
LIGHTNING = """
trainer: {devices: 1, max_epochs: 3}
data: {batch_size: 2}
optimizer: {class_path: torch.optim.SGD, init_args: {lr: 1.0}}
lr_scheduler: {class_path: StepLR, init_args: {step_size: 1, gamma: 0.5}}
"""
PRETRAIN = (
    "litgpt pretrain pythia-14m --devices 1 --train.global_batch_size 2 --train.micro_batch_size 1 --train.min_lr 0 "
    "--train.max_seq_length 10 --train.max_tokens 80 --train.lr_warmup_steps 1 --optimizer AdamW --optimizer.lr 1 "
)
FINETUNE = (
    "litgpt finetune_lora phi-2 --train.global_batch_size 2 --train.epochs 2 --train.lr_warmup_steps 2 "
    "--optimizer.init_args.lr 1 "
)


def rates(command, **flags):
    schedule = load(write("run.sh", command), **flags)
    return pytest.approx(schedule.lr(range(schedule.total)).tolist(), rel=1e-7, abs=1e-15)


def codes(lrsched, *arguments):
    return [finding["code"] for finding in lrsched("show --json", *arguments).json["findings"]]


@pytest.mark.parametrize(
    ("words", "each_rollout", "findings"),
    [
        ("", [1, 1, 1, 1], []),
        (f"{OPTIM}lr_warmup_steps_ratio=0.7", [0, 0.5, 1, 1], ["dead_updates"]),
        (f"{OPTIM}lr_warmup_steps=2 {OPTIM}warmup_style=cosine {OPTIM}zero_indexed_step=False", [0.5, 1, 0.5, 0], None),
        (f"{OPTIM}lr_scheduler_type=cosine {OPTIM}num_cycles=1", [1, 0.5, 0, 0.5], ["rises_after_end"]),
        (f"{OPTIM}lr_scheduler_type=cosine {OPTIM}warmup_style=constant", [1, 1, 1, 1], ["ignored_key"]),
        (f"{OPTIM}min_lr_ratio=0.1 {OPTIM}total_training_steps=2", [1, 1, 1, 1], ["ignored_key"] * 2),
        (f"{OPTIM}lr_scheduler_type=cosine trainer.critic_warmup=3", [1, 0.85355339], ["decay_unfinished"]),
        (f"--config-name=ppo_megatron_trainer.yaml {OPTIM}lr_decay_style=linear", [1, 0.75, 0.5, 0.25], []),
        (f"model_engine=megatron {OPTIM}lr_warmup_steps=2 {OPTIM}lr_warmup_init=0.5", [0.5, 0.75, 1, 1], []),
    ],
)
def test_verl(lrsched, words, each_rollout, findings):
    assert rates(VERL + words) == [rate for rate in each_rollout for _ in range(2)]
    assert findings is None or codes(lrsched, "run.sh") == findings


def test_verl_stops_when_its_epochs_do():
    assert rates(f"{VERL} trainer.total_epochs=1", dataset_size=23) == [1] * 4


def test_verl_reads_a_config_of_the_projects_own():
    write("conf/mine.yaml", "defaults: [ppo_trainer, _self_]\nactor_rollout_ref: {actor: {ppo_epochs: 3}}\n")
    assert rates(f"{VERL} --config-path=$PWD/conf --config-name=mine") == [1] * 24


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (f"{VERL} trainer.v1.trainer_mode=separate_async", "trainer_mode"),
        (f"{VERL} model_engine=veomni", "model_engine"),
        (f"{VERL} data.train_batch_size=6", "divide"),
        (f"{VERL} trainer.total_training_steps=null", "--dataset-size"),
        (VERL.replace("verl.trainer.main_ppo", "recipe.dapo.main_dapo"), "no command"),
        (f"{PRETRAIN} --train.lr_warmup_fraction 0.1", "Set one of the two to 0"),
        (f"{PRETRAIN} --train.max_seq_length null", "--sequence-length"),
        (f"{PRETRAIN} --devices auto", "--workers"),
        (f"{FINETUNE} --train.max_steps 3", "--dataset-size"),
        ("litgpt download --repo_id phi-2", "no command"),
    ],
)
def test_refused(lrsched, command, reason):
    assert lrsched("show", write("run.sh", command)).refused(reason)


def test_litgpt_pretrains_at_the_rate_of_each_updates_last_microbatch(lrsched):
    assert rates(PRETRAIN) == [0.5, 0.9330127, 0.5, 0.0669873]
    assert "ignored_key" in codes(lrsched, write("run.sh", f"{PRETRAIN} --train.max_steps 2"))


def test_litgpt_finetunes_past_its_cosine(lrsched):
    assert rates(FINETUNE, dataset_size=4) == [0, 0.5, 1, 0.5]
    assert codes(lrsched, "run.sh", "--dataset-size=4") == []
    assert rates(f"{FINETUNE} --train.epochs 4", dataset_size=3) == [0, 0.5, 1, 0.5, 0, 0.5]
    assert codes(lrsched, "run.sh", "--dataset-size=3") == ["rises_after_end"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25]),
        ("--trainer.max_steps 4", [1, 1, 1, 0.5]),
        ("--trainer.devices [0,3] --lr_scheduler.gamma 0.1", [1, 1, 0.1, 0.1, 0.01, 0.01]),
        ("--trainer.accumulate_grad_batches 3 --optimizer Adam", [1, 0.5, 0.25]),
        ("--trainer.limit_train_batches 1 --lr_scheduler null", [1, 1, 1]),
        ("--data.batch_size 5 --optimizer.init_args.lr 2", [2, 1, 0.5]),
    ],
)
def test_lightning(words, expected):
    write("run.yaml", LIGHTNING)
    assert rates(f"python main.py fit --config run.yaml {words}", dataset_size=5) == expected


def test_lightning_takes_flags_and_configs_in_turn(lrsched):
    write("run.yaml", LIGHTNING)
    assert rates("python main.py fit --trainer.max_epochs 1 --config run.yaml", dataset_size=2) == [1, 0.5, 0.25]
    for words in (
        "--config more.yaml --config run.yaml",
        "-c run.yaml -c more.yaml",
        "-c run.yaml --trainer more.yaml",
    ):
        assert lrsched("show --dataset-size=2", write("run.sh", f"python main.py fit {words}")).refused("config")


def test_lightning_takes_lengths_in_updates_for_epochs(lrsched):
    assert codes(lrsched, write("run.yaml", LIGHTNING), "--dataset-size=5") == []
    write("run.yaml", LIGHTNING.replace("step_size: 1", "step_size: 6"))
    assert "per_epoch" in codes(lrsched, "run.yaml", "--dataset-size=5")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("StepLR", "lightning.pytorch.cli.ReduceLROnPlateau", "does not model"),
        ("devices: 1", "devices: auto", "--workers"),
        ("devices: 1", "callbacks: [{class_path: StochasticWeightAveraging}]", "may change the rates"),
        ("class_path", "_target_", "unknown kind"),
        ("\noptimizer", "\nother", "unknown kind"),
    ],
)
def test_lightning_refuses(lrsched, old, new, reason):
    assert lrsched("show --dataset-size=5", write("run.yaml", LIGHTNING.replace(old, new))).refused(reason)


@pytest.mark.parametrize(
    ("command", "rows"),
    [
        (f"{VERL} {OPTIM}lr_warmup_steps=3", {1: 1 / 3, 2: 2 / 3, 3: 1, 4: 1}),
        (PRETRAIN, {1: 0.5, 3: 0.9330127, 5: 0.5, 7: 0.0669873}),
    ],
)
def test_logs_that_count_rollouts_or_microbatches(lrsched, command, rows):
    for scale, code in ((1, 0), (0.5, 1)):
        write("log.csv", "step,lr\n" + "".join(f"{step},{rate * scale:.6g}\n" for step, rate in rows.items()))
        assert lrsched("audit log.csv --config", write("run.sh", command)).code == code


def test_lightning_leaves_a_cli_of_the_projects_own_to_its_script(lrsched):
    write(
        "cli.py",
        "class Mine(LightningCLI):\n    def configure_optimizers(self, module, optimizer, lr_scheduler): ...\n",
    )
    assert lrsched("show --dataset-size=5", write("run.yaml", LIGHTNING)).refused("cli.py", "--framework lightning")
    assert lrsched("show --dataset-size=5 run.yaml --framework lightning").code == 0


@pytest.mark.parametrize(
    ("name", "text", "change", "edit"),
    [
        ("run.sh", VERL, "batch_size=8", "ppo_mini_batch_size to 8"),
        ("run.sh", VERL, "total=12", "trainer.total_training_steps to 6"),
        ("run.sh", FINETUNE, "batch_size=2", "train.lr_warmup_steps to 1"),
        ("run.yaml", LIGHTNING, "batch_size=4", "data.batch_size to 4"),
    ],
)
def test_rescale_names_the_keys(lrsched, name, text, change, edit):
    assert edit in lrsched("rescale --dataset-size=16 --to", change, write(name, text)).out


LITGPT = """
checkpoint_dir: phi-2
devices: 2
train: {global_batch_size: 4, epochs: 2, lr_warmup_steps: 1, max_steps: null}
optimizer: {class_path: torch.optim.AdamW, init_args: {lr: 0.5}}
"""


# As jsonargparse orders them.
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--devices 4 --config c.yaml", (2, 8, 0.5)),
        ("--config c.yaml --devices 4", (4, 8, 0.5)),
        ("--num_nodes 2 --config=c.yaml", (4, 8, 0.5)),
        ("--train.epochs 5 --config c.yaml --train.epochs 3", (2, 12, 0.5)),
        ("--train.max_steps 3 --config c.yaml", (2, 8, 0.5)),
        ("--optimizer SGD --optimizer.lr 3 --config c.yaml", (2, 8, 0.5)),
        ("--config c.yaml --optimizer.init_args.lr 3", (2, 8, 3)),
        ("--config c.yaml --optimizer AdamW", (2, 8, 1e-3)),
    ],
)
def test_litgpt_applies_flags_and_config_in_turn(words, expected):
    write("c.yaml", LITGPT)
    schedule = load(write("run.sh", f"litgpt finetune {words}"), dataset_size=16)
    assert (schedule.batches.first.workers, schedule.total, schedule.peak) == expected
