"""The manual's commands give the output that it shows, and it covers every command, option, key and cause."""

import dataclasses
import doctest
import os
import re
import shlex
import shutil
import sys
from contextlib import redirect_stderr
from pathlib import Path

import pytest
import typer
from helpers import CASES, ROOT, SAMPLES, write

from lrsched_cli import load
from lrsched_cli.cli.app import build
from lrsched_cli.diagnosis.causes import CAUSES
from lrsched_cli.sources.frameworks import NAMES
from lrsched_cli.sources.spec.keys import KEYS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
COMMANDS = typer.main.get_command(build()).commands
_, *_PARTS = re.split(r"^## (.*)\n", (ROOT / "docs" / "json.md").read_text(), flags=re.MULTILINE)
JSON_SECTIONS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))
# Their keys are the user's, or are listed where causes and specs are.
OPEN_MAPPINGS = ("origins", "fixes", "framework_keys", "facts", "spec")
LOGS = sorted(path for path in (CASES / "logs").iterdir() if path.is_dir())
PLANNING = CASES / "planning"
JSON_EXAMPLES = {
    "show": [["phases.yaml"], ["."]],
    "table": [["config.yaml", "--dataset-size=1M"], ["trainer.yaml", "--sequence-length=8"]],
    "simulate": [[]],
    "forecast": [[PLANNING / "stable.yaml", "--search", *(f"--run={run}" for run in sorted(PLANNING.glob("*.csv")))]],
    "check-resume": [["--checkpoint", path] for path in sorted((CASES / "checkpoints").iterdir())],
    "audit": [[path] for path in LOGS],
    "fit": [[path] for path in LOGS],
    "compare": [["config.yaml", "phases.yaml"]],
    "rescale": [
        ["config.yaml", "--to=workers=7"],
        ["phases.yaml", "--at=10k", "--to=total=200k"],
        ["phases.yaml", "--at=50k", "--cooldown=1k"],
    ],
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(lrsched, page):
    shutil.copytree(CASES, "tests/cases")
    samples, text = Path(shutil.copytree(SAMPLES, "sample_configs")).resolve(), page.read_text()
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        os.chdir(samples)
        for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, shown = example.partition("\n")
            program, *arguments = shlex.split(command)
            if program == "cd":
                os.chdir(*arguments)
                continue
            with redirect_stderr(sys.stdout):  # in the order in which a terminal shows them
                result = lrsched("", *arguments)
            assert result.code != 2, result.out
            # A residual at the level of rounding differs between processors.
            outputs = [re.sub(r"residual +\S+", "", output).split() for output in (result.out, shown)]
            assert outputs[0] == outputs[1], command
    os.chdir(samples)
    assert not doctest.testfile(str(page), module_relative=False, optionflags=doctest.ELLIPSIS).failed
    for spec in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        assert load(write("shown.yaml", spec)).total
    for link, section in re.findall(r"\]\(([^)#]*)(?:#([^)]+))?\)", text):
        target = page.parent / link if link else page
        assert target.exists()
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], link


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_a_section(lrsched, name):
    assert f"Example: lrsched {name}" in lrsched(f"{name} --help").out
    assert f"\n## {name}\n" in MANUAL
    for parameter in COMMANDS[name].params:
        for flag in (each for each in parameter.opts if each.startswith("-")):
            assert re.search(f"`{flag}[` ]", MANUAL), flag


def test_the_example_in_the_docstring_of_load():
    assert tuple(doctest.testmod(sys.modules[load.__module__])) == (0, 1)


def test_keys_frameworks_and_causes_are_listed():
    assert [name for name in (*KEYS, *NAMES, *(cause.code for cause in CAUSES)) if f"`{name}`" not in MANUAL] == []


def keys_in(data):
    if isinstance(data, list):
        return {key for item in data for key in keys_in(item)}
    if isinstance(data, dict):
        return {*data, *keys_in([value for key, value in data.items() if key not in OPEN_MAPPINGS])}
    return set()


@pytest.mark.parametrize("name", [name for name in COMMANDS if "json" in {each.name for each in COMMANDS[name].params}])
def test_each_json_key_is_in_its_commands_section(lrsched, monkeypatch, name):
    monkeypatch.chdir(SAMPLES)
    results = [lrsched(f"{name} --json", *arguments) for arguments in JSON_EXAMPLES[name]]
    keys = keys_in([result.json for result in results if result.code != 2])
    assert sum(result.code != 2 for result in results) > len(results) / 2
    own = JSON_SECTIONS[name]
    text = own + "".join(JSON_SECTIONS[shared.capitalize()] for shared in re.findall(r"\[(a \w+)\]\(#", own))
    assert [key for key in sorted(keys) if f"`{key}`" not in text] == []


@pytest.mark.parametrize("cause", [cause for cause in CAUSES if cause.code != "ok"], ids=lambda cause: cause.code)
def test_each_cause_has_its_facts_a_picture_and_a_fix(cause):
    diagnoses, gallery = ((ROOT / "docs" / name).read_text() for name in ("diagnoses.md", "gallery.md"))
    facts = {field.name for field in dataclasses.fields(cause)} - {"edit"}  # which has facts of its own
    assert [fact for fact in facts if f"`{fact}`" not in diagnoses] == []
    assert re.search(rf"## {cause.code}\n\n!\[[^#]*\*\*Fix:\*\*", gallery)
