"""Scripts that use timm, optax, other packages' optimizers, and trainers that are not modelled."""

import pytest
from library_scripts import each, rates, script

TORCH = """
import torch
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""
LOOP = "for step in range(4): optimizer.step()"


def test_timm_factories_and_scaler(lrsched):
    path = script("""
    import argparse
    from timm import create_model
    from timm.optim import create_optimizer
    from timm.scheduler import create_scheduler
    from timm.utils import NativeScaler
    args = argparse.Namespace(
        opt="adamw", lr=0.4, sched="cosine", epochs=4, warmup_epochs=2, warmup_lr=0.1, cooldown_epochs=2, min_lr=0.0
    )
    model = create_model("resnet18")
    optimizer, scaler = create_optimizer(args, model), NativeScaler()
    scheduler, epochs = create_scheduler(args, optimizer)
    for epoch in range(epochs - 1):
        for batch in range(4):
            scaler(model(batch), optimizer, need_update=batch % 2 == 1)
        scheduler.step(epoch)
    """)
    assert rates(lrsched, path) == pytest.approx(each(2, 0.1, 0.1, 0.25, 0.2, 0.2 * (1 - 0.5**0.5)))


def test_timm_scheduler_moves_only_in_its_own_unit(lrsched):
    loop = """
    from timm.scheduler.step_lr import StepLRScheduler
    scheduler = StepLRScheduler(optimizer, decay_t=2, decay_rate=0.5, t_in_epochs=False)
    for step in range(4):
        optimizer.step()
        scheduler.{}(step + 1)
    """
    assert rates(lrsched, script(TORCH, loop.format("step_update"))) == pytest.approx(each(2, 0.1, 0.05))
    shown = lrsched("show --json", script(TORCH, loop.format("step"))).json
    assert [finding["code"] for finding in shown["findings"]] == ["never_stepped"]


@pytest.mark.parametrize(
    "line",
    [
        "import bitsandbytes as bnb; optimizer = bnb.optim.AdamW8bit(model.parameters(), lr=0.1)",
        "from deepspeed.ops.adam import FusedAdam; optimizer = FusedAdam(model.parameters(), 0.1)",
        "from apex import amp; model, optimizer = amp.initialize(model, optimizer, opt_level='O1')",
        "import torch_optimizer; optimizer = torch_optimizer.Lookahead(optimizer, k=5)",
    ],
)
def test_other_optimizers(lrsched, line):
    assert rates(lrsched, script(TORCH, line, LOOP)) == [0.1] * 4


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("from prodigyopt import Prodigy; optimizer = Prodigy(model.parameters(), lr=1.0)", "sets its own rate"),
        ("from lion_pytorch import Lion; optimizer = Lion(model.parameters())", "default lr"),
        ("import deepspeed; deepspeed.initialize(model=model, optimizer=optimizer)", "deepspeed.initialize"),
    ],
)
def test_optimizers_that_are_refused(lrsched, line, why):
    assert lrsched("show", script(TORCH, line, LOOP)).refused("train.py:4", why)


def test_dampening(lrsched):
    loop = """
    import pytorch_warmup
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
    warmup = pytorch_warmup.LinearWarmup(optimizer, warmup_period=2)
    for step in range(4):
        optimizer.step()
        with warmup.dampening():
            scheduler.step()
    """
    assert rates(lrsched, script(TORCH, loop)) == pytest.approx([0.05, 0.1, 0.1, 0.05])


def test_flax_state_through_a_jitted_step(lrsched):
    path = script("""
    import functools, jax, optax
    from flax.training import train_state
    class State(train_state.TrainState):
        batch_stats: dict
    schedule = optax.join_schedules([optax.linear_schedule(0.0, 0.4, 2), optax.constant_schedule(0.3)], [3])
    tx = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(learning_rate=schedule))
    state = State.create(apply_fn=None, params={}, tx=tx, batch_stats={})
    @functools.partial(jax.jit, donate_argnums=0)
    def step(state, batch):
        loss, grads = jax.value_and_grad(state.apply_fn)(state.params, batch)
        return state.apply_gradients(grads=grads).replace(batch_stats=loss), loss
    for epoch in range(2):
        for batch in range(3):
            state, loss = step(state, batch)
    """)
    assert rates(lrsched, path) == pytest.approx([0, 0.2, 0.4, 0.3, 0.3, 0.3])


@pytest.mark.parametrize(("kept", "expected"), [("state", [0.4, 0.3, 0.2]), ("_", [0.4] * 3)])
def test_optax_counts_in_the_state_that_it_is_given(lrsched, kept, expected):
    path = script(f"""
    import optax
    tx = optax.sgd(optax.linear_schedule(0.4, 0.0, 4))
    state = tx.init(params)
    for _ in range(3):
        updates, {kept} = tx.update(grads, state)
    """)
    assert rates(lrsched, path) == pytest.approx(expected)


def test_nnx(lrsched):
    path = script("""
    import optax
    from flax import nnx
    optimizer = nnx.Optimizer(model, optax.adam(lambda count: 0.5**count), wrt=nnx.Param)
    step = nnx.jit(lambda optimizer: optimizer.update(model, grads))
    for _ in range(3):
        step(optimizer)
    """)
    assert rates(lrsched, path) == pytest.approx([1, 0.5, 0.25])


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("from fastai.vision.all import vision_learner", "vision_learner(data, resnet18).fine_tune(2)", "fastai"),
        ("from stable_baselines3 import PPO", "PPO('MlpPolicy', 'env').learn(100)", "Stable-Baselines"),
        ("from detectron2.engine import DefaultTrainer", "DefaultTrainer(cfg).train()", "Detectron2"),
    ],
)
def test_other_trainers_are_refused_by_name(lrsched, first, second, name):
    assert lrsched("show", script(first, second)).refused("train.py:2", name, "does not model")


def test_gradual_warmup_hands_over_by_its_release(lrsched):
    loop = """
    from warmup_scheduler import GradualWarmupScheduler
    scheduler = GradualWarmupScheduler(optimizer, 1, 2, torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5))
    for epoch in range(6):
        optimizer.step()
        scheduler.step()
    """
    path = script(TORCH, loop)
    assert lrsched("show", path).refused("warmup_scheduler.__version__")
    found = rates(lrsched, path, "--set=warmup_scheduler.__version__=0.3.2")
    assert found == pytest.approx([0, 0.05, 0.1, 0.1, 0.05, 0.025])
