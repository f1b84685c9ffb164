"""Seeded random constructor calls, and the rates that the real libraries give for them.

`python tests/random_calls.py` records those of diffusers, Keras and timm, where these are installed.
"""

import importlib
import json
import random
from pathlib import Path

RECORDED = Path(__file__).parent / "cases" / "constructors.json"
PEAK = 0.01
STEPS = 130


def some_of(rng, **options):
    return {key: value for key, value in options.items() if rng.random() < 0.6}


def lengths(rng):
    total = rng.choice([rng.randint(3, 100), rng.randint(3, 100), 44.5])
    warmup = rng.choice([0, 0.4, 0.1 * total, 0.1 * total, rng.randint(1, 9) + 0.5, total - 0.25, total + 3, 2])
    return {"num_warmup_steps": warmup, "num_training_steps": total}


def shared_calls(rng):
    yield "get_constant_schedule", {}
    yield "get_constant_schedule_with_warmup", {"num_warmup_steps": lengths(rng)["num_warmup_steps"]}
    yield "get_cosine_schedule_with_warmup", lengths(rng) | some_of(rng, num_cycles=rng.uniform(0.2, 3))
    yield "get_cosine_with_hard_restarts_schedule_with_warmup", lengths(rng) | {"num_cycles": rng.randint(1, 7)}
    yield "get_polynomial_decay_schedule_with_warmup", lengths(rng) | some_of(rng, lr_end=1e-3, power=2.5)


def transformers_calls(rng):
    yield from shared_calls(rng)
    floor = rng.choice([{"min_lr": PEAK / 7}, {"min_lr_rate": rng.random(), "num_cycles": 1.5}])
    ahead = floor | some_of(rng, warmup_lr_rate=0.2)
    # With a warmup that is not whole, the library's "1-sqrt" decay can take the root of a tiny negative number.
    shapes = {"decay_type": rng.choice(["linear", "cosine"]), "warmup_type": rng.choice(["linear", "cosine", "1-sqrt"])}
    wsd = {"num_decay_steps": rng.randint(0, 40)} | shapes
    wsd |= some_of(rng, num_stable_steps=rng.randint(0, 30), min_lr_ratio=0.1)
    yield "get_linear_schedule_with_warmup", lengths(rng)
    yield "get_inverse_sqrt_schedule", {"num_warmup_steps": rng.choice([0, 2.5, 9])} | some_of(rng, timescale=20)
    yield "get_cosine_with_min_lr_schedule_with_warmup", lengths(rng) | floor
    yield "get_cosine_with_min_lr_schedule_with_warmup_lr_rate", lengths(rng) | ahead
    yield "get_wsd_schedule", lengths(rng) | wsd
    yield "get_wsd_schedule", wsd | {"num_warmup_steps": 2.5, "num_training_steps": 90, "decay_type": "1-sqrt"}
    options = {"linear": None, "constant": {}, "cosine": {"num_cycles": 2}, "inverse_sqrt": {"timescale": 7}}
    for name, chosen in (options | {"warmup_stable_decay": wsd, "cosine_with_min_lr": floor}).items():
        yield "get_scheduler", {"name": name, **lengths(rng), "scheduler_specific_kwargs": chosen}


def diffusers_calls(rng):
    yield from shared_calls(rng)
    rules = f"0.5:{rng.randint(0, 60)},1:{rng.randint(1, 60)},0.05"
    yield "get_linear_schedule_with_warmup", lengths(rng) | some_of(rng, f_min=0.2, f_max=1.5)
    yield "get_piecewise_constant_schedule", {"step_rules": rules}
    for name in ("linear", "cosine", "cosine_with_restarts", "polynomial", "constant", "piecewise_constant"):
        yield "get_scheduler", {"name": name, "step_rules": rules, "num_cycles": 3, "power": 2} | lengths(rng)


def torch_calls(rng):
    """The schedulers that take a position, as in `step(epoch)`."""
    length = rng.randint(1, 40)
    for mode in ("triangular", "triangular2", "exp_range"):
        cycle = {"base_lr": rng.choice([0, 1e-3]), "max_lr": 0.1, "step_size_up": rng.choice([length, 2.5])}
        options = some_of(rng, step_size_down=rng.randint(1, 9), gamma=rng.choice([0.5, 0.97, 0.9999]))
        yield "CyclicLR", cycle | {"mode": mode} | options
    yield "StepLR", {"step_size": length, "gamma": 0.5}
    yield "MultiStepLR", {"milestones": [length, length, 50]}
    yield "ExponentialLR", {"gamma": rng.uniform(0.8, 1)}
    yield "LinearLR", {"total_iters": length} | some_of(rng, start_factor=0.9, end_factor=0.1)
    yield "ConstantLR", {"total_iters": length}
    yield "PolynomialLR", {"total_iters": length, "power": rng.uniform(0.5, 3)}
    yield "CosineAnnealingLR", {"T_max": length, "eta_min": 1e-4}
    yield "CosineAnnealingWarmRestarts", {"T_0": length, "T_mult": rng.randint(1, 2), "eta_min": 1e-4}
    yield "OneCycleLR", {"max_lr": 0.1, "total_steps": STEPS} | some_of(rng, anneal_strategy="linear", three_phase=True)


def keras_calls(rng):
    start = {"initial_learning_rate": PEAK, "decay_steps": rng.randint(2, 50)}
    for name in ("ExponentialDecay", "InverseTimeDecay"):
        yield name, start | {"decay_rate": rng.uniform(0.3, 1)} | some_of(rng, staircase=True)
    yield "PiecewiseConstantDecay", {"boundaries": [rng.randint(0, 20), 40.5], "values": [0.1, 0.5, 0.01]}
    for cycle in (False, True):
        yield "PolynomialDecay", start | {"cycle": cycle} | some_of(rng, end_learning_rate=0.002, power=2.0)
    yield "CosineDecay", start | some_of(rng, alpha=0.1, warmup_target=0.1, warmup_steps=7)
    restarts = some_of(rng, t_mul=rng.choice([1.0, 1.0, 1.7]), m_mul=0.8, alpha=0.1)
    yield "CosineDecayRestarts", {"initial_learning_rate": PEAK, "first_decay_steps": start["decay_steps"]} | restarts


def timm_calls(rng):
    def warmup():
        return some_of(rng, warmup_t=rng.randint(1, 12), warmup_lr_init=1e-4, warmup_prefix=rng.random() < 0.5)

    def cycles():
        options = some_of(rng, lr_min=1e-3, cycle_mul=rng.choice([1.5, 2, 3]), cycle_decay=0.5, cycle_limit=6)
        return {"t_initial": rng.choice([1, rng.randint(2, 60)])} | options | warmup()

    yield "CosineLRScheduler", cycles()
    yield "PolyLRScheduler", cycles() | some_of(rng, power=2.0)
    yield "TanhLRScheduler", cycles() | some_of(rng, lb=-2.0, ub=4.0)
    yield "StepLRScheduler", {"decay_t": rng.choice([2.4, 30]), "decay_rate": 0.9} | warmup()
    yield "MultiStepLRScheduler", {"decay_t": [rng.randint(0, 20), 45], "decay_rate": 0.1} | warmup()


def real_rates(module, name, arguments, positions=None):
    """The library's rate at each of the positions; without any, at each of `STEPS` plain steps."""
    make = getattr(importlib.import_module(module), name)
    if module.startswith("keras"):
        schedule = make(**arguments)
        return [float(schedule(step)) for step in range(STEPS)]
    import torch

    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=PEAK, momentum=0.9)
    scheduler, rates = make(optimizer=optimizer, **arguments), []
    for position in positions or range(STEPS):
        if positions or module.startswith("timm"):
            scheduler.step(position)
        elif position:
            scheduler.step()
        rates.append(optimizer.param_groups[0]["lr"])
    return rates


def record(seeds, every):
    """Cases with each `every`th rate."""
    modules = {
        "diffusers.optimization": diffusers_calls,
        "keras.optimizers.schedules": keras_calls,
        "timm.scheduler": timm_calls,
    }
    for module, calls in modules.items():
        for seed in range(seeds):
            for name, arguments in calls(random.Random(seed)):
                rates = [float(f"{rate:.12g}") for rate in real_rates(module, name, arguments)[::every]]
                yield {"name": f"{module}.{name}", "arguments": arguments, "every": every, "rates": rates}


if __name__ == "__main__":
    RECORDED.write_text("[\n" + ",\n".join(map(json.dumps, record(seeds=4, every=3))) + "\n]\n")
