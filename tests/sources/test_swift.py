"""ms-swift: its defaults, its processes and its loader. Values are worked out by hand."""

import pytest
from helpers import write

from lrsched_cli import LrschedError, load
from lrsched_cli.analysis.findings import preflight
from lrsched_cli.errors import MissingFacts
from lrsched_cli.sources.resolve import load_source

SFT = "swift sft --model m --dataset d"
CONFIG = {"model": "m", "dataset": "d", "tuner_type": "lora"}


def script(text):
    return write("run.sh", f"{text}\n")


@pytest.mark.parametrize(("flags", "peak"), [("", 1e-4), ("--tuner_type full", 1e-5), ("--train_type full", 1e-5)])
def test_the_default_is_a_cosine_from_a_rate_that_goes_by_the_tuner(flags, peak):
    source = load_source(script(f"{SFT} {flags} --max_steps 90 --deepspeed zero3"))
    assert source.schedule.lr([0, 30]).tolist() == pytest.approx([peak, 0.75 * peak], rel=1e-12)
    assert not preflight(source).findings


@pytest.mark.parametrize(
    ("start", "workers", "accumulation"),
    [
        ("CUDA_VISIBLE_DEVICES=0,1 swift sft", 1, 16),
        ("NPROC_PER_NODE=4\nswift sft", 1, 16),  # not exported
        ("export NPROC_PER_NODE=3\nswift sft", 3, 6),
        ("NNODES=2 NPROC_PER_NODE=4 swift pt", 8, 2),
        ("torchrun --nproc_per_node 4 swift/cli/sft.py", 4, 4),
        ("NPROC_PER_NODE=2 swift rlhf --rlhf_type grpo", 2, 1),
        ("swift sft run.yaml", 2, 8),
        ("NPROC_PER_NODE=4 swift sft run.yaml", 4, 4),
    ],
)
def test_processes_and_accumulation(start, workers, accumulation):
    write("run.yaml", "ENV:\n  NPROC_PER_NODE: 2\n")
    batch = load(script(f"{start} --model m --dataset d --max_steps 5")).batches.first
    assert (batch.workers, batch.accumulation) == (workers, accumulation)


@pytest.mark.parametrize(("method", "total"), [("dpo", 40), ("kto", 41)])
def test_only_its_own_loader_drops_the_remainder(method, total):
    keys = {"rlhf_type": method, "per_device_train_batch_size": 2, "num_train_epochs": 1}
    assert load(CONFIG | keys, workers=2, dataset_size=641).total == total


@pytest.mark.parametrize(("keys", "asked"), [({}, {"workers", "dataset_size"}), ({"rlhf_type": "grpo"}, {"total"})])
def test_missing_facts(keys, asked):
    with pytest.raises(MissingFacts) as raised:
        load(CONFIG | keys)
    assert set(raised.value.keys) == asked


def test_max_epochs_stops_the_run_and_leaves_the_curve():
    source = load_source(CONFIG | {"num_train_epochs": 4, "max_epochs": 2}, workers=1, dataset_size=160)
    assert (source.schedule.total, source.schedule.lr(20)) == (20, pytest.approx(5e-5, rel=1e-12))
    assert [finding.code for finding in preflight(source).findings] == ["decay_unfinished"]


@pytest.mark.parametrize("framework", [None, "swift@3.12", "ms-swift@4.57", "swift@5.19"])
def test_a_warmup_ratio_works_on_every_transformers(framework):
    assert load(CONFIG | {"max_steps": 90, "warmup_ratio": 0.05}, framework=framework).warmup == 5


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--warmup_ratio 0.1 --warmup_steps 3", "Keep one"),
        ("--rlhf_type ppo", "ppo"),
        ("--streaming true --max_epochs 2", "where its data does"),
        ("--sft_type lora", "ms-swift 2"),
        ("--micro_batch_size 1 --lr 1e-5", "Megatron-SWIFT"),
    ],
)
def test_refusals(flags, words):
    with pytest.raises(LrschedError, match=words):
        load(script(f"{SFT} --max_steps 9 {flags}"))


def test_other_jobs_are_passed_over():
    assert load(script(f"swift rollout --model m\n{SFT} --max_steps 9\nswift infer --train_type lora")).total == 9


def test_rescale_names_the_keys(lrsched):
    out = lrsched("rescale --to workers=4", script(f"{SFT} --max_steps 400 --warmup_steps 40")).out
    assert "gradient_accumulation_steps" in out
    assert "max_steps" in out
