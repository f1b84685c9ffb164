"""Console lines that are cut short, or copied from a web page."""

import pytest
from helpers import write

from lrsched_cli import audit

PLAN = {"peak": 1e-3, "total": 100, "decay": "linear"}
TEXT = "".join(f"Epoch [1/1][{t}/100] loss 1.5 lr {1e-3 * (1 - t / 100):.6e}\n" for t in range(100))


@pytest.mark.parametrize(
    "line",
    [
        "Epoch [1/1][{t}/100] loss 1.5 lr {rate:.6e}",
        "{t} steps, 1.5 loss, {rate:.6e} lr",
        "iter {t} | lr [{rate:.6e}, {rate:.6e}]",
        "{{'loss': 1.5, 'learning_rate': {rate:.6e}, 'step': {t}}}",
    ],
)
@pytest.mark.parametrize("then", ["", "Traceback (most recent call last):\n"])
def test_a_last_line_that_ends_anywhere(line, then):
    text = "".join(line.format(t=t, rate=1e-3 * (1 - t / 100)) + "\n" for t in range(88))
    for cut in range(1, 45):
        assert audit(write("train.log", text[:-cut] + then), PLAN).ok, text[-80:-cut]


def test_no_break_spaces():
    assert audit(write("train.log", TEXT.replace(" ", "\N{NO-BREAK SPACE}", 5)), PLAN).rows == 100
