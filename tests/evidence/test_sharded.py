"""torch.distributed.checkpoint folders, and the choice among an output folder's checkpoints."""

import os
import pickle
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import CASES, write
from sharded_writer import WEIGHT, write_sharded, zipped

from lrsched_cli import Scheduler, load

PLAN = "--peak 1 --warmup 4 --total 12 --decay linear"


def titan(step=6, rate=0.75, parameters=2, **more):
    names = [f"layers.{index}.weight" for index in range(parameters)]
    optimizer = {f"state.{name}.{key}": value for name in names for key, value in (("step", step), ("m", WEIGHT))}
    optimizer |= {f"param_groups.{name}.{key}": v for name in names for key, v in (("lr", rate), ("initial_lr", 1.0))}
    counts = {"train_state": {"step": step, "ntokens_seen": 99}, "lr_scheduler": {"last_epoch": step}}
    return dict.fromkeys(names, WEIGHT) | {"optimizer": optimizer} | counts | more


@pytest.fixture
def check(lrsched):
    return lambda path: lrsched(f"check-resume --json {PLAN} --checkpoint", path)


def test_thousands_of_parameters_are_one_group(check):
    report = check(write_sharded("a", titan(parameters=2500))).json
    assert (report["ok"], report["found_lr"], len(report["groups"])) == (True, 0.75, 1)


def test_one_wrong_parameter_among_many_is_found(check):
    saved = titan(parameters=300)
    saved["optimizer"]["param_groups.layers.299.weight.lr"] = 0.0
    assert [group["ok"] for group in check(write_sharded("a", saved)).json["groups"]] == [True, False]


def test_a_dict_that_was_saved_whole(check):
    state = {"step": 6, "optimizer": {"param_groups": [{"lr": 0.75}]}, "scheduler": {"last_epoch": 6}}
    assert check(write_sharded("a", {"app": state | {"notes": "x" * 10**5}}, flatten=False)).json["ok"]


def test_a_data_loaders_buffer_stays_on_disk(check):
    assert check(write_sharded("a", titan(dataloader={"dp_rank_0": b"no zip" * 10**5}))).json["ok"]


def test_lrscheds_own_state_carries_its_plan(lrsched):
    plan = load(peak=1, warmup=4, total=12, decay="linear")
    scheduler = Scheduler(SimpleNamespace(param_groups=[{"lr": 1.0}]), plan)
    for _ in range(6):
        scheduler.step()
    write_sharded("a", {"scheduler": scheduler.state_dict()})
    report = lrsched("check-resume --json --checkpoint a").json
    assert (report["ok"], report["updates_done"], report["expected_lr"]) == (True, 6, 0.75)


def test_the_output_folder_gives_its_newest_finished_checkpoint(check):
    for step, rate in ((6, 0.75), (10, 0.25), (11, 0.125)):
        write_sharded(f"dump/checkpoint/step-{step}", titan(step, rate))
    assert check("dump").json["updates_done"] == 11
    Path("dump/checkpoint/step-11/.metadata").unlink()
    report = check("dump").json
    assert (report["ok"], report["updates_done"], "step-11" in report["notes"][0]) == (True, 10, True)
    assert check("dump/checkpoint/step-11").refused("unfinished", ".metadata")
    assert check("dump/checkpoint/step-6/__0_0.distcp").json["updates_done"] == 6
    write_sharded("dump/checkpoint/ckpt_7", titan())
    assert check("dump").refused("several series")


def test_weights_alone(check):
    assert check(write_sharded("a", {"layers.0.weight": WEIGHT, "layers.0._extra_state": 1})).refused("weights alone")


def test_a_shard_that_is_cut_or_missing(check):
    shutil.copytree(CASES / "checkpoints/dcp_plain_ok/checkpoint", "a")
    os.truncate("a/__0_0.distcp", 100)
    assert check("a").refused("incomplete", "__0_0.distcp is cut short")
    Path("a/__0_0.distcp").unlink()
    assert check("a").refused("incomplete", "__0_0.distcp is missing")


def test_no_path_leads_out(check):
    other = write_sharded("other", titan()) / "__0_0.distcp"
    for name in ("../other/__0_0.distcp", str(other.resolve())):
        assert check(write_sharded("a", titan(), relative_path=name)).refused("leads out")
    Path("a/link").symlink_to("../other")
    assert check(write_sharded("a", titan(), relative_path="link/__0_0.distcp")).refused("leads out")
    for name in ("__0_0.distcp", ".metadata", "meta.pt"):
        link = write_sharded(f"b{name}", titan()) / name
        link.unlink(missing_ok=True)
        link.symlink_to(f"../other/{name}")
        assert check(link.parent).refused("leads out", name)
    Path("latest").symlink_to("other")
    assert check("latest").json["ok"]  # the user's own path may be a link


@pytest.mark.parametrize("name", ["optimizer.pt", "scheduler.pt", "trainer_state.json", "training_args.bin"])
def test_no_link_leads_out_of_a_trainer_folder(check, name):
    shutil.copytree(CASES / "checkpoints/hf5_ok/checkpoint-80", "a")
    Path("a", name).rename(name)
    Path("a", name).symlink_to(f"../{name}")
    assert check("a").refused("leads out", name)


def test_a_pipe_is_not_opened(check):
    shard = write_sharded("a", titan()) / "__0_0.distcp"
    shard.unlink()
    os.mkfifo(shard)
    assert check("a").refused("no ordinary file")


def test_no_code_runs(check):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    assert check(write_sharded("a", titan(extra=Trap()), more={"storage_meta": Trap()})).json["ok"]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"offset": -1}, "not a readable index"),
        ({"relative_path": "a\0b"}, "not a readable index"),
        ({"offset": 1, "length": 9}, "not a readable torch.save"),
        ({"length": 10**30}, "cut short"),
        ({"transform_descriptors": ["stream.zstd/1"]}, "compressed"),
        ({"more": {"planner_data": {"train_state.step": ("a",) * 99}}}, "no path of keys"),
        (
            {"more": {"planner_data": {"train_state.step": ("a",), "lr_scheduler.last_epoch": ("a", "b")}}},
            "one value inside another",
        ),
    ],
)
def test_a_damaged_index(check, options, words):
    assert check(write_sharded("a", titan(), **options)).refused(words)


def test_limits(check, monkeypatch):
    assert check(write_sharded("a", titan(extra=zipped("x" * 10**6, zipfile.ZIP_DEFLATED)))).refused("compressed")
    monkeypatch.setattr("lrsched_cli.formats.sharded_files._MAX_VALUES", 50)
    assert check(write_sharded("a", titan(extra={str(n): n for n in range(60)}))).refused("limit of 50 values")
    monkeypatch.setattr("lrsched_cli.formats.pickles.MAX_OPCODES", 100)
    assert check("a").refused("limit of 100 opcodes")


def test_an_accelerate_folder_with_two_sharded_optimizers(check):
    for index, counter, rate in ((0, 6, 0.75), (1, 0, 0.0)):
        optimizer = {"state": {"w": {"step": 6}}, "param_groups": [{"lr": rate, "initial_lr": 1.0}]}
        write_sharded(f"a/optimizer_{index}", {"optimizer": optimizer})
        scheduler = {"last_epoch": counter, "_last_lr": [rate], "base_lrs": [1.0]}
        write(f"a/scheduler{'_1' * index}.bin", pickle.dumps(scheduler))
    causes = {group["name"]: group["cause"] for group in check("a").json["groups"]}
    assert causes == {"optimizer_0": "ok", "optimizer_1": "never_stepped"}
    assert check("a/optimizer_0").refused("one part")
    Path("a/optimizer_1/.metadata").unlink()
    assert check("a").refused("optimizer_1", "unfinished")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("model-00001-of-00002.safetensors", "weights alone"),
        ("_CHECKPOINT_METADATA", "Orbax"),
        ("ckpt-1.data-00000-of-00001", "TensorFlow"),
        ("events.out.tfevents.1", "lrsched audit"),
        ("notes.txt", "not a checkpoint folder"),
    ],
)
def test_another_folder_says_what_it_seems_to_be(check, name, words):
    assert check(write(f"a/{name}", "x").parent).refused(words)


def test_a_folder_stands_for_its_only_saved_file(lrsched):
    folder = Path(shutil.copytree(CASES / "checkpoints/torch_per_microbatch", "a"))
    assert lrsched("check-resume a/config.yaml --json --checkpoint a").json["cause"] == "per_microbatch"
    shutil.copy(folder / "checkpoint.pt", folder / "checkpoint_2.pt")
    assert lrsched("check-resume a/config.yaml --checkpoint a").refused("such as a/checkpoint_2.pt")
