"""Time lrsched beside its peers, then on inputs of growing size.

Usage: python benchmarks/run.py [peers] [bulk] [shards] [trackers] [growth] [features] [projects]
It needs `pip install ".[bench]"` and 3 GB of temporary space.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
LRSCHED = [str(Path(sys.executable).with_name("lrsched"))]
PEER = [sys.executable, str(HERE / "peers.py")]
INPUTS = [sys.executable, str(HERE / "inputs.py")]
SIZES = (1_000, 100_000, 1_000_000)
SCHEDULE = "--peak 3e-4 --floor 10% -W 2% --batch-size 256"


class Timing(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.3f} s {self.megabytes:5.0f} MB"


def once(command: list[str]) -> Timing:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    # Exit 1 is a verdict from lrsched, and a failure from a peer.
    if process.returncode not in ((0, 1) if command[:1] == LRSCHED else (0,)):
        sys.exit(f"failed: {' '.join(command)}")
    return Timing(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def timed(program: list[str], arguments: str = "", runs: int = 5) -> Timing:
    """The median of whole processes, after one that warms the caches. Slow ones run twice."""
    command = [*program, *arguments.split()]
    timings = [once(command) for _ in range(runs if once(command).seconds < 1.5 else 2)]
    return Timing(statistics.median(t.seconds for t in timings), max(t.megabytes for t in timings))


def report(job: str, ours: Timing, peer: str, theirs: Timing) -> None:
    print(f"{job:<30}{ours}   {peer:<22}{theirs}  {theirs.seconds / ours.seconds:6.2f}x", flush=True)


def race(job: str, arguments: str, peer: str, theirs: list[str], rounds: int = 9) -> None:
    """In turns, so that a machine whose speed drifts slows both alike. The round of the median ratio is shown."""
    ours = [*LRSCHED, *arguments.split()]
    pairs = [(once(ours), once(theirs)) for _ in range(rounds)]
    mine, other = sorted(pairs, key=lambda pair: pair[1].seconds / pair[0].seconds)[rounds // 2]
    report(job, mine, peer, other)


def peers() -> None:
    print(f"{'job':<30}{'lrsched':>18}   {'peer':<22}{'':>18}  faster by")
    Path("config.yaml").write_text((HERE.parent / "sample_configs" / "config.yaml").read_text())
    for job, steps in (("table --steps 0:20", 20), ("check-resume --step 1234", 1234)):
        race(job, job, "transformers script", [*PEER, "step", str(steps)])
        race("", job, "bare typer app", [sys.executable, str(HERE / "bare_app.py"), "table"])
    report("plot, T = 10^5", timed(LRSCHED, "plot"), "script with pyplot", timed(PEER, "plot 100000"))
    report("plot, T = 10^9", timed(LRSCHED, "plot -T 1B"), "itself at T = 10^3", timed(LRSCHED, "plot -W 20 -T 1k"))
    subprocess.run([*INPUTS, "peers"], check=True)
    ours = timed(LRSCHED, f"audit events {SCHEDULE} -T 400k")
    report("audit, 400,000 scalars", ours, "EventAccumulator", timed(PEER, "accumulate 0"))
    ours = timed(LRSCHED, "check-resume --checkpoint big.pt")
    report("check-resume, 2 GB", ours, "torch.load(mmap=True)", timed(PEER, "checkpoint 0"))
    subprocess.run([sys.executable, str(HERE / "hooks.py")], check=True)


def bulk() -> None:
    """Beside the data-frame libraries, which only write or load, and beside optax."""
    for rows, libraries in ((10**6, ("pandas", "polars")), (10**7, ("polars",))):
        ours = f"export {SCHEDULE} -o rates.csv -T {rows}"
        for library in libraries:
            race(f"export, {rows:,} rows", ours, f"numpy and {library}", [*PEER, library, str(rows)])
    subprocess.run([*INPUTS, "bulk"], check=True)
    for suffix, reader in (("csv", "read_csv"), ("jsonl", "read_json")):
        ours = f"audit bulk.{suffix} {SCHEDULE} -T 1M"
        race(f"audit, 1,000,000 rows, {suffix}", ours, f"pandas.{reader}", [*PEER, reader, "1000000"])
    subprocess.run([sys.executable, str(HERE / "in_process.py")], check=True)


def shards() -> None:
    """The flat layout is torchtitan's, which saves each setting of a group once for each parameter."""
    shutil.copy(HERE.parent / "sample_configs" / "config.yaml", ".")
    subprocess.run([*INPUTS, "shards"], check=True)
    for is_flat, layout in enumerate(("nested", "flat")):
        ours = timed(LRSCHED, f"check-resume --checkpoint {layout}")
        report(f"check-resume, 1.2 GB, {layout}", ours, "dcp.load, same keys", timed(PEER, f"shards {is_flat}"))
        shutil.rmtree(layout)


def growth() -> None:
    subprocess.run([*INPUTS, *map(str, SIZES)], check=True)
    print(f"\n{'job, at N =':<34}" + "".join(f"{size:>20,}" for size in SIZES))
    logs = ("csv", "jsonl", "trainer_state", "megatron", "trainer_console", "events")
    jobs = {f"audit {log}": f"audit {{n}}.{log} {SCHEDULE} -T {{n}}" for log in logs}
    jobs |= {f"audit, {fault}": f"audit {{n}}.{fault} {SCHEDULE} -T {{n}}" for fault in ("restarted", "skips", "noise")}
    jobs |= {f"fit {log}": f"fit {{n}}.{log}" for log in ("csv", "stairs", "noise")}
    jobs |= {
        "show": f"show {SCHEDULE} -T {{n}} --weight-decay 0.1",
        "show, T = 1000 N": f"show {SCHEDULE} -T {{n}}k --weight-decay 0.1",
        "compare": f"compare {SCHEDULE} -T {{n}} --to workers=4",
        "rescale": f"rescale {SCHEDULE} -T {{n}} --at 500 --to workers=3",
        "simulate": f"simulate {SCHEDULE} -T {{n}}",
        "table, N rows": f"table {SCHEDULE} -T {{n}} --steps :",
        "export, N / 10 stairs": "export --peak 1 -T {n} --decay step --gamma 0.9999 --every 10",
        "export, N / 10 restarts": "export {n}.restarts.yaml",
        "show, N / 10 restarts": "show {n}.restarts.yaml",
        "plot, N / 10 restarts": "plot {n}.restarts.yaml",
        "show, N / 100 milestones": "show {n}.milestones.json",
    }
    for name, job in jobs.items():
        print(f"{name:<34}" + "".join(f"  {timed(LRSCHED, job.format(n=size), 3)}" for size in SIZES), flush=True)


def features() -> None:
    """The calls run in a process of their own, since a command that is started from a large one seems as large."""
    shutil.copytree(HERE / "project", ".", dirs_exist_ok=True)
    rows: dict[str, str] = {}
    for size in SIZES:
        listing = subprocess.run([sys.executable, HERE / "features.py", str(size)], check=True, stdout=subprocess.PIPE)
        for name, command, seconds in json.loads(listing.stdout):
            whole = timed(LRSCHED, command, 3) if command else ""
            rows[name] = rows.get(name, f"{name:<20}") + f"  {whole!s:>18} {seconds:7.3f} s"
    print(f"\n{'command, call at N =':<20}" + "".join(f"{size:>30,}" for size in SIZES), *rows.values(), sep="\n")


def projects() -> None:
    """Reading an ordinary project should take at most twice as long as a table from a plain config."""
    shutil.copytree(HERE / "project", ".", dirs_exist_ok=True)
    shutil.copy(HERE.parent / "sample_configs" / "config.yaml", ".")
    race("show train.py", "show train.py --dataset-size 128000", "transformers script", [*PEER, "step", "20"])
    table = [*LRSCHED, "table", "config.yaml", "--steps", "0:20"]
    for schedule in ("library", "function"):
        for epochs, batches in ((10, 100), (100, 10_000)):
            job = f"show train.py --set schedule={schedule} --set epochs={epochs} --dataset-size {128 * batches}"
            race(f"{schedule}, T = {epochs * batches:,}", job, "its table of a spec", table)


def trackers() -> None:
    theirs = [sys.executable, str(HERE / "trackers.py")]
    subprocess.run([*theirs, "inputs"], check=True)
    ours = timed(LRSCHED, f"audit mlflow.db {SCHEDULE} -T 200k")
    report("audit, 200,000 rows in MLflow", ours, "MLflow's client", timed(theirs, "mlflow_client"))
    for peer, reader in (("wandb's classes", "wandb_classes"), ("wandb leet history", "wandb_leet")):
        race("audit, 20,000 rows in W&B", f"audit wandb {SCHEDULE} -T 20k", peer, [*theirs, reader])


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (peers, bulk, shards, trackers, growth, features, projects)}
    if not set(sys.argv[1:]) <= suites.keys():
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for suite in sys.argv[1:] or suites:
            suites[suite]()
