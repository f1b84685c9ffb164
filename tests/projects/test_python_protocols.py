"""Parts of Python that decide a rate without being spelled out where it is set."""

import pytest
from helpers import write

from lrsched_cli import LrschedError, load

HEADER = "import collections, functools, sys, torch, unseen\nopt = torch.optim.SGD([], lr=0.1)\n"


def read_rates(path):
    schedule = load(path)
    return schedule.lr(range(schedule.total)).tolist()


def rates_of(setup, rate, updates=3):
    loop = f"for i in range({updates}):\n    opt.param_groups[0]['lr'] = {rate}\n    opt.step()\n"
    return read_rates(write("train.py", f"{HEADER}{setup}\n{loop}"))


@pytest.mark.parametrize(
    "setup",
    [
        "class Clock:\n    n = 0\n    def tick(self):\n        self.n += 1\n        return self.n\ntick = Clock().tick",
        "counts = collections.defaultdict(int)\ndef tick():\n    counts['n'] += 1\n    return counts['n']",
        "counts = {}\ndef tick():\n    counts['n'] = counts.get('n', 0) + 1\n    return counts['n']",
        "state = {}\ndef tick():\n    try: state['n'] = state['n'] + 1\n    except KeyError: state['n'] = 1\n"
        "    return state['n']",
    ],
)
def test_a_counter_starts_from_its_default(setup):
    assert rates_of(setup, "tick()", 100) == pytest.approx(list(range(1, 101)))


@pytest.mark.parametrize(
    ("attempt", "caught"),
    [
        ("sys.argv[1]", "IndexError"),
        ("{}['lr']", "KeyError"),
        ("Settings().lr", "AttributeError"),
        ("Settings().lr", "Exception"),
        ("1 / 0", "ArithmeticError"),
        ("assert 1 > 2", "AssertionError"),
    ],
)
def test_a_handler_runs_for_what_python_raises(attempt, caught):
    setup = f"class Settings: pass\ntry:\n    {attempt}\n    rate = 1\nexcept {caught}:\n    rate = 2"
    assert rates_of(setup, "rate") == [2, 2, 2]


def test_a_cached_function_runs_once():
    setup = "@functools.lru_cache(maxsize=None)\ndef rate(): return opt.param_groups[0]['lr'] / 2"
    assert rates_of(setup, "rate()") == [0.05, 0.05, 0.05]


def test_a_cached_formula_is_followed_for_any_argument():
    assert rates_of("@functools.cache\ndef rate(step): return step + 1", "rate(i)") == pytest.approx([1, 2, 3])


def test_recursion_over_unseen_children_is_cut_off():
    setup = "def visit(node):\n    for child in node.children():\n        visit(child)\nvisit(unseen.Tree())"
    assert rates_of(setup, "1") == [1, 1, 1]


def test_a_counter_that_is_reset_is_followed_through_a_long_run():
    script = """
held = 0
for epoch in range(300):
    for batch in range(3001):
        held += 1
        if held == 10:
            opt.step()
            held = 0
"""
    assert len(read_rates(write("train.py", HEADER + script))) == 90_030


def test_a_length_that_is_checked_keeps_its_value(lrsched):
    script = """
loader = torch.utils.data.DataLoader(unseen.Data(), batch_size=10)
if not len(loader): raise ValueError
for batch in loader: opt.step()
"""
    assert lrsched("show --json --dataset-size 70", write("train.py", HEADER + script)).json["total_updates"] == 7


def test_a_rate_that_is_checked_is_still_unknown():
    with pytest.raises(LrschedError, match=r"unseen\.rate"):
        rates_of("rate = unseen.rate\nif not rate: raise ValueError", "rate")
