"""The manual's commands give the output that it shows, and it covers every command, option, key and cause."""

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
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_a_section(lrsched, name):
    assert f"Example: lrsched {name}" in lrsched(f"{name} --help").out
    assert f"\n## {name}\n" in MANUAL
    for parameter in COMMANDS[name].params:
        assert all(f"`{flag}" in MANUAL for flag in parameter.opts if flag.startswith("--")), parameter.opts


def test_the_example_in_the_docstring_of_load():
    assert tuple(doctest.testmod(sys.modules[load.__module__])) == (0, 1)


def test_keys_frameworks_and_causes_are_listed():
    assert [name for name in (*KEYS, *NAMES, *(cause.code for cause in CAUSES)) if f"`{name}`" not in MANUAL] == []
