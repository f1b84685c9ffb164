"""`watch` leaves its job alone. A stand-in for torch's hooks keeps these quick; tests/live has the real thing."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import write

HOOKS = """
hooks = []
register_optimizer_step_pre_hook = hooks.append
class Optimizer:
    def __init__(self, *rates):
        self.param_groups, self.state, self.before, self.after = [{"lr": rate} for rate in rates], {}, [], []
        self.register_step_pre_hook, self.register_step_post_hook = self.before.append, self.after.append
    def work(self): pass
    def step(self):
        for hook in hooks: hook(self, (), {})
        for hook in self.before: hook(self, (), {})
        self.work()
        for hook in self.after: hook(self, (), {})
"""
HEAD = """
import os, subprocess, sys, time
from torch.optim.optimizer import Optimizer
def train(rate, *optimizers, updates=100):
    for t in range(updates):
        for optimizer, ratio in zip(optimizers or [one], (1, 0.25)):
            optimizer.param_groups[0]["lr"] = ratio * rate(t)
            optimizer.step()
def linear(t): return 1 - t / 100
one = Optimizer(1.0)
"""
PLAN = ("--peak", "1", "--total", "100", "--decay", "linear", "--warmup", "0")


def start(body, *flags, **options):
    Path("torch/optim").mkdir(parents=True, exist_ok=True)
    for name, text in (("__init__", ""), ("optim/__init__", ""), ("optim/optimizer", HOOKS)):
        write(f"torch/{name}.py", text)
    command = [sys.executable, "-m", "lrsched_cli", "watch", *flags, "--", sys.executable, write("job.py", HEAD + body)]
    return subprocess.Popen(
        command, text=True, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE), **options
    )


def watch(body, *flags, typed="", **options):
    with start(body, *flags, **options) as process:
        out, err = process.communicate(typed, timeout=60)
    return process.returncode, out, err


def test_the_job_keeps_its_streams_and_environment():
    body = "train(linear); print(input(), os.environ.get('OPENBLAS_NUM_THREADS'))"
    environment = {key: value for key, value in os.environ.items() if key != "OPENBLAS_NUM_THREADS"}
    status, out, err = watch(body, *PLAN, typed="hello\n", env=environment)
    assert (status, out, "updates 0 to 99 of 100" in err) == (0, "hello None\n", True)


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ("train(lambda t: linear(t + 1)); print('ended')", 1, "off_by_one"),
        ("train(lambda t: 1.0); sys.exit(7)", 7, "never_stepped"),
        ("train(linear); os.kill(os.getpid(), 9)", 137, "OK"),
        ("pass", 2, "saw no update"),
        ("train(linear, one, Optimizer(1.0))", 0, "OK"),
        ("train(lambda t: linear(t + 30), updates=20)", 2, "--step"),
        ("train(lambda t: linear(t) if t < 99 else 0.5)", 1, "update 99"),
        ("train(lambda t: 1.0, updates=0); one.param_groups[0]['lr'] = None; one.step()", 2, "works out its own"),
    ],
)
def test_exit_status(body, status, said):
    code, _, err = watch(body, *PLAN)
    assert (code, said in err) == (status, True), err


def test_step_places_a_job_that_keeps_no_count():
    assert watch("train(lambda t: linear(t + 30), updates=20)", *PLAN, "--step", "30")[0] == 0


def test_a_wrapping_optimizer_counts_once():
    body = "outer = Optimizer(); outer.param_groups, outer.work = one.param_groups, one.step\ntrain(linear, outer)"
    assert watch(body, *PLAN, "-o", "rates.csv")[0] == 0
    assert len(Path("rates.csv").read_text().splitlines()) == 101


def test_stop_ends_the_whole_tree_and_nothing_else():
    sleeper = [sys.executable, "-c", "import time; time.sleep(60)"]
    body = f"print(subprocess.Popen({sleeper}, start_new_session=True).pid, flush=True)\n"
    with subprocess.Popen(sleeper) as bystander:
        status, out, _ = watch(body + "train(lambda t: 1.0); time.sleep(60)", *PLAN, "--stop")
        assert bystander.poll() is None
        bystander.kill()
    assert status == 1
    assert not psutil.pid_exists(int(out)) or psutil.Process(int(out)).status() == psutil.STATUS_ZOMBIE


def test_a_smoke_test_ends_after_so_many_updates():
    assert watch("train(linear); time.sleep(60)", *PLAN, "--updates", "12", "-o", "rates.csv")[0] == 0
    assert Path("rates.csv").read_text().splitlines()[-1] == "11,0.89"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_signals_reach_the_job(number):
    body = f"import signal; signal.signal({number:d}, lambda *_: sys.exit(42)); print(flush=True); time.sleep(60)"
    with start(body, *PLAN, start_new_session=True) as process:
        process.stdout.readline()
        time.sleep(0.1)
        process.send_signal(number)
        assert process.wait(30) == 42


def test_the_job_trains_on_when_the_probe_fails():
    body = "import shutil; shutil.rmtree(os.environ['LRSCHED_WATCH_FOLDER']); train(linear); print('ended')"
    status, out, err = watch(body, *PLAN)
    assert (status, out, "the job goes on" in err) == (2, "ended\n", True)


def test_the_jobs_own_sitecustomize_still_runs():
    Path("own").mkdir()
    write("own/sitecustomize.py", "MARK = 'mine'")
    paths = os.pathsep.join([str(Path("own").resolve()), os.environ.get("PYTHONPATH", "")])
    body = "import sitecustomize; train(linear); print(sitecustomize.MARK)"
    assert watch(body, *PLAN, env=os.environ | {"PYTHONPATH": paths})[:2] == (0, "mine\n")


def test_a_long_job_spans_several_files():
    flags = ("--peak", "1", "--total", "600000", "--decay", "constant", "--warmup", "0")
    assert "updates 0 to 599,999" in watch("train(lambda t: 1.0, updates=600_000)", *flags)[2]


@pytest.mark.parametrize("words", ["-- no-such-program", "-o job.py -- true", "-o missing/rates.csv -- true"])
def test_nothing_is_started_on_bad_input(lrsched, words):
    assert lrsched(f"watch {words}").code == 2
