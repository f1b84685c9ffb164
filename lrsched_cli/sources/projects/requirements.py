"""The release of a package that a project asks for."""

import re
from typing import NamedTuple

from lrsched_cli.formats.python import imports
from lrsched_cli.formats.python.machine import Machine

_FILES = ("requirements.txt", "pyproject.toml", "setup.py", "environment.yml")


class Pin(NamedTuple):
    release: str
    file: str


def pinned(machine: Machine, package: str, script_text: str) -> Pin | None:
    """The latest release that the script's own `pip install` allows, or else the project's requirements."""
    installs = "\n".join(line for line in script_text.splitlines() if re.match(r"\W*pip3? (-\S+ )*install", line))
    if release := _latest_allowed(installs, package):
        return Pin(release, "the script's pip install")
    if re.search(rf"[ '\"]{package}(?![\w-])", installs):
        return None
    for path in filter(None, (imports.project_file(machine, name) for name in _FILES)):
        lines = (imports.text_of_file(machine, path) or "").splitlines()
        if release := _latest_allowed("\n".join(line.partition("#")[0] for line in lines), package):
            return Pin(release, imports.label_of(path))
    return None


def _latest_allowed(text: str, package: str) -> str | None:
    """None if there is no upper bound, or only one on the major release, or if the text has several."""
    number = r"\d{1,4}(?:\.\d{1,4}){1,2}"
    pattern = rf"(?<![\w/-]){package}(?:\[[\w, -]*\])? ?(?:>=? ?{number} ?, ?)?(==|<=|<) ?({number})"
    bounds = set(re.findall(pattern, text))
    if len(bounds) != 1:
        return None
    relation, release = bounds.pop()
    major, minor, *patch = map(int, release.split("."))
    if relation != "<" or any(patch):
        return str(release)
    return f"{major}.{minor - 1}" if minor else None
