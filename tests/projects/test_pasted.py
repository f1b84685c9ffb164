"""`--call` with code that is written by hand."""

import numpy as np
import pytest

import lrsched_cli

SUBCLASS = """\
class Warmup(_LRScheduler):
    def __init__(self, optimizer, steps):
        self.steps = steps
        super().__init__(optimizer)
    def get_lr(self):
        return [base * min(1, (self.last_epoch + 1) / self.steps) for base in self.base_lrs]
"""
WRAPPER = """\
class Rising:
    def __init__(self, optimizer):
        self.optimizer, self.count = optimizer, 0
    def step(self):
        self.count += 1
        for group in self.optimizer.param_groups:
            group["lr"] = min(self.count, 4)
        self.optimizer.step()
"""
SETTER = """\
def adjust(optimizer, step):
    for group in optimizer.param_groups:
        group["lr"] = min(step + 1, 4)
"""


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))", {"peak": 4}),
        (
            "s = torch.optim.lr_scheduler.LambdaLR(opt, lr_lambda=lambda s: min(1, (s + 1) / w))",
            {"peak": 4, "set": {"w": 4}},
        ),
        ("def f(s):\n    return min(1, (s + 1) / 4)\nLambdaLR(self.optimizer, f)", {"peak": 4}),
        ("o = AdamW(model.parameters(), lr=4)\nLambdaLR(o, lambda s: min(1, (s + 1) / 4))", {}),
        ("lambda t: min(t + 1, 4)", {}),
        ("def get_lr(it):\n    if it < warmup:\n        return it + 1\n    return 4\nwarmup = 3", {}),
        ("def get_lr(top, step):\n    return min(step + 1, top)", {"set": {"top": "4"}}),
        (SUBCLASS + "Warmup(optimizer, 4)", {"peak": 4}),
        (SUBCLASS, {"peak": 4, "set": {"steps": 4}}),
        (WRAPPER, {}),
        (SETTER, {}),
        ("class Rate:\n    def __call__(self, step):\n        return min(step + 1, 4)", {}),
    ],
)
def test_forms(call, options):
    plan = lrsched_cli.load(call=call, total=6, **options)
    assert plan.lr(np.arange(plan.total)) == pytest.approx([1, 2, 3, 4, 4, 4])


def test_lengths_in_epochs(lrsched):
    call = "LambdaLR(optimizer, lambda epoch: 0.5 ** epoch)"
    plan = lrsched_cli.load(call=call, peak=8, total="3 epochs", indexed_by="epochs", updates_per_epoch=2)
    assert plan.lr(np.arange(plan.total)) == pytest.approx([8, 8, 4, 4, 2, 2])
    report = lrsched("show --json --peak 8 --indexed-by epochs --total", "3 epochs", "--call", call).json
    assert (report["total_epochs"], report["total_updates"], report["last_lr"]) == (3, None, pytest.approx(2))


@pytest.mark.parametrize(
    ("call", "flags", "words"),
    [
        ("lambda t: 1", "", ["--total"]),
        ("LambdaLR(optimizer, lambda t: 1)", "--total 5", ["--peak"]),
        ("lambda t: 0.5", "--total 5 --peak 2", ["Remove --peak"]),
        ("lambda t: t / warmup", "--total 5", ["--set warmup=VALUE"]),
        ("lambda a, b: a / b", "--total 5", ["which argument"]),
    ],
)
def test_what_is_missing(lrsched, call, flags, words):
    assert lrsched(f"show {flags} --call", call).refused(*words)
