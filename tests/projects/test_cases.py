"""Scripts against the rates that they applied when they were run."""

import csv
import json
import shutil

import pytest
from helpers import CASES

SCRIPTS = sorted(folder for folder in (CASES / "scripts").iterdir() if folder.is_dir())


def flags_of(needs):
    flags = [f"--set={name}={value}" for name, value in needs.get("set", {}).items()]
    return flags + [f"--{key.replace('_', '-')}={value}" for key, value in needs.items() if key != "set"]


def rates_in(lines):
    return [float(row["lr"]) for row in csv.DictReader(lines)]


@pytest.mark.parametrize("folder", SCRIPTS, ids=lambda folder: folder.name)
def test_script_gives_the_recorded_rates_and_findings(lrsched, folder):
    case = json.loads((folder / "case.json").read_text())
    shutil.copytree(folder, ".", dirs_exist_ok=True)  # away from this project's own pins
    words = [case["input"], *flags_of(case["needs"])]
    shown = lrsched("show --json", *words)
    if case.get("refused"):
        assert shown.refused(f"{case['script']}:", "lrsched watch")
        return
    expected = rates_in((folder / "expected.csv").read_text().splitlines())
    assert shown.json["total_updates"] == len(expected)
    codes = {finding["code"] for finding in shown.json["findings"]}
    assert codes >= set(case["findings"]) if case["findings"] else not codes
    rates = rates_in(lrsched("export", *words).out.splitlines())[: len(expected)]
    assert rates == pytest.approx(expected, rel=case["rtol"], abs=1e-18)
