"""Megatron's checkpoints. The run warms up for 4 of 12 iterations of 10 samples, and then falls from 1 to 0."""

import pickle
from argparse import Namespace
from pathlib import Path

import pytest
from helpers import write
from sharded_writer import WEIGHT, write_sharded

ARGUMENTS = {"lr": 1.0, "min_lr": 0.0, "lr_decay_style": "linear", "train_iters": 12, "lr_warmup_iters": 4}
ARGUMENTS |= {"global_batch_size": 10, "micro_batch_size": 5, "lr_warmup_samples": 0, "train_samples": None}
CURVE = {"max_lr": 1.0, "min_lr": 0.0, "lr_decay_style": "linear", "lr_warmup_steps": 40, "lr_decay_steps": 120}
PLAN = "--peak 1 --warmup 4 --decay linear --total"


def saved(done=6, samples=60, rate=0.75, more_groups=(), **arguments):
    groups = [{"lr": rate, "max_lr": 1.0, "min_lr": 0.0, "lr_mult": 1.0}, *more_groups]
    return {
        "args": Namespace(**ARGUMENTS | {"consumed_train_samples": 10 * done, "iteration": 0} | arguments),
        "checkpoint_version": 3.0,
        "iteration": done,
        "optimizer": {"optimizer": {"param_groups": groups}},
        "opt_param_scheduler": CURVE | {"num_steps": samples},
    }


def save(state, rank="mp_rank_00"):
    write("out/latest_checkpointed_iteration.txt", str(state["iteration"]))
    return write(f"out/iter_{state['iteration']:07d}/{rank}/model_optim_rng.pt", pickle.dumps(state))


@pytest.fixture
def check(lrsched):
    return lambda flags="", path="out": lrsched(f"check-resume --json {flags} --checkpoint", path)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"train_samples": 120, "lr_warmup_iters": 0, "lr_warmup_samples": 40},
        {"use_checkpoint_opt_param_scheduler": True, "lr": 5.0, "lr_decay_style": "cosine", "lr_warmup_iters": 1},
    ],
    ids=["iterations", "samples", "an earlier checkpoint's curve"],
)
def test_it_carries_its_curve(check, arguments):
    file = save(saved(**arguments), "mp_rank_00_000")
    for path in ("out", "out/iter_0000006", file):
        report = check(path=path).json
        assert (report["ok"], report["expected_lr"], report["examples"]) == (True, 0.75, 60)


def test_a_changed_plan_is_named(check):
    save(saved())
    report = check(f"{PLAN} 20").json
    assert (report["cause"], report["facts"]["changed_keys"]) == ("total_mismatch", {"total": [12, 20]})


def test_a_scheduler_that_fell_behind(check):
    save(saved(done=10, samples=30))
    report = check().json
    assert (report["ok"], report["scheduler_counter"]) == (False, 3)
    assert "30 samples" in report["notes"][0]


def test_a_batch_that_changed_leaves_no_curve(check):
    save(saved(samples=80, rate=0.5, consumed_train_samples=80))
    assert check().refused("carries no config")
    assert "batch has changed" in check(f"{PLAN} 12").json["notes"][0]


def test_groups_with_a_rate_of_their_own(check):
    save(saved(more_groups=[{"lr": 1.5, "max_lr": 2.0, "min_lr": 0.0}, {"lr": 1.75, "max_lr": 2.0, "min_lr": 1.0}]))
    report = check().json
    assert (report["ok"], [group["ratio"] for group in report["groups"]]) == (True, [1, 2, None])


def test_chained_optimizers_share_the_scheduler(check):
    save(saved() | {"optimizer": [saved()["optimizer"], saved(rate=0.0)["optimizer"]]})
    assert [group["ok"] for group in check().json["groups"]] == [True, False]


def test_the_distributed_optimizers_groups_are_among_the_shards(check):
    state = saved()
    name = "optimizer.distributed.dp_group_idx_0.optimizer/shard_0_1"
    objects = {name: [state.pop("optimizer")["optimizer"]], "rng_state/shard_0_1": b"not read", "weight": WEIGHT}
    folder = write_sharded("iter_0000006", objects, flatten=False)
    write(folder / "common.pt", pickle.dumps(state))
    assert check(path=folder).refused("unfinished")
    write(folder / "metadata.json", "{}")
    assert check(path=folder).json.items() >= {"ok": True, "found_lr": 0.75}.items()


def test_without_the_optimizer(check):
    save({key: value for key, value in saved().items() if not key.startswith("opt")})
    report = check().json
    assert (report["cause"], "--no-save-optim" in report["notes"][0]) == ("no_scheduler_state", True)


def test_the_pointer_decides(check):
    save(saved(done=8, samples=80, rate=0.5))
    save(saved())
    report = check().json
    assert (report["updates_done"], "ignores iter_0000008" in report["notes"][0]) == (6, True)
    for text, words in {"release": "weights alone", "7": "is missing", "../x": "no iteration"}.items():
        write("out/latest_checkpointed_iteration.txt", text)
        assert check().refused(words)
    Path("out/latest_checkpointed_iteration.txt").unlink()
    report = check().json
    assert (report["updates_done"], "start afresh" in report["notes"][0]) == (8, True)


def test_megatron_deepspeed_is_left_to_deepspeed(check):
    model = saved() | {"global_steps": 6, "ds_version": "0.20.4", "opt_param_scheduler": {"last_batch_iteration": 5}}
    write("out/global_step6/mp_rank_00_model_states.pt", pickle.dumps(model))
    write("out/latest_checkpointed_iteration.txt", "6")
    assert check(f"{PLAN} 12").json["ok"]


def test_an_unfinished_or_linked_rank(check):
    file = save(saved())
    file.rename("elsewhere.pt")
    assert check().refused("unfinished")
    file.symlink_to(Path("elsewhere.pt").resolve())
    assert check().refused("leads out")
