"""The error and the time of `lrsched forecast` on a folder of curves, through the command.

    python benchmarks/forecast.py FOLDER [--fit NAME...] [--specs FOLDER]

Each NAME.csv has the columns step, lr and loss, and NAME.yaml is its spec. The curves named by --fit are fitted, and
the others predicted. The default is the split of Luo et al. 2025.
"""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

REPEATS = 9


def timed(*arguments: object) -> tuple[float, str]:
    """The command's CPU time, and its output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "lrsched_cli", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fit", nargs="+", default=["cosine_24000", "constant_24000", "wsdcon_9"])
    parser.add_argument("--specs", type=Path, help="where the specs are, if not beside the curves")
    given = parser.parse_args()
    spec_folder = given.specs or given.folder
    logs = [log for log in sorted(given.folder.glob("*.csv")) if log.stem not in given.fit]
    specs = [spec_folder / f"{log.stem}.yaml" for log in logs]
    command = ["forecast", *specs, *(f"--run={given.folder / name}.csv" for name in given.fit)]
    errors = []
    print(f"{'error, %':24}{'mean':>8}{'worst':>8}{'final':>8}  final loss in the band")
    for log, found in zip(logs, json.loads(timed(*command, "--json")[1])["schedules"], strict=True):
        steps, _, losses = np.loadtxt(log, delimiter=",", skiprows=1, unpack=True)
        steps, losses = (each[steps >= found["updates"][0]] for each in (steps, losses))
        loss, low, high = (np.interp(steps, found["updates"], found[key]) for key in ("loss", "loss_low", "loss_high"))
        error = 100 * np.abs(loss / losses - 1)
        errors.append([error.mean(), error.max(), error[-1]])
        print(f"{log.stem:24}" + "".join(f"{each:8.3f}" for each in errors[-1]), "", low[-1] <= losses[-1] <= high[-1])
    print(f"{'average':24}" + "".join(f"{each:8.4f}" for each in np.mean(errors, axis=0)))
    rounds = [(timed(*command)[0], timed("table", specs[0], "--steps", "0:20")[0]) for _ in range(REPEATS)]
    own, table = np.median(rounds, axis=0)
    print(f"CPU time: forecast {own:.3f} s, table {table:.3f} s, ratio {own / table:.2f}")


if __name__ == "__main__":
    main()
