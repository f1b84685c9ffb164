"""A tiny run with two common bugs, for docs/tutorial.md. It needs only torch."""

import argparse
from pathlib import Path

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=4)
args = parser.parse_args()

data = torch.utils.data.TensorDataset(torch.randn(1600, 8))
loader = torch.utils.data.DataLoader(data, batch_size=16)
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=100)

first_epoch = 0
if Path("last.pt").exists():
    saved = torch.load("last.pt")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    first_epoch = saved["epoch"]

for epoch in range(first_epoch, args.epochs):
    for i, (batch,) in enumerate(loader, 1):
        (model(batch) - batch).square().mean().backward()
        if i % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
        scheduler.step()
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch + 1}, "last.pt")
