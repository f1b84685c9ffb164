"""Console lines that are cut short, or copied from a web page."""

import pytest
from helpers import write

from lrsched_cli import audit

PLAN = {"peak": 1e-3, "total": 100, "decay": "linear"}
TEXT = "".join(f"Epoch [1/1][{t}/100] loss 1.5 lr {1e-3 * (1 - t / 100):.6e}\n" for t in range(100))


@pytest.mark.parametrize("cut", range(1, 45))
def test_a_last_line_that_ends_anywhere(cut):
    assert audit(write("train.log", TEXT[:-cut]), PLAN).ok


def test_no_break_spaces():
    assert audit(write("train.log", TEXT.replace(" ", "\N{NO-BREAK SPACE}", 5)), PLAN).rows == 100
