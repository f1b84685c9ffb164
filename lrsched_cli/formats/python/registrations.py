"""Modules that add to a registry of the project as they are imported.

A module is followed when it is first used, and these never are: the script finds their classes in the registry. So the
text of all that an import brings in is searched for them.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lrsched_cli.formats.python import imports

if TYPE_CHECKING:
    from lrsched_cli.formats.python.machine import Machine

_MAX_LOOKED_FOR = 2_000  # names of modules
_IMPORT = re.compile(r"^(?:from +([\w.]+) +import +(\([^()]*|[^#\n]*)|import +([\w., ]*))", re.MULTILINE)
_DEFINES_REGISTRY = re.compile(r"def _?register(?!_(?:buffer|schedule|\w*hook))\w*\(")
_REGISTERS = re.compile(r"^@?[\w.]*register", re.MULTILINE)


def follow_registrations(machine: Machine, statement: str, importer: Path) -> None:
    """Follow those that an import statement in a file brings in, directly or not."""
    pending, seen = [(importer, statement)], {importer}
    for file, code in pending:
        for path, name in _imported_by(machine, code, file):
            if path not in seen:
                seen.add(path)
                pending.append((path, text := imports.text_of_file(machine, path) or ""))
                if "register" in text:
                    machine.has_registry |= _DEFINES_REGISTRY.search(text) is not None
                    machine.registering += [(path, name)] if _REGISTERS.search(text) else []
    while machine.has_registry and machine.registering:
        imports.load(machine, imports.module_at(machine, *machine.registering.pop(0)))


def _imported_by(machine: Machine, code: str, file: Path) -> Iterator[tuple[Path, str]]:
    """The project's files that some code imports, with their packages, unless they were looked for before."""
    for source, names, modules in _IMPORT.findall(code):
        level = len(source) - len(source.lstrip("."))
        folder = file.parents[min(level, len(file.parents)) - 1] if level else None
        dotted = [f"{source}.{name}" for name in re.findall(r"\w+", names)] if source else modules.split(",")
        for parts in (re.findall(r"\w+", each.partition(" as ")[0]) for each in dotted or [source]):
            if not parts or (not level and _is_library(machine, parts[0])):
                continue
            for name in (".".join(parts[:end]) for end in range(0 if level else 1, len(parts) + 1)):
                if (name, folder) not in machine.looked_for and len(machine.looked_for) < _MAX_LOOKED_FOR:
                    machine.looked_for.add((name, folder))
                    if path := imports.file_of_module(machine, name, [folder] if folder else machine.search_path):
                        yield path, name


def _is_library(machine: Machine, package: str) -> bool:
    return package in sys.stdlib_module_names or imports.is_modelled(machine, package)
