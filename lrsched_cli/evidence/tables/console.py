"""Console output: lines of text, of which some hold a step and a rate."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Protocol

from lrsched_cli.evidence.names import Title, Vocabulary, plain_titles
from lrsched_cli.evidence.tables.cells import BATCH, Columns
from lrsched_cli.evidence.tables.table import Table

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
RATE_LIST = r"\[(?:np\.float\d+\(|tensor\()?\d[^\]\n]*\]"  # one for each parameter group, as Python prints them
_LOSS = re.compile(rf"\bloss\W{{1,4}}?({NUMBER})", re.IGNORECASE)


class LineReader(Protocol):
    """Reads one program's lines, in batches."""

    def read(self, lines: Sequence[str]) -> bool:
        """Whether it has found any rate so far."""

    def table(self, name: str) -> Table:
        """The rows since it was last asked."""


class PatternReader:
    """Reads the lines that match a pattern, whose named groups become the columns.

    `sign` is text that every such line holds, and is much quicker to look for than the pattern. A pattern should
    take a number only once something follows it, because a running job may have written half of it.
    """

    def __init__(self, vocabulary: Vocabulary, kind: str, pattern: re.Pattern[str], *, sign: str = "") -> None:
        self._kind, self._pattern, self._sign = kind, pattern, sign
        self._with_loss = vocabulary.options.with_loss
        self._titles = plain_titles(list(pattern.groupindex))
        self._columns = Columns()
        self._count = 0

    def read(self, lines: Sequence[str]) -> bool:
        sign, search = self._sign, self._pattern.search
        matches = [match for line in lines if sign in line and (match := search(line))]
        rows = range(self._count, self._count + len(matches))
        for title, cells in zip(self._titles, zip(*map(self.cells, matches), strict=True), strict=False):
            self._columns.add(title, rows, cells)
        if self._with_loss:
            losses = [_LOSS.search(match.string) for match in matches]
            self._columns.add(Title("loss", "loss"), rows, [loss[1] if loss else None for loss in losses])
        self._count += len(matches)
        return self._count > 0

    def cells(self, match: re.Match[str]) -> Sequence[str | None]:
        """One for each named group."""
        return match.groups()

    def table(self, name: str) -> Table:
        columns, self._columns = self._columns, Columns()
        return Table(self._kind, columns.finished(), self._titles)


class Console:
    """Feeds several programs' readers. The first that finds a rate wins, and those after it need not see the rest."""

    def __init__(self, readers: Sequence[LineReader]) -> None:
        self.readers = readers
        self.best: int | None = None

    def read(self, lines: Iterable[str]) -> None:
        rest = iter(lines)
        while batch := list(islice(rest, BATCH)):
            contenders = self.readers if self.best is None else self.readers[: self.best + 1]
            self.best = next((place for place, reader in enumerate(contenders) if reader.read(batch)), None)
