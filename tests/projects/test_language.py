"""Python's own ways of changing a value, with rates worked out by hand."""

import pytest
from short_scripts import rates_of

from lrsched_cli import LrschedError

HALVE = "def halve(*args): group['lr'] /= 2\n"
READ = {
    "union in place": ("alias = group; alias |= {'lr': 3}; opt.step()", [3]),
    "walrus in a comprehension": ("x = 1; [x := 3 for _ in range(1)]; update(x)", [3]),
    "chained comparison": (HALVE + "1 > 2 > halve(); opt.step()", [1]),
    "exec": ("x = 1; exec('x = 3'); update(x)", [3]),
    "exec in a function": ("def f():\n x = 2; exec('x = 3'); update(x)\nf()", [2]),
    "eval with names": ("x = 2; update(eval('x', {'x': 3}))", [3]),
    "set": ("for x in {2, 2}: update(x)", [2]),
    "finally": (HALVE + "for i in range(3):\n try:\n  opt.step()\n  if i: continue\n finally: halve()", [1, 0.5, 0.25]),
    "callback that only reads": ("unseen.call(lambda: print(group['lr'])); opt.step()", [1]),
    "generator with no effect": ("def f():\n yield 2\n yield 3\nfor x in f(): update(x)", [2, 3]),
}
REFUSED = {
    "callback": (HALVE + "unseen.call(halve); opt.step()", "passed to call"),
    "callback on a setting": ("x = 1\ndef f():\n global x\n x = 2\nunseen.call(f); update(x)", "depends on x"),
    "generator": (HALVE + "for _ in (halve() for _ in range(3)): opt.step()", "generator"),
    "list handed over": ("items = [1]; unseen.grow(items); update(len(items))", "depends on"),
}


@pytest.mark.parametrize(("code", "rates"), READ.values(), ids=READ)
def test_read(code, rates):
    assert rates_of(code) == rates


@pytest.mark.parametrize(("code", "words"), REFUSED.values(), ids=REFUSED)
def test_refused(code, words):
    with pytest.raises(LrschedError, match=rf"train\.py:\d+: .*{words}"):
        rates_of(code)
