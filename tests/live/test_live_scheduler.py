"""`Scheduler` and `trace` beside real optimizers and schedulers."""

import copy
import pickle

import numpy as np
import pytest
from real_runs import LateImport

from lrsched_cli import LrschedError, MissingFacts, ScheduleFault, Scheduler, check_resume, trace

torch, schedulers = LateImport("torch"), LateImport("torch.optim.lr_scheduler")
pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

PLAN = {"peak": 1.0, "warmup": 2, "total": 10, "decay": "linear"}


def adam(rate=1.0):
    return torch.optim.Adam([torch.zeros(1, requires_grad=True)], lr=rate)


def backward(optimizer, factor=1.0, scaler=None):
    loss = optimizer.param_groups[0]["params"][0].sum() * factor
    (scaler.scale(loss) if scaler else loss).backward()


def train(optimizer, scheduler, updates, steps_each=1):
    rates = []
    for _ in range(updates):
        rates.append(float(optimizer.param_groups[0]["lr"]))
        backward(optimizer)
        optimizer.step()
        for _ in range(steps_each):
            scheduler.step()
    return rates


@pytest.mark.parametrize("has_gradients", [True, False])
@pytest.mark.parametrize(("microbatches", "within"), [([2] * 9, 4), ([8] * 9, 4), ([4, 4, 2] * 4, 8)])
def test_a_step_on_every_microbatch_is_a_fault(microbatches, within, has_gradients):
    scheduler, updates = Scheduler(optimizer := adam(), PLAN), 0
    with pytest.raises(ScheduleFault) as caught:
        for count in microbatches:
            for index in range(count):
                if has_gradients:
                    backward(optimizer)
                if index == count - 1:
                    optimizer.step()
                    optimizer.zero_grad()
                    updates += 1
                before = scheduler.updates_done
                scheduler.step()
    assert (caught.value.cause, caught.value.facts["factor"]) == ("per_microbatch", microbatches[0])
    assert (updates, scheduler.updates_done) == (within, before)


@pytest.mark.parametrize("clears_first", [True, False])
def test_skips_and_a_preview_are_no_fault(clears_first):
    scheduler, scaler = Scheduler(optimizer := adam(), PLAN), torch.amp.GradScaler("cpu")
    for _ in range(50):
        scheduler.step()
    for factor in [torch.inf] * 12 + [1, torch.inf] * 10 + [1] * 3:
        backward(optimizer, factor, scaler)
        scaler.step(optimizer)
        scaler.update()
        if clears_first:
            optimizer.zero_grad()
        scheduler.step()
        optimizer.zero_grad()
    assert scheduler.updates_done == 85


@pytest.mark.parametrize("optimizer_last", [False, True])
def test_it_continues_from_a_torch_scheduler(optimizer_last):
    old = schedulers.StepLR(trained := adam(), 2)
    train(trained, old, 4)
    with pytest.raises(LrschedError, match=r"torch scheduler.*allow_change=True to Scheduler"):
        Scheduler(adam(), PLAN).load_state_dict(old.state_dict())
    new = Scheduler(optimizer := adam(), PLAN, allow_change=True)
    for target, source in [(optimizer, trained), (new, old)][:: -1 if optimizer_last else 1]:
        target.load_state_dict(source.state_dict())
    assert train(optimizer, new, 2) == [0.75, 0.625]


def test_a_last_epoch_that_counts_something_else_is_asked_about():
    old = schedulers.StepLR(optimizer := adam(), 2)
    train(optimizer, old, 4, steps_each=2)
    with pytest.raises(MissingFacts, match="last_epoch is 8, but the optimizer has made 4"):
        Scheduler(optimizer, PLAN, allow_change=True).load_state_dict(old.state_dict())
    new = Scheduler(optimizer, PLAN, updates_done=4)
    new.load_state_dict(old.state_dict())
    assert new.get_last_lr() == [0.75]


def test_a_list_of_optimizers_and_its_checkpoint():
    scheduler = Scheduler(pair := [adam(4.0), adam()], PLAN)
    for _ in range(4):
        for optimizer in pair:
            backward(optimizer)
            optimizer.step()
        scheduler.step()
    assert [optimizer.param_groups[0]["lr"] for optimizer in pair] == [3, 0.75]
    torch.save({"optimizers": [each.state_dict() for each in pair], "scheduler": scheduler.state_dict()}, "a.pt")
    assert check_resume(checkpoint="a.pt").as_dict().items() >= {"ok": True, "updates_done": 4}.items()


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_is_a_torch_scheduler_of_its_own(copied):
    scheduler = Scheduler(optimizer := adam(), PLAN)
    train(optimizer, scheduler, 2)
    twin = copied(scheduler)
    assert isinstance(twin, Scheduler) and isinstance(twin, schedulers.LRScheduler)
    assert (train(twin.optimizer, twin, 2), scheduler.last_epoch) == ([1, 0.875], 2)


def warm(optimizer):
    return schedulers.LinearLR(optimizer, 0.1, total_iters=5)


TRACED = {
    "lambda": lambda o: schedulers.LambdaLR(o, lambda t: 1 / (1 + t % 7)),
    "cosine": lambda o: schedulers.CosineAnnealingLR(o, 25, 0.01),
    "restarts": lambda o: schedulers.CosineAnnealingWarmRestarts(o, 4, 2),
    "one cycle": lambda o: schedulers.OneCycleLR(o, 2.0, total_steps=40),
    "cyclic": lambda o: schedulers.CyclicLR(o, 0.1, 1, 5, mode="triangular2"),
    "steps": lambda o: schedulers.MultiStepLR(o, [3, 20]),
    "in turn": lambda o: schedulers.SequentialLR(o, [warm(o), schedulers.CosineAnnealingLR(o, 35)], [5]),
    "chained": lambda o: schedulers.ChainedScheduler([warm(o), schedulers.ExponentialLR(o, 0.9)]),
}


@pytest.mark.parametrize("done", [0, 13])
@pytest.mark.parametrize("name", TRACED)
def test_a_trace_gives_the_rates_of_the_run_and_leaves_it_alone(name, done):
    expected = train(other := adam(), TRACED[name](other), 40)
    scheduler = TRACED[name](optimizer := adam())
    before = train(optimizer, scheduler, done)
    assert trace(scheduler, total=40).lr(range(40)).tolist() == pytest.approx(expected, rel=1e-9, abs=1e-15)
    assert before + train(optimizer, scheduler, 40 - done) == expected


def test_what_cannot_be_traced():
    class Counting(schedulers.LRScheduler):
        calls = 0

        def get_lr(self):
            self.calls += 1
            return [1 / self.calls]

    scheduler = Counting(optimizer := adam())
    assert trace(scheduler, total=4).lr(3) == pytest.approx(0.25)
    train(optimizer, scheduler, 2)
    with pytest.raises(LrschedError, match="newly built"):
        trace(scheduler, total=4)
    with pytest.raises(LrschedError, match="depend on a metric"):
        trace(schedulers.ReduceLROnPlateau(adam()), total=4)
    with pytest.raises(LrschedError, match="no rate at step"):
        trace(TRACED["one cycle"](adam()), total=50)


def test_a_trace_of_optax():
    import optax

    function = optax.warmup_cosine_decay_schedule(0.0, 3e-4, 100, 10_000, 3e-5)
    plan, updates = trace(function, total=10_000), [0, 1, 99, 100, 101, 5000, 9999]
    # float32 computes a warmup as the peak less a share of it, so the error is a share of the peak.
    assert np.allclose(plan.lr(updates), [function(t) for t in updates], rtol=1e-6, atol=3e-4 * 2e-7)
    assert (plan.warmup, plan.peak) == (100, pytest.approx(3e-4, rel=1e-6))
