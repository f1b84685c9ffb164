"""JSON Lines give the same table however the passages fall, though later ones are read in another way."""

import json
import random

import pytest

from lrsched_cli.errors import LrschedError
from lrsched_cli.evidence.logs import vocabulary_of
from lrsched_cli.evidence.records import LogOptions
from lrsched_cli.evidence.tables.json_lines import JsonLinesReader

FIRST = '{"step": 1, "lr": 0.1, "note": "a"}\n'
NEXT = '{"step": 2, "lr": 0.2}\n'
BOTH = {"step": {1: 1, 2: 2}, "lr": {1: 0.1, 2: 0.2}}


def read(*passages):
    table = JsonLinesReader("log.jsonl", vocabulary_of(LogOptions())).read(passages)
    return {
        key: dict(zip(each.rows.tolist(), each.values.tolist(), strict=True)) for key, each in table.columns.items()
    }


@pytest.mark.parametrize(
    "later",
    [
        NEXT,
        NEXT.strip(),
        '{"note": null, "lr": "0.2", "step": 2}\n',
        '{"step": 2, "lr": 0.2, "note": NaN}\n',
        '{"step": 2, "lr": 0.2, "note": 1e999}\n',
        '{"step": 2, "lr": 0.2, "note": "\\ud800"}\n',
        '{"step": 2, "lr": 0.2, "new": 1}\n',
        NEXT + '{"step": 3, "l',
        NEXT + "[3]\n",
    ],
)
def test_a_later_passage_is_read(later):
    assert read(FIRST, later) == BOTH


@pytest.mark.parametrize("key", ["", "a b", 'a"b', "a\\b", "\n", "\ud800", "field0", "__class__", "ñ"])
def test_any_text_may_be_a_key(key):
    assert read(*(json.dumps({key: "a", "step": step, "lr": step / 10}) + "\n" for step in (1, 2))) == BOTH


def test_rows_keep_their_line_numbers():
    assert read(FIRST, "\n" + NEXT, NEXT)["lr"] == {1: 0.1, 3: 0.2, 4: 0.2}


def test_a_rate_that_first_comes_late_is_kept():
    assert read(FIRST, NEXT, '{"step": 3, "lr_d": 0.3}\n', '{"step": 4, "lr_d": 0.4}\n')["lr_d"] == {3: 0.3, 4: 0.4}


def test_validation_rows_stay_out_of_later_passages():
    rows = [("train", 1), ("train", 2), ("val", 3)]
    assert read(*(json.dumps({"mode": mode, "step": step, "lr": step / 10}) + "\n" for mode, step in rows)) == BOTH


def test_a_nested_rate_may_start_as_null():
    lines = '{"step": 1, "train": null}\n{"step": 2, "train": {"lr": 0.2}}\n'
    assert read(lines, '{"step": 3, "train": {"lr": 0.3}}\n')["train.lr"] == {2: 0.2, 3: 0.3}


@pytest.mark.parametrize("note", ["oops", "[" * 100_000 + "]" * 100_000], ids=["word", "deep"])
def test_damage_in_a_later_passage_names_its_line(note):
    with pytest.raises(LrschedError, match="line 3 is not valid JSON"):
        read(FIRST, NEXT + f'{{"step": 3, "note": {note}}}\n')


@pytest.mark.parametrize("seed", range(20))
def test_sparse_records_in_random_passages(seed):
    rng = random.Random(seed)
    keys = ("step", "epoch", "lr", "lr_head")
    records = [{key: rng.random() for key in rng.sample(keys, rng.randint(0, 3))} for _ in range(60)]
    lines = [json.dumps(record) + "\n" for record in records]
    size = rng.randint(1, 9)
    expected = {key: {row: record[key] for row, record in enumerate(records, 1) if key in record} for key in keys}
    assert read(*("".join(lines[start : start + size]) for start in range(0, 60, size))) == expected
