"""The trackers' inputs, and their own readers. Usage: python trackers.py JOB

Everything is offline, in the current folder.
"""

import os
import struct
import sys
from pathlib import Path

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
os.environ |= {f"WANDB_{kind}_DIR": str(Path("own").resolve()) for kind in ("CONFIG", "CACHE", "DATA")}
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

DATABASE, MLFLOW_ROWS, WANDB_ROWS = "sqlite:///mlflow.db", 200_000, 20_000
BLOCK, HEADER = 32_768, 7


def inputs() -> None:
    import sqlite3

    import mlflow
    import wandb

    import lrsched_cli

    def rates(total: int) -> list[float]:
        return lrsched_cli.load(peak=3e-4, floor="10%", warmup="2%", total=total).lr(range(total)).tolist()

    settings = wandb.Settings(x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True)
    with wandb.init(settings=settings) as run:
        for step, rate in enumerate(rates(WANDB_ROWS)):
            run.log({"train/lr": rate, "train/loss": 2 + rate, "grad_norm": 1 + rate}, step=step)
    run_id = mlflow.MlflowClient(DATABASE).create_run("0").info.run_id
    # The client would take minutes to write these.
    rows = [
        (key, rate, t, run_id, t) for t, rate in enumerate(rates(MLFLOW_ROWS)) for key in ("train/lr", "train/loss")
    ]
    with sqlite3.connect("mlflow.db") as database:
        database.executemany("INSERT INTO metrics (key, value, timestamp, run_uuid, step) VALUES (?, ?, ?, ?, ?)", rows)


def mlflow_client() -> None:
    import mlflow

    client = mlflow.MlflowClient(DATABASE)
    (run,) = client.search_runs(["0"])
    assert len(client.get_metric_history(run.info.run_id, "train/lr")) == MLFLOW_ROWS


def wandb_classes() -> None:
    """wandb has no reader in Python, so this is the least framing around its message classes, without checksums."""
    from wandb.proto.wandb_internal_pb2 import Record

    data = next(Path("wandb").glob("offline-*/*.wandb")).read_bytes()
    at, whole, rates = HEADER, b"", []
    while at + HEADER <= len(data):
        if (room := BLOCK - at % BLOCK) < HEADER:
            at += room
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        whole, at = whole + data[at + HEADER : at + HEADER + length], at + HEADER + length
        if kind in (1, 4):
            record, whole = Record.FromString(whole), b""
            if record.HasField("history"):
                rates += [float(item.value_json) for item in record.history.item if item.nested_key[0] == "train/lr"]
    assert len(rates) == WANDB_ROWS


def wandb_leet() -> None:
    options = ["--keys", "train/lr", "--limit", str(WANDB_ROWS)]
    os.execv(sys.executable, [sys.executable, "-m", "wandb", "leet", "history", "wandb", *options])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
