"""Small scripts, as lrsched reads them and as they really run under Keras, timm, optax and the warmup packages."""

import csv
import importlib.util
import os
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def assert_read_as_run(lrsched):
    def check(applied, *parts, rel=1e-9):
        text = "\n".join(map(textwrap.dedent, parts))
        Path("train.py").write_text(text)
        exec(text, {"applied": applied})
        total = lrsched("show --json train.py").json["total_updates"]
        rows = csv.DictReader(lrsched("export train.py").out.splitlines())
        assert [float(row["lr"]) for row in rows][:total] == pytest.approx(applied, rel=rel, abs=rel * 1e-2)

    return check


@pytest.fixture
def torch_rates():
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    applied = []
    hook = register_optimizer_step_pre_hook(lambda optimizer, *_: applied.append(optimizer.param_groups[0]["lr"]))
    yield applied
    hook.remove()


@pytest.fixture
def keras_rates(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", os.environ.get("KERAS_BACKEND", "torch"))
    sgd, applied = pytest.importorskip("keras").optimizers.SGD(), []
    monkeypatch.setattr(type(sgd), "_backend_update_step", lambda self, _, __, rate: applied.append(float(rate)))
    return applied


KERAS = """
import keras
import numpy as np
from keras import ops
from keras.optimizers import SGD, schedules
x = np.arange(23.0)
model = keras.Sequential([keras.Input(()), keras.layers.Reshape((1,)), keras.layers.Dense(1)])
class Warmup(schedules.LearningRateSchedule):
    def __call__(self, step):
        step = ops.cast(step, "float32")
        return ops.where(step < 4, step / 40, 0.1 * ops.cos((step - 4) / 20))
class Shrink(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch % 2:
            self.model.optimizer.learning_rate.assign(self.model.optimizer.learning_rate * 0.9)
decay = keras.callbacks.LearningRateScheduler(lambda epoch, lr: lr if epoch < 2 else lr * 0.5)
"""


@pytest.mark.parametrize(
    ("optimizer", "fit"),
    [
        ("'sgd'", "batch_size=5, epochs=2"),
        ("SGD(0.1)", "batch_size=4, epochs=5, initial_epoch=1, callbacks=[decay], validation_split=0.3"),
        ("SGD(0.1)", "batch_size=4, epochs=4, callbacks=[Shrink(), decay]"),
        ("SGD(0.1, gradient_accumulation_steps=2)", "batch_size=5, epochs=4, callbacks=[decay]"),
        ("SGD(Warmup())", "batch_size=5, epochs=3"),
        ("SGD(schedules.CosineDecay(0.0, 9, 0.1, warmup_target=0.1, warmup_steps=3))", "batch_size=5, epochs=3"),
        ("SGD(schedules.PiecewiseConstantDecay([2, 5], [0.3, 0.2, 0.1]))", "batch_size=6, epochs=2"),
    ],
)
def test_keras(assert_read_as_run, keras_rates, optimizer, fit):
    training = (
        f"model.compile({optimizer}, 'mse', run_eagerly=True)\nfor _ in (1, 2): model.fit(x, x, {fit}, verbose=0)"
    )
    assert_read_as_run(keras_rates, KERAS, training, rel=1e-5)


TORCH = """
import torch
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.1, betas=(0.9, 0.8))
"""


@pytest.fixture
def timm_schedulers(monkeypatch):
    """The package without its `__init__`, which needs a torchvision that fits this build of torch."""
    spec = importlib.util.find_spec("timm") or pytest.skip("timm is not installed")
    monkeypatch.setitem(sys.modules, "timm", importlib.util.module_from_spec(spec))


@pytest.mark.parametrize("on_updates", [False, True])
@pytest.mark.parametrize("prefix", [False, True])
@pytest.mark.parametrize("sched", ["cosine", "tanh", "poly", "step", "multistep", "constant"])
def test_timm(assert_read_as_run, torch_rates, timm_schedulers, sched, prefix, on_updates):
    loop = f"""
    from types import SimpleNamespace
    from timm.scheduler import create_scheduler
    args = SimpleNamespace(
        sched="{sched}", epochs=8, warmup_epochs=2, min_lr=0.01,
        decay_epochs=3, decay_milestones=[3, 5], cooldown_epochs=1, lr_cycle_limit=2, lr_cycle_mul=1.5,
        warmup_prefix={prefix}, sched_on_updates={on_updates},
    )
    scheduler, epochs = create_scheduler(args, optimizer, updates_per_epoch=3)
    for epoch in range(epochs):
        for batch in range(3):
            optimizer.step()
            scheduler.step_update(epoch * 3 + batch + 1)
        scheduler.step(epoch)
    """
    assert_read_as_run(torch_rates, TORCH, loop)


@pytest.mark.parametrize(
    "warmup",
    ["LinearWarmup(optimizer, 5)", "ExponentialWarmup(optimizer, 5)", "UntunedLinearWarmup(optimizer)"],
)
def test_pytorch_warmup(assert_read_as_run, torch_rates, warmup):
    pytest.importorskip("pytorch_warmup")
    loop = f"""
    import pytorch_warmup
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
    warmup = pytorch_warmup.{warmup}
    for step in range(20):
        optimizer.step()
        with warmup.dampening():
            scheduler.step()
    """
    assert_read_as_run(torch_rates, TORCH, loop)


@pytest.mark.parametrize("multiplier", [1, 4])
def test_gradual_warmup(assert_read_as_run, torch_rates, multiplier):
    pytest.importorskip("warmup_scheduler")
    loop = f"""
    from warmup_scheduler import GradualWarmupScheduler
    scheduler = GradualWarmupScheduler(optimizer, {multiplier}, 4)
    for step in range(9):
        optimizer.step()
        scheduler.step()
    """
    assert_read_as_run(torch_rates, TORCH, loop)


@pytest.mark.parametrize("position", ["", "step + 1"])
@pytest.mark.parametrize("warmup", [0, 1, 4])
def test_bolts(assert_read_as_run, torch_rates, warmup, position):
    pytest.importorskip("pl_bolts.optimizers.lr_scheduler")
    loop = f"""
    from pl_bolts.optimizers.lr_scheduler import LinearWarmupCosineAnnealingLR
    scheduler = LinearWarmupCosineAnnealingLR(optimizer, {warmup}, 10, 0.02, 0.01)
    for step in range(25):
        optimizer.step()
        scheduler.step({position})
    """
    assert_read_as_run(torch_rates, TORCH, loop)


@pytest.mark.parametrize(
    "transformation",
    [
        "optax.sgd(optax.warmup_cosine_decay_schedule(0.01, 0.1, 3, 10, 0.02))",
        "optax.chain(optax.scale_by_schedule(lambda t: jnp.minimum(1, t / 4 + 0.2)), optax.scale(-0.1))",
        "optax.sgd(optax.join_schedules([optax.linear_schedule(0.1, 1, 4), optax.exponential_decay(1, 2, 0.5)], [4]))",
        "optax.MultiSteps(optax.sgd(optax.linear_schedule(1.0, 0.1, 4)), 3)",
    ],
)
def test_optax(assert_read_as_run, transformation):
    loop = f"""
    import jax, optax
    import jax.numpy as jnp
    tx = {transformation}
    state = tx.init(jnp.ones(1))
    @jax.jit
    def step(state):
        return tx.update(jnp.ones(1), state)
    for _ in range(12):
        change, state = step(state)
        if change[0]:
            applied.append(-float(change[0]))
    """
    assert_read_as_run([], loop, rel=1e-5)
