"""Every example in a docstring runs, in a copy of sample_configs/."""

import doctest
import importlib
import shutil

import pytest
from helpers import ROOT, SAMPLES

WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "lrsched_cli").rglob("*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples(name):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    failed, attempted = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    assert attempted > 0
    assert failed == 0
