"""Damaged scripts and notebooks get an answer or a clear error, and nothing outside the project is opened."""

import json
import random
from pathlib import Path

import pytest
import sly_scripts
from helpers import CASES, seeds, write
from mutations import mutated
from random_scripts import random_script

RECORDED = [path.read_text() for path in sorted((CASES / "scripts").glob("*/*.py"))]
SLY = [sly_scripts.HEADER + script for script in sly_scripts.SCRIPTS.values()]
TRAINING = "import torch\nopt = torch.optim.SGD([], lr=rate)\nfor i in range(3): opt.step()\n"


def damaged_script(rng):
    return mutated(rng.choice([rng.choice(RECORDED), rng.choice(SLY), random_script(rng)]), rng)


@pytest.mark.parametrize("seed", seeds(60))
def test_damaged_script(lrsched, seed):
    result = lrsched("show --json", write("train.py", damaged_script(random.Random(seed))))
    assert result.refused() if result.code else result.json


@pytest.mark.parametrize("seed", seeds(20))
def test_damaged_notebook(lrsched, seed):
    rng = random.Random(seed)
    lines, cells = damaged_script(rng).splitlines(keepends=True), []
    while lines:
        size = rng.randint(1, 30)
        magic = rng.choice(["", "", "%%time\n", "!ls \\\n", "%%bash\n", "x = !ls\n", "\0"])
        cells.append({"cell_type": "code", "source": [magic, *lines[:size]]})
        cells.append(rng.choice([None, 3, [], {}, {"cell_type": "code", "source": rng.choice([None, 1, [1], {}])}]))
        del lines[:size]
    result = lrsched("show --json", write("train.ipynb", json.dumps({"cells": cells})))
    assert result.refused() if result.code else result.json


@pytest.mark.parametrize(
    "code",
    [
        "rate = float(open('FOLDER/rate.txt').read())",
        "import json; rate = json.load(open('FOLDER/settings.json'))['rate']",
        "from pathlib import Path; rate = float((Path(__file__).parent / 'FOLDER/rate.txt').read_text())",
        "import sys; sys.path.append('FOLDER'); from settings import rate",
    ],
)
@pytest.mark.parametrize("folder", ["inside", "../outside", "link", "absolute"])
def test_only_the_projects_files_are_opened(lrsched, monkeypatch, code, folder):
    for place in ("outside", "project/inside"):
        write(f"{place}/rate.txt", "0.25")
        write(f"{place}/settings.json", '{"rate": 0.25}')
        write(f"{place}/settings.py", "rate = 0.25")
    Path("project/link").symlink_to(outside := Path("outside").resolve())
    monkeypatch.chdir("project")
    write("train.py", code.replace("FOLDER", str(outside) if folder == "absolute" else folder) + "\n" + TRAINING)
    result = lrsched("show train.py --json")
    assert result.json["peak"] == 0.25 if folder == "inside" else result.refused("train.py:", "--set")
