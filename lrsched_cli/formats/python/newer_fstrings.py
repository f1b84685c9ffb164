"""The f-strings of Python 3.12, rewritten so that 3.10 and 3.11 parse them.

Since 3.12 a field may hold the string's own quotes, line breaks and backslashes. Triple quotes allow the first two.
"""

import re
from collections.abc import Callable

_START = re.compile(r"#.*|(?:(?<!\w)([rRbBuUfF]{1,2}))?(\"\"\"|'''|\"|')")
_NEWER_SIGN = re.compile(r"""["'\\\n#]""")
_OPENING, _CLOSING = "([{", ")]}"


def for_older_python(text: str, is_valid: Callable[[str], bool]) -> str:
    """Each line stays in its place. An f-string that needs more than other quotes becomes unknown text."""
    parts, done, position = [], 0, 0
    while found := _START.search(text, position):
        position = _end_of(text, found)
        if _is_formatted(found):
            parts += [text[done : found.start()], _rewritten(text[found.start() : position], found, is_valid)]
            done = position
    return "".join([*parts, text[done:]])


def _is_formatted(start: re.Match[str]) -> bool:
    return "f" in (start[1] or "").lower()


def _end_of(text: str, start: re.Match[str]) -> int:
    """Where a comment or a string ends."""
    quote, position, is_formatted = start[2], start.end(), _is_formatted(start)
    while quote and position < len(text):
        if text.startswith(quote, position):
            return position + len(quote)
        if text[position] == "\n" and len(quote) == 1:
            break
        if text[position] == "\\":
            position += 1 if text.startswith("{", position + 1) else 2
        elif is_formatted and text[position] == "{":
            position = position + 2 if text.startswith("{{", position) else _end_of_field(text, position + 1)
        else:
            position += 1
    return position


def _end_of_field(text: str, position: int) -> int:
    depth, is_code = 1, True
    while depth and position < len(text):
        if is_code and (found := _START.match(text, position)):
            position = _end_of(text, found)
            continue
        sign = text[position]
        is_code = is_code and not (sign == ":" and depth == 1)  # a format follows, which may hold any sign
        if is_code or sign in "{}":
            depth += (sign in _OPENING) - (sign in _CLOSING)
        position += 1
    return position


def _rewritten(string: str, start: re.Match[str], is_valid: Callable[[str], bool]) -> str:
    prefix, content = start[1], string[len(start[0]) : -len(start[2])]
    if not string.endswith(start[2]) or not _NEWER_SIGN.search(content):
        return string  # if it is invalid, it is so in any Python
    forms = (string, *(f"{prefix}{quote}{content}{quote}" for quote in ('"""', "'''")))
    unknown = 'f"""{newer_f_string' + "\n" * string.count("\n") + '}"""'
    return next(filter(is_valid, forms), unknown)
