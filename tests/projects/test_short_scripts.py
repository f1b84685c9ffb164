"""A few lines of torch each, with rates worked out by hand, or with a part of the refusal."""

import pytest
from short_scripts import rates_of

from lrsched_cli import LrschedError

# Python's own ways of changing a value.
HALVE = "def halve(*args): group['lr'] /= 2\n"
LANGUAGE = {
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
LANGUAGE_REFUSED = {
    "callback": (HALVE + "unseen.call(halve); opt.step()", "passed to call"),
    "callback on a setting": ("x = 1\ndef f():\n global x\n x = 2\nunseen.call(f); update(x)", "depends on x"),
    "generator": (HALVE + "for _ in (halve() for _ in range(3)): opt.step()", "generator"),
    "dict's method on unseen settings": ("update(dict.get(unseen.config, 'lr', 1))", "depends on"),
    "list handed over": ("items = [1]; unseen.grow(items); update(len(items))", "depends on"),
}

# Loops and the ways out of them.
LOOPS = {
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
LOOPS_REFUSED = {
    "rate on the loss": ("for i in range(3): update(unseen.loss())", "changes as the run goes on"),
    "exit on a list's length": (
        "seen = []\nfor i in range(99):\n seen.append(i)\n if len(seen) < 9: continue\n opt.step()",
        "whether an update is made",
    ),
    "growing list": ("items = [1]\nfor x in items:\n opt.step()\n if x == 1: items.append(2)", "grows"),
    "digits past a float's": ("for i in range(99): update(1 + (i + 1) * 6364136223846793005 % 7)", "not a number"),
}

# torch's optimizers and schedulers, when a script interferes with them.
LOOP = "\nfor i in range(3): opt.step(); s.step()"
TORCH = {
    "stepped": ("s = ExponentialLR(opt, 0.5)" + LOOP, [1, 0.5, 0.25]),
    "rate set by hand": ("s = ExponentialLR(opt, 0.5); group['lr'] = 8" + LOOP, [8, 4, 2]),
    "chain": ("s = ChainedScheduler([ExponentialLR(opt, 0.5), StepLR(opt, 2, 0.1)])" + LOOP, [1, 0.5, 0.025]),
    "sequence": ("s = SequentialLR(opt, [ConstantLR(opt, 0.1), ExponentialLR(opt, 0.5)], [1])" + LOOP, [0.1, 1, 0.5]),
    "moved position": ("s = PolynomialLR(opt, 10); s.last_epoch = 6" + LOOP, [1, 0.75, 0.5]),
    "restarts keep their count": ("s = CosineAnnealingWarmRestarts(opt, 2); s.last_epoch = 1" + LOOP, [1, 0.5, 1]),
    "changed base rates": ("s = CosineAnnealingWarmRestarts(opt, 2); s.base_lrs = [4]" + LOOP, [1, 2, 4]),
}
TORCH_REFUSED = {
    "changed setting": ("s = StepLR(opt, 1, 0.5); s.gamma = 0.9" + LOOP, "changed after it is built"),
    "step that sets the rate": (
        "class Own(torch.optim.SGD):\n def step(self): self.param_groups[0]['lr'] /= 2\nOwn([], lr=1).step()",
        "a schedule within the optimizer",
    ),
}

READ = LANGUAGE | LOOPS | TORCH
REFUSED = LANGUAGE_REFUSED | LOOPS_REFUSED | TORCH_REFUSED


@pytest.mark.parametrize(("code", "rates"), READ.values(), ids=READ)
def test_read(code, rates):
    assert rates_of(code) == rates


@pytest.mark.parametrize(("code", "words"), REFUSED.values(), ids=REFUSED)
def test_refused(code, words):
    with pytest.raises(LrschedError, match=rf"train\.py:\d+: .*{words}"):
        rates_of(code)


APPENDING_SCHEDULER = """
class Own(LRScheduler):
    def get_lr(self):
        rates, epoch = [], self.last_epoch
        for base in self.base_lrs:
            if epoch < 2:
                rates.append(base * epoch / 2)
            elif 2 <= epoch < 4:
                scale = 0.5
                rates.append(base * scale)
            {last}
        return rates
scheduler = Own(opt)
for step in range(100):
    opt.step()
    scheduler.step()
"""


def test_a_list_to_which_every_branch_appends_is_followed():
    assert rates_of(APPENDING_SCHEDULER.format(last="else: rates.append(0.1)")) == [0, 0.5, 0.5, 0.5] + [0.1] * 96


def test_a_list_that_may_not_grow_is_refused_in_the_scripts_own_words():
    with pytest.raises(LrschedError, match=r"depends on rates\.append"):
        rates_of(APPENDING_SCHEDULER.format(last="elif epoch < 200: rates.append(0.1)"))


@pytest.mark.parametrize(
    "code",
    [
        """d = {"a": 3}; update(float(f"{d["a"]}"))""",
        """d = {'a': 3}; update(len(f'{{{d['a']}}}'))  # it's""",
        """x = f"{"\\n".join(["a"])} {1:#x}"; y = "f'{"; update(3)""",
        """update(int(f"{\n1 + 2\n}"))""",
        """d = {"a": 3}; print(f"{f"{d["a"]}"}"); update(3)""",
    ],
)
def test_the_f_strings_of_python_3_12(code):
    assert rates_of(code) == [3]


@pytest.mark.parametrize("code", ['x = f"open\nupdate(3); y = ""', 'x = f"{a b}"', 'x = f"{a"\nupdate(3)'])
def test_a_broken_f_string_is_still_refused(code):
    with pytest.raises(LrschedError, match="not valid Python"):
        rates_of(code)


def test_the_first_unknown_rate_is_given_its_own_cause():
    first = "for step in range(100):\n    update(unseen.loss())\n"
    later = "opt.load_state_dict(torch.load('a.pt'))\nfor step in range(100):\n    opt.step()"
    with pytest.raises(LrschedError, match=r"update 0 depends on unseen\.loss"):
        rates_of(first + later)
