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
    "set by another name": ("distinct = set; update(len(distinct([2, 2, 3])))", [2]),
    "set comprehension": ("update(len({i // 2 for i in range(4)}))", [2]),
    "set that grows": ("seen = {1}; seen.add(1); seen.update([2, 2, 1]); update(len(seen))", [2]),
    "empty filtered list": ("for e in range(4): update(0.5 if [m for m in (2, 3) if e >= m] else 1)", [1, 1, 0.5, 0.5]),
    "sorted pairs": ("for _, rate in sorted([(1, 5), (1, 2)]): update(rate)", [2, 5]),
    "array of integers": ("import numpy; update(numpy.array([7.5], dtype=int)[0])", [7]),
    "clause for another exception": (
        "try: {}['a']\nexcept unseen.TimeoutException: update(3)\nexcept LookupError: update(2)",
        [2],
    ),
    "dict's method on an unseen object": ("dict.update(unseen.config, {'a': 1}); opt.step()", [1]),
    "unseen __new__": ("class Made: __new__ = unseen.make\nMade(); opt.step()", [1]),
    "finally": (HALVE + "for i in range(3):\n try:\n  opt.step()\n  if i: continue\n finally: halve()", [1, 0.5, 0.25]),
    "callback that only reads": ("unseen.call(lambda: print(group['lr'])); opt.step()", [1]),
    "generator with no effect": ("def f():\n yield 2\n yield 3\nfor x in f(): update(x)", [2, 3]),
}
REFUSED = {
    "callback": (HALVE + "unseen.call(halve); opt.step()", "passed to call"),
    "callback on a setting": ("x = 1\ndef f():\n global x\n x = 2\nunseen.call(f); update(x)", "depends on x"),
    "generator": (HALVE + "for _ in (halve() for _ in range(3)): opt.step()", "generator"),
    "dict's method on unseen settings": ("update(dict.get(unseen.config, 'lr', 1))", "depends on"),
    "list handed over": ("items = [1]; unseen.grow(items); update(len(items))", "depends on"),
}


@pytest.mark.parametrize(("code", "rates"), READ.values(), ids=READ)
def test_read(code, rates):
    assert rates_of(code) == rates


@pytest.mark.parametrize(("code", "words"), REFUSED.values(), ids=REFUSED)
def test_refused(code, words):
    with pytest.raises(LrschedError, match=rf"train\.py:\d+: .*{words}"):
        rates_of(code)
