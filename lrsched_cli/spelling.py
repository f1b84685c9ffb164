"""How a message names an option: as a keyword argument in Python, and as a flag on the command line."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_uses_flags = ContextVar("uses_flags", default=False)


@contextmanager
def as_flags() -> Iterator[None]:
    """Within this block, messages speak to someone at a command line."""
    token = _uses_flags.set(True)
    try:
        yield
    finally:
        _uses_flags.reset(token)


def flag_name(key: str) -> str:
    return "--" + key.replace("_", "-")


def option(key: str, value: object = None) -> str:
    """An option as the caller would write it. Call this as the message is made, never at import.

    >>> option("dataset_size"), option("logged", "next")
    ('dataset_size=', "logged='next'")
    >>> with as_flags():
    ...     option("dataset_size"), option("logged", "next"), option("rate_from_step", True)
    ('--dataset-size', '--logged next', '--rate-from-step')
    """
    if not _uses_flags.get():
        return f"{key}=" if value is None else f"{key}={value!r}"
    if value is None or value is True:
        return flag_name(key)
    return f"{flag_name(key)} {_quoted(str(value))}"


def _quoted(text: str) -> str:
    """As one word of a shell. Code has single quotes in it, and is easier to read within double ones."""
    return f'"{text}"' if "'" in text and set(text).isdisjoint('"$`\\!\n') else shlex.quote(text)


def option_name(key: str) -> str:
    """An option as the subject of a sentence: "total is 0", or "--total is 0"."""
    return flag_name(key) if _uses_flags.get() else key


def spelled(*, command: str, python: str) -> str:
    """Whichever of two wordings suits the caller, where they differ by more than an option's name."""
    return command if _uses_flags.get() else python
