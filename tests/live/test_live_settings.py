"""The projects of `settings_cases`, run with the real libraries."""

import os
import shlex
import subprocess
import sys

import pytest
from settings_cases import CASES

pytestmark = pytest.mark.frameworks

PRINTING_LOOP = "def train(rate, updates=3):\n    print('trained', rate + 0, updates + 0)\n"


@pytest.mark.parametrize("name", CASES)
def test_the_real_library_gives_the_expected_settings(name):
    pytest.importorskip(name.partition(":")[0])
    case = CASES[name]
    case.write(PRINTING_LOOP)
    command = [sys.executable, "train.py", *shlex.split(case.words)]
    run = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "WANDB_MODE": "disabled"})
    assert "trained" in run.stdout, run.stderr
    rate, updates = run.stdout.partition("trained")[2].split()[:2]
    assert (float(rate), int(updates)) == (pytest.approx(case.rate, rel=1e-12), case.updates)
