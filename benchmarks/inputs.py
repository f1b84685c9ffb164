"""Write the benchmarks' inputs into the current folder. Usage: python inputs.py peers | bulk | shards | SIZE..."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer import record_writer

import lrsched_cli


def intended(total: int) -> lrsched_cli.Schedule:
    return lrsched_cli.load(peak=3e-4, floor="10%", warmup="2%", total=total)


def write_events(path: Path, rates: list[float]) -> None:
    with path.open("wb") as file:
        writer = record_writer.RecordWriter(file)
        for step, rate in enumerate(rates):
            event = Event(wall_time=1.7e9 + step, step=step)
            event.summary.value.add(tag="train/lr", simple_value=rate)
            writer.write(event.SerializeToString())


def for_peers() -> None:
    import torch

    Path("events").mkdir()
    write_events(Path("events/events.out.tfevents.1.host"), intended(400_000).lr(range(400_000)).tolist())
    # 300 tensors of weights and 600 of Adam's moments, as in a language model, make 2 GB.
    weights = {f"layers.{i}.weight": torch.zeros(560_000, requires_grad=True) for i in range(300)}
    optimizer = torch.optim.AdamW(weights.values(), lr=3e-4)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda update: update / 2000)
    sum(weight.sum() for weight in weights.values()).backward()
    for _ in range(2):
        optimizer.step()
        scheduler.step()
    states = {"optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}
    torch.save({"model": {name: weight.detach() for name, weight in weights.items()}, "step": 2, **states}, "big.pt")


def for_bulk() -> None:
    """Five columns, at the full precision with which loggers write them."""
    size, rng = 10**6, np.random.default_rng(0)
    t = np.arange(size)
    columns = {"step": t, "epoch": t / 977, "loss": rng.uniform(2, 3, size), "grad_norm": rng.uniform(0, 2, size)}
    columns["lr"] = intended(size).lr(t)
    with Path("bulk.csv").open("w") as table, Path("bulk.jsonl").open("w") as records:
        print(*columns, sep=",", file=table)
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            print(*row, sep=",", file=table)
            print(json.dumps(dict(zip(columns, row, strict=True))), file=records)


def sharded(rank: int, flat: bool) -> None:
    """One of two FSDP workers. 300 parameters with Adam's moments make 1.2 GB."""
    import torch
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict
    from torch.distributed.fsdp import fully_shard

    torch.distributed.init_process_group("gloo", f"file://{Path(f'meeting{flat}').resolve()}", rank=rank, world_size=2)
    model = fully_shard(torch.nn.Sequential(*(torch.nn.Linear(580, 580, bias=False) for _ in range(300))))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda update: update / 2000)
    for weight in model.parameters():
        weight.grad = torch.zeros_like(weight)
    for _ in range(2):
        optimizer.step()
        scheduler.step()
    weights, state = get_state_dict(model, optimizer, options=StateDictOptions(flatten_optimizer_state_dict=flat))
    saved = {"model": weights, "optimizer": state, "scheduler": scheduler.state_dict(), "step": 2}
    dcp.save(saved, storage_writer=dcp.FileSystemWriter("flat" if flat else "nested", sync_files=False))
    torch.distributed.barrier()
    os._exit(0)  # gloo's threads may abort an orderly exit


def for_shards() -> None:
    from torch.multiprocessing.spawn import spawn

    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    for flat in (False, True):
        spawn(sharded, (flat,), nprocs=2)


def of_size(size: int) -> None:
    lr, t, rng = intended(size).lr, np.arange(size), np.random.default_rng(0)

    def write(suffix: str, line: str, rates: np.ndarray, header: str = "") -> None:
        rows = (line.format(t=step, lr=rate, seen=256 * step, size=size) for step, rate in enumerate(rates.tolist()))
        Path(f"{size}.{suffix}").write_text(header + "".join(rows))

    tables = {
        "csv": lr(t),
        "restarted": lr(t % (size * 2 // 3)),
        "skips": lr(t - np.cumsum(rng.random(size) < 1 / 500)),
        "noise": lr(t) * rng.uniform(0.9, 1.1, size),
        "stairs": 0.99 ** (t // (size // 100)),
    }
    for suffix, rates in tables.items():
        write(suffix, "{t},2.5,{lr!r},{seen}\n", rates, "step,loss,lr,examples\n")
    write("jsonl", '{{"step": {t}, "loss": 2.5, "lr": {lr!r}, "examples": {seen}}}\n', lr(t))
    megatron = " iteration {t:8}/{size:8} | consumed samples: {seen:12} | learning rate: {lr:.6E} | lm loss: 2.5 |\n"
    write("megatron", megatron, lr(t))
    console = "\r          \r{{'loss': 2.5, 'learning_rate': {lr!r}}}\n\r 50%|#####     | {t}/{size} [00:01<00:01]"
    write("trainer_console", console, lr(t))
    history = [
        {"epoch": step / 977, "learning_rate": rate, "loss": 2.5, "step": step}
        for step, rate in enumerate(lr(t).tolist())
    ]
    Path(f"{size}.trainer_state").write_text(json.dumps({"log_history": history, "max_steps": size}, indent=2))
    write_events(Path(f"{size}.events"), lr(t).tolist())
    Path(f"{size}.restarts.yaml").write_text(f"peak: 1\ntotal: {size}\ncycles: {size // 10}\nbatch_size: 8\n")
    stairs = {"peak": 1, "total": size, "decay": "step", "gamma": 0.999, "milestones": list(range(50, size, 100))}
    Path(f"{size}.milestones.json").write_text(json.dumps(stairs))


if __name__ == "__main__":
    named = {"peers": for_peers, "bulk": for_bulk, "shards": for_shards}
    for argument in sys.argv[1:]:
        named[argument]() if argument in named else of_size(int(argument))
