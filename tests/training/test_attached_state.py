"""What `attach` stores, as its first release wrote it: 4 updates of a line from 1 at update 2 to 0 at 10."""

import json

import pytest
from helpers import CASES, write

from lrsched_cli.training.attached_state import from_entries, plan_text, to_entries

STORED = (CASES / "stored" / "attach_v1.json").read_text()


def test_version_1_gives_its_rates_and_is_written_back_unchanged():
    entries = [group["lrsched"] for group in json.loads(STORED)["param_groups"]]
    schedule, place = from_entries(entries)
    assert (schedule.lr([1, 4]).tolist(), place.updates_done, place.ratios) == ([0.5, 0.75], 4, [1, 0.5])
    assert json.dumps(to_entries(plan_text(schedule), place)) == json.dumps(entries)


def test_check_resume_needs_no_config(lrsched):
    command = "check-resume --json --checkpoint"
    report = lrsched(command, write("state.json", STORED)).json
    assert report.items() >= {"ok": True, "updates_done": 4, "found_lr": 0.75}.items()
    longer = write("a.json", json.dumps({"peak": 1, "warmup": 2, "total": 18, "decay": "linear"}))
    assert lrsched(command, "state.json", longer).json["cause"] == "total_mismatch"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade"),
        ('"lrsched.attach"', '"other"', "not saved by"),
        ('"updates_done": 4', '"updates_done": -4', "damaged"),
        ('"count_offset": 0', '"count_offset": "0"', "damaged"),
        ('"count_offset": 0', '"count_offset": 0, "more": 1', "damaged"),
        ('{"ratio": 0.5}', '{"ratio": NaN}', "damaged"),
        ('{"ratio": 0.5}', "null", "damaged"),
        ('"schedule": "{', '"schedule": "[', "damaged"),
    ],
)
def test_a_damaged_entry_is_refused(lrsched, old, new, words):
    assert lrsched("check-resume --checkpoint", write("state.json", STORED.replace(old, new))).refused(words)
