"""Scripts that are both run under the real Trainer and read."""

import textwrap

import pytest
from helpers import write
from real_runs import applied_rates

from lrsched_cli import load

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

HEAD = """
from dataclasses import dataclass
import torch
from torch.utils.data import DataLoader, RandomSampler
from transformers import HfArgumentParser, Trainer, TrainerCallback, TrainingArguments, get_cosine_schedule_with_warmup

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def forward(self, x):
        return {"loss": self.layer(x).sum()}

model, data = Net(), [{"x": torch.ones(1)} for _ in range(37)]
QUIET = dict(output_dir="out", save_strategy="no", report_to="none", disable_tqdm=True, use_cpu=True)
args = TrainingArguments(
    learning_rate=0.01, num_train_epochs=2.5, per_device_train_batch_size=4, gradient_accumulation_steps=3,
    warmup_steps=0.2, **QUIET,
)
"""
SCRIPTS = {
    "changed afterwards": """
        args.set_lr_scheduler("cosine", num_epochs=3, warmup_steps=2)
        args.dataloader_drop_last = True
        Trainer(model, args, train_dataset=data).train()
    """,
    "parsed subclass": """
        @dataclass
        class Own(TrainingArguments):
            learning_rate: float = 0.02
            lr_scheduler_type: str = "polynomial"
        words = ["--output_dir", "out", "--max_steps=7", "--warmup_steps", "2", "--save_strategy", "no", "--use_cpu"]
        (args,) = HfArgumentParser(Own).parse_args_into_dataclasses(words)
        Trainer(model, args, train_dataset=data).train()
    """,
    "own optimizer": """
        Trainer(model, args, train_dataset=data, optimizers=(torch.optim.SGD(model.parameters(), 0.3), None)).train()
    """,
    "own first group with a floor": """
        args.lr_scheduler_type, args.lr_scheduler_kwargs = "cosine_with_min_lr", {"min_lr": 0.001}
        class Own(Trainer):
            def create_optimizer(self, model=None):
                kind, options = Trainer.get_optimizer_cls_and_kwargs(self.args)
                self.optimizer = kind([{"params": self.model.parameters(), "lr": 0.1}], **options)
                return self.optimizer
        Own(model, args, train_dataset=data).train()
    """,
    "own scheduler": """
        optimizer = torch.optim.SGD(model.parameters(), 0.3)
        scheduler = get_cosine_schedule_with_warmup(optimizer, 2, len(data) // 2)
        Trainer(model, args, train_dataset=data, optimizers=(optimizer, scheduler)).train()
    """,
    "longer scheduler": """
        class Own(Trainer):
            def create_scheduler(self, num_training_steps, optimizer=None):
                return super().create_scheduler(num_training_steps * 2, optimizer)
        Own(model, args, train_dataset=data).train()
    """,
    "scheduler of a subclass": """
        class Own(Trainer):
            def create_scheduler(self, num_training_steps, optimizer=None):
                self.lr_scheduler = torch.optim.lr_scheduler.OneCycleLR(self.optimizer, 0.1, num_training_steps)
                return self.lr_scheduler
        Own(model, args, train_dataset=data).train()
    """,
    "scheduler that train replaces": """
        trainer = Trainer(model, args, train_dataset=data)
        trainer.create_optimizer_and_scheduler(100)
        trainer.train()
    """,
    "stopped within an epoch": """
        class Stop(TrainerCallback):
            def on_step_end(self, args, state, control, **kwargs):
                control.should_training_stop = state.epoch >= 1.55
        Trainer(model, args, train_dataset=data, callbacks=[Stop]).train()
    """,
    "stopped after an epoch": """
        class Stop(TrainerCallback):
            def on_epoch_end(self, args, state, control, **kwargs):
                if state.global_step > 5:
                    control.should_training_stop = True
        Trainer(model, args, train_dataset=data, callbacks=[Stop()]).train()
    """,
    "own loader": """
        class Own(Trainer):
            def get_train_dataloader(self):
                return self.accelerator.prepare(DataLoader(self.train_dataset, batch_size=2, drop_last=True))
        Own(model, args, train_dataset=data).train()
    """,
    "own sampler": """
        class Own(Trainer):
            def _get_train_sampler(self, train_dataset=None):
                return RandomSampler(self.train_dataset, replacement=True, num_samples=2 * len(self.train_dataset))
        Own(model, args, train_dataset=data).train()
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_gives_the_rates_of_its_run(name):
    script = write("train.py", HEAD + textwrap.dedent(SCRIPTS[name]))
    schedule, applied = load(script, workers=1, dataset_size=37), applied_rates(script)
    assert schedule.lr(range(schedule.total)).tolist() == pytest.approx(applied, rel=1e-9, abs=1e-15)
