"""`attach` on real optimizers. The rates are read off the weights where that can be done."""

import copy
import gc
import io
import json
import weakref

import pytest
from helpers import CASES
from real_runs import LateImport

from lrsched_cli import LrschedError, MissingFacts, Scheduler, attach, check_resume, load

torch = LateImport("torch")
pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

PLAN = {"peak": 1.0, "warmup": 2, "total": 10, "decay": "linear"}
RATES = [0, 0.5, 1, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125]
LONGER = PLAN | {"total": 18}


def build(*rates, kind="SGD", **options):
    groups = [{"params": [weight()], "lr": rate} for rate in rates or [1.0]]
    return getattr(torch.optim, kind)(groups, lr=1.0, **options)


def adam(*rates, **options):
    return build(*rates, kind="Adam", eps=0, **options)


def weight():
    return torch.zeros(1, dtype=torch.float64, requires_grad=True)


def train(optimizer, updates, group=0, rel=1e-12):
    """How far each update moves a weight. Under a gradient of 1, that is the rate in SGD and in Adam."""
    moves = []
    for _ in range(updates):
        for each in optimizer.param_groups:
            each["params"][0].grad = torch.ones(1, dtype=torch.float64)
        watched = optimizer.param_groups[group]["params"][0]
        before = watched.item()
        optimizer.step()
        moves.append(before - watched.item())
    return pytest.approx(moves, rel=rel, abs=1e-15)  # a difference of weights near 1 has no more digits


def saved(optimizer):
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def state_after(updates, optimizer, plan=PLAN):
    if plan:
        attach(optimizer, plan)
    train(optimizer, updates)
    return saved(optimizer)


def resume(order, optimizer, state, plan=PLAN, **options):
    if order == "load first":
        optimizer.load_state_dict(state)
    handle = attach(optimizer, plan, **options)
    if order == "attach first":
        optimizer.load_state_dict(state)
    return handle


both_orders = pytest.mark.parametrize("order", ["attach first", "load first"])


def test_the_rates_and_what_watchers_read():
    optimizer = build(0.25, 1.0)
    handle = attach(optimizer, PLAN)
    assert train(optimizer, 4, group=1) == RATES[:4]
    assert optimizer.param_groups[0]["lrsched"]["updates_done"] == handle.updates_done == 4
    assert [group["lr"] for group in optimizer.param_groups] == handle.get_last_lr() == [0.1875, 0.75]


@both_orders
def test_a_resume_goes_on(order):
    resume(order, optimizer := build(1.0, 1.0), state_after(4, build(1.0, 0.5)))
    assert train(optimizer, 6, group=1) == [rate / 2 for rate in RATES[4:]]


@both_orders
def test_another_plan_is_refused_unless_allowed(order):
    state = state_after(6, build())
    with pytest.raises(LrschedError, match=r"total_updates was 10 and is now 18.*allow_change=True to attach"):
        resume(order, build(), state, LONGER)
    resume(order, optimizer := build(), state, LONGER, allow_change=True)
    assert train(optimizer, 1) == [0.75]
    resume(order, build(), saved(optimizer), LONGER)


def test_a_refused_state_changes_nothing():
    attach(optimizer := build(), LONGER)
    with pytest.raises(LrschedError):
        optimizer.load_state_dict(state_after(6, build()))
    assert train(optimizer, 3) == [0, 0.5, 1]


@both_orders
def test_a_state_that_was_never_attached(order):
    state = state_after(4, adam(), plan=None)
    with pytest.raises(LrschedError, match="made 4 updates without attach"):
        resume(order, adam(), state)
    resume(order, optimizer := adam(), state, allow_change=True)
    assert train(optimizer, 2) == RATES[4:6]
    state = state_after(4, build(momentum=0.5), plan=None)
    with pytest.raises(MissingFacts, match="updates_done="):
        resume(order, build(momentum=0.5), state, allow_change=True)
    optimizer = build(momentum=0.5)
    assert resume(order, optimizer, state, updates_done=4).get_last_lr() == [0.75]
    train(optimizer, 2)
    assert resume(order, build(momentum=0.5), saved(optimizer), updates_done=4).updates_done == 6


def test_ratios_of_a_loop_that_set_its_own_rates():
    optimizer = adam(0.0875, 0.875)
    train(optimizer, 4)
    assert attach(optimizer, PLAN, allow_change=True).get_last_lr() == pytest.approx([0.075, 0.75])


def test_a_state_is_a_snapshot():
    attach(optimizer := build(), PLAN)
    state = optimizer.state_dict()
    train(optimizer, 3)
    optimizer.load_state_dict(state)
    assert train(optimizer, 2) == RATES[:2]


@pytest.mark.parametrize("is_tensor", [False, True])
def test_groups_added_later(is_tensor):
    optimizer = torch.optim.SGD([weight()], lr=torch.tensor(1.0) if is_tensor else 1.0)
    attach(optimizer, PLAN)
    train(optimizer, 3)
    optimizer.add_param_group({"params": [weight()], "lr": 0.5})
    optimizer.add_param_group({"params": [weight()]})
    state = saved(optimizer)
    assert train(optimizer, 1, group=1) == [0.4375]
    assert train(optimizer, 1, group=2) == [0.75]
    assert resume("attach first", build(1, 1, 1), state).get_last_lr() == [0.875, 0.4375, 0.875]


def test_a_tensor_rate_is_filled_and_never_read():
    class Unreadable(torch.Tensor):
        is_locked = False

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            assert not cls.is_locked or function.__name__ == "fill_"
            return super().__torch_function__(function, types, args, kwargs)

    class Idle(torch.optim.Optimizer):
        def step(self):
            pass

    rate = torch.tensor(1.0).as_subclass(Unreadable)
    attach(optimizer := Idle([weight()], {"lr": rate}), PLAN)
    Unreadable.is_locked = True
    for _ in range(3):
        optimizer.step()
    Unreadable.is_locked = False
    assert optimizer.param_groups[0]["lr"] is rate
    assert rate.item() == 0.875


def test_a_list_shares_its_ratios_and_each_counts_its_own_updates():
    first, second = build(4.0), adam(1.0)
    attach([first, second], PLAN)
    assert train(first, 4) == [4 * rate for rate in RATES[:4]]
    assert train(second, 2) == RATES[:2]


def test_a_step_within_a_step_and_one_that_raises():
    class Nested(torch.optim.SGD):
        def step(self, closure=None):
            super().step(closure)
            seen.append(self.param_groups[0]["lr"])

    build()  # torch adds its hooks to SGD's step as well
    seen, optimizer = [], Nested([weight()], lr=1.0)
    attach(optimizer, PLAN)
    train(optimizer, 2)
    with pytest.raises(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)
    train(optimizer, 3)
    assert seen == RATES[:5]


@pytest.mark.parametrize("fused", [False, True])
def test_a_skipped_update_is_not_counted(fused):
    parameter = torch.zeros(1, requires_grad=True)
    optimizer, scaler = torch.optim.Adam([parameter], lr=1.0, fused=fused), torch.amp.GradScaler("cpu")
    handle = attach(optimizer, PLAN)
    for factor in (1, torch.inf, 1, torch.inf, 1):
        scaler.scale(parameter.sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    assert (handle.updates_done, parameter.item()) == (3, pytest.approx(-1.5, rel=1e-5))


def test_another_scheduler_is_overridden_and_named_once(caplog):
    attach(optimizer := build(), PLAN)
    rival = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: 0.01)
    for rate in RATES:
        assert train(optimizer, 1) == [rate]
        rival.step()
    assert caplog.text.count("attach overrides it") == 1


def test_attaching_again_and_detaching():
    attach(optimizer := build(), PLAN)
    train(optimizer, 3)
    handle = attach(optimizer, PLAN)
    assert train(optimizer, 2) == RATES[3:5]
    with pytest.raises(LrschedError, match="not both"):
        Scheduler(optimizer, PLAN)
    handle.detach()
    assert train(optimizer, 2) == [RATES[5]] * 2
    assert "lrsched" not in optimizer.state_dict()["param_groups"][0]


def test_it_keeps_no_optimizer_alive():
    attach(optimizer := build(), PLAN)
    train(optimizer, 1)
    gc.collect()
    reference = weakref.ref(optimizer)
    del optimizer
    assert reference() is None


@pytest.mark.parametrize("wrapper", ["Accelerate", "Lightning"])
def test_through_a_wrapper(wrapper):
    if wrapper == "Accelerate":
        from accelerate import Accelerator

        wrap = Accelerator(cpu=True).prepare
    else:
        from lightning.pytorch.core.optimizer import LightningOptimizer as wrap
    inner = build()
    attach(wrap(inner), PLAN)
    inner.load_state_dict(state_after(4, build()))
    assert train(inner, 2) == RATES[4:6]


def test_a_compiled_step_is_not_compiled_for_each_update():
    graphs = []
    optimizer = torch.optim.Adam([weight()], lr=torch.tensor(1.0, dtype=torch.float64), eps=1e-30)
    attach(optimizer, PLAN)
    optimizer.step = torch.compile(optimizer.step, backend=lambda graph, inputs: graphs.append(graph) or graph)
    # A compiled Adam corrects its bias in float32.
    assert train(optimizer, 3, rel=1e-4) == RATES[:3]
    compiled = len(graphs)
    assert train(optimizer, 7, rel=1e-4) == RATES[3:]
    assert len(graphs) == compiled > 0


@pytest.mark.parametrize("flatten", [False, True])
def test_a_distributed_checkpoint(flatten):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint import state_dict as states

    options = states.StateDictOptions(flatten_optimizer_state_dict=flatten)

    def start(plan, done=0):
        model = torch.nn.Linear(1, 1, bias=False, dtype=torch.float64)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1.0)
        handle, before = attach(optimizer, plan), model.weight.item()
        train_model(model, optimizer, done)
        state = {"optimizer": states.get_optimizer_state_dict(model, optimizer, options=options)}
        assert handle.updates_done == done
        assert done or model.weight.item() == before  # the step that allocates the state applies no weight decay
        return model, optimizer, handle, state

    def train_model(model, optimizer, updates):
        for _ in range(updates):
            model.weight.sum().backward()
            optimizer.step()
            optimizer.zero_grad()

    def restore(plan):
        model, optimizer, handle, state = start(plan)
        dcp.load(state, checkpoint_id="saved")
        states.set_optimizer_state_dict(model, optimizer, state["optimizer"], options=options)
        return handle

    dcp.save(start(PLAN, 4)[3], checkpoint_id="saved")
    assert restore(PLAN).get_last_lr() == [0.75]
    with pytest.raises(LrschedError, match="another schedule"):
        restore(PLAN | {"warmup": 0})


def test_check_resume_reads_it():
    torch.save({"optimizer": state_after(4, adam(1.0, 0.5))}, "a.pt")
    assert (
        check_resume(checkpoint="a.pt").as_dict().items() >= {"ok": True, "updates_done": 4, "found_lr": 0.75}.items()
    )
    assert check_resume(LONGER, checkpoint="a.pt").cause == "total_mismatch"
    attach(late := adam(), PLAN, updates_done=4)
    torch.save(state_after(2, late, plan=None), "late.pt")
    assert check_resume(checkpoint="late.pt").as_dict().items() >= {"ok": True, "updates_done": 6}.items()
    torch.save(state_after(3, copy.deepcopy(late), plan=None), "unhooked.pt")
    assert check_resume(checkpoint="unhooked.pt").ok is False


def test_format_version_1_loads_and_is_written_back_unchanged():
    state = json.loads((CASES / "stored" / "attach_v1.json").read_text())
    resume("attach first", optimizer := build(1, 1), state, load(PLAN))
    written = [group["lrsched"] for group in optimizer.state_dict()["param_groups"]]
    assert written == [group["lrsched"] for group in state["param_groups"]]
    assert train(optimizer, 1, group=1) == [0.375]
