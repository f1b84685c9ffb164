"""The release of a library that a script runs under: the one that the user names, or else the project's own."""

import re

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python import imports
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.sources.frameworks.key_reader import version_numbers
from lrsched_cli.sources.projects.requirements import Pin, pinned

Release = tuple[int, ...]

_NUMBER = r"\d{1,4}(?:\.\d{1,4}){0,2}"


def named(machine: Machine, package: str) -> str | None:
    """From `--framework NAME@RELEASE` or `--set NAME.__version__=RELEASE`."""
    name = machine.outside.name_for(f"{package}.__version__")
    text = machine.outside.values[name] if name else machine.outside.releases.get(package)
    if text is None:
        return None
    if not (number := re.match(rf"v?({_NUMBER})", str(text))):
        raise LrschedError(f"{text!r} is no release of {package}: write it in numbers, such as 2.9.")
    return number[1]


def of_project(machine: Machine, *packages: str) -> str | None:
    """That of a copy in the project, or else of its requirements. `packages` are the names that it goes by."""
    for package in packages:
        if pin := _copied(machine, package) or pinned(machine, package, machine.modules["__main__"].text):
            machine.assumptions.append(f"{package} {pin.release}, as in {pin.file}")
            return pin.release
    return None


def _copied(machine: Machine, package: str) -> Pin | None:
    for folder in machine.search_path:
        if path := imports.project_file(machine, folder / package / "version.py"):
            number = re.search(rf"__version__ = ['\"]({_NUMBER})", imports.text_of_file(machine, path) or "")
            return Pin(number[1], imports.label_of(path)) if number else None
    return None


def release_of(machine: Machine, package: str) -> str | None:
    """None if nothing tells."""
    return named(machine, package) or of_project(machine, package)


@native("lrsched.is_before")
def _is_before(machine: Machine, package: str, first: Release) -> bool:
    """Where nothing tells, the release is taken to be the latest."""
    release = release_of(machine, package)
    return release is not None and version_numbers(release) < first
