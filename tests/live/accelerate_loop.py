"""One of two CPU workers. Runs the loop in each of its ways, and leaves a log and a checkpoint for each."""

import os
from pathlib import Path

import torch
from accelerate import Accelerator
from transformers import get_cosine_schedule_with_warmup

import lrsched_cli

WARMUP, TOTAL, SAVED_AT = 6, 40, 15


def train(accelerator, way):
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    factor = accelerator.num_processes if way == "multiplied" else 1
    if way == "own":
        scheduler = lrsched_cli.Scheduler(optimizer, lrsched_cli.load(peak=1e-3, warmup=WARMUP, total=TOTAL))
    else:
        scheduler = get_cosine_schedule_with_warmup(optimizer, WARMUP * factor, TOTAL * factor)
    microbatches = TOTAL * accelerator.gradient_accumulation_steps * accelerator.num_processes
    loader = torch.utils.data.DataLoader(torch.ones(microbatches, 1))
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    if way in ("prepared", "multiplied"):
        scheduler = accelerator.prepare(scheduler)
    else:
        accelerator.register_for_checkpointing(scheduler)
    rates = []
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(batch).sum())
            if accelerator.sync_gradients:
                rates.append(optimizer.param_groups[0]["lr"])
            optimizer.step()
            if accelerator.sync_gradients or way not in ("guarded", "own"):
                scheduler.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients and len(rates) == SAVED_AT:
            accelerator.save_state(way)
    if accelerator.is_main_process:
        Path(f"{way}.csv").write_text("step,lr\n" + "".join(f"{t},{rate!r}\n" for t, rate in enumerate(rates)))


if __name__ == "__main__":
    for way in ("prepared", "multiplied", "unguarded", "guarded", "own"):
        train(Accelerator(cpu=True, gradient_accumulation_steps=3), way)
    torch.distributed.barrier()
    os._exit(0)  # gloo's threads may abort an orderly exit
