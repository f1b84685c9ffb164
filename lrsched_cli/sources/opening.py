"""Make a document of a file. Nothing in it is run."""

import re
from pathlib import Path

from lrsched_cli.formats.files import MAX_CONFIG_BYTES, as_text, find_beside, read_bytes
from lrsched_cli.formats.mappings import SYNTAX_BY_SUFFIX, parse_mapping
from lrsched_cli.sources import launchers
from lrsched_cli.sources.documents import Document, LaunchScript, MappingDocument, Script, normalised

_ZIP_MAGIC = b"PK\x03\x04"
_SUFFIXES = {
    **SYNTAX_BY_SUFFIX,
    **dict.fromkeys((".sh", ".bash", ".slurm", ".sbatch"), "shell"),
    **dict.fromkeys((".bin", ".pt"), "pickle"),
    ".py": "python",
    ".ipynb": "notebook",
}
# For a file whose name does not tell, the first pattern that some line matches.
_CONTENTS = {
    "json": r"\A\s*\{",
    "shell": rf"\A#!.*sh|^[ \t]*(export|{launchers.COMMAND_PATTERN}|python3?|srun) [^=]|\\$",
    "yaml": r"^[\w-]+:(\s|$)",
    "toml": r"^\[\w+\]|^(peak|total) *=",
    "python": r"^\w+ *= ",
}


def read_file(path: Path) -> Document:
    """The document in a file, of the kind that its suffix or else its content shows."""
    data = read_bytes(path, MAX_CONFIG_BYTES)
    syntax = "pickle" if data.startswith(_ZIP_MAGIC) else _SUFFIXES.get(path.suffix.lower())
    if syntax == "pickle":
        from lrsched_cli.sources.saved_arguments import from_pickle

        return from_pickle(path)
    return from_text(as_text(data, path), path)


def from_text(text: str, path: Path) -> Document:
    """The document that a text file with this content would be."""
    name, paths = str(path), (path,)
    syntax = _SUFFIXES.get(path.suffix.lower()) or next(
        (kind for kind, pattern in _CONTENTS.items() if re.search(pattern, text, re.M)), "yaml"
    )
    if syntax == "shell":
        return LaunchScript(name, paths=paths, text=text)
    if syntax == "notebook":
        return Script(name, paths=paths, text=text, is_notebook=True)
    if syntax == "python":
        from lrsched_cli.sources.python_documents import from_python

        return from_python(text, path)
    settings = normalised(name, parse_mapping(text, syntax, name))
    if "cells" in settings and "nbformat" in settings:
        return Script(name, paths=paths, text=text, is_notebook=True)
    return MappingDocument(name, settings, paths, syntax=syntax, text=text)


def path_named_by(document: Document, name: object) -> Path | None:
    """The file that a value of the document names, if it is found."""
    return find_beside(name, document.paths[0] if document.paths else None) if isinstance(name, str) else None
