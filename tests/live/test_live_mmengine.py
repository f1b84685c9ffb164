"""Random lists of mmengine's schedulers, which overlap freely, against the real ones."""

import random

import pytest
from helpers import seeds, write

from lrsched_cli import load

pytestmark = pytest.mark.frameworks


def random_entry(rng, epochs, length):
    by_epoch = rng.random() < 0.6
    ticks = epochs if by_epoch else epochs * length
    begin = rng.choice([0, rng.randrange(ticks - 1)])
    entry = rng.choice(
        [
            {"type": "LinearLR", "start_factor": 0.01, "end_factor": rng.choice([1.0, 0.5])},
            {"type": "ConstantLR", "factor": 0.3},
            {"type": "MultiStepLR", "milestones": [rng.randrange(ticks) for _ in range(3)], "gamma": 0.5},
            {"type": "StepLR", "step_size": rng.randint(1, ticks), "gamma": 0.9},
            {"type": "ExponentialLR", "gamma": 0.97},
            {"type": "CosineAnnealingLR", "T_max": rng.randint(2, ticks), "eta_min": rng.choice([0, 0.01])},
            {"type": "CosineAnnealingLR", "eta_min_ratio": 0.05},
            {"type": "PolyLR", "power": 0.9, "eta_min": rng.choice([0, 0.002])},
        ]
    )
    entry |= {"by_epoch": by_epoch, "begin": begin, "end": rng.choice([ticks, rng.randint(begin + 1, ticks + 2)])}
    return entry | ({"convert_to_iter_based": True} if by_epoch and rng.random() < 0.4 else {})


@pytest.mark.parametrize("seed", seeds(20))
@pytest.mark.filterwarnings("ignore")
def test_entries(seed):
    torch, mmengine = pytest.importorskip("torch"), pytest.importorskip("mmengine")
    pytest.importorskip("mmengine.optim")
    rng = random.Random(seed)
    epochs, length, accumulation = rng.randint(3, 12), rng.randint(2, 9), rng.choice([1, 1, 2, 3])
    entries = [random_entry(rng, epochs, length) for _ in range(rng.randint(1, 3))]
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    shared = {"optimizer": optimizer, "epoch_length": length}
    schedulers = [mmengine.PARAM_SCHEDULERS.build(dict(entry), default_args=shared) for entry in entries]
    applied = []
    for done in range(1, epochs * length + 1):
        if done % accumulation == 0 or done == epochs * length:
            applied.append(optimizer.param_groups[0]["lr"])
        for by_epoch in (False, True)[: 1 + (done % length == 0)]:
            for scheduler in (each for each in schedulers if each.by_epoch == by_epoch):
                scheduler.step()
    text = (
        f"param_scheduler = {entries}\ntrain_cfg = dict(by_epoch=True, max_epochs={epochs})\n"
        f"optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1), accumulative_counts={accumulation})\n"
    )
    schedule = load(write("run.py", text), dataset_size=length, batch_size=1, workers=1)
    assert schedule.lr(range(schedule.total)).tolist() == pytest.approx(applied, rel=1e-9, abs=1e-15)
