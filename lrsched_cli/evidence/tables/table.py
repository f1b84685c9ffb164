"""A log's columns, before it is known who wrote them or which hold the step and the rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lrsched_cli.evidence.names import Title
from lrsched_cli.evidence.records import Array, Picked

MAX_FOOTER_ROWS = 5


class Column(NamedTuple):
    """The numbers of a column, and the rows that they are on."""

    title: Title
    rows: Array
    values: Array
    forms: Sequence[str]  # a sample of them as written
    own_digits: Array  # for each, its significant digits if a spreadsheet gave it a form of its own, else 0
    words: Sequence[tuple[int, str]] = ()  # the first few cells that are no numbers, with their rows
    nans: Sequence[int] = ()  # the rows that hold NaN
    is_abbreviated: bool = False  # some were written as 7K is

    @property
    def unreadable(self) -> tuple[int, str] | None:
        """The first word, unless it is in a footer, such as "Total", or a number that is only half written."""
        if not self.words:
            return None
        is_footer = len(self.rows) and self.words[0][0] > self.rows[-1] and len(self.words) <= MAX_FOOTER_ROWS
        return None if is_footer else self.words[0]

    def only(self, kept: Picked) -> "Column":
        return self._replace(rows=self.rows[kept], values=self.values[kept], own_digits=self.own_digits[kept])


@dataclass(frozen=True)
class Table:
    kind: str  # for people
    columns: Mapping[str, Column]  # by the title's text
    titles: Sequence[Title]  # of all columns, also those that were not kept
    rows_are_steps: bool = False  # the container stores a step with each value
    is_binary: bool = False  # so its numbers were never rounded for print
    is_console: bool = False  # so a column may be any number that looked like a counter
    is_bar: bool = False  # its rows are draws of a progress bar
    has_scores: bool = False  # its lines hold a validation's result too
    header: Mapping[str, Any] = field(default_factory=dict)  # what a JSON file holds beside its rows
    texts: Sequence[tuple[str, bytes]] = ()  # an event file's text summaries, by tag
    head: bytes = b""  # the start of a text, which shows how it prints its other numbers
    repeats_from: int | None = None  # if it gives earlier rows again: the first of those
    cut_row: int | None = None  # a last row that may end in the middle of a number
    unplaced: str | None = None  # if the steps are only assumed: why, and what would settle them
    is_to_scale: bool = False  # with `unplaced`: only the unit of the steps is in doubt

    @property
    def metrics(self) -> set[str]:
        return {title.metric.lower() for title in self.titles}
