"""States that release 0.1.0 wrote. The expected rates are worked by hand."""

import json
import pickle

import pytest
from helpers import CASES

from lrsched_cli import LrschedError
from lrsched_cli.training.stored_state import from_state, to_state

STORED = CASES / "stored"
RATES = {
    # Halved at every update, and again at every fourth.
    "times": {3: 2**-3, 4: 2**-5, 8: 2**-10},
    # A warmup of 2, then two lines of 4 from 1 to 0.
    "cycles": {1: 0.5, 5: 0.25, 6: 1, 10: 0},
    # A line from 1 to 0 over 10, whose second half is spread over 10 updates.
    "stretches": {5: 0.5, 6: 0.45, 15: 0},
    # A line from 1 to 0 over 40 examples, at 2 an update and from update 10 at 4.
    "stages": {9: 0.55, 10: 0.5, 11: 0.4},
    # Epochs of 5 updates: a warmup of 3 from 1e-6 to 0.048, and a factor of 0.97 for each 2.4 since the start.
    "epochs": {4: 1e-6, 15: 0.048 * 0.97, 24: 0.048 * 0.97, 25: 0.048 * 0.97**2},
}


def stored(name):
    return (STORED / f"{name}_v1.json").read_text().strip()


@pytest.mark.parametrize("name", RATES)
def test_version_1_gives_its_rates_and_is_written_back_unchanged(name):
    schedule, done, ratios = from_state(json.loads(stored(name)))
    assert {update: schedule.lr(update) for update in RATES[name]} == pytest.approx(RATES[name], rel=1e-14, abs=0)
    assert json.dumps(to_state(schedule, done, ratios)) == stored(name)


def test_version_2_gives_its_rates_and_is_written_back_unchanged():
    text = (STORED / "table_v2.json").read_text().strip()
    schedule, done, ratios = from_state(json.loads(text))
    # A warmup of 2, then 1 / (t - 1).
    assert schedule.lr(range(9)).tolist() == [0, 0.5, 1, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 6, 1 / 6]
    assert json.dumps(to_state(schedule, done, ratios)) == text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"format_version": 2', '"format_version": 1'),
        ('"table": "', '"table": "!'),
        ('"table": "', '"table": "AAAA'),
        ('"table": ', '"rows": '),
        ('"shape": "table"', '"shape": "linear"'),
    ],
)
def test_a_damaged_table_is_refused(old, new):
    with pytest.raises(LrschedError, match="damaged"):
        from_state(json.loads((STORED / "table_v2.json").read_text().replace(old, new)))


def test_a_pickled_schedule_still_opens():
    schedule = pickle.loads((STORED / "stages_v1.pickle").read_bytes())
    assert schedule == from_state(json.loads(stored("stages")))[0]
    assert (schedule.lr(11), schedule.source) == (pytest.approx(0.4), None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"rate_scale": 1.0', '"rate_scale": 1.0, "more": 2'),
        ('"mirrored": false, ', ""),
        ('"shape": "linear"', '"shape": "spiral"'),
        ('"length": 40.0', '"length": 0'),
        ('"first": 1.0', '"first": NaN'),
    ],
)
def test_a_damaged_field_is_refused(old, new):
    with pytest.raises(LrschedError, match="damaged"):
        from_state(json.loads(stored("stages").replace(old, new)))
