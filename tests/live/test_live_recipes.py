"""Each loop of docs/training.md, killed at update 8 and resumed in a new process from its checkpoint at 6."""

from pathlib import Path

import pytest
from real_runs import launch

from lrsched_cli import audit, check_resume

pytestmark = pytest.mark.frameworks

PLAN = {"peak": 1.0, "warmup": 4, "total": 12, "decay": "linear"}
RATES = [0, 0.25, 0.5, 0.75, 1, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125]
APPLIED = [(update, RATES[update]) for update in (*range(8), *range(6, 12))]


def kill_and_resume(checkpoints, ranks=1):
    launch("recipe_loops.py", ["start", *checkpoints], ranks)
    for recipe, name in checkpoints.items():
        found = check_resume(PLAN if "takeover" in recipe else None, checkpoint=Path(recipe, name))
        assert (found.ok, found.updates_done, found.expected_lr) == (True, 6, 0.75), recipe
    launch("recipe_loops.py", ["resume", *checkpoints], ranks)
    for recipe in checkpoints:
        for rank in range(ranks):
            rows = [line.split() for line in Path(f"{recipe}.{rank}.rates").read_text().splitlines()]
            assert [(int(update), float(rate)) for update, rate in rows] == APPLIED, recipe


def test_a_plain_loop_trainer_and_lightning():
    trainers = dict.fromkeys(("trainer-scheduler", "trainer-takeover", "trainer-attach"), "")
    modules = dict.fromkeys(("lightning-attach", "lightning-scheduler", "lightning-bare"), "last.ckpt")
    kill_and_resume({"plain-attach": "last.pt"} | trainers | modules)
    assert audit("trainer-scheduler").ok
    for recipe in modules:
        for version in ("start", "resume"):
            assert audit(f"{recipe}/lightning_logs/{version}", PLAN).ok, recipe


def test_accelerate_with_accumulation_on_two_processes():
    kill_and_resume(dict.fromkeys(("accelerate-attach", "accelerate-late", "accelerate-scheduler"), ""), ranks=2)
