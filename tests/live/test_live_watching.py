"""`guard` and `watch` on real loops."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write

import lrsched_cli

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

LOOP = str(Path(__file__).with_name("watched_loop.py"))
PLAN = "{peak: 1e-3, warmup: 10, total: 60, decay: linear, accumulation: 4, batch_size: 1}"


@pytest.fixture
def guarded(monkeypatch):
    write("plan.yaml", PLAN)

    def run(words):
        monkeypatch.setattr(sys, "argv", [LOOP, *words.split()])
        runpy.run_path(LOOP)

    return run


def watch(*words, launcher=()):
    write("plan.yaml", PLAN)
    split = words.index("--")
    command = [*words[: split + 1], sys.executable, *launcher, LOOP, *words[split + 1 :]]
    return subprocess.run([sys.executable, "-m", "lrsched_cli", "watch", *command], capture_output=True, text=True)


@pytest.mark.parametrize(
    "words", ["", "sgd", "groups", "tensor", "fp16", "fp16 wait", "fp16 fused", "fp16 fused wait", "fp16 groups"]
)
def test_guard_lets_a_healthy_run_end(guarded, words):
    guarded(f"guard {words}")
    assert Path("reached0").read_text() == "59"


@pytest.mark.parametrize("kind", ["", "sgd", "fp16", "tensor"])
def test_guard_places_a_resumed_run(guarded, kind):
    guarded(f"guard save {kind}")
    guarded(f"guard resume {kind}")
    with pytest.raises(lrsched_cli.ScheduleFault, match="restarted"):
        guarded(f"guard resume restart {kind}")
    assert int(Path("reached0").read_text()) < 30


@pytest.mark.parametrize("kind", ["", "groups", "tensor", "fp16"])
@pytest.mark.parametrize(
    ("bug", "cause"),
    [
        ("microbatch", "per_microbatch"),
        ("never", "never_stepped"),
        ("early", "off_by_one"),
        ("slow", "warmup_mismatch"),
    ],
)
def test_guard_names_a_bug_within_five_updates(guarded, kind, bug, cause):
    with pytest.raises(lrsched_cli.ScheduleFault) as fault:
        guarded(f"guard {kind} {bug}")
    assert fault.value.cause == cause
    assert int(Path("reached0").read_text()) <= 5 + 3 * (kind == "fp16")


def test_guard_asks_where_a_resumed_sgd_is(guarded):
    guarded("sgd save")
    with pytest.raises(lrsched_cli.MissingFacts, match="step="):
        guarded("guard sgd resume")


def test_guard_takes_a_step_of_none_for_no_count():
    import torch

    optimizer = torch.optim.SGD([{"params": [torch.nn.Parameter(torch.ones(1))], "step": None}], lr=1.0)
    guard = lrsched_cli.guard(optimizer, peak=1, total=10, decay="constant")
    optimizer.step()
    assert guard.updates == 1


def test_guard_places_a_run_after_the_step_that_allocates_its_state():
    import torch
    from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1.0)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: 1 - t / 10)
    guard = lrsched_cli.guard(optimizer, peak=1, total=10, decay="linear")
    get_optimizer_state_dict(model, optimizer)
    for _ in range(6):
        optimizer.step()
        scheduler.step()
    assert guard.updates == 6


def test_guard_only_warns_if_asked_and_reads_few_tensors(monkeypatch):
    import torch

    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=torch.tensor(1.0))
    guard = lrsched_cli.guard(optimizer, peak=0.5, total=1000, decay="constant", on_fault="warn")
    lags = set()
    with pytest.warns(RuntimeWarning, match="peak_mismatch") as caught:
        for step in range(1, 201):
            optimizer.step()
            lags.add(step - guard.updates)
    assert (len(caught), max(lags)) == (1, 31)


def test_watch_places_a_resumed_job_and_writes_a_log_that_audit_reads():
    assert watch("--", "save", "groups").returncode == 0
    done = watch("--config", "plan.yaml", "-o", "rates.csv", "--", "resume", "groups")
    assert (done.returncode, "updates 25 to 59" in done.stderr) == (0, True), done.stderr
    assert [group["ratio"] for group in lrsched_cli.audit("rates.csv", "plan.yaml").groups] == [1, 0.1]


def test_watch_without_a_plan_fits_a_run_with_skips():
    done = watch("-o", "rates.csv", "--", "fp16")
    assert "linear" in done.stderr and "skipped 6" in done.stderr, done.stderr
    assert lrsched_cli.fit("rates.csv").total_updates == 60


@pytest.mark.parametrize(("bug", "status", "said"), [("", 0, "on all 2 ranks"), ("main", 1, "ranks_differ")])
def test_watch_compares_ranks(bug, status, said):
    launcher = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")
    done = watch(
        "--config", "plan.yaml", "--", bug, launcher=(*launcher, f"--master-port={20000 + os.getpid() % 9999}")
    )
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr
