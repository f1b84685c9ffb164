"""Small scripts for Accelerate and Lightning, which both lrsched and the real libraries can run."""

import textwrap

HEAD = """
import math
import torch
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, Subset, TensorDataset

def data(examples={examples}):
    return Subset(TensorDataset(torch.zeros(examples, 1)), range(examples))

def falling(optimizer, length=100):
    return lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / length)
"""

_ACCELERATE = """
from accelerate import Accelerator
from accelerate.utils import DataLoaderConfiguration, GradientAccumulationPlugin

accelerator = Accelerator(cpu=True, {options})
model = torch.nn.Linear(1, 1)
loader = DataLoader(data(), {loader})
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
{prepare}
done = 0
for epoch in range({epochs}):
    for index, (batch,) in enumerate(loader):
{body}
    {after_epoch}
"""
ACCUMULATED = """
with accelerator.accumulate(model):
    accelerator.backward(model(batch).sum())
    optimizer.step()
    scheduler.step()
"""
PREPARE = "model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)"

_LIGHTNING = """
import {package} as L

class Task(L.LightningModule):
    def __init__(self, lr=1.0, **others):
        super().__init__()
        self.save_hyperparameters()
        self.net = torch.nn.Linear(1, 1)
        self.automatic_optimization = {automatic}

    def training_step(self, batch, batch_idx):
        return self.net(batch[0]).sum()

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=self.hparams.lr)
        scheduler = {scheduler}
        return {returned}

{methods}

{before}
QUIET = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
trainer = L.Trainer(accelerator="cpu", {options}, **QUIET)
{fit}
"""
BY_STEP = '{"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}'


def _block(text, depth):
    return textwrap.indent(textwrap.dedent(text).strip("\n"), "    " * depth)


def accelerate_script(
    options="",
    scheduler="falling(optimizer)",
    prepare=PREPARE,
    loader="batch_size=2",
    body=ACCUMULATED,
    after_epoch="pass",
    epochs=2,
    examples=21,
):
    prepare = f"scheduler = {scheduler}\n{_block(prepare, 0)}"
    parts = {"options": options, "loader": loader, "prepare": prepare, "epochs": epochs, "after_epoch": after_epoch}
    return HEAD.format(examples=examples) + _ACCELERATE.format(body=_block(body, 2), **parts)


def lightning_script(
    options="max_epochs=3",
    scheduler="falling(optimizer)",
    returned=BY_STEP,
    methods="",
    before="",
    fit="trainer.fit(Task(), DataLoader(data(), batch_size=2))",
    automatic=True,
    package="lightning",
    examples=9,
):
    blocks = {"methods": _block(methods, 1), "before": _block(before, 0), "fit": _block(fit, 0)}
    parts = {"options": options, "scheduler": scheduler, "returned": returned, "automatic": automatic}
    return HEAD.format(examples=examples) + _LIGHTNING.format(package=package, **blocks, **parts)
