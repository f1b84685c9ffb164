"""A small training run with a bug of choice: python watched_loop.py [WORD...]"""

import os
import sys
from pathlib import Path

import torch

words = sys.argv[1:]
rank = int(os.environ.get("RANK", 0))
weight = torch.nn.Parameter(torch.ones(2))
rate = torch.tensor(1e-3) if "tensor" in words else 1e-3
if "sgd" in words:
    optimizer = torch.optim.SGD([weight], lr=rate, momentum=0.9)
else:
    groups = [{"params": [weight]}, {"params": [torch.nn.Parameter(torch.ones(1))], "lr": 1e-4}]
    optimizer = torch.optim.AdamW(groups if "groups" in words else [weight], lr=rate, fused="fused" in words or None)
warmup = 13 if "slow" in words else 10
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: min(t / warmup, max(0, 60 - t) / 50))
scaler = torch.amp.GradScaler("cpu", enabled="fp16" in words)
done = 0
if "resume" in words:
    saved = torch.load("saved.pt")
    done = 25
    optimizer.load_state_dict(saved["optimizer"])
    if "restart" not in words:
        scheduler.load_state_dict(saved["scheduler"])
if "guard" in words:
    import lrsched_cli

    lrsched_cli.guard(optimizer, "plan.yaml")

for step in range(done, 25 if "save" in words else 60):
    overflows = "fp16" in words and step in (0, 1, 2, 17, 40, 41)
    scaler.scale((weight**2).sum() * (float("inf") if overflows else 1)).backward()
    if "early" in words:
        scheduler.step()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    is_waiting = "never" in words or "early" in words or (overflows and "wait" in words) or (rank and "main" in words)
    for _ in range(0 if is_waiting else 4 if "microbatch" in words else 1):
        scheduler.step()
    Path(f"reached{rank}").write_text(str(step))
if "save" in words:
    torch.save({"optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}, "saved.pt")
