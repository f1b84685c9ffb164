"""The Python interface, and what users store with it."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from helpers import CASES, write

from lrsched_cli import LrschedError, Scheduler, load

SPEC = {"peak": 1.0, "warmup": 4, "total": 14, "decay": "linear", "batch_size": 8}


def optimizer(*rates):
    return SimpleNamespace(param_groups=[{"lr": rate} for rate in rates])


def stepped(updates, spec=SPEC):
    scheduler = Scheduler(optimizer(0.5, 0.05), load(spec))
    for _ in range(updates):
        scheduler.step()
    return scheduler


def test_groups_keep_their_ratios_through_a_zero():
    assert stepped(0).get_last_lr() == [0, 0]
    assert [group["lr"] for group in stepped(2).optimizer.param_groups] == [0.5, 0.05]


def test_loading_sets_the_rate_at_once():
    resumed = Scheduler(optimizer(1, 1), load(SPEC))
    resumed.load_state_dict(json.loads(json.dumps(stepped(9).state_dict())))
    assert [group["lr"] for group in resumed.optimizer.param_groups] == [0.5, 0.05]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"total": 24}, "total_updates was 14 and is now 24"),
        ({"workers": 2}, "global_batch"),
        ({"cycles": 2}, r"lr\(5\)"),
    ],
)
def test_another_schedule_is_refused_unless_allowed(change, words):
    state, other = stepped(9).state_dict(), stepped(0, SPEC | change)
    with pytest.raises(LrschedError, match=words):
        other.load_state_dict(state)
    assert other.updates_done == 0
    other.load_state_dict(state, allow_change=True)
    assert other.get_last_lr()[0] == other.schedule.lr(9)


@pytest.mark.parametrize("damage", [{"format": "x"}, {"format_version": 3}, {"updates_done": -1}, {"schedule": {}}])
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(LrschedError):
        stepped(0).load_state_dict(stepped(3).state_dict() | damage)


def test_format_version_1_still_opens():
    scheduler = Scheduler(optimizer(1, 1), load(CASES / "stored" / "spec_v1.yaml"))
    scheduler.load_state_dict(json.loads((CASES / "stored" / "state_v1.json").read_text()))
    # Update 70 is at example 80 of 100, on a line from 1 to 0.
    assert scheduler.get_last_lr() == pytest.approx([0.2, 0.02], rel=1e-14)


def test_check_resume_reads_the_state(lrsched):
    write("state.json", json.dumps(stepped(9).state_dict()))
    command = "check-resume --json --checkpoint state.json"
    assert lrsched(command).json.items() >= {"ok": True, "updates_done": 9, "found_lr": 0.5}.items()
    assert lrsched(command, write("a.json", json.dumps(SPEC | {"total": 24}))).json["cause"] == "total_mismatch"
    assert lrsched(command, write("a.json", json.dumps(SPEC | {"workers": 2}))).json["cause"] == "batch_drift"
    extended = SPEC | {"total_changes": [{"at": 9, "total": 30}]}
    assert lrsched(command, write("a.json", json.dumps(extended))).json["ok"]
    write("state.json", json.dumps({"step": 3, "scheduler": stepped(9).state_dict()}))
    assert lrsched(command + " -K 3", "a.json").json["cause"] == "per_microbatch"


def test_the_group_at_the_peak_follows_the_schedule():
    layers = SimpleNamespace(param_groups=[{"lr": 0.025}, {"lr": 0.05}, {"lr": 0.1}])
    scheduler = Scheduler(layers, load(peak=0.1, total=2, decay="linear"))
    scheduler.step()
    assert [group["lr"] for group in layers.param_groups] == pytest.approx([0.0125, 0.025, 0.05])


def test_a_failed_step_counts_nothing():
    scheduler = stepped(2)
    scheduler.optimizer.param_groups.append({"lr": 1.0})
    with pytest.raises(LrschedError, match="knows 2 parameter groups"):
        scheduler.step()
    assert (scheduler.updates_done, scheduler.optimizer.param_groups[0]["lr"]) == (2, 0.5)


def test_allow_change_when_it_is_built():
    scheduler = Scheduler(optimizer(1, 1), SPEC, total=24, allow_change=True)
    scheduler.load_state_dict(stepped(9).state_dict())
    assert scheduler.get_last_lr()[0] == 0.75
    scheduler.load_state_dict({"last_epoch": 14, "base_lrs": [3, 3]})
    assert scheduler.get_last_lr()[0] == 0.5
    with pytest.raises(LrschedError, match="has no last_epoch"):
        scheduler.load_state_dict({"last_batch_iteration": 3})


def test_a_plan_in_any_form():
    path = write("plan.json", json.dumps(SPEC))
    built = [Scheduler(optimizer(1), path), Scheduler(optimizer(1), **SPEC), Scheduler(optimizer(1), schedule=SPEC)]
    assert [each.schedule for each in built] == [load(SPEC)] * 3


@pytest.mark.parametrize("given", [[], optimizer(), optimizer(None), optimizer(float("nan")), [optimizer(1)] * 2])
def test_optimizers_that_cannot_be_driven(given):
    with pytest.raises(LrschedError):
        Scheduler(given, SPEC)


def test_it_imports_no_torch():
    code = (
        "import sys, types, lrsched_cli; lrsched_cli.attach, lrsched_cli.trace;"
        "lrsched_cli.Scheduler(types.SimpleNamespace(param_groups=[{'lr': 1}]), peak=1, total=5).step();"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
