"""What the numbers on a line of console output are, judged from the words around them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from lrsched_cli.evidence import names
from lrsched_cli.evidence.abbreviations import ABBREVIATED
from lrsched_cli.evidence.names import Title, Vocabulary

# Digits that end a word, as in top5 or lr_0, belong to it.
_NUMBER = re.compile(
    r"(?=[-.0-9])(?:(?<![\w.])|(?<=poch)|(?<=[Ss]tep)|(?<=[Ii]ter)|(?<=\b[Ee]p)|(?<=\b[Ee])"
    r"|(?<=[Ll][Rr])(?<![^\s,|(\[]..)(?=[0-9](?:\.[0-9]|e-)))"
    r"([1-9][0-9]{0,2}(?:,[0-9]{3})+(?![\w.])"
    rf"|{ABBREVIATED}(?!\w)"
    r"|-?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
)
_WHOLE = re.compile(r"[0-9,]{1,19}|[1-9](\.[0-9]+)?e\+[0-9]+|[0-9.]+[kKM]")
_WORD = re.compile(r"[A-Za-z_](?:[\w/.-]*\w)?")
# What may stand between a key and its number.
_FILLER = re.compile(
    r"tensor\(|array\(|np\.float\d+\(|\((train\w*|val\w*|test)\)|\((?!lr\))[a-z]\w*\)(?=\s*[:=])|\b(is|to|now|set|of)\b",
    re.IGNORECASE,
)
_ENDS_A_FIELD = re.compile(r"[,;)}]\s*\S|\]\s*[^\s:=]")
_TWO_WORDS = re.compile(r"learning rates?|(global|optim\w*|update) steps?|consumed \w+|lm loss", re.IGNORECASE)
# Before a key, these make its number something else than the run's own rate or position.
_QUALIFIERS = {*names.SETTING_WORDS, "best", "per", "every", "from", "warmup", "skipped", "nan", "val", "eval"}
_OWN_PREFIX = re.compile(r"((train\w*|global|optim\w*)[/.])?\w+", re.IGNORECASE)
_ONE_WORD = re.compile(r"\s*(?!(rank|gpu|node|fold|group|seed|run|trial)\b)[^\W\d_]+:?", re.IGNORECASE)
_OUT_OF = re.compile(r"\s*(/|of)\s*|\]/\[")
_NEXT_IN_LIST = re.compile(r"(, (device|dtype)=[^)]*)?\)?,?\s*(np\.float\d+\(|tensor\()?'?")
_OPENS_LIST = re.compile(r"[\[(](np\.float\d+\(|tensor\()?\s*$")
_VALIDATION = re.compile(r"(?<![\w/.-])(val|valid\w*|eval\w*|test|testing)\b(?![/.-]|\W*(loss|acc))", re.IGNORECASE)
_SCORE = re.compile(r"(?<![a-z])(val|valid|validation|test|eval)[\s_/:=]", re.IGNORECASE)
_NOT_A_ROW = re.compile(r"Namespace\(|\b(reducing|[Rr]educed?) (learning|lr)")
# A sentence in a config that the job has printed. A heading such as "# Epoch 3" has fewer words.
_COMMENT = re.compile(r"\s*# ([^A-Za-z:=|]*[A-Za-z]+\b){6}")
_LOOKS_BACK = re.compile(r"best|resum|load|sav|since|improve", re.IGNORECASE)
_BAR = re.compile(r"%\|[^|]*\|\s*$")
_OPEN_ENDED_BAR = re.compile(r"(it|batch|steps?) \[$")  # after the count of a bar that has no total
_KEY_AFTER = re.compile(r" ([A-Za-z_]+|learning rate)\s*(?:$|[,;|])")
_CLOSED_BAR = re.compile(r".*%\|[^|]*\|[\d/ ]+\[[^\[\]]*\](?=\s*[\w\[])")
_LONGEST_LINE = 20_000


class Dialect(NamedTuple):
    """The lines of one program."""

    name: str
    sign: str  # a pattern that only its lines hold
    is_rate: Callable[[str], bool]


@dataclass(frozen=True)
class Layout:
    """All that is the same on lines that differ only in their numbers."""

    titles: tuple[Title, ...]
    places: tuple[int, ...]  # of each title's number, among those of the line
    counters: tuple[str, ...]  # the titles that may give the position, other than the epoch
    rates: tuple[str, ...]
    base_rate: str | None  # on a line without a rate: the title of what may be one, if it moves
    lead: str  # the words before the first rate's key
    dialect: str
    is_validation: bool
    has_score: bool  # a validation's result
    bar: int | None  # the title that is a progress bar's count; its total, if any, is the next

    def index(self, text: str) -> int | None:
        return next((at for at, title in enumerate(self.titles) if title.text == text), None)


def split_at_numbers(line: str) -> list[str]:
    """Text and numbers in turn, starting and ending with text."""
    return _NUMBER.split(line) if len(line) <= _LONGEST_LINE else [line]


def learn(parts: Sequence[str], vocabulary: Vocabulary, dialects: Sequence[Dialect]) -> Layout | None:
    """The layout of a line that has been split at its numbers, if it gives a rate or a position."""
    text = "".join(parts)
    if _NOT_A_ROW.search(text) or text.count("%|") > 1:  # two bars: one was drawn over the other
        return None
    dialect = next(each for each in dialects if re.search(each.sign, text))
    # What is printed after a bar, without a new line, is a line of its own.
    bar = _CLOSED_BAR.match(text)
    return _Line(_blanked(parts, bar.end()) if bar else parts, vocabulary, dialect).layout()


def _blanked(parts: Sequence[str], end: int) -> list[str]:
    """With the text before `end` replaced, so that the numbers there mean nothing."""
    starts = accumulate(map(len, parts), initial=0)
    return [
        part if at % 2 or start >= end else "_ " * (start + len(part) < end) + part[end - start :]
        for at, (start, part) in enumerate(zip(starts, parts, strict=False))
    ]


class _Line:
    def __init__(self, parts: Sequence[str], vocabulary: Vocabulary, dialect: Dialect) -> None:
        self.gaps, self.numbers = parts[::2], parts[1::2]  # number n stands between gaps n and n + 1
        self.vocabulary, self.dialect = vocabulary, dialect
        self.keys = [_key(gap) for gap in self.gaps]
        self.looks_back_from = next((at for at, gap in enumerate(self.gaps) if _LOOKS_BACK.search(gap)), len(parts))

    def layout(self) -> Layout | None:
        rates = self._rates()
        after = [] if rates else self._keys_after()
        if any(self._names_a_rate(key) and self._opens_with_a_number(place) for place, key in enumerate(after)):
            self.keys = [later or key for later, key in zip(after, self.keys, strict=True)]
            rates = self._rates()
        counters = list(self._counters(set(rates.values())))
        steps = tuple(title.text for title, _ in counters if title.text != names.EPOCH)
        if len(set(steps)) < len(steps):  # a torn line with another after it, or a whole history
            return None
        if not rates:
            counters = [(title, place) for title, place in counters if self._is_present(place)]
        if not rates and (not counters or _COMMENT.match(" ".join(self.gaps))):
            return None
        fields: dict[Title, int] = {}
        for title, place in counters:
            if fields.setdefault(title, place) == place and self._is_fraction(place):
                fields[Title(names.total_of(title.text), "")] = place + 1
        bar = next((at for at, place in enumerate(fields.values()) if self._is_bar_count(place)), None)
        fields |= {Title(name, name): place for name, place in (rates | self._others()).items()}
        base = None if rates else self._base_rate()
        if base is not None:
            fields[Title(self.keys[base], "lr")] = base
        first_rate = min(rates.values(), default=0)
        opening = " ".join(self.gaps[: max((place for _, place in counters), default=first_rate) + 1])
        return Layout(
            titles=tuple(fields),
            places=tuple(fields.values()),
            counters=steps,
            rates=tuple(rates),
            base_rate=None if base is None else self.keys[base],
            lead=" ".join(_WORD.findall(self.gaps[first_rate])[-3:-1]),
            dialect=self.dialect.name,
            is_validation=bool(_VALIDATION.search(opening)),
            has_score=any(_SCORE.search(gap) for gap in self.gaps),
            bar=bar,
        )

    def _keys_after(self) -> list[str]:
        """As in `200 steps, 1e-4 lr`."""
        return [found[1] if (found := _KEY_AFTER.match(gap)) else "" for gap in (*self.gaps[1:], "")]

    def _opens_with_a_number(self, place: int) -> bool:
        """Whether the words and numbers up to here start with a number. `loss 1.6 lr` is only a line cut short."""
        while place and _WORD.fullmatch(self.gaps[place].strip()):
            place -= 1
        return not self.keys[place]

    def _is_bar_count(self, place: int) -> bool:
        return self._is_open_ended(place) or bool(_BAR.search(self.gaps[place]) and self._is_fraction(place))

    def _is_open_ended(self, place: int) -> bool:
        return bool(_OPEN_ENDED_BAR.match(self.gaps[place + 1]))

    def _is_present(self, place: int) -> bool:
        """Whether a counter says where the run is, unlike `best epoch 3` or `epochs: 100`."""
        is_length = self.keys[place].lower().endswith("s") and not self._is_fraction(place)
        return not is_length and place < self.looks_back_from

    def _rates(self) -> dict[str, int]:
        """Rates under one key, as in a list or in `G lr 1e-4 D lr 4e-4`, are groups."""
        found: dict[str, list[int]] = {}
        for place in range(len(self.numbers)):
            key = self._rate_key(place)
            if not key or not self._ends_cleanly(place):
                continue
            found.setdefault(key, []).append(place)
            last = place
            while _OPENS_LIST.search(self.gaps[place]) and self._list_goes_on(last):
                last += 1
                found[key].append(last)
        return {
            f"{key}[{group}]" if group else key: place
            for key, places in found.items()
            for group, place in enumerate(places)
        }

    def _list_goes_on(self, place: int) -> bool:
        has_next = place + 1 < len(self.numbers) and _NEXT_IN_LIST.fullmatch(self.gaps[place + 1])
        return bool(has_next) and self._ends_cleanly(place + 1)

    def _rate_key(self, place: int) -> str | None:
        key = self.keys[place]
        if place and not key and self.numbers[place - 1].isdigit() and not self.numbers[place].isdigit():
            # As in "learning rate for epoch 3 is 0.1".
            key = _key(re.sub(r"(\bfor|\bat|\bof|\bin|\() ?(epoch|step|group)\W*$", "", self.gaps[place - 1]))
            key = "" if key == self.keys[place - 1] else key
        return key if self._names_a_rate(key) else None

    def _names_a_rate(self, key: str) -> bool:
        return bool(key) and (self.dialect.is_rate(key) or self.vocabulary.is_chosen_rate(key))

    def _base_rate(self) -> int | None:
        places = (place for place, key in enumerate(self.keys[:-1]) if names.is_base_rate(key))
        return next(filter(self._ends_cleanly, places), None)

    def _ends_cleanly(self, place: int) -> bool:
        """Whether a number is whole, and no part of a name, a date or a number with a decimal comma."""
        after, is_last = self.gaps[place + 1], place + 1 == len(self.numbers)
        if self.numbers[place][-1].isalpha():
            return False
        if not is_last and (after in ("", "-", ":") or (after == "," and self.numbers[place].isdigit())):
            return False
        return not re.match(r"\w|\.\w|%|/\D", after)

    def _is_whole(self, place: int) -> bool:
        return place < len(self.numbers) and bool(_WHOLE.fullmatch(self.numbers[place]))

    def _is_fraction(self, place: int) -> bool:
        """As in 20/50, but not in 2027/01/02 or 01/02 16:23."""
        gaps = self.gaps
        if not (self._is_whole(place) and self._is_whole(place + 1) and _OUT_OF.fullmatch(gaps[place + 1])):
            return False
        is_before_time = list(gaps[place + 2 : place + 4]) == [" ", ":"]
        return gaps[place] != "/" and gaps[place + 2] != "/" and not is_before_time

    def _counters(self, rates: set[int]) -> Iterator[tuple[Title, int]]:
        unnamed = 0
        for place in range(len(self.numbers)):
            if place in rates or (place and self._is_fraction(place - 1)):
                continue
            key = self._counter_key(place)
            rank = names.step_rank(key) if _OWN_PREFIX.fullmatch(key.replace(" ", "_")) and key != "t" else None
            is_count = self._is_whole(place) and not re.match(r"%|[A-Za-z_]|\.\w", self.gaps[place + 1])
            if self._is_whole(place) and self._is_open_ended(place):
                unnamed += 1
                yield names.unnamed_counter(unnamed), place
            elif rank == names.EPOCH_RANK and (is_count or self._ends_cleanly(place)):
                yield Title(names.EPOCH, names.EPOCH), place
            elif is_count and (rank is not None or self.vocabulary.is_chosen_step(key)):
                yield Title(key, key), place
            elif is_count and (self._is_fraction(place) or self._stands_alone(place)):
                unnamed += 1
                yield names.unnamed_counter(unnamed), place

    def _counter_key(self, place: int) -> str:
        if place and _BAR.search(self.gaps[place]):  # its description comes before the percentage
            by_epoch = any(re.match(r"(s/epoch|epochs?/s)\b", gap) for gap in self.gaps)
            return names.EPOCH if by_epoch else self.keys[place - 1]
        key = self.keys[place]
        is_pair = self._is_fraction(place) and names.step_rank(key.partition("/")[0]) is not None
        return key.partition("/")[0] if is_pair else key  # as in step/max_steps: 5/100

    def _stands_alone(self, place: int) -> bool:
        """As in `[10]`, `[3, 200]`, `Train: 3`, `pas 3 |`, `s:3` or at the start of the line."""
        before, after = self.gaps[place].rstrip(), self.gaps[place + 1].lstrip()
        if before.endswith("["):
            return after.startswith("]") or after.rstrip() == ","
        if before == "," and place:
            return after.startswith("]") and self.gaps[place - 1].rstrip().endswith("[")
        opens_line = place == 0 and not before and re.match(r":?\s", self.gaps[1])
        # A step or an epoch in any language, as the first of several fields.
        ends_field = after.startswith(("|", ",", ";")) or (before.endswith(":") and self.gaps[place + 1][:1].isspace())
        is_first_field = place == 0 and _ONE_WORD.fullmatch(before) and ends_field
        return bool(opens_line or is_first_field) or (self.keys[place].lower() == "train" and after.startswith("["))

    def _others(self) -> dict[str, int]:
        """The loss, and running counts. A loop's own `tokens` may be one batch's, so only a known program's count."""
        found: dict[str, int] = {}
        for place, key in enumerate(self.keys[:-1]):
            if names.is_wanted_loss(Title(key, key), self.vocabulary.options):
                found.setdefault(key if self.vocabulary.options.prefers_validation else "loss", place)
            elif self.dialect.sign and names.counter_kind(key) in ("examples", "skipped") and self._is_whole(place):
                found.setdefault(key, place)
        return found


def _key(gap: str) -> str:
    """The name that ends the text before a number, or nothing."""
    text = _FILLER.sub(" ", gap[-200:])
    words = list(_WORD.finditer(text))
    if not words or _ENDS_A_FIELD.search(text[words[-1].end() :] + "0"):
        return ""
    key, start = words[-1][0], len(words) - 1
    if start and _TWO_WORDS.fullmatch(pair := text[words[-2].start() : words[-1].end()]):
        key, start = pair, start - 1
    is_joined = start and text[words[start - 1].end() : words[start].start()] == " "
    return f"{words[start - 1][0]} {key}" if is_joined and words[start - 1][0].lower() in _QUALIFIERS else key
