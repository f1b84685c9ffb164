"""How a project reaches the reader: by a launch script, a notebook's shell line, its folder or its config."""

import json
from pathlib import Path

import pytest
from helpers import SPEC, write

import lrsched_cli

TRAIN = """\
import argparse, os, torch
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.5)
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--halve", action="store_true")
args, _ = parser.parse_known_args()
rate = args.lr * float(os.environ.get("SCALE", 1)) / (2 if args.halve else 1)
optimizer = torch.optim.SGD(model.parameters(), lr=rate)
for step in range(args.steps):
    optimizer.step()
"""
PER_WORKER = TRAIN.replace("lr=rate", "lr=rate * int(os.environ['WORLD_SIZE'])")
NEVER_STEPPED = TRAIN.replace("for step", "scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3)\nfor step")
TRAINER_FLAGS = "--learning_rate 2e-5 --max_steps 100 --lr_scheduler_type constant --per_device_train_batch_size 8"


def rates(source, **options):
    plan = lrsched_cli.load(source, **options)
    return plan.lr(0), plan.total


def notebook(*cells):
    return write("a.ipynb", json.dumps({"nbformat": 4, "cells": [{"cell_type": "code", "source": c} for c in cells]}))


@pytest.mark.parametrize(
    "line",
    [
        "python src/train.py",
        "python3 -u -m src.train",
        "cd src && python train.py",
        'cd "$(dirname "$0")/src"\npython train.py',
        'HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)\ncd /tmp\npython $HERE/src/train.py',
        "(cd nowhere; ls)\npython $PWD/src/train.py",
        "torchrun --nproc_per_node 2 src/train.py",
        "python -m torch.distributed.launch --nproc_per_node=2 src/train.py",
        "accelerate launch --num_processes 2 -m src.train",
        "deepspeed --num_gpus 2 src/train.py",
        "srun -N 1 python src/train.py",
        "uv run src/train.py",
        "conda run -n ml python src/train.py",
        'run() { shift; python src/train.py "$@"; }\nrun ignored',
        "bash inner.sh",
        "cd /no/such/machine/code\npython src/train.py",
        "cd $WORK\npython src/train.py",
        "python src/prepare.py --out data\npython src/train.py",
    ],
)
def test_ways_to_start_a_script(line):
    write("src/train.py", TRAIN)
    write("src/prepare.py", "print('done')\n")
    write("inner.sh", 'python src/train.py "$@"\n')
    assert rates(write("run.sh", f"N=3\n{line} --lr=0.25 --steps $((N * 2))\n")) == (0.25, 6)


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        ("export SCALE=4\npython train.py", {}, (2, 10)),
        ("SCALE=4 python train.py", {}, (2, 10)),
        ("env SCALE=4 python train.py", {}, (2, 10)),
        ("SCALE=4\npython train.py", {}, (0.5, 10)),
        ("python train.py", {"SCALE": 4}, (2, 10)),
        ("export SCALE=4\npython train.py", {"SCALE": 8}, (4, 10)),
        ("python train.py --lr ${LR:-3}", {"LR": 2}, (2, 10)),
        ("N=4\nN=$((N * 2))\npython train.py --steps $N", {"N": 3}, (0.5, 6)),
        ("python train.py --lr $1 --steps $2", {"1": 2, "$2": 7}, (2, 7)),
        ('python train.py "$@"', {"@": "--lr 2 --halve"}, (1, 10)),
        ("python train.py --steps $(cat n)", {"$(cat n)": 7}, (0.5, 7)),
        ("python train.py --lr 3", {"lr": 2}, (2, 10)),
        ("steps=4\npython train.py --steps $((steps * 2))", {"steps": 3}, (0.5, 6)),
        ("python train.py --out $HOME/x --name=$USER", {}, (0.5, 10)),
        ("[ -d out ] && MORE='--resume out'\npython train.py $MORE", {}, (0.5, 10)),
    ],
)
def test_values_from_outside(text, given, expected):
    write("train.py", TRAIN)
    assert rates(write("run.sh", text), set=given) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("python train.py --lr $RATE", ["--set RATE=VALUE"]),
        ("if [ -d a ]; then R=1; else R=2; fi\npython train.py --lr $R", ["--set R=VALUE"]),
        ("N=$(wc -l < data)\npython train.py --steps $N", ["--set N=VALUE"]),
        ("accelerate launch --config_file zero3.yaml train.py", ["--deepspeed none"]),
        ("python train.py --lr=$1", ["--set 1=VALUE"]),
        ("python train.py $LR_ARGS", ["more flags", "--set LR_ARGS=VALUE"]),
        ("[ -d out ] && MORE=--halve\npython train.py $MORE", ["2 schedules", "with --halve"]),
        ("python other.py --rate 3", ["other.py is not in the project"]),
    ],
)
def test_what_a_launch_script_leaves_open(lrsched, text, words):
    write("train.py", TRAIN)
    assert lrsched("table", write("run.sh", text)).refused(*words)


def test_the_launcher_gives_the_workers():
    write("train.py", PER_WORKER)
    script = write("run.sh", "export WORLD_SIZE=2\ntorchrun --nnodes 2 --nproc_per_node 4 train.py")
    assert rates(script) == (4, 10)
    assert rates(script, workers=2) == (1, 10)


def test_an_unknown_override_harms_only_its_key(lrsched):
    write("conf/c.yaml", "lr: 0.5\nout: here\n")
    head = "import hydra, torch\n@hydra.main(config_path='conf', config_name='c', version_base=None)\ndef main(cfg):\n"
    body = (
        "    optimizer = torch.optim.SGD(p, lr=cfg.lr)\n    for step in range(4):\n        optimizer.step()\nmain()\n"
    )
    write("train.py", head + body)
    assert rates(write("run.sh", "python train.py lr=2 out=$HOME/x")) == (2, 4)
    assert lrsched("show", write("run.sh", "python train.py lr=$RATE")).refused("--set RATE=VALUE")


def test_a_what_if_changes_the_script_s_own_values(lrsched):
    write("train.py", TRAIN)
    write("run.sh", "python train.py --lr 2")
    changed = lrsched("compare run.sh --to steps=30 --json").json["schedules"][1]
    assert (changed["peak"], changed["total_updates"]) == (2, 30)
    assert lrsched("compare run.sh --to total=5").refused("works out its own total")


def test_commands_are_candidates(lrsched):
    write("train.py", TRAIN)
    write("run.sh", "for lr in 1 2 3; do python train.py --lr $lr; done")
    listed = lrsched("show run.sh --json").json["candidates"]
    assert [(each["pick"], each["schedule"]["peak"]) for each in listed] == [("1", 1), ("2", 2), ("3", 3)]
    assert lrsched("table run.sh").refused("3 schedules", "--pick")
    assert lrsched("show run.sh --strict").refused("3 schedules")
    assert lrsched("show run.sh --pick 4").refused("no such schedule")
    assert rates("run.sh", pick=2) == (2, 10)
    assert rates("run.sh", set={"lr": 5}) == (5, 10)
    assert rates(write("seeds.sh", "for s in 1 2; do python train.py --seed $s; done")) == (0.5, 10)


def test_strict_fails_on_a_fault_of_the_loop(lrsched):
    write("train.py", NEVER_STEPPED)
    result = lrsched("show --strict", write("run.sh", "python train.py"))
    assert result.code == 1
    assert "never_stepped: train.py:9" in result.out


def test_flags_stand_in_for_a_script_that_cannot_be_followed(lrsched):
    write("run.sh", f"python train.py {TRAINER_FLAGS} --workers_unused 1")
    write("train.py", "from elsewhere import main\nif __name__ == '__main__':\n    main()\n")
    report = lrsched("show run.sh --json --workers 1").json
    assert (report["framework"], report["peak"]) == ("transformers", 2e-5)
    assert "only the flags could be read" in report["assumptions"][0]
    write("train.py", "from elsewhere import main, args\nargs.learning_rate *= 8\nmain(args)\n")
    assert lrsched("show run.sh --workers 1").refused("--framework transformers")
    assert lrsched("show run.sh --json --workers 1 --framework transformers").json["peak"] == 2e-5


def test_flags_that_agree_with_the_script_at_one_size_only():
    script = PER_WORKER.replace('"--lr"', '"--learning_rate", dest="lr"').replace(
        '"--steps"', '"--max_steps", dest="steps"'
    )
    write("train.py", script)
    run = write("run.sh", f"torchrun --nproc_per_node 1 train.py {TRAINER_FLAGS}")
    before, after = lrsched_cli.compare(run, to={"workers": 4}).schedules
    assert (before["name"][:20], before["peak"], after["peak"]) == ("run.sh (transformers", 2e-5, 8e-5)


def test_a_release_does_not_stop_the_script_from_being_read(lrsched):
    arguments = "TrainingArguments('out', learning_rate=0.25, max_steps=7, lr_scheduler_type='constant')"
    write("train.py", f"from transformers import Trainer, TrainingArguments\nTrainer(model, {arguments}).train()\n")
    write("run.sh", f"python train.py {TRAINER_FLAGS}")
    notebook(f"!python train.py {TRAINER_FLAGS}")
    for name in ("run.sh", "a.ipynb"):
        assert rates(name, workers=1, framework="transformers@4.51") == (0.25, 7)
        assert rates(name, workers=1, framework="transformers") == (2e-5, 100)


def test_the_script_outranks_its_flags():
    write("train.py", TRAIN.replace('"--lr"', '"--learning_rate", dest="lr"').replace("lr=rate", "lr=rate * 10"))
    assert rates(write("run.sh", f"python train.py {TRAINER_FLAGS}")) == (pytest.approx(2e-4), 10)


@pytest.mark.parametrize(
    "cells",
    [
        ["!pip install torch", "!python train.py --lr 2 \\\n  --steps 7"],
        ["rate = 4 / 2\nsteps = 7", "%run train.py --lr {rate} --steps $steps"],
        ["n = 7\n!python train.py --lr 2 --steps {n}\nn = 9"],
        ["%env SCALE=4", "%%bash\nN=7\npython train.py --steps $N"],
        ["import os\nos.environ['SCALE'] = '4'", "!cd nowhere", "!python train.py --steps 7"],
        ["%%writefile made.py\n" + TRAIN, "!torchrun made.py --lr 2 --steps 7"],
        ["%%writefile made.py\n" + TRAIN.replace("0.5", "2").replace("10", "7"), "import made\nmade.rate"],
    ],
)
def test_notebooks_that_start_a_script(cells):
    write("train.py", TRAIN)
    assert rates(notebook(*cells)) == (2, 7)


@pytest.mark.parametrize("program", ["swift", "/opt/env/bin/swift"])
def test_a_notebook_starts_a_framework_s_program(program):
    line = f"!CUDA_VISIBLE_DEVICES=0 {program} sft --model m --max_steps 40 --learning_rate 2e-4"
    assert lrsched_cli.load(notebook("!pip install ms-swift", line)).total == 40


def test_a_notebook_s_loop_leaves_its_variable_open(lrsched):
    write("train.py", TRAIN)
    notebook("rate = 9", "for rate in (1, 2):\n    !python train.py --lr {rate}")
    assert lrsched("table a.ipynb").refused("--set rate=VALUE")
    assert rates("a.ipynb", set={"rate": 2}) == (2, 10)


def test_a_folder_lists_what_trains(lrsched):
    two = TRAIN + "second = torch.optim.SGD(model.parameters(), lr=7)\nfor step in range(3):\n    second.step()\n"
    for name, text in {"train.py": TRAIN, "tools/gan.py": two, "run.sh": "python train.py --lr 2"}.items():
        write(f"project/{name}", text)
    for name, text in {"model.py": "class Net: pass", ".venv/train.py": TRAIN, "get.sh": "wget data"}.items():
        write(f"project/{name}", text)
    listed = lrsched("show project --json").json["candidates"]
    names = ["train.py", "run.sh", "tools/gan.py:optimizer", "tools/gan.py:second"]
    assert [(each["pick"], each["name"]) for each in listed] == list(zip(["1", "2", "3:1", "3:2"], names, strict=True))
    assert lrsched("show project").code == 0
    assert lrsched("plot project").refused(*names)
    assert rates("project", pick="run.sh") == rates("project", pick=2) == (2, 10)
    assert rates("project", pick="gan:second") == rates("project", pick="3:2") == (7, 3)


def test_modules_that_only_define_a_training_do_not_crowd_out_the_script():
    for number in range(9):
        write(f"project/train_{number}.py", "def train(model, loss):\n    model.train()\n    loss.backward()\n")
    write("project/engine.py", "def train():\n    " + TRAIN.replace("\n", "\n    "))
    write("project/main.py", "from engine import train\ntry:\n    train()\nexcept KeyboardInterrupt:\n    pass\n")
    assert rates("project") == (0.5, 10)


def test_a_folder_with_one_script_needs_no_pick(lrsched):
    write("project/main.py", TRAIN)
    assert rates("project") == (0.5, 10)
    assert lrsched("show", write("empty/notes.txt", "x").parent).refused("found no script")


def test_nothing_outside_the_folder_is_opened(lrsched):
    outside = write("outside/train.py", TRAIN).resolve()
    write("outside/values.sh", "RATE=3")
    write("project/.git/HEAD", "x")
    Path("project/train.py").symlink_to(outside)
    Path("project/linked").symlink_to(outside.parent)
    assert lrsched("show project").refused("found no script")
    for name in ("train.py", "linked/train.py", "../outside/train.py", outside):
        assert lrsched("show", write("project/run.sh", f"python {name} --rate 1")).refused("is not in the project")
    write("project/own.py", TRAIN)
    write("project/run.sh", "source ../outside/values.sh\npython own.py --lr $RATE")
    assert lrsched("show project --pick run.sh").refused("--set RATE=VALUE")
    assert rates("project/train.py") == (0.5, 10)  # the user has named it


def test_a_config_is_read_through_its_script(lrsched):
    loading = "parser.add_argument('--cfg')\nargs = parser.parse_args()\nimport yaml\n"
    loading += "args.lr = yaml.safe_load(open(args.cfg))['optim']['base_lr']"
    write("train.py", TRAIN.replace("args, _ = parser.parse_known_args()", loading))
    write("a.yaml", "model: {depth: 3}\noptim: {base_lr: 0.125}\n")
    advice = "lrsched show train.py --set cfg=a.yaml"
    assert lrsched("show a.yaml").refused("optim.base_lr = 0.125", advice)
    assert lrsched(advice.removeprefix("lrsched "), "--json").json["peak"] == 0.125
    with pytest.raises(lrsched_cli.LrschedError, match=r"load\('train.py', set=\{'cfg': 'a.yaml'\}\)"):
        lrsched_cli.load("a.yaml")


def test_set_and_pick_in_python(lrsched):
    write("train.py", TRAIN)
    write("spec.yaml", SPEC)
    assert lrsched_cli.check_resume("train.py", step=3, lr=0.25, set={"lr": 0.25}).ok
    assert lrsched_cli.compare("train.py", "spec.yaml", set={"lr": 2}).schedules[0]["peak"] == 2
    assert lrsched("compare train.py spec.yaml --set lr=2 --json").json["schedules"][0]["peak"] == 2
    assert lrsched("show spec.yaml --set lr=2").refused("no value called lr", "--peak")
    write("run.sh", "python train.py --lr $RATE\npython train.py")
    for options, message in [
        ({"set": "lr=2"}, "set is 'lr=2'"),
        ({"pick": [1]}, "pick is"),
        ({}, "Pass pick="),
        ({"pick": 1}, r"set=\{'RATE': VALUE\}"),
    ]:
        with pytest.raises(lrsched_cli.LrschedError, match=message):
            lrsched_cli.load("run.sh", **options)
