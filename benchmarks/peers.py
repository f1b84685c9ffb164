"""What people do without lrsched. Usage: python peers.py JOB SIZE"""

import sys


def step(count: int) -> list[float]:
    import torch
    from transformers import get_cosine_schedule_with_warmup

    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=3e-4)
    scheduler, rates = get_cosine_schedule_with_warmup(optimizer, 2000, 100_000), []
    optimizer.step()
    for _ in range(count):
        rates.append(scheduler.get_last_lr()[0])
        scheduler.step()
    return rates


def plot(count: int) -> None:
    import matplotlib.pyplot as plt

    rates = step(count)
    figure, (left, right) = plt.subplots(1, 2, figsize=(11.6, 5))
    left.plot(rates)
    right.plot([256 * update for update in range(count)], rates)
    figure.savefig("peer.png", dpi=150)


def _columns(total: int) -> dict[str, object]:
    import numpy as np

    t, warmup = np.arange(total + 1), total // 50
    cosine = 3e-5 + 2.7e-4 * (1 + np.cos(np.pi * (t - warmup) / (total - warmup))) / 2
    rates, phases = np.where(t < warmup, 3e-4 * t / warmup, cosine), np.where(t < warmup, "warmup", "decay")
    return {"update": t, "lr": rates, "examples": 256 * t, "phase": phases}


def pandas(total: int) -> None:
    from pandas import DataFrame

    DataFrame(_columns(total)).to_csv("peer.csv", index=False)


def polars(total: int) -> None:
    from polars import DataFrame

    DataFrame(_columns(total)).write_csv("peer.csv")


def read_csv(rows: int) -> None:
    import pandas as pd

    assert len(pd.read_csv("bulk.csv")) == rows


def read_json(rows: int) -> None:
    import pandas as pd

    assert len(pd.read_json("bulk.jsonl", lines=True)) == rows


def accumulate(_: int) -> None:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    assert len(EventAccumulator("events", size_guidance={"scalars": 0}).Reload().Scalars("train/lr")) == 400_000


def checkpoint(_: int) -> None:
    import torch

    print(torch.load("big.pt", mmap=True)["scheduler"]["last_epoch"])


def shards(is_flat: int) -> None:
    """Only the counters and the rates, into a dict of their shape, as torch's loader wants it."""
    import torch
    import torch.distributed.checkpoint as dcp

    reader = dcp.FileSystemReader("flat" if is_flat else "nested")
    names = reader.read_metadata().state_dict_metadata
    state = {name: 0 for name in names if name.endswith((".lr", ".initial_lr")) or name.startswith(("sched", "step"))}
    counts = [name for name in names if name.endswith(".step")][:8]
    state |= {name: torch.zeros(()) for name in counts}
    dcp.load(state, storage_reader=reader, no_dist=True)
    assert state["scheduler.last_epoch"] == state[counts[0]] == 2


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
