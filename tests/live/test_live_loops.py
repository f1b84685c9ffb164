"""Scripts as lrsched reads them, against the rates that live Accelerate and Lightning apply."""

import json
import subprocess
import sys

import pytest
from loop_scripts import ACCUMULATED, CLI_CASES, HEAD, PREPARE, accelerate_script, cli_script, lightning_script
from real_runs import applied_rates

import lrsched_cli

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

BY_FOUR = "gradient_accumulation_steps=4"
BY_EPOCH = "accelerator.backward(model(batch).sum())\noptimizer.step()"
ACCELERATE = {
    "plain": {},
    "accumulation": {"options": BY_FOUR},
    "drop last": {"options": BY_FOUR, "loader": "batch_size=3, drop_last=True"},
    "across epochs": {
        "options": "gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=4, sync_with_dataloader=False)"
    },
    "split batches": {"options": "dataloader_config=DataLoaderConfiguration(split_batches=True)"},
    "scheduler on its own": {"options": f"{BY_FOUR}, step_scheduler_with_optimizer=False"},
    "scheduler not prepared": {
        "options": BY_FOUR,
        "prepare": "model, optimizer, loader = accelerator.prepare(model, optimizer, loader)",
    },
    "loader not prepared": {
        "options": BY_FOUR,
        "prepare": "model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)",
    },
    "scheduler made afterwards": {
        "options": BY_FOUR,
        "scheduler": "None",
        "prepare": """
            model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
            length = 2 * math.ceil(len(loader) / 4) * accelerator.num_processes
            scheduler = accelerator.prepare(lr_scheduler.CosineAnnealingLR(optimizer, length))
        """,
    },
    "stops at a count": {
        "options": BY_FOUR,
        "epochs": 5,
        "body": f"{ACCUMULATED}done += accelerator.sync_gradients\nif done >= 4:\n    break",
        "after_epoch": "if done >= 4: break",
    },
    "by epoch": {
        "scheduler": "lr_scheduler.StepLR(optimizer, 3)",
        "body": BY_EPOCH,
        "after_epoch": "scheduler.step()",
        "epochs": 5,
    },
    "one cycle": {
        "options": "gradient_accumulation_steps=2",
        "scheduler": "lr_scheduler.OneCycleLR(optimizer, 1.0, epochs=2, steps_per_epoch=5)",
    },
    "in sequence": {
        "scheduler": "lr_scheduler.SequentialLR(optimizer, [lr_scheduler.LinearLR(optimizer, 0.1, total_iters=5), "
        "lr_scheduler.CosineAnnealingLR(optimizer, 20)], [5])"
    },
    "validation within": {
        "options": BY_FOUR,
        "prepare": f"{PREPARE}\nheld_out = accelerator.prepare(DataLoader(data(4), batch_size=2))",
        "body": f"{ACCUMULATED}if index % 3 == 0:\n    for (other,) in held_out:\n        model(other)",
    },
}

VALIDATED = "trainer.fit(Task(), DataLoader(data(), batch_size=2), DataLoader(data(2)))"
STEPS_ON_VALIDATION = """
    def validation_step(self, batch, batch_idx):
        pass

    def on_validation_epoch_end(self):
        self.lr_schedulers().step()
"""
LIGHTNING = {
    "by step": {"options": "max_epochs=3, accumulate_grad_batches=2", "package": "pytorch_lightning"},
    "two lists": {"returned": "[optimizer], [scheduler]"},
    "list of dicts": {"returned": '[{"optimizer": optimizer, "lr_scheduler": scheduler}]'},
    "optimizer alone": {"returned": "optimizer", "fit": "trainer.fit(Task(0.5), DataLoader(data()))"},
    "step frequency": {"returned": '[optimizer], [{"scheduler": scheduler, "interval": "step", "frequency": 2}]'},
    "epoch frequency": {"options": "max_epochs=5", "returned": '[optimizer], {"scheduler": scheduler, "frequency": 2}'},
    "max steps": {
        "options": "max_steps=7, accumulate_grad_batches=2",
        "scheduler": "falling(optimizer, self.trainer.estimated_stepping_batches)",
    },
    "share of the batches": {
        "options": "max_epochs=3, max_steps=50, limit_train_batches=0.7, accumulate_grad_batches=2",
        "scheduler": "falling(optimizer, self.trainer.estimated_stepping_batches)",
    },
    "number of batches": {"options": "max_epochs=3, limit_train_batches=2"},
    "fast dev run": {"options": "fast_dev_run=3"},
    "own loader": {
        "methods": "def train_dataloader(self):\n    return DataLoader(data(), self.hparams.size, drop_last=True)",
        "fit": "trainer.fit(Task(size=4))",
    },
    "data module": {
        "before": """
            class Data(L.LightningDataModule):
                def __init__(self, batch_size):
                    super().__init__()
                    self.save_hyperparameters()

                def setup(self, stage):
                    self.examples = data()

                def train_dataloader(self):
                    return DataLoader(self.examples, self.hparams.batch_size + self.trainer.current_epoch)
        """,
        "options": "max_epochs=4, reload_dataloaders_every_n_epochs=2",
        "scheduler": "falling(optimizer, 9 * len(self.trainer.datamodule.train_dataloader()))",
        "fit": "trainer.fit(Task(), Data(2))",
    },
    "several loaders": {
        "fit": "trainer.fit(Task(), [DataLoader(data(), 4), DataLoader(data(5))])",
        "methods": "def training_step(self, batch):\n    return self.net(batch[0][0]).sum()",
    },
    "warmup in optimizer_step": {
        "options": "max_epochs=3, accumulate_grad_batches=2",
        "returned": "[optimizer], [lr_scheduler.ExponentialLR(optimizer, 0.5)]",
        "methods": """
            def optimizer_step(self, epoch, batch_idx, optimizer, optimizer_closure):
                optimizer.step(closure=optimizer_closure)
                if self.trainer.global_step < 4:
                    for group in optimizer.param_groups:
                        group["lr"] = (self.global_step + 1) / 4
        """,
    },
    "optimizer_step by super": {
        "returned": "optimizer",
        "methods": """
            def optimizer_step(self, *args, **kwargs):
                super().optimizer_step(*args, **kwargs)
                self.lr_schedulers() or self.trainer.lr_scheduler_configs or self.slow_down()

            def slow_down(self):
                self.optimizers().param_groups[0]["lr"] *= 0.9
        """,
    },
    "own lr_scheduler_step": {
        "returned": "[optimizer], [scheduler]",
        "methods": "def lr_scheduler_step(self, scheduler, metric):\n    scheduler.step(3 * self.current_epoch)",
    },
    "callback": {
        "before": """
            class Halve(L.Callback):
                def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
                    trainer.optimizers[0].param_groups[0]["lr"] *= 0.5
        """,
        "options": "max_epochs=3, callbacks=[Halve(), L.pytorch.callbacks.Timer()]",
        "returned": "[optimizer], [scheduler]",
    },
    "accumulation by epoch": {
        "options": "max_epochs=4, callbacks=L.pytorch.callbacks.GradientAccumulationScheduler({1: 4, 3: 2})"
    },
    "stops itself": {
        "methods": "def on_train_batch_start(self, *args):\n    self.trainer.should_stop = self.global_step >= 6"
    },
    "manual": {
        "automatic": False,
        "options": "max_steps=7",
        "methods": """
            def training_step(self, batch, batch_idx):
                self.manual_backward(self.net(batch[0]).sum())
                if batch_idx % 2 == 0:
                    self.optimizers().step()
                if self.trainer.is_last_batch:
                    self.lr_schedulers().step()
        """,
    },
    "steps on validation": {
        "options": "max_epochs=4, check_val_every_n_epoch=2",
        "methods": STEPS_ON_VALIDATION,
        "fit": VALIDATED,
    },
    "validation within": {
        "options": "max_epochs=2, val_check_interval=2",
        "methods": STEPS_ON_VALIDATION,
        "fit": VALIDATED,
    },
}

FABRIC = """
import lightning as L

fabric = L.Fabric(accelerator="cpu", devices={devices})
fabric.launch()
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
model, optimizer = fabric.setup(model, optimizer)
loader = fabric.setup_dataloaders(DataLoader(data(), batch_size=2))
scheduler = falling(optimizer, 2 * len(loader))
for epoch in range(2):
    for (batch,) in loader:
        fabric.backward(model(batch).sum())
        optimizer.step()
        scheduler.step()
"""
# Runs scripts in turn, and has the first process write down the rates of each.
RECORDER = """
import json, os, pathlib, runpy, sys
import torch.distributed
from torch.optim.optimizer import register_optimizer_step_post_hook

rates = []
register_optimizer_step_post_hook(lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"]))
for script in sys.argv[1:]:
    rates.clear()
    runpy.run_path(script)
    if os.environ["RANK"] == "0":
        pathlib.Path(script).with_suffix(".json").write_text(json.dumps(rates))
torch.distributed.barrier()
os._exit(0)  # gloo's threads may abort an orderly exit
"""


def written(folder, name, text):
    (path := folder / f"{name.replace(' ', '_')}.py").write_text(text)
    return path


def assert_read_as(path, rates, workers):
    schedule = lrsched_cli.load(path, workers=workers)
    assert schedule.lr(range(schedule.total)).tolist() == pytest.approx(rates, rel=1e-9, abs=1e-14), path.stem


def assert_same_in_this_process(path):
    assert_read_as(path, applied_rates(path), workers=1)


@pytest.mark.parametrize("name", ACCELERATE)
def test_accelerate(name, tmp_path):
    from accelerate.state import AcceleratorState, GradientState

    try:
        assert_same_in_this_process(written(tmp_path, name, accelerate_script(**ACCELERATE[name])))
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
        GradientState._reset_state()


@pytest.mark.parametrize("name", LIGHTNING)
def test_lightning(name, tmp_path):
    assert_same_in_this_process(written(tmp_path, name, lightning_script(**LIGHTNING[name])))


@pytest.mark.parametrize(("call", "words"), [case[:2] for case in CLI_CASES])
def test_lightning_cli(call, words, tmp_path):
    pytest.importorskip("jsonargparse")
    assert_same_in_this_process(tmp_path / cli_script(call, words))


def test_two_processes(tmp_path):
    reset = "import accelerate\naccelerate.state.GradientState._reset_state()\n"
    texts = {name: reset + accelerate_script(**options) for name, options in ACCELERATE.items()}
    texts["fabric"] = HEAD.format(examples=9) + FABRIC.format(devices=2)
    texts["trainer"] = lightning_script(
        "max_epochs=3, devices=2, accumulate_grad_batches=2",
        "falling(optimizer, self.trainer.estimated_stepping_batches)",
    )
    for sampler in ("RandomSampler(data(), num_samples=3)", "SubsetRandomSampler(range(3))"):
        fit = f"trainer.fit(Task(), DataLoader(data(), sampler=torch.utils.data.{sampler}))"
        texts[sampler.partition("(")[0]] = lightning_script("max_epochs=2, devices=2", fit=fit)
    paths = [written(tmp_path, name, text) for name, text in texts.items()]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    local = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launcher, *local, written(tmp_path, "recorder", RECORDER), *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr[-5000:]
    for path in paths:
        assert_read_as(path, json.loads(path.with_suffix(".json").read_text()), workers=2)
