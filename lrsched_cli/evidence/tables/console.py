"""Console output: lines of text, of which some hold a rate.

Each layout of line is learnt once. Lines with the same counters make one table, and the table that moves most is the
log. What those counters count is decided later, from their whole columns.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter, ne
from typing import NamedTuple, TypeAlias

from lrsched_cli.evidence import names
from lrsched_cli.evidence.names import Title, Vocabulary
from lrsched_cli.evidence.tables.bars import Bar
from lrsched_cli.evidence.tables.cells import Columns
from lrsched_cli.evidence.tables.line_layout import Dialect, Layout, learn, split_at_numbers
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.spelling import option

Cells: TypeAlias = tuple[str, ...]

_CONTROLS = re.compile(r"(?:\x1b|\\033|#033)\[[0-9;?]*[A-Za-z]|[\x08\0]+")
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"0" * 9)
_HALF_WRITTEN = re.compile(r"(?<![^\s\]}])[^\s\]}]*$")
_TELLING_WORDS = ("lr", "learning", "ep", "it", "update", "batch")
_MOST_SHAPES = 50_000
_MOST_FORMS = 1_000
_SETTLED_ROWS = 1_000  # a shorter table is given whole each time, since another may yet overtake it
_FEWEST_BASE_MOVES = 8  # fewer lines with a base rate may each be the settings of a launch
_NEAR_LINES = 12  # how far above its rate a step may stand
_EPOCH = Title(names.EPOCH, names.EPOCH)
_EPOCHS_A_RATE = 25  # a loop that reports its rate does so more often
_SETTINGS = "it has so few rates for its epochs that they may be settings. Print the rate with the step"
_STALE = "its progress bar is drawn too seldom to say which update each rate belongs to. Print the step with the rate"


class _Kind(NamedTuple):
    """What the lines of one table have in common."""

    dialect: str
    counters: tuple[str, ...]
    lead: str
    is_validation: bool
    is_bar: bool
    is_sure: bool
    base_rate: str | None


@dataclass
class _Rows:
    columns: Columns = field(default_factory=Columns)
    titles: dict[Title, None] = field(default_factory=dict)
    count: int = 0
    has_scores: bool = True
    is_placed_by_others: bool = True  # none of its lines has a position of its own
    moves: int = 0  # rows whose counters differ from those of the row before
    last_position: object = None
    base_rates: set[str | None] = field(default_factory=set)  # as written, until two differ


@dataclass(eq=False)
class _Form:
    """A layout, with whatever it takes from earlier lines, and its rows in the current batch."""

    kind: _Kind
    titles: tuple[Title, ...]
    has_score: bool
    has_position: bool
    lines: list[int] = field(default_factory=list)
    cells: list[Cells] = field(default_factory=list)


class _Reading:
    """A layout, with what is needed of it on each line."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.epoch = layout.index(names.EPOCH)
        named = (text for text in layout.counters if not names.is_unnamed(text))
        self.step = layout.index(next(named, ""))
        rate = layout.index(layout.rates[0]) if layout.rates else None
        self.is_rate_first = rate is not None and layout.places[rate] < layout.places[layout.bar or 0]
        self.bar_total = None if layout.bar is None else layout.index(names.total_of(layout.titles[layout.bar].text))
        self.forms: dict[tuple[tuple[Title, ...], bool], _Form] = {}
        self.own_form: _Form | None = None  # if its lines need nothing from others


_Cut: TypeAlias = tuple[_Reading, Callable[[str], Cells]]
_Drawn: TypeAlias = tuple[_Reading, int, Cells, tuple[Title, ...]]


class ConsoleReader:
    """The last dialect must take any line."""

    def __init__(self, vocabulary: Vocabulary, dialects: Sequence[Dialect]) -> None:
        self._vocabulary, self._dialects = vocabulary, dialects
        keys = (vocabulary.options.lr_key, vocabulary.options.step_key)
        self._words = (*_TELLING_WORDS, *(re.split(r"[\[#]", key.lower())[0] for key in keys if key))
        self._by_shape: dict[bytes, _Cut | None] = {}
        self._by_words: dict[object, _Reading | None] = {}
        self._forms: dict[tuple[_Kind, tuple[Title, ...]], _Form] = {}
        self._tables: dict[_Kind, _Rows] = defaultdict(_Rows)
        self._bars: dict[str, Bar[_Drawn]] = {}
        self._given: _Kind | None = None  # the table whose earlier rows have been handed over
        self._lines_read = 0
        self._epoch: str | None = None
        self._first_epoch: str | None = None
        self._epochs_seen = self._launches = 0
        self._step: tuple[Title, str, int] | None = None  # with its line
        self._rates_at_step: set[str] = set()

    def read(self, passage: str) -> None:
        has_controls = any(sign in passage for sign in ("\x1b", "\x08", "\0", "033["))
        text = _CONTROLS.sub("", passage) if has_controls else passage
        texts = text.split("\n")
        texts[-1] = _HALF_WRITTEN.sub("", texts[-1])  # a running job may be in the middle of a number
        # Lines that are alike but for their digits have their numbers at the same places.
        shapes = text.encode(errors="replace").translate(_DIGITS_ALIKE).split(b"\n")
        shapes[-1] = texts[-1].encode(errors="replace").translate(_DIGITS_ALIKE)
        known = self._by_shape
        for number, (line, shape) in enumerate(zip(texts, shapes, strict=True), self._lines_read + 1):
            found = known[shape] if shape in known else self._learn(line, shape)
            if found is None:
                continue
            reading, cut = found
            if form := reading.own_form:
                form.lines.append(number)
                form.cells.append(cut(line))
            else:
                self._take(reading, number, cut(line), line)
        self._lines_read += len(texts) - passage.endswith("\n")
        self._convert()

    def table(self) -> tuple[Table, str] | None:
        """The rows since it was last asked, and their dialect."""
        kind = max(filter(self._has_rates, self._tables), key=self._merit, default=None)
        if kind is None:
            return None
        rows = self._tables[kind]
        table = Table(
            "console log" if kind.dialect == self._dialects[-1].name else f"{kind.dialect} console log",
            rows.columns.finished(),
            list(rows.titles),
            repeats_from=None if kind == self._given else 0,
            unplaced=self._doubt(kind),
            is_console=True,
            is_bar=kind.is_bar,
            has_scores=rows.has_scores,
        )
        self._given = kind if rows.count > _SETTLED_ROWS else None
        if self._given:
            rows.columns = Columns()
        return table, kind.dialect

    @property
    def base_rate(self) -> str | None:
        """The name of a base rate that some lines print beside their position."""
        return next((kind.base_rate for kind in self._tables if kind.base_rate), None)

    def _has_rates(self, kind: _Kind) -> bool:
        """A base rate that changes as the run goes on is no setting."""
        rows = self._tables[kind]
        return not kind.base_rate or (len(rows.base_rates) > 1 and rows.moves >= _FEWEST_BASE_MOVES)

    def _doubt(self, kind: _Kind) -> str | None:
        rows = self._tables[kind]
        if not kind.counters and rows.count * _EPOCHS_A_RATE < self._epochs_seen:
            return _SETTINGS
        if rows.is_placed_by_others and rows.moves <= max(self._launches, 1):
            why = "it has one rate for each launch, without a step, as a setting does"
            return f"{why}. Name the rate with {option('lr_key')}"
        return None if kind.is_sure else _STALE

    def _merit(self, kind: _Kind) -> tuple[bool, bool, bool, bool, int, bool]:
        moves, is_known = self._tables[kind].moves, kind.dialect != self._dialects[-1].name
        # A step from another line may be older than the rate, so the epoch wins a tie.
        return is_known, moves > 1, not kind.base_rate, not kind.is_validation, moves, not kind.counters

    def _learn(self, line: str, shape: bytes) -> _Cut | None:
        if len(self._by_shape) > _MOST_SHAPES:
            self._by_shape.clear()
            self._by_words.clear()
        found, lower = None, line.lower()
        if b"0" in shape and ("%|" in line or any(word in lower for word in self._words)):
            parts = split_at_numbers(line)
            words = (*parts[::2], *map(str.isdigit, parts[1::2]))
            if words not in self._by_words:
                layout = learn(parts, self._vocabulary, self._dialects)
                self._by_words[words] = _Reading(layout) if layout else None
            if reading := self._by_words[words]:
                ends = list(accumulate(map(len, parts)))
                spans = [slice(ends[2 * place], ends[2 * place + 1]) for place in reading.layout.places]
                found = reading, itemgetter(*spans) if len(spans) > 1 else lambda text: (text[spans[0]],)
        self._by_shape[shape] = found
        return found

    def _take(self, reading: _Reading, number: int, cells: Cells, line: str) -> None:
        """A line that needs, or gives, a position for other lines."""
        layout = reading.layout
        if reading.epoch is not None and not layout.is_validation and not (layout.rates and layout.counters):
            self._enter(cells[reading.epoch])
        if layout.bar is not None:
            self._draw(reading, layout.bar, number, cells, line)
        elif not layout.rates:
            if reading.step is not None and not layout.is_validation:
                self._step, self._rates_at_step = (layout.titles[reading.step], cells[reading.step], number), set()
            if layout.base_rate:
                self._add_with_epoch(reading, number, cells)
        elif layout.counters or reading.epoch is not None or self._epoch is not None:
            self._add_with_epoch(reading, number, cells)
            if layout.counters and (reading.epoch is not None or self._epoch is None):
                reading.own_form = reading.forms.get(((), True))
        if layout.rates and not layout.counters and reading.epoch is None:
            self._add_at_earlier_step(reading, number, cells)

    def _add_with_epoch(self, reading: _Reading, number: int, cells: Cells) -> None:
        """A line without an epoch of its own takes the last one that was named, if any was."""
        if reading.epoch is None and self._epoch is not None:
            self._add(reading, number, (*cells, self._epoch), (_EPOCH,))
        else:
            self._add(reading, number, cells, ())

    def _enter(self, epoch: str) -> None:
        if self._epoch is None:  # from now on, lines without an epoch take this one
            for reading in filter(None, self._by_words.values()):
                reading.own_form = None
            self._first_epoch = epoch
        if epoch != self._epoch:
            self._epochs_seen += 1
            self._launches += epoch == self._first_epoch
        self._epoch = epoch

    def _add_at_earlier_step(self, reading: _Reading, number: int, cells: Cells) -> None:
        rate = reading.layout.rates[0]
        if self._step is None or number - self._step[2] > _NEAR_LINES or rate in self._rates_at_step:
            return
        self._rates_at_step.add(rate)
        title, step, _ = self._step
        if self._epoch is None:
            self._add(reading, number, (*cells, step), (title,))
        else:
            self._add(reading, number, (*cells, step, self._epoch), (title, _EPOCH))

    def _draw(self, reading: _Reading, at: int, number: int, cells: Cells, line: str) -> None:
        layout = reading.layout
        count, total = cells[at], "0" if reading.bar_total is None else cells[reading.bar_total]
        if layout.is_validation or not (count + total).isdigit():
            return
        # If no epoch is announced before the first bar, those that come later are the summaries of finished ones.
        bar = self._bars.get(total) or self._bars.setdefault(total, Bar(is_announced=self._epoch is not None))
        settled = [*bar.move(int(count), int(total))]
        if layout.rates:
            announced = self._epoch if bar.is_announced else None
            bar.enter(announced if reading.epoch is None else cells[reading.epoch])
            added: tuple[Title, ...] = () if reading.epoch is not None else (_EPOCH,)
            own = (*cells, announced or str(bar.laps)) if added else cells
            description, _, rest = line.partition(" [" if reading.bar_total is None else "%|")
            description = description.rpartition(" ")[0] if reading.bar_total is None else description[:-3]
            shown = description if reading.is_rate_first else rest.split(",", 2)[-1].rstrip()
            settled += bar.show(shown, (reading, number, own, added))
        for (drawn, row, own, added), is_sure in settled:
            # A step that the loop prints is as new as the rate beside it.
            self._add(drawn, row, own, added, is_sure=is_sure or len(drawn.layout.counters) > 1)

    def _add(
        self, reading: _Reading, number: int, cells: Cells, added: tuple[Title, ...], *, is_sure: bool = True
    ) -> None:
        form = reading.forms.get((added, is_sure))
        if form is None:
            layout = reading.layout
            counters = (*layout.counters, *(title.text for title in added if title != _EPOCH))
            lead = "" if layout.counters else layout.lead
            is_bar = layout.bar is not None
            kind = _Kind(layout.dialect, counters, lead, layout.is_validation, is_bar, is_sure, layout.base_rate)
            titles = (*layout.titles, *added)
            if (kind, titles) not in self._forms and len(self._forms) >= _MOST_FORMS:
                return
            has_position = bool(layout.counters) or reading.epoch is not None
            form = reading.forms[added, is_sure] = self._forms.setdefault(
                (kind, titles), _Form(kind, titles, layout.has_score, has_position)
            )
        form.lines.append(number)
        form.cells.append(cells)

    def _convert(self) -> None:
        by_kind: dict[_Kind, list[_Form]] = defaultdict(list)
        for form in self._forms.values():
            if form.lines:
                by_kind[form.kind].append(form)
        for kind, forms in by_kind.items():
            rows = self._tables[kind]
            lines, cells = _merged(forms)
            rows.has_scores &= all(form.has_score for form in forms)
            rows.is_placed_by_others &= not any(form.has_position for form in forms)
            for title, column in cells.items():
                rows.titles[title] = None
                rows.columns.add(title, lines, column)
                if title.text == kind.base_rate and len(rows.base_rates) < 2:
                    rows.base_rates.update(column)
            moving = [column for title, column in cells.items() if title == _EPOCH or title.text in kind.counters]
            positions = list(zip(*moving, strict=True))
            rows.moves += sum(map(ne, positions, [rows.last_position, *positions]))
            rows.count, rows.last_position = rows.count + len(lines), positions[-1]
            for form in forms:
                form.lines, form.cells = [], []


def _merged(forms: Sequence[_Form]) -> tuple[list[int], dict[Title, Sequence[str | None]]]:
    """The rows of several forms, in the order of their lines."""
    own = [dict(zip(form.titles, zip(*form.cells, strict=True), strict=True)) for form in forms]
    if len(forms) == 1:
        return forms[0].lines, dict(own[0])
    lines = [line for form in forms for line in form.lines]
    in_order = itemgetter(*sorted(range(len(lines)), key=lines.__getitem__))
    cells: dict[Title, Sequence[str | None]] = {}
    for title in dict.fromkeys(title for form in forms for title in form.titles):
        parts = (columns.get(title) or [None] * len(form.lines) for form, columns in zip(forms, own, strict=True))
        cells[title] = in_order([cell for part in parts for cell in part])
    return sorted(lines), cells
