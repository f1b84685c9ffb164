"""The recipes of docs/training.md. The process dies at update KILLED_AT of a first launch, and a second resumes.

Each recipe notes the rate of every update as the optimizer applies it, in a file of its own for each rank.
"""

import os
import sys
from pathlib import Path

import torch

import lrsched_cli

PLAN = {"peak": 1.0, "warmup": 4, "total": 12, "decay": "linear"}
TOTAL, SAVED_AT, KILLED_AT, ACCUMULATION = 12, 6, 8, 3
IS_RESUMED = sys.argv[1] == "resume"


class Killed(BaseException):
    """Ends one recipe without a save, so that one process can serve several."""


class Noting(torch.optim.AdamW):
    name = ""

    def step(self, closure=None):
        done = int(next(iter(self.state.values()), {}).get("step", 0))
        if done == KILLED_AT and not IS_RESUMED:
            raise Killed
        with Path(f"{self.name}.{os.environ.get('RANK', 0)}.rates").open("a") as file:
            file.write(f"{done} {self.param_groups[0]['lr']!r}\n")
        return super().step(closure)


def plain(way):
    model = torch.nn.Linear(1, 1)
    optimizer = Noting(model.parameters(), lr=1.0)
    schedule = lrsched_cli.attach(optimizer, PLAN)
    if IS_RESUMED:
        optimizer.load_state_dict(torch.load(f"{Noting.name}/last.pt", weights_only=True)["optimizer"])
    while schedule.updates_done < TOTAL:
        for _ in range(ACCUMULATION):
            model(torch.ones(1)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        if schedule.updates_done == SAVED_AT:
            Path(Noting.name).mkdir()
            torch.save({"optimizer": optimizer.state_dict()}, f"{Noting.name}/last.pt")


def trainer(way):
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, x):
            return {"loss": super().forward(x).sum()}

    model = Model(1, 1)
    optimizer = Noting(model.parameters(), lr=1.0)
    if way == "attach":
        lrsched_cli.attach(optimizer, PLAN)
        scheduler = None
    elif way == "takeover" and not IS_RESUMED:
        from transformers import get_linear_schedule_with_warmup

        scheduler = get_linear_schedule_with_warmup(optimizer, 4, TOTAL)
    else:
        scheduler = lrsched_cli.Scheduler(optimizer, PLAN, allow_change=way == "takeover")
    arguments = TrainingArguments(
        Noting.name,
        max_steps=TOTAL,
        save_steps=SAVED_AT,
        logging_steps=1,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=ACCUMULATION,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    data = [{"x": torch.ones(1)}] * 9
    Trainer(model, arguments, train_dataset=data, optimizers=(optimizer, scheduler)).train(IS_RESUMED)


def lightning(way):
    from lightning import LightningModule, Trainer
    from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint
    from lightning.pytorch.loggers import CSVLogger

    class Model(LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch, index):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            optimizer = Noting(self.parameters(), lr=1.0)
            if way == "attach":
                lrsched_cli.attach(optimizer, PLAN, total=self.trainer.estimated_stepping_batches)
                return optimizer
            scheduler = lrsched_cli.Scheduler(optimizer, PLAN)
            return [optimizer], [scheduler if way == "bare" else {"scheduler": scheduler, "interval": "step"}]

    Trainer(
        max_steps=TOTAL,
        accumulate_grad_batches=ACCUMULATION,
        callbacks=[ModelCheckpoint(Noting.name, "last", every_n_epochs=2), LearningRateMonitor("step")],
        logger=CSVLogger(Noting.name, version=sys.argv[1], flush_logs_every_n_steps=1),
        log_every_n_steps=1,
        accelerator="cpu",
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(
        Model(),
        torch.utils.data.DataLoader(torch.ones(9, 1)),
        ckpt_path=f"{Noting.name}/last.ckpt" if IS_RESUMED else None,
    )


def accelerate(way):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=ACCUMULATION)
    model = torch.nn.Linear(1, 1)
    optimizer = Noting(model.parameters(), lr=1.0)
    done = SAVED_AT if IS_RESUMED else 0
    loader = torch.utils.data.DataLoader(torch.ones((TOTAL - done) * ACCUMULATION * accelerator.num_processes, 1))
    scheduler = lrsched_cli.Scheduler(optimizer, PLAN) if way == "scheduler" else None
    if way == "attach":
        lrsched_cli.attach(optimizer, PLAN)
    model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)
    if IS_RESUMED:
        accelerator.load_state(Noting.name)
    if way == "late":
        lrsched_cli.attach(optimizer, PLAN)
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(batch).sum())
            optimizer.step()
            if scheduler:
                scheduler.step()
            optimizer.zero_grad()
        done += accelerator.sync_gradients
        if accelerator.sync_gradients and done == SAVED_AT:
            accelerator.save_state(Noting.name)


if __name__ == "__main__":
    for Noting.name in sys.argv[2:]:
        loop, way = Noting.name.split("-")
        try:
            globals()[loop](way)
        except Killed:
            continue
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
    os._exit(0)  # nothing is flushed or saved, and gloo's threads may abort an orderly exit
