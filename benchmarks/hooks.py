"""What `guard` and the probe of `watch` add to each update, beside `LambdaLR.step()`.

The hooks are called as torch calls them, without the optimizer's own work, whose spread is larger than their cost.
"""

import math
import os
import tempfile
import timeit

import torch

import lrsched_cli
from lrsched_cli.training.probe import lrsched_probe

CALLS, ROUNDS = 20_000, 9
PLAN = lrsched_cli.load(peak=3e-4, warmup=2000, total=10**7)
RATES = PLAN.lr(range(CALLS * ROUNDS + 1)).tolist()


def optimizer() -> torch.optim.Optimizer:
    return torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=3e-4)


def cost(action) -> float:
    return 1e6 * min(timeit.repeat(action, number=CALLS, repeat=ROUNDS)) / CALLS


def hooks_of(hooked: torch.optim.Optimizer, *first):
    hooks = [*first, *hooked._optimizer_step_pre_hooks.values(), *hooked._optimizer_step_post_hooks.values()]
    group, rates = hooked.param_groups[0], iter(RATES)

    def update() -> None:
        group["lr"] = next(rates)
        for hook in hooks:
            hook(hooked, (), {})

    return update


scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer(), lambda t: 0.5 * (1 + math.cos(math.pi * t / 10**7)))
scheduler.optimizer.step()  # or torch warns of the order
peer = cost(scheduler.step)
guarded, probed = optimizer(), optimizer()
lrsched_cli.guard(guarded, PLAN)
with tempfile.TemporaryDirectory() as os.environ[lrsched_probe.FOLDER_VARIABLE]:
    lrsched_probe._on_any_step(probed, (), {})
    for job, action in (("guard", hooks_of(guarded)), ("the probe", hooks_of(probed, lrsched_probe._on_any_step))):
        ours = cost(action)
        print(f"{job:<30}{ours:>15,.2f} us   {'LambdaLR.step()':<22}{peer:>15,.2f} us  {peer / ours:6.2f}x")
