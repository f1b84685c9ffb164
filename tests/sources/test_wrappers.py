"""TRL, LLaMA-Factory and Axolotl: their own defaults, releases and launchers. Values are worked out by hand."""

import pytest
from helpers import write

from lrsched_cli import LrschedError, load
from lrsched_cli.errors import MissingFacts
from lrsched_cli.sources.resolve import load_source

AXOLOTL = {"base_model": "m", "datasets": [{"path": "d"}], "learning_rate": 1e-3}
EPOCHS = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 8, "learning_rate": 1e-3}
FACTS = {"dataset_size": 1000, "workers": 1}
COSINE = {"learning_rate": 1e-3, "max_steps": 100, "warmup_steps": 10, "lr_scheduler_type": "cosine"}


@pytest.mark.parametrize(
    ("command", "framework", "peak"),
    [
        ("trl sft", None, 2e-5),
        ("trl kto", None, 1e-6),
        ("trl rloo", None, 1e-6),
        ("python trl/scripts/reward.py", None, 1e-4),
        ("trl reward", "trl@0.23", 5e-5),
        ("trl sft", "trl@0.11.4", 5e-5),
        ("trl dpo", "transformers@4.57", 1e-6),
        ("python train.py --output_dir o --num_train_epochs 1 --packing", "trl", 2e-5),
    ],
)
def test_trl_default_rates(command, framework, peak):
    assert load(write("a.sh", f"{command} --max_steps 10"), framework=framework).peak == peak


@pytest.mark.parametrize("command", ["python my_dpo.py", "python train.py --beta 0.1", "python train.py --packing"])
def test_an_unknown_trl_trainer_is_asked_for_its_rate(command):
    with pytest.raises(MissingFacts) as raised:
        load(write("a.sh", f"{command} --max_steps 10 --per_device_train_batch_size 1"))
    assert raised.value.keys == ("peak",)


@pytest.mark.parametrize(
    ("flags", "total"),
    [
        ("grpo", 12),  # 64 completions a round are 8 prompts; 100 prompts fill 12 rounds of one update
        ("rloo", 3),  # 32 prompts a round
        ("grpo --num_iterations 2", 24),
        ("grpo --steps_per_generation 8", 12),  # 6 rounds of 16 prompts, and 2 updates each
        ("grpo --generation_batch_size 16", 13),  # 50 rounds of one microbatch
        ("distillation", 1),
    ],
)
def test_trl_epochs(flags, total):
    script = write("a.sh", f"trl {flags} --num_train_epochs 1 --gradient_accumulation_steps 4")
    assert load(script, dataset_size=100, workers=2).total == total


@pytest.mark.parametrize(
    ("config", "framework", "total"),
    [
        # 250 microbatches are 31 or 32 updates an epoch.
        (EPOCHS, "trl@0.12", 93),
        (EPOCHS, "trl@0.24", 96),
        (EPOCHS, "trl@4.51", 93),
        (EPOCHS, "llamafactory@0.9.2", 93),
        (EPOCHS, "llamafactory@0.9.5", 96),
        (EPOCHS, "llamafactory@4.51", 93),
        (AXOLOTL | {"micro_batch_size": 4, "gradient_accumulation_steps": 8, "num_epochs": 3}, "axolotl@0.9.2", 93),
        (AXOLOTL | {"micro_batch_size": 4, "gradient_accumulation_steps": 8, "num_epochs": 3}, "axolotl@0.10", 94),
        (AXOLOTL | {"max_steps": 5000}, "axolotl@0.8", 1000),
        (AXOLOTL | {"rl": "dpo", "micro_batch_size": 3}, None, 334),
    ],
)
def test_a_version_is_the_wrappers_own(config, framework, total):
    assert load(config, framework=framework, **FACTS).total == total


@pytest.mark.parametrize(
    ("command", "workers"),
    [
        ("trl sft --config sft.yaml", 4),
        ("trl sft --config sft.yaml --num_processes 2", 2),
        ("trl sft --config sft.yaml --accelerate_config zero3", 8),
        ("trl sft --config_file acc.yaml --config sft.yaml", 6),
        ("trl sft --config six.yaml", 6),
        ("axolotl train ax.yaml -- --config_file acc.yaml", 6),
        ("axolotl train ax.yaml --launcher torchrun -- --nproc_per_node=2 --nnodes=3", 6),
        ("axolotl train ax.yaml --launcher torchrun", None),
    ],
)
def test_launcher_flags_are_handed_on(command, workers):
    write("sft.yaml", "max_steps: 10")
    write("six.yaml", "max_steps: 10\naccelerate_config: acc.yaml")
    write("acc.yaml", "num_processes: 6")
    write("ax.yaml", "base_model: m\nsequence_len: 8\nlearning_rate: 1\nmax_steps: 10\nwarmup_steps: 2")
    assert load(write("a.sh", f"CUDA_VISIBLE_DEVICES=0,1,2,3 {command}")).batches.first.workers == workers


def test_a_trl_config_alone_follows_its_accelerate_config():
    with pytest.raises(MissingFacts, match=r"acc\.yaml"):
        load(write("sft.yaml", "max_steps: 10\nlearning_rate: 1\nreport_to: none\naccelerate_config: acc.yaml"))


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (COSINE | {"optim": "apollo_adamw_layerwise"}, "apollo_adamw_layerwise"),
        (COSINE | {"optim": "schedule_free_sgd"}, "schedule_free_sgd"),
        (COSINE | {"optim": "schedule_free_radam"}, "schedule_free_radam"),
        (COSINE | {"finetuning_type": "full", "use_galore": True, "galore_layerwise": True}, "galore_layerwise"),
        (AXOLOTL | {"optimizer": "schedule_free_adamw", "max_steps": 9, "warmup_steps": 2}, "schedule_free_adamw"),
    ],
)
def test_optimizers_with_rates_of_their_own_are_refused(config, words):
    with pytest.raises(LrschedError, match=words):
        load(config)


def test_those_optimizers_are_read_where_they_follow_the_scheduler():
    assert load(COSINE | {"optim": "galore_adamw_layerwise"}, framework="hf@5.0").lr(55) == pytest.approx(5e-4)
    assert load(COSINE | {"optim": "schedule_free_adamw", "warmup_steps": 0}).lr(50) == pytest.approx(5e-4)


def test_a_floor_that_pyyaml_leaves_as_text():
    config = "base_model: m\nsequence_len: 8\nlearning_rate: 1e-3\nmax_steps: 10\nwarmup_steps: 2\n"
    config += "lr_scheduler: cosine_with_min_lr\nlr_scheduler_kwargs: {min_lr: 1e-6}"
    (finding,) = load_source(write("a.yaml", config)).findings
    assert finding.code == "yaml_text_number"
    assert finding.message.endswith("Write 1.0e-6.")


@pytest.mark.parametrize(("release", "first"), [("4.48", 0), ("4.49", 1e-4)])
def test_where_warmup_stable_decay_starts(release, first):
    options = {"num_stable_steps": 40, "num_decay_steps": 50, "min_lr_ratio": 0.1}
    config = COSINE | {"lr_scheduler_type": "warmup_stable_decay", "lr_scheduler_kwargs": options}
    assert load(config, framework=f"transformers@{release}").lr(0) == pytest.approx(first)
