"""Sharded checkpoints as torch, Lightning, Accelerate and Trainer write them, six updates into a plan."""

import pytest
from real_runs import launch

from lrsched_cli import LrschedError, check_resume

pytestmark = pytest.mark.frameworks

PLAN = {"peak": 1.0, "warmup": 4, "total": 12, "decay": "linear"}
WITH_A_PLAN = ("own", "own-flat", "attach", "attach-flat", "trainer/checkpoint-6")
WITHOUT = ("torch", "torch-flat", "sgd", "by-rank", "parts", "lightning.ckpt", "accelerate", "accelerate-by-rank")


def test_each_way_to_save_under_fsdp():
    launch("sharded_loops.py", [], ranks=2)
    for name in (*WITH_A_PLAN, *WITHOUT):
        found = check_resume(PLAN if name in WITHOUT else None, checkpoint=name)
        assert (found.ok, found.updates_done, found.scheduler_counter, found.found_lr) == (True, 6, 6, 0.75), name
    for name in ("twice", "twice-flat"):
        assert check_resume(PLAN, checkpoint=name, workers=2, batch_size=1).cause == "per_worker"
    assert [group["ratio"] for group in check_resume(checkpoint="attach-flat").groups] == [1, 0.5]
    for name, words in {"parts/optim": "one part", "accelerate/pytorch_model_fsdp_0": "weights alone"}.items():
        with pytest.raises(LrschedError, match=words):
            check_resume(PLAN, checkpoint=name)
