"""Against torch's schedulers, stepped once an epoch in a loop over a real loader."""

import pytest

from lrsched_cli import load

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

DATA = {"dataset_size": 50, "batch_size": 8, "workers": 1, "peak": 0.1, "indexed_by": "epochs", "total": "12 epochs"}
WARM = "LinearLR(opt, 0.1, total_iters=3)"
# Each call, with the spec keys that should give the same rates, if there are any.
CALLS = {
    "CosineAnnealingLR(opt, T_max=12, eta_min=0.01)": {"floor": 0.01},
    "StepLR(opt, 5, 0.5)": {"decay": "step", "gamma": 0.5, "every": "5 epochs"},
    "MultiStepLR(opt, [4, 9], 0.3)": {"decay": "step", "gamma": 0.3, "milestones": ["4 epochs", "9 epochs"]},
    "ExponentialLR(opt, 0.9)": {"decay": "exponential", "gamma": 0.9},
    "PolynomialLR(opt, 8, 2)": {"decay": "polynomial", "power": 2, "decay_end": "8 epochs"},
    "CosineAnnealingWarmRestarts(opt, 4)": {"cycles": 3},
    f"SequentialLR(opt, [{WARM}, CosineAnnealingLR(opt, 9)], [3])": {"warmup": "3 epochs", "update_zero": 0.01},
    "CosineAnnealingWarmRestarts(opt, 2, 2)": None,
    f"ChainedScheduler([{WARM}, StepLR(opt, 5, 0.5)])": None,
    "OneCycleLR(opt, 0.1, total_steps=12, cycle_momentum=False)": None,
}


def applied(call, batch_size_in=lambda epoch: 8):
    import torch

    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    scheduler, rates = eval(call, {**vars(torch.optim.lr_scheduler), "opt": optimizer}), []
    for epoch in range(12):
        for _ in torch.utils.data.DataLoader(range(50), batch_size=batch_size_in(epoch)):
            rates.append(optimizer.param_groups[0]["lr"])
            optimizer.step()
        scheduler.step()
    return pytest.approx(rates, rel=1e-9, abs=1e-15)


def rates_of(schedule):
    return schedule.lr(range(schedule.total)).tolist()


@pytest.mark.parametrize("call", CALLS)
def test_a_call_counts_epochs(call):
    assert rates_of(load(call=call, **DATA)) == applied(call)


@pytest.mark.parametrize("call", [call for call, keys in CALLS.items() if keys])
def test_a_spec_and_its_rescaled_forms(lrsched, call):
    assert rates_of(load(**DATA, **CALLS[call])) == applied(call)
    flags = [word for key, value in DATA.items() for word in ("--" + key.replace("_", "-"), value)]
    anew = lrsched("rescale --json --to batch_size=16 --call", call, *flags).json["spec"]
    assert rates_of(load(anew)) == applied(call, lambda epoch: 16)
    moved = lrsched("rescale --json --to batch_size=3 --at 14 --call", call, *flags).json["spec"]
    assert rates_of(load(moved)) == applied(call, lambda epoch: 8 if epoch < 2 else 3)


def test_an_increment_warmup():
    schedule = load(**DATA, warmup="4 epochs", update_zero="increment", decay="constant")
    assert rates_of(schedule) == applied("LambdaLR(opt, lambda epoch: min(1, (epoch + 1) / 4))")
