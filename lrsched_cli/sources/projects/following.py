"""Follow a script or a notebook from its first line to its last."""

import ast
import os
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import imports
from lrsched_cli.formats.python.machine import Machine, Outside
from lrsched_cli.formats.python.objects import Scope
from lrsched_cli.formats.python.source_text import notebook_cells, parsed, without_magics
from lrsched_cli.sources.documents import Script
from lrsched_cli.sources.projects.libraries import LIBRARIES

_ROOT_MARKS = (".git", "pyproject.toml", "setup.py")


def project_folder(script: Path) -> Path:
    """The folder outside which nothing is opened."""
    home, here = Path.home(), Path.cwd().resolve()
    candidates = [folder for folder in script.parents if folder not in (home, *home.parents, Path(folder.anchor))]
    marked = next((folder for folder in candidates if any((folder / mark).exists() for mark in _ROOT_MARKS)), None)
    return marked or (here if here in candidates else script.parent)


def follow(script: Script, outside: Outside) -> Machine:
    """The interpreter as the script leaves it, with the updates that it has recorded."""
    path = Path(os.path.realpath(script.paths[-1]))
    folder = project_folder(path)
    machine = Machine(folder, LIBRARIES, outside)
    inside = [each for each in path.parents if each.is_relative_to(folder)]
    here = [each for each in (Path.cwd().resolve(),) if each.is_relative_to(folder)]
    starts = [path.parent, *here] if script.is_notebook else [*here, path.parent]
    machine.working_folders = list(dict.fromkeys([*starts, folder]))
    machine.search_path = [*inside, folder / "src"]
    machine.paths = list(script.paths)
    label = str(script.paths[-1])
    scope = imports.main_scope(machine, label, path, script.text)
    if script.is_notebook:
        _follow_cells(machine, script.text, scope)
    else:
        machine.run(parsed(script.text, label).body, scope)
    return machine


def _follow_cells(machine: Machine, text: str, scope: Scope) -> None:
    name = scope.module.label
    cells = notebook_cells(text, name)
    scope.module.text = "\n".join(source for _, source in cells)
    for number, source in cells:
        label = f"{name} cell {number}"
        code = without_magics(source)
        try:
            body = parsed(code, label).body
        except LrschedError:
            continue  # Jupyter runs none of such a cell, and the rest still run
        for node in (node for statement in body for node in ast.walk(statement) if isinstance(node, ast.stmt)):
            node.label = label  # type: ignore[attr-defined]
        machine.run(body, scope)
