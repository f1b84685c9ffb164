"""Small inputs that were once misjudged, each with its right answers in `case.json`."""

import json

import pytest
from helpers import CASES

CHECKS = {
    f"{folder.name}-{number}": (folder, check)
    for folder in sorted((CASES / "faults").iterdir())
    for number, check in enumerate(json.loads((folder / "case.json").read_text())["checks"])
}


def value_at(report, path):
    for key in path.split("."):
        report = report[int(key)] if isinstance(report, list) else report[key]
    return report


@pytest.mark.parametrize("name", CHECKS)
def test_case(lrsched, monkeypatch, name):
    folder, check = CHECKS[name]
    monkeypatch.chdir(folder)
    wants_json = "json" in check or "findings" in check
    result = lrsched("", *check["run"], *(["--json"] if wants_json else []))
    assert result.code in check["status"], result
    for words in check.get("says", ()):
        assert words.lower() in (result.out + result.err).lower()
    if result.code == 2:
        return
    if "findings" in check:
        codes = {finding["code"] for finding in result.json["findings"]}
        assert codes >= set(check["findings"]) if check["findings"] else not codes
    for path, wanted in check.get("json", {}).items():
        allowed = wanted if isinstance(wanted, list) else [wanted]
        rtol = check.get("rtol", 1e-6)
        allowed = [pytest.approx(each, rel=rtol) if isinstance(each, int | float) else each for each in allowed]
        assert value_at(result.json, path) in allowed
