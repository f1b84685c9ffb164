"""Follow a script or a notebook from its first line to its last."""

import ast
import os
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import project_folder, real
from lrsched_cli.formats.python import containers, imports
from lrsched_cli.formats.python.machine import Machine, Outside
from lrsched_cli.formats.python.objects import Scope
from lrsched_cli.formats.python.source_text import notebook_cells, parsed, without_magics
from lrsched_cli.formats.python.terms import Site, Unknown
from lrsched_cli.sources.documents import OpenAssignment, Script
from lrsched_cli.sources.projects.libraries import LIBRARIES
from lrsched_cli.sources.projects.refusals import with_likely_causes


def follow(script: Script, outside: Outside) -> Machine:
    """The interpreter as the script leaves it, with the updates that it has recorded."""
    if not script.paths:
        return _follow_pasted(script, outside)
    path = real(script.paths[-1])
    folder = project_folder(path.parent)
    machine = Machine(folder, LIBRARIES, outside)
    inside = [each for each in path.parents if each.is_relative_to(folder)]
    here = [each for each in (Path.cwd().resolve(),) if each.is_relative_to(folder)]
    starts = [path.parent, *here] if script.is_notebook else [*here, path.parent]
    machine.working_folders = (
        [script.working_folder] if script.working_folder else list(dict.fromkeys([*starts, folder]))
    )
    machine.written = script.written
    machine.search_path = [*inside, folder / "src"]
    machine.paths = list(script.paths)
    label = str(script.paths[-1])
    scope = imports.main_scope(machine, label, path, script.text)
    machine.site = Site(os.path.relpath(script.paths[0]), 0)
    outside.arguments = [_word(machine, word) for word in outside.arguments]
    try:
        if script.is_notebook:
            _follow_cells(machine, script.text, scope)
        else:
            machine.run(parsed(script.text, label).body, scope)
    except LrschedError as error:
        raise with_likely_causes(error, machine) from None
    return machine


def _word(machine: Machine, word: Any) -> Any:
    if isinstance(word, OpenAssignment):
        return Unknown(word.source, machine.site, tag=f"{word.key}=")  # a model may still see which key it sets
    return containers.from_plain(machine, word)


def _follow_pasted(script: Script, outside: Outside) -> Machine:
    machine = Machine(None, LIBRARIES, outside)
    scope = imports.main_scope(machine, script.name, None, script.text)
    for code in (script.setup, script.text, script.ending):
        machine.run(parsed(code, script.name).body, scope)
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
