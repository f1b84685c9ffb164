"""The grammar of OmegaConf's `${...}`, whose arguments are written as the values of Hydra's overrides are."""

import re
from typing import Any, NamedTuple

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.values import brief

_DEEPEST = 30
_LONGEST_NUMBER = 100
_DIGITS = r"\d(?:_?\d)*"
_INTEGER = re.compile(r"[+-]?(?:0|[1-9](?:_?\d)*)", re.ASCII)
_FLOAT = re.compile(
    rf"[+-]?(?:(?:{_DIGITS}\.(?:{_DIGITS})?|\.{_DIGITS})(?:e[+-]?{_DIGITS})?|{_DIGITS}e[+-]?{_DIGITS}|inf|nan)",
    re.ASCII | re.IGNORECASE,
)
_WORDS = {"null": None, "true": True, "false": False}
_BACKSLASHES = re.compile(r"\\+")


class Text(NamedTuple):
    """Pieces of text, `Reference`s and `Resolver`s, one after another."""

    parts: tuple[Any, ...]
    is_quoted: bool = False  # it gives text even if it has one part only


class Reference(NamedTuple):
    """${a.b}"""

    key: Text
    source: str


class Resolver(NamedTuple):
    """${name:first,second}"""

    name: Text
    arguments: list[Any]
    source: str


def parse_text(text: str) -> Text:
    """A config's text, which may hold interpolations."""
    return _Parser(text).text("")


def parse_elements(text: str) -> list[Any]:
    """Values between commas: numbers, words, lists, dicts and `Text`s."""
    return _Parser(text).elements("")


def _scalar(word: str) -> Any:
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    if len(word) > _LONGEST_NUMBER:
        return word
    return int(word) if _INTEGER.fullmatch(word) else float(word) if _FLOAT.fullmatch(word) else word


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.at, self.depth = source, 0, 0

    def _error(self) -> LrschedError:
        return LrschedError(f"{brief(self.source)} cannot be read at character {self.at + 1}. Correct it there.")

    def _takes(self, mark: str) -> bool:
        """Step over spaces, and then over the mark if it is next. The empty mark is the end."""
        while self.source[self.at : self.at + 1].isspace():
            self.at += 1
        is_next = self.source[self.at : self.at + 1] == mark
        self.at += len(mark) if is_next else 0
        return is_next

    def _expect(self, mark: str) -> None:
        if not self._takes(mark):
            raise self._error()

    def _descend(self) -> None:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise self._error()

    def text(self, stops: str) -> Text:
        parts: list[Any] = []
        letters: list[str] = []
        while self.at < len(self.source) and self.source[self.at] not in stops:
            if self.source.startswith("${", self.at):
                parts += ["".join(letters), self._interpolation()]
                letters = []
            elif run := _BACKSLASHES.match(self.source, self.at):
                letters.append(self._escaped(run, stops))
            else:
                letters.append(self.source[self.at])
                self.at += 1
        return Text(tuple(part for part in (*parts, "".join(letters)) if part != ""))

    def _escaped(self, run: re.Match[str], stops: str) -> str:
        """Backslashes are special only before something that is."""
        self.at = run.end()
        mark = next((each for each in ("${", *stops) if self.source.startswith(each, self.at)), None)
        if mark is None:
            return run[0]
        pairs, is_escaped = divmod(len(run[0]), 2)
        self.at += len(mark) * is_escaped
        return "\\" * pairs + mark * is_escaped

    def _interpolation(self) -> Reference | Resolver:
        start = self.at
        self.at += len("${")
        self._descend()
        name = self.text(":}")
        arguments = self.elements("}") if self._takes(":") else None
        if arguments is None:
            self._expect("}")
        self.depth -= 1
        source = self.source[start : self.at]
        return Reference(name, source) if arguments is None else Resolver(name, arguments, source)

    def elements(self, end: str, *, has_keys: bool = False) -> list[Any]:
        found: list[Any] = []
        self._descend()
        while not self._takes(end):
            if found:
                self._expect(",")
            if has_keys:
                key = self._element(":")
                self._expect(":")
                if isinstance(key, list | dict | Text):
                    raise self._error()
            value = self._element(",]}")
            found.append((key, value) if has_keys else value)
        self.depth -= 1
        return found

    def _element(self, stops: str) -> Any:
        if self._takes("["):
            return self.elements("]")
        if self._takes("{"):
            return dict(self.elements("}", has_keys=True))
        for quote in "'\"":
            if self._takes(quote):
                parts = self.text(quote).parts
                self._expect(quote)
                return Text(parts, is_quoted=True)
        parts = self.text(stops).parts
        if all(isinstance(part, str) for part in parts):
            return _scalar("".join(parts).rstrip())
        last = parts[-1].rstrip() if isinstance(parts[-1], str) else parts[-1]
        return Text(tuple(part for part in (*parts[:-1], last) if part != ""))
