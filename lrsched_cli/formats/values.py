"""Numbers and words as people type them. Each parser raises `BadValue` with what is allowed."""

import math
import re
import reprlib
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import NamedTuple, TypeVar

from lrsched_cli.errors import LrschedError

T = TypeVar("T")

_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?) ?([kmbgt]?)", re.ASCII)
_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([, ']\d{3})+")
_MAX_NUMBER = 10**18
_MAX_CHARACTERS = 100  # longer text is no number, and would be slow to convert
_MAX_QUOTED_BITS = 256  # about 80 digits

_brief = reprlib.Repr()
_brief.maxlevel, _brief.maxstring, _brief.maxother = 2, 80, 80


class BadValue(LrschedError):
    """What is wrong with a value. `checked` adds where it came from."""


class Unresolved(NamedTuple):
    """A value that only running the file would give, with the text that stands for it."""

    text: str

    def __repr__(self) -> str:
        return self.text[:80]


def brief(value: object) -> str:
    """A value quoted in a message, at a bounded length."""
    if isinstance(value, int) and value.bit_length() > _MAX_QUOTED_BITS:
        return "a huge number"
    return str(value).lower() if isinstance(value, bool) else _brief.repr(value)


def checked(parse: Callable[[object], T], value: object, where: str) -> T:
    """Parse a value; on failure, name the place, the value and the fix."""
    try:
        return parse(value)
    except BadValue as error:
        raise LrschedError(f"{where} is {brief(value)}: {error}") from None


def key_name(key: object) -> str:
    """A key without the differences that do not matter: case, dashes and spaces."""
    return re.sub(r"[-\s]", "_", (key if isinstance(key, str) else brief(key)).strip().lstrip("-").lower())


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that a mistyped word most resembles, if any does."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word[:80], list(choices), n=1)), None)


def exact(value: object) -> Fraction:
    """A number exactly as written: 3e-4, 100_000, "1.2M", "100,000" or "0,25"."""
    if isinstance(value, bool) or not isinstance(value, Real | str):
        raise BadValue("write a number")
    if isinstance(value, float) and not math.isfinite(value):
        raise BadValue("write a finite number")
    if isinstance(value, int):
        number = Fraction(value)
    else:
        text = " ".join(str(value).lower().replace("_", "").split())
        if _THOUSANDS.fullmatch(text):
            text = re.sub(r"\D", "", text)
        elif text.startswith("0,") or not re.search(r",\d{3}(?![\de])", text):
            text = text.replace(",", ".")
        match = _NUMBER.fullmatch(text) if len(text) < _MAX_CHARACTERS else None
        if not match:
            raise BadValue("write a finite number, such as 3e-4, 100_000 or 1.5M")
        number = Fraction(Decimal(match[1])) * _SUFFIXES[match[2]]
    if abs(number) > _MAX_NUMBER:
        raise BadValue("the limit for any number is 10^18")
    return number


def signed(value: object) -> float:
    """Any number."""
    return float(exact(value))


def non_negative(value: object) -> float:
    """A number that is 0 or more."""
    number = signed(value)
    if number < 0:
        raise BadValue("it cannot be negative; write 0 or more")
    return number


def positive(value: object) -> float:
    """A number above 0."""
    number = signed(value)
    if number <= 0:
        raise BadValue("write a number above 0")
    return number


def share(value: object) -> float:
    """A number from 0 to 1."""
    number = signed(value)
    if not 0 <= number <= 1:
        raise BadValue("write a number from 0 to 1")
    return number


def integer(value: object) -> int:
    """A whole number."""
    number = exact(value)
    if number.denominator != 1:
        raise BadValue("write a whole number")
    return int(number)


def count(value: object) -> int:
    """A whole number that is 0 or more."""
    non_negative(value)
    return integer(value)


def positive_count(value: object) -> int:
    """A whole number above 0."""
    positive(value)
    return integer(value)


def boolean(value: object) -> bool:
    """True or false, also as yes or no, on or off, and 1 or 0."""
    word = brief(value).strip("'").lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise BadValue("write true or false")
    return word in ("true", "yes", "on", "1")


def word(value: object) -> str:
    """A name, in the form that `key_name` gives."""
    if not isinstance(value, str):
        raise BadValue("write a name")
    return key_name(value)


def one_of(choices: Iterable[str]) -> Callable[[object], str]:
    """A parser that takes only these names."""
    names = list(choices)

    def parse(value: object) -> str:
        name = key_name(value)
        if name not in names:
            hint = nearest(name, names)
            raise BadValue((f"did you mean {hint}? " if hint else "") + f"choose from {', '.join(names)}")
        return name

    return parse


def list_of(parse: Callable[[object], T]) -> Callable[[object], list[T]]:
    """A parser for a list of what `parse` takes. One value alone is a list of one."""

    def parse_each(value: object) -> list[T]:
        items = value if isinstance(value, list | tuple) and not isinstance(value, Unresolved) else [value]
        return [parse(item) for item in items]

    return parse_each
