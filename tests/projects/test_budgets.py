"""Code that would run for ever, or fill the memory, meets one of the reader's limits."""

import pytest
from helpers import write

from lrsched_cli.formats.python import machine, timeline

HEADER = "import torch\nopt = torch.optim.SGD([], lr=0.1)\ngroup = opt.param_groups[0]\n"
STEPS, ENDLESS, UNKNOWN, NESTED = "the limit of", "has no end", "depends on", "nested too deeply"
REFUSED = {
    "endless loop": ("while True: opt.step()", ENDLESS),
    "endless epochs": ("while True:\n for i in range(100): opt.step()", ENDLESS),
    "huge range": ("for i in range(10**18): opt.step()", ENDLESS),
    "exit that never comes": ("x = 1\nwhile x > 0:\n x = (x * x) % 1009 + 1\n opt.step()", ENDLESS),
    "endless loop before a branch": ("x = 1\nwhile x > 0: x = x * x % 7 + 1\nif x: opt.step()", ENDLESS),
    "recursion": ("def f(n): return f(n + 1)\ngroup['lr'] = f(0); opt.step()", UNKNOWN),
    "forking recursion": ("def f(n): return f(n + 1) + f(n + 2)\nf(0)", STEPS),
    "forking generator": ("def f():\n yield from f()\n yield from f()\nf()", STEPS),
    "exec of itself": ("s = 'exec(s)'\nexec(s)", NESTED),
    "power tower": ("group['lr'] = 9**9**9**9; opt.step()", UNKNOWN),
    "shifts": ("x = 1\nfor i in [1] * 200: x = x << 63\ngroup['lr'] = x; opt.step()", UNKNOWN),
    "long number": (f"group['lr'] = 1{'0' * 400}; opt.step()", UNKNOWN),
    "doubling text": ("s = 'a'\nfor i in [1] * 200: s = s + s\ngroup['lr'] = len(s); opt.step()", UNKNOWN),
    "doubling list": ("s = [1]\nfor i in [1] * 200: s = [*s, *s]", STEPS),
    "comparison of shared lists": ("s, t = [1], [1]\nfor i in [1] * 200: s, t = [s, s], [t, t]\ns == t", STEPS),
    "doubling choices": ("x = ''\n" + "".join(f"if u{i}: x = x + '{i}'\n" for i in range(60)), STEPS),
    "many exits": ("for i in range(100):\n" + "".join(f" if i == {k}: continue\n" for k in range(1500)), STEPS),
    "many optimizers": ("for a in [1] * 200:\n for b in [1] * 200: torch.optim.SGD([], lr=1).step()", STEPS),
}
IGNORED = [
    "s = 'a' * 10**12; t = '' * 10**30; u = [] * 10**30",
    "s = '%0999999999d' % 1; t = '{:{}}'.format(1, 10**10)",
    "s = 'a' * 99999; t = ''.join([s] * 500)",
    "s = []; s.append(s); d = {}; d[1] = d; unseen(d, s)",
    # Choices that share their parts: going through them as a tree would take 2^40 steps.
    "d = {}\n" + "".join(f"if u{i}:\n if v{i}: d[k] = 1\n" for i in range(40)) + "d.get('absent')",
    "x = 1\n" + "".join(f"if u{i}:\n if v{i}: x = {i}\n" for i in range(40)) + "unseen.log(x)",
    "for e in range(100):\n x = 1\n" + "".join(f" if u{i}:\n  if v{i}: x = [{i}]\n" for i in range(40)),
]


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(machine, "MAX_STEPS", 30_000)
    monkeypatch.setattr(timeline, "_MAX_EVALUATIONS", 30_000)


@pytest.mark.parametrize("name", REFUSED)
def test_runaway_code_is_refused_by_line(lrsched, name):
    code, words = REFUSED[name]
    assert lrsched("show", write("train.py", HEADER + code)).refused("train.py:", words)


@pytest.mark.parametrize("code", IGNORED)
def test_huge_values_matter_only_if_a_rate_depends_on_them(lrsched, code):
    assert lrsched("show --json", write("train.py", f"{HEADER}{code}\nopt.step()")).json["peak"] == 0.1


def test_total_ends_an_endless_loop(lrsched):
    write("train.py", f"{HEADER}while True:\n opt.step()\n group['lr'] /= 2")
    assert lrsched("show train.py --json --total 3").json["last_lr"] == pytest.approx(0.025)
