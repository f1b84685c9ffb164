"""Scripts that are both run under torch and read. A refusal is allowed, and a different curve is not."""

import random
import sys

import pytest
import sly_scripts
from helpers import seeds, write
from random_scripts import random_script
from real_runs import applied_rates, read_rates

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

BATCH = 40


def about(rates):
    # torch derives a rate from the one before, so where ours is 0 it may keep a trace of rounding.
    return pytest.approx(rates, rel=1e-7, abs=1e-12)


@pytest.mark.parametrize("batch", seeds(4))
def test_random_scripts(batch):
    answers = []
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        script = write("train.py", random_script(random.Random(seed)))
        try:
            applied = applied_rates(script)
        except (ValueError, TypeError, AttributeError, ArithmeticError, NotImplementedError):
            continue  # torch itself refuses some chains of schedulers
        read = read_rates(script)
        assert read is None or read == about(applied), f"seed {seed}"
        answers += [read is not None] if applied else []
    assert sum(answers) >= 0.75 * len(answers) > 0


@pytest.mark.parametrize("name", [name for name in sly_scripts.SCRIPTS if name not in sly_scripts.ASSUMED.values()])
def test_sly_scripts(name, monkeypatch):
    monkeypatch.syspath_prepend(write("elsewhere/unseen.py", sly_scripts.UNSEEN).parent.resolve())
    monkeypatch.delitem(sys.modules, "unseen", raising=False)
    script = write("project/train.py", sly_scripts.HEADER + sly_scripts.SCRIPTS[name])
    applied, read = applied_rates(script), read_rates(script)
    assert applied
    assert read is None or read == about(applied)
