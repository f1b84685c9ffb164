"""Python source from scripts and notebooks, and literals as people type them."""

import ast
import re
import sys
import textwrap
import warnings
from contextlib import suppress
from typing import Any

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.json_text import parse_json

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_LONGEST_LITERAL = 10_000
# Cell magics under which the cell is still Python that runs.
_PYTHON_CELLS = ("%%time", "%%capture", "%%wandb", "%%prun")
_MAGIC = re.compile(
    r"(\s*)(?:([\w, ]+?)\s*=\s*)?[!%](?![=\s]*$|=| )|(\s*)! \w|(\s*)(?:pip3?|conda|cd|ls) [\w./-]|(\s*)\??[\w.]+\?+$"
)
_LONG_NUMBER = re.compile(r"0[xXoObB]\w{3000}")
_FORMATTED = re.compile(r"""\b(?:r?f|fr)["']""", re.IGNORECASE)
_TIMED = re.compile(r"(\s*)%time ")


def parsed(text: str, label: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = _tree(text)
        if _LONG_NUMBER.search(text):
            ast.dump(tree)  # which fails on a number that Python cannot print
        return tree
    except SyntaxError as error:
        raise LrschedError(f"{label}: not valid Python: line {error.lineno}: {error.msg}.") from None
    except (RecursionError, MemoryError, ValueError):
        raise LrschedError(f"{label}: the Python is nested too deeply, or a number in it is too long.") from None


def _tree(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:
        if sys.version_info >= (3, 12) or not _FORMATTED.search(text):
            raise
    from lrsched_cli.formats.python.newer_fstrings import for_older_python

    return ast.parse(for_older_python(text, _is_valid))


def _is_valid(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True


def pasted(text: str) -> str:
    return textwrap.dedent(text).strip()


def literal(value: Any) -> Any:
    """Text as the number, list or word that it spells; anything else as it is."""
    if not isinstance(value, str) or len(value) > _LONGEST_LITERAL:
        return value
    if value.strip().lower() in _WORDS:
        return _WORDS[value.strip().lower()]
    with suppress(LrschedError, ValueError, TypeError, IndexError, AttributeError):
        return ast.literal_eval(parsed(value.strip(), "").body[0].value)  # type: ignore[attr-defined]
    return value


def notebook_cells(text: str, label: str) -> list[tuple[int, str]]:
    """The code cells in order, each with its number among all cells."""
    notebook = parse_json(text, label)
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not isinstance(cells, list):
        raise LrschedError(f"{label}: not a notebook of format 4: it has no list of cells.")
    sources = [
        (number, cell.get("source"))
        for number, cell in enumerate(cells, 1)
        if isinstance(cell, dict) and cell.get("cell_type") == "code"
    ]
    return [(number, "".join(map(str, source))) for number, source in sources if isinstance(source, str | list)]


def without_magics(cell: str) -> str:
    """A cell as plain Python, with its lines in their places. A shell line does nothing, and gives an unknown."""
    if cell.lstrip().startswith("%%") and not cell.lstrip().startswith(_PYTHON_CELLS):
        return ""
    with suppress(LrschedError):
        parsed(cell, "")
        return cell
    lines, is_continued = [], False
    for line in cell.split("\n"):
        magic = _MAGIC.match(_TIMED.sub(r"\1", line))
        if is_continued:
            lines.append("")
        elif magic:
            indent = line[: len(line) - len(line.lstrip())]
            lines.append(indent + (f"{magic[2]} = get_ipython()" if magic[2] else "pass"))
        else:
            lines.append(_TIMED.sub(r"\1", line))
        is_continued = (is_continued or bool(magic)) and line.rstrip().endswith("\\")
    return textwrap.dedent("\n".join(lines))
