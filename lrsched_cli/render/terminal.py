"""Text on the terminal. Users' words are never read as markup, and a number is never cut to fit."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.text import Text

from lrsched_cli.render.table_layout import GAP, Column, blocks, lay_out
from lrsched_cli.render.text import printable, wrapped

_NARROWEST, _WIDEST = 20, 110  # the columns in which prose is still easy to read
_LONG_LIST = 1000  # a list this long holds numbers, and is not searched for text


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Page:
    """Standard output, or standard error. Prose is wrapped, for a pipe too."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._console = _console(stderr=stderr)
        self.width = self._console.width
        self.is_terminal = self._console.is_terminal
        self.has_colour = self.is_terminal and not self._console.no_color
        # A script that wants each paragraph on one line asks for many columns.
        is_width_asked = not self.is_terminal and "COLUMNS" in os.environ
        self._wrap = self.width if is_width_asked else min(self.width, _WIDEST)

    def line(self, text: str = "", style: str = "") -> None:
        """A line that is not wrapped."""
        self._console.print(Text(printable(text), style if self.has_colour else ""))

    def say(self, text: str, style: str = "", *, label: str = "") -> None:
        """A paragraph, hanging after a label. The style is the label's, if there is one."""
        if text and len(label) > max(self._wrap - _NARROWEST, _NARROWEST):  # it leaves no room beside it
            self.line(label.rstrip(), style)
            label = " " * 4
        style = style if self.has_colour else ""
        for number, line in enumerate(wrapped(text, max(self._wrap - len(label), _NARROWEST))):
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
        """Columns under their titles, aligned right except for those numbered in `left`.

        The first column names the rows. To fit the page, a long name gets a line of its own. If that is not enough,
        the other columns are dealt into several tables.
        """
        names, *others = (Column(title, cell, is_left=cell in left) for cell, title in enumerate(header))
        room = self.width - lay_out(others, rows).width - len(GAP)
        longest_name = room if room >= _NARROWEST else self.width // 2
        cells = [row if len(row[0]) <= longest_name else ["", *row[1:]] for row in rows]
        for number, layout in enumerate(blocks(names, others, cells, self.width)):
            if number > 0:
                self.line()
            self.line(layout.header, "bold")
            for (name, *_), row in zip(rows, cells, strict=True):
                if name != row[0]:
                    self.line(f"  {name}")
                self.line(layout.row.format(*row).rstrip())

    def notes(self, notes: Sequence[str]) -> None:
        """Each note as a labelled paragraph."""
        for note in notes:
            self.say(note, "yellow", label="Note: ")


def remark(text: str) -> None:
    """A line on standard error, which keeps it out of piped data."""
    print(printable(text), file=sys.stderr)


def tell(text: str, *, label: str = "") -> None:
    """A paragraph on standard error."""
    Page(stderr=True).say(text, label=label)


def complain(text: str) -> None:
    """An error, on standard error. In a pipe or a file it stays on one line, where scripts search for it."""
    page = Page(stderr=True)
    if page.is_terminal:
        page.say(text, "bold red", label="error: ")
    else:
        page.line(f"error: {text}")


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
