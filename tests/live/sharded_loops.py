"""One of two CPU workers. Trains under FSDP, and leaves a sharded checkpoint in each of the ways that there are."""

import os
from pathlib import Path

import lightning
import torch
import torch.distributed.checkpoint as dcp
from accelerate import Accelerator, FullyShardedDataParallelPlugin
from accelerate.utils import save_fsdp_model, save_fsdp_optimizer
from lightning.pytorch.strategies import ModelParallelStrategy
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict
from torch.distributed.fsdp import fully_shard
from transformers import Trainer, TrainingArguments

import lrsched_cli

PLAN = {"peak": 1.0, "warmup": 4, "total": 12, "decay": "linear"}
SAVED_AT = 6


def network():
    return torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 2))


def linear(optimizer):
    return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: min(t / 4, (12 - t) / 8))


def trained(make_scheduler, steps=1, kind=torch.optim.AdamW, second_peak=0.5):
    model = fully_shard(network())
    groups = [{"params": model[0].parameters()}, {"params": model[1].parameters(), "lr": second_peak}]
    optimizer = kind(groups, lr=1.0)
    scheduler = make_scheduler(optimizer)
    for _ in range(SAVED_AT):
        model(torch.ones(1, 4)).sum().backward()
        optimizer.step()
        for _ in range(steps):
            scheduler.step()
    return model, optimizer, scheduler


def save(name, model, optimizer, scheduler, *, flat=False, **options):
    weights, state = get_state_dict(model, optimizer, options=StateDictOptions(flatten_optimizer_state_dict=flat))
    more = {"scheduler": scheduler.state_dict()} if scheduler else {}
    dcp.save({"app": {"model": weights, "optim": state, "step": SAVED_AT, **more}}, checkpoint_id=name, **options)


def loops():
    for flat in (False, True):
        suffix = "-flat" * flat
        save(f"torch{suffix}", *trained(linear), flat=flat)
        save(f"twice{suffix}", *trained(linear, steps=2), flat=flat)
        save(f"own{suffix}", *trained(lambda optimizer: lrsched_cli.Scheduler(optimizer, PLAN)), flat=flat)
        attached = trained(lambda optimizer: lrsched_cli.attach(optimizer, PLAN), steps=0)
        save(f"attach{suffix}", *attached[:2], None, flat=flat)
    save("sgd", *trained(linear, kind=torch.optim.SGD))
    save("by-rank", *trained(linear), use_collectives=False)
    model, optimizer, scheduler = trained(linear)
    weights, state = get_state_dict(model, optimizer)
    dcp.save(weights, checkpoint_id="parts/model")
    dcp.save(state, checkpoint_id="parts/optim")
    torch.save({"step": SAVED_AT, "lr": scheduler.state_dict()}, f"parts/extra_rank{os.environ['RANK']}.pt")


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = network()

    def configure_model(self):
        fully_shard(self.network, mesh=self.device_mesh["data_parallel"])

    def training_step(self, batch):
        return self.network(batch).sum()

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=1.0)
        return [optimizer], [{"scheduler": linear(optimizer), "interval": "step"}]


def under_lightning():
    strategy = ModelParallelStrategy(data_parallel_size=2, tensor_parallel_size=1)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy=strategy, max_steps=SAVED_AT, **quiet)
    trainer.fit(Module(), torch.utils.data.DataLoader(torch.ones(24, 4)))
    trainer.save_checkpoint("lightning.ckpt")


class Scored(torch.nn.Linear):
    def forward(self, x):
        return {"loss": super().forward(x).sum()}


def under_accelerate():
    """On a CPU, Accelerate and Trainer refuse FSDP. So their FSDP writers are called here, into their own folders."""
    rates = {"learning_rate": 1.0, "warmup_steps": 4, "max_steps": 12, "save_steps": SAVED_AT}
    arguments = TrainingArguments("trainer", use_cpu=True, report_to=[], disable_tqdm=True, **rates)
    Trainer(Scored(4, 1), arguments, train_dataset=[{"x": torch.ones(4)}] * 200).train()
    torch.distributed.barrier()
    Path("trainer/checkpoint-6/optimizer.pt").unlink(missing_ok=True)
    accelerator = Accelerator(cpu=True)
    plugin = FullyShardedDataParallelPlugin(fsdp_version=2, state_dict_type="SHARDED_STATE_DICT")
    model, optimizer, scheduler = trained(linear, second_peak=1.0)
    for folder in ("accelerate", "accelerate-by-rank"):
        save_fsdp_model(plugin, accelerator, model, folder)
        save_fsdp_optimizer(plugin, accelerator, optimizer, model, folder, use_dcp=folder == "accelerate")
        if accelerator.is_main_process:
            torch.save(scheduler.state_dict(), f"{folder}/scheduler.bin")
    save_fsdp_optimizer(plugin, accelerator, optimizer, model, "trainer/checkpoint-6")


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    loops()
    under_lightning()
    under_accelerate()
    torch.distributed.barrier()
    os._exit(0)  # gloo's threads may abort an orderly exit
