"""Words made fit to show, in a terminal or in a figure."""

import re
import textwrap

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ue000-\ue002]")
_FLAG = r"""--[a-z][\w-]* (?:"[^"]*"|'[^']*'|\S+)"""  # with the word after it, which may be its value
_TO_COPY = re.compile(rf"`[^`]*`|{_FLAG}(?: {_FLAG})*|\w\([^()]*\)")  # a command, a run of flags, or a call
_GLUE = "\ue000"  # a space at which no line ends; `printable` leaves none in a text


def printable(text: str) -> str:
    """The text with each control character written as its escape."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def wrapped(text: str, width: int) -> list[str]:
    """Printable lines. What a reader may copy is never broken, even if it is wider than that.

    >>> wrapped("Pass --logged next, or run `lrsched fit train.log` first.", 16)
    ['Pass', '--logged next,', 'or run', '`lrsched fit train.log`', 'first.']
    """
    glued = _TO_COPY.sub(lambda match: match[0].replace(" ", _GLUE), printable(text))
    lines = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace(_GLUE, " ") for line in lines] or [""]
