"""Text on the terminal. Users' words are never read as markup, and a number is never cut to fit."""

import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.text import Text

from lrsched_cli.render.table_layout import Column, lay_out
from lrsched_cli.render.text import printable

_NARROWEST, _WIDEST = 20, 110  # the columns in which prose is still easy to read
_LONG_LIST = 1000  # a list this long holds numbers, and is not searched for text


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), max(width, _NARROWEST), break_long_words=False, break_on_hyphens=False) or [
        ""
    ]


class Page:
    """Standard output, or standard error. Prose is wrapped for a terminal, and left on one line for a pipe."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._console = _console(stderr=stderr)
        self.width = self._console.width
        self.has_colour = self._console.is_terminal and not self._console.no_color
        self._wrap = min(self.width, _WIDEST) if self._console.is_terminal else sys.maxsize

    def line(self, text: str = "", style: str = "") -> None:
        """A line that is not wrapped."""
        self._console.print(Text(printable(text), style if self.has_colour else ""))

    def say(self, text: str, style: str = "", *, label: str = "") -> None:
        """A paragraph, hanging after a label. The style is the label's, if there is one."""
        style = style if self.has_colour else ""
        for number, line in enumerate(_wrapped(text, self._wrap - len(label))):
            lead = Text(printable(label), style) if number == 0 else " " * len(label)
            self._console.print(Text.assemble(lead, (line, "" if label else style)))

    def heading(self, text: str) -> None:
        """A paragraph in bold."""
        self.say(text, "bold")

    def facts(self, rows: Sequence[Sequence[str]]) -> None:
        """Aligned columns, of which the last is prose."""
        widths = [
            max(len(printable(row[i])) for row in rows if i < len(row) - 1) for i in range(max(map(len, rows)) - 1)
        ]
        for *cells, prose in rows:
            label = "".join(f"  {cell:<{width}}" for cell, width in zip(cells, widths, strict=False))
            self.say(prose, label=label + "  " if prose else label.rstrip())

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], *, left: Sequence[int] = (0,)) -> None:
        """Columns under their titles, aligned right except for those numbered in `left`."""
        layout = lay_out([Column(title, cell, is_left=cell in left) for cell, title in enumerate(header)], rows)
        self.line(layout.header, "bold")
        for row in rows:
            self.line(layout.row.format(*row).rstrip())

    def notes(self, notes: Sequence[str]) -> None:
        """Each note as a labelled paragraph."""
        for note in notes:
            self.say(note, "yellow", label="Note: ")


def remark(text: str) -> None:
    """A line on standard error, which keeps it out of piped data."""
    print(printable(text), file=sys.stderr)


def complain(text: str) -> None:
    """An error, on standard error."""
    console = _console(stderr=True)
    console.print(Text.assemble(("error: ", "" if console.no_color else "bold red"), printable(text)))


def print_json(data: Any) -> None:
    """One object. A number that is not finite becomes null."""
    import orjson

    def readable(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: readable(item) for key, item in value.items()}
        if isinstance(value, list | tuple) and len(value) < _LONG_LIST:
            return [readable(item) for item in value]
        # A file's name need not be valid Unicode.
        return value.encode(errors="replace").decode() if isinstance(value, str) else value

    sys.stdout.buffer.write(orjson.dumps(readable(data), option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))


@contextmanager
def progress(description: str, total: int, *, is_long: bool) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal and the job is long."""
    if not (is_long and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.progress import Progress

    with Progress(console=_console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
