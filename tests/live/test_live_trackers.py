"""Runs that the real W&B and MLflow write."""

import subprocess
import sys
from pathlib import Path

import pytest

from lrsched_cli import LrschedError, audit
from lrsched_cli.errors import NoVerdict

pytestmark = pytest.mark.frameworks

PLAN = {"peak": 1e-3, "warmup": 0, "total": 100, "decay": "linear"}


def make(job):
    done = subprocess.run([sys.executable, Path(__file__).with_name("tracked_runs.py"), job], capture_output=True)
    assert not done.returncode, done.stderr.decode()[-2000:]


def test_loops():
    make("loops")
    calls = audit("wandb", PLAN, run="calls")
    assert (calls.ok, calls.rows, len(calls.groups)) == (True, 100, 1)
    with pytest.raises(NoVerdict):
        audit("wandb", PLAN, run="sparse")
    restarted = audit("wandb", PLAN, run="latest")
    assert (restarted.cause, restarted.facts["at_update"]) == ("restarted", 50)
    for store in ("mlruns", "mlflow.db"):
        with pytest.raises(LrschedError, match="holds 2 runs"):
            audit(store, PLAN)
        assert [audit(store, PLAN, run=name).cause for name in ("good", "latest")] == ["ok", "peak_mismatch"]


def test_trainer_needs_no_config():
    make("trainer")
    for store in ("wandb", "mlflow.db"):
        result = audit(store)
        # 10 microbatches in threes make 4 updates an epoch.
        assert (result.ok, result.rows, result.plan_source.schedule.total) == (True, 18, 18)
