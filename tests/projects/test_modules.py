"""A project's own modules. Expected rates are by hand."""

import pytest
from helpers import write
from short_scripts import HEADER, rates_of

REGISTRY = """
RATES = {}
def register(function):
    RATES[function.__name__] = function
    return function
"""


@pytest.mark.parametrize(
    "line",
    [
        "from parts.sizes import WIDTH",
        "from engine import run",
        "import engine; engine.run",
        "def start():\n    from engine import run\nstart()",
    ],
)
def test_what_an_import_registers_on_the_way_is_there(line):
    write("tables.py", REGISTRY)
    write("engine.py", "from parts.sizes import (\n    WIDTH,\n)\ndef run(): pass")
    write("parts/sizes.py", "WIDTH = 8")
    write("parts/__init__.py", "from . import rules")
    write("parts/rules.py", "import tables\n@tables.register\ndef half(): return 0.5")
    write("parts/unused.py", "import tables\n@tables.register\ndef other(): return 0.1")
    use = "update(RATES.get('half', lambda: 1)()); update(RATES.get('other', lambda: 1)())"
    assert rates_of(f"{line}\nfrom tables import RATES\n{use}") == [0.5, 1]


def test_a_refusal_names_a_module_that_does_not_parse(lrsched):
    write("engine.py", "def run(opt):\n    print 'old'")
    script = write("train.py", HEADER + "from engine import run\nrun(opt)")
    assert lrsched("show", script).refused("cannot be seen", "engine.py: not valid Python: line 2")
