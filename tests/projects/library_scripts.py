"""Write a script, and read it as a user does."""

import csv
import textwrap
from pathlib import Path


def script(*parts):
    Path("train.py").write_text("\n".join(textwrap.dedent(part).strip() for part in parts) + "\n")
    return "train.py"


def total(lrsched, *words):
    return lrsched("show --json", *words).json["total_updates"]


def rates(lrsched, *words):
    """The rate of each update."""
    count = total(lrsched, *words)
    return [float(row["lr"]) for row in csv.DictReader(lrsched("export", *words).out.splitlines())][:count]


def each(count, *values):
    return [value for value in values for _ in range(count)]
