"""Small scripts for Accelerate and Lightning, which both lrsched and the real libraries can run."""

import textwrap
from pathlib import Path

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


CLI = """
import lightning as L
from lightning.pytorch.cli import LightningCLI

class Task(L.LightningModule):
    def __init__(self, lr: float = 1.0, length: int = 100):
        super().__init__()
        self.save_hyperparameters()
        self.net = torch.nn.Linear(1, 1)

    def training_step(self, batch, batch_idx):
        return self.net(batch[0]).sum()

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=self.hparams.lr)
        return [optimizer], [falling(optimizer, self.hparams.length)]

class Data(L.LightningDataModule):
    def __init__(self, batch_size: int = 2):
        super().__init__()
        self.batch_size = batch_size

    def train_dataloader(self):
        return DataLoader(data(), self.batch_size)

class Linked(LightningCLI):
    def add_arguments_to_parser(self, parser):
        parser.link_arguments("trainer.max_epochs", "model.length")
        parser.set_defaults({"data.batch_size": 5})

DEFAULTS = {"accelerator": "cpu", "max_epochs": 2, "logger": False, "enable_checkpointing": False}
OPTIONS = {"trainer_defaults": DEFAULTS, "save_config_callback": None}
"""
CLI_CONFIG = """
model:
  class_path: __main__.Task
  init_args: {lr: 5e-1, length: 4}
data: {class_path: Data, init_args: {batch_size: 3}}
trainer:
  max_epochs: 3
  callbacks:
    - class_path: lightning.pytorch.callbacks.GradientAccumulationScheduler
      init_args: {scheduling: {1: 2}}
"""
_OPTIMIZER = "fit --optimizer SGD --optimizer.lr=0.2 --lr_scheduler ExponentialLR --lr_scheduler.gamma 0.5"
# The call, its words, and the rates.
CLI_CASES = [
    ("LightningCLI(Task, Data", "fit", [1] * 5 + [0.99] * 5),
    ("Linked(Task, Data", "fit --trainer.max_epochs 4", [1, 1, 0.75, 0.75, 0.5, 0.5, 0.25, 0.25]),
    ("LightningCLI(Task, Data", _OPTIMIZER, [0.2] * 5 + [0.1] * 5),
    ("LightningCLI(None", "fit -c run.yaml --model.length=5", [0.5, 0.5, 0.5, 0.4, 0.4, 0.3, 0.3]),
]


def cli_script(call, words=None):
    Path("run.yaml").write_text(CLI_CONFIG)
    Path("train.py").write_text(f"{HEAD.format(examples=9)}{CLI}{call}, args={words and words.split()}, **OPTIONS)")
    return "train.py"
