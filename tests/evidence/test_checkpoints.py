"""Checkpoints beyond the reference cases. A plain pickle reads as a torch.save file does."""

import io
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import pytest
from helpers import CASES, SPEC, write

from lrsched_cli import load
from lrsched_cli.formats.pickles import load_inert

LR = load(peak=1e-3, floor=1e-4, warmup=20, total=200).lr


def state(step=60, counter=60, rate=None, adam=None, base=1e-3, **more):
    rate = LR(counter) if rate is None else rate
    optimizer = {"state": {0: {"step": step if adam is None else adam}}, "param_groups": [{"lr": rate}]}
    scheduler = {"last_epoch": counter, "_last_lr": [rate], "base_lrs": [base]}
    return {"step": step, "optimizer": optimizer, "scheduler": scheduler, **more}


@pytest.fixture
def check(lrsched):
    def call(saved, *flags):
        write("config.yaml", SPEC)
        with zipfile.ZipFile("a.pt", "w") as archive:
            archive.writestr("a/data.pkl", saved if isinstance(saved, bytes) else pickle.dumps(saved, 2))
        return lrsched("check-resume --json --checkpoint a.pt", *flags)

    return call


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (state(), "ok"),
        (state(step=59, adam=60), "ok"),
        (state(step=240, adam=60), "ok"),
        (state(counter=61), "off_by_one"),
        (state(counter=240), "per_microbatch"),
        (state(counter=120), "per_worker"),
        (state(counter=120, rate=LR(60)), "ok"),
        (state(counter=0), "never_stepped"),
        (state(counter=25), "restarted"),
        (state(counter=1, epoch=1), "per_epoch"),
        (state(counter=3, epoch=2), "per_epoch"),
        (state(counter=53, adam=53), "skipped_updates"),
        (state(counter=100), "jumped"),
        (state(step=151, counter=151, rate=load(peak=1e-3, floor=1e-4, warmup=60, total=600).lr(151)), "stretched"),
        (state(rate=2 * LR(60), base=2e-3), "peak_mismatch"),
        (state(rate=load(peak=1e-3, floor=1e-4, warmup=20, total=333).lr(60)), "total_mismatch"),
        (state(rate=load(peak=1e-3, floor=1e-4, warmup=45, total=200).lr(60)), "warmup_mismatch"),
        (state(rate=load(peak=1e-3, warmup=20, total=200).lr(60)), "floor_mismatch"),
        (state(rate=5.4321987e-4), "unexplained"),
        (state(scheduler=None), "no_scheduler_state"),
        (state(scheduler=None, config={"scheduler": {"warmup": 20, "last_epoch": 60}}), "no_scheduler_state"),
        (state(last_epoch=3), "ok"),
        ({"state": state()}, "ok"),
        (tuple(state().values()), "ok"),
    ],
)
def test_causes(check, saved, cause):
    assert check(saved).json["cause"] == cause


def test_on_a_plateau_the_counter_decides(check):
    write("wsd.yaml", SPEC + "decay_start: 150\n")
    assert check(state(counter=59, rate=1e-3), "wsd.yaml").json["cause"] == "off_by_one"
    assert check(state(counter=59, rate=1e-3), "--decay", "constant").json["ok"]


def test_a_loop_that_computes_the_rate(check):
    assert check(state(scheduler=None, rate=LR(59)), "--rate-from-step").json["ok"]
    assert check(state(scheduler=None, rate=LR(240)), "--rate-from-step").json["cause"] == "per_microbatch"


def test_a_missing_step_is_asked_for(check):
    saved = {"scheduler": state()["scheduler"]}
    assert check(saved).refused("--step")
    assert check(saved, "--step", 60).json["ok"]
    assert check({"layer.weight": [1.0]}).refused("weights alone")


def test_no_code_runs(check):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    assert check(state(extra=Trap())).json["ok"]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x02}r\xff\xff\xff\x7f.",
        b"\x80\x02}K\x01" + b"2\x86" * 60 + b"K\x01s.",
        b"\x80\x02})" + b"\x85" * 100_000 + b"K\x01s.",
        b"\x80\x05\x96\xff\xff\xff\xff\xff\x00\x00\x00.",
        b"\x80\x02}",
    ],
    ids=["far memo", "vast tuple", "deep tuple", "vast bytes", "cut"],
)
def test_pickles_that_would_exhaust_the_reader(check, data):
    assert check(data).refused("a.pt", "not a readable")


@pytest.mark.parametrize("name", ["torch_per_microbatch/checkpoint.pt", "torch_ok_sequential_legacy/checkpoint.pth"])
def test_a_file_cut_short(lrsched, name):
    write("a.pt", (CASES / "checkpoints" / name).read_bytes()[:-10])
    assert lrsched("check-resume --peak 1 -T 9 --checkpoint a.pt").refused("not a readable")


def test_a_trainer_folder_needs_no_config(lrsched):
    report = lrsched("check-resume --json --checkpoint", CASES / "checkpoints/hf5_ok/checkpoint-80").json
    assert report["ok"]
    assert "own config" in report["notes"][-1]
    assert lrsched("check-resume --json --checkpoint", CASES / "checkpoints/hf5_ok").json["updates_done"] == 80


def test_a_zero_folder_keeps_its_rate_in_another_file(lrsched):
    write("config.yaml", SPEC)
    model = {"global_steps": 60, "optimizer": None, "lr_scheduler": {"last_batch_iteration": 59}}
    write("out/global_step60/mp_rank_00_model_states.pt", pickle.dumps(model))
    shard = {"optimizer_state_dict": {"base_optimizer_state": {"param_groups": [{"lr": LR(60)}]}}}
    write("out/global_step60/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt", pickle.dumps(shard))
    write("out/latest", "global_step60\n")
    assert lrsched("check-resume --json --checkpoint out").json.items() >= {"ok": True, "found_lr": LR(60)}.items()


@pytest.mark.parametrize("counter", [float("nan"), float("inf"), 1e300])
def test_a_damaged_deepspeed_counter_is_not_a_counter(lrsched, counter):
    write("config.yaml", SPEC)
    write("model.pt", pickle.dumps({"global_steps": 60, "lr_scheduler": {"last_batch_iteration": counter}}))
    assert lrsched("check-resume --checkpoint model.pt").refused("no counter")


def test_trainer_ignores_its_scheduler_without_the_optimizer(lrsched):
    shutil.copytree(CASES / "checkpoints/hf5_ok/checkpoint-80", "a", ignore=shutil.ignore_patterns("optimizer.pt"))
    report = lrsched("check-resume --json --checkpoint a").json
    assert (report["cause"], "optimizer.pt" in report["notes"][0]) == ("no_scheduler_state", True)


def test_what_cannot_be_decided_is_refused(check):
    assert check(state(step=59, optimizer=None)).refused("counts from 0", "--step")
    assert check(state(step=59, optimizer=None), "--step", 60).json["ok"]
    assert check(state(rate=float("nan"))).refused("not a finite number")


def test_an_optimizer_that_never_had_a_scheduler(check):
    saved = state(critic={"param_groups": [{"lr": 0.01}]})
    assert check(saved).refused("critic", "--optimizer optimizer")
    assert check(saved, "--optimizer", "optimizer").json["ok"]
    assert check(saved, "--optimizer", "actor").refused("'optimizer', 'critic'")


@pytest.mark.parametrize(("counter", "cause"), [(60, "ok"), (0, "never_stepped"), (240, "per_microbatch")])
def test_a_second_optimizer_is_judged_by_its_own_base_rate(check, counter, cause):
    first, second = state(), state(counter=counter, rate=30 * LR(counter), base=0.03)
    saved = {"step": 60, "opt_d": second["optimizer"], "opt_g": first["optimizer"]}
    report = check(saved | {"sched_g": first["scheduler"], "sched_d": second["scheduler"]}).json
    assert report["cause"] == cause
    assert [(group["name"], group["cause"], group["ratio"]) for group in report["groups"]] == [
        ("opt_g", "ok", 1),
        ("opt_d", cause, 30),
    ]


def test_a_constant_rate_needs_no_scheduler(check):
    assert check(state(scheduler=None, rate=1e-3), "--decay", "constant", "--warmup", 0).json["ok"]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_ends_where_python_ends_it(protocol):
    shared = [str(number) for number in range(300)]
    plain = [shared, shared[-1], (), (1, (2.5, None), True), "é\n" * 200, -(10**700), {"a": 70_000}]
    data = pickle.dumps([plain, Path("a"), b"\n." * 200, {1}], protocol)
    stream = io.BytesIO(data + b"weights")
    assert (load_inert(stream, [])[0], stream.read()) == (plain, b"weights")
    for length in range(0, len(data), 37):
        with pytest.raises(ValueError, match="cut short"):
            load_inert(io.BytesIO(data[:length]), [])


def test_a_scheduler_beside_the_shards_is_not_called_missing(lrsched):
    shutil.copytree(CASES / "checkpoints/dcp_plain_no_scheduler_state", "run")
    write("run/checkpoint/progress.json", '{"schedule": {"last_epoch": 60}}')
    assert lrsched("check-resume run/config.yaml --checkpoint run/checkpoint").refused("progress.json may")
