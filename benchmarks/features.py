"""Features without a peer, each as a command and as a Python call, on inputs of N rows or updates.

`python features.py N` writes the inputs, and prints each job's name, its command and the seconds of its call.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lrsched_cli import audit, compare, fit, forecast, load, rescale, trace


class Job(NamedTuple):
    name: str
    command: str | None
    call: Callable[[], object]


def _write(name: str, line: str, header: str = "", **columns: np.ndarray) -> None:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    Path(name).write_text(header + "".join(line.format_map(dict(zip(columns, row, strict=True))) for row in rows))


def _write_logs(size: int) -> None:
    t, rng = np.arange(size), np.random.default_rng(1)
    Path("plan.json").write_text(json.dumps({"peak": 6e-4, "floor": 6e-5, "warmup": size // 25, "total": size}))
    lr, loss, length = load("plan.json").lr(t), rng.uniform(1, 4, size), size // 20
    line = "[01/02 16:23:01] INFO Epoch [{epoch}/20][{i}/LENGTH] loss {loss:.4f} lr {lr:.6e}\n"
    _write("console.log", line.replace("LENGTH", str(length)), epoch=t // length + 1, i=t % length, loss=loss, lr=lr)
    bar = "\r{done:3d}%|####  | {t}/SIZE [00:01<00:09, 9.1it/s, loss={loss:.3g}, lr={lr:.3g}]"
    _write("bar.log", bar.replace("SIZE", str(size)), done=100 * t // size, t=t + 1, loss=loss, lr=lr)
    skipping = load("plan.json").lr(t - np.cumsum(rng.random(size) < 1 / 2000))
    _write("skips.csv", "{t},{lr!r}\n", "step,lr\n", t=t, lr=skipping)
    for name, decay in (("cosine", {"floor": 6e-5}), ("late", {"decay": "linear", "decay_start": "70%"})):
        rates = load(peak=6e-4, warmup=size // 25, total=size, **decay).lr(t)
        area = 0.05 + 1e4 * np.cumsum(rates) / size
        loss = 2.5 + 0.6 * area**-0.5 - 150 * (6e-4 - rates) * (t > size // 25) + rng.normal(0, 1e-3, size)
        _write(f"{name}.csv", "{t},{lr!r},{loss:.5f}\n", "step,lr,loss\n", t=t, lr=rates, loss=loss)


def _write_plans(size: int) -> None:
    levels = [{"length": size // 50, "to": f"{100 - 2 * index}%"} for index in range(49)]
    Path("phases.json").write_text(json.dumps({"peak": 1e-3, "total": size, "batch_size": 8, "phases": levels}))
    Path("yolo.sh").write_text("yolo train data=coco8.yaml epochs=100 batch=16 optimizer=SGD")
    optim = "actor_rollout_ref.actor.optim"
    words = f"{optim}.lr_scheduler_type=cosine {optim}.lr_warmup_steps=10 trainer.total_training_steps={size // 4}"
    Path("verl.sh").write_text(f"python -m verl.trainer.main_ppo {words}")


def jobs(size: int) -> list[Job]:
    """Their inputs are written into the current folder."""
    _write_logs(size)
    _write_plans(size)
    images, runs = size * 64 // 100, ["cosine.csv", "late.csv"]
    script = {"schedule": "function", "epochs": 10}
    settings = " ".join(f"--set {key}={value}" for key, value in script.items())
    examples = 128 * size // 10
    return [
        Job("audit, any console", "audit console.log --config plan.json", lambda: audit("console.log", "plan.json")),
        Job("audit, a tqdm bar", "audit bar.log --config plan.json", lambda: audit("bar.log", "plan.json")),
        Job(
            "audit --follow",
            "audit cosine.csv --config plan.json --follow",
            lambda: audit("cosine.csv", "plan.json", follow=True),
        ),
        Job("fit, any console", "fit console.log", lambda: fit("console.log")),
        Job("fit, fp16 skips", "fit skips.csv", lambda: fit("skips.csv")),
        Job("forecast", "forecast plan.json --run cosine.csv --run late.csv", lambda: forecast("plan.json", runs=runs)),
        Job("49 phases, compare", "compare phases.json plan.json", lambda: compare("phases.json", "plan.json")),
        Job("49 phases, rescale", "rescale phases.json --to workers=3", lambda: rescale("phases.json", workers=3)),
        Job("Ultralytics", f"show yolo.sh --dataset-size {images}", lambda: load("yolo.sh", dataset_size=images)),
        Job("verl", "show verl.sh", lambda: load("verl.sh")),
        Job(
            "a script",
            f"show train.py {settings} --dataset-size {examples}",
            lambda: load("train.py", set=script, dataset_size=examples),
        ),
        Job("trace", None, lambda: trace(lambda step: 1 + math.cos(3 * step / size), total=size)),
    ]


def seconds(call: Callable[[], object]) -> float:
    """The better of two calls, so without the imports."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    print(json.dumps([(job.name, job.command, seconds(job.call)) for job in jobs(int(sys.argv[1]))]))
