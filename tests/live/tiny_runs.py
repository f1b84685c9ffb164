"""Train the tiny language model of docs/planning.md: python tests/live/tiny_runs.py SPEC LOG

It predicts the next byte of Python's standard library from the eight before, and sees each place at most once.
"""

import sys
import sysconfig
from pathlib import Path

import numpy as np
import torch

import lrsched_cli

CONTEXT, BATCH, HELD_OUT, EVERY = 8, 64, 8192, 100


def train(plan, log):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = np.frombuffer(b"".join(file.read_bytes() for file in files), dtype=np.uint8) & 127
    places = np.random.default_rng(0).permutation(len(text) - CONTEXT)
    model = torch.nn.Sequential(
        torch.nn.Embedding(128, 12),
        torch.nn.Flatten(),
        torch.nn.Linear(12 * CONTEXT, 96),
        torch.nn.GELU(),
        torch.nn.Linear(96, 128),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=plan.peak, betas=(0.9, 0.95))

    def loss_at(starts):
        window = torch.from_numpy(text[starts[:, None] + np.arange(CONTEXT + 1)]).long()
        return torch.nn.functional.cross_entropy(model(window[:, :-1]), window[:, -1])

    rows = ["step,lr,val_loss"]
    for update in range(plan.total):
        optimizer.param_groups[0]["lr"] = plan.lr(update)
        optimizer.zero_grad()
        loss_at(places[HELD_OUT + update * BATCH :][:BATCH]).backward()
        optimizer.step()
        if (update + 1) % EVERY == 0:
            with torch.no_grad():
                rows.append(f"{update + 1},{plan.lr(update):.6g},{loss_at(places[:HELD_OUT]):.4f}")
    log.write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    train(lrsched_cli.load(sys.argv[1]), Path(sys.argv[2]))
