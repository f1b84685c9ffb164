"""`load` on live `TrainingArguments`, against the rates that a real Trainer applies."""

from dataclasses import dataclass

import pytest

from lrsched_cli import load
from lrsched_cli.sources.resolve import changed_keys, load_source

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

EXAMPLES = 50


def applied_by_trainer(arguments):
    import torch
    from transformers import Trainer, TrainerCallback

    class Model(torch.nn.Linear):
        def forward(self, x):
            return {"loss": super().forward(x).square().mean()}

    class Recorder(TrainerCallback):
        def on_pre_optimizer_step(self, *_, optimizer, **__):
            rates.append(optimizer.param_groups[0]["lr"])

    rates = []
    data = [{"x": torch.ones(1)}] * EXAMPLES
    Trainer(Model(1, 1), arguments, train_dataset=data, callbacks=[Recorder()]).train()
    return rates


@pytest.mark.parametrize(
    "settings",
    [
        {"num_train_epochs": 2, "warmup_steps": 0.2, "gradient_accumulation_steps": 3},
        {"max_steps": 20, "lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": {"min_lr": 1e-5}},
    ],
)
def test_live_arguments(settings):
    import torch
    import transformers

    @dataclass
    class TuningConfig(transformers.TrainingArguments):
        learning_rate: float = 2e-4
        max_length: int = 128

    arguments = TuningConfig(
        "out", per_device_train_batch_size=4, use_cpu=True, report_to=[], save_strategy="no", **settings
    )
    source = load_source(arguments, dataset_size=EXAMPLES)
    schedule = source.schedule
    assert (source.version, schedule.batches.first.workers) == (transformers.__version__, 1)
    assert schedule.lr(range(schedule.total)).tolist() == pytest.approx(applied_by_trainer(arguments), rel=1e-9)

    plain = transformers.TrainingArguments("out", use_cpu=True, report_to=[], **settings)
    torch.save(plain, "training_args.bin")
    assert load(plain, dataset_size=EXAMPLES) == load(".", dataset_size=EXAMPLES)
    assert changed_keys(load_source(plain, dataset_size=EXAMPLES), load_source(".", dataset_size=EXAMPLES)) == {}
