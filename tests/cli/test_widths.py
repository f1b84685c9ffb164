"""Prose wraps and tables fit, while what is copied or searched for stays whole."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import CASES, SAMPLES, SPEC, write

from lrsched_cli.cli.app import COMMANDS

LONG_NAME = "experiments/" + "a_long_name_" * 4


@pytest.fixture(autouse=True)
def _eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for folder in (SAMPLES, CASES / "planning", CASES / "faults" / "cause-epochs-edited-on-resume"):
        shutil.copytree(folder, ".", dirs_exist_ok=True)


def too_wide(text):
    return [line for line in text.splitlines() if len(line) > 80 and "`lrsched " not in line]


@pytest.mark.parametrize(
    "command",
    [
        "show megatron.sh",
        "show phases.yaml --total 999,999,999",
        "show train.py --dataset-size 50k --workers 8",
        "table train.py --dataset-size 50k",
        "plot config.yaml --terminal",
        "simulate",
        "check-resume phases.yaml --step 90000 --lr 1e-5 --explain",
        "check-resume --checkpoint out --explain",
        "audit out --explain",
        "fit out",
        "rescale megatron.sh --at 40k --to workers=32",
        "rescale phases.yaml --to total=200k --at 10k",
        "compare config.yaml finetune.yaml phases.yaml megatron.sh",
        "compare " + "config.yaml finetune.yaml phases.yaml megatron.sh " * 3,
        f"forecast {LONG_NAME}.yaml long_cosine.yaml --run {LONG_NAME}.csv --run cooldown.csv --search",
    ],
)
def test_a_report_fits_80_columns(lrsched, command):
    write(f"{LONG_NAME}.yaml", Path("stable.yaml").read_text())
    write(f"{LONG_NAME}.csv", Path("cosine.csv").read_text())
    result = lrsched(command)
    assert result.code != 2, result.err
    assert too_wide(result.out + result.err) == []


def test_a_table_that_is_dealt_out_loses_no_column(lrsched):
    names = [write(f"{peak}.yaml", SPEC.replace("1e-3", f"{peak}.25")) for peak in range(1, 13)]
    rows = [line.split()[1:] for line in lrsched("compare", *names).out.splitlines() if line.startswith("  peak")]
    assert len(rows) > 1
    assert [cell for row in rows for cell in row] == [f"{peak}.25" for peak in range(1, 13)]


def test_a_suggested_command_stays_on_one_line(lrsched):
    assert re.search(r"`lrsched rescale .* -o replanned.yaml`", lrsched("audit out").out)


def test_a_piped_error_stays_on_one_line(lrsched):
    result = lrsched("export train.py")
    assert result.refused("--dataset-size")
    assert too_wide(result.err)


def test_a_pipe_wraps_unless_it_asks_for_many_columns(lrsched, monkeypatch):
    sentence = "so its decay is over by update 750 of 3,000. Step it only with the optimizer, at train.py:19."
    monkeypatch.delenv("COLUMNS")
    assert sentence not in lrsched("show train.py --dataset-size 64000").out
    monkeypatch.setenv("COLUMNS", "1000")
    assert sentence in lrsched("show train.py --dataset-size 64000").out


@pytest.mark.parametrize("name", [name for names in COMMANDS.values() for name in names])
def test_help(lrsched, name):
    text = lrsched(f"{name} --help").out
    assert too_wide(text) == []
    assert not re.search(r"<(bool|path|list)", text)
    assert next(panel for panel in re.findall(r"╭─ (\w+)", text) if panel != "Arguments") == "Options"
    assert not re.search(r"Example: .*\n +(?!Example)\S", text)  # it can be copied
