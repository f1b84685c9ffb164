"""The Python interface beside jitted float64 optax and torch's LambdaLR."""

import math
import timeit
from collections.abc import Callable

import jax
import numpy as np
import optax
import torch

import lrsched_cli


def race(job: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object], calls: int) -> None:
    mine, other = (1e6 * min(timeit.repeat(each, number=calls, repeat=9)) / calls for each in (ours, theirs))
    print(f"{job:<30}{mine:>15,.2f} us   {peer:<22}{other:>15,.2f} us  {other / mine:6.2f}x")


def cosine(update: int) -> float:
    return update / 2000 if update < 2000 else 0.5 * (1 + math.cos(math.pi * (update - 2000) / (10**7 - 2000)))


def optimizer() -> torch.optim.Optimizer:
    return torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=3e-4)


def update(hooked: torch.optim.Optimizer, then: Callable[[], object] | None = None) -> Callable[[], None]:
    """All that an update runs of ours. The optimizer's own work is left out, since its noise would hide that."""
    hooks = [*hooked._optimizer_step_pre_hooks.values(), *hooked._optimizer_step_post_hooks.values()]

    def run() -> None:
        for hook in hooks:
            hook(hooked, (), {})
        if then:
            then()

    return run


jax.config.update("jax_enable_x64", True)
schedule = lrsched_cli.load(peak=3e-4, floor=3e-5, warmup=2000, total=10**7)
jitted = jax.jit(optax.warmup_cosine_decay_schedule(0.0, 3e-4, 2000, 10**7, 3e-5))
for name, updates, calls in (
    ("10^7 updates", np.arange(10**7), 1),
    ("10^7 shuffled", np.random.default_rng(0).permutation(10**7), 1),
    ("100 updates", np.arange(1950, 2050), 1000),
):
    resident = jax.device_put(updates)
    assert np.allclose(schedule.lr(updates), jitted(resident), rtol=1e-9, atol=0)
    ours, theirs = (lambda t=updates: schedule.lr(t)), (lambda t=resident: jitted(t).block_until_ready())
    race(f"Schedule.lr, {name}", ours, "jitted optax", theirs, calls)
lambda_lr = torch.optim.lr_scheduler.LambdaLR(optimizer(), cosine)
lambda_lr.optimizer.step()  # or torch warns of the order
stepped, attached = optimizer(), optimizer()
scheduler = lrsched_cli.Scheduler(stepped, schedule)
lrsched_cli.attach(attached, schedule)
race("Scheduler.step() and its hook", update(stepped, scheduler.step), "LambdaLR.step()", lambda_lr.step, 20_000)
race("attach, both hooks", update(attached), "LambdaLR.step()", lambda_lr.step, 20_000)
