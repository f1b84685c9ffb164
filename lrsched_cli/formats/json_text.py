"""JSON as training code writes it, which includes Python's NaN and Infinity for a diverged loss."""

import json
from typing import Any

from lrsched_cli.errors import LrschedError


def json_record(line: str | bytes) -> Any:
    """One JSON value, such as a line of a JSON Lines log. Raises ValueError if it is not valid.

    >>> json_record('{"step": 3, "loss": NaN}')
    {'step': 3, 'loss': nan}
    """
    import msgspec  # here, so that a command which reads no JSON starts without it

    try:
        return msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass  # msgspec is fast but strict. What it refuses goes to the standard library, which takes NaN.
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno} column {error.colno}" if error.lineno > 1 else f"column {error.colno}"
        raise ValueError(f"{error.msg.removesuffix(' at')} at {place}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def parse_json(text: str | bytes, name: str) -> Any:
    """A whole JSON document. `name` is what an error calls it."""
    try:
        return json_record(text)
    except ValueError as error:
        raise LrschedError(
            f"{name}: not valid JSON: {error}. If it was still being written, use a complete copy."
        ) from None
