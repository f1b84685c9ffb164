"""Ultralytics: its files, its command, and `model.train(...)` in a script."""

import json

import pytest
from helpers import write
from library_scripts import each, rates, script

from lrsched_cli.sources.projects.yolo import copies

MODEL = "from ultralytics import YOLO, RTDETR\nmodel = YOLO('yolo11n.pt')"
SGD = "optimizer='SGD', lr0=0.1, lrf=0.2, epochs=4, batch=64, warmup_epochs=1"
WORDS = SGD.replace("'", "").replace(",", "")
SIZE = "--dataset-size=128"
# Two microbatches an epoch, the first epoch in warmup, and a factor of 1, 0.8, 0.6 and 0.4.
RATES = [0, 0.05, *each(2, 0.08, 0.06, 0.04)]


def shown(lrsched, *words):
    return lrsched("show --json", *words).json


@pytest.mark.parametrize(
    "call",
    [
        f"model.train({SGD})",
        f"RTDETR('rtdetr-l.yaml').load('w.pt').train(**dict({SGD}))",
        "model.train(cfg='run.yaml', epochs=4)",
        f"import torch\nmodel.train({SGD}, device=0 if torch.cuda.is_available() else 'cpu')",
        f"import os\nmodel.train({SGD}, resume=os.path.exists('/runs/last.pt'))",
        f"model.train({SGD}, device=[0, 1])\nmodel.val()\nmodel.model.train()",
        f"model.add_callback('on_train_epoch_end', lambda t: print(t.optimizer.param_groups[0]['lr']))\n"
        f"model.train({SGD})",
    ],
)
def test_calls(lrsched, call):
    write("run.yaml", WORDS.replace(" ", "\n").replace("=", ": ").replace("epochs: 4", "epochs: 9"))
    assert rates(lrsched, script(MODEL, call), SIZE) == pytest.approx(RATES)


def test_commands_and_notebooks(lrsched):
    command = f"yolo detect train data=d.yaml {WORDS.replace('lrf=', 'lrf = ')}"
    assert rates(lrsched, write("run.sh", f"{command}\nyolo val data=d.yaml"), SIZE) == pytest.approx(RATES)
    cells = [{"cell_type": "code", "source": f"!yolo task=detect mode=train data={{dataset.location}}/d.yaml {WORDS}"}]
    assert rates(lrsched, write("n.ipynb", json.dumps({"cells": cells, "nbformat": 4})), SIZE) == pytest.approx(RATES)


def test_accumulation_grows_during_the_warmup(lrsched):
    # K is 1, 2, 2, 2, 3 at microbatches 0 to 4, so the updates are at 0, 2, 5, 8 and 11.
    path = script(MODEL, "model.train(optimizer='SGD', lr0=0.1, lrf=0.1, epochs=3, batch=2, nbs=6, warmup_epochs=1)")
    assert rates(lrsched, path, "--dataset-size=8") == pytest.approx([0, 0.05, 0.07, 0.04, 0.04])


def test_releases(lrsched):
    path = script(MODEL, f"model.train({SGD})")
    write("requirements.txt", "ultralytics==8.3.40")
    assert rates(lrsched, path, SIZE) == pytest.approx([0, 1e-3, 1.6e-3, 2.4e-3, 2.4e-3, 3e-3, 2.4e-3, 2.8e-3])
    path = script(MODEL, f"model.train({SGD[:-1]}0)")
    assert rates(lrsched, path, SIZE, "--framework=ultralytics@8.1.0") == pytest.approx(each(2, 0.1, 0.1, 0.08, 0.06))
    path = script(MODEL, f"model.train({SGD[:-1]}0.5)")
    short = rates(lrsched, path, "--dataset-size=256", "--framework=ultralytics@8.4.150")
    assert short[:5] == pytest.approx([0, 0.05, 0.05, 0.05, 0.08])


@pytest.mark.parametrize(
    ("arguments", "flags", "peak"),
    [
        ("data='d.yaml'", SIZE, 0.001429),
        ("data='coco8.yaml'", SIZE, 0.000119),
        ("data='gone.yaml', single_cls=True", SIZE, 0.002),
        ("data='gone.yaml'", f"{SIZE} --set nc=6", 0.001),
        ("data='gone.yaml'", "--dataset-size 6401", 0.01),
    ],
)
def test_the_automatic_peak(lrsched, arguments, flags, peak):
    write("d.yaml", "names: [a, b, c]")
    assert shown(lrsched, script(MODEL, f"model.train({arguments})"), *flags.split())["peak"] == peak


@pytest.mark.parametrize(
    ("arguments", "codes"),
    [
        ("imgsz=320", []),
        ("lr0=0.001", ["ignored_key"]),
        ("optimizer='AdamW', lr0=0.001", ["above_peak"]),
        ("optimizer='AdamW', lr0=0.001, warmup_bias_lr=0", []),
        ("epochs=4, warmup_epochs=5, batch=64", ["ignored_key", "peak_not_reached"]),
    ],
)
def test_findings(lrsched, arguments, codes):
    found = shown(lrsched, script(MODEL, f"model.train(data='coco8.yaml', {arguments})"), SIZE)["findings"]
    assert [finding["code"] for finding in found] == codes


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("model.train(data='gone.yaml')", ("gone.yaml", "--peak", "nc=")),
        ("model.train(batch=-1)", ("batch", "memory")),
        ("model.train(time=2)", ("time", "speed")),
        ("model.train(resume=True)", ("args.yaml",)),
        ("model.train(cfg='gone.yaml')", ("gone.yaml", "not found")),
        ("import other\nmodel.train(**other.settings())", ("cannot be seen",)),
        ("import other\nmodel.train(optimizer='SGD', epochs=other.EPOCHS)", ("--set",)),
        ("model.tune(epochs=3)", ("tune()",)),
        (
            "def halve(t):\n    t.optimizer.param_groups[0]['lr'] /= 2\n"
            f"model.add_callback('on_train_batch_start', halve)\nmodel.train({SGD})",
            ("train.py:3", "halve"),
        ),
        (
            "from ultralytics.models.yolo.detect import DetectionTrainer\n"
            f"class Own(DetectionTrainer):\n    def _setup_scheduler(self): pass\nmodel.train(trainer=Own, {SGD})",
            ("_setup_scheduler",),
        ),
        (
            "from ultralytics.engine.trainer import BaseTrainer\n"
            f"BaseTrainer.build_optimizer = lambda *args: None\nmodel.train({SGD})",
            ("build_optimizer",),
        ),
    ],
)
def test_refusals(lrsched, code, words):
    assert lrsched("show", script(MODEL, code), SIZE).refused(*words)


def test_a_projects_own_copy(lrsched, monkeypatch):
    trainer = "def run(self):\n    nw = 3 * nb\n"
    monkeypatch.setitem(copies._RELEASES, copies.fingerprint(trainer), "8.4.190")
    write("ultralytics/__init__.py", "")
    write("ultralytics/cfg/default.yaml", WORDS.replace(" ", "\n").replace("=", ": "))
    write("ultralytics/engine/trainer.py", f"{trainer}    self.draw()  # an edit that changes no rate\n")
    path = script(MODEL, "model.train()")
    assert rates(lrsched, path, SIZE) == pytest.approx(RATES)
    write("ultralytics/engine/trainer.py", trainer.replace("3", "4"))
    assert lrsched("show", path, SIZE).refused("engine/trainer.py", "own copy")


def test_the_biases_own_warmup_is_no_fault(lrsched):
    write("args.yaml", "optimizer: SGD\nlr0: 0.01\nlrf: 0.2\nnbs: 64\nbatch: 64\nepochs: 4\nwarmup_epochs: 1")
    write("results.csv", "epoch,lr/pg0,lr/pg2\n1,0.005,0.055\n2,0.008,0.008\n3,0.006,0.006\n4,0.004,0.004\n")
    assert lrsched("audit results.csv --config args.yaml", SIZE).code == 0
    assert lrsched("audit results.csv --config args.yaml --lr-key lr/pg2", SIZE).refused("biases")
    assert lrsched("audit results.csv --config args.yaml --lr-key lr/pg0", SIZE).code == 0
