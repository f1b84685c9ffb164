"""A notebook's shell lines as a launch script, and the files that its cells write."""

import ast
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import real
from lrsched_cli.formats.python.plain import read_names
from lrsched_cli.formats.python.source_text import notebook_cells, parsed, without_magics
from lrsched_cli.sources.documents import LaunchScript, Script
from lrsched_cli.sources.frameworks import starts_a_run
from lrsched_cli.sources.picking import Entry, NoTraining, picked_entry
from lrsched_cli.sources.projects.reading import candidates, read_project
from lrsched_cli.sources.source import Overrides, Source

_MAX_EXPANDED = 50  # lines for which the Python above is followed
_WRITES = re.compile(r"\s*%%(?:writefile|file) +(-a +|--append +)?(.+)\n?")
_SHELL_CELL = re.compile(r"\s*%%(?:bash|sh|shell|script +(?:ba)?sh)\b.*\n")
_MAGIC = re.compile(
    r"^([ \t]*)(?:\w+ *= *)?(?:%time +)?(!|%run +|%cd +|%env +|%set_env +|cd +)(?!=)((?:.*\\\n)*.*)", re.MULTILINE
)
_SETS_VARIABLE = re.compile(r"""^os\.environ\[["'](\w+)["']\] *= *([^#\n]+)""", re.MULTILINE)
_PYTHON_VALUE = re.compile(r"\{\{|\}\}|\$\$|(?<!\$)\{([^{}]+)\}|\$([A-Za-z_][\w.]*)")
_STARTS_SCRIPT = re.compile(r"\.(?:py|sh)\b|\s-m\s(?!pip)")


def read_notebook(notebook: Script, overrides: Overrides) -> Source:
    """The training in the notebook's own code, or in a script that it starts."""
    cells = notebook_cells(notebook.text, notebook.name)
    notebook = replace(notebook, written=_written(cells, notebook.paths[0].parent))
    if not any(_starts_run(text) for _, source in cells for text in _shell_texts(source)):
        return read_project(notebook, overrides)
    from lrsched_cli.sources.launch.scripts import entries

    def read_own(pick: str | None) -> Source:
        try:
            if overrides.framework:  # it may be meant for a command, so first see whether this code trains at all
                candidates(notebook, overrides._replace(framework=None))
            return read_project(notebook, overrides._replace(pick=pick))
        except NoTraining as error:
            raise NoTraining(str(error), is_expected=True) from None

    started = entries(_as_script(notebook, cells, overrides), overrides)
    return picked_entry(
        notebook.name, [*started, Entry(notebook.paths[0].name, "its own code", read_own)], overrides.pick
    )


def _written(cells: list[tuple[int, str]], folder: Path) -> dict[Path, str]:
    files: dict[Path, str] = {}
    for _, source in cells:
        if (match := _WRITES.match(source)) and "\0" not in match[2]:
            path = real(folder / match[2].strip(" '\""))
            files[path] = (files.get(path, "") if match[1] else "") + source[match.end() :] + "\n"
        elif not source.lstrip().startswith("%%"):
            for target in re.findall(r"^%cd +([\w./-]+) *$", source, re.MULTILINE):
                folder = folder / target
    return files


def _starts_run(shell_text: str) -> bool:
    # Nearly every notebook installs something, and the frameworks need not load for that.
    is_install = shell_text.startswith("pip") and not re.search(r"[\n;&]", shell_text.strip())
    return bool(_STARTS_SCRIPT.search(shell_text)) or (not is_install and starts_a_run(shell_text))


def _shell_texts(source: str) -> list[str]:
    if _SHELL_CELL.match(source):
        return [source]
    return [] if _WRITES.match(source) else [match[3] for match in _MAGIC.finditer(source)]


def _as_script(notebook: Script, cells: list[tuple[int, str]], overrides: Overrides) -> LaunchScript:
    python = _Python(overrides)
    parts = [(number, text) for number, source in cells for text in _commands(source, python)]
    return LaunchScript(
        notebook.name,
        paths=notebook.paths,
        text="\n".join(text for _, text in parts),
        cells=tuple(number for number, text in parts for _ in text.split("\n")),
        written=notebook.written,
    )


class _Python:
    """The code so far, from which IPython fills in `{expression}` and `$name`."""

    def __init__(self, overrides: Overrides) -> None:
        self.code = ""
        self.given = overrides.values
        self._followed = 0

    def with_cell(self, source: str) -> str:
        with suppress(LrschedError):
            parsed(code := without_magics(source), "")
            return f"{self.code}\n{code}"
        return self.code

    def expanded(self, text: str, cell: str, start: int, *, is_nested: bool) -> str:
        """A shell line of a cell, with those values. One that is not known stays unknown, for `--set` to supply."""
        written = [match[1] or match[2] for match in _PYTHON_VALUE.finditer(text) if match[1] or match[2]]
        self._followed += bool(written)
        values: dict[str, str] = {}
        if written and self._followed <= _MAX_EXPANDED:
            # Within a loop or a branch, only what the cell leaves alone is known.
            changing = _assigned(cell) if is_nested else set()
            steady = [each for each in written if changing.isdisjoint(re.findall(r"\w+", each))]
            values = _values(steady, self.code if is_nested else self.with_cell(cell[:start]))

        def value(match: re.Match[str]) -> str:
            expression = match[1] or match[2]
            if not expression:
                return match[0][0]
            if expression in values and expression not in self.given:
                return values[expression]
            return f"${{{expression}}}" if expression.isidentifier() else f"$({expression})"

        return _PYTHON_VALUE.sub(value, text)


def _assigned(cell: str) -> set[str]:
    try:
        nodes = ast.walk(parsed(without_magics(cell), ""))
    except LrschedError:
        return set(re.findall(r"\w+", cell))
    targets = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store) or isinstance(node, ast.arg))
    return {name for target in targets for name in re.findall(r"\w+", ast.unparse(target))}


def _values(expressions: list[str], code: str) -> dict[str, str]:
    """The text of those expressions that are known after the code."""
    valid = []
    for expression in expressions:
        with suppress(LrschedError):
            parsed(f"({expression})", "")
            valid.append(expression)
    with suppress(LrschedError):
        names = read_names(f"pass\n{code}" + "".join(f"\nasked_{n} = ({each})" for n, each in enumerate(valid)), "")
        found = {each: names.get(f"asked_{n}") for n, each in enumerate(valid)}
        return {each: str(value) for each, value in found.items() if isinstance(value, str | int | float)}
    return {}


def _commands(source: str, python: _Python) -> Iterator[str]:
    """A cell's shell. Each line has a shell of its own, so only the magics change the folder and the environment."""
    if match := _SHELL_CELL.match(source):
        yield f"( :\n{source[match.end() :]}\n)"
    if source.lstrip().startswith("%%") and not without_magics(source):
        return
    for match in sorted([*_MAGIC.finditer(source), *_SETS_VARIABLE.finditer(source)], key=re.Match.start):
        is_magic = match.re is _MAGIC
        kind, text = (match[2].strip(), match[3]) if is_magic else ("%env", f"{match[1]}={{{match[2].strip()}}}")
        if kind == "!" and not _starts_run(text):
            continue
        text = python.expanded(text, source, match.start(), is_nested=is_magic and bool(match[1]))
        if kind == "!":
            yield f"( {text.rstrip().removesuffix(chr(92))}\n)"
        elif kind == "%run":
            yield f"python {text}"
        elif kind.endswith("cd"):
            yield f"cd {text}"
        elif setting := re.fullmatch(r"(\w+)[ =]+(.*)", text.strip()):
            yield f"export {setting[1]}={setting[2] if setting[2].startswith('$') else shlex.quote(setting[2])}"
    python.code = python.with_cell(source)
