"""Loops and the ways out of them, with rates worked out by hand."""

import pytest
from short_scripts import rates_of

from lrsched_cli import LrschedError

READ = {
    "accumulation": ("for i in range(7):\n if i % 3 == 2: update(i)", [2, 5]),
    "continue": ("for i in range(1, 6):\n if i % 2: continue\n update(i)", [2, 4]),
    "while": ("x = 1\nwhile x < 9:\n update(x)\n x *= 2", [1, 2, 4, 8]),
    "swap": ("a, b = 1, 2\nfor i in range(5):\n update(a)\n a, b = b, a + b", [1, 2, 3, 5, 8]),
    "triangle": ("for e in range(4):\n for i in range(e): update(e)", [1, 2, 2, 3, 3, 3]),
    "break through else": (
        "for e in range(9):\n for i in range(2):\n  update(e + 1)\n  if e == 1: break\n else: continue\n break",
        [1, 1, 2],
    ),
    "used-up iterator": ("pairs = zip(range(2), range(2))\nfor e in range(3):\n for _ in pairs: update(e + 1)", [1, 1]),
    "early stopping": ("for i in range(2):\n opt.step()\n if unseen.loss() < 1: break", [1, 1]),
    "rounding": ("for i in range(2): update(round(2.675 + i, 2))", [2.67, 3.67]),
    "long count": ("n = 0\nfor i in range(100_000):\n n += 2\n if n % 80_000 == 0: update(i)", [39_999, 79_999]),
}
REFUSED = {
    "rate on the loss": ("for i in range(3): update(unseen.loss())", "changes as the run goes on"),
    "exit on a list's length": (
        "seen = []\nfor i in range(99):\n seen.append(i)\n if len(seen) < 9: continue\n opt.step()",
        "whether an update is made",
    ),
    "growing list": ("items = [1]\nfor x in items:\n opt.step()\n if x == 1: items.append(2)", "grows"),
    "digits past a float's": ("for i in range(99): update(1 + (i + 1) * 6364136223846793005 % 7)", "not a number"),
}


@pytest.mark.parametrize(("code", "rates"), READ.values(), ids=READ)
def test_read(code, rates):
    assert rates_of(code) == rates


@pytest.mark.parametrize(("code", "words"), REFUSED.values(), ids=REFUSED)
def test_refused(code, words):
    with pytest.raises(LrschedError, match=rf"train\.py:\d+: .*{words}"):
        rates_of(code)
