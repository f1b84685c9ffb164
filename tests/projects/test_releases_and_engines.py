"""Scripts whose rates depend on a library's release, on DeepSpeed's engine, or on how a library draws its batches."""

import json
from pathlib import Path

import pytest
from library_scripts import each, rates, script, total

TORCH = """
import torch
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.8)
"""


@pytest.mark.parametrize(
    ("loader", "trainer", "updates"),
    [
        ("sampler=RandomSampler(data, num_samples=20), batch_size=5", "devices=2", 10),
        ("sampler=RandomSampler(data, num_samples=20), batch_size=5", "devices=1", 4),
        ("sampler=RandomSampler(data, num_samples=20), batch_size=5", "devices=1, strategy='ddp'", 20),
        ("sampler=RandomSampler(data, num_samples=20), batch_size=5", "devices=2, use_distributed_sampler=False", 4),
        ("sampler=RandomSampler(data), batch_size=5", "devices=2, strategy=chosen()", 10),
        ("sampler=RandomSampler(data, num_samples=20), batch_size=5", "devices='auto'", None),
        ("sampler=SubsetRandomSampler(range(20)), batch_size=5", "devices=2", 2),
        ("batch_sampler=BatchSampler(SubsetRandomSampler(range(20)), 5, False)", "devices=2", 10),
    ],
)
def test_lightning_replaces_a_random_sampler(lrsched, loader, trainer, updates):
    path = script(f"""
    import lightning as L, torch
    from torch.utils.data import *
    class Task(L.LightningModule):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)
    data = range(100)
    L.Trainer(max_epochs=1, {trainer}).fit(Task(), DataLoader(data, {loader}))
    """)
    if updates:
        assert total(lrsched, path) == updates
    else:
        assert [total(lrsched, path, "--workers", count) for count in (1, 4)] == [4, 5]


def timm_script(scheduler, steps=6):
    loop = f"for step in range({steps}):\n    optimizer.step()\n    scheduler.step(step + 1)"
    return script(TORCH, "from timm.scheduler import *", f"scheduler = {scheduler}", loop)


def test_timm_steps_count_from_the_warmups_end_only_since_0_8(lrsched):
    path, old = timm_script("StepLRScheduler(optimizer, 2, 0.5, warmup_t=2)"), [0, 0.4, 0.4, 0.4, 0.2, 0.2]
    new = [0, 0.4, 0.8, 0.8, 0.4, 0.4]
    assert rates(lrsched, path) == pytest.approx(new)
    assert rates(lrsched, path, "--framework=timm@0.6") == pytest.approx(old)
    Path("requirements.txt").write_text("timm==0.6.13\n")
    assert rates(lrsched, path) == pytest.approx(old)
    assert "timm 0.6.13, as in requirements.txt" in lrsched("show", path).out
    assert rates(lrsched, path, "--framework=timm@1.0") == pytest.approx(new)
    assert lrsched("show --framework=timm@latest", path).refused("latest", "in numbers")


def test_a_copy_of_timm_tells_its_release(lrsched):
    path = timm_script("CosineLRScheduler(optimizer, 2)")
    assert rates(lrsched, path) == pytest.approx([0.8, 0.4, 0, 0, 0, 0])
    Path("src/timm").mkdir(parents=True)
    Path("src/timm/version.py").write_text("__version__ = '0.4.12'\n")
    assert rates(lrsched, path) == pytest.approx([0.8, 0.4] * 3)


def test_old_names_of_timms_cycles_tell_the_release(lrsched):
    path = timm_script("CosineLRScheduler(optimizer, 2, lr_min=0.2, decay_rate=0.5, cycle_limit=2)")
    assert rates(lrsched, path) == pytest.approx([0.8, 0.5, 0.4, 0.25, 0.2, 0.2])
    assert lrsched("show", timm_script("CosineLRScheduler(optimizer, 2, t_mul=2)")).refused("train.py:5", "before 0.5")


FLAX = """
import jax, optax
from flax.training.train_state import TrainState
state = TrainState.create(apply_fn=None, params=None, tx=optax.sgd(optax.linear_schedule(0.4, 0.0, 4)))
@jax.jit
def step(state):
    state = state.apply_gradients(grads=None)
    return state, 0.0
def train(state):
    for index in range(3):
        state, _ = step(state)
    return state
"""


@pytest.mark.parametrize(
    "line",
    ["step(state)", "_, loss = step(state)", "unused, loss = step(state)", "state.apply_gradients(grads=None)"],
)
def test_a_flax_step_that_is_thrown_away_is_refused(lrsched, line):
    assert lrsched("show", script(FLAX, line, "train(state)")).refused("train.py:12", "thrown away")


def test_a_flax_run_may_drop_its_last_state(lrsched):
    path = script(FLAX, "warm, _ = step(state)", "train(warm)")
    assert rates(lrsched, path) == pytest.approx([0.4, 0.3, 0.2, 0.1], rel=1e-6)


def test_an_optax_step_that_is_thrown_away_is_refused(lrsched):
    start = """
    import optax
    tx = optax.sgd(0.5)
    def step(params, state):
        updates, state = tx.update(params, state)
        return optax.apply_updates(params, updates), state
    params, state = None, tx.init(None)
    """
    loop = "for index in range(3): params, state = step(params, state)"
    assert rates(lrsched, script(start, loop)) == [0.5] * 3
    assert lrsched("show", script(start, "step(params, state)", loop)).refused("train.py:7", "thrown away")


KERAS = """
import keras
model = keras.Sequential()
model.compile(keras.optimizers.SGD({rate}=0.5))
def finite(count):
    for index in range(count):
        yield index, index
def endless(files):
    while True:
        for file in files:
            if file.is_last:
                break
            yield file, file
"""


@pytest.mark.parametrize(
    ("call", "updates"),
    [
        ("fit(finite(6))", 6),
        ("fit(finite(6), steps_per_epoch=2, epochs=3)", 6),
        ("fit(endless(files), steps_per_epoch=4, epochs=3)", 12),
        ("fit(finite(6), epochs=2)", None),
        ("fit(finite(600), steps_per_epoch=600, epochs=2)", None),
        ("fit_generator(finite(6), 6, 2)", None),
        ("fit(((x, x) for x in range(6)), epochs=2)", None),
    ],
)
def test_keras_cannot_restart_a_generator(lrsched, call, updates):
    path = script(KERAS.format(rate="learning_rate"), f"model.{call}")
    if updates:
        assert total(lrsched, path) == updates
    else:
        assert lrsched("show", path).refused("train.py:13", "cannot start it again")


def test_framework_names_the_release_of_keras(lrsched):
    # `fit_generator` lasted until 2.15, so it does not tell whether `lr` counts.
    path = script(KERAS.format(rate="lr"), "model.fit_generator(endless(files), 2)")
    assert lrsched("show", path).refused("keras.__version__")
    assert rates(lrsched, path, "--framework=keras@2.9") == [0.5] * 2
    assert rates(lrsched, path, "--framework=keras@2.12") == pytest.approx([0.01] * 2)
    assert lrsched("show --framework=timm@0.9", path).refused("Remove --framework")


def test_a_cosine_asks_for_its_unknown_rate(lrsched):
    path = script("""
    import torch, settings
    optimizer = torch.optim.SGD(model.parameters(), lr=settings.rate)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
    for epoch in range(1000):
        optimizer.step()
        scheduler.step()
    """)
    assert lrsched("show", path).refused("--set settings.rate=VALUE")
    assert rates(lrsched, path, "--set=settings.rate=0.8")[500] == pytest.approx(0.4)


WARMUP = {"warmup_max_lr": 0.4, "warmup_num_steps": 2, "warmup_type": "linear", "total_num_steps": 6}
ENGINE = {
    "train_batch_size": 12,
    "train_micro_batch_size_per_gpu": 3,
    "optimizer": {"type": "Adam", "params": {"lr": 0.1}},
    "scheduler": {"type": "WarmupDecayLR", "params": WARMUP},
}


def engine_script(arguments, *before):
    loop = """
    for epoch in range(2):
        for batch in loader:
            engine.backward(engine(batch))
            engine.step()
    """
    call = f"engine, _, loader, _ = deepspeed.initialize(model=model, training_data=load(), {arguments})"
    return script("import deepspeed", *before, call, loop)


@pytest.mark.parametrize("config", [ENGINE, "'ds.json'"])
def test_deepspeed_accumulates_across_epochs_and_steps_its_scheduler(lrsched, config):
    Path("ds.json").write_text(json.dumps(ENGINE))
    # Each of 2 workers has 7 batches in an epoch, and 2 batches make an update.
    words = engine_script(f"config={config}"), "--dataset-size=40", "--workers=2"
    assert rates(lrsched, *words) == pytest.approx([0, 0, 0.2, 0.4, 0.3, 0.2, 0.1])
    Path("requirements.txt").write_text("deepspeed==0.13.1\n")
    assert rates(lrsched, *words) == pytest.approx([0.1, 0, 0.2, 0.4, 0.3, 0.2, 0.1])


def test_deepspeed_takes_its_config_from_the_command_line(lrsched):
    Path("ds.json").write_text(json.dumps(ENGINE))
    parsing = "args = deepspeed.add_config_arguments(argparse.ArgumentParser()).parse_args()"
    engine_script("args=args", "import argparse", parsing)
    Path("run.sh").write_text("deepspeed --num_gpus 2 train.py --deepspeed --deepspeed_config ds.json\n")
    assert rates(lrsched, "run.sh", "--dataset-size=40") == pytest.approx([0, 0, 0.2, 0.4, 0.3, 0.2, 0.1])


@pytest.mark.parametrize("scheduler", ["StepLR(optimizer, 2, 0.5)", "lambda inner: StepLR(inner, 2, 0.5)"])
def test_deepspeed_steps_the_scripts_own_scheduler(lrsched, scheduler):
    config = {"train_micro_batch_size_per_gpu": 5, "gradient_accumulation_steps": 2}
    before = TORCH + "from torch.optim.lr_scheduler import StepLR"
    path = engine_script(f"optimizer=optimizer, lr_scheduler={scheduler}, config={config}", before)
    assert rates(lrsched, path, "--dataset-size=20", "--workers=1") == pytest.approx(each(2, 0.8, 0.4))


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ("config='absent.json'", "cannot be read"),
        (f"config={ENGINE}, lr_scheduler=make()", "two schedulers"),
        (f"config={ENGINE}, optimizer=make()", "cannot be seen"),
        (f"config={ENGINE}, mpu=make()", "split"),
        (f"config={ENGINE | {'train_batch_size': 'auto'}}", "train_batch_size"),
        (f"config={ENGINE | {'elasticity': {'enabled': True}}}", "elasticity"),
        (f"config={ENGINE | {'scheduler': {'type': 'OneCycle'}}}", "OneCycle"),
        (f"config={ENGINE | {'scheduler': {'type': 'WarmupLR', 'params': {'warmup_min_lr': 'auto'}}}}", "fills in"),
    ],
)
def test_deepspeed_refusals(lrsched, arguments, why):
    assert lrsched("show --dataset-size=40 --workers=2", engine_script(arguments)).refused("train.py:2", why)


@pytest.mark.parametrize(
    ("line", "updates"),
    [
        ("loader = pyg.NeighborLoader(graph, [30, 30], batch_size=8, input_nodes=graph.mask)", 7),
        ("loader = pyg.LinkNeighborLoader(graph, [5], batch_size=8, drop_last=True)", 6),
        ("loader = pyg.ClusterLoader(pyg.ClusterData(graph, num_parts=50), batch_size=20)", 3),
        ("loader = pyg.GraphSAINTRandomWalkSampler(graph, 600, walk_length=2, num_steps=50)", 50),
        ("loader, other = text.BucketIterator.splits((train, test), batch_size=8)", 7),
        ("loader, other = text.Iterator.splits((train, test), batch_sizes=(10, 3), repeat=False)", 5),
        ("loader = DataLoader(datasets.load_dataset('a')['train'].map(f, batched=True).with_format('torch'), 8)", 7),
        ("loader = DataLoader(datasets.load_dataset('a', split='train').shuffle().select(range(50)), 8)", 7),
        ("loader = text.BucketIterator(train, 800, batch_size_fn=count_tokens)", None),
    ],
)
def test_other_libraries_loaders(lrsched, line, updates):
    imports = "import datasets, torch_geometric.loader as pyg, torchtext.legacy.data as text"
    path = script(
        TORCH, imports, "from torch.utils.data import DataLoader", line, "for batch in loader: optimizer.step()"
    )
    if updates:
        assert total(lrsched, path, "--dataset-size=50") == updates
    else:
        assert lrsched("show --dataset-size=50", path).refused("len(loader)")


def test_a_file_that_only_calls_fastai_is_a_script(lrsched):
    path = script("from fastai.vision.all import *", "vision_learner(data, resnet18).fine_tune(2)")
    assert lrsched("show", path).refused("train.py:2", "fastai")
