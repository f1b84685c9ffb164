"""Rates that real frameworks applied, and evidence from real runs with known faults."""

import csv
import json

import pytest
from helpers import CASES

from lrsched_cli import load


def folders(kind):
    return pytest.mark.parametrize("folder", sorted((CASES / kind).iterdir()), ids=lambda path: path.name)


def case_of(folder):
    return json.loads((folder / "case.json").read_text())


def schedule_of(folder):
    case = case_of(folder)
    path, needs = folder / case["input"], {key.removesuffix("_updates"): value for key, value in case["needs"].items()}
    return load(call=path.read_text(), **needs) if path.name == "call.txt" else load(path, **needs)


@folders("frameworks")
def test_framework(folder):
    schedule, rtol = schedule_of(folder), case_of(folder)["rtol"]
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    rates = [float(row["lr"]) for row in rows]
    # The frameworks' own 1 + cos loses digits near zero, hence the small absolute term.
    assert schedule.lr(range(schedule.total)).tolist() == pytest.approx(rates, rel=rtol, abs=1e-6 * rtol * max(rates))
    for update, row in enumerate(rows):
        assert "examples" not in row or schedule.batches.consumed(update) == int(row["examples"])


@folders("logs")
def test_log(lrsched, folder):
    case = case_of(folder)
    result = lrsched("audit --json", folder / case["log"], "--config", folder / "config.yaml")
    assert (result.json["cause"], result.code) == (case["cause"], int(case["cause"] != "ok"))
    assert set(case.get("also_fits", ())) <= set(result.json["also_fits"])
    for fact, value in case["facts"].items():
        # A sparse log only brackets the update at which a fault begins.
        assert result.json["facts"][fact] == pytest.approx(value, abs=2 if fact == "at_update" else 0)
    assert ("OK: " if result.json["ok"] else "Fix: ") in lrsched(
        "audit", folder / case["log"], "--config", folder / "config.yaml"
    ).out


@folders("checkpoints")
def test_checkpoint(lrsched, folder):
    case = case_of(folder)
    arguments = folder / "config.yaml", "--checkpoint", folder / case["checkpoint"]
    report = lrsched("check-resume --json", *arguments).json
    assert [report[key] for key in ("ok", "cause", "updates_done")] == [case["ok"], case["cause"], case["updates_done"]]
    assert report["expected_lr"] == pytest.approx(case["expected_lr"], rel=1e-12)
    assert lrsched("check-resume", *arguments).code == int(not case["ok"])
