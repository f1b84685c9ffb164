import math

import pytest

from lrsched_cli import LrschedError
from lrsched_cli.formats.json_text import json_record, parse_json


@pytest.mark.parametrize("form", [str, str.encode])
def test_a_diverged_loss_is_read(form):
    nan, up, down, rate = parse_json(form("[NaN, Infinity, -Infinity, 2.9999999999999997e-05]"), "log")
    assert math.isnan(nan)
    assert (up, down, rate) == (math.inf, -math.inf, 2.9999999999999997e-05)


@pytest.mark.parametrize("text", ['{"lr": 0.', "", "{} {}", b'"\xff"', "[" * 100_000], ids=range(5))
def test_what_is_not_json_is_refused(text):
    with pytest.raises(ValueError):
        json_record(text)
    with pytest.raises(LrschedError, match="my log: not valid JSON"):
        parse_json(text, "my log")


def test_an_error_gives_the_place():
    with pytest.raises(LrschedError, match="line 2 column 7"):
        parse_json('{"a": NaN,\n "b": ?}', "log")
