"""Against live torch, transformers and optax, on seeded random parameters. Run with `pytest -m frameworks`."""

import json
import random

import numpy as np
import pytest
from helpers import SPEC, seeds, write

from lrsched_cli import Scheduler, load

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]


def applied(make_scheduler, peak, total):
    import torch

    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=peak)
    scheduler, rates = make_scheduler(optimizer), []
    for _ in range(total):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return rates


def assert_same(schedule, rates, label, *, float32=False):
    # The absolute term covers the frameworks' own loss of digits near zero.
    relative, of_the_peak = (1e-5, 1e-6) if float32 else (1e-9, 1e-12)
    ours = schedule.lr(range(len(rates))).tolist()
    assert ours == pytest.approx(rates, rel=relative, abs=of_the_peak * max(rates)), label


@pytest.mark.parametrize("seed", seeds(15))
def test_transformers(seed):
    from transformers import TrainingArguments, get_scheduler

    rng = random.Random(seed)
    peak, total = 10 ** rng.uniform(-5, -2), rng.choice([1, 2, 44, rng.randint(3, 300)])
    shapes = ["linear", "cosine", "1-sqrt"]
    wsd = {
        "num_decay_steps": rng.randint(0, total),
        "decay_type": rng.choice(shapes),
        "warmup_type": rng.choice(shapes),
    }
    floor = rng.choice([{"min_lr": peak / 7}, {"min_lr_rate": rng.random(), "num_cycles": 1.5}])
    for kind, options in {
        "linear": {},
        "cosine": rng.choice([{}, {"num_cycles": rng.uniform(0.2, 3)}]),
        "cosine_with_restarts": {"num_cycles": rng.choice([1, 2, 3, 5, 22])},
        "polynomial": {"power": rng.uniform(0.3, 3), "lr_end": peak / 9},
        "constant": {},
        "constant_with_warmup": {},
        "inverse_sqrt": rng.choice([{}, {"timescale": rng.randint(1, 50)}]),
        "cosine_with_min_lr": floor,
        "cosine_warmup_with_min_lr": floor | rng.choice([{}, {"warmup_lr_rate": rng.random()}]),
        "warmup_stable_decay": wsd | rng.choice([{}, {"num_stable_steps": rng.randint(0, 99), "min_lr_ratio": 0.1}]),
    }.items():
        steps = rng.choice([0, 1, 2, 0.07, rng.random(), rng.randint(0, total + 5)])
        warmup = TrainingArguments.get_warmup_steps(type("Arguments", (), {"warmup_steps": steps}), total)
        if kind == "polynomial" and warmup == total:
            continue  # transformers divides by zero
        config = {"learning_rate": peak, "max_steps": total, "warmup_steps": steps}
        config |= {"lr_scheduler_type": kind, "lr_scheduler_kwargs": options}
        rates = applied(lambda optimizer: get_scheduler(kind, optimizer, warmup, total, options), peak, total)  # noqa: B023
        assert_same(load(config), rates, config)


@pytest.mark.parametrize("seed", seeds(6))
def test_a_real_trainer_with_its_checkpoint_and_log(lrsched, seed):
    import torch
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": (super().forward(x) - labels).square().mean()}

    rng = random.Random(seed)
    size = rng.randint(40, 90)
    config = {
        "learning_rate": 1e-3,
        "lr_scheduler_type": "cosine",
        "warmup_steps": 0.15,
        "num_train_epochs": rng.choice([2, 2.5]),
    }
    config |= {"per_device_train_batch_size": rng.randint(2, 5), "gradient_accumulation_steps": rng.randint(1, 3)}
    config |= {"dataloader_drop_last": rng.random() < 0.5}
    arguments = TrainingArguments("out", logging_steps=1, save_steps=5, report_to="tensorboard", use_cpu=True, **config)
    trainer = Trainer(Model(1, 1), arguments, train_dataset=[{"x": torch.ones(1), "labels": torch.ones(1)}] * size)
    trainer.train()
    rates = [row["learning_rate"] for row in trainer.state.log_history if "learning_rate" in row]
    schedule = load(config, dataset_size=size, workers=1)
    assert schedule.total == len(rates)
    assert_same(schedule, rates, config)
    lrsched("--version")  # drops what the Trainer printed
    assert lrsched("check-resume --json --checkpoint out/checkpoint-5").json["ok"]
    assert lrsched("audit --json out").json["ok"]
    assert lrsched(f"audit --json out/runs --dataset-size {size} --workers 1").json["ok"]


@pytest.mark.parametrize("seed", seeds(15))
def test_pytorch(seed):
    import torch

    rng = random.Random(seed)
    peak, total = 10 ** rng.uniform(-5, -1), rng.randint(40, 200)

    def n():
        return rng.randint(1, 40)

    factors = [
        f"StepLR(o, {n()}, {rng.random()})",
        f"MultiStepLR(o, {sorted([n() - 1, n(), n()])}, gamma={rng.random()})",
        f"ExponentialLR(o, {rng.uniform(0.9, 1)})",
        f"LinearLR(o, {rng.uniform(0.01, 1)}, {rng.random()}, {n()})",
        f"ConstantLR(o, {rng.uniform(0.1, 1)}, {n()})",
        f"PolynomialLR(o, {n() + 30}, {rng.uniform(0.5, 3)})",
        f"CosineAnnealingLR(o, {total + n()})",
    ]
    leaves = [*factors, f"CosineAnnealingLR(o, {n()}, {peak / 9})"]
    leaves.append(f"CosineAnnealingWarmRestarts(o, {n()}, {rng.randint(1, 3)}, {peak / 9})")

    def sequential(*calls):
        return f"SequentialLR(o, [{', '.join(calls)}], {sorted(rng.sample(range(1, 40), len(calls) - 1))})"

    def chained():
        return f"ChainedScheduler([{', '.join(rng.sample(factors, 3))}])"

    steady = [call for call in factors if call.startswith(("Step", "Multi", "Linear", "Constant"))]
    strategy = f"anneal_strategy={rng.choice(['cos', 'linear'])!r}, three_phase={seed % 2 == 0}"
    for call in [
        *leaves,
        f"OneCycleLR(o, {peak}, {total}, pct_start={rng.uniform(0.1, 0.45)}, {strategy})",
        sequential(*rng.sample(leaves, 3)),
        chained(),
        f"ChainedScheduler([{chained()}, {rng.choice(factors)}])",
        sequential(f"ChainedScheduler([{', '.join(rng.sample(steady, 2))}])", rng.choice(leaves)),
        sequential(sequential(rng.choice(steady), rng.choice(leaves)), rng.choice(leaves)),
    ]:
        rates = applied(lambda o: eval(call, {**vars(torch.optim.lr_scheduler), "o": o}), peak, total)  # noqa: B023
        assert_same(load(call=call, peak=peak, total=total), rates, call)


@pytest.mark.parametrize("seed", seeds(8))
def test_optax(seed):
    import optax

    rng = random.Random(seed)
    peak, warmup, steps = 10 ** rng.uniform(-5, -1), rng.randint(0, 20), rng.randint(25, 90)
    geometric = f"{rng.randint(1, 30)}, {rng.uniform(0.3, 1)}, {rng.randint(0, 9)}, {seed % 2 == 0}, {peak / 20}"
    calls = [
        f"warmup_cosine_decay_schedule({peak / 50}, {peak}, {warmup}, {steps}, {peak / 9}, {rng.choice([1, 2])})",
        f"cosine_decay_schedule({peak}, {steps}, {rng.random()}, {rng.uniform(1, 2)})",
        f"warmup_exponential_decay_schedule(0, {peak}, {warmup}, {geometric})",
        f"exponential_decay({peak}, {geometric})",
        f"polynomial_schedule({peak}, {peak * rng.uniform(0, 2)}, {rng.uniform(1, 3)}, {steps}, {warmup})",
        f"linear_schedule(0, {peak}, {steps}, {warmup})",
        f"warmup_constant_schedule({peak / 3}, {peak}, {warmup})",
        f"piecewise_constant_schedule({peak}, {{{warmup}: 0.5, {steps}: 0.1}})",
        f"constant_schedule({peak})",
    ]
    inner = f"join_schedules([{', '.join(rng.sample(calls, 2))}], [{warmup}])"
    for call in [
        *calls,
        f"join_schedules([{rng.choice(calls)}, {inner}, {rng.choice(calls)}], [{warmup + 3}, {steps}])",
    ]:
        rates = np.broadcast_to(eval(call, vars(optax.schedules))(np.arange(120)), 120).tolist()
        assert_same(load(call=call, total=120), rates, call, float32=True)


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_resumed_torch_run_equals_an_unbroken_one(lrsched, is_zip):
    import torch

    def start():
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 1)
        groups = [{"params": [model.weight]}, {"params": [model.bias], "lr": 0.01}]
        optimizer = torch.optim.AdamW(groups, lr=0.1)
        return {
            "model": model,
            "optimizer": optimizer,
            "scheduler": Scheduler(optimizer, load(write("config.yaml", SPEC))),
        }

    def train(run, updates):
        for _ in range(updates):
            run["optimizer"].zero_grad()
            run["model"](torch.ones(3)).square().sum().backward()
            run["optimizer"].step()
            run["scheduler"].step()

    unbroken, resumed = start(), start()
    train(unbroken, 30)
    torch.save(
        {name: part.state_dict() for name, part in unbroken.items()}, "a.pt", _use_new_zipfile_serialization=is_zip
    )
    for name, state in torch.load("a.pt", weights_only=True).items():
        resumed[name].load_state_dict(state)
    assert json.dumps(resumed["scheduler"].state_dict())
    train(unbroken, 30)
    train(resumed, 30)
    assert all(map(torch.equal, unbroken["model"].parameters(), resumed["model"].parameters()))
    assert lrsched("check-resume --json --checkpoint a.pt").json.items() >= {"ok": True, "updates_done": 30}.items()


@pytest.mark.parametrize("options", [{}, {"new_style": True}, {"new_style": True, "double_precision": True}])
def test_events_from_a_real_writer(lrsched, options):
    from torch.utils.tensorboard import SummaryWriter

    schedule = load(write("config.yaml", SPEC))
    with SummaryWriter("run") as writer:
        writer.add_image("picture", np.random.default_rng(0).random((3, 1300, 1300)))
        for update in range(200):
            writer.add_scalar("lr", schedule.lr(update), update, **options)
            writer.add_histogram("lr_histogram", np.arange(5), update)
    assert lrsched("audit run --json").json.items() >= {"ok": True, "rows": 200}.items()
