"""Managers, unset names, numpy's types and `replace`, with the rates that real torch applied."""

import pytest
from short_scripts import HEADER, assert_refused_or_right, rates_of

from lrsched_cli import LrschedError

# Any name may come from `import *`.
NO_STAR = HEADER.replace("import *", "import LambdaLR")
READ = {
    "__exit__ drops a raise": (
        "class M:\n def __enter__(s): return s\n def __exit__(s, *a): return True\nfor i in range(3):\n with M():\n"
        "  if i == 1: raise ValueError\n  update(1)\n update(2)",
        [1, 2, 2, 1, 2],
    ),
    "__exit__ drops a KeyError": (
        "class M:\n def __enter__(s): return s\n def __exit__(s, *a): return True\nx = 1\nwith M():\n"
        " {}['a']; x = 2\nupdate(x)",
        [1],
    ),
    "__exit__ passes a raise on": (
        "class M:\n n = 1\n def __enter__(s): return s\n def __exit__(s, k, *a): M.n += 1 if k is None else 10\n"
        "for i in range(3):\n try:\n  with M():\n   if i == 1: raise ValueError\n except ValueError: pass\n"
        " update(M.n)",
        [2, 12, 13],
    ),
    "__exit__ after a return": (
        "class M:\n def __enter__(s): return s\n def __exit__(s, *a): update(5)\ndef f(i):\n with M():\n"
        "  if i == 1: return\n  update(1)\nfor i in range(3): f(i)",
        [1, 5, 5, 1, 5],
    ),
    "two managers around a loop": (
        "class M:\n def __enter__(s): return s\n def __exit__(s, *a): update(5)\ntry:\n with M(), M():\n"
        "  for i in range(1000):\n   update(1)\n   if i == 1: raise KeyError\n update(9)\n"
        "except KeyError: update(3)",
        [1, 1, 5, 5, 3],
    ),
    "__exit__ drops an exit": (
        "import sys\nclass M:\n def __enter__(s): return s\n def __exit__(s, *a): return True\nwith M():\n"
        " update(1); sys.exit()\nupdate(2)",
        [1, 2],
    ),
    "arguments of raise": (
        "x = [1]\ndef f(): x[0] = 5; return 'a'\ntry: raise ValueError(f())\nexcept ValueError: update(x[0])",
        [5],
    ),
    "cause of raise": (
        "x = [1]\ndef f(): x[0] = 5\ntry: raise ValueError from f()\nexcept ValueError: update(x[0])",
        [5],
    ),
    "constructor of an exception": (
        "x = [1]\nclass E(Exception):\n def __init__(s, v): x[0] = v\ntry: raise E(4)\nexcept E: update(x[0])",
        [4],
    ),
    "name never set": ("try: warm; x = 1\nexcept NameError: x = 2\nupdate(x)", [2]),
    "no IPython": ("try: get_ipython(); x = 1\nexcept NameError: x = 2\nupdate(x)", [2]),
    "built-in name": (
        "try: FileNotFoundError; bytearray; __file__ if 0 else 0; x = 1\nexcept NameError: x = 2\nupdate(x)",
        [1],
    ),
    "local not set yet": (
        "y = 1\ndef f():\n try: y += 1\n except UnboundLocalError: y = 7\n return y\nupdate(f())",
        [7],
    ),
    "name set by the last iteration": (
        "for i in range(4):\n try: r = prev + 1\n except NameError: r = 1\n update(r); prev = r",
        [1, 2, 3, 4],
    ),
    "name under a bare except": (
        "for i in range(4):\n try: seen; r = 1\n except: seen = 1; r = 2\n update(r)",
        [2, 1, 1, 1],
    ),
    "name set in an inner loop": (
        "for e in range(2):\n for i in range(2):\n  try: n += 1\n  except NameError: n = 1\n  update(n)",
        [1, 2, 3, 4],
    ),
    "deleted name": ("x = 1; del x\ntry: update(x)\nexcept NameError: update(2)", [2]),
    "names of every scope": (
        "def f(a):\n b = 2\n def g():\n  global z\n  z = 1\n  try:\n   import json as j\n   a = 3\n"
        "   return [a + b + k + z for k in range(2)][1]\n  except Exception: return 9\n return g()\nupdate(f(1))",
        [7],
    ),
    "name set on one side": (
        "def f(w):\n if w > 1: k = 3\n try: return k\n except NameError: return 5\nfor i in range(4): update(f(i))",
        [5, 5, 3, 3],
    ),
    "dict from a set, by key": (
        "d = {k: k * 2 for k in {3, 1, 2}}\nupdate(d[3]); update(len(d)); update(3 in d); update(d.get(7, 5))",
        [6, 3, 1, 5],
    ),
    "dict from a set, sorted": (
        "d = {k: k for k in {3, 1, 2}}\nfor k in sorted(d): update(d[k])\nupdate(sum(d.values())); update(max(d))",
        [1, 2, 3, 6, 3],
    ),
    "numpy's ceil": ("import numpy as np\nupdate(1 + isinstance(np.ceil(2.5), float))", [2]),
    "numpy's floor as text": ("import numpy as np\nupdate(len(str(np.floor(2.5))))", [3]),
    "numpy's round": (
        "import numpy as np\n"
        "update(1 + isinstance(np.round(2.5), int)); update(1 + isinstance(np.round(2), float))\n"
        "update(len(str(np.round(25, -1))))",
        [1, 1, 2],
    ),
    "numpy's ceil in a long list": (
        "import numpy as np\na = [np.ceil(i / 2) for i in range(1000)]; update(1 + isinstance(a[3], float))",
        [2],
    ),
    "sum of boolean arrays": (
        "import numpy as np\na = np.arange(4)\nb = (a > 0) + (a > 1)\nfor i in range(4): update(1 + b[i])",
        [1, 2, 2, 2],
    ),
    "sum of listed booleans": (
        "import numpy as np\nb = np.array([True, False]) + np.array([True, True])\nupdate(1 + b[0])",
        [2],
    ),
    "product of boolean arrays": (
        "import numpy as np\na = np.arange(4)\n"
        "b = sum([a > 0, a > 1]); c = (a > 0).astype(int) + (a > 1); d = (a>0) * (a>1) + (a>2)\n"
        "for i in range(4): update(1 + b[i] + 3 * d[i])",
        [1, 2, 6, 6],
    ),
    "booleans among numbers": (
        "import numpy as np\n"
        "b = np.array([True, False], dtype=float) + np.array([True, 2]) + np.array([2, 0], dtype=bool)\n"
        "update(1 + b[0])",
        [4],
    ),
    "sum of Python's truths": (
        "import numpy as np\nn = int(np.ceil(3.5))\nfor e in range(n): update(1 + (e >= 1) + (e >= 2))",
        [1, 2, 3, 3],
    ),
    "replace resets a field": (
        "from dataclasses import *\n@dataclass\nclass C:\n a: int = 1\n k: int = field(init=False, default=7)\n"
        "c = C(); c.k = 3\nupdate(replace(c, a=2).k)",
        [7],
    ),
    "replace before __post_init__": (
        "from dataclasses import *\n@dataclass\nclass C:\n a: int = 1\n k: int = field(init=False, default=7)\n"
        " def __post_init__(s): s.k += s.a\nupdate(replace(C(), a=2).k)",
        [9],
    ),
    "method as a factor": (
        "class A:\n def f(s, t): return 0.5 ** t\ns = LambdaLR(opt, A().f)\nfor _ in range(3): opt.step(); s.step()",
        [1, 0.5, 0.25],
    ),
    "partial as a factor": (
        "from functools import partial\ndef f(s, n): return 1 - s / n\ns = LambdaLR(opt, partial(f, n=4))\n"
        "for _ in range(3): opt.step(); s.step()",
        [1, 0.75, 0.5],
    ),
}
REFUSED = {
    "an integer of numpy's": ("import numpy as np\nupdate(1 if isinstance(np.int64(2), int) else 2)", [2]),
    "__exit__ that tests the kind": (
        "class M:\n def __enter__(s): return s\n def __exit__(s, k, *a): return k is KeyError\nwith M():\n"
        " for i in range(1000):\n  if i == 2: raise KeyError\n  update(1)\nupdate(2)",
        [1, 1, 2],
    ),
    "generator that drops a raise": (
        "from contextlib import contextmanager\n@contextmanager\ndef m():\n try: yield\n except ValueError: pass\n"
        "for i in range(3):\n with m():\n  if i == 1: raise ValueError\n  update(1)",
        [1, 1],
    ),
    "name that is set to text": (
        "for i in range(4):\n try: seen; r = 1\n except NameError: seen = 'a'; r = 2\n update(r)",
        [2, 1, 1, 1],
    ),
    "order of a dict from a set": ("d = {k: k for k in {3, 1, 2}}\nfor k in d: update(k)", [1, 2, 3]),
    "order of its copy": ("d = dict({k: k for k in {3, 1, 2}})\nupdate(list(d.values())[0])", [1]),
    "last of a set's members": ("d = {0: k for k in {3, 1, 2}}\nupdate(d[0])", [3]),
    "sum of numpy's truths": (
        "import numpy as np\na = np.arange(4)\nfor i in range(4): update(1 + ((a[i] > 0) + (a[i] > 1)))",
        [1, 2, 2, 2],
    ),
}


@pytest.mark.parametrize(("code", "rates"), READ.values(), ids=READ)
def test_read(code, rates):
    assert rates_of(code, NO_STAR) == rates


@pytest.mark.parametrize(("code", "rates"), REFUSED.values(), ids=REFUSED)
def test_refused_or_right(code, rates):
    assert_refused_or_right(code, rates, NO_STAR)


def test_a_name_that_a_star_may_give_is_not_guessed():
    with pytest.raises(LrschedError, match="gives warm"):
        rates_of("try: warm; x = 1\nexcept NameError: x = 2\nupdate(x)", HEADER)
