"""A project's folder as a source: the files in it that start a training are the candidates."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from lrsched_cli.formats.files import confined_to, project_folder, real
from lrsched_cli.sources.documents import Document, Folder
from lrsched_cli.sources.opening import read_file
from lrsched_cli.sources.picking import Entry, NoTraining, picked_entry
from lrsched_cli.sources.projects.survey import Survey
from lrsched_cli.sources.source import Overrides, Source

Reader = Callable[[Document, Overrides], Source]


def read_folder(folder: Folder, overrides: Overrides, read: Reader) -> Source:
    """The schedule of the file that is picked, or of the only one that trains. `read` reads a file of any kind."""
    top = folder.paths[0]
    root = project_folder(top)

    def read_entry(path: Path, pick: str | None) -> Source:
        return read(read_file(Path(os.path.relpath(path))), overrides._replace(pick=pick))

    files = Survey(root).entry_points(top)
    if not files:
        raise NoTraining(
            f"{folder.name}: found no script, notebook or launch script that trains, and no saved arguments. "
            "Name the file itself."
        )
    entries = [Entry(path.relative_to(real(top)).as_posix(), "", partial(read_entry, path)) for path in files]
    with confined_to(root):
        return replace(picked_entry(folder.name, entries, overrides.pick), project=root)
