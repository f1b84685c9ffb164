"""Settings that reach a script through a library."""

import pytest
from settings_cases import CASES

from lrsched_cli import load


def outcome(path, **options):
    plan = load(path, **options)
    return plan.lr(0), plan.total


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_settings_reach_the_loop(case):
    assert outcome(case.write()) == (pytest.approx(case.rate, rel=1e-12), case.updates)
