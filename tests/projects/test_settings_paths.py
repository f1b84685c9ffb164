"""Scripts that look at the disk to choose their file of settings."""

import pytest
from helpers import write

from lrsched_cli import load
from lrsched_cli.errors import LrschedError

SCRIPT = """
import os, torch, yaml
from pathlib import Path

with open({path}) as file:
    cfg = yaml.safe_load(file)
optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=cfg["lr"])
for step in range(cfg["steps"]):
    optimizer.step()
"""


def outcome(path, **options):
    write("a.yaml", "lr: 0.01\nsteps: 100\n")
    write("b.yaml", "lr: 0.5\nsteps: 7\n")
    plan = load(write("train.py", SCRIPT.format(path=path)), **options)
    return plan.lr(0), plan.total


@pytest.mark.parametrize("test", ["os.path.isdir('a.yaml')", "Path('a.yaml').is_dir()"])
def test_a_file_of_settings_is_no_folder(test):
    assert outcome(f"'b.yaml' if {test} else 'a.yaml'") == (0.01, 100)


@pytest.mark.parametrize(("answer", "expected"), [("true", (0.5, 7)), ("false", (0.01, 100))])
@pytest.mark.parametrize("test", ["os.path.isdir", "os.path.exists"])
def test_what_chooses_the_file_is_asked_for(test, answer, expected):
    path = f"'b.yaml' if {test}('/data') else 'a.yaml'"
    with pytest.raises(LrschedError, match=rf"depends on {test}\('/data'\), which"):
        outcome(path)
    assert outcome(path, set={f"{test}('/data')": answer}) == expected
