"""Exceptions, sets, iterators, numpy and classes that decide a rate, with the rates that real torch applied."""

import pytest
from short_scripts import assert_refused_or_right, rates_of

READ = {
    "own base": (
        "class A(ValueError): pass\ntry: raise A()\nexcept ValueError: update(2)\nexcept Exception: update(3)",
        [2],
    ),
    "own grandchild": (
        "class A(Exception): pass\nclass B(A): pass\ntry: raise B\nexcept A: update(2)\nexcept Exception: update(3)",
        [2],
    ),
    "name within a name": (
        "class Stop(Exception): pass\nclass StopAll(Exception): pass\ntry: raise Stop\n"
        "except StopAll: update(2)\nexcept Stop: update(3)",
        [3],
    ),
    "name of a file": (
        "class FileBad(Exception): pass\ntry: raise FileBad\nexcept OSError: update(2)\nexcept Exception: update(3)",
        [3],
    ),
    "not an Exception": (
        "class A(BaseException): pass\ntry: raise A\nexcept Exception: update(2)\nexcept BaseException: update(3)",
        [3],
    ),
    "kinds in a variable": (
        "E = (KeyError, ValueError)\ntry: raise KeyError\nexcept E: update(2)\nexcept Exception: update(3)",
        [2],
    ),
    "bare raise": (
        "try:\n try: raise KeyError\n except KeyError: raise\nexcept KeyError: update(2)\nexcept Exception: update(3)",
        [2],
    ),
    "caught one raised again": (
        "try:\n try: raise KeyError\n except KeyError as e: raise e\nexcept KeyError: update(2)\n"
        "except Exception: update(3)",
        [2],
    ),
    "two kinds": (
        "for i in range(3):\n try:\n  if i == 0: raise KeyError\n  if i == 1: raise ValueError\n  update(1)\n"
        " except KeyError: update(2)\n except ValueError: update(3)",
        [2, 3, 1],
    ),
    "out of two loops": (
        "class Stop(RuntimeError): pass\ntry:\n for e in range(9):\n  for i in range(100):\n   update(e + 1)\n"
        "   if i == 1 and e == 1: raise Stop\nexcept RuntimeError: update(7)",
        [
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            1,
            2,
            2,
            7,
        ],
    ),
    "caught exit": (
        "import sys\ntry:\n for e in range(9):\n  update(e + 1)\n  if e == 1: sys.exit()\nexcept SystemExit: update(7)",
        [1, 2, 7],
    ),
    "suppressed lookup": (
        "import contextlib\nx = 1\nwith contextlib.suppress(KeyError):\n x = 2\n {}['a']\n x = 3\nupdate(x)",
        [2],
    ),
    "suppressed raise": (
        "import contextlib\nupdate(1)\nwith contextlib.suppress(KeyError): raise KeyError\nupdate(2)",
        [1, 2],
    ),
    "__exit__ after a raise": (
        "class C:\n def __enter__(s): pass\n def __exit__(s,*a): group['lr'] = 5\ntry:\n"
        " with C(): raise KeyError\nexcept KeyError: opt.step()",
        [5],
    ),
    "return in finally": ("def f():\n try: raise KeyError\n finally: return 2\nupdate(1); update(f())", [1, 2]),
    "pop of a missing key": ("x = 1\ntry:\n {}.pop('a'); x = 2\nexcept KeyError: x = 4\nupdate(x)", [4]),
    "int of None": ("x = 1\ntry:\n int(None); x = 2\nexcept TypeError: x = 4\nupdate(x)", [4]),
    "equal sets": ("update(1 + ({1,2} == {2,1}))", [2]),
    "set is no list": ("update(1 + isinstance({1}, list))", [1]),
    "discard": ("s = {1,2}; s.discard(1); update(len(s))", [1]),
    "set of functions": ("def f(): pass\nupdate(len({f, f}))", [1]),
    "sorted set": (
        "s = torch.optim.lr_scheduler.MultiStepLR(opt, sorted(list(set([2, 1, 2]))), 0.5)\n"
        "for i in range(3): opt.step(); s.step()",
        [1, 0.5, 0.25],
    ),
    "set of milestones": (
        "s = torch.optim.lr_scheduler.MultiStepLR(opt, {1, 2}, 0.5)\nfor i in range(3): opt.step(); s.step()",
        [1, 0.5, 0.25],
    ),
    "sum over a set": ("for e in range(4): update(0.5 ** sum(e >= m for m in {1, 3}))", [1, 0.5, 0.5, 0.25]),
    "broadcast": ("import numpy as np\na = np.array([3.]) * np.array([1.,2.]); update(len(a))", [2]),
    "dtype by name": ("import numpy as np\nupdate(float(np.array([7.5], dtype='int32')[0]))", [7]),
    "narrow dtype": ("import numpy as np\nupdate(float(np.array([7.5], dtype=np.int16)[0]))", [7]),
    "tolist": ("import numpy as np\na = np.arange(1,4).tolist(); update(len(a * 2))", [6]),
    "numpy rounds": ("import numpy as np\nupdate(float(np.round(2.675, 2)))", [2.68]),
    "interp at a jump": ("import numpy as np\nupdate(float(np.interp(0, [0,0,2],[1,2,3])))", [2]),
    "truth of an array": ("import numpy as np\nupdate(1 + bool(np.array([0])))", [1]),
    "empty range": ("update(2 if range(0) else 1)", [1]),
    "range is no list": ("update(1 + isinstance(range(3), list))", [1]),
    "range of less than nothing": ("for n in range(3): update(1 + len(range(n - 2)))", [1, 1, 1]),
    "math.pow": ("update(1 + isinstance(math.pow(2, 2), float))", [2]),
    "identity": ("update(1 + (1 is 1.0) + (True is 1))", [1]),
    "counter is no bool": ("for i in range(3): update(1 + (i is True) + ((i > 0) is True))", [1, 2, 2]),
    "isinf": ("for i in range(3): update(1 if math.isinf(float('inf') if i else 1.) else 2)", [2, 1, 1]),
    "endless iterator": (
        "def g():\n while True: yield 1\nit = iter(g())\nfor e in range(3):\n"
        " for b in itertools.islice(it, 2): update(e + 1)",
        [1, 1, 2, 2, 3, 3],
    ),
    "view of a dict": ("d = {'a':1}; k = d.keys(); d['b'] = 2; update(len(k))", [2]),
    "list changed ahead": ("x = [1,2,3]\nfor v in x:\n x[2] = 9\n update(v)", [1, 2, 9]),
    "enumerated list changed ahead": (
        "x = [1,2,3]\nfor i, v in enumerate(x):\n if i < 2: x[i+1] = v * 5\n update(v)",
        [1, 5, 25],
    ),
    "deep copy of an alias": (
        "import copy\na = [1]; b = copy.deepcopy([a, a]); b[0].append(2); update(len(b[1]))",
        [2],
    ),
    "deep copy of a tuple": ("import copy\na = ([1],); b = copy.deepcopy(a); b[0].append(2); update(len(a[0]))", [1]),
    "conversions": ("update(len(f'{1.0!s:>5}') + len(f'{\"a\"!a}'))", [8]),
    "del of a tuple": ("a, *b = 1, 2, 3; del (a, b); update(1 + ('a' in globals()))", [1]),
    "ClassVar": (
        "from dataclasses import *\nfrom typing import ClassVar\n@dataclass\nclass C:\n k: ClassVar[int] = 7\n"
        " a: int = 1\nupdate(C(3).a)",
        [3],
    ),
    "field outside __init__": (
        "from dataclasses import *\n@dataclass\nclass C:\n k: int = field(init=False, default=7)\n a: int = 1\n"
        "update(C(3).a)",
        [3],
    ),
    "keyword field": (
        "from dataclasses import *\n@dataclass\nclass C:\n k: int = field(kw_only=True, default=7)\n"
        " a: int = 1\nupdate(C(3).a)",
        [3],
    ),
    "InitVar": (
        "from dataclasses import *\n@dataclass\nclass C:\n a: int = 1\n k: InitVar[int] = 2\n"
        " def __post_init__(s, k=1): s.a *= k\nupdate(C(3, 5).a)",
        [15],
    ),
    "property call": (
        "class C:\n def g(s): return s._w\n def p(s, v): s._w = v * 2\n w = property(g, p)\n"
        "c = C(); c.w = 2; update(c.w)",
        [4],
    ),
    "private names": (
        "class A:\n def __init__(s): s.__x = 1\n def f(s): return s.__x\nclass B(A):\n"
        " def __init__(s): super().__init__(); s.__x = 2\nupdate(B().f())",
        [1],
    ),
    "__ne__": ("class C:\n def __ne__(s, o): return False\nupdate(1 + (C() != C()))", [1]),
    "__imul__": (
        "class C:\n def __init__(s): s.v = 1\n def __imul__(s, k): s.v *= k; return s\n"
        "c = C(); d = c; c *= 3; update(d.v)",
        [3],
    ),
    "plain enum": ("import enum\nclass E(enum.Enum):\n A = 'cos'\nupdate(1 + (E.A == 'cos'))", [1]),
    "enum of text": ("import enum\nclass E(str, enum.Enum):\n A = 'cos'\nupdate(1 + (E.A == 'cos'))", [2]),
    "comprehension in a class": ("x = 5\nclass C:\n x = 2\n y = [x for _ in range(1)]\nupdate(C.y[0])", [5]),
    "unpacking too many": ("x = 1\ntry:\n a, b = '1,2,3'.split(','); x = 2\nexcept ValueError: x = 3\nupdate(x)", [3]),
    "max of nothing": ("x = 1\ntry:\n max([]); x = 2\nexcept ValueError: x = 3\nupdate(x)", [3]),
    "iter of a number": ("x = 1\ntry:\n iter(5); x = 2\nexcept TypeError: x = 3\nupdate(x)", [3]),
    "len of a number": ("x = 1\ntry:\n len(5); x = 2\nexcept TypeError: x = 3\nupdate(x)", [3]),
    "end of an iterator": (
        "it = iter([1,2])\nfor i in range(4):\n try: next(it); update(1)\n except StopIteration: update(2)",
        [1, 1, 2, 2],
    ),
    "equal named tuples": (
        "from collections import namedtuple\nP = namedtuple('P','a b'); update(1 + (P(1,2) == P(1,2)))",
        [2],
    ),
    "keyword dataclass": (
        "from dataclasses import *\n@dataclass(kw_only=True)\nclass A:\n k: int = 7\n@dataclass\nclass B(A):\n"
        " a: int = 1\nupdate(B(3).a)",
        [3],
    ),
    "long generator used twice": (
        "g = (i + 1 for i in range(600))\nfor e in range(2):\n for x in g: update(e + 1)",
        [1] * 600,
    ),
    "long generator function used twice": (
        "def g():\n for i in range(600): yield i\nit = g()\nfor e in range(2):\n for x in it: update(e + 1)",
        [1] * 600,
    ),
}
# These are not followed, and must not be guessed at.
REFUSED = {
    "unseen bases": (
        "import json\ntry: raise json.JSONDecodeError('a','b',0)\nexcept ValueError: update(2)\n"
        "except Exception: update(3)",
        [2],
    ),
    "members that may be equal": ("for i in range(3): update(len({i, 1}))", [2, 1, 2]),
    "filtered set": ("for i in range(3): update(len({j for j in (1,1,2) if j > i-1}))", [2, 2, 1]),
    "long set": ("update(len(set(i // 100 for i in range(1000))))", [10]),
    "long set comprehension": ("update(len({i // 100 for i in range(1000)}))", [10]),
    "order of a set": ("for x in {3, 1, 2}: update(x)", [1, 2, 3]),
    "set changed in place": ("s = {1,2}; s.difference_update([1]); update(len(s))", [1]),
    "list of an array": ("import numpy as np\na = list(np.arange(1,1000)); update(len(a + a))", [1998]),
    "generator after next": ("def g():\n yield 1\n yield 2\nit = g(); next(it)\nfor x in it: update(x)", [2]),
    "list iterator after next": ("it = iter([1,2,3]); next(it)\nfor x in it: update(x)", [2, 3]),
    "generator used twice": ("g = (x for x in [1,2]); update(sum(g)); update(1 + sum(g))", [3, 1]),
    "map used twice": ("m = map(float, [1,2])\nfor e in range(2):\n for x in m: update(x)", [1, 2]),
    "zip used twice": ("z = zip(range(2), range(2)); list(z); update(1 + len(list(z)))", [1]),
    "iterator zipped with itself": ("it = iter([1,2,3,4])\nfor a, b in zip(it, it): update(b)", [2, 4]),
    "count after next": ("c = itertools.count(1); next(c)\nfor x in itertools.islice(c, 2): update(x)", [2, 3]),
    "move_to_end": (
        "from collections import *\nd = OrderedDict(a=1,b=2); d.move_to_end('a'); update(list(d.values())[0])",
        [2],
    ),
    "equal dataclasses": (
        "from dataclasses import *\n@dataclass\nclass C:\n a: int = 1\nupdate(1 + (C() == C()))",
        [2],
    ),
    "pairs that tie": ("for i in range(2): update(sorted([(1, 5-i*4), (1, 2)])[0][1])", [2, 1]),
    "keys against a set": ("d = {'a':1,'b':2}; update(1 + (d.keys() == {'a','b'}))", [2]),
    "chain used twice": ("c = itertools.chain([1],[2])\nfor e in range(2):\n for x in c: update(x)", [1, 2]),
    "cycle that goes on": (
        "c = itertools.cycle([1,2,3])\nfor e in range(2):\n for x in itertools.islice(c, 2): update(x)",
        [1, 2, 3, 1],
    ),
    "count that goes on": (
        "c = itertools.count(1)\nfor e in range(2):\n for _, x in zip(range(2), c): update(x)",
        [1, 2, 3, 4],
    ),
    "count after a break": (
        "c = itertools.count(1)\nfor e in range(2):\n for x in c:\n  update(x)\n  if x % 2 == 0: break",
        [1, 2, 3, 4],
    ),
    "arange of integers": ("import numpy as np\nupdate(float(np.arange(0.5, 3, 1, dtype=int)[1]) + 1)", [2]),
}


@pytest.mark.parametrize(("code", "rates"), READ.values(), ids=READ)
def test_read(code, rates):
    assert rates_of(code) == rates


@pytest.mark.parametrize(("code", "rates"), REFUSED.values(), ids=REFUSED)
def test_refused_or_right(code, rates):
    assert_refused_or_right(code, rates)
